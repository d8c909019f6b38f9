//! The annotation on a parent that has been moved. It is stored in clusters, so its form never changes.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::object::Object;

/// Followed by the rule's name.
const PREFIX: &str = "rollout.operule.dev/";

/// It counts only during the rollout that it names, and only for a revision of that rollout, so it is never removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub rollout: u64,
    pub revision: String,
    /// A parent that was not ready before says nothing about the revision.
    pub was_ready: bool,
}

pub fn is_mark(annotation: &str) -> bool {
    annotation.starts_with(PREFIX)
}

impl Mark {
    pub fn of(parent: &Object, rule: &str) -> Option<Self> {
        serde_json::from_str(parent.annotation(&format!("{PREFIX}{rule}"))?).ok()
    }

    /// The merge patch that puts it on a parent.
    pub fn patch(&self, rule: &str) -> Json {
        json!({"metadata": {"annotations": {format!("{PREFIX}{rule}"): json!(self).to_string()}}})
    }
}
