//! How templates are compiled, and how values get into them.

mod filtering;

use std::sync::Arc;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value as Json, json};

use super::*;
use crate::{
    diagnostic::Source,
    object::{json::scalar_text, nulls},
    testing,
};

const FILES: &[(&str, &str)] = &[
    ("box.yaml.j2", "name: {{ c }}\nof: {{ x }}\n"),
    (
        "run.sh.j2",
        "{# note #}\necho {{ c | shell_quote }} ${#c}{{ ' -v' if c == 'v' }}\n",
    ),
    ("macros.j2", "{% macro dash(a, b) %}{{ a }}-{{ b }}{% endmacro %}"),
    ("outer.txt.j2", "{% set c = 1 %}[{% include 'run.sh.j2' %}]"),
    (
        "again.yaml.j2",
        "a: {{ render('again.yaml.j2') }}\nb: {{ render('again.yaml.j2') }}",
    ),
];

fn compile(text: &str, mode: Mode) -> Result<(Scope, PieceId), String> {
    let files = |name: &str| {
        let file = FILES.iter().find(|(known, _)| *known == name);
        file.map(|(name, text)| Source::new(*name, *text))
            .ok_or_else(|| Diagnostic::new("no such template"))
    };
    let mut library = Library::default();
    let id = library.add(text, Source::new("t", text).place(0..text.len()), mode, &files);
    match library.errors.first() {
        Some(error) => Err(error.to_string()),
        None => Ok((
            Scope::new(
                Arc::new(library),
                Arc::default(),
                "2030-01-01T00:00:00Z".parse().unwrap(),
            ),
            id,
        )),
    }
}

fn try_render(text: &str, x: &Json) -> Result<Json, String> {
    let (scope, id) = compile(text, Mode::Yaml)?;
    scope.set("x", from_json(x.clone()));
    scope
        .json(id)
        .map(Option::unwrap_or_default)
        .map_err(|error| error.to_string())
}

#[track_caller]
fn render(text: &str, x: Json) -> Json {
    try_render(text, &x).unwrap()
}

#[track_caller]
fn eval(expression: &str) -> Json {
    render(&format!("{{{{ {expression} }}}}"), json!({"n": null, "list": [1, 2]}))
}

#[track_caller]
fn error(text: &str) -> String {
    try_render(text, &json!({"n": null, "list": [1, 2]})).unwrap_err()
}

fn template_text() -> impl Strategy<Value = String> {
    const SYNTAX: &[&str] = &[
        "{{", "}}", "{%", "%}", "{{-", "-}}", "x", " ~ ", "(", ")", "if ", " else ", "|", "set s", "endset", "'é'",
    ];
    let part = prop_oneof![1 => testing::text(), 3 => select(SYNTAX).prop_map(str::to_owned)];
    vec(part, 0..9).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(testing::config(1000))]

    #[test]
    fn any_value_in_any_position_arrives_unchanged(x in testing::json()) {
        let text = "a: {{ x }}\nb:\n  - {{ x }}\n  - k: {{ x }}\nc: [{{ x }}, {k: {{ x }} }]\n\
                    d: {{ {'k': [x]} }}\ne: {{ render('box.yaml.j2', c=x) }}\nz: end\n";
        let wanted = json!({
            "a": x, "b": [x, {"k": x}], "c": [x, {"k": x}], "d": {"k": [x]}, "e": {"name": x, "of": x}, "z": "end",
        });
        prop_assert_eq!(try_render(text, &x), Ok(wanted));
    }

    #[test]
    fn any_scalar_within_text_arrives_unchanged(x in prop_oneof![testing::text().prop_map(Json::from), testing::json()]) {
        let text = "a: \"{{ x }}\"\nb: '<{{ x }}>'\nc: p{{ x }}s\nd: |\n  1{{ x }}\n  2\ne: >-\n  {{ x }}\n\
                    f: { {{ x }}: 1 }\ng: {{ 'p' ~ x }}\n{% set s %}{{ x }}{% endset %}h: {{ s }}\nz: end\n";
        let wanted = scalar_text(&x).map(|s| {
            json!({
                "a": s, "b": format!("<{s}>"), "c": format!("p{s}s"), "d": format!("1{s}\n2\n"), "e": s,
                "f": {&s: 1}, "g": format!("p{s}"), "h": s, "z": "end",
            })
        });
        prop_assert_eq!(try_render(text, &x).ok(), wanted);
    }

    #[test]
    fn any_template_text_is_rendered_or_refused_at_its_line(text in template_text()) {
        if let Err(error) = try_render(&text, &json!("v")) {
            prop_assert!(error.starts_with("t:"), "{}", error);
        }
    }
}

#[test]
fn a_failed_expression_says_how_it_failed_and_what_it_reads() {
    use crate::diagnostic::FailureKind::{Undefined, Unfit};
    for (text, kind, reads) in [
        ("{{ spec.keepalive.seconds }}", Undefined, vec!["spec"]),
        ("{{ [live.a] if spec.a is undefined }}", Unfit, vec!["live", "spec"]),
        ("{% set a = 1 ~ inputs.a %}", Unfit, vec!["inputs"]),
    ] {
        let (scope, id) = compile(text, Mode::Yaml).unwrap();
        let failed = scope.json(id).unwrap_err().into_diagnostic().expression.unwrap();
        assert_eq!(
            (failed.kind, failed.reads),
            (kind, reads.into_iter().map(str::to_owned).collect()),
            "{text}"
        );
    }
}

#[test]
fn literals_are_read_as_kubectl_would_and_whole_floats_become_integers() {
    assert_eq!(
        render("[0644, yes, {{ x }}, {{ 4 / 2 }}, 'v{{ 4 / 2 }}']", json!("no")),
        json!([420, true, "no", 2, "v2"])
    );
}

#[test]
fn optional_and_omit_drop_keys_and_items() {
    let text = "a: {{ x | optional }}\nl:\n  - {{ x | optional }}\nm:\n  k: {{ x | optional }}";
    for blank in [json!(null), json!(""), json!([]), json!({})] {
        assert_eq!(render(text, blank), json!({"l": [], "m": {}}));
    }
    for kept in [json!(0), json!(false)] {
        assert_eq!(render(text, kept.clone())["a"], kept);
    }
    let text = "a: {{ x.y.z | optional }}\nb: {{ 1 if x.y else omit }}\nc: {{ 1 if x.y }}\nd: {{ [omit, 1] }}";
    assert_eq!(render(text, json!({})), json!({"d": [1]}));
}

#[test]
fn a_loop_of_no_turns_leaves_no_key() {
    let text = "a:\n{% for k, v in x.m.items() %}\n  {{ k }}: {{ v }}\n{% endfor %}\nb: null";
    assert_eq!(render(text, json!({})), json!({"b": null}));
    assert_eq!(render(text, json!({"m": {"items": 1}}))["a"], json!({"items": 1}));
}

#[test]
fn merged_maps_yield_to_literal_keys_and_other_duplicates_are_errors() {
    assert_eq!(
        render("a: 1\n<<: {{ x }}", json!({"a": 2, "<<": {"b": 3}})),
        json!({"a": 1, "<<": {"b": 3}})
    );
    assert!(error("z: 0\na: 1\n{{ 'a' }}: 2").starts_with("t:3: the key `a` is given twice"));
}

#[test]
fn undefined_may_be_tested_but_never_printed() {
    assert_eq!(
        eval("[x.a.b is defined, x.a.b | default(1), not x.a, x.a == 1]"),
        json!([false, 1, true, false])
    );
    for expression in [
        "x.a.b",
        "'a' ~ x.a",
        "x.a ~ 'a'",
        "[x.a]",
        "{'k': x.a}",
        "[x.a] | join",
        "x.a | join",
        "x.a | upper",
        "x.a | int",
        "x.a | string",
        "'%s' | format(x.a)",
        "x.a | to_json",
        "[x.a] | tojson",
        "'-'.join([x.a])",
        "'a' | replace('a', x.a)",
        "x.a | b64encode",
        "x.a | sha256",
        "x.a | shell_quote",
        "[x] | join(attribute='a')",
    ] {
        let error = error(&format!("z: 1\nk: {{{{ {expression} }}}}"));
        assert!(
            error.starts_with(&format!("t:2: `{expression}` ")) && error.contains("undefined"),
            "{error}"
        );
    }
    assert!(error("{% set s = 'a' ~ x.a %}").contains("x.a"));
}

#[test]
fn a_dotted_path_reads_through_undefined() {
    let x = json!([{"a": {"b": {"c": 1}}}, {"a": {}}, {}, {"a": null}]);
    for (filters, wanted) in [
        ("selectattr('a.b.c') | length", json!(1)),
        ("selectattr('a.b.c', 'eq', 1) | map(attribute='a.b')", json!([{"c": 1}])),
        ("selectattr('a.b.c', 'undefined') | length", json!(3)),
        ("rejectattr('a.b.c', 'in', [1, 2]) | length", json!(3)),
        ("map(attribute='a.b.c') | select('defined')", json!([1])),
        ("map(attribute='a.b.c', default=0)", json!([1, 0, 0, 0])),
        ("map('attr', 'a') | map('attr', 'b') | select", json!([{"c": 1}])),
        ("sum(attribute='a.b.c')", json!(1)),
        ("sort(attribute='a.b.c') | length", json!(4)),
        ("groupby('a.b.c', default=0) | map(attribute='grouper')", json!([0, 1])),
    ] {
        assert_eq!(
            render(&format!("{{{{ x | {filters} }}}}"), x.clone()),
            wanted,
            "{filters}"
        );
    }
    assert_eq!(eval("x.a | selectattr('b.c') | map(attribute='b.c')"), json!([]));
    assert!(error("{{ [x] | map(attribute='a.b') }}").contains("holds an undefined value"));
}

#[test]
fn omit_is_empty_as_a_list_or_map() {
    assert_eq!(render("l:\n{% for a in omit %}- 1{% endfor %}", json!(0)), json!({}));
    let filters = "list sort unique reverse select items dictsort map('upper') selectattr('a') unique_by('a')";
    for filter in filters.split(' ') {
        assert_eq!(eval(&format!("omit | {filter} | list")), json!([]), "{filter}");
    }
    assert_eq!(
        eval("[omit | length, omit + [1], omit.items(), 1 in omit, omit | first is defined, omit | join]"),
        json!([0, [1], [], false, false, ""])
    );
}

#[test]
fn a_field_may_be_named_like_a_keyword() {
    let text = "a: {{ x.if | optional }}\nb: {{ x.else if x.no }}\nc: {{ 1 if x.else }}\nd: {{ x.in if x.no }}";
    assert_eq!(render(text, json!({"if": 1, "else": 2})), json!({"a": 1, "c": 1}));
    assert_eq!(eval("1 if x.no and or else 2"), json!(2));
}

#[test]
fn only_a_line_without_tags_may_be_very_long() {
    let long = "5".repeat(70_000);
    assert!(error(&format!("k: {{{{ '{long}")).starts_with("t:1: a line with a tag"));
    assert!(error(&format!("k: {{{{\n'{long}")).starts_with("t:2: a line with a tag"));
    assert_eq!(render(&format!("a: {{{{ 1 }}}}\nk: '{long}'"), json!(0))["k"], long);
}

#[test]
fn a_namespace_keeps_what_it_is_given() {
    let text = "{% set n = namespace(l=[]) %}{% for a in x %}{% set n.l = n.l + [{'k': a ~ 1, 'o': omit}] -%}\
                {% endfor %}{% set n.s | indent(width=1) %}a{% endset %}{% set n.t = 1, 2 %}{{ n }}";
    assert_eq!(
        render(text, json!(["a", "b"])),
        json!({"l": [{"k": "a1"}, {"k": "b1"}], "s": "a", "t": [1, 2]})
    );
}

#[test]
fn only_scalars_have_text() {
    assert_eq!(
        eval("true ~ 1.0 ~ [false, 2.0] | join(',') ~ true | string"),
        json!("true1false,2true")
    );
    for text in ["a-{{ x.n }}", "'{{ x.list }}'", "{{ 'a' ~ x }}", "{{ x.list }}: 1"] {
        assert!(error(text).contains("text"), "{text}");
    }
}

#[test]
fn data_is_never_rendered_twice() {
    assert_eq!(
        render("{{ render('box.yaml.j2', c=x) }}", json!("{{ 7*7 }}"))["name"],
        "{{ 7*7 }}"
    );
}

#[test]
fn text_templates_macros_and_imports_give_strings() {
    assert_eq!(
        eval("render('run.sh.j2', c=\"it's\")"),
        json!("echo 'it'\\''s' ${#c}\n")
    );
    assert_eq!(eval("render('run.sh.j2', c='v')"), json!("echo v ${#c} -v\n"));
    assert_eq!(eval("render('outer.txt.j2')"), json!("[echo 1 ${#c}\n]"));
    assert_eq!(
        render("{% from 'macros.j2' import dash %}\nk: {{ dash(x, 2) }}", json!("a: b")),
        json!({"k": "a: b-2"})
    );
    assert_eq!(
        render("{% macro m() %}\na: {{ 1 }}{% endmacro %}\n{{ m() }}", json!(0)),
        json!("a: 1")
    );
}

#[test]
fn what_cannot_be_typed_or_found_is_a_load_error() {
    for (text, wanted) in [
        (
            "a: 1\n{% include 'macros.j2' %}",
            "t:2: `include` works only in text templates",
        ),
        ("{% filter upper %}a{% endfilter %}", "`filter` works only"),
        ("{% for a in x recursive %}{% endfor %}", "`recursive` works only"),
        ("{#- a #}", "a comment starts with"),
        ("{{ render(x) }}", "literal"),
        ("\n{{ render('nope.j2') }}", "t:2: no such template"),
        (
            "{{ x | optionl }}",
            "unknown filter `optionl` (did you mean `optional`?)",
        ),
        ("{{ x | selectattr('a', 'defind') }}", "did you mean `defined`?"),
        ("{{ x is defind }}", "did you mean `defined`?"),
        ("{{ x | jsonpath('.a') }}", "not a JSONPath"),
        ("a\n{{ x + }}", "t:2: template syntax"),
    ] {
        let error = compile(text, Mode::Yaml).unwrap_err();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn errors_name_the_line_of_the_template_that_made_them() {
    assert!(error("{% for a in x.list %}\n- {{ a }}\n{% endfor %}\nk: {{ 1 }}\n").starts_with("t:4: not valid YAML"));
    assert!(error("{{ render('box.yaml.j2', c=x.a) }}").starts_with("box.yaml.j2:1: `c` is undefined"));
    assert_eq!(error("{{ x.a | required('a is needed') }}"), "a is needed");
    assert_eq!(error("{{ fail('no ' ~ 1) }}"), "no 1");
    assert!(error("{{ x.a | required(omit) }}").starts_with("t:1: `x.a | required(omit)` is refused"));
}

#[test]
fn runaway_templates_are_stopped() {
    let loops = "{% for a in range(99999) %}{% for b in range(99999) %}";
    assert!(error(&format!("{loops}{{% endfor %}}{{% endfor %}}")).contains("steps"));
    assert!(error(&format!("{loops}{}{{% endfor %}}{{% endfor %}}", "x".repeat(999))).contains("MiB"));
    assert!(error("{% set s = 'x' * 1000000 %}{{ [s] * 9999 }}").contains("MiB"));
    assert!(error("{{ render('again.yaml.j2') }}").contains("nested"));
}

#[test]
fn values_in_a_url_are_encoded_and_parameters_are_not() {
    let (scope, id) = compile("{{ params.base }}/{{ x }}?q={{ params.base ~ x }}", Mode::Url).unwrap();
    scope.set("params", from_json(json!({"base": "http://h"})));
    scope.set("x", Value::from("a/b?"));
    assert_eq!(
        scope.json(id),
        Ok(Some(json!("http://h/a%2Fb%3F?q=http%3A%2F%2Fha%2Fb%3F")))
    );
    scope.set("x", Value::from(".."));
    assert!(scope.json(id).is_err());
}

#[test]
fn an_unreadable_input_fails_whatever_reads_it() {
    for expression in [
        "inputs.a | default(1)",
        "inputs.a is defined",
        "inputs.get('a')",
        "inputs | attr('a') is defined",
    ] {
        let (scope, id) = compile(&format!("{{{{ {expression} }}}}"), Mode::Scalar).unwrap();
        scope.set_fallible(
            "inputs",
            [("a".to_owned(), Err(Error::Unavailable("later".into())))].into(),
        );
        assert_eq!(scope.json(id), Err(Error::Unavailable("later".into())), "{expression}");
    }
}

#[test]
fn a_value_of_a_rule_gives_all_its_nulls_plain() {
    let source = Source::new(
        "rule",
        "{a: '{{ none | keep_nulls }}', b: null, c: '{{ x | keep_nulls }}'}",
    );
    let document = crate::yaml::documents(&source).unwrap().remove(0);
    let mut library = Library::default();
    let no_files = |_: &str| Err(Diagnostic::new("no such template"));
    let value = ValueTemplate::compile(&document.value, &document, &[], &mut library, &no_files);
    let scope = Scope::new(Arc::new(library), Arc::default(), jiff::Timestamp::UNIX_EPOCH);
    scope.set("x", from_json(json!({"d": null})));
    assert_eq!(
        value.json(&scope),
        Ok(Some(json!({"a": null, "b": null, "c": {"d": null}})))
    );
}

#[test]
fn a_plus_keeps_the_line_break_after_a_tag() {
    let text = "|\n  a{% if true %}b{% endif +%}\n  {%+ raw %}{{ c }}{% endraw +%}\n  d{# e +#}\n  f\n";
    assert_eq!(render(text, json!({})), "ab\n{{ c }}\nd\nf\n");
}

#[test]
fn the_name_file_stays_free_where_the_function_is_not_called() {
    assert_eq!(eval("file is defined"), false);
    let text = "{% macro file(a) %}{{ a }}!{% endmacro %}{{ file(1) }}";
    assert_eq!(render(text, json!({})), "1!");
}
