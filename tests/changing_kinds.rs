//! Kinds that change: versions, renames, CEL rules, and the commands that go with them.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "changing_kinds/against.rs"]
mod against;
#[path = "changing_kinds/agreement.rs"]
mod agreement;
#[path = "changing_kinds/guide.rs"]
mod guide;
#[path = "changing_kinds/life_cycle.rs"]
mod life_cycle;
#[path = "changing_kinds/migrate.rs"]
mod migrate;
#[path = "changing_kinds/mistakes.rs"]
mod mistakes;
#[path = "changing_kinds/refusals.rs"]
mod refusals;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{widgets::RULE_FILE, *};

/// Each test that shares it has a kind of its own.
static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start(&[], &[]));

/// A rule for `KIND` in `KIND.example/VERSION`. `schema` starts at line 8.
fn rule(kind: &str, version: &str, schema: &str, body: &str) -> String {
    let schema: String = schema.lines().map(|line| format!("    {line}\n")).collect();
    let api_version = api_version(kind, version);
    format!(
        "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: r}}\n\
         parent:\n  apiVersion: {api_version}\n  kind: {kind}\n  schema:\n{schema}{body}\n"
    )
}

fn directory(kind: &str, version: &str, schema: &str, body: &str) -> RulesDir {
    RulesDir::new(&[(RULE_FILE, &rule(kind, version, schema, body))])
}

fn api_version(kind: &str, version: &str) -> String {
    format!("{}.example/{version}", kind.to_lowercase())
}

fn parent(kind: &str, version: &str, name: &str, spec: impl Doc) -> Value {
    json!({"apiVersion": api_version(kind, version), "kind": kind, "metadata": {"name": name}, "spec": spec.value()})
}

fn parent_path(t: &Test, kind: &str, version: &str, name: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    format!(
        "/apis/{}/namespaces/{}/{plural}/{name}",
        api_version(kind, version),
        t.namespace
    )
}

fn crd_of(directory: &RulesDir) -> Value {
    directory.run(&["crds", "-o", "json"]).json()["items"][0].take()
}

/// Applies the directory's CRD as kubectl would, and waits until each of its versions is served.
fn install(t: &Test, directory: &RulesDir) {
    let crd = crd_of(directory);
    t.plane.install_crd(&crd);
    for version in crd["spec"]["versions"].as_array().unwrap() {
        let [group, plural] = [&crd["spec"]["group"], &crd["spec"]["names"]["plural"]].map(|it| it.as_str().unwrap());
        let path = format!("/apis/{group}/{}/{plural}?limit=1", name_of(version));
        t.eventually("the version is served", || t.plane.request("GET", &path, None).is_ok());
    }
}

fn name_of(version: &Value) -> &str {
    version["name"].as_str().unwrap()
}

fn live_crd(t: &Test, kind: &str) -> Value {
    let lower = kind.to_lowercase();
    t.get("CustomResourceDefinition", &format!("{lower}s.{lower}.example"))
}
