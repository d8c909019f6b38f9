//! Templates that cannot be used, and children that the API server refuses.

use serde_json::{Value, json};

use super::site::*;
use crate::support::{assert_match, condition};

const NO_CONTAINERS: &str = "pod.Spec.Containers are empty";

#[test]
fn case_06_a_bad_template_is_the_only_condition_until_it_is_repaired() {
    let site = Site::without_template();
    let _operator = site.run();
    site.create(Value::Null);
    let expect_template_error = |text| {
        let parent = site.expect_error(NAME, "PodCreated", "TemplateError", text);
        assert_eq!(condition_types(&parent), ["PodCreated"]);
        site.assert_no_children();
    };

    // Neighbours have different messages, so each is seen to have been read.
    expect_template_error("nyamber-pod-template\" not found");
    site.set_template("apiVersion: v1\nkind: Pod\n");
    site.expect("PodCreated", false, "TemplateError", NO_CONTAINERS);
    expect_template_error(NO_CONTAINERS);
    site.set_template("spec:\n  containers: [unclosed\n");
    expect_template_error("of the text");
    site.set_template_data(json!({"another-key": TEMPLATE}));
    expect_template_error(NO_CONTAINERS);
    site.set_template("spec: {containers: [{name: a, image: a, ports: none}]}");
    expect_template_error("ports");
    site.set_template("spec: {containers: []}");
    expect_template_error(NO_CONTAINERS);
    site.set_template("just words");
    site.tenant.settle();
    expect_template_error("");

    site.set_template(TEMPLATE);
    assert_match(&site.expect_children().0, site.plain_pod());
    site.expect("PodAvailable", false, "NotScheduled", "");
}

#[test]
fn a_template_that_goes_bad_disturbs_neither_a_running_parent_nor_its_deletion() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);
    let (pod, service) = site.expect_children();

    site.set_template("[unclosed");
    site.tenant.settle();
    site.admin.delete("ConfigMap", TEMPLATE_NAME);
    site.tenant.settle();
    assert_eq!(site.expect_children(), (pod, service.clone()));

    site.runners.delete("Service", NAME);
    site.runners.wait_replaced(&service);
    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn a_refused_pod_is_the_only_condition_until_the_template_is_repaired() {
    let site = Site::without_template();
    site.set_template("spec: {containers: [{name: no-image}]}");
    let _operator = site.run();
    site.create(Value::Null);

    let parent = site.expect_error(NAME, "PodCreated", "Failed", "spec.containers[0].image: Required value");
    assert_eq!(condition_types(&parent), ["PodCreated"]);
    site.assert_no_children();

    site.set_template(TEMPLATE);
    site.expect_children();
}

#[test]
fn a_spec_that_the_api_server_refuses_is_reported_and_can_be_deleted() {
    let site = Site::new();
    let _operator = site.run_with(&["--set", "virtualdc.applyResources=true"]);
    let too_long = "n".repeat(64);
    site.create("resources: {requests: {cpu: 2}, limits: {cpu: 1}}");
    site.tenant.create(parent(&too_long, Value::Null));

    for (name, cause) in [
        (NAME, "must be less than or equal to cpu limit"),
        (&too_long, "no more than 63"),
    ] {
        assert_eq!(
            condition_types(&site.expect_error(name, "PodCreated", "Failed", cause)),
            ["PodCreated"]
        );
        site.assert_no_children();
        site.tenant.delete(KIND, name);
        site.tenant.wait_gone(KIND, name);
    }
}

#[test]
fn a_name_that_no_service_can_have_gets_only_a_pod() {
    let site = Site::new();
    let _operator = site.run();
    for name in ["1a", "a.b"] {
        site.tenant.create(parent(name, Value::Null));
        let parent = site.expect_error(name, "ServiceCreated", "Failed", "metadata.name: Invalid value");
        assert_eq!(condition(&parent, "PodCreated")["status"], "True");
        assert_eq!(site.runners.names("Pod"), [name]);

        site.tenant.delete(KIND, name);
        site.tenant.wait_gone(KIND, name);
        site.assert_no_children();
    }
}

#[test]
fn a_missing_runner_namespace_is_reported_until_it_is_made() {
    let mut site = Site::new();
    site.runners = site.tenant.in_namespace(&format!("{}-late", site.tenant.namespace));
    let _operator = site.run();
    site.create(Value::Null);

    site.expect_error(
        NAME,
        "PodCreated",
        "Failed",
        &format!("\"{}\" not found", site.runners.namespace),
    );
    site.tenant.in_new_namespace(&site.runners.namespace);
    site.expect_children();
}
