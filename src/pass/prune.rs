//! Deletes the children that are no longer wanted. When in doubt, they stay.

use std::collections::HashSet;

use super::{Halt, Mode, Pass, children::Turn, converge::Target};
use crate::{
    cluster::{self, Change, Cluster, Write},
    object::{
        Key, Object,
        marks::{Keep, MANAGER, Seal},
    },
    plan::{State, decide},
    rule::{Child, Rule},
};

impl Pass<'_> {
    pub(super) async fn prune(&mut self) {
        let ours = self.sealed.iter().filter(|(seal, object)| self.holds(seal, object));
        let mut candidates: Vec<(String, Option<Keep>, Object)> =
            ours.map(|(seal, object)| (seal.id.clone(), seal.keep, object.clone())).collect();
        for (child, turn) in self.rule.children.iter().zip(&self.turns) {
            // With no successor, `adopt` is not enough: only what names us as its owner goes.
            let has_successor = turn.instances.iter().any(|instance| instance.live.is_some());
            candidates.extend(
                self.superseded(child, has_successor).await.into_iter().map(|object| (child.id.clone(), None, object)),
            );
        }
        let claimed: HashSet<Key> =
            self.turns.iter().flat_map(|turn| &turn.instances).filter_map(|instance| instance.key.clone()).collect();
        for (id, keep, object) in candidates {
            let key = object.key();
            if claimed.contains(&key) || object.is_terminating() || !self.may_prune(&id, keep, &key) {
                continue;
            }
            let has_departed = !self.rule.children.iter().any(|child| child.id == id && key.is_of(&child.kind));
            let options = self.options;
            if self.holds_deletion(if has_departed {
                options.hold_departed_until
            } else {
                options.hold_deletions_until
            }) {
                self.report.notes.push(format!("{key} is to be deleted once the prune delay is over"));
                continue;
            }
            match self.delete(&object, false).await {
                Ok(_) => {}
                Err(Halt::Stale) => self.report.again = true,
                Err(halt) => {
                    let message = format!("cannot delete {key}: {}", self.stop(halt, false).1);
                    self.raise("Failed", message);
                }
            }
        }
    }

    /// The unmarked objects of the child's `supersedes` input that it could adopt.
    pub(super) async fn superseded(&self, child: &Child, uses_adopt: bool) -> Vec<Object> {
        let objects =
            child.supersedes.and_then(|at| self.input_objects.get(&at)).filter(|_| self.options.mode != Mode::Render);
        let (owner, mut found) = (child.owner.and_then(|at| self.turns[at].live()), Vec::new());
        for object in objects.into_iter().flatten().filter(|object| Seal::of(object).is_none()) {
            let target = Target { child, key: object.key(), scope: self.scope.clone(), owner };
            let is_owned = owner.into_iter().chain([&self.parent]).any(|owner| object.is_owned_by(owner.uid()));
            if (uses_adopt || is_owned) && matches!(self.foreign_because(&target, object).await, Ok(None)) {
                found.push(object.clone());
            }
        }
        found
    }

    /// Whether this rule's seal is still the last word on `object`.
    pub(super) fn holds(&self, seal: &Seal, object: &Object) -> bool {
        *seal.rule == *self.rule.name && is_still_bound(seal, object)
    }

    fn may_prune(&self, id: &str, keep: Option<Keep>, key: &Key) -> bool {
        let turns = || self.rule.children.iter().zip(&self.turns);
        // A child of this kind whose name is unknown may be this very object, unless it waits with objects of its own.
        let may_be_it = |(child, turn): (&Child, &Turn)| {
            let has_its_own = !turn.is_open && self.sealed.iter().any(|(seal, _)| seal.id == child.id);
            key.is_of(&child.kind) && !turn.knows_all_names() && !has_its_own
        };
        if turns().any(may_be_it) {
            return false;
        }
        let Some((at, (child, turn))) = turns().enumerate().find(|(_, (child, _))| child.id == id) else {
            return keep.is_none() && self.turns.iter().all(|turn| is_written(turn) && turn.is_open);
        };
        if child.policy.keep.is_some() || !turn.is_open || !turn.knows_all_names() {
            return false;
        }
        let is_renamed = child.each.is_none() && !turn.instances.is_empty();
        let mut followers = turns().filter(|(other, _)| other.needs().any(|needed| needed == at));
        !is_renamed || (is_written(turn) && turn.live().is_some() && followers.all(|(_, turn)| is_written(turn)))
    }
}

fn is_written(turn: &Turn) -> bool {
    let is_there = |live: &Option<Object>| live.as_ref().is_some_and(|live| !live.is_terminating());
    turn.instances
        .iter()
        .all(|instance| instance.state.is_done() || (instance.state == State::Pending && is_there(&instance.live)))
}

/// False once the object was cut loose from its owner, or another controller has taken it.
fn is_still_bound(seal: &Seal, object: &Object) -> bool {
    let is_ours =
        |uid: &serde_json::Value| *uid == *seal.parent_uid || seal.owner_uid.as_ref().is_some_and(|owner| uid == owner);
    seal.still_binds(object)
        && object.owners().iter().all(|owner| owner["controller"] != true || is_ours(&owner["uid"]))
}

/// Deletes what garbage collection cannot reach and a parent of this name, now gone, left behind. `current` is the UID
/// of the parent that has the name now. Returns what was deleted.
pub async fn sweep(
    rule: &Rule,
    parent: &Key,
    current: Option<&str>,
    cluster: &dyn Cluster,
) -> cluster::Result<Vec<Key>> {
    let adopts =
        |seal: &Seal| rule.children.iter().any(|child| child.adopt.is_some() && seal.object.is_of(&child.kind));
    let is_left_behind = |(seal, object): &(Seal, Object)| {
        let keeps = seal.keep == Some(Keep::Always)
            || rule.children.iter().any(|child| child.id == seal.id && child.policy.keep == Some(Keep::Always));
        let is_earlier = seal.parent == *parent && Some(seal.parent_uid.as_str()) != current;
        // A parent that was restored or made again may still get round to adopting it.
        let may_be_adopted = current.is_some() && adopts(seal);
        is_earlier
            && !may_be_adopted
            && *seal.rule == *rule.name
            && seal.owner_uid.is_none()
            && !keeps
            && !object.is_terminating()
            && is_still_bound(seal, object)
    };
    let sealed = cluster.sealed(parent).into_iter().filter_map(|object| Some((Seal::of(&object)?, object)));
    let (left, mut deleted) = (sealed.filter(is_left_behind).collect::<Vec<_>>(), Vec::new());
    if left.is_empty() {
        return Ok(deleted);
    }
    // The cache may only be behind, or the parent may belong to another operator's share.
    let live = cluster.fetch(&rule.parent, parent).await?;
    for (seal, object) in
        left.iter().filter(|(seal, _)| live.as_ref().is_none_or(|live| live.uid() != seal.parent_uid && !adopts(seal)))
    {
        let change = Change::Delete { guard: decide::guard(object), foreground: false };
        cluster
            .write(Write { kind: &object.kind(), key: &seal.object, change, manager: MANAGER, dry_run: false })
            .await?;
        deleted.push(seal.object.clone());
    }
    Ok(deleted)
}
