//! Objects that the original operator left behind.

use serde_json::{Value, json};

use super::{
    runner::{Reply, Runner, jobs},
    site::*,
};
use crate::support::{RulesDir, assert_match, condition, uid};

const ORIGINAL: &str = "nyamber-controller";
const LONG_AGO: &str = "2023-10-01T00:00:00Z";

/// Makes the parent as the original leaves it, with its finalizer and conditions.
fn leave_parent(site: &Site) -> Value {
    let mut parent = parent(NAME, "resources: {}");
    parent["metadata"]["finalizers"] = json!([FINALIZER]);
    site.tenant.create_as(ORIGINAL, parent);
    let conditions = ["PodCreated", "PodAvailable", "ServiceCreated", "PodJobCompleted"].map(
        |kind| json!({"type": kind, "status": "True", "reason": "OK", "message": "", "lastTransitionTime": LONG_AGO}),
    );
    site.tenant.patch_status(KIND, NAME, json!({"conditions": conditions}))
}

/// Makes a ready Pod and its Service as the original does.
fn leave_children(site: &Site) -> [Value; 2] {
    site.runners.create_as(ORIGINAL, site.plain_pod());
    [
        site.set_pod_conditions(&["PodScheduled", "Ready"]),
        site.runners.create_as(ORIGINAL, site.plain_service()),
    ]
}

/// Waits until `old` carries the engine's marks, and asserts that nothing else about it has changed.
#[track_caller]
fn assert_adopted(site: &Site, old: &Value) {
    let marked = |object: &Value| object["metadata"]["labels"]["operule.dev/parent"].is_string();
    let new = site.runners.wait_until(old["kind"].as_str().unwrap(), NAME, marked);
    assert_eq!(
        (uid(&new), &new["spec"], &new["status"]),
        (uid(old), &old["spec"], &old["status"])
    );
    assert_eq!(own_labels(&new), own_labels(old));
    assert_match(
        &new["metadata"],
        json!({"deletionTimestamp": null, "ownerReferences": null}),
    );
    for (key, value) in old["metadata"]["annotations"].as_object().into_iter().flatten() {
        assert_eq!(&new["metadata"]["annotations"][key], value);
    }
}

#[test]
fn taking_over_keeps_the_children_and_the_conditions_though_the_template_has_changed() {
    let (site, runner) = (
        Site::new(),
        Runner::start(Reply::ok(&jobs(&["Completed", "Completed"]))),
    );
    site.set_template("spec: {containers: [{name: newer, image: newer}]}");
    let (before, children) = (leave_parent(&site), leave_children(&site));

    let mut operator = site.run_polling(&runner);
    children.iter().for_each(|child| assert_adopted(&site, child));
    runner.wait_requests(2);
    let settled = site.tenant.settle();
    assert_match(
        &site.parent(),
        json!({"metadata": {"finalizers": [FINALIZER]}, "status": before["status"]}),
    );
    operator.restart();
    site.tenant.assert_silent_since(settled);

    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn children_that_the_original_had_not_reported_yet_are_taken_over() {
    let site = Site::new();
    site.create(Value::Null);
    let children = leave_children(&site);

    let _operator = site.run();
    site.expect_children();
    site.expect("PodAvailable", true, "OK", "");
    children.iter().for_each(|child| assert_adopted(&site, child));
}

#[test]
fn a_pod_that_the_original_made_once_is_not_made_again() {
    let site = Site::new();
    leave_parent(&site);

    let _operator = site.run();
    let parent = site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");
    assert_match(
        condition(&parent, "PodCreated"),
        json!({"status": "True", "lastTransitionTime": LONG_AGO}),
    );
    site.runners.wait("Service", NAME);
    assert_eq!(site.runners.find("Pod", NAME), None);
}

#[test]
fn a_parent_that_was_already_terminating_is_finalized_without_a_template() {
    let site = Site::without_template();
    let before = leave_parent(&site);
    leave_children(&site);
    site.runners
        .patch("Pod", NAME, "metadata: {finalizers: [example.com/hold]}");
    site.tenant.delete(KIND, NAME);

    let _operator = site.run();
    site.runners.wait_gone("Service", NAME);
    site.runners
        .wait_until("Pod", NAME, |pod| pod["metadata"]["deletionTimestamp"].is_string());
    site.tenant.settle();
    assert_eq!(site.parent()["status"], before["status"]);

    site.runners.patch("Pod", NAME, "metadata: {finalizers: null}");
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn a_terminating_parent_waits_for_the_pod_that_the_original_was_deleting() {
    let site = Site::new();
    leave_parent(&site);
    site.runners.create_as(ORIGINAL, site.plain_pod());
    site.runners
        .patch("Pod", NAME, "metadata: {finalizers: [example.com/hold]}");
    site.tenant.delete(KIND, NAME);
    site.runners.delete("Pod", NAME);

    let _operator = site.run();
    site.tenant.settle();
    assert_eq!(site.parent()["metadata"]["finalizers"], json!([FINALIZER]));

    site.runners.patch("Pod", NAME, "metadata: {finalizers: null}");
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn what_the_original_made_for_another_namespace_is_neither_taken_nor_deleted() {
    let site = Site::new();
    let children = leave_children(&Site {
        tenant: site.tenant.in_namespace("another"),
        ..site.clone()
    });
    let _operator = site.run();
    site.create(Value::Null);

    site.expect("PodCreated", false, "Conflict", TAKEN);
    site.expect("ServiceCreated", false, "Conflict", TAKEN);
    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    children.iter().for_each(|child| site.assert_untouched(child));
}

#[test]
fn a_field_of_the_original_goes_when_a_later_rule_updates_the_service_without_it() {
    let (site, rules) = (Site::new(), RulesDir::of_bundle("virtualdc"));
    leave_parent(&site);
    let children = leave_children(&site);
    let _operator = site.run_with(&["--dir", rules.path()]);
    children.iter().for_each(|child| assert_adopted(&site, child));

    rules.edit(
        "rules/virtualdc.yaml",
        "createWhen: underway\n    update: never",
        "createWhen: underway",
    );
    rules.edit("templates/virtualdc/service.yaml.j2", "{name: status, ", "{");
    let service = site
        .runners
        .wait_match("Service", NAME, "spec: {ports: [{name: null, port: 80}]}");
    assert_eq!(uid(&service), uid(&children[1]));
}
