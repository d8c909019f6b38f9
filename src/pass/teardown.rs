//! Sees a terminating parent off: its clean-ups run, its children go, dependents first, and then the finalizer.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    Halt, Pass,
    children::{Instance, Turn},
    converge::{SKIPPED, Target},
};
use crate::{
    cluster::{Change, Write},
    object::{
        Object, json,
        marks::{self, Keep, MANAGER},
    },
    plan::{State, decide, desire},
    rule::Child,
};

/// On a parent whose children are to stay, for a pass that comes after a crash.
const ORPHANING: &str = "operule.dev/orphaning";

impl<'a> Pass<'a> {
    pub(super) async fn tear_down(&mut self) -> Result<(), Halt> {
        if !self.parent.finalizers().any(|name| self.is_our_finalizer(name)) {
            return self.skip("it is being deleted");
        }
        if self.is_orphaning() {
            return self.cut_loose().await;
        }
        self.read_inputs(false).await;
        // Otherwise deleting a parent would reach what `when` and `validate` keep its author from.
        let refusal = self.failed_test().map(|failure| self.clean(&failure.unwrap_or_else(|error| error.to_string())));
        self.may_adopt = refusal.is_none() && self.rule.when.is_none_or(|when| self.scope.is_true(when) == Ok(true));
        let mut is_cleaning = false;
        for child in &self.rule.children {
            let turn = match child.policy.cleanup {
                Some(_) => self.clean_up(child, refusal.as_deref(), &mut is_cleaning).await,
                None => self.find_remaining(child).await,
            };
            self.end_turn(turn);
        }
        if is_cleaning || !self.delete_remaining().await {
            return self.conclude().await;
        }
        if self.cluster.has_unseen_children(&self.parent).await? {
            self.report.retry = true;
            return Ok(());
        }
        self.remove_finalizers(Self::is_our_finalizer).await?;
        self.report.again = false;
        Ok(())
    }

    /// The garbage collector takes its `orphan` finalizer off within moments, so every trace of it counts.
    fn is_orphaning(&self) -> bool {
        let mut owned =
            self.sealed.iter().filter(|(seal, _)| seal.owner_uid.as_deref() == Some(self.parent.uid())).peekable();
        self.parent.is_being_orphaned()
            || self.cluster.was_being_orphaned(&self.parent)
            || self.parent.annotation(ORPHANING).is_some()
            || (owned.peek().is_some() && owned.all(|(seal, object)| !seal.still_binds(object)))
    }

    /// `--cascade=orphan` keeps every child, also those that the garbage collector does not know of.
    async fn cut_loose(&mut self) -> Result<(), Halt> {
        if self.parent.annotation(ORPHANING).is_none() {
            // Without a version, so that the garbage collector's own write cannot hold it up.
            let note = json!({"metadata": {"uid": self.parent.uid(), "annotations": {ORPHANING: "true"}}});
            let noted = self.update(&self.parent.clone(), Change::Merge(note)).await?;
            self.set_parent(noted);
        }
        for (_, object) in self.sealed.clone().iter().filter(|(seal, _)| *seal.rule == *self.rule.name) {
            let mut patch = marks::unmark();
            json::merge_patch(&mut patch["metadata"], &decide::guard(object)["metadata"]);
            self.update(object, Change::Merge(patch)).await?;
        }
        self.remove_finalizers(Self::is_our_finalizer).await
    }

    async fn clean_up(&mut self, child: &'a Child, refusal: Option<&str>, is_cleaning: &mut bool) -> Turn {
        let deadline = self
            .parent
            .deleted_at()
            .zip(child.policy.cleanup)
            .and_then(|(start, timeout)| start.checked_add(timeout).ok());
        let Some(deadline) = deadline.filter(|deadline| *deadline > self.now) else {
            return Turn {
                instances: vec![Instance::new(None, (State::Held, "its time is up".to_owned()))],
                is_open: true,
            };
        };
        // Once it has begun, the tests may fail only because of what has since been deleted.
        let mut turn = self.take_turn(child, refusal.filter(|_| self.sealed_as(child).next().is_none())).await;
        // Its name may have come from a child that has since been deleted.
        if !turn.knows_all_names() && self.sealed_as(child).next().is_some() {
            turn.instances.clear();
            for live in self.sealed_as(child).cloned().collect::<Vec<_>>() {
                let target = Target { child, key: live.key(), scope: self.scope.clone(), owner: None };
                let outcome = self.readiness(&target, &live).await.unwrap_or_else(|halt| self.stop(halt, false));
                turn.instances.push(Instance { live: Some(live), ..Instance::new(Some(target.key), outcome) });
            }
        }
        if turn.state() < State::Pending && self.is_in_terminating_namespace(child, &turn).await {
            turn.instances = vec![Instance::new(None, (State::Held, SKIPPED.to_owned()))];
        }
        if !turn.state().is_done() {
            *is_cleaning = true;
            self.wake_at(deadline);
        }
        turn
    }

    /// For a clean-up that does not get as far as a create, since what it is made from went with the namespace.
    async fn is_in_terminating_namespace(&self, child: &Child, turn: &Turn) -> bool {
        let named = turn.worst().and_then(|worst| worst.key.clone());
        let key = named.unwrap_or_else(|| child.kind.key(self.parent.namespace(), self.parent.name()));
        let change = Change::Post(desire::identity(&child.kind, &key));
        let tried =
            self.cluster.write(Write { kind: &child.kind, key: &key, change, manager: MANAGER, dry_run: true }).await;
        tried.is_err_and(|error| error.is_namespace_terminating())
    }

    /// The child's objects that must go: those that are sealed, and a predecessor's at its names, if those are known.
    async fn find_remaining(&mut self, child: &'a Child) -> Turn {
        let mut turn = Turn { instances: Vec::new(), is_open: true };
        if child.policy.keep == Some(Keep::Always) {
            return turn;
        }
        let sealed = self.sealed.iter().filter(|(seal, object)| seal.id == child.id && self.must_go(seal, object));
        let mut remaining: Vec<Object> = sealed.map(|(_, object)| object.clone()).collect();
        let owner = child.owner.and_then(|at| self.turns[at].live().cloned());
        let ours: BTreeSet<_> = self
            .sealed
            .iter()
            .filter(|(seal, _)| *seal.rule == *self.rule.name)
            .map(|(seal, _)| seal.object.clone())
            .collect();
        for (key, scope) in self.name_all(child).await.into_iter().flatten().filter(|(key, _)| !ours.contains(key)) {
            let target = Target { child, key, scope, owner: owner.as_ref() };
            match self.find_unmarked(&target).await {
                Ok(found) => remaining.extend(found),
                Err(Halt::Refused(error)) if !error.is_not_installed() => {
                    turn.instances.push(Instance::new(Some(target.key), self.stop(error.into(), false)));
                }
                Err(_) => {}
            }
        }
        remaining.extend(self.superseded(child, true).await);
        remaining.sort_by_key(Object::key);
        remaining.dedup_by_key(|object| object.key());
        let to_delete = |live: Object| Instance {
            is_ours: true,
            live: Some(live.clone()),
            ..Instance::new(Some(live.key()), (State::Pending, "being deleted".to_owned()))
        };
        turn.instances.extend(remaining.into_iter().map(to_delete));
        turn
    }

    async fn find_unmarked(&self, target: &Target<'_>) -> Result<Option<Object>, Halt> {
        let Some(live) = self.cluster.read(&target.child.kind, &target.key).await? else { return Ok(None) };
        Ok(self.foreign_because(target, &live).await?.is_none().then_some(live))
    }

    fn must_go(&self, seal: &marks::Seal, object: &Object) -> bool {
        // What another child owns goes only with that child, which may have been cut loose.
        let owner = seal.owner_uid.as_ref().filter(|uid| **uid != seal.parent_uid);
        let owner_goes = owner
            .is_none_or(|uid| self.sealed.iter().any(|(seal, owner)| owner.uid() == uid && self.holds(seal, owner)));
        self.holds(seal, object) && seal.keep != Some(Keep::Always) && owner_goes
    }

    /// True if nothing is left.
    async fn delete_remaining(&mut self) -> bool {
        let children = &self.rule.children;
        let departed = self
            .sealed
            .iter()
            .filter(|(seal, object)| !children.iter().any(|child| child.id == seal.id) && self.must_go(seal, object));
        let mut due: Vec<Object> = departed.map(|(_, object)| object.clone()).collect();
        let (mut is_needed, mut is_empty) = (vec![false; children.len()], due.is_empty());
        for (at, (child, turn)) in
            children.iter().zip(&self.turns).enumerate().rev().filter(|(_, (child, _))| child.policy.cleanup.is_none())
        {
            if !is_needed[at] {
                due.extend(turn.instances.iter().filter_map(|instance| instance.live.clone()));
            }
            if is_needed[at] || !turn.instances.is_empty() {
                child.needs().for_each(|needed| is_needed[needed] = true);
            }
            is_empty &= turn.instances.is_empty();
        }
        for object in due.iter().filter(|object| !object.is_terminating()) {
            match self.delete(object, true).await {
                Ok(_) | Err(Halt::Stale) => self.report.again = true,
                Err(halt) => {
                    let message = format!("cannot delete {}: {}", object.key(), self.stop(halt, false).1);
                    self.raise("Failed", message);
                }
            }
        }
        is_empty
    }
}
