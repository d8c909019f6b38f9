use serde_json::json;

use super::*;
use crate::{diagnostic::Source, hooks::Generators, yaml};

const HEAD: &str = "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {name: r}\n\
                    parent: {apiVersion: a.example/v1, kind: P, schema: {spec: {image: string}}}\n";
const MAP: &str = "apiVersion: v1, kind: ConfigMap, inline: '{}'";

fn load(rest: &str, settings: &[&str]) -> Result<Rule, Vec<String>> {
    load_text(&format!("{HEAD}{rest}"), settings)
}

fn load_text(text: &str, settings: &[&str]) -> Result<Rule, Vec<String>> {
    let document = yaml::documents(&Source::new("r.yaml", text)).unwrap().remove(0);
    let settings: Vec<Setting> = settings.iter().map(|setting| setting.parse().unwrap()).collect();
    let templates = &|name: &str| {
        let text = match name {
            "outer.j2" => "{% include 'inner.j2' %}",
            "inner.j2" => "{{ given }}",
            "macros.j2" => "{% macro image() %}{{ spec.image }}{% endmacro %}",
            _ => "a: 1\nb: {{ given }}{{ spec.imag }}",
        };
        Ok(Source::new(name, text))
    };
    let context = Context {
        templates,
        charts: &|name| Ok(crate::helm::Packed::Refused("is a stand-in".to_owned()).into_source(name)),
        crds: &[],
        rules: &[],
        histories: &Vec::from_iter(history_of(&document)),
        settings: &settings,
        generators: &Generators::default(),
    };
    compile(&document, &context, &mut Vec::new()).map_err(|errors| errors.iter().map(ToString::to_string).collect())
}

fn errors(rest: &str) -> Vec<String> {
    load(rest, &[]).err().unwrap()
}

#[test]
fn children_keep_their_file_order() {
    let rule = load(&format!("children:\n  z: {{{MAP}}}\n  a: {{{MAP}, after: [z]}}"), &[]).unwrap();
    assert_eq!(
        rule.children.iter().map(|child| child.id.as_str()).collect::<Vec<_>>(),
        ["z", "a"]
    );
}

#[test]
fn an_included_template_sees_the_arguments_of_the_one_that_includes_it() {
    assert!(load("status: {a: \"{{ render('outer.j2', given=1) }}\"}", &[]).is_ok());
    assert!(errors("status: {a: \"{{ render('outer.j2') }}\"}")[0].starts_with("inner.j2:1: unknown name `given`"));
}

#[test]
fn all_faults_are_reported_in_one_run_with_their_lines() {
    let rule = "wen: true\nchildren:\n  a:\n    apiVersion: v1\n    kind: Pod\n    updat: never\n    inline: |\n      \
                a: {{ spec.image }}\n      b: {{ spek.image }}\n      c: {{ render('t.yaml.j2', given=1) }}\n";
    let wanted = [
        "r.yaml:5: unknown field `wen` (did you mean `when`?)",
        "r.yaml:10: unknown field `updat` (did you mean `update`?)",
        "r.yaml:13: unknown name `spek` (did you mean `spec`?)",
        "t.yaml.j2:2: P has no field `spec.imag` (did you mean `image`?)",
    ];
    assert_eq!(errors(rule), wanted);
}

#[test]
fn each_kind_of_mistake_is_a_load_error() {
    let child = |fields: &str| format!("children:\n  a: {{{MAP}, {fields}}}\n  b: {{{MAP}}}");
    for (rest, wanted) in [
        ("children:".to_owned(), "`children` has no value"),
        (
            "children: {a: {kind: Pod}}".to_owned(),
            "the field `apiVersion` is missing",
        ),
        ("children: {a: {apiVersion: v1, kind: Pod}}".to_owned(), "has no body"),
        (
            "children: {a: {apiVersion: v1, kind: Pod, inline: {a: 1}}}".to_owned(),
            "inline: |",
        ),
        (format!("children: {{my-db: {{{MAP}}}}}"), "not an identifier"),
        (child("after: [b]"), "move it up"),
        (child("supersedes: inputs.i"), "not an input of v1 ConfigMap"),
        (child("when: meta.nmae"), "did you mean `name`?"),
        (
            "conditions: {Ready: [{when: a, reason: B}]}".to_owned(),
            "`status` is missing",
        ),
        (child("after: b"), "[brackets]"),
        (child("when: outcome.b.state"), "has no `outcome` yet"),
        (child("when: children.c"), "unknown child `c`"),
        (child("update: sometimes"), "expected one of"),
        (child("createOnly: [.spec]"), "not a JSONPath"),
        (child("generate: [{hook: pasword}]"), "did you mean `password`?"),
        (
            child("generate: [{hook: password, lenght: 3}]"),
            "did you mean `length`?",
        ),
        (child("name: '{{ live.a }}'"), "not in scope"),
        (
            child("when: inputs.i") + "\ninputs: {i: {http: 'http://{{ children.b.a }}'}}",
            "read after the children",
        ),
        (child("when: l") + "\nlet: {l: '{{ item }}'}", "not in scope"),
        ("let: {a: '{{ b }}', b: ['{{ a }}']}".to_owned(), "depends on itself"),
        (
            "inputs: {i: {kind: Pod, name: a}}".to_owned(),
            "none of the three forms",
        ),
        ("inputs: {i: {http: u, every: soon}}".to_owned(), "expected a duration"),
        (
            "patches: {p: {target: parnet, merge: {}}}".to_owned(),
            "did you mean `parent`?",
        ),
        ("finalizer: 'a.b/{{ meta.name }}'".to_owned(), "only `params`"),
        ("when: params.a".to_owned(), "unknown parameter"),
        ("params: {a: {}}".to_owned(), "--set r.a=VALUE"),
    ] {
        let errors = errors(&rest);
        assert!(errors[0].contains(wanted), "{rest}: {errors:?}");
    }
}

#[test]
fn settings_are_typed_by_the_default() {
    let params = "params: {s: {default: a, enum: [a, '2023']}, i: {default: 1}, l: {default: []}}";
    let rule = load(params, &["r.s=2023", "r.i=5", "r.l=[--a, b]"]).unwrap();
    assert_eq!(*rule.params, json!({"s": "2023", "i": 5, "l": ["--a", "b"]}));
    for (setting, wanted) in [
        ("r.i=x", "must be a number"),
        ("r.s=b", "not an allowed value"),
        ("r.x=1", "no parameter"),
    ] {
        assert!(load(params, &[setting]).err().unwrap()[0].contains(wanted));
    }
}

#[test]
fn a_finalizer_is_needed_only_beyond_the_reach_of_garbage_collection() {
    let needed = |fields: &str, parent_is_namespaced| {
        let rule = load(&format!("children: {{a: {{{MAP}, {fields}}}}}"), &[]).unwrap();
        rule.needed_finalizer(|kind| Some(kind.kind != "P" || parent_is_namespaced))
    };
    assert_eq!(needed("namespace: x", true).as_deref(), Some("operule.dev/r"));
    assert_eq!(needed("cleanup: {}", false).as_deref(), Some("operule.dev/r"));
    assert_eq!(
        [
            needed("", true),
            needed("namespace: x", false),
            needed("namespace: x, keep: always", true)
        ],
        [None, None, None]
    );
}

#[test]
fn comments_do_not_change_the_revision_and_settings_do() {
    let revision = |rest: &str, settings: &[&str]| {
        load(&format!("params: {{a: {{default: 1}}}}{rest}"), settings)
            .unwrap()
            .revision
    };
    assert_eq!(revision("", &[]), revision("\n# note", &[]));
    assert_ne!(revision("", &[]), revision("", &["r.a=2"]));
}

#[test]
fn a_value_reads_only_params_if_no_parent_can_reach_it() {
    let reads_only_params = |namespace: &str, lets: &str| {
        let params = "params: {a: {default: x}}";
        let rule = format!("{params}\nlet: {{{lets}}}\nchildren: {{a: {{{MAP}, namespace: \"{namespace}\"}}}}");
        let rule = load(&rule, &[]).unwrap();
        rule.children[0]
            .namespace
            .as_ref()
            .unwrap()
            .reads_only_params(&rule.library)
    };
    for fixed in [
        "x",
        "{{ 'x' }}",
        "{{ params.a }}-{{ params.a | lower }}",
        "{% set b = params.a %}{{ b }}",
    ] {
        assert!(reads_only_params(fixed, ""), "{fixed}");
    }
    for open in [
        "{{ params.a ~ spec.image }}",
        "{{ params[spec.image] }}",
        "{% set params = spec %}{{ params.image }}",
        "{{ render('inner.j2', given=params.a) }}",
        "{% from 'macros.j2' import image %}{{ image() }}",
    ] {
        assert!(!reads_only_params(open, ""), "{open}");
    }
    assert!(!reads_only_params("{{ params.image }}", "params: '{{ spec }}'"));
}

#[test]
fn keep_never_is_the_default_stated() {
    let rule = load(&format!("children: {{a: {{{MAP}, keep: never}}, b: {{{MAP}}}}}"), &[]).unwrap();
    let compiled: Vec<_> = rule
        .children
        .iter()
        .map(|child| (child.policy.keep, child.states_keep))
        .collect();
    assert_eq!(compiled, [(None, true), (None, false)]);
}

#[test]
fn only_the_lets_on_a_circle_depend_on_themselves() {
    let lets = "let:\n  a: '{{ b }}'\n  b: '{{ c }}{{ d }}'\n  c: '{{ b }}'\n  d: 1";
    let errors = errors(lets);
    assert_eq!(errors.len(), 2, "{errors:?}");
    assert!(errors[0].contains("`b` depends on itself") && errors[1].contains("`c` depends on itself"));
}

#[test]
fn a_rule_ten_times_as_large_takes_about_ten_times_as_long_to_compile() {
    let seconds = |size: usize| {
        let mut rule = "let:\n  l0: 0\n".to_owned();
        rule.extend((1..size).map(|n| format!("  l{n}: '{{{{ l{} }}}}'\n", n - 1)));
        rule += &format!("children:\n  c0: {{{MAP}}}\n");
        rule.extend((1..size).map(|n| format!("  c{n}: {{{MAP}, after: [c{0}], when: children.c{0}}}\n", n - 1)));
        let once = |_| {
            let started = std::time::Instant::now();
            assert_eq!(load(&rule, &[]).unwrap().children.len(), size);
            started.elapsed()
        };
        (0..3).map(once).min().unwrap().as_secs_f64()
    };
    let growth = seconds(2000) / seconds(200);
    assert!(growth < 50.0, "{growth}");
}

/// The revision is the one that this rule has with the schemas of Kubernetes 1.33.
#[test]
fn the_fields_that_kubernetes_adds_to_a_type_do_not_change_the_revision() {
    let head = HEAD.replace("image: string", "pod: core/v1.PodTemplateSpec");
    let rule = load_text(&head, &[]).unwrap();
    assert!(rule.crd.unwrap().to_string().contains("hostnameOverride"));
    assert_eq!(rule.revision, "e344c3614355");
}
