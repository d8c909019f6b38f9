//! Holds the operator to what it promises about data.
//!
//! An object is watched over from a calm moment at which it exists, for as long as the model gives a reason for it to stay
//! without a break. So it does not matter which of the model's states the operator has seen, or how late.

use super::{Name, Objects, model::Model};
use crate::support::*;

pub const WANTED: &str = "an object that is still wanted keeps its UID";
pub const GENERATED: &str = "a generated value never changes";
pub const KEPT: &str = "a kept object is never deleted";
pub const SUCCEEDED: &str = "an object stays until its successor exists";

#[derive(Default)]
pub struct Oracle {
    /// Each as it was when the watch over it began.
    pub watched: Objects,
}

/// The invariant under which an object must stay, if there is one.
fn reason_to_stay(model: &Model, object: &Name) -> Option<&'static str> {
    if model.is_kept(object) {
        Some(KEPT)
    } else if model.has_no_successor(object) {
        Some(SUCCEEDED)
    } else if model.wanted().contains(object) {
        Some(WANTED)
    } else {
        None
    }
}

impl Oracle {
    pub fn watch_over(&mut self, model: &Model, live: Objects) {
        for (key, object) in live {
            if object["metadata"]["deletionTimestamp"].is_null() {
                self.watched.entry(key).or_insert(object);
            }
        }
        self.follow(model);
    }

    /// Lets go of what may now be deleted. It comes before the cluster or the files are changed to match the model.
    pub fn follow(&mut self, model: &Model) {
        self.watched.retain(|key, _| reason_to_stay(model, key).is_some());
    }

    /// Each broken invariant, with the object that shows it.
    pub fn violations(&self, model: &Model, live: &Objects) -> Vec<String> {
        let mut violations = Vec::new();
        for (key, before) in &self.watched {
            let (kind, name) = key;
            let invariant = reason_to_stay(model, key).unwrap();
            match live.get(key) {
                None => violations.push(format!("{invariant}: {kind} {name} is gone")),
                Some(now) if kind == "Secret" && now["data"]["password"] != before["data"]["password"] => {
                    violations.push(format!("{GENERATED}: {kind} {name} has another password, or none"));
                }
                Some(now) if uid(now) != uid(before) => violations.push(format!("{invariant}: {kind} {name} is new")),
                Some(now) if !now["metadata"]["deletionTimestamp"].is_null() => {
                    violations.push(format!("{invariant}: {kind} {name} is being deleted"));
                }
                Some(_) => {}
            }
        }
        violations
    }
}
