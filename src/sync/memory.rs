//! What one parent's passes remember between them.
//!
//! **Guarantee.** Losing it is always safe: it saves requests, slows loops, and is evidence for deleting what a parent
//! left behind, which without it is kept. It also has a spare copy of the records on the parent.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::{
    backoff::Backoff,
    object::{Key, Object, json::fingerprint},
    plan::rollout::Grant,
};

/// The same write this many times in a row is a fight.
const FREE_REPEATS: u32 = 5;
/// This many writes to a parent with nothing else happening are a loop.
const FREE_PARENT_WRITES: u32 = 30;
const PAUSES: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
const FORGET_AFTER: SignedDuration = SignedDuration::from_secs(60);

/// Tells objects apart, in less room than their UIDs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ObjectId(u64);

/// Where a write goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Destination(u64);

/// What a write says, or the state in which it was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Content(u64);

impl ObjectId {
    fn of(object: &Object) -> Self {
        Self(fingerprint(&object.uid()))
    }
}

impl Destination {
    pub fn child(key: &Key) -> Self {
        Self(fingerprint(key))
    }

    pub fn patch(id: &str, key: &Key) -> Self {
        Self(fingerprint(&(id, key)))
    }

    pub fn status() -> Self {
        Self(fingerprint(&"status"))
    }
}

impl Content {
    pub fn of(content: &impl std::hash::Hash) -> Self {
        Self(fingerprint(content))
    }
}

#[derive(Debug, Default)]
pub struct Memory {
    parent: ObjectId,
    /// The parent was there before the rule started, so its children may be there too, unmarked.
    is_resumed: bool,
    /// The children that were ours in the last pass, with their names. Sorted.
    owned: Box<[(Destination, ObjectId)]>,
    /// The objects without an owner that were seen while the parent in their seal was alive. Sorted.
    seen_with_parent: Box<[ObjectId]>,
    /// The names that had to be looked up in the last pass. They are looked up before any create. Sorted.
    looked_up: Box<[Destination]>,
    looking_up: Vec<Destination>,
    /// For a write that does not take effect, the state in which it was last tried.
    futile: HashMap<Destination, Content>,
    repeats: HashMap<Destination, Repeat>,
    parent_writes: Option<Repeat>,
    /// By the id of the `cleanup` child.
    cleanups: Vec<(String, CleanupClock)>,
    /// The text of each child's record as it was last stored, by the child's id.
    records: Vec<(String, String)>,
    /// The conditions that had left the rule by this time have been removed.
    pub conditions_cleared: Option<Timestamp>,
    /// The next pass may move the parent to the target of a rollout.
    pub grant: Option<Grant>,
}

#[derive(Debug, Clone, Copy)]
struct Repeat {
    content: Content,
    count: u32,
    last: Timestamp,
}

#[derive(Debug, Clone, Copy)]
enum CleanupClock {
    TriedSince(Timestamp),
    RunsSince(Timestamp),
}

impl Repeat {
    fn after(earlier: Option<&Self>, content: Content, now: Timestamp) -> Self {
        let count = earlier
            .filter(|earlier| earlier.content == content)
            .map_or(0, |earlier| earlier.count);
        Self {
            content,
            count: count.saturating_add(1),
            last: now,
        }
    }

    fn pauses_until(&self, content: Content, free: u32, now: Timestamp) -> Option<Timestamp> {
        if self.content != content {
            return None;
        }
        let until = self
            .last
            .checked_add(PAUSES.pause(self.count.checked_sub(free)?))
            .ok()?;
        (until > now).then_some(until)
    }
}

fn identify(object: &Object) -> (Destination, ObjectId) {
    (Destination::child(&object.key()), ObjectId::of(object))
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Box<[T]> {
    let mut items: Box<[T]> = items.collect();
    items.sort_unstable();
    items
}

impl Memory {
    pub fn resumed() -> Self {
        Self {
            is_resumed: true,
            ..Self::default()
        }
    }

    pub fn begin(&mut self, parent: &Object, now: Timestamp) {
        let parent = ObjectId::of(parent);
        if self.parent != parent {
            let seen_with_parent = std::mem::take(&mut self.seen_with_parent);
            *self = Self {
                parent,
                is_resumed: self.is_resumed,
                seen_with_parent,
                ..Self::default()
            };
        }
        let is_recent = |repeat: &Repeat| now.duration_since(repeat.last) < FORGET_AFTER;
        self.repeats.retain(|_, repeat| is_recent(repeat));
        self.parent_writes = self.parent_writes.filter(is_recent);
    }

    /// A pass that reached no child leaves what is known as it is.
    pub fn end<'a>(&mut self, owned: impl Iterator<Item = &'a Object>) {
        let owned = sorted(owned.map(identify));
        if owned.is_empty() && self.looking_up.is_empty() {
            return;
        }
        self.owned = owned;
        self.looked_up = sorted(std::mem::take(&mut self.looking_up).into_iter());
        self.is_resumed = false;
    }

    /// All that bears on the child at `key`, so that it can be written beside others.
    pub fn part_for(&self, key: &Key) -> Self {
        let name = Destination::child(key);
        let owned = self.owned[self.owned.partition_point(|(other, _)| *other < name)..].iter();
        let mut part = Self {
            owned: owned.take_while(|(other, _)| *other == name).copied().collect(),
            futile: self.futile.get(&name).map(|state| (name, *state)).into_iter().collect(),
            repeats: self
                .repeats
                .get(&name)
                .map(|repeat| (name, *repeat))
                .into_iter()
                .collect(),
            ..Self::default()
        };
        if self.had_to_look_up(name) {
            part.looked_up = [name].into();
        }
        part
    }

    /// Takes in what has been added to a [part](Self::part_for).
    pub fn take_back(&mut self, key: &Key, part: Self) {
        let name = Destination::child(key);
        self.set_futile(name, part.futile.get(&name).copied());
        self.repeats.extend(part.repeats);
        self.looking_up.extend(part.looking_up);
    }

    /// For a rule that was removed, whose objects another may take.
    pub fn disown(&mut self) {
        self.owned = Box::default();
    }

    pub fn owned(&self, object: &Object) -> bool {
        self.owned.binary_search(&identify(object)).is_ok()
    }

    pub(super) fn had_child_at(&self, name: Destination) -> bool {
        self.owned.binary_search_by_key(&name, |(name, _)| *name).is_ok()
    }

    pub fn set_seen_with_parent<'a>(&mut self, objects: impl Iterator<Item = &'a Object>) {
        self.seen_with_parent = sorted(objects.map(ObjectId::of));
    }

    pub fn was_seen_with_parent(&self, object: &Object) -> bool {
        self.seen_with_parent.binary_search(&ObjectId::of(object)).is_ok()
    }

    pub fn record_of(&self, child: &str) -> Option<&str> {
        let (_, text) = self.records.iter().find(|(id, _)| id == child)?;
        Some(text)
    }

    pub fn set_record_of(&mut self, child: &str, text: Option<&str>) {
        self.records.retain(|(id, _)| id != child);
        self.records
            .extend(text.map(|text| (child.to_owned(), text.to_owned())));
    }

    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// When a clean-up's time began: when its object was first made or, until then, when that was first tried.
    pub fn cleanup_start(&mut self, child: &str, created: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let known = self
            .cleanups
            .iter()
            .position(|(id, _)| id == child)
            .map(|at| self.cleanups.swap_remove(at).1);
        let clock = match (known, created) {
            (Some(running @ CleanupClock::RunsSince(_)), _) => running,
            (_, Some(created)) => CleanupClock::RunsSince(created),
            (Some(tried), None) => tried,
            (None, None) => CleanupClock::TriedSince(now),
        };
        self.cleanups.push((child.to_owned(), clock));
        let (CleanupClock::TriedSince(start) | CleanupClock::RunsSince(start)) = clock;
        start
    }

    /// Whether a clean-up's time, as far as it is known here, has run out.
    pub fn is_cleanup_overdue(&self, child: &str, timeout: Duration, now: Timestamp) -> bool {
        self.cleanups.iter().any(
            |(id, CleanupClock::TriedSince(start) | CleanupClock::RunsSince(start))| {
                id == child && start.checked_add(timeout).is_ok_and(|deadline| deadline <= now)
            },
        )
    }

    pub(super) fn had_to_look_up(&self, name: Destination) -> bool {
        self.looked_up.binary_search(&name).is_ok()
    }

    pub(super) fn looks_up(&mut self, name: Destination) {
        self.looking_up.push(name);
    }

    pub(super) fn is_futile(&self, to: Destination, state: Content) -> bool {
        self.futile.get(&to) == Some(&state)
    }

    pub(super) fn set_futile(&mut self, to: Destination, state: Option<Content>) {
        match state {
            Some(state) => self.futile.insert(to, state),
            None => self.futile.remove(&to),
        };
    }

    /// When this write may be repeated, if someone keeps undoing it. Any other content goes out at once.
    pub(super) fn paused_until(&self, to: Destination, content: Content, now: Timestamp) -> Option<Timestamp> {
        self.repeats.get(&to)?.pauses_until(content, FREE_REPEATS, now)
    }

    pub(super) fn wrote(&mut self, to: Destination, content: Content, now: Timestamp) {
        self.repeats
            .insert(to, Repeat::after(self.repeats.get(&to), content, now));
    }

    /// When the parent may be written to again, if that keeps happening while the world stays as it is.
    pub(super) fn parent_paused_until(&self, world: Content, now: Timestamp) -> Option<Timestamp> {
        self.parent_writes?.pauses_until(world, FREE_PARENT_WRITES, now)
    }

    pub(super) fn wrote_parent(&mut self, world: Content, now: Timestamp) {
        self.parent_writes = Some(Repeat::after(self.parent_writes.as_ref(), world, now));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_the_same_write_to_the_same_target_is_slowed() {
        let mut memory = Memory::default();
        let now = second(0);
        for n in 0..200 {
            memory.wrote(Destination(n), Content(1), now);
            memory.wrote(Destination(500), Content(n % 2), now);
        }
        assert_eq!(memory.paused_until(Destination(0), Content(1), now), None);
        assert_eq!(memory.paused_until(Destination(500), Content(1), now), None);
        for _ in 0..FREE_REPEATS {
            memory.wrote(Destination(0), Content(1), now);
        }
        assert_eq!(memory.paused_until(Destination(0), Content(1), now), Some(second(2)));
        assert_eq!(memory.paused_until(Destination(0), Content(2), now), None);
    }

    #[test]
    fn what_was_seen_with_a_parent_is_remembered_under_the_next_of_its_name() {
        let [first, next, child] = ["1", "2", "3"].map(|uid| Object::new(json!({"metadata": {"uid": uid}})));
        let mut memory = Memory::default();
        memory.begin(&first, second(0));
        memory.end([&child].into_iter());
        memory.set_seen_with_parent([&child].into_iter());
        memory.begin(&next, second(1));
        assert!(memory.was_seen_with_parent(&child));
        assert!(!memory.owned(&child));
    }

    #[test]
    fn a_cleanups_time_starts_again_once_when_its_object_is_made() {
        let mut memory = Memory::default();
        assert_eq!(memory.cleanup_start("c", None, second(10)), second(10));
        assert_eq!(memory.cleanup_start("c", None, second(20)), second(10));
        assert_eq!(memory.cleanup_start("c", Some(second(30)), second(30)), second(30));
        assert_eq!(memory.cleanup_start("c", Some(second(40)), second(40)), second(30));
    }
}
