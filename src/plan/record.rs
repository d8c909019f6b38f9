//! What a parent remembers of a child whose objects cannot show it: which `once` objects have run, and where a chart's
//! releases stand. It is stored in an annotation of the parent, so its form never changes.
//!
//! **Guarantee.** Every token is tied to the parent's namespace and name, so a record that is copied to another parent
//! says nothing there. One that comes back with a restore still holds.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{
    release::Progress,
    runs::{Run, Runs},
};
use crate::object::{Object, json};

const DOMAIN: &str = ".record.operule.dev/";

pub fn annotation(rule: &str, child: &str) -> String {
    format!("{rule}{DOMAIN}{child}")
}

pub fn is_annotation(name: &str) -> bool {
    name.contains(DOMAIN)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub runs: Runs,
    /// By the token of the release's namespace and name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub releases: BTreeMap<String, Progress>,
}

impl Record {
    pub fn of(parent: &Object, annotation: &str) -> Self {
        Self::read(parent.annotation(annotation))
    }

    /// One that cannot be read is empty.
    pub fn read(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Takes the `wanted` runs that have finished from the parent's other records, so that a child which is renamed, or
    /// whose rule is, does not run again.
    pub fn inherit(&mut self, wanted: &HashSet<String>, parent: &Object, own: &str) {
        let names = json::entries(&parent["metadata"]["annotations"]).map(|(name, _)| name);
        for other in names.filter(|name| is_annotation(name) && *name != own) {
            let theirs = Self::of(parent, other).runs;
            for token in wanted {
                if let (None, Some(run @ (Run::Ready | Run::Failed))) = (self.runs.get(token), theirs.get(token)) {
                    self.runs.set(token, run);
                }
            }
        }
    }

    /// The merge patch that stores it.
    pub fn patch(&self, annotation: &str) -> Json {
        let text = if *self == Self::default() {
            None
        } else {
            serde_json::to_string(self).ok()
        };
        json!({"metadata": {"annotations": {annotation: text}}})
    }
}
