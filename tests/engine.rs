//! The engine's features and promises, on a real API server, with small rules over a kind that takes any field.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "engine/children.rs"]
mod children;
#[path = "engine/commands.rs"]
mod commands;
#[path = "engine/creation.rs"]
mod creation;
#[path = "engine/defaults.rs"]
mod defaults;
#[path = "engine/deletion.rs"]
mod deletion;
#[path = "engine/diff.rs"]
mod diff;
#[path = "engine/drift.rs"]
mod drift;
#[path = "engine/each.rs"]
mod each;
#[path = "engine/endings.rs"]
mod endings;
#[path = "engine/files.rs"]
mod files;
#[path = "engine/health.rs"]
mod health;
#[path = "engine/inputs.rs"]
mod inputs;
#[path = "engine/keeping.rs"]
mod keeping;
#[path = "engine/nulls.rs"]
mod nulls;
#[path = "engine/objects.rs"]
mod objects;
#[path = "engine/once.rs"]
mod once;
#[path = "engine/ownership.rs"]
mod ownership;
#[path = "engine/polls.rs"]
mod polls;
#[path = "engine/reload.rs"]
mod reload;
#[path = "engine/restore.rs"]
mod restore;
#[path = "engine/revisions.rs"]
mod revisions;
#[path = "engine/selector.rs"]
mod selector;
#[path = "engine/skipping.rs"]
mod skipping;
#[path = "engine/status.rs"]
mod status;
#[path = "engine/successors.rs"]
mod successors;
#[path = "engine/updates.rs"]
mod updates;
#[path = "engine/values.rs"]
mod values;
#[path = "engine/wide.rs"]
mod wide;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{
    Operator, Plane, RulesDir, Test,
    widgets::{RULE_FILE, crd, directory, rule, widget},
};

static PLANE: LazyLock<Plane> =
    LazyLock::new(|| Plane::start(&[crd("Widget", true)], &["garbagecollector", "namespace"]));

/// Runs the rule `r` in a namespace of its own.
fn start(body: &str) -> (Test, RulesDir, Operator) {
    let (test, directory) = (PLANE.test(), directory(body));
    let operator = test.run_dir(&directory, &["--prune-delay", "2s"]);
    (test, directory, operator)
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"by": "stranger"}})
}

#[track_caller]
fn assert_untouched(test: &Test, object: &Value) {
    assert_eq!(
        test.get(object["kind"].as_str().unwrap(), support::name(object)),
        *object
    );
}

#[track_caller]
fn assert_no_delete(test: &Test) {
    let deletes: Vec<_> = test
        .writes_since(support::Mark::START)
        .into_iter()
        .filter(|write| write.verb == "delete")
        .collect();
    assert!(deletes.is_empty(), "{deletes:#?}");
}
