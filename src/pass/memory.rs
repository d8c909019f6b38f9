//! What one parent's passes remember between them. It only saves requests: losing it is always safe.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::object::json::fingerprint;

/// The same write this many times in a row is a fight.
const FREE_REPEATS: u32 = 5;
const LONGEST_PAUSE_SECONDS: i64 = 30;
const FORGET_AFTER: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug, Default)]
pub struct Memory {
    parent: u64,
    /// The parent was there before the rule started, so its children may be there too, unmarked.
    pub(super) is_resumed: bool,
    /// The sorted UIDs of the children that were ours in the last pass.
    uids: Vec<u64>,
    /// Names that had to be looked up in the last pass, and in this one. They are looked up before any create.
    looked_up: [Vec<u64>; 2],
    /// For a write that does not take effect, the state in which it was last tried.
    futile: Vec<(u64, u64)>,
    repeats: HashMap<u64, Repeat>,
}

#[derive(Debug)]
struct Repeat {
    content: u64,
    count: u32,
    last: Timestamp,
}

impl Memory {
    pub fn resumed() -> Self {
        Self { is_resumed: true, ..Self::default() }
    }

    pub(super) fn begin(&mut self, parent_uid: &str, now: Timestamp) {
        let parent = fingerprint(&parent_uid);
        if self.parent != parent {
            *self = Self { parent, is_resumed: self.is_resumed, ..Self::default() };
        }
        self.repeats.retain(|_, repeat| now.duration_since(repeat.last) < FORGET_AFTER);
    }

    /// A pass that reached no child leaves what is known as it is.
    pub(super) fn end(&mut self, mut uids: Vec<u64>) {
        if uids.is_empty() && self.looked_up[1].is_empty() {
            return;
        }
        uids.sort_unstable();
        self.looked_up[1].sort_unstable();
        self.looked_up = [std::mem::take(&mut self.looked_up[1]), Vec::new()];
        (self.uids, self.is_resumed) = (uids, false);
    }

    pub(super) fn owned(&self, uid: &str) -> bool {
        self.uids.binary_search(&fingerprint(&uid)).is_ok()
    }

    pub(super) fn had_to_look_up(&self, target: u64) -> bool {
        self.looked_up[0].binary_search(&target).is_ok()
    }

    pub(super) fn looks_up(&mut self, target: u64) {
        self.looked_up[1].push(target);
    }

    pub(super) fn is_futile(&self, target: u64, state: u64) -> bool {
        self.futile.contains(&(target, state))
    }

    pub(super) fn set_futile(&mut self, target: u64, state: Option<u64>) {
        self.futile.retain(|(known, _)| *known != target);
        self.futile.extend(state.map(|state| (target, state)));
    }

    /// When this write may be repeated, if someone keeps undoing it. Any other content goes out at once.
    pub(super) fn paused_until(&self, target: u64, content: u64, now: Timestamp) -> Option<Timestamp> {
        let repeat = self.repeats.get(&target).filter(|repeat| repeat.content == content)?;
        let seconds = (1_i64 << repeat.count.checked_sub(FREE_REPEATS)?.min(8)).min(LONGEST_PAUSE_SECONDS);
        repeat.last.checked_add(SignedDuration::from_secs(seconds)).ok().filter(|until| *until > now)
    }

    pub(super) fn wrote(&mut self, target: u64, content: u64, now: Timestamp) {
        let count =
            self.repeats.get(&target).filter(|repeat| repeat.content == content).map_or(0, |repeat| repeat.count);
        self.repeats.insert(target, Repeat { content, count: count.saturating_add(1), last: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_write_to_the_same_target_is_slowed() {
        let (mut memory, now) = (Memory::default(), Timestamp::UNIX_EPOCH);
        (0..200).for_each(|target| memory.wrote(target, 1, now));
        (0..200).for_each(|content| memory.wrote(500, content % 2, now));
        assert_eq!([memory.paused_until(0, 1, now), memory.paused_until(500, 1, now)], [None, None]);
        (0..FREE_REPEATS).for_each(|_| memory.wrote(0, 1, now));
        assert_eq!(memory.paused_until(0, 1, now), Timestamp::from_second(2).ok());
        assert_eq!(memory.paused_until(0, 2, now), None);
    }
}
