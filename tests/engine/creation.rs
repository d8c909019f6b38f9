//! A child that a POST made is kept just as one that an apply made.

use crate::{support::*, *};

const DEPLOYMENT: &str = r#"
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        selector: {matchLabels: {app: a}}
        template:
          metadata: {labels: {app: a}}
          spec:
            automountServiceAccountToken: {{ spec.token | optional }}
            hostNetwork: {{ spec.host | optional }}
            containers: [{{ merge({"name": "c", "image": "a:1"}, spec.container | default({})) }}]
status: {seen: "{{ meta.generation }}", web: "{{ outcome.web.state }}"}"#;

/// Gives the Widget a new container, and returns the Deployment afterwards.
fn edit(t: &Test, name: &str, container: Value) -> Value {
    let edited = t.json_patch(
        "Widget",
        name,
        json!([{"op": "add", "path": "/spec/container", "value": container}]),
    );
    t.wait_match(
        "Widget",
        name,
        json!({"status": {"seen": edited["metadata"]["generation"]}}),
    );
    t.get("Deployment", name)
}

fn verbs_on_deployments(t: &Test, since: Mark) -> Vec<String> {
    t.settle();
    t.writes_since(since)
        .into_iter()
        .filter(|write| write.resource == "deployments")
        .map(|write| write.verb)
        .collect()
}

#[test]
fn a_new_value_costs_one_write_also_after_a_restart_and_a_dropped_field_goes() {
    let (t, _dir, mut operator) = start(DEPLOYMENT);
    t.create(widget("w", "container: {image: 'a:1', workingDir: /a}"));
    t.wait_match("Widget", "w", "status: {seen: 1}");
    edit(&t, "w", json!({"image": "a:2", "workingDir": "/a"}));
    assert_eq!(verbs_on_deployments(&t, Mark::START), ["create", "patch"]);
    let settled = t.mark();
    operator.restart();
    t.assert_silent_since(settled);
    edit(&t, "w", json!({"image": "a:3", "workingDir": "/a"}));
    assert_eq!(verbs_on_deployments(&t, settled), ["patch"]);
    let dropped = edit(&t, "w", json!({"image": "a:3"}));
    assert_match(&dropped, "spec: {template: {spec: {containers: [{workingDir: null}]}}}");
}

fn random_container(rng: &mut fastrand::Rng) -> Value {
    let mut names = ["A", "B", "C"];
    rng.shuffle(&mut names);
    let env = |name: &&str| match rng.u8(..4) {
        0 => json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        value => json!({"name": name, "value": value.to_string()}),
    };
    let env: Vec<Value> = names[..2].iter().map(env).collect();
    let mut container =
        json!({"image": format!("a:{}", rng.u8(..2)), "env": env, "ports": [{"containerPort": rng.u8(80..82)}]});
    if rng.u8(..4) == 0 {
        container["workingDir"] = "/a".into();
    }
    container
}

#[test]
fn any_series_of_edits_ends_as_a_fresh_child_would_be() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    for seed in 0..25 {
        let (mut rng, [edited, fresh]) = (
            fastrand::Rng::with_seed(seed),
            ["e", "f"].map(|name| format!("{name}{seed}")),
        );
        let mut container = random_container(&mut rng);
        t.create(widget(&edited, json!({"container": container})));
        t.wait_match("Widget", &edited, "status: {seen: 1}");
        for _ in 0..rng.u8(1..4) {
            let (other, field) = (
                random_container(&mut rng),
                ["image", "env", "ports", "workingDir"][rng.usize(..4)],
            );
            container[field] = other[field].clone();
            container.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            edit(&t, &edited, container.clone());
        }
        t.create(widget(&fresh, json!({"container": container})));
        assert_eq!(
            t.get("Deployment", &edited)["spec"],
            t.wait("Deployment", &fresh)["spec"],
            "seed {seed}"
        );
    }
}

#[test]
fn a_rendered_false_is_no_drift_where_the_server_drops_it_and_is_repaired_where_it_counts() {
    let (t, _dir, mut operator) = start(DEPLOYMENT);
    t.create(widget("w", "{token: false, host: false}"));
    t.wait_match("Widget", "w", "status: {seen: 1}");
    let settled = t.settle();
    operator.restart();
    t.assert_silent_since(settled);
    t.patch(
        "Deployment",
        "w",
        "spec: {template: {spec: {automountServiceAccountToken: null}}}",
    );
    t.wait_match(
        "Deployment",
        "w",
        "spec: {template: {spec: {automountServiceAccountToken: false}}}",
    );
}

#[test]
fn a_taken_name_is_a_conflict_even_where_a_post_would_be_refused_first() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    t.create(widget("model", "{}"));
    let spec = t.wait("Deployment", "model")["spec"].clone();
    let stranger =
        t.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "w"}, "spec": spec}));
    for name in ["w", "free"] {
        t.create(widget(name, "container: {name: Not_A_Name}"));
    }
    t.wait_match("Widget", "w", "status: {web: conflict}");
    t.wait_match("Widget", "free", "status: {web: failed}");
    assert_untouched(&t, &stranger);
}

#[test]
fn an_owner_or_a_finalizer_that_leaves_the_rule_goes() {
    let rule = r#"
children:
  first: {apiVersion: v1, kind: ServiceAccount, inline: "{}"}
  owned: {apiVersion: v1, kind: ConfigMap, owner: first, inline: "data: {a: b}"}
  held: {apiVersion: v1, kind: Secret, inline: "metadata: {finalizers: [test.example/hold]}"}"#;
    let (t, dir, _operator) = start(rule);
    t.create(widget("w", "{}"));
    t.wait_match(
        "ConfigMap",
        "w",
        "metadata: {ownerReferences: [{kind: ServiceAccount}]}",
    );
    t.wait("Secret", "w");
    dir.edit(RULE_FILE, "owner: first, ", "");
    t.wait_match("ConfigMap", "w", "metadata: {ownerReferences: [{kind: Widget}]}");
    dir.edit(RULE_FILE, "finalizers: [test.example/hold]", "");
    t.wait_match("Secret", "w", "metadata: {finalizers: null}");
}

/// Admission fills in the `resources` of a Pod that has none, and its creator owns that map.
#[test]
fn what_the_server_filled_in_outlasts_a_drop_and_a_takeover() {
    for update in ["apply", "recreate"] {
        let rule = r#"
children:
  pod:
    apiVersion: v1
    kind: Pod
    update: POLICY
    inline: |
      metadata: {labels: {{ spec.labels | optional }} }
      spec: {dnsPolicy: {{ spec.dns | optional }}, containers: [{name: c, image: a}]}"#;
        let (t, dir) = (PLANE.test(), directory(&rule.replace("POLICY", update)));
        let limits = "{limits: [{type: Container, default: {cpu: 1}}]}";
        t.create(format!(
            "{{apiVersion: v1, kind: LimitRange, metadata: {{name: l}}, spec: {limits}}}"
        ));
        let (theirs, _) = (
            t.create(widget("theirs", "labels: {a: b}")),
            t.create(widget("ours", "labels: {a: b}")),
        );
        let owner = json!({"apiVersion": "test.example/v1", "kind": "Widget", "name": "theirs", "uid": uid(&theirs)});
        let (metadata, spec) = (
            json!({"name": "theirs", "ownerReferences": [owner]}),
            "containers: [{name: c, image: a}]",
        );
        let adopted = t.create_as(
            "go",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": yaml(spec)}),
        );
        let _operator = t.run_dir(&dir, &[]);
        for pod in [adopted, t.wait("Pod", "ours")] {
            assert_match(&pod, "spec: {containers: [{resources: {limits: {cpu: '1'}}}]}");
            t.wait_match("Pod", name(&pod), "metadata: {labels: {a: b}}");
            t.patch(
                "Widget",
                name(&pod),
                "spec: {dns: ClusterFirst, labels: {a: null, c: d}}",
            );
            let now = t.wait_match("Pod", name(&pod), "metadata: {labels: {a: null, c: d}}");
            assert_eq!((uid(&now), &now["spec"]), (uid(&pod), &pod["spec"]), "{update}");
        }
    }
}

#[test]
fn a_default_stays_when_what_it_came_from_changes() {
    let (t, _dir, _operator) = start(DEPLOYMENT);
    t.create(widget("w", "container: {image: 'a:latest', workingDir: /a}"));
    t.wait_match("Widget", "w", "status: {seen: 1}");
    let edited = edit(&t, "w", json!({"image": "a:1"}));
    assert_match(
        &edited,
        "spec: {template: {spec: {containers: [{imagePullPolicy: Always, workingDir: null}]}}}",
    );
}

#[test]
fn diff_foresees_that_a_dropped_field_goes() {
    let (t, dir, mut operator) = start(
        r#"
children:
  page: {apiVersion: v1, kind: ConfigMap, inline: "data: {kept: a, dropped: b}"}
  pod: {apiVersion: v1, kind: Pod, update: recreate, inline: "spec: {containers: [{name: c, image: a, workingDir: /a}]}"}"#,
    );
    t.create(widget("w", "{}"));
    t.wait("Pod", "w");
    operator.terminate();
    dir.edit(RULE_FILE, ", dropped: b", "");
    dir.edit(RULE_FILE, ", workingDir: /a", "");
    let stdout = t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace]).stdout;
    assert!(
        stdout.contains("-  dropped: b") && stdout.contains("1 Pod would be recreated"),
        "{stdout}"
    );
}

#[test]
fn the_key_of_a_removed_generator_goes_with_the_next_update() {
    let (t, dir, operator) = start(
        r#"children: {key: {apiVersion: v1, kind: Secret, generate: [{hook: password}], inline: "stringData: {v: {{ spec.v }} }"}}"#,
    );
    t.create(widget("w", "v: a"));
    t.wait("Secret", "w");
    dir.edit(RULE_FILE, "generate: [{hook: password}], ", "");
    operator.wait_log_count("rule running", 2);
    t.patch("Widget", "w", "spec: {v: b}");
    t.wait_match("Secret", "w", "data: {v: Yg==, password: null}");
}

#[test]
fn parents_that_wait_for_keys_hold_up_no_other() {
    const KEYS: usize = 40;
    let rule = r#"
children:
  key: {apiVersion: v1, kind: Secret, when: spec.tls, generate: [{hook: self-signed-tls, commonName: a}]}
  page: {apiVersion: v1, kind: ConfigMap, after: [key], inline: "{}"}"#;
    let (t, dir) = (PLANE.test(), directory(rule));
    (0..KEYS).for_each(|number| drop(t.create(widget(&format!("a{number}"), "tls: true"))));
    t.create(widget("z", "tls: false"));
    let _operator = t.run_dir(&dir, &["--workers", "8"]);
    t.eventually("all have their ConfigMap", || {
        t.list("ConfigMap").len() > KEYS && t.list("Secret").len() == KEYS
    });
    let writes = t.writes_since(Mark::START);
    let earlier = writes
        .iter()
        .take_while(|write| write.name != "z")
        .filter(|write| write.resource == "secrets");
    assert!(earlier.count() < KEYS / 2, "{writes:#?}");
}

#[test]
fn the_zeros_that_a_post_records_are_posted_and_then_kept() {
    let (t, _dir, mut operator) = start(
        r#"
let:
  pod:
    metadata: {labels: {app: a}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: false, runAsUser: 0, runAsGroup: 0}
      containers:
        - name: c
          image: a
          securityContext: {allowPrivilegeEscalation: false, privileged: false, readOnlyRootFilesystem: false}
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: "spec: {replicas: 0, selector: {matchLabels: {app: a} }, template: {{ pod }} }"
  job:
    apiVersion: batch/v1
    kind: Job
    inline: "spec: {backoffLimit: 0, suspend: false, template: {{ merge(pod, {'spec': {'restartPolicy': 'Never'}}) }} }"
  service:
    apiVersion: v1
    kind: Service
    inline: "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}""#,
    );
    t.create(widget("w", "{}"));
    t.wait("Service", "w");
    t.settle();
    operator.restart();
    t.settle();
    let writes = t
        .writes_since(Mark::START)
        .into_iter()
        .filter(|write| write.name == "w");
    assert_eq!(Vec::from_iter(writes.map(|write| write.verb)), ["create"; 3]);

    t.patch(
        "Deployment",
        "w",
        "spec: {template: {spec: {enableServiceLinks: null}}}",
    );
    t.wait_match(
        "Deployment",
        "w",
        "spec: {template: {spec: {enableServiceLinks: false}}}",
    );
}
