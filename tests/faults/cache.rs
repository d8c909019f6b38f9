//! Objects whose content changes with no event: under a new CRD, and when etcd is restored.

use crate::{support::*, *};

/// A kind whose `spec.colour` has this default, or none.
fn crd_with_default(kind: &str, colour: Option<&str>) -> Value {
    let mut crd = crd(kind, true);
    let spec = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"colour": {"type": "string", "default": colour}},
    });
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
    crd
}

fn custom(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "test.example/v1", "kind": kind, "metadata": {"name": name, "labels": {"a": "b"}}, "spec": {}})
}

#[test]
fn a_new_default_reaches_parents_children_and_inputs_of_both_kinds() {
    let body = r#"
inputs:
  listed: {apiVersion: test.example/v1, kind: Listed, selector: {a: b}}
  named: {apiVersion: test.example/v1, kind: Named, name: one}
children:
  part: {apiVersion: test.example/v1, kind: Part, inline: "spec: {size: 1}"}
status:
  parent: "{{ spec.colour | default('none') }}"
  child: "{{ children.part.spec.colour | default('none') }}"
  listed: "{{ inputs.listed[0].spec.colour | default('none') }}"
  named: "{{ inputs.named.spec.colour | default('none') }}""#;
    let kinds = [
        ("Part", "child"),
        ("Listed", "listed"),
        ("Named", "named"),
        ("Painted", "parent"),
    ];
    let t = PLANE.test();
    for (kind, _) in kinds {
        t.plane.install_crd(crd_with_default(kind, None));
    }
    let dir = RulesDir::new(&[(RULE_FILE, &rule("r", body).replace("Widget", "Painted"))]);
    for kind in ["Listed", "Named", "Painted"] {
        t.create(custom(kind, "one"));
    }
    let _operator = t.run_dir(&dir, &[]);
    t.wait_match(
        "Painted",
        "one",
        "status: {parent: none, child: none, listed: none, named: none}",
    );
    // One at a time, so that each has to wake the parent by itself.
    for (kind, field) in kinds {
        t.settle();
        t.plane.install_crd(crd_with_default(kind, Some("red")));
        t.wait_match("Painted", "one", json!({"status": {field: "red"}}));
    }
}

#[test]
fn everything_is_listed_again_after_etcd_is_restored_to_an_earlier_revision() {
    let t = Plane::start(&[crd("Widget", true)], &[]).test();
    let dir = directory(
        r#"
inputs: {named: {apiVersion: v1, kind: Secret, name: input}}
children:
  a: {apiVersion: v1, kind: ConfigMap, inline: "data: {v: {{ spec.v }}, input: {{ inputs.named.metadata.labels.v }} }"}"#,
    );
    let _operator = t.run_dir(&dir, &[]);
    t.create(object("Secret", "input", "metadata: {labels: {v: saved}}"));
    t.create(widget("w", "v: saved"));
    t.wait_match("ConfigMap", "w", "data: {v: saved, input: saved}");
    SERVERS.block_on(t.plane.sandbox().back_up_etcd()).unwrap();

    // Enough that revisions do not catch up by themselves.
    for n in 0..200 {
        t.patch(
            "Secret",
            "input",
            json!({"metadata": {"annotations": {"n": n.to_string()}}}),
        );
    }
    t.patch("Secret", "input", "metadata: {labels: {v: lost}}");
    t.patch("Widget", "w", "spec: {v: lost}");
    t.wait_match("ConfigMap", "w", "data: {v: lost, input: lost}");
    t.settle();
    SERVERS.block_on(t.plane.sandbox().restore_etcd()).unwrap();

    t.eventually("the kind is served again", || {
        t.try_patch("Widget", "w", "spec: {v: new}").is_ok()
    });
    t.wait_match("ConfigMap", "w", "data: {v: new, input: saved}");
    t.patch("Secret", "input", "metadata: {labels: {v: new}}");
    t.wait_match("ConfigMap", "w", "data: {v: new, input: new}");
    t.delete("ConfigMap", "w");
    t.wait("ConfigMap", "w");
}
