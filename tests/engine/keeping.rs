//! Nothing is deleted without evidence, and each deletion gives its reason.

use crate::{support::*, *};

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

#[track_caller]
fn assert_stays(t: &Test, object: &Value) {
    t.settle();
    assert_match(
        &t.current(object),
        json!({"metadata": {"uid": uid(object), "deletionTimestamp": null}}),
    );
}

/// A rule with a short schema, whose claim exists while `when` holds.
fn disk_rule(kind: &str, fields: &str, when: &str) -> String {
    let children = format!(
        "children: {{data: {{apiVersion: v1, kind: PersistentVolumeClaim, when: '{when}', inline: '{CLAIM}'}}}}"
    );
    rule("r", &children).replace(
        "kind: Widget}",
        &format!("kind: {kind}, schema: {{spec: {{{fields}}}}}}}"),
    )
}

fn apply_crd(text: &str) {
    let dir = RulesDir::new(&[(RULE_FILE, text)]);
    PLANE.install_crd(&operule(&["crds", "--dir", dir.path(), "-o", "json"]).json()["items"][0]);
}

#[test]
fn a_new_field_with_a_default_deletes_nothing_whenever_its_crd_arrives() {
    for kind in ["InstalledDisk", "EarlyDisk", "LateDisk"] {
        let old = disk_rule(kind, "note: string", "true");
        let new = disk_rule(kind, "note: string, storage: boolean | default=true", "spec.storage");
        let (t, dir) = (PLANE.test(), RulesDir::new(&[(RULE_FILE, &old)]));
        apply_crd(&old);
        let installs: &[&str] = if kind == "InstalledDisk" {
            &["--install-crds"]
        } else {
            &[]
        };
        let operator = t.run_dir(&dir, &[installs, &["--prune-delay", "0s"]].concat());
        t.create(format!(
            "{{apiVersion: test.example/v1, kind: {kind}, metadata: {{name: d}}, spec: {{note: a}}}}"
        ));
        let claim = t.wait("PersistentVolumeClaim", "d");
        t.settle();
        if kind == "EarlyDisk" {
            apply_crd(&new);
        }
        dir.write(RULE_FILE, &new);
        operator.wait_log_count("rule running", 2);
        assert_stays(&t, &claim);
        if kind == "LateDisk" {
            apply_crd(&new);
            assert_stays(&t, &claim);
        }
    }
}

#[test]
fn a_field_that_the_clusters_crd_drops_under_the_rule_deletes_nothing() {
    let old = disk_rule("HiddenDisk", "storage: boolean", "spec.storage");
    let (t, dir) = (PLANE.test(), RulesDir::new(&[(RULE_FILE, &old)]));
    apply_crd(&old);
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create("{apiVersion: test.example/v1, kind: HiddenDisk, metadata: {name: d}, spec: {storage: true}}");
    let claim = t.wait("PersistentVolumeClaim", "d");
    t.settle();
    apply_crd(&disk_rule("HiddenDisk", "volume: boolean", "spec.volume"));
    t.wait_match("HiddenDisk", "d", "spec: {storage: null}");
    operator.restart();
    operator.wait_log("the parent sets `spec.storage`");
    assert_stays(&t, &claim);
}

#[test]
fn items_stay_until_their_successors_exist() {
    let (t, _dir, operator) = start(
        r#"
inputs: {old: {apiVersion: v1, kind: ConfigMap, selector: {app: old}}}
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    each: "['p', 'q']"
    name: "x-{{ item }}-{{ spec.version }}"
    adopt: true
    supersedes: inputs.old
    inline: "data: {k: {{ spec.value if item == 'q' else 'fine' }} }"
status: {a: "{{ outcome.a.state }}", version: "{{ spec.version }}"}"#,
    );
    t.create(widget("w", "{version: v1, value: fine}"));
    let old = [t.wait("ConfigMap", "x-p-v1"), t.wait("ConfigMap", "x-q-v1")];
    t.patch("Widget", "w", "spec: {version: Not_Valid}");
    t.wait_match("Widget", "w", "status: {a: failed}");
    let predecessor = t.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: old, labels: {app: old}}}");
    t.patch("Widget", "w", "spec: {version: v2, value: null}");
    t.wait_match("Widget", "w", "status: {a: invalid, version: v2}");
    old.iter()
        .chain([&predecessor])
        .for_each(|object| assert_stays(&t, object));
    operator.wait_log("not every object of the child `a` is written");
    t.patch("Widget", "w", "spec: {value: fine}");
    ["x-p-v1", "x-q-v1", "old"]
        .into_iter()
        .for_each(|name| t.wait_gone("ConfigMap", name));
}

#[test]
fn a_kept_object_stays_when_its_id_goes_to_another_kind() {
    let (t, dir, _operator) = start(&format!(
        "children: {{data: {{apiVersion: v1, kind: PersistentVolumeClaim, keep: always, inline: '{CLAIM}'}}}}"
    ));
    t.create(widget("w", "{}"));
    let claim = t.wait("PersistentVolumeClaim", "w");
    let other = "finalizer: test.example/f\nchildren: {data: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}";
    dir.write(RULE_FILE, &rule("r", other));
    t.wait("ConfigMap", "w");
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_stays(&t, &claim);
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
    assert_stays(&t, &claim);
}

#[test]
fn keep_always_takes_effect_on_a_child_that_is_unwanted_refused_or_paused() {
    let (t, dir, _operator) = start(
        r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, when: not spec.unwanted, keep: unwanted, inline: "data: { {{ spec.key }}: v}"}
status: {a: "{{ outcome.a.state }}"}"#,
    );
    let changes = [
        ("unwanted", "spec: {unwanted: true}"),
        ("failed", "spec: {key: 'no spaces'}"),
        ("ready", "metadata: {annotations: {operule.dev/paused: 'true'}}"),
    ];
    for (state, change) in changes {
        t.create(widget(state, "key: k"));
        t.wait_match("Widget", state, "status: {a: ready}");
        t.patch("Widget", state, change);
        t.wait_match("Widget", state, json!({"status": {"a": state}}));
    }
    dir.edit(RULE_FILE, "keep: unwanted", "keep: always");
    for (name, _) in changes {
        let kept = t.wait_match("ConfigMap", name, "metadata: {ownerReferences: null}");
        t.delete_with("Widget", name, Propagation::Foreground);
        t.wait_gone("Widget", name);
        assert_stays(&t, &kept);
    }
}

#[test]
fn data_outlasts_an_owner_that_is_recreated_or_pruned() {
    let (t, _dir, _operator) = start(
        r#"
children:
  owner:
    {apiVersion: v1, kind: ConfigMap, when: spec.v, update: recreate, inline: "data: {v: {{ spec.v }} }"}
  middle: {apiVersion: v1, kind: ServiceAccount, owner: owner, inline: "{}"}
  password: {apiVersion: v1, kind: Secret, owner: middle, generate: [{hook: password}]}
  kept: {apiVersion: v1, kind: ConfigMap, name: kept, owner: owner, keep: unwanted, inline: "{}"}"#,
    );
    t.create(widget("w", "v: one"));
    let precious = [t.wait("ConfigMap", "kept"), t.wait("Secret", "w")];
    for version in ["two", "three"] {
        let before = t.get("ConfigMap", "w");
        t.patch("Widget", "w", json!({"spec": {"v": version}}));
        let owner = t.wait_replaced(&before);
        t.wait_match(
            "ConfigMap",
            "kept",
            json!({"metadata": {"ownerReferences": [{"uid": uid(&owner)}]}}),
        );
        t.wait_match("Secret", "w", "metadata: {ownerReferences: [{kind: ServiceAccount}]}");
        precious.iter().for_each(|object| assert_stays(&t, object));
    }
    t.patch("Widget", "w", "spec: {v: null}");
    t.wait_gone("ServiceAccount", "w");
    precious.iter().for_each(|object| assert_stays(&t, object));
    t.delete("Widget", "w");
    t.wait_gone("Secret", "w");
}

#[test]
fn a_kept_object_is_not_recreated_and_a_kept_objects_namespace_is_not_deleted() {
    let (t, _dir, _operator) = start(
        r#"
children:
  space: {apiVersion: v1, kind: Namespace, name: "{{ meta.namespace }}-own", when: spec.v != "three", inline: "{}"}
  a:
    apiVersion: v1
    kind: ConfigMap
    namespace: "{{ meta.namespace }}-own"
    update: recreate
    keep: always
    inline: "data: {v: {{ spec.v }} }""#,
    );
    let parent = t.create(widget("w", "v: one"));
    let kept = t.in_namespace(&format!("{}-own", t.namespace)).wait("ConfigMap", "w");
    t.patch("Widget", "w", "spec: {v: two}");
    t.wait_event(&parent, "kept because it has `keep: always`");
    t.patch("Widget", "w", "spec: {v: three}");
    t.settle();
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
    assert_stays(&t, &kept);
    assert_no_delete(&t);
}

#[test]
fn no_input_is_patched_while_validate_fails() {
    let (t, _dir, _operator) = start(
        r#"
validate: [{test: not spec.forbidden, message: forbidden}]
inputs: {theirs: {apiVersion: v1, kind: ConfigMap, name: theirs}}
patches:
  input: {target: inputs.theirs, merge: {data: {by: us}}}
  parent: {target: parent, merge: {metadata: {labels: {seen: "yes"}}}}"#,
    );
    let theirs = t.create(config_map("theirs"));
    t.create(widget("w", "forbidden: true"));
    t.wait_match("Widget", "w", "metadata: {labels: {seen: 'yes'}}");
    t.settle();
    assert_untouched(&t, &theirs);
    t.patch("Widget", "w", "spec: {forbidden: false}");
    t.wait_match("ConfigMap", "theirs", "data: {by: us}");
}

#[test]
fn no_hint_advises_recreating_a_claim() {
    let claim = CLAIM.replace("1Gi", "{{ spec.size }} ");
    let (t, _dir, _operator) = start(&format!(
        "children: {{a: {{apiVersion: v1, kind: PersistentVolumeClaim, inline: '{claim}'}}}}"
    ));
    let parent = t.create(widget("w", "size: 1Gi"));
    t.wait("PersistentVolumeClaim", "w");
    t.patch("Widget", "w", "spec: {size: 2Gi}");
    let message = t.wait_event(&parent, "immutable")["message"].to_string();
    assert!(
        message.contains("would not have its data") && !message.contains("recreate"),
        "{message}"
    );
}

#[test]
fn a_parent_does_not_supersede_itself() {
    let body = r#"
when: meta.name == "parent"
finalizer: test.example/f
inputs: {old: {apiVersion: test.example/v1, kind: Widget, selector: {}}}
children: {a: {apiVersion: test.example/v1, kind: Widget, name: child, adopt: true, supersedes: inputs.old, inline: "spec: {a: 1}"}}"#;
    let (t, _dir, _operator) = start(body);
    let parent = t.create(widget("parent", "{}"));
    t.wait("Widget", "child");
    assert_stays(&t, &parent);
}

#[test]
fn the_dependents_of_an_owner_that_is_only_used_are_not_ours() {
    let (t, _dir, _operator) = start(
        r#"
children:
  shared: {apiVersion: v1, kind: ConfigMap, name: shared, foreign: use, inline: "{}"}
  a: {apiVersion: v1, kind: ConfigMap, name: theirs, owner: shared, inline: "data: {by: us}"}
status: {a: "{{ outcome.a.state }}"}"#,
    );
    let shared = t.create(config_map("shared"));
    let mut theirs = config_map("theirs");
    theirs["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "shared", "uid": uid(&shared), "controller": true}]);
    let theirs = t.create(theirs);
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {a: conflict}");
    assert_untouched(&t, &theirs);
}

#[test]
fn a_cleanup_gets_its_time_although_the_operator_was_down_for_longer() {
    let (t, _dir, mut operator) = start(
        r#"
children:
  data: {apiVersion: v1, kind: Secret, inline: "{}"}
  last: {apiVersion: v1, kind: ConfigMap, cleanup: {timeout: 3s}, ready: live.data.done, inline: "{}"}"#,
    );
    let parent = t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    operator.terminate();
    t.delete("Widget", "w");
    std::thread::sleep(std::time::Duration::from_secs(4));
    operator.restart();
    t.wait_gone("Widget", "w");
    t.wait_event(&parent, "CleanupGivenUp");
    let log = operator.log();
    let position = |text: &str| log.find(text).unwrap_or_else(|| panic!("no {text:?} in {log}"));
    assert!(
        position("created") < position("the clean-up was not ready within 3s"),
        "{log}"
    );
}

#[test]
fn the_reason_for_a_deletion_is_in_diff_explain_the_log_and_an_event() {
    let (t, dir, mut operator) = start(
        r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, when: not spec.lean, inline: "{}"}
  b: {apiVersion: v1, kind: Secret, when: not spec.lean, keep: unwanted, inline: "{}"}"#,
    );
    let parent = t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    operator.terminate();
    t.patch("Widget", "w", "spec: {lean: true}");
    let reason = "the child `a` is no longer wanted";
    for command in [&["diff"][..], &["explain", "widget/w"]] {
        let output = t.operule(&[command, &["--dir", dir.path(), "--namespace", &t.namespace]].concat());
        let said = output.stdout + &output.stderr;
        assert!(
            said.contains(reason) && said.contains("kept because it has `keep: unwanted`"),
            "{said}"
        );
    }
    operator.restart();
    operator.wait_log(reason);
    t.wait_event(
        &parent,
        &format!("Normal Deleted deleted ConfigMap {}/w, because {reason}", t.namespace),
    );
}
