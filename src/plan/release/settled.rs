//! Proves that a release needs nothing, without a render.
//!
//! **Guarantee.** The proof fails once anything has changed that Helm is given, or any field that we own, or who owns it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    object::{Object, fields},
    plan::{managers, runs::token},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    /// The token of all that the objects were made from.
    inputs: String,
    /// A token of each object as it was then.
    objects: Vec<String>,
    /// A token of the UID of each object that a hook has left. Those may go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    leftovers: Vec<String>,
}

fn state_token(live: &Object) -> String {
    let ours = managers::our_set(live).unwrap_or_default();
    token(&json!([live.uid(), *ours, fields::extract(live, &ours)]))
}

fn uid_token(live: &Object) -> String {
    token(&live.uid().into())
}

impl Settled {
    pub fn new(inputs: &str, objects: &[&Object], leftovers: &[&Object]) -> Self {
        Self {
            inputs: inputs.to_owned(),
            objects: objects.iter().copied().map(state_token).collect(),
            leftovers: leftovers.iter().copied().map(uid_token).collect(),
        }
    }

    /// The release's objects and its hooks' leftovers among `existing`, if it is still settled.
    pub fn recognise<'a>(&self, inputs: &str, existing: &'a [Object]) -> Option<(Vec<&'a Object>, Vec<&'a Object>)> {
        if self.inputs != inputs {
            return None;
        }
        let living = existing.iter().filter(|live| !live.is_terminating());
        let by_state: HashMap<String, &Object> = living.clone().map(|live| (state_token(live), live)).collect();
        let objects = self.objects.iter().map(|token| by_state.get(token).copied());
        let leftovers = living.filter(|live| self.leftovers.contains(&uid_token(live)));
        Some((objects.collect::<Option<_>>()?, leftovers.collect()))
    }
}
