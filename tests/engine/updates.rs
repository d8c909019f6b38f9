//! The update policies, and drift.

use crate::{support::*, *};

const DEPLOYMENT: &str = r#"
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    createOnly: [$.spec.replicas]
    inline: |
      spec:
        replicas: 3
        strategy: {{ spec.strategy | optional }}
        selector: {matchLabels: {app: {{ spec.app | default("a") }} }}
        template:
          metadata: {labels: {app: {{ spec.app | default("a") }} }}
          spec: {containers: [{name: c, image: {{ spec.image }}, env: {{ spec.env | optional }} }]}
  other: {apiVersion: v1, kind: ConfigMap, inline: "data: {image: {{ spec.image }} }"}
status: {web: "{{ outcome.web }}"}"#;

fn pod_rule(update: &str) -> String {
    format!(
        r#"
children:
  pod:
    apiVersion: v1
    kind: Pod
    update: {update}
    inline: |
      metadata: {{labels: {{{{ spec.labels | optional }}}} }}
      spec:
        tolerations: [{{key: k, operator: Exists}}]
        containers:
          - name: c
            image: {{{{ spec.image }}}}
            env: [{{name: A, value: ""}}]
            resources: {{limits: {{cpu: 1000m, memory: 1024Mi}}}}
status: {{pod: "{{{{ outcome.pod.state }}}}"}}"#
    )
}

#[test]
fn what_the_server_normalises_is_not_drift_under_any_policy() {
    for update in ["apply", "recreate", "never"] {
        let (t, _dir, mut operator) = start(&pod_rule(update));
        t.create(widget("w", "image: a"));
        let (pod, settled) = (t.wait("Pod", "w"), t.settle());
        operator.restart();
        t.assert_silent_since(settled);
        assert_untouched(&t, &pod);
    }
}

#[test]
fn recreate_replaces_only_for_a_change_that_the_server_would_take() {
    let (t, _dir, _operator) = start(&pod_rule("recreate"));
    t.create(widget("w", "{image: a, labels: {k: v}}"));
    let pod = t.wait("Pod", "w");
    t.patch("Widget", "w", "spec: {labels: {k: null, l: v}}");
    assert_eq!(
        uid(&t.wait_match("Pod", "w", "metadata: {labels: {k: null, l: v}}")),
        uid(&pod)
    );
    t.patch("Widget", "w", "spec: {image: ''}");
    t.wait_match("Widget", "w", "status: {pod: failed}");
    assert_no_delete(&t);
    t.patch("Widget", "w", "spec: {image: b}");
    assert_match(&t.wait_replaced(&pod), "spec: {containers: [{image: b}]}");
}

#[test]
fn a_change_of_policy_restarts_nothing() {
    let (t, dir, operator) = start(&pod_rule("apply"));
    t.create(widget("w", "image: a"));
    let pod = t.wait("Pod", "w");
    for (loads, update) in [(2, "recreate"), (3, "never"), (4, "recreate")] {
        dir.write(RULE_FILE, &rule("r", &pod_rule(update)));
        operator.wait_log_count("rule running", loads);
        t.settle();
    }
    assert_eq!(t.get("Pod", "w")["spec"], pod["spec"]);
    assert!(
        !t.logs().contains("deleted")
            && t.get("Pod", "w")["metadata"]["annotations"]["operule.dev/hash"]
                .to_string()
                .contains('.')
    );
}

#[test]
fn drift_is_undone_while_additions_and_create_only_fields_stay() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    let container = |fields: &str| format!("spec: {{template: {{spec: {{containers: [{{{fields}}}]}}}}}}");
    t.create(widget("w", "{image: a, env: [{name: A, value: a}]}"));
    t.wait("Deployment", "w");
    t.patch("Widget", "w", "spec: {image: b}");
    assert_match(
        &t.wait_match("Deployment", "w", container("image: b")),
        "spec: {replicas: 3}",
    );
    t.patch(
        "Deployment",
        "w",
        "{metadata: {labels: {theirs: x}}, spec: {replicas: 7}}",
    );
    t.json_patch(
        "Deployment",
        "w",
        "[{op: replace, path: /spec/template/spec/containers/0/image, value: z}]",
    );
    t.wait_match("Deployment", "w", container("image: b"));
    t.json_patch(
        "Deployment",
        "w",
        "[{op: remove, path: /spec/template/spec/containers/0/env}]",
    );
    t.wait_match("Deployment", "w", container("env: [{name: A}]"));
    t.patch("Widget", "w", "spec: {env: null}");
    assert_match(
        &t.wait_match("Deployment", "w", container("env: null")),
        "{metadata: {labels: {theirs: x}}, spec: {replicas: 7}}",
    );
}

#[test]
fn a_defaulted_sibling_does_not_block_a_change_for_ever() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    t.create(widget("w", "image: a"));
    t.wait_match("Deployment", "w", "spec: {strategy: {type: RollingUpdate}}");
    t.patch("Widget", "w", "spec: {strategy: {type: Recreate}}");
    t.wait_match(
        "Deployment",
        "w",
        "spec: {strategy: {type: Recreate, rollingUpdate: null}}",
    );
    t.patch("Widget", "w", "spec: {strategy: null}");
    t.wait_match("Deployment", "w", "spec: {strategy: {type: RollingUpdate}}");
    t.settle();
    t.assert_silent();
}

#[test]
fn an_immutable_field_fails_with_a_hint_and_the_other_children_go_on() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    t.create(widget("w", "image: a"));
    let deployment = t.wait("Deployment", "w");
    t.patch("Widget", "w", "spec: {app: b, image: b}");
    let message = t.wait_match("Widget", "w", "status: {web: {state: failed}}")["status"]["web"]["message"].to_string();
    assert!(
        message.contains("spec.selector") && message.contains("update: recreate"),
        "{message}"
    );
    t.wait_match("ConfigMap", "w", "data: {image: b}");
    let now = t.get("Deployment", "w");
    assert_eq!((uid(&now), &now["spec"]), (uid(&deployment), &deployment["spec"]));
}

#[test]
fn a_fight_is_slowed_and_reported_and_ends_in_our_render() {
    let (t, _dir, _operator) =
        start("children: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {k: {{ spec.v }} }'}}");
    let parent = t.create(widget("w", "v: ours"));
    t.wait("ConfigMap", "w");
    let mark = t.mark();
    t.eventually("the fight is reported", || {
        t.apply_as(
            "rival",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: w}, data: {k: theirs}}",
        );
        t.events(&parent)
            .iter()
            .any(|event| event["message"].to_string().contains("by rival"))
    });
    assert!(t.writes_since(mark).len() < 40);
    t.wait_match("ConfigMap", "w", "data: {k: ours}");
}

#[test]
fn recreate_goes_ahead_under_a_full_quota_only_if_the_successor_would_fit() {
    let (t, _dir, _operator) = start(&pod_rule("recreate").replace("1000m", "{{ spec.cpu }}"));
    t.create(widget("w", "{image: a, cpu: '1'}"));
    let pod = t.wait("Pod", "w");
    t.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: '1'}}}");
    t.patch_status("ResourceQuota", "q", "{hard: {cpu: '1'}, used: {cpu: '1'}}");
    let probe = json!({"metadata": {"name": "p"}, "spec": {"containers": pod["spec"]["containers"]}});
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", t.namespace);
    t.eventually("the quota holds", || {
        PLANE
            .request("POST", &path, Some(("application/json", &probe)))
            .is_err()
    });
    t.patch("Widget", "w", "spec: {cpu: '2'}");
    t.wait_match("Widget", "w", "status: {pod: failed}");
    assert_no_delete(&t);
    t.patch("Widget", "w", "spec: {cpu: 500m}");
    t.wait_gone("Pod", "w");
}
