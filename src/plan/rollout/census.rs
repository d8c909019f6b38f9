//! Decides, from where each parent stands, which ones move next and when a step is over.
//!
//! **Guarantee.** A parent that was ready is granted a move only while fewer than the budget are granted, or moved and
//! not ready. Nothing is granted before every parent has been seen. No call looks at all parents.
//!
//! **Assumes** that it is told how each pass ends, and that a parent is marked before anything of it changes.

mod roll;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use self::roll::{Roll, Seat, Unavailable};
use super::{Counts, OnFailure, Phase, Policy, Proposal, Record, record::Change};

/// How long a refused request may be tried again before it counts as an error.
const RETRY_PATIENCE: Duration = Duration::from_secs(5);

/// What a pass has found.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub place: Place,
    /// The earlier target that its mark names.
    pub superseded: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    /// It is paused, or being deleted.
    Excused,
    /// Its objects are the same in both revisions.
    Unchanged,
    /// `step` is the first that selects it.
    Waiting {
        step: usize,
        health: Health,
    },
    /// An earlier target has made it unready.
    Broken,
    /// Its mark could not be written, for this reason.
    NotMarked(String),
    Moved(Health),
    /// It was moved although it was not ready.
    Uncounted,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Health {
    Ready,
    Pending(String),
    /// A request was refused, and is tried again.
    Retrying(String),
    Failed(String),
}

/// Leave to move one parent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    pub was_ready: bool,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// These now have a grant, and need a pass.
    pub moves: Vec<Arc<str>>,
    pub proposal: Option<Proposal>,
    /// When to decide again, if nothing happens before.
    pub wake_at: Option<Timestamp>,
}

pub struct Census {
    policy: Arc<Policy>,
    roll: Roll,
    /// The state and step of the record when it was last seen.
    position: Option<(Phase, usize)>,
    /// Since when the step's parents have all been ready.
    soaking_since: Option<Timestamp>,
    /// Until then no step ends, since a parent that seems unready may only have met a refused request.
    in_doubt_until: Timestamp,
}

fn after(start: Timestamp, time: Duration) -> Timestamp {
    start.checked_add(time).unwrap_or(Timestamp::MAX)
}

impl Census {
    /// `parents` must each be seen before any is moved.
    pub fn new(policy: Arc<Policy>, parents: impl IntoIterator<Item = Arc<str>>) -> Self {
        let mut roll = Roll::default();
        for parent in parents {
            roll.seat(&parent, Seat::Unseen);
        }
        Self {
            policy,
            roll,
            position: None,
            soaking_since: None,
            in_doubt_until: Timestamp::UNIX_EPOCH,
        }
    }

    /// What the parent's next pass may do.
    pub fn grant(&self, parent: &str, record: &Record) -> Option<Grant> {
        if record.state != Phase::Progressing {
            return None;
        }
        self.roll.get(parent)?.grant()
    }

    /// The parent is gone.
    pub fn forget(&mut self, parent: &str) {
        self.roll.remove(parent);
    }

    /// A pass has crashed. That must not hold up the others, nor make a moved parent seem well.
    pub fn lose_sight_of(&mut self, parent: &str) {
        if matches!(self.roll.get(parent), Some(Seat::Unseen)) {
            self.forget(parent);
        }
    }

    pub fn observe(&mut self, parent: &Arc<str>, standing: Standing, record: &Record, now: Timestamp) {
        let is_granted = self.grant(parent, record).is_some();
        let before = self.roll.get(parent).cloned();
        let seat = match standing.place {
            // The pass began before the grant.
            Place::Unchanged | Place::Waiting { .. } | Place::Broken if is_granted => return,
            Place::Excused => Seat::Excused,
            Place::Unchanged => Seat::Unchanged,
            Place::Broken => Seat::Broken,
            Place::Uncounted => Seat::Uncounted,
            Place::Moved(Health::Ready) => Seat::Ready,
            Place::Moved(health) => self.unavailable(before.as_ref(), health, None, now),
            Place::NotMarked(cause) => match before.as_ref().and_then(Seat::grant) {
                Some(grant) if grant.was_ready => {
                    self.unavailable(before.as_ref(), Health::Retrying(cause), Some(grant), now)
                }
                _ => Seat::Excused,
            },
            Place::Waiting { step, health } => {
                let is_known = matches!(before, Some(Seat::Idle { .. }));
                if matches!(health, Health::Retrying(_)) && !is_known {
                    self.in_doubt_until = after(now, RETRY_PATIENCE);
                }
                let is_on_stable = standing.superseded.is_none();
                match health {
                    Health::Ready => Seat::Queued { step, is_on_stable },
                    _ => Seat::Idle { step },
                }
            }
        };
        if matches!((&before, &seat), (Some(Seat::Ready), Seat::Unavailable(_))) {
            self.soaking_since = None;
        }
        self.roll.seat(parent, seat);
        self.roll.set_superseded(parent, standing.superseded);
    }

    fn unavailable(&self, before: Option<&Seat>, health: Health, grant: Option<Grant>, now: Timestamp) -> Seat {
        let before = before.and_then(Seat::unavailable);
        let since = before.map_or(now, |before| before.since);
        let deadline = after(since, self.policy.deadline);
        let due = match (&health, before) {
            (Health::Failed(_), _) => now,
            (Health::Retrying(_), Some(before)) if matches!(before.health, Health::Retrying(_)) => before.due,
            (Health::Retrying(_), _) => deadline.min(after(now, RETRY_PATIENCE)),
            _ => deadline,
        };
        Seat::Unavailable(Box::new(Unavailable {
            since,
            due,
            health,
            grant,
        }))
    }

    /// `record` must be the stored one.
    pub fn decide(&mut self, record: &Record, now: Timestamp) -> Decision {
        self.follow(record, now);
        let mut decision = Decision::default();
        let mut change = None;
        if let Some(cause) = self.failure(now) {
            change = match (record.state, self.policy.on_failure) {
                (Phase::Failed, _) => None,
                // With nothing to go back to, it can only stop.
                (_, OnFailure::Undo) if !record.knows_of_loss => Some(Change::Undo(cause)),
                _ => Some(Change::Fail(cause)),
            };
        } else if record.state == Phase::Progressing && self.roll.has_seen_all() {
            decision.moves = self.grant_moves(record.step, now);
            change = self.end_of_step(record.step, now, &mut decision.wake_at);
        }
        decision.wake_at = decision.wake_at.into_iter().chain(self.roll.next_due(now)).min();
        decision.proposal = self.proposal(record, change, now);
        decision
    }

    /// A resumed rollout gives its unready parents their time again.
    fn follow(&mut self, record: &Record, now: Timestamp) {
        let position = (record.state, record.step);
        let Some(before) = self.position.replace(position).filter(|before| *before != position) else {
            return;
        };
        self.soaking_since = None;
        if before.0 == Phase::Failed {
            for (parent, Unavailable { health, grant, .. }) in self.roll.unavailable() {
                let seat = self.unavailable(None, health, grant, now);
                self.roll.seat(&parent, seat);
            }
        }
    }

    fn failure(&self, now: Timestamp) -> Option<String> {
        let (parent, unavailable) = self.roll.overdue(now).next()?;
        let parent = parent.trim_start_matches('/');
        Some(match &unavailable.health {
            Health::Failed(cause) | Health::Retrying(cause) => format!("{parent}: {cause}"),
            Health::Pending(cause) => format!("{parent} has missed the deadline: {cause}"),
            Health::Ready => parent.to_owned(),
        })
    }

    fn grant_moves(&mut self, step: usize, now: Timestamp) -> Vec<Arc<str>> {
        let mut moves = Vec::new();
        let budget = self.policy.budget(self.roll.len());
        while self.roll.unavailable_count() < budget
            && let Some(parent) = self.next_to_move(step)
        {
            let health = Health::Pending("it has yet to be moved".to_owned());
            let seat = self.unavailable(None, health, Some(Grant { was_ready: true }), now);
            self.roll.seat(&parent, seat);
            moves.push(parent);
        }
        // Unready parents that no step selects get the revision when it is complete.
        while let Some((first, parent)) = self.roll.first_idle()
            && first <= step
            && first < self.policy.steps.len()
        {
            self.roll.seat(&parent, Seat::Granted);
            moves.push(parent);
        }
        moves
    }

    fn next_to_move(&self, step: usize) -> Option<Arc<str>> {
        if let Some(parent) = self.roll.first_broken() {
            return Some(parent);
        }
        let (first, parent) = self.roll.first_queued(0)?;
        if first <= step {
            return Some(parent);
        }
        if self.roll.tested_count() >= self.policy.quota(step, self.roll.len()) {
            return None;
        }
        // Those that a later step selects are left to it, if there are others.
        let unselected = self.roll.first_queued(self.policy.steps.len());
        Some(unselected.map_or(parent, |(_, parent)| parent))
    }

    fn end_of_step(&mut self, step: usize, now: Timestamp, wake_at: &mut Option<Timestamp>) -> Option<Change> {
        if self.roll.unavailable_count() > 0 || self.next_to_move(step).is_some() {
            return None;
        }
        let current = self.policy.steps.get(step);
        let soak = match current {
            Some(step) if !self.roll.changes_nobody() => step.soak,
            _ => Duration::ZERO,
        };
        let since = *self.soaking_since.get_or_insert(now);
        let end = after(since, soak).max(self.in_doubt_until);
        if now < end {
            *wake_at = Some(end);
            return None;
        }
        Some(match current {
            None => Change::Complete,
            Some(_) if self.roll.changes_nobody() => Change::Complete,
            Some(step) if step.needs_approval => Change::AwaitApproval,
            Some(_) => Change::NextStep,
        })
    }

    fn proposal(&self, record: &Record, change: Option<Change>, now: Timestamp) -> Option<Proposal> {
        let has_seen_all = self.roll.has_seen_all();
        if change.is_none() && !has_seen_all {
            return None;
        }
        let parents = Counts {
            total: self.roll.len(),
            moved: self.roll.moved_count(),
            unavailable: self.roll.unavailable_count() - self.roll.granted_count(),
            failed: self.roll.overdue(now).count(),
        };
        let mut superseded = record.superseded.clone();
        superseded.retain(|revision| !has_seen_all || self.roll.uses(revision));
        let is_news = change.is_some() || parents != record.parents || superseded != record.superseded;
        is_news.then(|| Proposal {
            basis: record.basis(),
            change,
            parents,
            superseded,
        })
    }
}
