//! Helm charts as children, with the real Helm and a real API server.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "charts/bad.rs"]
mod bad;
#[path = "charts/commands.rs"]
mod commands;
#[path = "charts/hooks.rs"]
mod hooks;
#[path = "charts/lifecycle.rs"]
mod lifecycle;
#[path = "charts/takeover.rs"]
mod takeover;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{
    Mark, Operator, Plane, RulesDir, Test, assert_has, condition,
    helm::{Ending, HELM},
    uid,
    widgets::{RULE_FILE, crd, directory, rule, widget},
};

static PLANE: LazyLock<Plane> =
    LazyLock::new(|| Plane::start(&[crd("Widget", true)], &["garbagecollector", "namespace"]));

const RULE: &str = r#"
conditions: {Ready: auto}
children:
  app:
    chart: app
    values: "{{ spec }}"
    ready: true
    kinds: [apps/v1/Deployment, batch/v1/Job, v1/ConfigMap, v1/Secret, v1/Service, v1/ServiceAccount, test.example/v1/Gadget]"#;

const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";
const VALUES: &str = "image: one\nservice: true\nlimits: {cpu: 1000m, memory: 1Gi}\n";
const APP_FILE: &str = "charts/app/templates/app.yaml";
const APP: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    chart: repeated
    chart: app-{{ .Chart.Version }}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
    spec:
      containers:
        - name: main
          image: {{ .Values.image }}
          env: [{name: A, value: a}, {name: B, value: b}]
          resources: {limits: {{ toJson .Values.limits }} }
{{- if .Values.service }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec: {ports: [{port: 80}]}
{{- end }}
"#;

/// The chart `app`, with these further templates, under this body of the rule `r`.
fn chart_directory(body: &str, templates: &[(&str, &str)]) -> RulesDir {
    LazyLock::force(&HELM);
    let dir = directory(body);
    dir.write("charts/app/Chart.yaml", CHART);
    dir.write("charts/app/values.yaml", VALUES);
    dir.write(APP_FILE, APP);
    for (name, text) in templates {
        dir.write(&format!("charts/app/templates/{name}"), text);
    }
    dir
}

fn run(t: &Test, dir: &RulesDir) -> Operator {
    t.run_dir(dir, &["--prune-delay", "0s", "--listen", "127.0.0.1:0"])
}

fn start(body: &str, templates: &[(&str, &str)]) -> (Test, RulesDir, Operator) {
    let t = PLANE.test();
    let dir = chart_directory(body, templates);
    let operator = run(&t, &dir);
    (t, dir, operator)
}

/// Since the operator was last started.
fn helm_runs(operator: &Operator) -> usize {
    let metrics = operator.metrics();
    let count = metrics
        .lines()
        .find_map(|line| line.strip_prefix("operule_helm_runs_total "));
    count.unwrap().parse().unwrap()
}

/// For the parent's present spec.
#[track_caller]
fn wait_ready(t: &Test, name: &str) -> Value {
    t.wait_until("Widget", name, |parent| {
        let ready = condition(parent, "Ready");
        ready["status"] == "True" && ready["observedGeneration"] == parent["metadata"]["generation"]
    })
}

/// Returns the whole message.
#[track_caller]
fn wait_problem(t: &Test, name: &str, reason: &str, part: &str) -> String {
    let message = |parent: &Value| condition(parent, "Ready")["message"].as_str().unwrap_or("").to_owned();
    message(&t.wait_until("Widget", name, |parent| {
        condition(parent, "Ready")["reason"] == reason && message(parent).contains(part)
    }))
}

fn image_of(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]["image"]
}

/// What the operator has created and deleted, in order, as `+jobs/a` and `-jobs/a`.
fn births_and_deaths(t: &Test, since: Mark) -> Vec<String> {
    let mut writes = t.writes_since(since);
    writes.retain(|write| write.resource != "events" && !write.uri.contains("dryRun"));
    writes.retain(|write| !write.name.starts_with("operule-ledger"));
    let told = writes
        .iter()
        .filter_map(|write| match (write.verb.as_str(), write.code) {
            ("delete", 200 | 202) => Some(format!("-{}/{}", write.resource, write.name)),
            (_, 201) => Some(format!("+{}/{}", write.resource, write.name)),
            _ => None,
        });
    told.collect()
}
