//! How the pods and the Job end: when the workload fails, when the lead is gone, and on SIGTERM.

use serde_json::{Value, json};

use super::{
    cluster::{KIND, rendered, start},
    scratch::{COMPLETE, LEAD_COMPLETED, Scratch, TERMINATION_LOG},
};
use crate::support::{Test, assert_match, condition};

const STRICT: &str = "logging: {strict: true}";
const FAILS: &[(&str, &str)] = &[("FAILURES", "1")];
const WAITS: &[(&str, &str)] = &[("WAITS", "yes")];
const REMOTE_LEAD: &str =
    "flux: {bursting: {leadBroker: {address: far, name: root, size: 1}, clusters: [{name: demo}]}}";

fn ended_container(name: &str, field: &str, message: &str) -> Value {
    json!({
        "name": name, "image": "a", "imageID": "", "ready": false, "restartCount": 1,
        field: {"terminated": {"exitCode": 3, "message": message}},
    })
}

fn is_told_of_the_lead(t: &Test, pod: &str) -> bool {
    t.get("Pod", pod)["metadata"]["annotations"]["minicluster.operule.dev/lead-completed"] == "true"
}

#[test]
fn a_lead_that_fails_after_its_broker_has_ended_starts_no_second_one() {
    for (fields, environment, code) in [(STRICT, FAILS, 3), ("containers: [{commands: {post: exit 5}}]", &[], 5)] {
        let pod = Scratch::new(rendered(fields));
        let message = format!("The lead failed for good, with status {code}.\n");
        assert_eq!(pod.run("wait-0", "demo-0", environment).code, code);
        assert_eq!(pod.read(TERMINATION_LOG), message);

        pod.write(TERMINATION_LOG, "");
        let again = pod.run("wait-0", "demo-0", &[]);
        assert!(again.code == code && again.calls.is_empty(), "{again:?}");
        assert_eq!(pod.read(TERMINATION_LOG), message);
    }
}

#[test]
fn a_lead_that_has_dismissed_no_workers_is_tried_again() {
    for fields in [
        "size: 1",
        REMOTE_LEAD,
        r#"containers: [{commands: {brokerPre: 'test -z "${FAILURES:-}"'}}]"#,
    ] {
        let pod = Scratch::new(rendered(format!("{STRICT}\n{fields}")));
        assert_ne!(pod.run("wait-0", "demo-0", FAILS).code, 0);
        assert_eq!(pod.read(TERMINATION_LOG), "", "{fields}");
        pod.lead();
    }
}

#[test]
fn a_sidecar_does_not_wait_for_the_socket_of_a_lead_that_has_failed() {
    let containers = "containers: [{runFlux: true}, {name: side, command: flux after}]";
    let pod = Scratch::new(rendered(format!("{STRICT}\n{containers}")));
    assert_eq!(pod.run("wait-0", "demo-0", FAILS).code, 3);
    assert_eq!(pod.run("start-1", "demo-0", &[]).success().steps(), ["flux after"]);
}

#[test]
fn the_job_fails_once_the_lead_says_that_it_has_failed_for_good() {
    let (t, _operator) = start();
    let containers = "containers: [{runFlux: true}, {name: side}]";
    t.launch("demo", format!("{STRICT}\n{containers}"));
    let lead = t.wait_pod("demo", 0);
    let pod = Scratch::new(t.entrypoints("demo"));
    pod.run("wait-0", "demo-0", FAILS);
    let message = pod.read(TERMINATION_LOG);

    let others = [
        ended_container("demo", "lastState", "another failure"),
        ended_container("side", "lastState", &message),
    ];
    t.patch_status("Pod", &lead, json!({"phase": "Running", "containerStatuses": others}));
    t.settle();
    assert_match(&t.get("Job", "demo"), "spec: {backoffLimit: 100}");

    let failed = ended_container("demo", "lastState", &message);
    t.patch_status("Pod", &lead, json!({"containerStatuses": [failed]}));
    t.wait_condition(KIND, "demo", "{type: JobFinished, status: 'True'}");
    let job = t.get("Job", "demo");
    assert_match(condition(&job, "Failed"), "status: 'True'");
    assert_eq!(
        job["metadata"]["annotations"]["minicluster.operule.dev/failure"],
        message.trim()
    );
    t.assert_silent_since(t.settle());
}

#[test]
fn a_strict_lead_without_sidecars_keeps_its_pod_when_the_job_fails() {
    let (t, _operator) = start();
    t.launch("demo", STRICT);
    assert_eq!(t.pod_spec("demo")["restartPolicy"], "Never");
    let lead = t.wait_pod("demo", 0);
    let failed = ended_container("demo", "state", "The lead failed for good, with status 3.\n");
    t.patch_status("Pod", &lead, json!({"phase": "Failed", "containerStatuses": [failed]}));
    t.wait_condition("Job", "demo", "{type: Failed, status: 'True'}");
    assert!(t.find("Pod", &lead).is_some());

    for (name, fields) in [
        ("alone", "size: 1"),
        ("cleaned", "cleanup: true"),
        ("chosen", "pod: {restartPolicy: OnFailure}"),
    ] {
        t.launch(name, format!("{STRICT}\n{fields}"));
        assert_eq!(t.pod_spec(name)["restartPolicy"], "OnFailure", "{name}");
    }
}

#[test]
fn a_batch_fails_if_a_line_is_refused_or_its_job_fails_and_still_runs_the_rest() {
    let pod = Scratch::new(rendered(r#"containers: [{batch: true, command: "first\nsecond"}]"#));
    pod.lead();
    for (refused, code) in [("nothing", 0), ("first", 1), ("wait", 1)] {
        let batch = pod.shell(". /mnt/flux/flux-view.sh; ./flux-job.batch", &[("REFUSES", refused)]);
        assert_eq!(batch.code, code, "{refused}");
        assert_eq!(batch.calls[1].last().unwrap(), "second");
    }
}

#[test]
fn the_workers_are_told_when_the_lead_has_completed() {
    let (t, _operator) = start();
    t.launch("demo", "size: 3");
    t.launch("burst", REMOTE_LEAD);
    let worker = t.wait_pod("demo", 2);
    let remote_worker = t.wait_pod("burst", 1);
    t.end_pod("demo", 1, "Succeeded");
    t.end_pod("burst", 0, "Succeeded");
    t.wait_match("Job", "demo", "status: {completedIndexes: '1'}");
    t.wait_match("Job", "burst", "status: {completedIndexes: '0'}");
    t.settle();
    assert!(!is_told_of_the_lead(&t, &worker) && !is_told_of_the_lead(&t, &remote_worker));

    t.end_pod("demo", 0, "Succeeded");
    t.eventually("the worker is told", || is_told_of_the_lead(&t, &worker));
    assert_match(&t.get("Pod", &worker), "metadata: {deletionTimestamp: null}");
}

#[test]
fn a_worker_runs_its_post_hook_and_ends_once_the_lead_has_completed() {
    for complete in [false, true] {
        let pod = Scratch::new(rendered(json!({
            "logging": {"strict": true},
            "flux": {"completeWorkers": complete},
            "containers": [{"commands": {"post": "flux post"}}],
        })));
        let waiting = pod.start("wait-0", "demo-1", WAITS);
        waiting.wait_output("flux waits");
        pod.write(LEAD_COMPLETED, "true");
        assert_eq!(waiting.wait().success().steps(), ["flux R", "flux start", "flux post"]);
        assert!(pod.path(COMPLETE).exists());

        assert_eq!(pod.worker().steps(), ["flux R", "flux post"]);
    }
}

#[test]
fn sigterm_stops_the_flux_container_at_once_and_is_no_failure_for_good() {
    let pod = Scratch::new(rendered(STRICT));
    for host in ["demo-0", "demo-1"] {
        let container = pod.start("wait-0", host, WAITS);
        container.wait_output("flux waits");
        container.terminate();
        let run = container.wait();
        // A lead's broker that shut down in good order would dismiss the workers that its replacement needs.
        assert!(run.code == 143 && !run.stdout.contains("got SIGTERM"), "{run:?}");
        assert_eq!(pod.read(TERMINATION_LOG), "");
    }
}

#[test]
fn sigterm_reaches_a_sidecars_command() {
    let pod = Scratch::new(rendered(
        "{flux: {noWaitSocket: true}, containers: [{runFlux: true}, {name: side, command: flux start; flux next}]}",
    ));
    let sidecar = pod.start("start-1", "demo-0", WAITS);
    sidecar.wait_output("flux waits");
    sidecar.terminate();
    let run = sidecar.wait();
    assert!(run.code == 143 && run.stdout.contains("flux got SIGTERM"), "{run:?}");
    assert_eq!(run.steps(), ["flux start"]);
}

#[test]
fn a_workers_post_hook_may_finish_when_the_leads_end_deletes_its_pod() {
    let post = "echo saving; until [ -e go ]; do sleep 2; done; echo saved";
    let pod = Scratch::new(rendered(
        json!({"cleanup": true, "containers": [{"commands": {"post": post}}]}),
    ));
    let worker = pod.start("wait-0", "demo-1", &[]);
    worker.wait_output("saving");
    worker.terminate();
    pod.write("/work/go", "");
    assert!(worker.wait().success().stdout.ends_with("saved\n"));
}
