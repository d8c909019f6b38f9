//! What `diff` says of restarts, of lost data, and of errors that parents share.

use crate::{support::*, *};

const WORKLOADS: &str = r#"
children:
  set:
    apiVersion: apps/v1
    kind: StatefulSet
    adopt: "true"
    inline: |
      spec:
        replicas: {{ spec.replicas | default(1) }}
        selector: {matchLabels: {app: a}}
        template:
          metadata: {labels: {app: a}}
          spec: {containers: [{name: c, image: a, args: {{ spec.args | optional }} }]}
  pod:
    apiVersion: v1
    kind: Pod
    when: spec.args
    update: recreate
    inline: "spec: {containers: [{name: c, image: a, args: {{ spec.args }} }]}""#;

fn diff(t: &Test, dir: &RulesDir) -> Output {
    t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace])
}

fn restarts(t: &Test, dir: &RulesDir) -> Vec<String> {
    let stdout = diff(t, dir).stdout.replace(&format!("{}/", t.namespace), "");
    let lines = stdout
        .lines()
        .filter(|line| line.starts_with("# ") && line.contains(" restart"));
    lines.map(str::to_owned).collect()
}

#[test]
fn a_workload_that_adoption_would_restart_is_named() {
    let t = PLANE.test();
    let dir = directory(WORKLOADS);
    for (name, args) in [("same", Value::Null), ("other", json!(["dropped"]))] {
        t.create(widget(name, "replicas: 2"));
        let mut set = yaml(
            "{apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 1, selector: {matchLabels: {app: a}},
              template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}}}",
        );
        set["metadata"]["name"] = name.into();
        set["spec"]["template"]["spec"]["containers"][0]["args"] = args;
        t.create_as("predecessor", set);
    }
    assert_has(&diff(&t, &dir).stdout, &["2 StatefulSets would be adopted"]);
    assert_eq!(
        restarts(&t, &dir),
        ["# StatefulSet other would restart, because its pod template changes"]
    );
}

#[test]
fn a_new_pod_or_pod_template_is_a_restart_and_scaling_is_none() {
    let (t, dir, mut operator) = start(WORKLOADS);
    for name in ["changed", "scaled"] {
        t.create(widget(name, "args: [one]"));
        t.wait("Pod", name);
    }
    operator.terminate();
    t.patch("Widget", "changed", "spec: {args: [two]}");
    t.patch("Widget", "scaled", "spec: {replicas: 3}");
    t.create(widget("new", "args: [one]"));
    assert_eq!(
        restarts(&t, &dir),
        [
            "# Pod changed would restart, because it is recreated",
            "# StatefulSet changed would restart, because its pod template changes",
        ]
    );
}

#[test]
fn an_error_that_parents_share_is_said_once() {
    let t = PLANE.test();
    let dir = directory(
        r#"
children:
  config:
    apiVersion: v1
    kind: ConfigMap
    name: "{{ meta.name }}-config"
    inline: "data: { {{ spec.key | required('give a key') }}: value }""#,
    );
    for name in ["a", "b", "c", "d", "e"] {
        t.create(widget(name, "{}"));
    }
    // These errors have the child's name in them.
    for name in ["refused-1", "refused-2"] {
        t.create(widget(name, "key: not/valid"));
    }
    for name in ["taken-1", "taken-2"] {
        t.create(widget(name, "key: valid"));
        t.create(config_map(&format!("{name}-config")));
    }
    t.create(widget("unlike", "key: not valid either"));

    let Output { code, stdout, stderr } = diff(&t, &dir);
    assert_eq!((code, stdout.as_str()), (1, "10 problems would stand in the way\n"));
    let stderr = stderr.replace(&format!("{}/", t.namespace), "");
    let expected: [&[&str]; 7] = [
        &["error: Widget a: config: ", "give a key"],
        &["  5 parents have this error: Widget a, Widget b, Widget c, …"],
        &["error: Widget refused-1: config: ", "not/valid"],
        &["  2 parents have this error: Widget refused-1, Widget refused-2"],
        &["error: Widget taken-1: config: ConfigMap taken-1-config already exists"],
        &["  2 parents have this error: Widget taken-1, Widget taken-2"],
        &["error: Widget unlike: config: ", "not valid either"],
    ];
    assert_eq!(stderr.lines().count(), expected.len(), "{stderr}");
    for (line, parts) in stderr.lines().zip(expected) {
        assert_has(line, parts);
    }
}

#[test]
fn data_that_an_edit_would_lose_is_named_and_keep_saves_a_generated_key() {
    let children = |name: &str, source: &str| {
        format!(
            "children:
  claim:
    apiVersion: v1
    kind: PersistentVolumeClaim
    name: {name}
    inline: 'spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}} }} }}'
  note: {{apiVersion: v1, kind: ConfigMap, name: {name}, inline: '{{}}'}}
  renamed: {{apiVersion: v1, kind: Secret, name: {name}, generate: [{{hook: password}}]}}
  plain: {{apiVersion: v1, kind: Secret, name: plain, {source}}}
  kept: {{apiVersion: v1, kind: Secret, name: kept, keep: unwanted, {source}}}"
        )
    };
    let (t, dir, mut operator) = start(&children("first", "generate: [{hook: password}]"));
    t.create(widget("w", "{}"));
    let before = t.wait("Secret", "kept");
    t.settle();
    operator.terminate();

    dir.write(
        RULE_FILE,
        &rule("r", &children("second", "inline: 'stringData: {user: me}'")),
    );
    let stdout = diff(&t, &dir).stdout.replace(&format!("{}/", t.namespace), "");
    let mut losses = Vec::from_iter(stdout.lines().filter(|line| line.contains("would lose")));
    losses.sort_unstable();
    assert_eq!(
        losses,
        [
            "# PersistentVolumeClaim first would lose its data, which no undo brings back",
            "# Secret first would lose the generated password, which no undo brings back",
            "# Secret plain would lose the generated password, which no undo brings back",
        ]
    );

    operator.restart();
    let after = t.wait_until("Secret", "kept", |secret| secret["data"]["user"].is_string());
    assert_eq!(after["data"]["password"], before["data"]["password"]);
}
