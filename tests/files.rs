//! Files as people save them, the stated limits, the secrecy of Secret data, and the formats stored in clusters.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "files/canary.rs"]
mod canary;
#[path = "files/forms.rs"]
mod forms;
#[cfg(target_os = "linux")]
#[path = "files/growth.rs"]
mod growth;
#[path = "files/limits.rs"]
mod limits;
#[path = "files/pinned.rs"]
mod pinned;
#[path = "files/scalars.rs"]
mod scalars;
#[path = "files/upgrade.rs"]
mod upgrade;

use std::{process::Command, sync::LazyLock};

use serde_json::{Value, json};
use support::{
    Doc, Plane, RulesDir, operule_command,
    widgets::{self, RULE_FILE, widget},
    yaml,
};

static PLANE: LazyLock<Plane> = LazyLock::new(start_plane);

fn start_plane() -> Plane {
    Plane::start(&[yaml(CRD)], &[])
}

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example}
spec:
  group: test.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";
const TEMPLATE_FILE: &str = "templates/t.yaml.j2";
const INPUT_FILE: &str = "in.yaml";
const ONE_CHILD: &str = "children: {a: {apiVersion: test.example/v1, kind: Part, template: t.yaml.j2}}";

/// The rule `r`, on Widgets.
fn rule(body: &str) -> String {
    widgets::rule("r", body)
}

/// A rule, its one template and one parent.
fn directory(body: &str, template: &str, spec: impl Doc) -> RulesDir {
    let input = widget("w", spec).to_string();
    RulesDir::new(&[
        (RULE_FILE, &rule(body)),
        (TEMPLATE_FILE, template),
        (INPUT_FILE, &input),
    ])
}

/// Renders the directory's input file.
fn render(directory: &RulesDir) -> Command {
    let mut command = operule_command();
    command
        .current_dir(directory.path())
        .args(["render", "-o", "json", "-f", INPUT_FILE]);
    command
}
