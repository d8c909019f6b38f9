//! Writes to the parent's metadata, and a rule's `patches`.

use serde_json::{Value as Json, json};

use super::{
    Halt, Writer, guarded,
    memory::{Content, Destination},
};
use crate::{
    cluster::Change,
    object::{
        Object, json,
        marks::{self, MANAGER, ORIGINAL, ORPHANING},
    },
    plan::{loops, record::Record, restore, rollout::Mark, versions},
};

/// What came of a patch.
#[derive(PartialEq)]
pub enum Patched {
    Sent,
    NotNeeded,
}

impl Writer<'_> {
    /// Not as `operule`, whose applies would remove these fields if this parent is another rule's child.
    async fn merge_into_parent(&mut self, patch: Json) -> Result<(), Halt> {
        let parent = self.parent.clone();
        self.parent = self
            .update(&marks::rule_manager(self.rule), &parent, guarded(&parent, patch))
            .await?;
        Ok(())
    }

    /// A child may lose its owner to `--cascade=orphan`, or gain a new parent, before the parent's watch tells of the
    /// deletion. To give it the old owner would have it collected, so the API server is asked first.
    pub async fn confirm_parent(&self) -> Result<(), Halt> {
        let parent = &self.parent;
        let is_same =
            |current: Object| current.uid() == parent.uid() && current.is_terminating() == parent.is_terminating();
        let current = self.cluster.fetch(&parent.kind(), &parent.key()).await?;
        if current.is_some_and(is_same) {
            Ok(())
        } else {
            Err(Halt::Stale)
        }
    }

    /// Moves the parent's field managers off these versions: see [`versions`].
    pub async fn leave_versions(&mut self, former: &[String]) -> Result<(), Halt> {
        match versions::move_managers(&self.parent, |version| former.iter().any(|it| it == version)) {
            Some(patch) => self.merge_into_parent(patch).await,
            None => Ok(()),
        }
    }

    pub async fn add_finalizer(&mut self, name: &str) -> Result<(), Halt> {
        if self.parent.finalizers().any(|given| given == name) {
            return Ok(());
        }
        let finalizers: Json = self.parent.finalizers().chain([name]).collect();
        self.merge_into_parent(json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    pub async fn remove_finalizers(&mut self, names: &[String]) -> Result<(), Halt> {
        let is_removed = |given: &str| names.iter().any(|name| name == given);
        if !self.parent.finalizers().any(is_removed) {
            return Ok(());
        }
        let finalizers: Json = self.parent.finalizers().filter(|given| !is_removed(given)).collect();
        self.merge_into_parent(json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    pub async fn mark_as_moved(&mut self, mark: &Mark) -> Result<(), Halt> {
        if Mark::of(&self.parent, self.rule).as_ref() == Some(mark) {
            return Ok(());
        }
        self.merge_into_parent(mark.patch(self.rule)).await
    }

    pub async fn keep_record(&mut self, annotation: &str, record: &Record) -> Result<(), Halt> {
        if Record::of(&self.parent, annotation) == *record {
            return Ok(());
        }
        self.merge_into_parent(record.patch(annotation)).await
    }

    pub async fn note_orphaning(&mut self) -> Result<(), Halt> {
        let parent = self.parent.clone();
        if parent.annotation(ORPHANING).is_none() {
            // Without a version, so that the garbage collector's own write cannot hold it up.
            let note = json!({"metadata": {"uid": parent.uid(), "annotations": {ORPHANING: "true"}}});
            self.parent = self.update(MANAGER, &parent, Change::Merge(note)).await?;
        }
        Ok(())
    }

    pub async fn note_served(&mut self) -> Result<(), Halt> {
        let note = json!({"metadata": {"annotations": {marks::SERVED_BY: self.rule}}});
        self.merge_into_parent(note).await
    }

    /// Comes before the parent gets a child that holds data: see [`restore`].
    pub(super) async fn note_original(&mut self) -> Result<(), Halt> {
        if self.restore_wait.is_zero() || restore::original_uid(&self.parent).is_some() {
            return Ok(());
        }
        let note = json!({"metadata": {"annotations": {ORIGINAL: restore::note(&self.parent)}}});
        match self.merge_into_parent(note).await {
            // A policy that forbids the note must not keep the parent from its children.
            Err(Halt::Refused(refusal)) if matches!(refusal.code, 400 | 403 | 422) => Ok(()),
            noted => noted,
        }
    }

    /// Sends the rule's patch `id` to an input, if it would change something.
    pub async fn patch_input(&mut self, id: &str, live: &Object, merge: &Json) -> Result<Patched, Halt> {
        if !self.needs_patch(id, live, merge)? {
            return Ok(Patched::NotNeeded);
        }
        self.send_patch(id, live, merge).await?;
        Ok(Patched::Sent)
    }

    /// The same for the parent. `world` changes with all else that the pass has read.
    pub async fn patch_parent(&mut self, id: &str, merge: &Json, world: impl Fn() -> u64) -> Result<Patched, Halt> {
        let before = self.parent.clone();
        if !self.needs_patch(id, &before, merge)? {
            return Ok(Patched::NotNeeded);
        }
        let world = self.stop_if_looping(world())?;
        self.parent = self.send_patch(id, &before, merge).await?;
        self.memory.wrote_parent(world, self.now);
        // The children were rendered from the parent as it was, so a status for the new one must wait for the next pass.
        if self.parent.generation() != before.generation() {
            return Err(Halt::Stale);
        }
        Ok(Patched::Sent)
    }

    /// Returns the circumstances of the write that is to follow.
    pub(super) fn stop_if_looping(&self, world: u64) -> Result<Content, Halt> {
        let world = Content::of(&(world, loops::set_by_others(&self.parent)));
        let Some(until) = self.memory.parent_paused_until(world, self.now) else {
            return Ok(world);
        };
        let message =
            "each write to the parent calls for another, so they are slowed; does the rule read what it writes?";
        Err(Halt::Slowed {
            until,
            message: message.to_owned(),
        })
    }

    pub(super) fn stop_if_undone(&self, to: Destination, content: Content, what: &str) -> Result<(), Halt> {
        match self.memory.paused_until(to, content, self.now) {
            Some(until) => Err(Halt::Slowed {
                until,
                message: format!("{what} keeps being changed; repairs are slowed"),
            }),
            None => Ok(()),
        }
    }

    fn needs_patch(&self, id: &str, live: &Object, merge: &Json) -> Result<bool, Halt> {
        let destination = Destination::patch(id, &live.key());
        if !would_change(live, merge)
            || self
                .memory
                .is_futile(destination, Content::of(&(merge, live.version_id())))
        {
            return Ok(false);
        }
        self.stop_if_undone(destination, Content::of(merge), &live.key().to_string())?;
        Ok(true)
    }

    async fn send_patch(&mut self, id: &str, live: &Object, merge: &Json) -> Result<Object, Halt> {
        let destination = Destination::patch(id, &live.key());
        let reply = self
            .update(&marks::rule_manager(self.rule), live, guarded(live, merge.clone()))
            .await?;
        self.memory.wrote(destination, Content::of(merge), self.now);
        let was_lost = would_change(&reply, merge);
        self.memory
            .set_futile(destination, was_lost.then(|| Content::of(&(merge, reply.version_id()))));
        Ok(reply)
    }
}

fn would_change(live: &Object, merge: &Json) -> bool {
    let mut patched = live.to_json();
    json::merge_patch(&mut patched, merge);
    patched != **live
}
