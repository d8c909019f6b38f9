//! The promises under faults: a bad network, a meddling webhook, crashes, scale and chance.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod support;

#[path = "faults/cache.rs"]
mod cache;
#[path = "faults/crashes.rs"]
mod crashes;
#[path = "faults/evidence.rs"]
mod evidence;
#[path = "faults/network.rs"]
mod network;
#[path = "faults/proxy.rs"]
mod proxy;
#[path = "faults/restore.rs"]
mod restore;
#[path = "faults/rollouts.rs"]
mod rollouts;
#[path = "faults/scale.rs"]
mod scale;
#[path = "faults/soak.rs"]
mod soak;
#[path = "faults/stale_lists.rs"]
mod stale_lists;
#[path = "faults/stalls.rs"]
mod stalls;
#[path = "faults/usage.rs"]
mod usage;
#[path = "faults/webhook.rs"]
mod webhook;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{
    Doc, Plane,
    widgets::{RULE_FILE, crd, directory, rule, widget},
};
use tokio::runtime::Runtime;

static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    let bundles = ["lemming", "virtualdc", "appworkload", "minicluster"];
    let crds = bundles
        .iter()
        .flat_map(|bundle| support::read_yaml(format!("crds/{bundle}.yaml")));
    Plane::start(
        &crds.chain([crd("Widget", true)]).collect::<Vec<_>>(),
        &["garbagecollector"],
    )
});

/// Runs the proxies and webhooks.
static SERVERS: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An object of a core kind, with the fields of `body`.
fn object(kind: &str, name: &str, body: impl Doc) -> Value {
    let mut object = body.value();
    (object["apiVersion"], object["kind"]) = ("v1".into(), kind.into());
    object["metadata"]["name"] = name.into();
    object
}
