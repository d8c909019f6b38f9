//! Ten times the input takes about ten times the processor time and memory. `--nocapture` shows the figures.

use std::{fs, io::Read, process::Stdio};

use crate::{support::*, *};

/// Seconds of processor time, and the peak of resident MiB.
fn cost(directory: &RulesDir) -> (f64, f64) {
    // More output than a pipe holds keeps the process there to be measured once its work is done.
    let padding = "children: {pad: {apiVersion: v1, kind: Secret, inline: \"data: {a: {{ 'a' * 200000 }} }\"}}";
    directory.write(
        "rules/pad.yaml",
        &rule(padding)
            .replace("{name: r}", "{name: pad}")
            .replace("Widget", "Pad"),
    );
    directory.write("pad.yaml", &widget("pad", "{}").to_string().replace("Widget", "Pad"));
    let mut child = render(directory)
        .arg("pad.yaml")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", child.id())).unwrap();
    let (stat, status) = (read("stat"), read("status"));
    assert!(child.wait_with_output().unwrap().status.success());
    let ticks = stat
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap());
    let peak = status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    (ticks.sum::<f64>() / 100.0, peak.parse::<f64>().unwrap() / 1024.0)
}

/// Growth with the square would be a hundredfold, so the bounds leave room for noise.
#[track_caller]
fn assert_in_step(what: &str, usual: usize, make: impl Fn(usize) -> RulesDir) {
    let (small, large) = (cost(&make(usual)), cost(&make(usual * 10)));
    println!("{what}: {usual} take {small:.2?} and ten times as many {large:.2?} (s, MiB)");
    assert!(
        large.0 < small.0.max(0.05) * 25.0 && large.1 < small.1 * 10.0,
        "{what}: {small:?} then {large:?}"
    );
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

#[test]
fn cost_follows_the_number_of_parents() {
    assert_in_step("parents", 200, |count| {
        let directory = directory(ONE_CHILD, "spec: {{ spec }}", "{}");
        directory.write(
            INPUT_FILE,
            &lines(count, |at| {
                format!("---\n{}", widget(&format!("w{at}"), json!({"a": at})))
            }),
        );
        directory
    });
}

#[test]
fn cost_follows_the_size_of_a_parent() {
    let template = "spec:\n{% for key, value in spec.items() %}\n  {{ key }}: {{ value }}\n{% endfor %}";
    assert_in_step("fields of a parent", 2_000, |count| {
        directory(
            ONE_CHILD,
            template,
            (0..count).map(|at| (format!("k{at}"), json!([at]))).collect::<Value>(),
        )
    });
}

#[test]
fn cost_follows_the_size_of_a_template() {
    assert_in_step("lines of a template", 900, |count| {
        let fields = lines(count, |at| format!("  k{at}: {{{{ meta.name ~ {at} }}}}"));
        directory(ONE_CHILD, &format!("spec:\n{fields}"), "{}")
    });
}

#[test]
fn cost_follows_the_size_of_a_rule() {
    assert_in_step("children of a rule", 20, |count| {
        let child = |at| {
            format!("  c{at}: {{apiVersion: v1, kind: ConfigMap, name: 'c{at}-{{{{ meta.name }}}}', inline: '{{}}'}}")
        };
        directory(&format!("children:\n{}", lines(count, child)), "", "{}")
    });
}

#[test]
fn cost_follows_the_items_of_each() {
    let each = ONE_CHILD.replace("template:", "each: range(spec.count), name: 'p{{ item }}', template:");
    assert_in_step("items of each", 200, |count| {
        directory(&each, "spec: {a: {{ item }} }", json!({"count": count}))
    });
}
