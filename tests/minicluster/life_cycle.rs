//! Resizing, editing and ending a MiniCluster.

use serde_json::{Value, json};

use super::{
    certificate::key,
    cluster::{KIND, start},
    scratch::Scratch,
};
use crate::support::{assert_match, condition, name, uid};

#[test]
fn case_05_scaling_resizes_the_job_in_place_and_a_size_out_of_range_is_corrected() {
    let (t, _operator) = start();
    let parent = t.launch("demo", "maxSize: 4");
    let (job, config) = (t.get("Job", "demo"), t.get("ConfigMap", "demo-entrypoint"));
    for (asked, size) in [(3, 3), (9, 4), (0, 4)] {
        t.scale("demo", asked);
        t.wait_size("demo", size);
        t.wait_pod("demo", size - 1);
    }
    let resized = t.get("Job", "demo");
    assert_eq!(
        (uid(&resized), &resized["spec"]["template"]),
        (uid(&job), &job["spec"]["template"])
    );
    assert_eq!(t.get("ConfigMap", "demo-entrypoint"), config);

    let scale = t
        .plane
        .request("GET", &(t.path(KIND, "demo") + "/scale"), None)
        .unwrap();
    assert_match(&scale, "status: {replicas: 4, selector: hpa-selector=demo}");
    let since = |parent: &Value| condition(parent, "JobMiniClusterReady")["lastTransitionTime"].clone();
    let now = t.get(KIND, "demo");
    assert_eq!(
        (since(&now), condition(&now, "Stalled")),
        (since(&parent), &Value::Null)
    );
}

#[test]
fn case_06_the_first_size_stays_the_limit_when_there_was_no_max_size() {
    let (t, _operator) = start();
    t.launch("demo", "{}");
    t.scale("demo", 1);
    t.wait_size("demo", 1);
    t.scale("demo", 5);
    t.wait_size("demo", 2);
    t.patch(KIND, "demo", "spec: {maxSize: 8, size: 6}");
    assert_match(
        &t.wait_size("demo", 2),
        "{spec: {maxSize: 8}, status: {maximumSize: 2}}",
    );
}

#[test]
fn min_size_and_a_lowered_max_size_limit_a_resize_and_never_fight() {
    let (t, _operator) = start();
    t.launch("demo", "{size: 4, minSize: 2, maxSize: 6}");
    t.scale("demo", 1);
    t.wait_size("demo", 4);
    t.patch(KIND, "demo", "spec: {maxSize: 3}");
    assert_match(&t.wait_size("demo", 3), "status: {maximumSize: 6}");

    t.patch(KIND, "demo", "spec: {minSize: 3, maxSize: 2}");
    t.wait_stalled("demo", "spec.minSize (3) must be at most spec.maxSize (2)");
    t.settle();
    t.wait_size("demo", 3);
}

#[test]
fn case_07_edits_reach_a_child_only_when_it_is_created_again() {
    let (t, mut operator) = start();
    t.launch("demo", "{}");
    t.scale("demo", 1);
    t.wait_size("demo", 1);
    let (before, config) = (t.contents(), t.get("ConfigMap", "demo-entrypoint"));
    t.patch(
        KIND,
        "demo",
        "spec: {maxSize: 9, containers: [{image: new, command: echo bye}]}",
    );
    let settled = t.settle();
    operator.restart();
    t.assert_silent_since(settled);
    assert_eq!(t.contents(), before);

    t.delete("ConfigMap", "demo-entrypoint");
    let data = &t.wait_replaced(&config)["data"];
    assert_ne!(key(data, "secret-key"), key(&config["data"], "secret-key"));
    let pod = Scratch::new(data.clone());
    assert!(pod.lead().launch().ends_with("--watch echo bye"));
    assert_eq!(pod.hostlist(), "demo-[0-1]\n");

    let job = t.get("Job", "demo");
    t.delete("Job", "demo");
    assert_match(
        &t.wait_replaced(&job),
        "spec: {parallelism: 1, template: {spec: {containers: [{image: new}]}}}",
    );
}

#[test]
fn a_child_that_is_no_longer_wanted_stays() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "{services: [{name: db}], containers: [{runFlux: true}, {name: web, ports: [80]}]}",
    );
    let before = t.contents();
    t.patch(
        KIND,
        "demo",
        "spec: {services: null, containers: [{}], network: {headlessName: zone}}",
    );
    t.wait("Service", "zone");
    t.settle();
    assert_eq!(t.contents()[..before.len()], before);
}

#[test]
fn case_19_cleanup_deletes_the_cluster_when_the_lead_ends_and_without_it_all_stays() {
    let (t, _operator) = start();
    t.launch("demo", "cleanup: true");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: demo-0a}, spec: {containers: [{name: a, image: a}]}}";
    t.create(pod);
    t.patch_status("Pod", "demo-0a", "phase: Succeeded");
    t.end_pod("demo", 1, "Succeeded");
    t.wait_match("Job", "demo", "status: {succeeded: 1}");
    t.settle();
    assert_match(&t.get(KIND, "demo"), "metadata: {deletionTimestamp: null}");
    t.end_pod("demo", 0, "Succeeded");
    t.wait_gone(KIND, "demo");
    t.eventually("the children are gone", || {
        t.children().is_empty() && t.names("Pod") == ["demo-0a"]
    });

    t.launch("kept", "{}");
    t.end_pod("kept", 0, "Succeeded");
    t.end_pod("kept", 1, "Succeeded");
    let parent = t.wait_condition(KIND, "kept", "{type: JobFinished, status: 'True'}");
    assert_match(condition(&parent, "JobRunning"), "status: 'False'");
    assert_match(condition(&parent, "JobMiniClusterReady"), "status: 'True'");
    t.scale("kept", 1);
    t.wait_size("kept", 1);
    t.settle();
    assert_eq!(
        t.child_names(),
        ["ConfigMap/kept-entrypoint", "Job/kept", "Service/kept"]
    );
}

#[test]
fn cleanup_follows_a_failed_lead_even_while_the_spec_is_invalid() {
    let (t, _operator) = start();
    t.launch("demo", "cleanup: true");
    t.patch(KIND, "demo", "spec: {backoffLimit: -1}");
    t.wait_stalled("demo", "backoffLimit");
    t.end_pod("demo", 0, "Failed");
    t.wait_gone(KIND, "demo");
}

#[test]
fn cleanup_waits_for_the_replacement_of_a_lead_that_was_stopped_from_outside() {
    let (t, _operator) = start();
    let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let cases = [
        ("deleted", json!({"phase": "Failed"})),
        ("deleted-gently", json!({"phase": "Succeeded"})),
        ("preempted", json!({"phase": "Failed", "conditions": disrupted})),
        ("evicted", json!({"phase": "Failed", "reason": "Evicted"})),
        ("turned-away", json!({"phase": "Failed", "reason": "OutOfcpu"})),
    ];
    let mut stopped = Vec::new();
    for (cluster, status) in cases {
        t.launch(cluster, "cleanup: true");
        let lead = t.wait_pod(cluster, 0);
        if cluster.starts_with("deleted") {
            // In place of a kubelet, which keeps the pod until its containers have stopped.
            t.json_patch(
                "Pod",
                &lead,
                "[{op: add, path: /metadata/finalizers/-, value: example.com/hold}]",
            );
            t.delete("Pod", &lead);
            t.wait_match("Job", cluster, "status: {failed: 1}");
        }
        t.patch_status("Pod", &lead, status);
        stopped.push((cluster, lead));
    }
    for (cluster, lead) in stopped {
        let replacement = || {
            let leads = t.select("Pod", &format!("job-name={cluster},job-index=0"));
            leads.into_iter().find(|pod| name(pod) != lead)
        };
        t.eventually(&format!("{cluster} has a new lead"), || replacement().is_some());
        assert_match(&t.get(KIND, cluster), "metadata: {deletionTimestamp: null}");
        assert_match(&t.get("Job", cluster), "spec: {backoffLimit: 100}");
        let worker = t.get("Pod", &t.wait_pod(cluster, 1));
        assert!(worker["metadata"]["annotations"]["minicluster.operule.dev/lead-completed"].is_null());

        t.patch_status("Pod", name(&replacement().unwrap()), "phase: Succeeded");
        t.wait_gone(KIND, cluster);
    }
}

#[test]
fn a_job_that_failed_with_no_pods_left_is_finished_and_cleaned_up() {
    let (t, _operator) = start();
    t.launch("demo", "deadlineSeconds: 1");
    let parent = t.wait_condition(KIND, "demo", "{type: JobFinished, status: 'True'}");
    assert_match(condition(&t.get("Job", "demo"), "Failed"), "status: 'True'");
    assert_eq!(condition(&parent, "Stalled"), &Value::Null);
    t.eventually("the pods are gone", || t.list("Pod").is_empty());
    t.patch(KIND, "demo", "spec: {cleanup: true}");
    t.wait_gone(KIND, "demo");
}
