//! The bundle's CRDs, examples, install manifests and page.

use serde_json::json;

use super::setup::{Profile::*, *};
use crate::support::{assert_match, assert_same_crd, name, operule, read_yaml, repository, upstream};

#[test]
fn the_command_on_the_page_renders_a_statefulset_and_a_budget() {
    let page = std::fs::read_to_string(repository().join("docs/appworkload.md")).unwrap();
    let command = page.lines().find_map(|line| line.strip_prefix("operule ")).unwrap();
    let arguments: Vec<&str> = command.split(' ').chain(["-o", "json"]).collect();
    assert_match(
        &operule(&arguments).json()["items"],
        json!([{"kind": SET}, {"kind": BUDGET}]),
    );
}

#[test]
fn an_unknown_profile_is_refused() {
    let example = "examples/appworkload/web.yaml";
    let output = operule(&[
        "render",
        "--rule",
        "appworkload",
        "--set",
        "appworkload.profile=2024",
        "-f",
        example,
    ]);
    assert!(
        output.code != 0 && output.stderr.contains("`appworkload.profile` is not an allowed value"),
        "{output:?}"
    );
}

#[test]
fn the_install_manifests_and_the_examples_become_ready() {
    let root = Current.test();
    let _operator = Current.run(&root);
    let files = [
        "install/appworkload.yaml",
        "examples/appworkload/web.yaml",
        "examples/appworkload/worker.yaml",
    ];
    for object in files.iter().flat_map(read_yaml) {
        root.create(with(object, "metadata: {namespace: null}"));
    }
    let propagated =
        "{cloudfoundry.org/propagate-service-account: 'true', cloudfoundry.org/propagate-deletion: 'false'}";
    assert_match(
        &root.get("ServiceAccount", "korifi-app")["metadata"]["annotations"],
        propagated,
    );
    root.wait_condition("RunnerInfo", "statefulset-runner", "{type: Ready, status: 'True'}");
    for workload in root.names(WORKLOAD) {
        wait_ready(&root, &workload);
    }
    assert_eq!((root.list(SET).len(), root.list(BUDGET).len()), (2, 1));
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn our_crds_have_the_fields_of_korifis() {
    let ours = read_yaml("crds/appworkload.yaml");
    assert_same_crd(&ours[0], &read_yaml(upstream("appworkload/crd-current.yaml"))[0]);
    assert_same_crd(&ours[1], &read_yaml(upstream("appworkload/crd-runnerinfo.yaml"))[0]);
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_upstream_examples_become_ready() {
    for (profile, files) in [
        (Of2023, &["worker", "web", "upstream-sample"][..]),
        (Current, &["worker", "web", "upstream-sample", "web-bindings-current"]),
    ] {
        let (t, _operator) = profile.start();
        for file in files {
            let workload = read_yaml(upstream(&format!("appworkload/examples/{file}.yaml"))).remove(0);
            let workload = create_ready(&t, with(workload, "metadata: {namespace: null}"));
            let sets = t.select(SET, &format!("{}={}", key("appworkload-guid"), name(&workload)));
            assert_match(
                &sets.into(),
                json!([{"spec": {"replicas": workload["spec"]["instances"]}}]),
            );
        }
    }
}
