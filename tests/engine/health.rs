//! A parent says when it will not become ready, and why.

use crate::{support::*, *};

const WEB: &str = r#"
conditions: {Ready: auto}
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        progressDeadlineSeconds: 1
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: web}]}
status: {state: "{{ outcome.web.state }}", problem: "{{ problem | default('none') }}"}"#;

const POD: &str = "apiVersion: v1, kind: Pod, update: never, inline: 'spec: {containers: [{name: a, image: a}]}'";

#[track_caller]
fn wait_ready(t: &Test, kind: &str, reason: &str, message: &str) -> Value {
    t.wait_until(kind, "w", |parent| {
        let ready = condition(parent, "Ready");
        ready["reason"] == reason && ready["message"].as_str().unwrap().contains(message)
    })
}

#[test]
fn a_deployment_that_a_quota_holds_past_its_deadline_is_an_error_with_that_cause() {
    let t = Plane::start(&[crd("Widget", true)], &["deployment", "replicaset"])
        .with_node()
        .test();
    t.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}");
    t.patch_status("ResourceQuota", "none", "{hard: {pods: '0'}, used: {pods: '0'}}");
    let dir = directory(WEB);
    let operator = t.run_dir(&dir, &["--listen", "127.0.0.1:0"]);
    t.create(widget("w", "{}"));
    let parent = wait_ready(&t, "Widget", "Failed", "exceeded quota");
    assert_match(&parent, "status: {state: pending, problem: none}");
    t.wait_event(&parent, "has passed its progress deadline");
    t.eventually("it counts as an error", || {
        operator
            .metrics()
            .contains(r#"operule_parents{rule="r",state="error"} 1"#)
    });
    let explained = t.operule(&["explain", "widget/w", "--dir", dir.path()]);
    assert_eq!(explained.code, 1);
    assert_has(&explained.stdout, &["exceeded quota"]);
    t.operule(&["diff", "--dir", dir.path()]).success();

    t.delete("ResourceQuota", "none");
    wait_ready(&t, "Widget", "Ready", "");
}

#[test]
fn a_stall_is_passed_up_through_children_that_are_parents() {
    PLANE.install_crd(crd("Cell", true));
    let t = PLANE.test();
    let dir = directory(
        "conditions: {Ready: auto}\nchildren: {cell: {apiVersion: test.example/v1, kind: Cell, inline: '{}'}}",
    );
    let inner = rule(
        "inner",
        &format!("conditions: {{Ready: auto}}\nchildren: {{run: {{{POD}}}}}"),
    );
    dir.write("rules/inner.yaml", &inner.replace("Widget", "Cell"));
    let _operator = t.run_dir(&dir, &[]);
    t.create(widget("w", "{}"));
    t.wait("Pod", "w");
    wait_ready(&t, "Widget", "Progressing", "waiting for run");
    t.patch_status("Pod", "w", "{phase: Failed, message: evicted}");
    wait_ready(
        &t,
        "Widget",
        "Failed",
        "cell: Cell w has an error: run: Pod w failed: evicted",
    );
}

#[test]
fn failed_and_ready_replace_the_default_judgement() {
    let children = format!(
        "children:\n  a: {{{POD}, name: a, failed: \"live.status.message == 'bad'\"}}\n  b: {{{POD}, name: b, after: [a]}}"
    );
    let (t, _dir, _operator) = start(&format!(
        "conditions: {{Ready: auto}}\n{children}\nstatus: {{a: '{{{{ outcome.a.state }}}}'}}"
    ));
    t.create(widget("w", "{}"));
    t.wait("Pod", "a");
    t.patch_status("Pod", "a", "{message: bad}");
    assert_match(&wait_ready(&t, "Widget", "Failed", "`failed`"), "status: {a: failed}");
    t.patch_status("Pod", "a", "{phase: Succeeded, message: good}");
    t.wait("Pod", "b");
}

#[test]
fn a_patch_that_fails_reaches_problem_and_ready_and_its_event_is_renewed() {
    let t = PLANE.test();
    let dir = directory(
        "conditions: {Ready: auto}\npatches: {tag: {target: parent, merge: {metadata: {labels: {tag: '{{ spec.tag }}'}}}}}\n\
         status: {problem: '{{ problem | default(none) }}'}",
    );
    let _operator = t.run_dir(&dir, &["--event-renewal", "1s"]);
    t.create(widget("w", "{tag: not a label}"));
    let parent = wait_ready(&t, "Widget", "PatchFailed", "the patch `tag`");
    assert_has(parent["status"]["problem"].as_str().unwrap(), &["the patch `tag`"]);

    // As when it expires.
    t.delete("Event", name(&t.wait_event(&parent, "PatchFailed")));
    t.wait_event(&parent, "PatchFailed");
    t.patch("Widget", "w", "spec: {tag: good}");
    wait_ready(&t, "Widget", "Ready", "");
    t.assert_silent_since(t.settle());
}

#[test]
fn the_event_of_a_problem_that_needs_no_retry_is_renewed_too() {
    let t = PLANE.test();
    let dir = directory("validate: [{test: 'false', message: never}]");
    let operator = t.run_dir(&dir, &["--event-renewal", "1s"]);
    let parent = t.create(widget("w", "{}"));
    t.delete("Event", name(&t.wait_event(&parent, "never")));
    t.wait_event(&parent, "never");
    assert_eq!(operator.log().matches("never").count(), 1);
}

#[test]
fn a_paused_parent_says_so_and_keeps_the_rest_of_its_status() {
    let (t, _dir, _operator) = start("conditions: {Ready: auto}\nstatus: {size: '{{ spec.size }}'}");
    t.create(widget("w", "{size: 1}"));
    wait_ready(&t, "Widget", "Ready", "");
    t.patch(
        "Widget",
        "w",
        "{metadata: {annotations: {operule.dev/paused: 'true'}}, spec: {size: 2}}",
    );
    let paused = wait_ready(&t, "Widget", "Paused", "operule.dev/paused");
    assert_match(
        &paused,
        "status: {size: 1, observedGeneration: 1, conditions: [{status: Unknown}]}",
    );
    t.assert_silent_since(t.settle());
    t.patch("Widget", "w", "metadata: {annotations: {operule.dev/paused: null}}");
    assert_match(&wait_ready(&t, "Widget", "Ready", ""), "status: {size: 2}");
}

#[test]
fn a_warning_of_the_api_server_is_logged_once() {
    let pod = POD.replace(
        "containers:",
        "nodeSelector: {beta.kubernetes.io/os: linux}, containers:",
    );
    let (t, _dir, operator) = start(&format!("children: {{a: {{{pod}}}}}"));
    for name in ["a", "b"] {
        t.create(widget(name, "{}"));
        t.wait("Pod", name);
    }
    operator.wait_log("deprecated since v1.14");
    assert_eq!(operator.log().matches("the API server warns").count(), 1);
}
