//! Names that someone else has taken.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{
    runner::{Reply, Runner, jobs},
    site::*,
};
use crate::support::{assert_match, uid};

const STRANGE_POD: &str =
    "{apiVersion: v1, kind: Pod, metadata: {name: test-vdc}, spec: {containers: [{name: a, image: a}]}}";
const STRANGE_SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: test-vdc}, spec: {ports: [{port: 1}]}}";
const WITHOUT_JOBS: [&str; 3] = ["PodCreated", "PodAvailable", "ServiceCreated"];

fn finished_runner() -> Runner {
    Runner::start(Reply::ok(&jobs(&["Completed", "Completed"])))
}

#[track_caller]
fn assert_never_polled(site: &Site, runner: &Runner) {
    site.tenant.settle();
    assert_eq!(runner.requests(), [""; 0]);
    assert_eq!(condition_types(&site.parent()), WITHOUT_JOBS);
}

#[test]
fn case_10_a_strangers_pod_is_a_conflict_and_outlives_the_parent() {
    let (site, runner) = (Site::new(), finished_runner());
    site.runners.create(STRANGE_POD);
    let stranger = site.set_pod_conditions(&["PodScheduled", "Ready"]);
    let _operator = site.run_polling(&runner);
    site.create(Value::Null);

    site.expect("PodCreated", false, "Conflict", TAKEN);
    site.expect("PodAvailable", false, "NotAvailable", TAKEN);
    site.expect("ServiceCreated", true, "OK", "");
    assert_never_polled(&site, &runner);

    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    assert_eq!(site.runners.find("Service", NAME), None);
    site.assert_untouched(&stranger);
}

#[test]
fn case_11_a_strangers_service_is_a_conflict_and_is_not_polled() {
    let (site, runner) = (Site::new(), finished_runner());
    let stranger = site.runners.create(STRANGE_SERVICE);
    let _operator = site.run_polling(&runner);
    site.create(Value::Null);

    site.expect("ServiceCreated", false, "Conflict", TAKEN);
    site.expect("PodCreated", true, "OK", "");
    assert_match(&site.runners.get("Pod", NAME), site.plain_pod());
    assert_never_polled(&site, &runner);

    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    site.assert_untouched(&stranger);
}

#[test]
fn case_12_a_namesake_in_another_namespace_waits_for_the_first_to_go() {
    let (first, runner) = (Site::new(), finished_runner());
    let rivals = first
        .tenant
        .in_new_namespace(&format!("{}-rival", first.tenant.namespace));
    let second = Site {
        tenant: rivals,
        ..first.clone()
    };
    // One operator serves both namespaces, and the label keeps it from the parents of other tests.
    let selector = format!("test={}", first.tenant.namespace);
    let _operator = first.run_for(&["--selector", &selector, "--connect-to", &first.route(&runner)]);
    let mut labelled = parent(NAME, Value::Null);
    labelled["metadata"]["labels"]["test"] = first.tenant.namespace.as_str().into();

    first.tenant.create(&labelled);
    let (pod, service) = first.expect_children();
    second.tenant.create(&labelled);
    second.expect("PodCreated", false, "Conflict", TAKEN);
    second.expect("ServiceCreated", false, "Conflict", TAKEN);
    first.expect("PodJobCompleted", true, "OK", "");
    first.tenant.settle();
    assert_eq!(condition_types(&second.parent()), WITHOUT_JOBS);
    first.assert_untouched(&pod);
    first.assert_untouched(&service);

    first.tenant.delete(KIND, NAME);
    first.tenant.wait_gone(KIND, NAME);
    let (new_pod, new_service) = second.expect_children();
    assert_match(&new_pod, second.plain_pod());
    assert_match(&new_service, second.plain_service());
    assert!(uid(&new_pod) != uid(&pod) && uid(&new_service) != uid(&service));
    second.expect("PodJobCompleted", true, "OK", "");
}

#[test]
fn a_blocked_parent_wakes_when_its_name_comes_free() {
    let site = Site::new();
    let strangers = [site.runners.create(STRANGE_POD), site.runners.create(STRANGE_SERVICE)];
    let _operator = site.run();
    site.create(Value::Null);
    site.expect("PodCreated", false, "Conflict", TAKEN);
    site.expect("ServiceCreated", false, "Conflict", TAKEN);

    for stranger in strangers {
        // A parent that only looked again on a timer would be seen to ask while it waits.
        let blocked = site.tenant.settle();
        site.tenant.assert_silent_since(blocked);
        assert_eq!(site.tenant.gets_since(blocked), []);

        site.runners.delete(stranger["kind"].as_str().unwrap(), NAME);
        let freed = Instant::now();
        site.runners.wait_replaced(&stranger);
        assert!(
            freed.elapsed() < Duration::from_secs(5),
            "it woke after {:?}",
            freed.elapsed()
        );
    }
    site.expect_children();
}

#[test]
fn a_stranger_in_the_place_of_a_finished_pod_does_not_make_the_jobs_run_again() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);
    site.expect_children();
    site.runners.delete("Pod", NAME);
    site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");

    site.runners.create(STRANGE_POD);
    site.expect("PodAvailable", false, "NotAvailable", TAKEN);
    site.expect("PodCreated", true, "OK", "");

    site.runners.delete("Pod", NAME);
    site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");
    site.tenant.settle();
    assert_eq!(site.runners.find("Pod", NAME), None);
}

#[test]
fn a_bad_template_is_reported_before_a_conflict() {
    let site = Site::without_template();
    let stranger = site.runners.create(STRANGE_POD);
    let _operator = site.run();
    site.create(Value::Null);

    site.expect_error(NAME, "PodCreated", "TemplateError", "not found");
    site.tenant.settle();
    assert_eq!(condition_types(&site.parent()), ["PodCreated"]);
    site.set_template(TEMPLATE);
    site.expect("PodCreated", false, "Conflict", TAKEN);
    site.admin.delete("ConfigMap", TEMPLATE_NAME);
    site.expect_error(NAME, "PodCreated", "TemplateError", "not found");
    site.assert_untouched(&stranger);
}
