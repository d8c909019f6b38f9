//! The finalizer of the `current` profile.

use serde_json::json;

use super::setup::{Profile::*, *};
use crate::support::{Mark, assert_match};

const RELEASE: &str = "metadata: {finalizers: null}";

#[test]
fn case_13_a_deleted_workload_counts_its_instances_until_the_statefulset_is_gone() {
    let (t, _operator) = Current.start();
    create_ready(&t, with(web(), "spec: {instances: 3}"));
    wait_pods(&t, WEB_SET, 3);
    let before = t.wait_until(WORKLOAD, "web", |workload| {
        workload["status"]["instancesStatus"]["2"].is_object()
    });
    // Without a node, a deleted pod goes at once.
    let pods = t.names("Pod");
    for pod in &pods {
        t.patch("Pod", pod, HOLD);
    }
    t.patch(SET, WEB_SET, HOLD);
    t.settle();
    let states = t.get(WORKLOAD, "web")["status"]["instancesStatus"].clone();
    assert_eq!(before["metadata"]["finalizers"], json!([FINALIZER]));

    t.delete(WORKLOAD, "web");
    let still_running = |count: usize| {
        let message = format!("{count} instances still running");
        let ready = json!({"type": "Ready", "status": "False", "reason": "StillRunning", "message": message});
        let workload = t.wait_condition(WORKLOAD, "web", ready);
        assert_match(
            &workload["status"],
            json!({"actualInstances": count, "instancesStatus": states}),
        );
        assert_eq!(
            workload["status"]["observedGeneration"],
            workload["metadata"]["generation"]
        );
    };
    still_running(3);
    t.eventually("the pods are deleted", || t.list("Pod").iter().all(is_terminating));
    for (released, pod) in pods.iter().enumerate() {
        t.patch("Pod", pod, RELEASE);
        still_running(2 - released);
    }

    t.patch(SET, WEB_SET, RELEASE);
    t.eventually("nothing is left", || {
        [WORKLOAD, SET, BUDGET].iter().all(|kind| t.list(kind).is_empty())
    });
}

#[test]
fn a_deleted_workload_outlasts_its_pods() {
    let (t, _operator) = Current.start();
    create_ready(&t, worker());
    let pod = format!("{}-0", worker_set(&t));
    t.wait("Pod", &pod);
    t.patch("Pod", &pod, HOLD);

    t.delete(WORKLOAD, "worker");
    t.wait_until("Pod", &pod, is_terminating);
    t.settle();
    assert_match(&t.get(WORKLOAD, "worker"), "status: {actualInstances: 1}");

    t.patch("Pod", &pod, RELEASE);
    t.wait_gone(WORKLOAD, "worker");
    assert!(t.list(SET).is_empty());
}

#[test]
fn the_finalizer_is_added_before_the_first_child() {
    let (t, _operator) = Current.start();
    create_ready(&t, worker());
    t.settle();
    let mut writes = t.writes_since(Mark::START);
    writes.retain(|write| write.resource != "configmaps");
    let first: Vec<_> = writes
        .iter()
        .take(2)
        .map(|write| (&*write.resource, &*write.subresource))
        .collect();
    assert_eq!(first, [("appworkloads", ""), ("statefulsets", "")]);
}

#[test]
fn the_finalizer_is_removed_from_other_runners_workloads_too() {
    let (t, _operator) = Current.start();
    t.create(with(
        worker(),
        json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"runnerName": "other"}}),
    ));
    t.delete(WORKLOAD, "worker");
    t.wait_gone(WORKLOAD, "worker");
}

#[test]
fn a_deleted_namespace_finishes_terminating() {
    let t = Current.test();
    // The operator's own namespace holds its ledger, so it must be another one.
    let space = t.in_new_namespace(&format!("{}-doomed", t.namespace));
    let _operator = t
        .spawn(&["--rule", "appworkload", "--namespace", &space.namespace])
        .running();
    create_ready(&space, web());
    t.delete("Namespace", &space.namespace);
    t.wait_gone("Namespace", &space.namespace);
}
