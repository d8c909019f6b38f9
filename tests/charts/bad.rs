//! Charts and values that go wrong.

use crate::*;

const MISCHIEF: &str = r#"{{- if .Values.fail }}{{ fail (printf "no good: %s %s" .Values.password (b64enc .Values.fail)) }}{{ end }}
{{- if .Values.spin }}{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}{{ end }}
{{- if .Values.flood }}{{ range until 20 }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: big}, data: {text: {{ repeat 1000000 "x" }} }}
{{ end }}{{ end }}
{{- if .Values.hoard }}{{ until 2000000000 | len }}{{ end }}
{{- if .Values.code }}{{ tpl .Values.code . }}{{ end }}
"#;

#[test]
fn what_goes_wrong_in_a_render_makes_only_that_parent_invalid_and_deletes_nothing() {
    let (t, _dir, _operator) = start(RULE, &[("mischief.yaml", MISCHIEF)]);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}}";
    let far = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: kube-system}}";
    let cases = [
        ("spin", json!({"spin": true}), "Helm did not finish within 15 s"),
        ("fail", json!({"fail": "x"}), "no good"),
        ("flood", json!({"flood": true}), "Helm wrote more than 16 MiB"),
        ("hoard", json!({"hoard": true}), "Helm needs more than 512 MiB"),
        (
            "env",
            json!({"code": "{{ env \"HOME\" }}"}),
            "function \"env\" not defined",
        ),
        ("kind", json!({"code": pod}), "`kinds` does not list v1/Pod"),
        ("far", json!({"code": far}), "is in the namespace \"kube-system\""),
    ];
    for (name, _, _) in &cases {
        t.create(widget(name, "{}"));
    }
    for (name, _, _) in &cases {
        wait_ready(&t, name);
    }
    let mark = t.settle();
    for (name, values, _) in &cases {
        t.patch("Widget", name, json!({"spec": values}));
        t.patch("Widget", name, "spec: {service: false}");
    }
    t.create(widget("good", "{service: false}"));
    wait_ready(&t, "good");
    for (name, _, message) in &cases {
        wait_problem(&t, name, "Invalid", message);
        t.patch("Widget", name, "metadata: {annotations: {operule.dev/paused: 'true'}}");
    }
    assert_eq!(births_and_deaths(&t, mark), ["+deployments/good"]);
}

#[test]
fn secret_values_in_helms_error_are_not_published() {
    let values = "values: {fail: '{{ inputs.login.data.word | b64decode }}', password: '{{ spec.word }}'}";
    let body = RULE.replace(r#"values: "{{ spec }}""#, values);
    let body = format!("{body}\ninputs: {{login: {{apiVersion: v1, kind: Secret, name: login}}}}");
    let (t, _dir, operator) = start(&body, &[("mischief.yaml", MISCHIEF)]);
    t.create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {word: hunter-two}}");
    let parent = t.create(widget("w", "{word: swordfish}"));
    wait_problem(&t, "w", "Invalid", "no good: [redacted] [redacted]");
    let published = format!("{} {}", t.wait_event(&parent, "no good"), operator.log());
    for secret in ["hunter-two", "aHVudGVyLXR3bw", "swordfish"] {
        assert!(!published.contains(secret), "{published}");
    }
}

#[test]
fn a_chart_that_turns_unusable_fails_its_parents_and_not_the_rules_other_children() {
    let other = r#"other: {apiVersion: v1, kind: ConfigMap, inline: 'data: {count: "{{ spec.count | default(0) }}"}'}"#;
    let (t, dir, _operator) = start(&format!("{RULE}\n  {other}"), &[]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    let mark = t.settle();

    dir.write("outside.txt", "private");
    std::os::unix::fs::symlink(dir.file("outside.txt"), dir.file("charts/app/link.txt")).unwrap();
    wait_problem(&t, "w", "Invalid", "charts/app has the link \"link.txt\"");
    dir.remove("charts/app/link.txt");
    dir.write(
        "charts/app/values.schema.json",
        &json!({"$ref": dir.file("outside.txt")}).to_string(),
    );
    wait_problem(&t, "w", "Invalid", "may not reach beyond itself");
    dir.remove("charts/app/values.schema.json");

    let packaged = dir.file("packaged");
    t.helm(&[
        "package",
        dir.file("charts/app").to_str().unwrap(),
        "-d",
        packaged.to_str().unwrap(),
    ]);
    let archive = std::fs::read(packaged.join("app-1.0.0.tgz")).unwrap();
    std::fs::write(dir.file("charts/app-1.0.0.tgz"), &archive[..archive.len() - 9]).unwrap();
    std::fs::rename(dir.file("charts/app"), dir.file("aside")).unwrap();
    wait_problem(&t, "w", "Invalid", "charts/app-1.0.0.tgz is damaged");
    assert_eq!(dir.run(&["check"]).code, 1);
    t.patch("Widget", "w", "spec: {count: 1}");
    t.wait_match("ConfigMap", "w", "data: {count: '1'}");

    std::fs::rename(packaged.join("app-1.0.0.tgz"), dir.file("charts/app-1.0.0.tgz")).unwrap();
    wait_ready(&t, "w");
    assert_eq!(births_and_deaths(&t, mark), [""; 0]);
}
