//! The CRD's schema and immutability, and the examples.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::site::*;
use crate::support::{Plane, crd_differences, name, operule, read_yaml, upstream, yaml};

const SPEC: &str =
    "{necoBranch: a, necoAppsBranch: b, skipNecoApps: true, command: [c], resources: {limits: {cpu: 100m}}}";

/// The original's CRD leaves immutability to a webhook, so these tests always need ours.
static OUR_CRD: LazyLock<Plane> = LazyLock::new(|| match std::env::var_os("OPERULE_UPSTREAM") {
    Some(_) => Plane::start(&read_yaml("crds/virtualdc.yaml"), &[]),
    None => PLANE.clone(),
});

#[test]
fn case_16_no_spec_field_can_be_changed_added_or_removed() {
    let t = OUR_CRD.test();
    t.create(parent("full", SPEC));
    t.create(parent("bare", Value::Null));
    let assert_refused = |name: &str, patch: Value, field: &str| {
        let refusal = t.try_patch(KIND, name, patch).unwrap_err();
        assert_eq!(refusal.code, 422);
        assert!(
            refusal
                .message
                .contains(&format!("spec.{field}: Forbidden: the field is immutable")),
            "{refusal:?}"
        );
    };

    let changes = "{necoBranch: modified, necoAppsBranch: modified, skipNecoApps: false, command: [c, d], resources: {limits: {cpu: 200m}}}";
    for (field, changed) in yaml(changes).as_object().unwrap() {
        assert_refused("full", json!({"spec": {field: changed}}), field);
        assert_refused("full", json!({"spec": {field: null}}), field);
        assert_refused("full", json!({"spec": null}), field);
        assert_refused("bare", json!({"spec": {field: yaml(SPEC)[field]}}), field);
    }
    for name in ["full", "bare"] {
        assert_eq!(
            t.patch(KIND, name, "metadata: {labels: {team: a}}")["metadata"]["labels"]["team"],
            "a"
        );
    }
}

#[test]
fn an_absent_field_may_be_written_as_empty_and_back() {
    let t = OUR_CRD.test();
    t.create(parent(NAME, Value::Null));
    let empty = yaml("{necoBranch: '', necoAppsBranch: '', skipNecoApps: false, command: [], resources: {limits: {}}}");
    assert_eq!(t.patch(KIND, NAME, json!({"spec": empty}))["spec"], empty);
    assert_eq!(t.patch(KIND, NAME, "spec: null")["spec"], json!({"resources": {}}));
}

#[test]
fn quantities_compare_by_value() {
    let t = OUR_CRD.test();
    let stored = "{limits: {cpu: 500m, memory: 1Gi}, requests: {cpu: '1'}}";
    t.create(parent(NAME, format!("resources: {stored}")));
    let write = |resources: &str| {
        let patch = json!([{"op": "replace", "path": "/spec/resources", "value": yaml(resources)}]);
        t.plane.request(
            "PATCH",
            &t.path(KIND, NAME),
            Some(("application/json-patch+json", &patch)),
        )
    };

    for same in [
        "{limits: {cpu: '0.5', memory: 1024Mi}, requests: {cpu: 1}}",
        "{limits: {cpu: '5e-1', memory: 1073741824}, requests: {cpu: 1}, claims: []}",
        stored,
    ] {
        write(same).unwrap();
    }
    for other in [
        "{limits: {cpu: 500m, memory: 1G}, requests: {cpu: '1'}}",
        "{limits: {cpu: 500m, memory: 1Gi}, requests: {cpu: 2}}",
        "{limits: {cpu: 500m, storage: 1Gi}, requests: {cpu: '1'}}",
        "{limits: {cpu: 500m}, requests: {cpu: '1'}}",
        "{limits: {cpu: 500m, memory: 1Gi}, requests: {}}",
        "{limits: {cpu: 500m, memory: 1Gi}, requests: {cpu: '1'}, claims: [{name: gpu}]}",
    ] {
        let refusal = write(other).unwrap_err();
        assert!(
            refusal
                .message
                .contains("spec.resources: Forbidden: the field is immutable"),
            "{other}: {refusal:?}"
        );
    }
}

#[test]
fn an_attempt_to_edit_the_spec_leaves_the_pod_alone_under_either_crd() {
    let site = Site::new();
    let _operator = site.run();
    site.create(SPEC);
    let (pod, _) = site.expect_children();

    let edit = site.tenant.try_patch(KIND, NAME, "spec: {necoBranch: modified}");
    assert_eq!(edit.is_ok(), std::env::var_os("OPERULE_UPSTREAM").is_some());
    site.tenant.settle();
    site.assert_untouched(&pod);
}

#[test]
fn the_examples_settle_with_the_default_parameters() {
    let output = operule(&["dev", "--once", "--rule", "virtualdc"]).success();
    let shown = output.stdout + &output.stderr;
    assert!(
        ["nightly", "smoke-test", "nyamber-runner"]
            .iter()
            .all(|text| shown.contains(text)),
        "{shown}"
    );
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_crd_is_the_originals_but_for_the_defaults_that_immutability_needs() {
    let theirs = read_yaml(upstream("virtualdc/crd.yaml"));
    let expected = [
        r#".v1beta1.schema.spec.(default): ours {"resources":{}}, theirs null"#,
        ".v1beta1.schema.spec.resources.(default): ours {}, theirs null",
    ];
    assert_eq!(
        crd_differences(&read_yaml("crds/virtualdc.yaml")[0], &theirs[0]),
        expected
    );
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_originals_examples_get_their_children() {
    let site = Site::new();
    let _operator = site.run();
    for file in [
        "nyamber_v1beta1_virtualdc",
        "nyamber_v1beta1_virtualdc2",
        "vdc_testcase",
        "vdc_testcase2",
        "vdc_testcase3",
    ] {
        let parent = site
            .tenant
            .create(&read_yaml(upstream(&format!("virtualdc/examples/{file}.yaml")))[0]);
        for kind in ["PodCreated", "ServiceCreated"] {
            site.tenant
                .wait_condition(KIND, name(&parent), json!({"type": kind, "status": "True"}));
        }
    }
    assert_eq!(site.runners.names("Pod"), site.tenant.names(KIND));
}
