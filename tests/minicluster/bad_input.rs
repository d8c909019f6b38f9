//! Specs that cannot work.

use serde_json::json;

use super::cluster::{KIND, each, manifest, start};
use crate::support::{assert_match, condition};

/// Fields of the spec, and the whole message.
const FAULTS: &[(&str, &str)] = &[
    ("{size: 0, cleanup: true}", "spec.size must be at least 1"),
    ("maxSize: 1", "spec.maxSize (1) must be at least spec.size (2)"),
    ("maxSize: -1", "spec.maxSize (-1) must be at least spec.size (2)"),
    ("minSize: 3", "spec.minSize (3) must be at most spec.size (2)"),
    (
        "{minSize: 5, maxSize: 4}",
        "spec.minSize (5) must be at most spec.maxSize (4)",
    ),
    ("backoffLimit: -1", "spec.backoffLimit must not be negative"),
    (
        "{minSize: -1, tasks: -1}",
        "spec.minSize must not be negative; spec.tasks must not be negative",
    ),
    ("services: [{name: a}, {}]", "spec.services[1].name is required"),
    (
        "services: [{name: a, commands: {pre: x}}]",
        "spec.services[0].commands.pre must not be set, because a service runs no Flux",
    ),
    (
        "services: [{name: a, commands: {brokerPre: x}}]",
        "spec.services[0].commands.brokerPre must not be set, because a service runs no Flux",
    ),
    (
        "services: [{name: a, commands: {workerPre: x}}]",
        "spec.services[0].commands.workerPre must not be set, because a service runs no Flux",
    ),
    (
        "flux: {bursting: {hostlist: a, clusters: [{}]}}",
        "spec.flux.bursting takes hostlist or clusters, not both",
    ),
    (
        "containers: []",
        "spec.containers must have exactly one entry with runFlux, not 0",
    ),
    (
        "containers: [{name: a}, {name: b}]",
        "spec.containers must have exactly one entry with runFlux, not 0",
    ),
    (
        "containers: [{runFlux: true}, {runFlux: true}]",
        "spec.containers must have exactly one entry with runFlux, not 2",
    ),
    (
        "containers: [{runFlux: true}, {}]",
        "spec.containers[1].name is required for a sidecar",
    ),
    (
        "containers: [{launcher: true, batch: true}]",
        "spec.containers[0] takes launcher or batch, not both",
    ),
    (
        "containers: [{command: a, commands: {script: b}}]",
        "spec.containers[0] runs Flux, so it takes command or commands.script, not both",
    ),
    (
        "containers: [{volumes: {v: {claimName: c}}}]",
        "spec.containers[0].volumes.v.path is required unless emptyDir is set",
    ),
    (
        "containers: [{volumes: {v: {hostPath: /h}}}]",
        "spec.containers[0].volumes.v.path is required unless emptyDir is set",
    ),
    (
        "services: [{name: a, volumes: {'v: #': {secretName: s}}}]",
        "spec.services[0].volumes.v: #.path is required unless emptyDir is set",
    ),
    (
        "containers: [{volumes: {v: {emptyDir: true, emptyDirSizeLimit: lots}}}]",
        "spec.containers[0].volumes.v.emptyDirSizeLimit must be a quantity such as 1Gi",
    ),
];

#[test]
fn case_08_an_invalid_spec_is_explained_makes_nothing_and_harms_no_other_until_it_is_fixed() {
    let (t, _operator) = start();
    for (index, (fields, _)) in FAULTS.iter().enumerate() {
        t.create(manifest(&format!("bad-{index}"), *fields));
    }
    t.create(json!({"apiVersion": "flux-framework.org/v1alpha2", "kind": KIND, "metadata": {"name": "empty"}}));
    t.launch("good", "{}");
    t.wait_stalled("empty", "spec.size must be at least 1");
    for (index, (fields, message)) in FAULTS.iter().enumerate() {
        let parent = t.wait_stalled(&format!("bad-{index}"), "");
        assert_match(
            condition(&parent, "Stalled"),
            json!({"reason": "InvalidSpec", "message": message}),
        );
        let statuses = each(&parent["status"]["conditions"], "status");
        assert_eq!(
            statuses,
            ["False", "False", "False", "False", "False", "True"],
            "{fields}"
        );
    }
    assert_eq!(
        t.child_names(),
        ["ConfigMap/good-entrypoint", "Job/good", "Service/good"]
    );

    t.patch(KIND, "bad-1", "spec: {maxSize: 5}");
    let fixed = t.wait_ready("bad-1");
    assert_match(condition(&fixed, "Stalled"), "status: 'False'");
    assert_match(&fixed, "status: {size: 2, maximumSize: 5}");
    assert_eq!(t.children().len(), 6);
}

#[test]
fn a_running_cluster_that_turns_invalid_keeps_its_children_as_they_are() {
    let (t, _operator) = start();
    t.launch("demo", "maxSize: 4");
    t.patch(KIND, "demo", "spec: {size: 3, containers: []}");
    let parent = t.wait_stalled("demo", "runFlux");
    assert_match(condition(&parent, "JobMiniClusterReady"), "status: 'True'");
    assert_match(&parent, "status: {size: 2, maximumSize: 4}");
    t.settle();
    assert_eq!(
        t.child_names(),
        ["ConfigMap/demo-entrypoint", "Job/demo", "Service/demo"]
    );
    assert_match(&t.get("Job", "demo"), "spec: {parallelism: 2}");
}

#[test]
fn what_only_the_api_server_refuses_is_reported_in_its_words() {
    let (t, _operator) = start();
    for (name, fields, text) in [
        ("policy", "pod: {restartPolicy: Sometimes}", "restartPolicy"),
        (
            "twice",
            "containers: [{volumes: {a: {emptyDir: true}, b: {emptyDir: true}}}]",
            "/dev/shm",
        ),
        ("clash", "containers: [{runFlux: true}, {name: clash}]", "clash"),
    ] {
        t.create(manifest(name, fields));
        assert_match(
            condition(&t.wait_stalled(name, text), "Stalled"),
            "reason: ChildNotWritten",
        );
    }
    assert!(t.list("Job").is_empty());
    t.patch(KIND, "policy", "spec: {pod: null}");
    t.wait_ready("policy");
}
