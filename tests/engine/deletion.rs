//! Finalizers, teardown, `keep`, `cleanup` and `deleteWhen`.

use crate::{support::*, *};

const ELSEWHERE: &str = r#"
inputs: {source: {apiVersion: v1, kind: ConfigMap, name: source}}
children:
  first:
    {apiVersion: v1, kind: ConfigMap, name: "{{ inputs.source.data.by }}", namespace: "{{ spec.to }}", inline: "{}"}
  second: {apiVersion: v1, kind: Secret, namespace: "{{ spec.to }}", after: [first], inline: "{}"}
status: {left: "{{ children | list }}"}"#;

/// A parent whose ConfigMap `stranger` and Secret `w` are in the namespace that is returned.
fn parent_with_children_elsewhere(t: &Test) -> Test {
    let there = t.in_namespace(&PLANE.test().namespace);
    t.create(config_map("source"));
    t.create(widget("w", json!({"to": there.namespace})));
    there.wait("Secret", "w");
    there
}

#[test]
fn dependents_go_first_and_deletion_waits_for_no_input() {
    let (t, _dir, _operator) = start(ELSEWHERE);
    let there = parent_with_children_elsewhere(&t);
    there.patch("Secret", "w", "metadata: {finalizers: [test.example/hold]}");
    t.delete("ConfigMap", "source");
    t.delete("Widget", "w");
    there.wait_until("Secret", "w", |secret| {
        secret["metadata"]["deletionTimestamp"].is_string()
    });
    t.settle();
    assert_match(
        &there.get("ConfigMap", "stranger"),
        "metadata: {deletionTimestamp: null}",
    );
    there.patch("ConfigMap", "stranger", "metadata: {finalizers: [test.example/hold]}");
    there.patch("Secret", "w", "metadata: {finalizers: null}");
    t.wait_match(
        "Widget",
        "w",
        "{metadata: {finalizers: [operule.dev/r]}, status: {left: [first]}}",
    );
    there.patch("ConfigMap", "stranger", "metadata: {finalizers: null}");
    t.wait_gone("Widget", "w");
    assert!(there.find("ConfigMap", "stranger").is_none());
}

#[test]
fn a_deleted_namespace_finishes_terminating_and_leaves_nothing_elsewhere() {
    let (t, _dir, _operator) = start(ELSEWHERE);
    let there = parent_with_children_elsewhere(&t);
    t.delete("Namespace", &t.namespace);
    t.wait_gone("Namespace", &t.namespace);
    assert!(there.find("ConfigMap", "stranger").is_none() && there.find("Secret", "w").is_none());
}

#[test]
fn what_a_parent_leaves_is_swept_up_only_by_the_operator_that_saw_them_together() {
    let (t, _dir, mut operator) = start(ELSEWHERE);
    let there = parent_with_children_elsewhere(&t);
    let parent = t.get("Widget", "w");
    t.settle();
    // Paused, so that the finalizer is not put back.
    t.patch(
        "Widget",
        "w",
        "metadata: {annotations: {operule.dev/paused: 'true'}, finalizers: null}",
    );
    t.delete("Widget", "w");
    there.wait_gone("Secret", "w");
    there.wait_gone("ConfigMap", "stranger");
    t.wait_event(&parent, "because its parent is gone");

    t.delete("ConfigMap", "source");
    let there = parent_with_children_elsewhere(&t);
    assert_eq!(operator.terminate(), 0);
    t.patch("Widget", "w", "metadata: {finalizers: null}");
    t.delete("Widget", "w");
    operator.restart();
    operator.wait_log_count("orphan kept", 2);
    t.settle();
    there.get("Secret", "w");
    there.get("ConfigMap", "stranger");
}

#[test]
fn a_parent_goes_although_its_childs_kind_was_removed() {
    PLANE.install_crd(crd("Fleeting", true));
    let (t, _dir, _operator) = start(
        "finalizer: test.example/mine\nchildren: {a: {apiVersion: test.example/v1, kind: Fleeting, inline: 'spec: {a: 1}'}}",
    );
    t.create(widget("w", "{}"));
    t.wait("Fleeting", "w");
    t.delete("CustomResourceDefinition", "fleetings.test.example");
    t.wait_gone("CustomResourceDefinition", "fleetings.test.example");
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
}

#[test]
fn an_orphaning_delete_keeps_the_children() {
    let (t, _dir, _operator) =
        start("finalizer: test.example/mine\nchildren: {a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}");
    t.create(widget("w", "{}"));
    let child = t.wait("ConfigMap", "w");
    t.delete_with("Widget", "w", Propagation::Orphan);
    t.wait_gone("Widget", "w");
    t.settle();
    assert_match(
        &t.get("ConfigMap", "w"),
        json!({"metadata": {"uid": uid(&child), "deletionTimestamp": null, "ownerReferences": null}}),
    );
}

#[test]
fn keep_outlasts_being_unwanted_or_the_parent_and_adopt_takes_it_back() {
    let (t, _dir, _operator) = start(
        r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, when: spec.wanted, keep: unwanted, inline: "{}"}
  b: {apiVersion: v1, kind: Secret, when: spec.wanted, keep: always, adopt: true, inline: "{}"}
status: {b: "{{ outcome.b.state }}"}"#,
    );
    t.create(widget("w", "wanted: true"));
    let kept = t.wait("Secret", "w");
    t.patch("Widget", "w", "spec: {wanted: false}");
    t.wait_match("Widget", "w", "status: {b: unwanted}");
    t.delete("Widget", "w");
    t.wait_gone("ConfigMap", "w");
    assert_no_delete(&t);
    let parent = t.create(widget("w", "wanted: true"));
    t.wait_match(
        "Secret",
        "w",
        json!({"metadata": {"uid": uid(&kept), "labels": {"operule.dev/parent": uid(&parent)}}}),
    );
}

fn with_cleanup(timeout: &str) -> String {
    format!(
        r#"
children:
  data: {{apiVersion: v1, kind: Secret, inline: "{{}}"}}
  last:
    apiVersion: v1
    kind: ConfigMap
    cleanup: {{timeout: {timeout}}}
    ready: live.data.done
    inline: "data: {{of: {{{{ children.data.metadata.name }}}} }}""#
    )
}

#[test]
fn the_other_children_stay_until_the_cleanup_is_ready() {
    let (t, _dir, _operator) = start(&with_cleanup("1h"));
    t.create(widget("w", "{}"));
    let data = t.wait("Secret", "w");
    assert!(t.find("ConfigMap", "w").is_none());
    t.delete("Widget", "w");
    t.wait_match("ConfigMap", "w", "data: {of: w}");
    let mark = t.settle();
    assert_untouched(&t, &data);
    t.patch("ConfigMap", "w", "data: {done: 'yes'}");
    ["Secret", "Widget", "ConfigMap"]
        .into_iter()
        .for_each(|kind| t.wait_gone(kind, "w"));
    assert!(
        !t.writes_since(mark)
            .iter()
            .any(|write| write.resource == "configmaps" && write.verb != "delete")
    );
}

#[test]
fn a_cleanup_that_never_ends_is_given_up() {
    let (t, _dir, _operator) = start(&with_cleanup("3s"));
    let parent = t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    t.delete("Widget", "w");
    t.wait("ConfigMap", "w");
    ["Widget", "Secret", "ConfigMap"]
        .into_iter()
        .for_each(|kind| t.wait_gone(kind, "w"));
    t.wait_event(&parent, "Warning CleanupGivenUp");
}

#[test]
fn a_cleanup_is_skipped_in_a_terminating_namespace() {
    let (t, _dir, _operator) = start(&with_cleanup("1h"));
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    t.delete("Namespace", &t.namespace);
    t.wait_gone("Namespace", &t.namespace);
}

#[test]
fn reached_wakes_the_parent_for_delete_when() {
    let (t, _dir, _operator) = start("deleteWhen: reached(meta.creationTimestamp | add_duration(spec.ttl))");
    t.create(widget("stays", "ttl: 1h"));
    t.create(widget("goes", "ttl: 2s"));
    t.wait_gone("Widget", "goes");
    assert_eq!(t.names("Widget"), ["stays"]);
}

#[test]
fn an_orphaning_delete_keeps_children_in_other_namespaces_too() {
    let (t, _dir, _operator) = start(ELSEWHERE);
    for _ in 0..5 {
        let there = parent_with_children_elsewhere(&t);
        t.delete_with("Widget", "w", Propagation::Orphan);
        t.wait_gone("Widget", "w");
        assert_match(
            &there.get("Secret", "w"),
            "metadata: {deletionTimestamp: null, labels: null}",
        );
        t.delete("ConfigMap", "source");
    }
    assert_no_delete(&t);
}

const ADOPTING: &str = r#"
when: not spec.ignored
validate: [{test: not spec.forbidden, message: forbidden}]
children: {a: {apiVersion: v1, kind: ConfigMap, namespace: "{{ meta.namespace }}", adopt: true, inline: "{}"}}"#;

#[test]
fn deleting_a_parent_reaches_nothing_that_when_or_validate_keep_from_it() {
    let (t, _dir, _operator) = start(ADOPTING);
    for reason in ["ignored", "forbidden"] {
        let (stranger, mut parent) = (t.create(config_map(reason)), widget(reason, json!({reason: true})));
        parent["metadata"]["finalizers"] = json!(["operule.dev/r"]);
        t.create(parent);
        t.delete("Widget", reason);
        t.wait_gone("Widget", reason);
        assert_untouched(&t, &stranger);
    }
}

#[test]
fn what_a_restored_parent_may_yet_adopt_is_not_swept_up() {
    let (t, _dir, mut operator) = start(&ADOPTING.replace("{{ meta.namespace }}", "{{ spec.to }}"));
    let there = t.in_namespace(&PLANE.test().namespace);
    t.create(widget("w", json!({"to": there.namespace})));
    let child = there.wait("ConfigMap", "w");
    operator.terminate();
    t.patch("Widget", "w", "metadata: {finalizers: null}");
    t.delete("Widget", "w");
    let restored = t.create(widget("w", json!({"to": there.namespace, "forbidden": true})));
    operator.restart();
    t.wait_event(&restored, "forbidden");
    t.patch("Widget", "w", "spec: {forbidden: false}");
    let marked = json!({"metadata": {"uid": uid(&child), "labels": {"operule.dev/parent": uid(&restored)}}});
    there.wait_match("ConfigMap", "w", marked);
}
