//! `objects`, with `kinds` as its fence.

use crate::{
    support::{Mark, assert_has},
    *,
};

const RULE: &str = r#"
conditions: {Ready: auto}
status: {names: "{{ children.extras | map(attribute='metadata.name') | list }}"}
children:
  extras:
    objects: extras.yaml.j2
    kinds: [apps/v1/StatefulSet, v1/ConfigMap, v1/Secret, v1/ServiceAccount, v1/PersistentVolumeClaim, rbac.authorization.k8s.io/v1/ClusterRole]
    createOnly: [$.stringData.first]"#;

const EXTRAS: &str = r#"{% for name in spec.maps | default([]) %}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }} }
data: {text: {{ spec.text | default("plain") }} }
{% endfor %}
{% for object in spec.objects | default([]) %}
---
{{ object }}
{% endfor %}
---
# nothing
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {first: a, second: b}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: account}}
"#;

fn start_extras() -> (Test, RulesDir, Operator) {
    let t = PLANE.test();
    let dir = directory(RULE);
    dir.write("templates/extras.yaml.j2", EXTRAS);
    let operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    (t, dir, operator)
}

fn object(kind: &str, metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

#[test]
fn objects_are_written_in_helms_order_repaired_and_pruned() {
    let (t, _dir, mut operator) = start_extras();
    let text = "x\n---\nkind: Pod";
    t.create(widget("w", json!({"maps": ["a", "b"], "text": text})));
    t.wait_match("Widget", "w", "status: {names: [account, login, a, b]}");
    assert_eq!(t.get("ConfigMap", "b")["data"]["text"], text);
    t.settle();
    let writes = t.writes_since(Mark::START).into_iter();
    let writes = writes.filter(|write| !write.name.starts_with("operule-ledger"));
    let written = Vec::from_iter(writes.map(|write| write.resource).filter(|it| it != "widgets"));
    assert_eq!(written, ["serviceaccounts", "secrets", "configmaps", "configmaps"]);

    t.patch("Secret", "login", "stringData: {first: mine, second: mine}");
    t.wait_match("Secret", "login", "data: {first: bWluZQ==, second: Yg==}");
    t.patch("Widget", "w", "spec: {maps: [b]}");
    t.wait_gone("ConfigMap", "a");
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
    t.delete("Widget", "w");
    t.wait_gone("ConfigMap", "b");
}

#[test]
fn one_object_beyond_the_fence_stops_all_writes_and_deletions_of_the_child() {
    let (t, _dir, _operator) = start_extras();
    t.create(widget("w", "{maps: [a]}"));
    let first = t.wait("ConfigMap", "a");
    for (stray, parts) in [
        (
            object("Pod", json!({"name": "p"})),
            ["rules/r.yaml", "`kinds` does not list v1/Pod"],
        ),
        (
            object("ConfigMap", json!({"name": "far", "namespace": "default"})),
            [
                "templates/extras.yaml.j2",
                "the ConfigMap far is in the namespace \"default\"",
            ],
        ),
        (
            object("ConfigMap", json!({})),
            ["templates/extras.yaml.j2", "metadata.name"],
        ),
        (
            json!("text"),
            ["templates/extras.yaml.j2", "this document is no object"],
        ),
    ] {
        t.patch("Widget", "w", json!({"spec": {"maps": ["new"], "objects": [stray]}}));
        t.wait_until("Widget", "w", |parent| {
            let ready = support::condition(parent, "Ready");
            ready["reason"] == "Invalid"
                && parts
                    .iter()
                    .all(|part| ready["message"].as_str().unwrap().contains(part))
        });
    }
    t.settle();
    assert_eq!(t.names("ConfigMap").iter().filter(|name| *name == "new").count(), 0);
    assert_untouched(&t, &first);
    assert_no_delete(&t);
}

#[test]
fn a_claim_and_what_asks_to_be_kept_stay_and_what_is_cluster_wide_goes_with_the_parent() {
    let (t, _dir, operator) = start_extras();
    let mut claim = object("PersistentVolumeClaim", json!({"name": "data"}));
    claim["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let kept = object(
        "ConfigMap",
        json!({"name": "kept", "annotations": {"helm.sh/resource-policy": "keep"}}),
    );
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": t.namespace, "namespace": "ignored"},
    });
    t.create(widget("w", json!({"maps": ["a"], "objects": [claim, kept, role]})));
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");

    t.patch("Widget", "w", json!({"spec": {"maps": [], "objects": [role]}}));
    t.wait_gone("ConfigMap", "a");
    operator.wait_log_count(" kept ", 2);
    assert_has(&operator.log(), &["keep: unwanted", "keep: always"]);
    assert!(t.get("PersistentVolumeClaim", "data")["metadata"]["deletionTimestamp"].is_null());

    // No controller runs that would release the claim.
    t.patch("PersistentVolumeClaim", "data", "metadata: {finalizers: null}");
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
    assert_eq!(t.everywhere().find("ClusterRole", &t.namespace), None);
    assert!(t.get("ConfigMap", "kept")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_object_moves_from_a_child_of_its_own_into_a_set_as_it_is() {
    let t = PLANE.test();
    let dir = directory("children: {own: {apiVersion: v1, kind: ConfigMap, name: a, inline: 'data: {text: plain}'}}");
    dir.write("templates/extras.yaml.j2", EXTRAS);
    let _operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{maps: [a]}"));
    let before = t.wait("ConfigMap", "a");
    dir.write(RULE_FILE, &rule("r", RULE));
    t.wait_match("Widget", "w", "status: {names: [account, login, a]}");
    t.settle();
    assert_eq!(support::uid(&t.get("ConfigMap", "a")), support::uid(&before));
    assert_no_delete(&t);
}

#[test]
fn a_stateful_set_that_would_take_its_claims_along_is_kept_like_them() {
    let (t, _dir, operator) = start_extras();
    let database = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
        },
    });
    t.create(widget("w", json!({"maps": ["a"], "objects": [database]})));
    t.wait("StatefulSet", "db");
    t.patch("Widget", "w", "spec: {maps: [], objects: []}");
    t.wait_gone("ConfigMap", "a");
    operator.wait_log("keep: unwanted");
    t.get("StatefulSet", "db");
}
