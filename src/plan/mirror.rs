//! Fields that the API server copies into each other, so that an apply alone cannot change or remove them.
//!
//! A pod spec's `serviceAccountName` and its old name `serviceAccount` are such a pair. The server fills in whichever
//! is empty, and the new name wins. Nobody owns the copy, so it stays and brings a dropped value back.

use serde_json::Value as Json;

use crate::object::{Kind, json};

const NAME: &str = "serviceAccountName";
const OLD_NAME: &str = "serviceAccount";

/// Where a kind has a pod spec that the server treats as one.
fn pod_spec_path(kind: &Kind) -> Option<&'static [&'static str]> {
    match (kind.group(), kind.kind.as_str()) {
        ("", "Pod") => Some(&["spec"]),
        ("", "PodTemplate") => Some(&["template", "spec"]),
        ("", "ReplicationController")
        | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job") => Some(&["spec", "template", "spec"]),
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        _ => None,
    }
}

/// Adds to `body` what keeps the server's copy from undoing it. `ours` is the part of `live` that we gave.
pub fn override_copies(kind: &Kind, body: &mut Json, live: &Json, ours: &Json) {
    let Some(path) = pod_spec_path(kind) else { return };
    let current = json::text(&json::at(live, path)[NAME]);
    let rendered = json::at(body, path);
    if current.is_empty() || !rendered.is_object() || !json::text(&rendered[NAME]).is_empty() {
        return;
    }
    let wanted = json::text(&rendered[OLD_NAME]).to_owned();
    // Admission gives this one to a Pod that names none.
    if kind.is("", "Pod") && wanted.is_empty() && current == "default" {
        return;
    }
    let has_either = |spec: &Json| spec.get(NAME).is_some() || spec.get(OLD_NAME).is_some();
    let is_ours_to_set = has_either(rendered) || has_either(json::at(ours, path));
    if is_ours_to_set && wanted != current {
        let spec = json::slot(body, path);
        spec[NAME] = wanted.as_str().into();
        spec[OLD_NAME] = wanted.into();
    }
}
