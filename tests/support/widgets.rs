//! Small rules over a kind that takes any field.

use serde_json::{Value, json};

use super::{Doc, RulesDir};

pub const RULE_FILE: &str = "rules/r.yaml";

pub fn crd(kind: &str, has_status: bool) -> Value {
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
pub fn rule(name: &str, body: &str) -> String {
    let parent = "{apiVersion: test.example/v1, kind: Widget}";
    format!("apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: {name}}}\nparent: {parent}\n{body}\n")
}

pub fn directory(body: &str) -> RulesDir {
    RulesDir::new(&[(RULE_FILE, &rule("r", body))])
}

pub fn widget(name: &str, spec: impl Doc) -> Value {
    json!({"apiVersion": "test.example/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec.value()})
}
