//! Sweeps up what a parent that is gone has left behind, where there is evidence. The rest are orphans.

use std::collections::HashSet;

use super::{Job, Leftovers, Report, unlisted};
use crate::{
    object::{Key, Object, marks::Sealed},
    plan::{
        State,
        deletion::{self, Case, Kept, Sheltered},
        leftovers::{Orphan, is_ownerless},
    },
    sync::{self, Halt, Memory},
};

/// `present` is the report on the parent that has the name now.
pub async fn sweep(job: Job<'_>, key: &Key, present: Option<&Report>, memory: &Memory) -> Leftovers {
    let mut leftovers = Leftovers::default();
    if present.is_some_and(|report| !report.has_leftovers) {
        return leftovers;
    }
    let family: Vec<Sealed> = job.cluster.sealed(key).into_iter().filter_map(Sealed::of).collect();
    let left = left_behind(job, key, present, &family);
    if left.is_empty() {
        return leftovers;
    }
    // The cache may only be behind, or the parent may belong to another operator's share.
    let namesake = match job.cluster.fetch(&job.rule.parent, key).await {
        Ok(namesake) => namesake,
        Err(error) => {
            return Leftovers {
                failure: Some(error),
                ..leftovers
            };
        }
    };
    if namesake.as_ref().map(Object::uid) != present.map(|report| report.parent.uid()) {
        return leftovers;
    }

    let sheltered = Sheltered::among(&family);
    let mut deletions = Vec::new();
    for Sealed { seal, object } in left {
        let policy = job.rule.child_of(seal).map(|child| &child.policy);
        let is_cleanup = policy.is_some_and(|policy| policy.cleanup.is_some());
        // A new parent of this name may yet take it back, and what has lost its owner was cut loose on purpose.
        let is_spoken_for = namesake.is_some() || !seal.still_binds(object);
        let was_seen_with_parent = !is_spoken_for && memory.was_seen_with_parent(object);
        let case = Case::LeftBehind {
            keep: policy.and_then(|policy| policy.keep),
            was_seen_with_parent,
            is_cleanup,
        };
        match deletion::decide(object, case, &sheltered) {
            Ok(deletion) => {
                leftovers.parent_uid = Some(seal.parent_uid.clone());
                deletions.push(deletion);
            }
            Err(Kept::NoEvidence) if namesake.is_some() => {
                leftovers.orphans.push(Orphan {
                    key: object.key(),
                    kept: Kept::NotTakenBack,
                });
            }
            Err(kept) => leftovers.orphans.push(Orphan {
                key: object.key(),
                kept,
            }),
        }
    }

    for deletion in deletions {
        if let Err(error) = unlisted::allows_deleting(job, deletion.object()) {
            leftovers.failure = Some(error);
            continue;
        }
        match sync::delete(job.cluster, deletion, &mut leftovers.deleted).await {
            Ok(_) => {}
            Err(Halt::Refused(error)) => leftovers.failure = Some(error),
            Err(_) => leftovers.is_unfinished = true,
        }
    }
    leftovers
}

fn left_behind<'f>(job: Job<'_>, key: &Key, present: Option<&Report>, family: &'f [Sealed]) -> Vec<&'f Sealed> {
    let children = present.iter().flat_map(|report| &report.children);
    let on_their_way = children.filter(|child| child.state != State::Conflict);
    let named: HashSet<&Key> = on_their_way.filter_map(|child| child.key.as_ref()).collect();
    let is_left = |sealed: &&Sealed| {
        let seal = &sealed.seal;
        let is_earlier = seal.parent == *key && present.is_none_or(|report| report.parent.uid() != seal.parent_uid);
        is_earlier && *seal.rule == *job.rule.name && is_ownerless(sealed) && !named.contains(&seal.object)
    };
    family.iter().filter(is_left).collect()
}
