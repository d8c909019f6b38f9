//! `Ready: auto`, and conditions that leave a rule.

use crate::*;

const THEIRS: &str =
    "{type: Theirs, status: 'True', reason: Mine, message: '', lastTransitionTime: '2020-01-01T00:00:00Z'}";

fn types(parent: &Value) -> Vec<&str> {
    let conditions = parent["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .map(|condition| condition["type"].as_str().unwrap())
        .collect()
}

fn add_condition(t: &Test, kind: &str, condition: Value) {
    let mut conditions = t.get(kind, "w")["status"]["conditions"].as_array().unwrap().clone();
    conditions.push(condition);
    t.patch_status(kind, "w", json!({"conditions": conditions}));
}

#[test]
fn conditions_leave_an_atomic_list_at_a_reload_and_at_a_restart_and_those_of_others_stay() {
    let t = PLANE.test();
    let dir = directory("conditions:\n  Ready: auto\n  Sized: [{status: true}]\n  Old: [{status: true}]");
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {observedGeneration: 1}");
    wait_ready(&t, "w");
    add_condition(&t, "Widget", yaml(THEIRS));

    dir.edit(RULE_FILE, "\n  Old: [{status: true}]", "");
    t.wait_until("Widget", "w", |parent| types(parent) == ["Sized", "Ready", "Theirs"]);
    add_condition(&t, "Widget", yaml(&THEIRS.replace("Theirs", "Old")));
    t.patch("Widget", "w", "spec: {a: b}");
    let parent = t.wait_match("Widget", "w", "status: {observedGeneration: 2}");
    assert_eq!(types(&parent), ["Sized", "Ready", "Theirs", "Old"]);
    t.json_patch("Widget", "w/status", "[{op: remove, path: /status/conditions/3}]");

    operator.kill();
    dir.edit(RULE_FILE, "  Ready: auto\n", "");
    operator.restart();
    let parent = t.wait_until("Widget", "w", |parent| types(parent) == ["Sized", "Theirs"]);
    assert_eq!(parent["status"].get("observedGeneration"), None);
}

#[test]
fn ready_goes_with_the_short_schema_and_comes_back_with_auto() {
    let t = PLANE.test();
    let short = "{apiVersion: hand.example/v1, kind: Hand, schema: {spec: {size: integer}}}";
    let dir = directory("");
    dir.edit(RULE_FILE, "{apiVersion: test.example/v1, kind: Widget}", short);
    let mut crd = dir.run(&["crds", "-o", "json"]).json()["items"][0].take();
    PLANE.install_crd(&crd);
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create("{apiVersion: hand.example/v1, kind: Hand, metadata: {name: w}}");
    t.wait_condition("Hand", "w", "{type: Ready, status: 'True'}");
    add_condition(&t, "Hand", yaml(THEIRS));

    // Without the ledger, as after an earlier release, the field manager is the only evidence.
    operator.kill();
    t.delete("ConfigMap", &t.names("ConfigMap")[0]);
    dir.edit(RULE_FILE, ", schema: {spec: {size: integer}}", "");
    dir.write("crds/r.yaml", &crd.to_string());
    operator.restart();
    t.wait_until("Hand", "w", |parent| types(parent) == ["Theirs"]);

    // A CRD with no room for the generation, which only the cluster has.
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    crd.pointer_mut(status)
        .unwrap()
        .as_object_mut()
        .unwrap()
        .remove("observedGeneration");
    PLANE.install_crd(&crd);
    dir.remove("crds/r.yaml");
    dir.write(RULE_FILE, &(dir.read(RULE_FILE) + "conditions: {Ready: auto}\n"));
    t.wait_condition("Hand", "w", "{type: Ready, status: 'True', observedGeneration: 1}");
    t.settle();
    assert!(!operator.log().contains("does not keep"), "{}", operator.log());
}

#[test]
fn auto_is_only_for_ready_and_brings_the_right_to_write_status() {
    for (conditions, error) in [
        ("{Sized: auto}", "only `Ready` can be `auto`"),
        ("{Ready: Auto}", "expected a list of cases, or `auto`"),
        ("{Ready: [{stauts: true}]}", "unknown field `stauts`"),
    ] {
        let output = directory(&format!("conditions: {conditions}")).run(&["check"]);
        assert_eq!(output.code, 1, "{conditions}");
        assert_has(&output.stdout, &[error, "rules/r.yaml:5"]);
    }
    let manifests = directory("conditions: {Ready: auto}").run(&["manifests", "--image", "a"]);
    assert_has(&manifests.success().stdout, &["widgets/status"]);
}
