//! Past each limit of docs/limits.md comes a short refusal, within a cap on memory and processor time.

use crate::{support::*, *};

/// 1 GiB of data and thread stacks, and 30 s of processor time, which other load does not use up.
const CAPPED: &str = "ulimit -d 1048576 && ulimit -t 30 && exec \"$@\"";

fn capped(directory: &RulesDir) -> Output {
    let (render, mut shell) = (render(directory), Command::new("sh"));
    shell
        .args(["-c", CAPPED, "sh"])
        .arg(render.get_program())
        .args(render.get_args());
    Output::of(shell.current_dir(directory.path()).env("TOKIO_WORKER_THREADS", "2"))
}

#[track_caller]
fn assert_refused(directory: &RulesDir, cause: &str) {
    let Output { code, stdout, stderr } = capped(directory);
    assert!(
        code == 1 && stdout.is_empty() && stderr.contains(cause),
        "no {cause:?} in: {stderr:.2000}"
    );
    assert!(stderr.len() < 50_000, "{} bytes of errors", stderr.len());
}

#[track_caller]
fn assert_template_refused(template: &str, cause: &str) {
    assert_refused(&directory(ONE_CHILD, template, "{}"), cause);
}

fn alias_bomb(levels: usize) -> String {
    let levels = (1..=levels).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    format!("a0: &a0 x\n{}", levels.collect::<String>())
}

#[test]
fn any_file_may_have_16_mib() {
    for file in [RULE_FILE, TEMPLATE_FILE, "crds/r.yaml", INPUT_FILE] {
        let directory = directory(ONE_CHILD, "{}", "{}");
        directory.write(file, "");
        std::fs::File::create(directory.file(file))
            .unwrap()
            .set_len(8 << 30)
            .unwrap();
        assert_refused(&directory, &format!("{file} is larger than 16 MiB"));
    }
}

#[test]
fn yaml_nests_100_deep_and_aliases_add_16_mib() {
    let nested = |depth: usize| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    capped(&directory(ONE_CHILD, &nested(99), "{}")).success();
    for file in [RULE_FILE, TEMPLATE_FILE, INPUT_FILE] {
        for (text, cause) in [
            (nested(100), "nested more than 100 deep"),
            (nested(500_000), "nested more than 100 deep"),
            ("- ".repeat(500_000), "nested more than 100 deep"),
            (alias_bomb(60), "aliases expand to more than 16 MiB"),
        ] {
            let directory = directory(ONE_CHILD, "{}", "{}");
            directory.write(file, &text);
            assert_refused(&directory, cause);
        }
    }
}

#[test]
fn a_parent_cannot_multiply_aliases_through_from_yaml() {
    let template = "spec: {{ spec.texts | map('from_yaml') | length }}";
    assert_refused(
        &directory(ONE_CHILD, template, json!({"texts": vec![alias_bomb(10); 2000]})),
        "2000000 steps",
    );
}

#[test]
fn a_template_has_bounded_tags() {
    let chain = |length: usize| {
        format!(
            "{{% if false %}}{}{{% endif %}}{{}}",
            "{% elif false %}\n".repeat(length)
        )
    };
    capped(&directory(ONE_CHILD, &chain(1_000), "{}")).success();
    assert_template_refused(&chain(100_000), "1000 of them `elif`");
    assert_template_refused(&"{{ 1 }}\n".repeat(10_001), "10000 tags");
    assert_template_refused(&format!("{{{{ 1{} }}}}", " + 1\n".repeat(100_000)), "too long");
    assert_template_refused(&format!("{{{{ {}1 }}}}", "(".repeat(1_000)), "recursion");
    assert_template_refused(&"{% if true %}\n".repeat(5_000), "recursion");
    assert_template_refused(&"{{ 1 | nope }}\n".repeat(5_000), "4900 more errors");
}

#[test]
fn fuel_stops_loops_and_filters_that_would_run_away() {
    assert_template_refused(
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "2000000 steps",
    );
    for expression in [
        "'a\\nb' | indent(4000000000)",
        "'a\\nb' | indent(width=4000000000)",
        "'%4000000000s' | format('a')",
        "'{:4000000000}'.format('a')",
        "('{0}' * 99999).format('a' * 99999)",
        "[1] | batch(4000000000, 0)",
        "([1] * 90000000) | unique_by('a')",
        "{'conditions': [1] * 90000000} | condition('a')",
        "('a' * 99999) | replace('a', 'b' * 99999)",
        "('a' * 99999) | regex_replace('.+', '$0' * 99999)",
        "range(99999) | join('a' * 99999)",
    ] {
        assert_template_refused(&format!("spec: {{{{ {expression} }}}}"), "2000000 steps");
    }
    assert_template_refused("{{ [[1]] | tojson(indent=4000000000) }}", "at most 16");
    assert_template_refused("{{ spec | jsonpath('$' ~ '[*,*,*,*,*,*,*,*]' * 12) }}", "JSONPath");
}

#[test]
fn recursion_is_bounded() {
    let grown = |value: &str| {
        format!("{{% set n = namespace(a=[]) %}}{{% for i in range(99999) %}}{{% set n.a = {value} %}}{{% endfor %}}")
    };
    assert_template_refused(&grown("[[[n.a]]]"), "nested more than 120 deep");
    assert_template_refused(&grown("n"), "nested more than 120 deep");
    assert_template_refused(&grown("[n.a, n.a]"), "2000000 steps");
    assert_template_refused("{{ render('t.yaml.j2') }}", "nested more than 16 deep");
    assert_template_refused("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion");
}

#[test]
fn a_render_writes_3_mib_and_a_parent_64() {
    assert_template_refused(
        &format!("{{% for a in range(9999) %}}{}{{% endfor %}}", "x".repeat(999)),
        "over 3 MiB",
    );
    assert_template_refused("{% set s = 'x' * 1000000 %}spec: {{ [s] * 9999 }}", "more than 64 MiB");
}

#[test]
fn each_gives_10000_children() {
    let each = ONE_CHILD.replace(
        "template:",
        "each: range(spec.count), when: item > 9990, name: 'p{{ item }}', template:",
    );
    let rendered = capped(&directory(&each, "{}", "count: 10000")).json();
    assert_eq!(rendered["items"].as_array().unwrap().len(), 9);
    assert_refused(&directory(&each, "{}", "count: 10001"), "more than 10000 items");
}

#[test]
fn a_template_name_cannot_leave_templates() {
    let directory = directory(ONE_CHILD, "{}", "{}");
    directory.write("outside.j2", "private");
    let absolute = directory.file("outside.j2");
    for name in [
        "../outside.j2",
        "a/../../outside.j2",
        "..\\\\outside.j2",
        absolute.to_str().unwrap(),
    ] {
        for tag in [
            "{{ render('NAME') }}",
            "{% import 'NAME' as m %}",
            "{% from 'NAME' import m %}",
        ] {
            directory.write(TEMPLATE_FILE, &tag.replace("NAME", name));
            assert_refused(&directory, "there is no template");
        }
        let named = crate::directory(&ONE_CHILD.replace("t.yaml.j2", name), "{}", "{}");
        named.write("outside.j2", "private");
        assert_refused(&named, "there is no template");
    }
    directory.write(TEMPLATE_FILE, "{{ render('../' ~ 'outside' ~ spec.ending) }}");
    assert_refused(&directory, "named by a literal");
}
