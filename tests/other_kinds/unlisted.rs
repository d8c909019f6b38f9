//! A kind of child that cannot be listed holds up only the parents that want it.

use crate::*;

/// The child `extra` has a `namespace`, so the parents have a finalizer.
fn rules(kind: &str) -> RulesDir {
    directory(&format!(
        r#"
conditions: {{Ready: auto}}
children:
  plain: {{apiVersion: v1, kind: ConfigMap, inline: "data: {{v: {{{{ spec.v | default('one') }}}} }}"}}
  extra:
    apiVersion: {}.example/v1
    kind: {kind}
    namespace: "{{{{ meta.namespace }}}}"
    when: spec.extra
    inline: "spec: {{a: b}}""#,
        kind.to_lowercase()
    ))
}

/// Does what the garbage collector would for a child that is deleted in the foreground.
fn collect(t: &Test, kind: &str, name: &str) {
    t.wait_until(kind, name, |object| object["metadata"]["deletionTimestamp"].is_string());
    t.patch(kind, name, "metadata: {finalizers: null}");
}

#[test]
fn without_the_right_to_list_nothing_is_pruned_or_released_and_other_parents_go_on() {
    let t = without_rights(&PLANE.test());
    PLANE.install_crd(foreign_crd("Locked"));
    allow(&t, &["", "test.example", "locked.example"]);
    let dir = rules("Locked");
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    for name in ["wants", "stops", "leaves"] {
        t.create(widget(name, "extra: true"));
        t.wait("Locked", name);
    }

    operator.kill();
    allow(&t, &["", "test.example"]);
    let explain = || t.operule(&["explain", "--dir", dir.path(), "Widget/wants"]);
    t.eventually("the right is gone", || {
        explain().stdout.contains("cannot list resource")
    });
    t.patch("Widget", "wants", "spec: {v: two}");
    t.patch("Widget", "stops", "spec: {extra: false}");
    t.patch("Widget", "leaves", "spec: {extra: false}");
    t.delete("Widget", "leaves");
    t.create(widget("other", "{}"));
    operator.restart();

    wait_ready(&t, "other");
    t.wait_match("ConfigMap", "wants", "data: {v: two}");
    wait_not_ready(&t, "wants", "cannot list resource");
    collect(&t, "ConfigMap", "leaves");
    wait_not_ready(&t, "leaves", "cannot list resource");
    t.delete("Widget", "other");
    collect(&t, "ConfigMap", "other");
    t.wait_gone("Widget", "other");
    assert_eq!(t.names("Locked"), ["leaves", "stops", "wants"]);
    assert_eq!(t.names("Widget"), ["leaves", "stops", "wants"]);

    allow(&t, &["", "test.example", "locked.example"]);
    wait_ready(&t, "wants");
    t.wait_gone("Locked", "stops");
    collect(&t, "Locked", "leaves");
    t.wait_gone("Widget", "leaves");
}

#[test]
fn an_owner_is_not_pruned_while_its_dependents_cannot_be_seen() {
    let t = without_rights(&PLANE.test());
    allow(&t, &["", "test.example"]);
    let dir = directory(
        r#"
conditions: {Ready: auto}
children:
  owner: {apiVersion: v1, kind: ConfigMap, when: spec.wanted, inline: "{}"}
  lease: {apiVersion: coordination.k8s.io/v1, kind: Lease, owner: owner, keep: unwanted, when: spec.wanted, inline: "{}"}"#,
    );
    let _operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "wanted: true"));
    let owner = t.wait("ConfigMap", "w");
    t.patch("Widget", "w", "spec: {wanted: false}");
    wait_not_ready(&t, "w", "cannot delete ConfigMap");
    assert_eq!(t.get("ConfigMap", "w"), owner);
}

fn with_second_version(kind: &str) -> Value {
    let mut crd = foreign_crd(kind);
    let mut second = crd["spec"]["versions"][0].clone();
    second["name"] = "v2".into();
    second["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    crd
}

#[test]
fn a_version_that_is_no_longer_served_keeps_the_finalizer_and_a_kind_that_is_gone_does_not() {
    let t = PLANE.test();
    let mut crd = with_second_version("Moved");
    PLANE.install_crd(&crd);
    let dir = rules("Moved");
    let _operator = t.run_dir(&dir, &[]);
    t.create(widget("w", "extra: true"));
    wait_ready(&t, "w");

    crd["spec"]["versions"][0]["served"] = false.into();
    t.apply(&crd);
    wait_not_ready(&t, "w", "is not installed");
    t.delete("Widget", "w");
    collect(&t, "ConfigMap", "w");
    wait_not_ready(&t, "w", "may still exist as version v2");

    t.delete("CustomResourceDefinition", "moveds.moved.example");
    t.wait_gone("Widget", "w");
}

#[test]
fn a_conversion_webhook_that_is_down_is_named_and_holds_up_no_other_parent() {
    let t = PLANE.test();
    let mut crd = with_second_version("Stuck");
    crd["spec"]["versions"][0]["storage"] = false.into();
    crd["spec"]["versions"][1]["storage"] = true.into();
    PLANE.install_crd(&crd);
    t.create("{apiVersion: stuck.example/v2, kind: Stuck, metadata: {name: a, labels: {operule.dev/parent: a}}}");
    let service = json!({"namespace": t.namespace, "name": "absent"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    t.apply(&crd);
    t.eventually("the kind cannot be listed", || {
        PLANE
            .request("GET", "/apis/stuck.example/v1/stucks?limit=1", None)
            .is_err()
    });

    let dir = rules("Stuck");
    let _operator = t.run_dir(&dir, &[]);
    t.create(widget("wants", "extra: true"));
    t.create(widget("other", "{}"));
    wait_ready(&t, "other");
    wait_not_ready(&t, "wants", "conversion webhook");
}
