//! What Korifi reads back: instance states, the `Ready` condition and the RunnerInfo.

use serde_json::{Value, json};

use super::setup::{Profile::*, *};
use crate::support::{Test, assert_match, condition, name, read_yaml, yaml};

const RUNNER_INFO: &str = "RunnerInfo";
const SCHEDULED: &str = "conditions: [{type: PodScheduled, status: 'True'}]";

#[track_caller]
fn wait_instance(t: &Test, index: &str, entry: &str) {
    t.wait_until(WORKLOAD, "web", |workload| {
        workload["status"]["instancesStatus"][index] == yaml(entry)
    });
}

fn waiting(reason: &str) -> Value {
    json!({"containerStatuses": [{"name": "application", "state": {"waiting": {"reason": reason}}}]})
}

fn runner_info(name: &str) -> Value {
    let installed = read_yaml("install/appworkload.yaml")
        .into_iter()
        .find(|object| object["kind"] == RUNNER_INFO);
    with(
        installed.unwrap(),
        json!({"metadata": {"name": name, "namespace": null}}),
    )
}

#[test]
fn case_12_an_instances_state_follows_its_pod() {
    let (t, _operator) = Current.start();
    let first = create_ready(&t, web());
    let pod = format!("{WEB_SET}-4");
    wait_instance(&t, "4", "state: DOWN");

    t.patch_status("Pod", &pod, SCHEDULED);
    wait_instance(&t, "4", "state: STARTING");
    t.patch_status("Pod", &pod, waiting("CrashLoopBackOff"));
    wait_instance(&t, "4", "state: CRASHED");
    t.patch_status("Pod", &pod, waiting("ImagePullBackOff"));
    wait_instance(&t, "4", "state: STARTING");
    let sidecar = "{name: sidecar, state: {running: {}}}";
    let crashed = &waiting("CrashLoopBackOff")["containerStatuses"][0];
    t.patch_status("Pod", &pod, format!("containerStatuses: [{sidecar}, {crashed}]"));
    wait_instance(&t, "4", "state: CRASHED");
    t.patch_status(
        "Pod",
        &pod,
        "containerStatuses: [{name: application, state: {running: {}}}]",
    );
    wait_instance(&t, "4", "state: STARTING");
    let ready = "{type: Ready, status: 'True', lastTransitionTime: '1970-01-01T00:00:02Z'}";
    t.patch_status("Pod", &pod, format!("{{phase: Running, conditions: [{ready}]}}"));
    wait_instance(&t, "4", "{state: RUNNING, timestamp: '1970-01-01T00:00:02Z'}");
    t.wait_match(WORKLOAD, "web", "status: {actualInstances: 1}");

    t.patch_status(
        "Pod",
        &pod,
        with(
            waiting("CrashLoopBackOff"),
            "conditions: [{type: PodScheduled, status: 'False'}]",
        ),
    );
    wait_instance(&t, "4", "state: DOWN");

    t.patch(WORKLOAD, "web", "spec: {instances: 2}");
    let two = yaml("{'0': {state: DOWN}, '1': {state: DOWN}}");
    let last = t.wait_until(WORKLOAD, "web", |workload| workload["status"]["instancesStatus"] == two);
    assert_eq!(
        condition(&last, "Ready")["lastTransitionTime"],
        condition(&first, "Ready")["lastTransitionTime"]
    );

    t.patch(WORKLOAD, "web", "spec: {instances: 0}");
    t.wait_match(
        WORKLOAD,
        "web",
        "status: {instancesStatus: null, actualInstances: 0, observedGeneration: 3}",
    );
}

#[test]
fn only_the_newest_of_this_workloads_pods_at_an_index_counts() {
    let (t, _operator) = Current.start();
    create_ready(&t, with(web(), "spec: {instances: 1}"));
    let own = t.wait("Pod", &format!("{WEB_SET}-0"));
    let copy = |t: &Test, name: &str, labels: Value| {
        let labels = with(own["metadata"]["labels"].clone(), labels);
        t.create(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": labels},
            "spec": {"containers": [{"name": "application", "image": "other"}]},
        }));
        t.patch_status("Pod", name, SCHEDULED)
    };
    let index = "apps.kubernetes.io/pod-index";
    copy(&t, "no-index", json!({index: null}));
    copy(
        &t,
        "other-workload",
        json!({index: "7", key("appworkload-guid"): "other"}),
    );
    copy(&t, "other-process", json!({index: "8", key("guid"): "other"}));
    copy(&Current.test(), "other-namespace", json!({index: "9"}));

    // Creation times have whole seconds. This name sorts before that of the older pod.
    t.eventually("a newer pod exists", || {
        let newer = copy(&t, "0-newer", json!({}));
        let is_newer = newer["metadata"]["creationTimestamp"] != own["metadata"]["creationTimestamp"];
        if !is_newer {
            t.delete("Pod", name(&newer));
        }
        is_newer
    });
    let only = yaml("'0': {state: STARTING}");
    t.wait_until(WORKLOAD, "web", |workload| {
        workload["status"]["instancesStatus"] == only
    });
}

#[test]
fn conditions_of_others_are_kept() {
    let t = Current.test();
    t.create(worker());
    let theirs =
        yaml("{type: Audited, status: 'True', reason: Yes_, message: '', lastTransitionTime: '2020-01-01T00:00:00Z'}");
    t.patch_status(WORKLOAD, "worker", json!({"conditions": [theirs]}));
    let _operator = Current.run(&t);
    assert_eq!(condition(&wait_ready(&t, "worker"), "Audited"), &theirs);
}

#[test]
fn case_14_only_the_runners_own_runnerinfo_is_answered() {
    let (t, _operator) = Current.start();
    let other = t.create(runner_info("other"));
    t.create(runner_info("statefulset-runner"));

    let ready = "{type: Ready, status: 'True', reason: Ready, message: Ready, observedGeneration: 1}";
    let own = t.wait_condition(RUNNER_INFO, "statefulset-runner", ready);
    assert_match(
        &own,
        "{metadata: {finalizers: null}, status: {capabilities: {rollingDeploy: true}, observedGeneration: 1}}",
    );
    t.settle();
    assert_eq!(t.get(RUNNER_INFO, "other"), other);
}

#[test]
fn a_runnerinfo_that_is_being_deleted_is_not_answered() {
    let t = Current.test();
    t.create(with(runner_info("statefulset-runner"), HOLD));
    t.delete(RUNNER_INFO, "statefulset-runner");
    let _operator = t.run(&["--rule", "runnerinfo"]);
    t.settle();
    assert_match(&t.get(RUNNER_INFO, "statefulset-runner"), "status: null");
}

#[test]
fn each_rule_has_its_own_runner_name() {
    let t = Current.test();
    let untouched = [
        t.create(runner_info("statefulset-runner")),
        t.create(runner_info("mine")),
        t.create(web()),
    ];
    t.create(with(worker(), "spec: {runnerName: mine}"));
    let flags = ["--rule", "appworkload", "--set", "appworkload.runnerName=mine", "--set"];
    let operator = t.run(&[&flags[..], &["runnerinfo.runnerName="]].concat());
    operator.wait_log_count("rule running", 2);
    wait_ready(&t, "worker");
    t.settle();
    for object in untouched {
        assert_eq!(t.get(object["kind"].as_str().unwrap(), name(&object)), object);
    }

    drop(operator);
    let _operator = t.run(&[&flags[..], &["runnerinfo.runnerName=mine"]].concat());
    t.wait_match(RUNNER_INFO, "mine", "status: {capabilities: {rollingDeploy: true}}");
}
