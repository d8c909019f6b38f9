//! Other projects' kinds: `schemas/`, `served`, kinds that cannot be listed, and conditions on a hand-written CRD.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "other_kinds/conditions.rs"]
mod conditions;
#[path = "other_kinds/newer.rs"]
mod newer;
#[path = "other_kinds/offline.rs"]
mod offline;
#[path = "other_kinds/schemas.rs"]
mod schemas;
#[path = "other_kinds/served.rs"]
mod served;
#[path = "other_kinds/unlisted.rs"]
mod unlisted;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{
    widgets::{RULE_FILE, crd, directory, widget},
    *,
};

/// It has no garbage collector, which a broken API would stop.
static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start(&[crd("Widget", true)], &[]));

/// A kind that takes any field, alone in the group `KIND.example`.
fn foreign_crd(kind: &str) -> Value {
    let mut crd = crd(kind, true);
    let lower = kind.to_lowercase();
    crd["metadata"]["name"] = format!("{lower}s.{lower}.example").into();
    crd["spec"]["group"] = format!("{lower}.example").into();
    crd
}

#[track_caller]
fn wait_not_ready(t: &Test, name: &str, cause: &str) {
    t.wait_until("Widget", name, |parent| {
        let ready = condition(parent, "Ready");
        ready["status"] == "False" && ready["message"].as_str().unwrap().contains(cause)
    });
}

#[track_caller]
fn wait_ready(t: &Test, name: &str) {
    t.wait_condition("Widget", name, "{type: Ready, status: 'True'}");
}

/// The same test, whose operators have only the rights that [`allow`] gives.
fn without_rights(t: &Test) -> Test {
    let mut limited = t.clone();
    limited.kubeconfig = t
        .plane
        .sandbox()
        .kubeconfig_as(&t.namespace, &[], &t.namespace)
        .unwrap();
    t.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": t.namespace},
        "roleRef": {"kind": "ClusterRole", "name": t.namespace},
        "subjects": [{"kind": "User", "name": t.namespace}],
    }));
    limited
}

/// Every verb on these groups and on no others.
fn allow(t: &Test, groups: &[&str]) {
    t.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": t.namespace},
        "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}],
    }));
}
