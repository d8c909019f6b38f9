use super::*;
use crate::hooks::Hooks;

const HEAD: &str = "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {name: shop}\n\
    parent: {apiVersion: a.example/v1, kind: Shop, schema: \
    {spec: {size: integer | default=1, note: string, keepalive: {seconds: integer}}, status: {a: string}}}\n";
/// Two of them, so that a fault which both show must be reported once.
const EXAMPLES: &str = "{apiVersion: a.example/v1, kind: Shop, metadata: {name: a}}\n---\n\
    {apiVersion: a.example/v1, kind: Shop, metadata: {name: b}}";

/// Of a rule that goes on from `HEAD`, with `EXAMPLES`.
fn findings(rest: &str) -> Findings {
    let root = tempfile::tempdir().unwrap();
    for (folder, text) in [("rules", format!("{HEAD}{rest}")), ("examples", EXAMPLES.to_owned())] {
        std::fs::create_dir(root.path().join(folder)).unwrap();
        std::fs::write(root.path().join(folder).join("shop.yaml"), text).unwrap();
    }
    let loader = Loader {
        root: root.path().to_owned(),
        only: Vec::new(),
        settings: Vec::new(),
        values_files: Vec::new(),
        generators: Hooks::default(),
    };
    run(&loader, &loader.load().unwrap())
}

/// Of a rule that must have no errors.
fn warnings(rest: &str) -> Vec<String> {
    let findings = findings(rest);
    assert_eq!(findings.errors, [], "{rest}");
    findings.warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn the_wording_of_findings() {
    let mut report = String::new();
    for case in include_str!("mistakes.txt").split("=== ").skip(1) {
        let (title, rule) = case.split_once('\n').unwrap();
        let Findings { errors, warnings, .. } = findings(rule);
        assert!(errors.len() + warnings.len() > 0, "{title}");
        report += &format!("=== {title}\n");
        report.extend(errors.iter().map(|error| format!("error: {error}\n")));
        report.extend(warnings.iter().map(|warning| format!("warning: {warning}\n")));
    }
    insta::assert_snapshot!(report);
}

#[test]
fn an_undefined_field_is_an_error_whatever_it_is_called() {
    let rule = "children: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {a: {{ spec.keepalive.seconds }}s}'}}";
    let errors = findings(rule).errors;
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(
        errors[0].message.ends_with("`spec.keepalive.seconds` is undefined"),
        "{errors:?}"
    );
}

#[test]
fn an_error_points_at_a_key_that_yaml_reads_as_another() {
    // A large map is searched in another way.
    for others in [1, 20] {
        let child = |id: &str, after: &str| {
            format!("  {id}: {{apiVersion: v1, kind: ConfigMap, name: c{id}, after: [{after}], inline: '{{}}'}}\n")
        };
        let earlier: String = (0..others).map(|number| child(&format!("c{number}"), "")).collect();
        let found = findings(&format!("children:\n{earlier}{}", child("n", "c0")));
        let [error] = found.errors.as_slice() else {
            panic!("{:?}", found.errors);
        };
        let place = error.place.as_ref().unwrap();
        let line = crate::diagnostic::line_around(&place.source.text, place.range.start);
        assert!(place.source.text[line].starts_with("  n:"), "{error}");
    }
}

fn with_claim(fields: &str) -> String {
    format!(
        "params: {{suffix: {{default: a}}}}\n\
         let: {{fixed: '{{{{ meta.name }}}}-data', moving: 'data-{{{{ spec.size }}}}'}}\n\
         children:\n  first: {{apiVersion: v1, kind: ConfigMap, inline: '{{}}'}}\n  \
         data: {{apiVersion: v1, kind: PersistentVolumeClaim, inline: '{{}}', {fields}}}"
    )
}

#[test]
fn data_that_can_be_deleted_needs_a_word_on_keeping_it() {
    for (fields, occasion) in [
        ("when: spec.size", "when this turns false"),
        ("each: '[1]', name: 'a{{ item }}'", "when its item goes"),
        ("name: 'a{{ spec.size }}'", "when its name changes"),
        ("name: '{{ moving }}'", "when its name changes"),
        ("name: '{{ params.suffix }}'", "when its name changes"),
        (
            "namespace: '{{ meta.labels.tier | default(1) }}'",
            "when its namespace changes",
        ),
        ("update: recreate", "when its render changes"),
        ("owner: first", "when its owner goes"),
    ] {
        let found = warnings(&with_claim(fields));
        assert!(
            found.len() == 1 && found[0].starts_with("rules/shop.yaml:9: "),
            "{fields}: {found:?}"
        );
        assert!(found[0].contains(occasion), "{fields}: {found:?}");
        assert_eq!(
            warnings(&with_claim(&format!("{fields}, keep: never"))),
            [""; 0],
            "{fields}"
        );
    }
    for safe in [
        "",
        "name: '{{ fixed }}'",
        "namespace: other",
        "createWhen: spec.size",
        "when: spec.size, keep: unwanted",
    ] {
        assert_eq!(warnings(&with_claim(safe)), [""; 0], "{safe}");
    }
}

#[test]
fn only_kinds_that_hold_data_are_warned_of() {
    for (kind, count) in [("Namespace", 1), ("PersistentVolume", 1), ("ConfigMap", 0)] {
        let rule = format!("children: {{a: {{apiVersion: v1, kind: {kind}, when: spec.size, inline: '{{}}'}}}}");
        assert_eq!(warnings(&rule).len(), count, "{kind}");
    }
}

#[test]
fn a_path_need_only_match_in_one_render_and_may_name_string_data() {
    let secret = |path: &str| {
        let body = "stringData: {a: b, note: {{ spec.note | optional }} }";
        format!("children: {{a: {{apiVersion: v1, kind: Secret, createOnly: ['{path}'], inline: '{body}'}}}}")
    };
    for path in ["$.data.a", "$.stringData.a", "$.stringData.note", "$.data.*"] {
        assert_eq!(warnings(&secret(path)), [""; 0], "{path}");
    }
    assert!(warnings(&secret("$.stringData.b"))[0].contains("`createOnly` path matches nothing"));
    let in_place = secret("$.data.b").replace("createOnly", "update: never, inPlace");
    assert!(warnings(&in_place)[0].contains("`inPlace` path matches nothing"));
}

#[test]
fn a_circle_of_kinds_is_shown_at_each_child_on_it() {
    let child = |kind: &str| format!("children: {{a: {{apiVersion: {kind}, inline: '{{}}'}}}}\n");
    let rule = |name: &str, parent: &str, kind: &str| {
        let head = format!("---\napiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: {name}}}\n");
        format!("{head}parent: {{apiVersion: {parent}}}\n{}", child(kind))
    };
    let chain =
        child("b.example/v1, kind: Till") + &rule("till", "b.example/v2, kind: Till", "c.example/v1, kind: Key");
    assert_eq!(warnings(&chain), [""; 0]);
    let circle = warnings(&(chain + &rule("key", "c.example/v1, kind: Key", "a.example/v1, kind: Shop")));
    assert_eq!(circle.len(), 3, "{circle:?}");
    assert!(circle[0].starts_with("rules/shop.yaml:5: ") && circle[0].contains("Shop -> Till -> Key -> Shop"));
}

#[test]
fn the_shipped_rules_and_the_cookbook_give_no_warning() {
    crate::helm::program::fall_back_on(|| Box::pin(crate::sandbox::helm::cached_or_install()));
    for folder in ["", "examples/cookbook", "src/cli/starter"] {
        let directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        assert_eq!(
            crate::Rules::new(directory, Hooks::default()).check().unwrap(),
            [""; 0],
            "{folder}"
        );
    }
}

#[test]
fn a_test_can_give_parameters() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("rules")).unwrap();
    std::fs::write(
        root.path().join("rules/shop.yaml"),
        format!("{HEAD}params: {{region: {{}}}}"),
    )
    .unwrap();
    let rules = crate::Rules::new(root.path(), Hooks::default());
    assert!(rules.check().unwrap_err().to_string().contains("`region` has no value"));
    assert!(
        rules
            .clone()
            .set("region")
            .check()
            .unwrap_err()
            .to_string()
            .contains("RULE.NAME=VALUE")
    );
    assert!(
        rules
            .clone()
            .set("shpo.region=a")
            .check()
            .unwrap_err()
            .to_string()
            .contains("names no rule")
    );
    assert_eq!(rules.set("shop.region=a").check().unwrap(), [""; 0]);
}

/// A rule whose one child has these lines under `data`.
fn with_data(lines: &str) -> String {
    let lines = lines.replace('\n', "\n        ");
    format!(
        "params: {{word: {{default: a}}, flag: {{default: true}}}}\n\
         children:\n  a:\n    apiVersion: b.example/v1\n    kind: Thing\n    inline: |\n      data:\n        {lines}\n"
    )
}

#[test]
fn habits_that_mean_something_else_here_get_a_warning_with_the_remedy() {
    for (lines, remedy) in [
        (
            "a: |\n  rm /cache{% if spec.size %}/tmp{% endif %}\n  /bin/server",
            "`+%}`",
        ),
        (
            "a: |\n  summary: {% raw %}{{ $labels.pod }}{% endraw %}\n  for: 5m",
            "`+%}`",
        ),
        ("a: |\n  c{% for n in [1] %}{{ n }}{% endfor %}\n  b", "`+%}`"),
        ("a: |\n  b {# why #}\n  c", "`+#}`"),
        ("a: b\n{% if true %}c: d{% endif +%}", "`{%+`"),
        ("a: {{ 'false' | bool }}", "`to_bool`"),
        ("a: {{ spec.note | bool }}", "`to_bool`"),
        ("a: {{ params.word | bool }}", "`to_bool`"),
        ("a: {{ meta.labels['a/b'] | default(false) | bool }}", "`to_bool`"),
        ("a: {{ meta.annotations.get('a') | bool }}", "`to_bool`"),
        (r"a: {{ 'a' | regex_replace('(a)', '\\1') }}", "`${1}`"),
        (r"a: {{ 'a' | regex_replace('(a)', '\1') }}", "`${1}`"),
        ("a: {{ 'a' | regex_replace('(a)', '$1_b') }}", "`${1}`"),
        ("a:\n  {{ spec | to_yaml | indent(4) }}", "leave both filters out"),
        ("a: |\n  {{ spec | to_yaml | indent(4) }}", "leave `indent` out"),
        ("a: |\n  b:\n    {{ spec | to_yaml | indent(6) }}", "write `indent(2)`"),
    ] {
        let warnings = warnings(&with_data(lines));
        assert!(
            warnings.len() == 1 && warnings[0].contains(remedy),
            "{lines}: {warnings:?}"
        );
    }
}

#[test]
fn the_same_tags_and_filters_get_no_warning_where_they_are_right() {
    for lines in [
        "a: |\n  rm /cache{% if spec.size %}/tmp{% endif +%}\n  /bin/server",
        "a: |\n  summary: {% raw %}{{ $labels.pod }}{% endraw +%}\n  for: 5m",
        "a: |\n  {% raw %}\n  b {% c %}\n  d\n  {% endraw %}\n  e",
        "a: |\n  b {# why +#}\n  c ${#}\n  d",
        "a: |\n  b{% if true %},{% endif -%}\n  c",
        "a: |\n  b{% if true %},{% endif %}",
        "a: |\n  {%+ if true %}b{% endif +%}\n  {{ 1 }}{# joined #}\n  c",
        "a: |\n  {% raw %}\n  {% if b %}c{% endif %}\n  {% endraw %}",
        "{% if true %}{% set b = 1 %}\na: b\n{% endif %}{# why #}\nc: d",
        "{% macro m() %}b{% endmacro %}\n{% set c %}d{% endset %}\na: {{ m() ~ c }}",
        "a: [{{ spec.size | bool }}, {{ params.flag | bool }}, {{ 'no' | to_bool }}]",
        "a: {{ 'a' | regex_replace('(a)', '${1}_b $$1a $1-') }}",
        "a: |\n  b:\n    {{ spec | to_yaml | indent(2) }}",
    ] {
        assert_eq!(warnings(&with_data(lines)), [""; 0], "{lines}");
    }
}

#[test]
fn what_helm_or_ansible_would_take_gets_an_error_that_names_the_counterpart() {
    for (line, counterpart) in [
        ("a: {{ spec.note | quote }}", "`shell_quote`"),
        ("a: {{ spec | to_nice_yaml }}", "`to_yaml`"),
        ("a: {{ spec | toYaml | nindent 4 }}", "`to_yaml`"),
        ("a: {{ lookup('file', 'a') }}", "`inputs`"),
        ("a: {{ lookup \"v1\" \"Secret\" }}", "`inputs`"),
        ("a: {{ .Values.size }}", "spec.NAME"),
        ("a: {{ .Release.Name }}", "meta.name"),
        ("{{- if .Values.size }}", "{% if"),
        ("{{- range $a := .Values.list }}", "{% for"),
        ("{{- end }}", "{% endif %}"),
        ("a: {{ include \"name\" . }}", "render("),
        ("a: {{ spec.note | default \"a\" }}", "in brackets"),
        ("a: {{ $labels.pod }}", "{% raw %}"),
        ("a: {{ $labels.pod }}", "file("),
    ] {
        let errors = findings(&with_data(line)).errors;
        let names_it = |error: &Diagnostic| error.help.as_ref().is_some_and(|help| help.contains(counterpart));
        assert!(errors.len() == 1 && names_it(&errors[0]), "{line}: {errors:?}");
    }
}
