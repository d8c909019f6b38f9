//! The runs of objects that are made only once, and the tokens that name them. Both are stored, so neither changes.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::object::{canonical, json};

const TOKEN_DIGITS: usize = 16;
/// How many finished runs of a child are remembered beside those of its present objects.
const EARLIER_RUNS: usize = 32;

/// A short name for these facts, which is the same in every release.
pub fn token(facts: &Json) -> String {
    json::sha256(canonical::text(facts).as_bytes())[..TOKEN_DIGITS].to_owned()
}

/// The objects that were made once, each by its token. The oldest is first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(indexmap::IndexMap<String, Run>);

/// How far an object had got when it was last seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Run {
    Started,
    Ready,
    Failed,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, token: &str) -> Option<Run> {
        self.0.get(token).copied()
    }

    pub fn set(&mut self, token: &str, run: Run) {
        self.0.insert(token.to_owned(), run);
    }

    pub fn forget(&mut self, token: &str) {
        self.0.shift_remove(token);
    }

    /// Keeps the `present` runs, and the latest of the others that have finished.
    pub fn trim(&mut self, present: &HashSet<String>) {
        self.0
            .retain(|token, run| present.contains(token) || *run != Run::Started);
        let earlier = self.0.keys().filter(|token| !present.contains(*token)).count();
        let mut excess = earlier.saturating_sub(EARLIER_RUNS);
        self.0.retain(|token, _| {
            if excess == 0 || present.contains(token) {
                return true;
            }
            excess -= 1;
            false
        });
    }
}
