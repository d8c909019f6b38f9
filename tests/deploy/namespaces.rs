//! An operator that keeps to one namespace, with children and inputs in others that the rule names.

use serde_json::{Value, json};

use super::{
    fixture::{PAGE, PLANE, install, note, notes, wait_page},
    pods::{kubectl, text},
};
use crate::support::{RulesDir, Test, name};

/// Each Note's page is in the namespace `pool`, and quotes a ConfigMap there.
fn pooled_notes() -> RulesDir {
    let rules = notes();
    let input = "{apiVersion: v1, kind: ConfigMap, name: motto, namespace: '{{ params.pool }}'}";
    let additions = format!("inputs: {{motto: {input}}}\nparams:\n  pool: {{default: pool}}");
    rules.edit("rules/note.yaml", "params:", &additions);
    rules.edit(
        "rules/note.yaml",
        "template:",
        "namespace: '{{ params.pool }}', template:",
    );
    rules.edit(PAGE, "params.prefix", "inputs.motto.data.text or \"\"");
    rules
}

/// A new namespace, and the flag that makes it the pool.
fn pool(t: &Test, suffix: &str) -> (Test, String) {
    let pool = t.in_new_namespace(&format!("{}-{suffix}", t.namespace));
    let flag = format!("--set=note.pool={}", pool.namespace);
    (pool, flag)
}

fn ledger(home: &Test) -> Value {
    home.select("ConfigMap", "operule.dev/ledger").remove(0)
}

fn recorded_children(home: &Test) -> Value {
    let entry: Value = serde_json::from_str(text(&ledger(home)["data"]["note"])).unwrap();
    entry["children"].clone()
}

fn config_maps_in(pool: &Test) -> Value {
    json!([{"apiVersion": "v1", "kind": "ConfigMap", "anyNamespace": true, "namespace": pool.namespace}])
}

#[test]
fn roles_suffice_and_children_follow_a_changed_namespace() {
    let (t, rules) = (PLANE.test(), pooled_notes());
    let (first, flag) = pool(&t, "first");
    let installed = install(&t, &rules, &[&flag]);
    assert!(!installed.may("list", "configmaps.", ""));
    let mut pod = installed.start();
    t.create(note("a", "one"));
    wait_page(&first, "a", "one");
    first.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: motto}, data: {text: 'now '}}");
    wait_page(&first, "a", "now one");
    first.patch("ConfigMap", "a", "data: {text: edited}");
    wait_page(&first, "a", "now one");

    pod.process.terminate();
    let (second, flag) = pool(&t, "second");
    let installed = install(&t, &rules, &[&flag]);
    let _pod = installed.start();
    wait_page(&second, "a", "one");
    first.wait_gone("ConfigMap", "a");
    t.eventually("the first pool is struck off", || {
        recorded_children(&installed.home) == config_maps_in(&second)
    });

    t.delete("Note", "a");
    t.wait_gone("Note", "a");
    assert_eq!(second.find("ConfigMap", "a"), None);
    installed.assert_never_forbidden();
}

#[test]
fn children_move_although_the_rights_in_their_old_namespace_are_pruned() {
    let (t, rules) = (PLANE.test(), pooled_notes());
    let (first, flag) = pool(&t, "first");
    let mut pod = install(&t, &rules, &[&flag]).start();
    t.create(note("a", "one"));
    let left = wait_page(&first, "a", "one");

    pod.process.terminate();
    kubectl(&t, &["delete", "role", "--all", "--namespace", &first.namespace]).success();
    let (second, flag) = pool(&t, "second");
    let installed = install(&t, &rules, &[&flag]);
    let pod = installed.start();
    wait_page(&second, "a", "one");
    pod.process.wait_log("cannot prune");
    assert_eq!(first.get("ConfigMap", "a"), left);
}

#[test]
fn a_ledger_that_says_all_namespaces_is_narrowed_once_that_right_is_gone() {
    let (t, rules) = (PLANE.test(), pooled_notes());
    let (pool, flag) = pool(&t, "pool");
    let installed = install(&t, &rules, &[&flag]);
    let mut pod = installed.start();
    t.create(note("a", "one"));
    wait_page(&pool, "a", "one");

    pod.process.terminate();
    let ledger = ledger(&installed.home);
    let wide = text(&ledger["data"]["note"]).replace(&format!(r#","namespace":"{}""#, pool.namespace), "");
    let edit = json!({"data": {"note": wide}});
    installed.home.patch("ConfigMap", name(&ledger), edit);
    assert_ne!(recorded_children(&installed.home), config_maps_in(&pool));
    let _pod = installed.start();
    t.patch("Note", "a", "spec: {text: two}");
    wait_page(&pool, "a", "two");
    t.eventually("the ledger names the pool", || {
        recorded_children(&installed.home) == config_maps_in(&pool)
    });
}
