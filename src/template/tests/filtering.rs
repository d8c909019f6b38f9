//! What each filter gives, and that none can panic.

use super::*;

/// Values of every type, and texts that mean something to one filter or another.
#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    "x", "omit", "x.a.b", "2", "0", "-1.5", "4000000000", "9223372036854775807", "'é.b'", "'%5s{:5}'", "'$..*'", "'1h'",
    "'2030-01-01T00:00:00Z'", "[2, 'a', x]", "{'a': [x]}", "range(3)",
];

fn filter_or_method() -> impl Strategy<Value = String> {
    let methods = "format split join replace count find strip splitlines startswith title get items";
    let filters = [filters::NAMES, familiar::NAMES]
        .into_iter()
        .flat_map(str::split_whitespace)
        .map(|name| format!("|{name}"));
    select(
        filters
            .chain(methods.split(' ').map(|name| format!(".{name}")))
            .collect::<Vec<_>>(),
    )
}

proptest! {
    #![proptest_config(testing::config(1000))]

    #[test]
    fn any_filter_takes_any_input_and_arguments(
        input in select(ARGUMENTS),
        call in filter_or_method(),
        arguments in vec(select(ARGUMENTS), 0..3),
        x in testing::json(),
    ) {
        let text = format!("k: {{{{ ({input}){call}({}) }}}}", arguments.join(", "));
        // Some literal arguments, such as the name of a test, are refused at load.
        if let Ok((scope, id)) = compile(&text, Mode::Yaml) {
            scope.set("x", from_json(x));
            if let Err(error) = scope.json(id) {
                prop_assert!(error.into_diagnostic().place.is_some());
            }
        }
    }
}

#[test]
fn a_programs_own_filter_sees_json_and_fails_only_its_render() {
    let run = |expression: &str| {
        let mut library = Library::default();
        library.add_filter("echo", |values| Ok(values.into()));
        library.add_function("refuse", |_| Err("not today".to_owned()));
        library.add_function("second", |values| Ok(values[1].clone()));
        let text = format!("{{{{ {expression} }}}}");
        let place = Source::new("t", &text).place(0..text.len());
        let id = library.add(&text, place, Mode::Scalar, &|_| {
            Err(Diagnostic::new("no such template"))
        });
        if let Some(error) = library.errors.first() {
            return Err(error.to_string());
        }
        Scope::new(Arc::new(library), Arc::default(), jiff::Timestamp::UNIX_EPOCH)
            .json(id)
            .map_err(|e| e.to_string())
    };
    assert_eq!(
        run("{'a': 1} | echo(omit, 'b')"),
        Ok(Some(json!([{"a": 1}, null, "b"])))
    );
    assert_eq!(run("[1] | map('echo') | list"), Ok(Some(json!([[1]]))));
    assert_eq!(run("refuse()").unwrap_err(), "t:1: `refuse()` failed: not today");
    assert_eq!(
        run("second(1)").unwrap_err(),
        "t:1: `second(1)` failed: `second` panicked"
    );
    assert!(run("x.a | echo").unwrap_err().contains("holds an undefined value"));
    assert!(run("1 | echo(a=1)").is_err());
    assert!(run("1 | ecoh").unwrap_err().contains("did you mean `echo`?"));
}

#[test]
fn filters_do_what_the_manual_says() {
    for (expression, wanted) in [
        (
            "{'a': {'b': 1, 'l': [1]}} | merge(x.a, {'a': {'l': [2]}})",
            json!({"a": {"b": 1, "l": [2]}}),
        ),
        ("'m: 0555' | from_yaml", json!({"m": 365})),
        ("x | to_json | from_json", json!({"n": null, "list": [1, 2]})),
        ("{'a': 'yes'} | to_yaml", json!("a: \"yes\"\n")),
        ("['é' | b64encode, 'w6k=' | b64decode]", json!(["w6k=", "é"])),
        ("('abc' | sha256)[:8]", json!("ba7816bf")),
        ("x | jsonpath('$.list[?@ > 1]')", json!([2])),
        (
            "['ab' | matches('^a'), 'ab' is matches('^b'), x.a | matches('')]",
            json!([true, false, false]),
        ),
        ("'a-b' | regex_replace('(.)-(.)', '$2$1')", json!("ba")),
        (
            "['500m' | quantity, '1Ki' | quantity, 'lots' is quantity]",
            json!([0.5, 1024, false]),
        ),
        (
            "['My_App.' | dns_label, ('a' * 70) | dns_label | length]",
            json!(["my-app", 63]),
        ),
        (
            "[{'k': 1, 'v': 1}, {'k': 2}, {'k': 1}] | unique_by('k')",
            json!([{"k": 1, "v": 1}, {"k": 2}]),
        ),
        (
            "[{'k': 1, 'v': 1}, {'k': 2}, {'k': 1}] | unique_by('k', keep='last')",
            json!([{"k": 2}, {"k": 1}]),
        ),
        (
            "{'status': {'conditions': [{'type': 'A'}]}} | condition('A')",
            json!({"type": "A"}),
        ),
        ("x.a | condition('A') is defined", json!(false)),
        (
            "'2030-01-01T00:00:00Z' | add_duration('1d1h')",
            json!("2030-01-02T01:00:00Z"),
        ),
        (
            "{'spec': {'hostname': 'a', 'nope': 1}} | known_fields('v1', 'Pod')",
            json!({"spec": {"hostname": "a"}}),
        ),
    ] {
        assert_eq!(eval(expression), wanted, "{expression}");
    }
    assert_ne!(eval("('a' * 70) | dns_label"), eval("('a' * 71) | dns_label"));
}

#[test]
fn known_fields_keeps_to_the_release_that_the_template_names() {
    let pod = "{'spec': {'hostname': 'a', 'hostnameOverride': 'b', 'schedulingGroup': {} } }";
    let kept = |arguments: &str| eval(&format!("({pod} | known_fields('v1', 'Pod'{arguments})).spec | list"));
    assert_eq!(kept(""), json!(["hostname"]));
    assert_eq!(kept(", kubernetes='1.35'"), json!(["hostname", "hostnameOverride"]));
    assert_eq!(
        kept(", kubernetes='1.37'"),
        json!(["hostname", "hostnameOverride", "schedulingGroup"])
    );
    let message = error("{{ {} | known_fields('v1', 'Pod', kubernetes='1.99') }}");
    assert!(message.contains(r#"from "1.33" to "1.37""#), "{message}");
}

#[test]
fn known_fields_refuses_wrong_types_and_leaves_other_checks_to_the_api_server() {
    let message = error("{{ {'spec': {'containers': [{'ports': 'none'}]}} | known_fields('v1', 'Pod') }}");
    assert!(
        message.contains("spec.containers.0.ports: expected a list"),
        "{message}"
    );
    let nameless = "{'spec': {'containers': [{'resources': {'limits': {'cpu': 0.5}}}]}}";
    assert_eq!(eval(&format!("{nameless} | known_fields('v1', 'Pod')")), eval(nameless));
}

#[test]
fn reached_asks_to_be_woken_at_the_earliest_time_to_come() {
    let text = "{% for year in [2029, 2032, 2031] %}{{ reached(year ~ '-01-01T00:00:00Z') }} {% endfor %}";
    let (scope, id) = compile(text, Mode::Scalar).unwrap();
    assert_eq!(scope.json(id), Ok(Some(json!("true false false "))));
    assert_eq!(scope.wake_at(), "2031-01-01T00:00:00Z".parse().ok());
}

#[test]
fn keep_nulls_marks_only_its_own_value_and_no_mark_reaches_text() {
    let for_child = |text: &str| {
        let mut body = render(text, json!({"a": null, "b": {"c": null}, "l": [{"d": null}, null]}));
        nulls::keep_marked(&mut body);
        body
    };
    assert_eq!(
        for_child("{kept: {{ x | keep_nulls }}, plain: {{ x.b }}, one: {{ none | keep_nulls }}, other: null}"),
        json!({"kept": {"a": null, "b": {"c": null}, "l": [{"d": null}, null]}, "plain": {}, "one": null})
    );
    assert_eq!(
        for_child("{<<: {{ x.b | keep_nulls | merge({'e': none}) }}, f: {{ (x | keep_nulls).b }} }"),
        json!({"c": null, "f": {"c": null}})
    );
    assert_eq!(for_child("a: {{ x.z | keep_nulls | default(omit) }}"), json!({}));
    assert_eq!(eval("(x | keep_nulls).n is none"), true);
    for filter in ["to_json", "tojson", "to_yaml", "sha256"] {
        assert_eq!(
            eval(&format!("x | keep_nulls | {filter}")),
            eval(&format!("x | {filter}"))
        );
    }
    assert!(error("a: b{{ none | keep_nulls }}").contains("is null, where text is needed"));
}

#[test]
fn the_filters_from_helm_and_ansible_at_their_edges() {
    for (expression, expected) in [
        (
            "['héé' | trunc(2), 'héé' | trunc(-2), 'a' | trunc(-9), 'a' | trunc(0)]",
            json!(["hé", "éé", "a", ""]),
        ),
        ("'a--' | trimSuffix('-') | trimPrefix('b')", json!("a-")),
        (
            "[true, 1, ' Yes\\n', false, 0, 'OFF', ''] | map('to_bool') | list",
            json!([true, true, true, false, false, false, false]),
        ),
        (
            "{'a': {'b': 1}} | combine(x.z, {'a': {'c': 2}}, recursive=true)",
            json!({"a": {"b": 1, "c": 2}}),
        ),
        (
            "{'a': 1} | dict2items(key_name='name') | items2dict(key_name='name')",
            json!({"a": 1}),
        ),
        ("[1, none, [2, [3]]] | flatten(levels=1)", json!([1, 2, [3]])),
        (
            "[x.z | flatten, x.z | dict2items, x.z | union([1, 1])]",
            json!([[], [], [1]]),
        ),
        ("[{'a': 1}, 2, {'a': 1}] | difference([2])", json!([{"a": 1}])),
        ("'a' | regex_search('b')", json!(null)),
        ("x.z | ternary(1, omit) | default(2) | list", json!([])),
    ] {
        assert_eq!(eval(expression), expected, "{expression}");
    }
    assert!(error("{{ 'canary' | to_bool }}").contains("not one of true"));
    assert!(error("{{ x.z | to_bool }}").contains("undefined"));
    assert!(error("{{ [{'key': 'a'}] | items2dict }}").contains("undefined"));
    assert!(error("{{ 'ab' | union([]) }}").contains("takes a list"));
}
