//! Restores from a backup, and orphans.

use crate::{support::*, *};

const VAULT: &str = r#"
children:
  near: {apiVersion: v1, kind: Secret, generate: [{hook: password}]}
  far: {apiVersion: v1, kind: Secret, namespace: "{{ spec.far }}", generate: [{hook: password}]}
  volume:
    apiVersion: v1
    kind: PersistentVolumeClaim
    namespace: "{{ spec.far }}"
    inline: "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
  spare: {apiVersion: v1, kind: ConfigMap, when: not spec.lean, keep: unwanted, inline: "{}"}
status: {far: "{{ outcome.far.state }}", notes: "{{ meta.annotations | default({}) | list }}"}"#;

struct Backup {
    t: Test,
    dir: RulesDir,
    operator: Operator,
    parent: Value,
    children: Vec<Value>,
}

/// A parent and its children are saved, and then lost while the operator is stopped.
fn lost(rule: &str) -> Backup {
    let (t, dir, mut operator) = start(rule);
    let far = t.in_namespace(&PLANE.test().namespace);
    t.create(widget("w", json!({"far": far.namespace})));
    t.wait("ConfigMap", "w");
    t.patch("Widget", "w", "spec: {lean: true}");
    far.patch("PersistentVolumeClaim", "w", "spec: {volumeName: bound}");
    t.settle();
    operator.terminate();
    let parent = t.get("Widget", "w");
    let near = ["Secret", "ConfigMap"].map(|kind| t.get(kind, "w"));
    let children = [near, ["Secret", "PersistentVolumeClaim"].map(|kind| far.get(kind, "w"))].concat();
    t.lose(&[children.as_slice(), std::slice::from_ref(&parent)].concat());
    Backup {
        t,
        dir,
        operator,
        parent,
        children,
    }
}

impl Backup {
    fn restore_children(&self) -> Vec<Value> {
        self.children.iter().map(|child| self.t.restore(child)).collect()
    }

    #[track_caller]
    fn assert_taken_back(&self, parent: &Value, restored: &[Value]) {
        for (saved, restored) in self.children.iter().zip(restored) {
            let ours = json!({
                "metadata": {"uid": uid(restored), "labels": {"operule.dev/parent": uid(parent)}},
                "data": saved["data"],
                "spec": saved["spec"],
            });
            self.t.at(saved).wait_match(saved["kind"].as_str().unwrap(), "w", ours);
        }
        self.t.wait_match(
            "Secret",
            "w",
            json!({"metadata": {"ownerReferences": [{"uid": uid(parent)}]}}),
        );
        self.t.wait_match("Widget", "w", "status: {far: ready, notes: []}");
        self.t.settle();
        self.t.assert_silent();
        assert_no_delete(&self.t);
    }

    fn orphans(&self, args: &[&str]) -> Output {
        self.t.operule(
            &[
                &["orphans", "--dir", self.dir.path(), "--namespace", &self.t.namespace],
                args,
            ]
            .concat(),
        )
    }
}

#[test]
fn a_restore_while_the_operator_is_stopped_is_taken_back_unchanged() {
    let mut backup = lost(VAULT);
    let parent = backup.t.restore(&backup.parent);
    let restored = backup.restore_children();
    backup.operator.restart();
    backup.assert_taken_back(&parent, &restored);
}

#[test]
fn children_that_come_back_first_are_kept_as_orphans_until_their_parent_does() {
    let mut backup = lost(VAULT);
    backup.operator.restart();
    let restored = backup.restore_children();
    backup.operator.wait_log_count("orphan kept", 4);
    backup.t.patch("Secret", "w", "metadata: {labels: {touched: again}}");
    assert!(backup.orphans(&[]).success().stdout.ends_with("4 orphans\n"));
    let parent = backup.t.restore(&backup.parent);
    backup.assert_taken_back(&parent, &restored);
    assert_eq!(backup.orphans(&[]).success().stdout, "0 orphans\n");
    assert_eq!(backup.operator.log().matches("its parent is absent").count(), 4);
}

#[test]
fn a_parent_that_comes_back_first_waits_for_its_data() {
    let mut backup = lost(VAULT);
    backup.operator.restart();
    let parent = backup.t.restore(&backup.parent);
    backup.t.wait_match("Widget", "w", "status: {far: waiting}");
    backup.operator.restart();
    let explained = backup
        .t
        .operule(&["explain", "widget/w", "--dir", backup.dir.path()])
        .stdout;
    assert!(explained.contains("the parent was restored"), "{explained}");
    let restored = backup.restore_children();
    backup.assert_taken_back(&parent, &restored);
}

#[test]
fn data_that_never_comes_back_is_made_anew_after_the_wait_or_on_request() {
    let mut backup = lost(VAULT);
    backup.operator.restart();
    backup.t.restore(&backup.parent);
    backup.t.wait_match("Widget", "w", "status: {far: waiting}");
    backup
        .t
        .patch("Widget", "w", "metadata: {annotations: {operule.dev/original: null}}");
    backup.t.wait_match("Widget", "w", "status: {far: ready}");

    let backup = lost(VAULT);
    let _operator = backup.t.run_dir(&backup.dir, &["--restore-wait", "3s"]);
    backup.t.restore(&backup.parent);
    backup.t.wait_match("Widget", "w", "status: {far: ready}");
}

#[test]
fn a_restored_object_that_no_child_names_yet_is_not_pruned() {
    let input = "inputs: {switch: {apiVersion: v1, kind: ServiceAccount, name: switch}}";
    let wanted_by_switch = "    when: inputs.switch or not spec.restored\n    kind: PersistentVolumeClaim";
    let mut backup = lost(&format!(
        "{input}{}",
        VAULT.replace("    kind: PersistentVolumeClaim", wanted_by_switch)
    ));
    backup.parent["spec"]["restored"] = true.into();
    let parent = backup.t.restore(&backup.parent);
    let restored = backup.restore_children();
    backup.operator.restart();
    backup.operator.wait_log("the present one has not taken it");
    assert_eq!(backup.orphans(&["--delete"]).code, 1);
    backup
        .t
        .create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: switch}}");
    backup.assert_taken_back(&parent, &restored);
}

#[test]
fn what_is_kept_always_goes_to_a_new_parent_only_when_it_is_reclaimed() {
    let mut backup = lost(&VAULT.replace("far: {apiVersion", "far: {keep: always, apiVersion"));
    let restored = backup.restore_children();
    assert!(backup.orphans(&["--reclaim"]).stdout.contains("create it first"));
    let parent = backup.t.restore(&backup.parent);
    backup.operator.restart();
    backup.t.wait_event(&parent, "was made for an earlier Widget");
    backup.t.settle();
    assert!(
        backup
            .orphans(&["--reclaim", "--dry-run"])
            .success()
            .stdout
            .contains("1 orphan would be reclaimed")
    );
    assert_eq!(backup.t.current(&restored[2]), restored[2]);
    backup.orphans(&["--reclaim"]).success();
    backup.assert_taken_back(&parent, &restored);
}

#[test]
fn orphans_are_counted_and_deleted_only_on_request_and_kept_ones_only_by_name() {
    let backup = lost(&VAULT.replace(
        "    kind: PersistentVolumeClaim",
        "    kind: PersistentVolumeClaim\n    keep: always",
    ));
    let operator = backup.t.run_dir(&backup.dir, &["--listen", "127.0.0.1:0"]);
    let restored = backup.restore_children();
    let is_counted = |count: usize| {
        operator
            .metrics()
            .contains(&format!("operule_orphans{{rule=\"r\"}} {count}\n"))
    };
    backup.t.eventually("four orphans are counted", || is_counted(4));

    assert!(
        backup
            .orphans(&["--delete", "--dry-run"])
            .stdout
            .contains("3 orphans would be deleted, 1 left")
    );
    assert_eq!(
        backup.orphans(&["--delete", "secret/w"]).code,
        1,
        "two orphans have that name"
    );
    assert_eq!(backup.orphans(&["--delete", "secret/other"]).code, 1);
    restored
        .iter()
        .for_each(|object| assert_eq!(backup.t.current(object), *object));

    assert!(backup.orphans(&["--delete"]).stdout.contains("`keep: always`; name it"));
    backup.t.eventually("one orphan is counted", || is_counted(1));
    let claim = &restored[3];
    assert_eq!(backup.t.current(claim), *claim);
    backup.orphans(&["--delete", "persistentvolumeclaim/w"]).success();
    assert!(backup.t.current(claim)["metadata"]["deletionTimestamp"].is_string());
}

/// Loses `first` and `later`, brings `first` back, and `later` once the operator has had its chance to do harm.
fn restore_in_two_steps(t: &Test, operator: &mut Operator, first: &[Value], later: &[Value]) {
    t.settle();
    operator.terminate();
    t.lose(&[later, first].concat());
    operator.restart();
    for object in first {
        t.restore(object);
    }
    t.settle();
    for object in later {
        t.restore(object);
    }
    t.settle();
}

#[test]
fn a_restored_parent_waits_for_a_child_that_is_a_parent() {
    PLANE.install_crd(crd("Nest", true));
    let (t, dir) = (
        PLANE.test(),
        directory("children: {nest: {apiVersion: test.example/v1, kind: Nest, inline: '{}'}}"),
    );
    let inner = rule(
        "inner",
        "children: {login: {apiVersion: v1, kind: Secret, generate: [{hook: password}]}}",
    );
    dir.write("rules/inner.yaml", &inner.replace("Widget", "Nest"));
    let mut operator = t.run_dir(&dir, &[]);
    t.create(widget("w", "{}"));
    let login = t.wait("Secret", "w");
    let later = [t.get("Nest", "w"), login.clone()];
    restore_in_two_steps(&t, &mut operator, &[t.get("Widget", "w")], &later);
    let ours = json!({"metadata": {"ownerReferences": [{"uid": uid(&t.get("Nest", "w"))}]}, "data": login["data"]});
    t.wait_match("Secret", "w", ours);
}

#[test]
fn a_restored_parent_waits_for_a_value_that_was_generated_into_an_existing_child() {
    let (t, dir, mut operator) = start("children: {login: {apiVersion: v1, kind: Secret, inline: '{}'}}");
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    dir.edit(RULE_FILE, "inline:", "generate: [{hook: password}], inline:");
    let login = t.wait_until("Secret", "w", |secret| secret["data"]["password"].is_string());
    restore_in_two_steps(&t, &mut operator, &[t.get("Widget", "w")], std::slice::from_ref(&login));
    assert_eq!(t.get("Secret", "w")["data"], login["data"]);
}

#[test]
fn a_restored_claim_is_not_recreated_for_want_of_an_input() {
    let body = "
inputs: {settings: {apiVersion: v1, kind: ConfigMap, name: settings}}
children:
  data:
    apiVersion: v1
    kind: PersistentVolumeClaim
    update: recreate
    inline: |
      spec:
        storageClassName: {{ inputs.settings.data.by | default('plain') }}
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}";
    let (t, dir) = (PLANE.test(), directory(body));
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    let settings = t.create(config_map("settings"));
    t.create(widget("w", "{}"));
    let first = [t.wait("PersistentVolumeClaim", "w"), t.get("Widget", "w")];
    restore_in_two_steps(&t, &mut operator, &first, &[settings]);
    assert_no_delete(&t);
    t.delete("ConfigMap", "settings");
    let explained = t.operule(&["explain", "widget/w", "--dir", dir.path()]);
    assert_has(&explained.stdout, &["has just been restored"]);
}
