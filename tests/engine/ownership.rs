//! Only what is ours is changed or deleted.

use crate::{support::*, *};

const NAMED: &str = r#"
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    name: "{{ spec.name }}"
    namespace: "{{ meta.namespace }}"
    when: spec.name
    adopt: live.data.by == "predecessor"
    inline: "data: {of: {{ meta.name }} }"
status: {a: "{{ outcome.a.state }}"}"#;

#[test]
fn the_loser_of_a_name_reports_a_conflict_and_gets_it_once_it_is_free() {
    let (t, _dir, _operator) = start(NAMED);
    t.create(widget("first", "name: shared"));
    let held = t.wait("ConfigMap", "shared");
    for loser in ["second", "third"] {
        t.create(widget(loser, "name: shared"));
        t.wait_match("Widget", loser, "status: {a: conflict}");
    }
    t.delete("Widget", "second");
    t.wait_gone("Widget", "second");
    assert_untouched(&t, &held);
    t.delete("Widget", "first");
    t.wait_match("ConfigMap", "shared", "data: {of: third}");
}

#[test]
fn two_rules_do_not_take_a_name_from_each_other() {
    let (t, dir, _operator) = start("children: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {by: r}'}}");
    let parent = t.create(widget("w", "{}"));
    let held = t.wait("ConfigMap", "w");
    dir.write(
        "rules/s.yaml",
        &rule(
            "s",
            "children: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {by: s}'}}",
        ),
    );
    t.wait_event(&parent, "belongs to the rule r");
    assert_untouched(&t, &held);
}

#[test]
fn a_copy_of_a_child_and_a_stranger_are_never_touched() {
    let (t, _dir, _operator) = start(NAMED);
    let stranger = t.create(config_map("taken"));
    t.create(widget("w", "name: ours"));
    let mut copy = t.wait("ConfigMap", "ours");
    copy["metadata"] =
        json!({"name": "copy", "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
    let copy = t.create(copy);
    t.patch("Widget", "w", "spec: {name: taken}");
    t.wait_match("Widget", "w", "status: {a: conflict}");
    t.settle();
    t.assert_silent();
    t.get("ConfigMap", "ours");
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
    t.wait_gone("ConfigMap", "ours");
    assert_untouched(&t, &stranger);
    assert_untouched(&t, &copy);
}

#[test]
fn adoption_takes_the_predecessors_fields_and_leaves_its_finalizer() {
    let (t, _dir, _operator) = start(NAMED);
    let old = "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, finalizers: [a.example/f]}, data: {of: x, by: predecessor}}";
    let old = t.create_as("go-operator", old);
    t.patch("ConfigMap", "old", "metadata: {annotations: {note: theirs}}");
    t.create(widget("w", "name: old"));
    let adopted = t.wait_match("ConfigMap", "old", "data: {of: w, by: null}");
    assert_match(
        &adopted,
        json!({"metadata": {"uid": uid(&old), "finalizers": ["a.example/f"], "annotations": {"note": "theirs"}}}),
    );
}

#[test]
fn a_child_that_loses_its_marks_gets_them_back() {
    let (t, _dir, _operator) = start(NAMED);
    let parent = t.create(widget("w", "name: ours"));
    let child = t.wait("ConfigMap", "ours");
    t.settle();
    for lost in [
        "{labels: null}",
        "{labels: null, annotations: null, ownerReferences: null}",
    ] {
        t.patch("ConfigMap", "ours", format!("metadata: {lost}"));
        t.wait_match(
            "ConfigMap",
            "ours",
            json!({"metadata": {"uid": uid(&child), "labels": {"operule.dev/parent": uid(&parent)}}}),
        );
    }
}

#[test]
fn a_parent_that_fails_the_rules_when_keeps_its_children() {
    let (t, _dir, _operator) = start("when: spec.mine\nchildren: {a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}");
    t.create(widget("w", "mine: true"));
    let child = t.wait("ConfigMap", "w");
    let mark = t.settle();
    t.patch("Widget", "w", "spec: {mine: false}");
    t.assert_silent_since(mark);
    assert_untouched(&t, &child);
}

#[test]
fn a_built_in_cluster_scoped_parent_owns_children_in_any_namespace() {
    let t = PLANE.test();
    let body = r#"
children:
  map: {apiVersion: v1, kind: ConfigMap, namespace: "{{ meta.name }}", inline: "{}"}
  role: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, inline: "rules: []"}"#;
    let dir = RulesDir::new(&[(
        RULE_FILE,
        &rule("spaces", body).replace("test.example/v1, kind: Widget", "v1, kind: Namespace"),
    )]);
    let _operator = t
        .spawn(&[
            "--dir",
            dir.path(),
            "--selector",
            &format!("kubernetes.io/metadata.name={}", t.namespace),
        ])
        .running();
    for kind in ["ConfigMap", "ClusterRole"] {
        t.wait_match(
            kind,
            &t.namespace,
            "metadata: {ownerReferences: [{kind: Namespace, controller: true}]}",
        );
    }
    assert!(t.get("Namespace", &t.namespace)["metadata"]["finalizers"].is_null());
    t.settle();
    t.assert_silent();
}

#[test]
fn a_child_supersedes_only_what_it_could_adopt_and_only_once_it_is_written() {
    let input = "inputs: {old: {apiVersion: v1, kind: ConfigMap, selector: {app: old}}}";
    let (t, _dir, _operator) = start(&format!(
        "{input}{}",
        NAMED.replace("    adopt:", "    supersedes: inputs.old\n    adopt:")
    ));
    let [_, stranger] = ["predecessor", "stranger"].map(|by| {
        t.create(format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {by}, labels: {{app: old}}}}, data: {{by: {by}}}}}"
        ))
    });
    t.create(widget("w", "name: Not_Valid"));
    t.wait_match("Widget", "w", "status: {a: failed}");
    assert_no_delete(&t);
    t.patch("Widget", "w", "spec: {name: new}");
    t.wait_gone("ConfigMap", "predecessor");
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
    assert_untouched(&t, &stranger);
}
