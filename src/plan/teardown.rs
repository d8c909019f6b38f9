//! Which of a terminating parent's children go, and in what order.

use std::collections::HashSet;

use super::outcome::Outcome;
use crate::object::{
    Object,
    marks::{ORPHANING, Sealed},
};

/// Whether the parent is being deleted with `--cascade=orphan`. The garbage collector takes its `orphan` finalizer off
/// within moments, so every trace of it counts.
pub fn is_orphaning(parent: &Object, family: &[Sealed]) -> bool {
    let mut owned = family
        .iter()
        .filter(|sealed| sealed.seal.owner_uid.as_deref() == Some(parent.uid()))
        .peekable();
    let were_all_cut_loose = owned.peek().is_some() && owned.all(|sealed| !sealed.seal.still_binds(&sealed.object));
    parent.is_being_orphaned() || parent.annotation(ORPHANING).is_some() || were_all_cut_loose
}

/// Those of `ours` that go with the parent. What another child owns goes only with that child, which may have been cut
/// loose or be someone else's.
pub fn tied_to_parent<'a>(ours: &[&'a Sealed]) -> Vec<&'a Sealed> {
    let uids: HashSet<&str> = ours.iter().map(|sealed| sealed.object.uid()).collect();
    let is_tied = |sealed: &&Sealed| match &sealed.seal.owner_uid {
        Some(owner) => *owner == sealed.seal.parent_uid || uids.contains(owner.as_str()),
        None => true,
    };
    ours.iter().copied().filter(is_tied).collect()
}

/// The positions of the children that can go now, last first: no child that is still there needs them.
pub fn due(outcomes: &[Outcome<'_>]) -> Vec<usize> {
    let mut is_needed = vec![false; outcomes.len()];
    let mut due = Vec::new();
    for (at, outcome) in outcomes.iter().enumerate().rev() {
        if outcome.policy.cleanup.is_some() {
            continue;
        }
        if !is_needed[at] {
            due.push(at);
        }
        if is_needed[at] || !outcome.instances.is_empty() {
            for needed in &outcome.needs {
                is_needed[*needed] = true;
            }
        }
    }
    due
}
