//! The engine's features and promises, on a real API server, with small rules over a kind that takes any field.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "engine/children.rs"]
mod children;
#[path = "engine/commands.rs"]
mod commands;
#[path = "engine/creation.rs"]
mod creation;
#[path = "engine/deletion.rs"]
mod deletion;
#[path = "engine/inputs.rs"]
mod inputs;
#[path = "engine/ownership.rs"]
mod ownership;
#[path = "engine/reload.rs"]
mod reload;
#[path = "engine/status.rs"]
mod status;
#[path = "engine/updates.rs"]
mod updates;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{Doc, Operator, Plane, RulesDir, Test};

static PLANE: LazyLock<Plane> =
    LazyLock::new(|| Plane::start(&[crd("Widget", true)], &["garbagecollector", "namespace"]));

const RULE_FILE: &str = "rules/r.yaml";

fn crd(kind: &str, has_status: bool) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.test.example")},
        "spec": {"group": "test.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "subresources": if has_status { json!({"status": {}}) } else { json!({}) },
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    })
}

/// A rule on Widgets.
fn rule(name: &str, body: &str) -> String {
    let parent = "{apiVersion: test.example/v1, kind: Widget}";
    format!("apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: {name}}}\nparent: {parent}\n{body}\n")
}

fn directory(body: &str) -> RulesDir {
    RulesDir::new(&[(RULE_FILE, &rule("r", body))])
}

/// Runs the rule `r` in a namespace of its own.
fn start(body: &str) -> (Test, RulesDir, Operator) {
    let (test, directory) = (PLANE.test(), directory(body));
    let operator = test.run_dir(&directory, &["--prune-delay", "2s"]);
    (test, directory, operator)
}

fn widget(name: &str, spec: impl Doc) -> Value {
    json!({"apiVersion": "test.example/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec.value()})
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"by": "stranger"}})
}

#[track_caller]
fn assert_untouched(test: &Test, object: &Value) {
    assert_eq!(test.get(object["kind"].as_str().unwrap(), support::name(object)), *object);
}

#[track_caller]
fn assert_no_delete(test: &Test) {
    let deletes: Vec<_> =
        test.writes_since(support::Mark::START).into_iter().filter(|write| write.verb == "delete").collect();
    assert!(deletes.is_empty(), "{deletes:#?}");
}
