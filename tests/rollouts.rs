//! Stored revisions and staged rollouts, on a real API server.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "rollouts/commands.rs"]
mod commands;
#[path = "rollouts/data.rs"]
mod data;
#[path = "rollouts/guide.rs"]
mod guide;
#[path = "rollouts/selector.rs"]
mod selector;
#[path = "rollouts/steps.rs"]
mod steps;
#[path = "rollouts/stored.rs"]
mod stored;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{
    Operator, Plane,
    fleet::{Fleet, fleet_rule},
    widgets::{RULE_FILE, crd, rule, widget},
};

static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    Plane::start(
        &[crd("Widget", true), crd("Cell", true)],
        &["garbagecollector", "pvc-protection"],
    )
});

const CANARY_FIRST: &str = "{steps: [{selector: {ring: canary}}], maxUnavailable: 1}";

/// Ready parents of these names, at the edition `one`.
fn start(names: &[&str], policy: &str, more: &str) -> (Fleet, Operator) {
    let fleet = Fleet::new(PLANE.test(), names, policy, more);
    let operator = fleet
        .t
        .run(&[&fleet.flags()[..], &["--listen", "127.0.0.1:0"]].concat());
    fleet.wait_all_ready();
    (fleet, operator)
}
