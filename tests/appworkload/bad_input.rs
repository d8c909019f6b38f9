//! Workloads that cannot be run, and names that others hold. Each is reported, and nothing is deleted.

use serde_json::{Value, json};

use super::{
    original::{self, owner},
    setup::{Profile::*, *},
};
use crate::support::{Test, assert_match, condition, name, uid};

in_both_profiles!(
    case_09_a_refused_name_is_reported_until_it_is_corrected,
    a_refused_change_leaves_the_running_children_alone,
    a_statefulset_that_another_controls_is_left_alone_until_it_goes,
    a_strangers_budget_is_neither_changed_nor_deleted,
);

/// Asserts that `before` still exists as it was, its status aside.
#[track_caller]
fn assert_untouched(t: &Test, before: &Value) {
    let own_part = |object: Value| {
        with(
            object,
            "{status: null, metadata: {resourceVersion: null, managedFields: null}}",
        )
    };
    assert_eq!(
        own_part(t.get(before["kind"].as_str().unwrap(), name(before))),
        own_part(before.clone())
    );
}

fn case_09_a_refused_name_is_reported_until_it_is_corrected(profile: Profile) {
    let (t, _operator) = profile.start();
    t.create(with(worker(), "spec: {appGUID: my.app}"));
    wait_problem(&t, "worker", "must not contain dots");
    assert!(t.list(SET).is_empty());

    t.patch(WORKLOAD, "worker", "spec: {appGUID: premium_app_guid_1234}");
    wait_ready(&t, "worker");
    assert_eq!(t.names(SET), [worker_set(&t)]);
}

fn a_refused_change_leaves_the_running_children_alone(profile: Profile) {
    let (t, _operator) = profile.start();
    create_ready(&t, web());
    let (set, budget) = (wait_pods(&t, WEB_SET, 5), t.get(BUDGET, WEB_SET));
    let binding = |name: &str| json!({"guid": "g", "name": name, "secret": "s"});
    let mut changes = vec![
        (json!({"instances": -1}), "spec.replicas"),
        (json!({"appGUID": "my.app"}), "must not contain dots"),
        (json!({"appGUID": "my..app", "GUID": "Not_A_Name"}), "Not_A_Name"),
        (json!({"appGUID": "my..app", "GUID": "../a?b#c"}), "../a?b#c"),
        (json!({"appGUID": "my..app", "GUID": "é".repeat(50)}), "éé"),
        (json!({"processType": "a b: {{ c }}"}), "a b: {{ c }}"),
        (json!({"processType": "x".repeat(64)}), "63"),
        (json!({"processType": "y".repeat(40_000)}), "yyyy"),
        (json!({"startupProbe": {}}), "must specify a handler type"),
        (json!({"ports": [70_000]}), "containerPort"),
    ];
    if profile == Current {
        changes.push((json!({"services": [binding("My_DB")]}), "My_DB"));
        changes.push((json!({"services": [binding("db"), binding("db")]}), "duplicate"));
    }
    for (change, message) in changes {
        t.json_patch(
            WORKLOAD,
            "web",
            json!([{"op": "add", "path": "/spec", "value": with(web()["spec"].take(), change)}]),
        );
        wait_problem(&t, "web", message);
        assert_untouched(&t, &set);
        assert_untouched(&t, &budget);
    }
    assert_eq!([t.names(SET), t.names(BUDGET)], [[WEB_SET], [WEB_SET]]);
    assert_nothing_deleted(&t);
}

#[test]
fn a_failed_pass_keeps_the_instance_counts_and_deletion_still_works() {
    let (t, _operator) = Current.start();
    create_ready(&t, worker());
    let pod = format!("{}-0", worker_set(&t));
    t.wait("Pod", &pod);
    t.patch_status(
        "Pod",
        &pod,
        "{phase: Running, conditions: [{type: Ready, status: 'True'}]}",
    );
    let counts = "status: {actualInstances: 1, instancesStatus: {'0': {state: RUNNING}}}";
    t.wait_match(WORKLOAD, "worker", counts);

    t.patch(WORKLOAD, "worker", "spec: {GUID: 'not a label'}");
    let failed = wait_problem(&t, "worker", "not a label");
    assert_match(&failed, counts);
    assert_eq!(failed["status"]["observedGeneration"], 2);

    t.delete(WORKLOAD, "worker");
    t.wait_gone(WORKLOAD, "worker");
    assert!(t.list(SET).is_empty());
}

#[test]
fn a_workload_whose_name_is_too_long_for_a_label_is_reported_and_can_be_deleted() {
    let (t, _operator) = Current.start();
    let long = "n".repeat(200);
    t.create(with(worker(), json!({"metadata": {"name": long}})));
    wait_problem(&t, &long, "63");
    t.delete(WORKLOAD, &long);
    t.wait_gone(WORKLOAD, &long);
}

#[test]
fn a_change_of_profile_is_reported_and_a_stop_and_start_cures_it() {
    let t = Current.test();
    let operator = Of2023.run(&t);
    create_ready(&t, web());
    let (set, budget) = (t.get(SET, WEB_SET), t.get(BUDGET, WEB_SET));
    drop(operator);

    let _operator = Current.run(&t);
    wait_problem(&t, "web", "updates to statefulset spec");
    assert_untouched(&t, &set);
    assert_untouched(&t, &budget);
    assert_nothing_deleted(&t);

    t.delete(WORKLOAD, "web");
    t.wait_gone(WORKLOAD, "web");
    create_ready(&t, web());
    assert_match(
        &t.get(SET, WEB_SET)["spec"]["selector"]["matchLabels"],
        json!({key("version"): null}),
    );
}

fn a_statefulset_that_another_controls_is_left_alone_until_it_goes(profile: Profile) {
    let t = profile.test();
    let controller = t.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: stranger}}");
    let controlled = json!({"metadata": {"ownerReferences": [with(owner(&controller), "controller: true")]}});
    let theirs = t.create(with(original::set_of_today(&t.create(web()), WEB_SET), controlled));

    let _operator = profile.run(&t);
    wait_problem(&t, "web", WEB_SET);
    assert_untouched(&t, &theirs);
    assert!(t.list(BUDGET).is_empty());

    t.delete(WORKLOAD, "web");
    t.wait_gone(WORKLOAD, "web");
    t.create(web());
    wait_problem(&t, "web", WEB_SET);
    assert_untouched(&t, &theirs);
    assert_nothing_deleted(&t);

    t.delete(SET, WEB_SET);
    wait_ready(&t, "web");
    assert_ne!(uid(&t.get(SET, WEB_SET)), uid(&theirs));
}

#[test]
fn an_unrelated_statefulset_at_the_name_is_reported_and_outlives_the_workload() {
    let (t, _operator) = Current.start();
    let unrelated = with(web(), "{metadata: {name: other}, spec: {GUID: other, instances: 0}}");
    let theirs = t.create(original::set_of_today(&unrelated, WEB_SET));
    t.create(web());
    wait_problem(&t, "web", WEB_SET);

    t.delete(WORKLOAD, "web");
    t.wait_gone(WORKLOAD, "web");
    assert_untouched(&t, &theirs);
}

#[test]
fn of_two_workloads_with_one_name_the_second_is_reported() {
    let (t, _operator) = Current.start();
    create_ready(&t, web());
    let (set, budget) = (t.get(SET, WEB_SET), t.get(BUDGET, WEB_SET));
    t.create(with(web(), "{metadata: {name: twin}, spec: {instances: 1}}"));
    wait_problem(&t, "twin", WEB_SET);

    t.delete(WORKLOAD, "twin");
    t.wait_gone(WORKLOAD, "twin");
    assert_untouched(&t, &set);
    assert_untouched(&t, &budget);
    assert_eq!(condition(&t.get(WORKLOAD, "web"), "Ready")["status"], "True");
}

fn a_strangers_budget_is_neither_changed_nor_deleted(profile: Profile) {
    let (t, _operator) = profile.start();
    let theirs = t.create(json!({
        "apiVersion": "policy/v1",
        "kind": BUDGET,
        "metadata": {"name": WEB_SET},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "other"}}},
    }));
    t.create(web());
    wait_problem(&t, "web", BUDGET);
    wait_pods(&t, WEB_SET, 5);

    t.patch(WORKLOAD, "web", "spec: {instances: 1}");
    wait_ready(&t, "web");
    t.delete(WORKLOAD, "web");
    t.wait_gone(SET, WEB_SET);
    t.wait_gone(WORKLOAD, "web");
    assert_untouched(&t, &theirs);
}
