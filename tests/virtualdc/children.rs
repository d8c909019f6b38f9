//! The Pod and the Service, from creation to deletion.

use serde_json::{Value, json};

use super::{
    runner::{Reply, Runner, jobs},
    site::*,
};
use crate::support::{Mark, assert_match, condition, read_yaml, uid, upstream, yaml};

fn pod_for(template: &str, spec: &str, flags: &[&str]) -> Value {
    let site = Site::without_template();
    site.set_template(template);
    let _operator = site.run_with(flags);
    site.create(spec);
    site.expect_children().0
}

#[test]
fn the_template_is_read_as_leniently_as_the_original_reads_it() {
    let template = "
        metadata: {labels: {version: 1}}
        spec:
          nodeSelector: {ssd: yes}
          containers: [{name: runner, Image: runner, command: [sleep, 1.5], env: [{name: PORT, value: 8080}]}]";
    let expected = "
        metadata: {labels: {version: '1'}}
        spec:
          nodeSelector: {ssd: 'true'}
          containers: [{image: runner, command: [sleep, '1.5'], env: [{name: PORT, value: '8080'}, {}, {}]}]";
    assert_match(&pod_for(template, "{}", &[]), expected);
}

#[test]
fn case_01_a_parent_without_spec_gets_a_finalizer_a_pod_and_a_service() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);

    let (pod, service) = site.expect_children();
    for (child, expected) in [(&pod, site.plain_pod()), (&service, site.plain_service())] {
        assert_match(child, &expected);
        assert_eq!(own_labels(child), expected["metadata"]["labels"]);
        assert_eq!(child["metadata"]["ownerReferences"], Value::Null);
    }
    assert_eq!(service["spec"]["selector"], site.owner_labels());
    assert_eq!(service["spec"]["type"], "ClusterIP");
    let parent = site.expect("PodAvailable", false, "NotScheduled", "");
    assert_eq!(
        condition_types(&parent),
        ["PodCreated", "PodAvailable", "ServiceCreated"]
    );
    assert_eq!(parent["metadata"]["finalizers"], json!([FINALIZER]));

    site.tenant.settle();
    let written = site
        .tenant
        .writes_since(Mark::START)
        .into_iter()
        .filter(|write| write.name == NAME);
    let written: Vec<String> = written.map(|write| write.resource).take(3).collect();
    assert_eq!(written, ["virtualdcs", "pods", "services"], "the finalizer comes first");
}

#[test]
fn case_02_the_branches_become_variables() {
    let pod = pod_for(
        TEMPLATE,
        "{necoBranch: test-neco-branch, necoAppsBranch: test-neco-apps-branch}",
        &[],
    );
    let env = "[{name: NECO_BRANCH, value: test-neco-branch}, {name: NECO_APPS_BRANCH, value: test-neco-apps-branch}]";
    assert_eq!(container(&pod)["env"], yaml(env));
}

#[test]
fn case_03_skipping_the_apps_drops_their_variable_and_job() {
    let pod = pod_for(TEMPLATE, "skipNecoApps: true", &[]);
    assert_eq!(container(&pod)["env"], yaml("[{name: NECO_BRANCH, value: main}]"));
    assert_eq!(container(&pod)["args"], json!([BOOTSTRAP]));
}

#[test]
fn case_04_the_command_is_the_last_job() {
    let pod = pod_for(TEMPLATE, "command: [test, command]", &[]);
    assert_eq!(
        container(&pod)["args"],
        json!([BOOTSTRAP, APPS_BOOTSTRAP, "user_defined_command:test command"])
    );
}

#[test]
fn case_05_availability_follows_the_pod() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);
    let unscheduled = site.expect("PodAvailable", false, "NotScheduled", "");
    site.tenant.settle();

    site.set_pod_conditions(&["PodScheduled"]);
    let scheduled = site.expect("PodAvailable", false, "NotAvailable", "");
    site.set_pod_conditions(&["PodScheduled", "Ready"]);
    let ready = site.expect("PodAvailable", true, "OK", "");

    let since = |parent| &condition(parent, "PodAvailable")["lastTransitionTime"];
    assert_eq!(since(&scheduled), since(&unscheduled));
    assert_ne!(since(&ready), since(&scheduled));
}

fn assert_mode_is_octal_and_edits_reach_only_new_pods(config_map: &Value) {
    let site = Site::without_template();
    site.set_template_data(config_map["data"].clone());
    let _operator = site.run();
    site.create(Value::Null);
    let (pod, _) = site.expect_children();
    assert_eq!(
        pod["spec"]["volumes"][0]["configMap"],
        json!({"name": "scripts", "defaultMode": 365})
    );

    site.set_template(TEMPLATE);
    site.tenant.settle();
    site.tenant.create(parent("later", Value::Null));
    assert_eq!(
        container(&site.runners.wait("Pod", "later"))["image"],
        "nyamber-runner:envtest"
    );
    site.assert_untouched(&pod);
}

#[test]
fn case_07_the_shipped_template_is_yaml_1_1_and_an_edit_leaves_the_pod_alone() {
    assert_mode_is_octal_and_edits_reach_only_new_pods(read_yaml("install/virtualdc.yaml").last().unwrap());
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn case_07_the_original_template_is_yaml_1_1_and_an_edit_leaves_the_pod_alone() {
    let stock = read_yaml(upstream("virtualdc/examples/pod-template-configmap.yaml"));
    assert_mode_is_octal_and_edits_reach_only_new_pods(&stock[0]);
}

#[test]
fn case_08_a_deleted_pod_is_never_made_again() {
    let site = Site::new();
    let mut operator = site.run();
    site.create(Value::Null);
    site.expect_children();

    site.runners.delete("Pod", NAME);
    site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");
    operator.restart();
    site.runners.delete("Service", NAME);
    site.runners.wait("Service", NAME);
    site.tenant.settle();

    assert_eq!(site.runners.find("Pod", NAME), None);
    site.expect("PodCreated", true, "OK", "");
    site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");
}

#[test]
fn case_09_a_deleted_service_is_made_again_but_an_edited_one_stays() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);
    let (_, service) = site.expect_children();

    site.runners.delete("Service", NAME);
    assert_match(&site.runners.wait_replaced(&service), site.plain_service());

    let edited = site
        .runners
        .patch("Service", NAME, "spec: {ports: [{name: status, port: 81}]}");
    site.tenant.settle();
    site.assert_untouched(&edited);
}

#[test]
fn case_15_a_deleted_parent_stops_polling_and_waits_for_its_pod() {
    let (site, runner) = (Site::new(), Runner::start(Reply::ok(&jobs(&["Running"]))));
    let _operator = site.run_polling(&runner);
    site.create(Value::Null);
    let before = site.expect("PodJobCompleted", false, "Running", "neco_bootstrap");
    site.runners
        .patch("Pod", NAME, "metadata: {finalizers: [example.com/hold]}");

    site.tenant.delete(KIND, NAME);
    site.runners.wait_gone("Service", NAME);
    site.runners
        .wait_until("Pod", NAME, |pod| pod["metadata"]["deletionTimestamp"].is_string());
    site.tenant.settle();
    let polls = runner.requests().len();
    site.tenant.assert_silent();
    assert_eq!(runner.requests().len(), polls);
    assert_eq!(site.parent()["status"], before["status"]);

    site.runners.patch("Pod", NAME, "metadata: {finalizers: null}");
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn a_settled_parent_costs_no_write_even_after_a_restart() {
    let (site, runner) = (Site::new(), Runner::start(Reply::ok(&jobs(&["Completed", "Running"]))));
    let mut operator = site.run_polling(&runner);
    site.create(Value::Null);
    site.expect("PodJobCompleted", false, "Running", "neco_apps_bootstrap");

    let settled = site.tenant.settle();
    operator.restart();
    runner.wait_requests(2);
    site.tenant.assert_silent_since(settled);
}

#[test]
fn empty_fields_mean_the_defaults() {
    let pod = pod_for(
        TEMPLATE,
        "{necoBranch: '', necoAppsBranch: '', skipNecoApps: false, command: []}",
        &[],
    );
    assert_match(container(&pod), "env: [{value: main}, {value: main}]");
    assert_eq!(container(&pod)["args"], json!([BOOTSTRAP, APPS_BOOTSTRAP]));
}

#[test]
fn text_in_the_spec_and_the_template_stays_text() {
    let template = "spec: {containers: [{name: a, image: a, command: ['{{ 7*7 }}']}]}";
    let spec = r#"{necoBranch: "1.10", necoAppsBranch: "no", command: ["a: b", "{{ meta.name }}\n- c #d"]}"#;
    let expected = json!({
        "command": ["{{ 7*7 }}"],
        "env": [{"value": "1.10"}, {"value": "no"}],
        "args": [BOOTSTRAP, APPS_BOOTSTRAP, "user_defined_command:a: b {{ meta.name }}\n- c #d"],
    });
    assert_match(container(&pod_for(template, spec, &[])), expected);
}

#[test]
fn the_template_is_kept_but_for_identity_labels_branches_args_and_unknown_fields() {
    let template = "
metadata:
  name: other
  namespace: elsewhere
  creationTimestamp: null
  labels: {app.kubernetes.io/name: other, nyamber.cybozu.io/owner: other, tier: test}
spec:
  restartPolicy: Never
  unknown: 1
  containers:
    - name: first
      image: a
      unknown: 1
      args: [old]
      env:
        - {name: NECO_BRANCH, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: REF, value: heads/$(NECO_BRANCH)}
    - {name: second, image: b, args: [kept]}
status: {}
";
    let pod = pod_for(template, "necoBranch: topic", &[]);
    assert_match(
        &pod["metadata"]["labels"],
        "{app.kubernetes.io/name: nyamber, nyamber.cybozu.io/owner: test-vdc, tier: test}",
    );
    assert_match(
        &pod["spec"],
        "{restartPolicy: Never, containers: [{name: first}, {name: second, args: [kept], env: null}]}",
    );
    assert_eq!(container(&pod)["args"], json!([BOOTSTRAP, APPS_BOOTSTRAP]));
    let env = "
- {name: NECO_BRANCH, value: topic}
- {name: REF, value: heads/$(NECO_BRANCH)}
- {name: NECO_APPS_BRANCH, value: main}
";
    assert_eq!(container(&pod)["env"], yaml(env));
}

#[test]
fn resources_replace_the_templates_only_when_the_administrator_allows_it() {
    let template = "spec: {containers: [{name: a, image: a, resources: {requests: {memory: 1Gi}}}]}";
    let resources = |spec, flags| container(&pod_for(template, spec, flags))["resources"].clone();
    let (spec, allowed) = (
        "resources: {requests: {cpu: 100m}}",
        &["--set", "virtualdc.applyResources=true"][..],
    );

    assert_eq!(resources(spec, &[]), yaml("requests: {memory: 1Gi}"));
    assert_eq!(resources(spec, allowed), yaml("requests: {cpu: 100m}"));
    assert_eq!(resources("resources: {}", allowed), yaml("requests: {memory: 1Gi}"));
}

#[test]
fn a_parent_made_again_gets_a_new_pod() {
    let site = Site::new();
    let _operator = site.run();
    site.create(Value::Null);
    let (first, _) = site.expect_children();

    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
    site.create(Value::Null);
    assert_ne!(uid(&site.expect_children().0), uid(&first));
}
