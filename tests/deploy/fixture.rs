//! A shared control plane, and a small rule for it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::pods::Installed;
use crate::support::{Options, Plane, RulesDir, Test, operule};

pub const RULE: &str = "\
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: note}
parent:
  apiVersion: example.com/v1
  kind: Note
  schema:
    spec: {text: string | required=true}
params:
  prefix: {default: ''}
children:
  page: {apiVersion: v1, kind: ConfigMap, template: note/page.yaml.j2}
";

/// A second rule for Notes.
pub const ACCOUNT_RULE: &str = "\
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: account}
parent: {apiVersion: example.com/v1, kind: Note}
children:
  account: {apiVersion: v1, kind: ServiceAccount, inline: '{}'}
";

pub const PAGE: &str = "templates/note/page.yaml.j2";

pub static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    let manifests = operule(&["manifests", "--image=a", "-o=json", "--dir", notes().path()]).json();
    strict_plane(&[manifests["items"][1].clone()], &["garbagecollector"])
});

pub fn strict_plane(crds: &[Value], controllers: &[&str]) -> Plane {
    let admission_plugins = vec!["OwnerReferencesPermissionEnforcement".to_owned()];
    Plane::start_with(
        Options {
            admission_plugins,
            ..Options::default()
        },
        crds,
        controllers,
    )
}

pub fn notes() -> RulesDir {
    RulesDir::new(&[
        ("rules/note.yaml", RULE),
        (PAGE, "data: {text: '{{ params.prefix }}{{ spec.text }}'}"),
    ])
}

pub fn note(name: &str, text: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Note", "metadata": {"name": name}, "spec": {"text": text}})
}

#[track_caller]
pub fn wait_page(t: &Test, name: &str, text: &str) -> Value {
    t.wait_match("ConfigMap", name, json!({"data": {"text": text}}))
}

/// Deploys `rules` for the test's namespace, from another one.
pub fn install(t: &Test, rules: &RulesDir, flags: &[&str]) -> Installed {
    let home = format!("{}-operator", t.namespace);
    let own = [
        "--dir",
        rules.path(),
        "--no-crds",
        "--namespace",
        &home,
        "--watch-namespace",
        &t.namespace,
    ];
    Installed::new(t, &[&own, flags].concat())
}
