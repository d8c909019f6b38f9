//! Status updates that can make no difference start no pass.

use crate::*;

const RULE: &str = r#"
conditions: {Ready: auto}
inputs:
  pods: {apiVersion: v1, kind: Pod, selector: {app: w}}
status:
  collisions: "{{ children.web.status.collisionCount | default(0) }}"
  addresses: "{{ inputs.pods | map(attribute='status.podIP', default='none') | list }}"
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        selector: {matchLabels: {app: w}}
        template: {metadata: {labels: {app: w}}, spec: {containers: [{name: main, image: main}]}}"#;

fn passes(operator: &Operator) -> String {
    let metrics = operator.metrics();
    let line = metrics.lines().find(|line| line.starts_with("operule_passes_total"));
    line.unwrap().to_owned()
}

#[test]
fn only_what_a_template_has_read_or_what_changes_readiness_starts_a_pass() {
    let t = PLANE.test();
    let dir = directory(RULE);
    let operator = t.run_dir(&dir, &["--listen", "127.0.0.1:0"]);
    t.create(
        "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: w}}, spec: {containers: [{name: a, image: a}]}}",
    );
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {addresses: [none]}");
    t.settle();
    let before = passes(&operator);

    for message in ["a", "b", "c"] {
        let conditions = json!([{"type": "Available", "status": "False", "message": message}]);
        t.patch_status("Deployment", "w", json!({"conditions": conditions}));
        t.patch_status("Pod", "p", json!({"message": message}));
    }
    t.assert_silent();
    assert_eq!(passes(&operator), before);

    t.patch_status("Deployment", "w", "{collisionCount: 2}");
    t.wait_match("Widget", "w", "status: {collisions: 2}");
    t.patch_status("Pod", "p", "{podIP: 10.0.0.1}");
    t.wait_match("Widget", "w", "status: {addresses: [10.0.0.1]}");
    let ready = "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}";
    t.patch_status("Deployment", "w", ready);
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");

    dir.edit(RULE_FILE, "status.podIP", "status.message");
    t.wait_match("Widget", "w", "status: {addresses: [c]}");
    t.patch_status("Pod", "p", "{message: d}");
    t.wait_match("Widget", "w", "status: {addresses: [d]}");
}

#[test]
fn a_write_brings_no_second_pass_for_an_input_that_was_not_read() {
    let t = PLANE.test();
    let dir = directory(
        r#"
inputs: {other: {apiVersion: v1, kind: ConfigMap, name: other, when: spec.reads}}
children: {own: {apiVersion: v1, kind: ConfigMap, inline: "{}"}}"#,
    );
    let operator = t.run_dir(&dir, &["--listen", "127.0.0.1:0"]);
    t.create(widget("w", "reads: false"));
    t.wait("ConfigMap", "w");
    t.settle();
    assert!(passes(&operator).ends_with(" 1"), "{}", passes(&operator));
}
