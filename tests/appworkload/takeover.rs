//! Starting where Korifi's own runner has been at work.

use serde_json::{Value, json};

use super::{
    original::{self, MANAGER, index_variable, owner},
    setup::{Profile::*, *},
};
use crate::support::{Mark, Test, assert_match, name, uid};

/// What the original leaves: a workload, its StatefulSet with pods, and its budget.
struct Left {
    t: Test,
    workload: Value,
    set: Value,
    budget: Value,
}

fn left_by_original(profile: Profile) -> Left {
    let t = profile.test_under("0a1");
    let (workload, set) = match profile {
        Of2023 => {
            let workload = t.create(with(worker(), "spec: {instances: 2}"));
            let set = original::set_of_2023(&workload, &worker_set(&t));
            (workload, set)
        }
        Current => {
            let workload = t.create(with(bound(), json!({"metadata": {"finalizers": [FINALIZER]}})));
            let set = original::set_of_today(&workload, BOUND_SET);
            (workload, set)
        }
    };
    let set = wait_pods(&t, name(&t.create_as(MANAGER, set)), 2);
    let budget = t.create_as(MANAGER, original::budget(&set, profile));
    Left {
        t,
        workload,
        set,
        budget,
    }
}

fn pod_uids(t: &Test) -> Vec<String> {
    t.list("Pod").iter().map(|pod| uid(pod).to_owned()).collect()
}

in_both_profiles!(
    a_taken_over_probe_can_change_its_handler,
    the_originals_budget_goes_if_the_workload_shrank_meanwhile,
    the_originals_statefulset_goes_if_the_name_changed_meanwhile,
);

#[test]
fn case_15_a_takeover_restarts_nothing_and_dropped_fields_go() {
    let Left {
        t,
        workload,
        set,
        budget,
    } = left_by_original(Current);
    let pods = pod_uids(&t);
    let status = json!({"actualInstances": 9, "instancesStatus": {"8": {"state": "CRASHED"}}});
    let path = format!("{}/status?fieldManager={MANAGER}", t.path(WORKLOAD, "bound"));
    t.plane
        .request(
            "PATCH",
            &path,
            Some(("application/merge-patch+json", &json!({"status": status}))),
        )
        .unwrap();

    let mut operator = Current.run(&t);
    let ready = wait_ready(&t, "bound");
    assert_match(
        &ready["status"],
        "{actualInstances: 0, instancesStatus: {'0': {state: DOWN}, '8': null}}",
    );
    assert_eq!(ready["metadata"]["finalizers"], json!([FINALIZER]));
    let settled = t.settle();
    let taken = wait_pods(&t, BOUND_SET, 2);
    assert_eq!((uid(&taken), &taken["spec"]), (uid(&set), &set["spec"]));
    assert_eq!(taken["status"]["updateRevision"], set["status"]["updateRevision"]);
    assert_match(&taken["metadata"]["ownerReferences"], json!([owner(&workload)]));
    assert_match(
        &t.get(BUDGET, BOUND_SET),
        json!({"metadata": {"uid": uid(&budget)}, "spec": budget["spec"]}),
    );
    assert_eq!(pod_uids(&t), pods);
    operator.restart();
    t.assert_silent_since(settled);

    let drop_both = "[{op: remove, path: /spec/env/1}, {op: remove, path: /spec/livenessProbe}]";
    t.json_patch(WORKLOAD, "bound", drop_both);
    wait_ready(&t, "bound");
    let changed = t.get(SET, BOUND_SET);
    assert_eq!(env_names(&changed)[6..], ["a-first", "b-second"]);
    assert_match(container(&changed), "livenessProbe: null");
    assert_eq!(uid(&changed), uid(&set));
}

#[test]
fn a_takeover_in_2023_adds_only_the_index_variable_and_dropped_fields_go() {
    let Left {
        t,
        workload,
        set,
        budget,
    } = left_by_original(Of2023);
    let _operator = Of2023.run(&t);
    wait_ready(&t, "worker");

    let taken = t.get(SET, name(&set));
    let mut expected = original::set_of_2023(&workload, name(&set));
    expected["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .push(index_variable());
    original::assert_same_set(&t, &taken, expected);
    assert_match(
        &taken["metadata"],
        json!({"uid": uid(&set), "ownerReferences": [owner(&workload)]}),
    );
    assert_eq!(uid(&t.get(BUDGET, name(&set))), uid(&budget));

    t.patch(WORKLOAD, "worker", "spec: {livenessProbe: null, ports: [8888]}");
    wait_ready(&t, "worker");
    assert_match(
        container(&t.get(SET, name(&set))),
        "{livenessProbe: null, ports: [{containerPort: 8888}]}",
    );
}

fn a_taken_over_probe_can_change_its_handler(profile: Profile) {
    let Left { t, workload, set, .. } = left_by_original(profile);
    let to_tcp = |probe: &str| json!({"spec": {probe: {"httpGet": null, "tcpSocket": {"port": 8080}}}});
    t.patch(WORKLOAD, name(&workload), to_tcp("startupProbe"));
    let _operator = profile.run(&t);
    wait_ready(&t, name(&workload));
    t.patch(WORKLOAD, name(&workload), to_tcp("livenessProbe"));
    wait_ready(&t, name(&workload));

    let changed = t.get(SET, name(&set));
    for probe in ["startupProbe", "livenessProbe"] {
        assert_match(container(&changed), &to_tcp(probe)["spec"]);
    }
}

#[test]
fn an_unlabelled_statefulset_at_the_name_is_taken_over() {
    let t = Current.test();
    let workload = t.create(with(web(), "spec: {instances: 1}"));
    let set = t.create(with(
        original::set_of_today(&workload, WEB_SET),
        "metadata: {labels: null}",
    ));
    let _operator = Current.run(&t);
    wait_ready(&t, "web");
    let taken = json!({"uid": uid(&set), "labels": {key("appworkload-guid"): "web"}});
    assert_match(&t.get(SET, WEB_SET)["metadata"], taken);
}

#[test]
fn a_statefulset_with_repeated_ports_and_variables_is_taken_over() {
    let t = Current.test_under("0a1");
    let repeat = |list: &mut Value| {
        let list = list.as_array_mut().unwrap();
        list.push(list[list.len() - 1].clone());
    };
    let mut workload = bound();
    repeat(&mut workload["spec"]["ports"]);
    let workload = t.create(workload);
    let mut set = original::set_of_today(&workload, BOUND_SET);
    repeat(&mut set["spec"]["template"]["spec"]["containers"][0]["env"]);
    let set = t.create_as(MANAGER, set);

    let _operator = Current.run(&t);
    wait_ready(&t, "bound");
    let taken = t.get(SET, BOUND_SET);
    assert_eq!(uid(&taken), uid(&set));
    original::assert_same_set(
        &t,
        &taken,
        original::set_of_today(&with(workload, "spec: {ports: [8080]}"), BOUND_SET),
    );
}

fn the_originals_budget_goes_if_the_workload_shrank_meanwhile(profile: Profile) {
    let Left { t, workload, set, .. } = left_by_original(profile);
    t.patch(WORKLOAD, name(&workload), "spec: {instances: 1}");
    let _operator = profile.run(&t);
    t.wait_gone(BUDGET, name(&set));
    assert_eq!(uid(&wait_pods(&t, name(&set), 1)), uid(&set));
}

fn the_originals_statefulset_goes_if_the_name_changed_meanwhile(profile: Profile) {
    let Left { t, workload, set, .. } = left_by_original(profile);
    t.patch(WORKLOAD, name(&workload), "spec: {GUID: renamed, instances: -1}");
    let _operator = profile.run(&t);
    wait_problem(&t, name(&workload), "spec.replicas");
    assert_nothing_deleted(&t);

    t.patch(WORKLOAD, name(&workload), "spec: {instances: 1}");
    t.wait_gone(SET, name(&set));
    t.wait_gone(BUDGET, name(&set));
    wait_ready(&t, name(&workload));
    assert_eq!(t.list(SET).len(), 1);
}

#[test]
fn a_workload_that_was_already_terminating_is_finished() {
    let Left { t, workload, set, .. } = left_by_original(Current);
    let older = original::set_of_today(&with(workload.clone(), "spec: {GUID: older, instances: 1}"), "older");
    t.create_as(MANAGER, older);
    wait_pods(&t, "older", 1);
    let unrelated = with(workload, "{metadata: {name: other}, spec: {GUID: other, instances: 0}}");
    t.create_as(MANAGER, original::set_of_today(&unrelated, "unrelated"));
    let held = [
        "older-0".to_owned(),
        format!("{}-0", name(&set)),
        format!("{}-1", name(&set)),
    ];
    for pod in &held {
        t.patch("Pod", pod, HOLD);
    }
    t.delete(WORKLOAD, "bound");

    let _operator = Current.run(&t);
    for (pod, running) in held.iter().zip([3, 2, 1]) {
        t.wait_until("Pod", pod, is_terminating);
        let message = format!("{running} instances still running");
        t.wait_condition(
            WORKLOAD,
            "bound",
            json!({"type": "Ready", "reason": "StillRunning", "message": message}),
        );
        t.patch("Pod", pod, "metadata: {finalizers: null}");
    }
    t.wait_gone(WORKLOAD, "bound");
    assert_eq!(t.names(SET), ["unrelated"]);
    t.wait_gone(BUDGET, BOUND_SET);
}

#[test]
fn a_terminating_workload_whose_statefulset_is_gone_creates_nothing() {
    let t = Current.test();
    t.create(with(web(), json!({"metadata": {"finalizers": [FINALIZER]}})));
    t.delete(WORKLOAD, "web");
    let _operator = Current.run(&t);
    t.wait_gone(WORKLOAD, "web");
    let writes = t.writes_since(Mark::START);
    assert!(
        !writes.iter().any(|write| write.resource == "statefulsets"),
        "{writes:#?}"
    );
}
