//! Drives one rollout: tells its census how each pass ends, and passes on what that decides.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    engine::supervisor::Stage,
    plan::rollout::{Census, Grant, Proposal, Standing},
};

/// Between two writes of a record that only bring its counts up to date.
const COUNTING_PAUSE: Duration = Duration::from_secs(1);

pub struct Rollout {
    census: Census,
    /// Tells this census from those before it.
    id: u64,
    /// The last that was sent, until the record changes.
    proposed: Option<Proposal>,
    counted_at: Timestamp,
    /// When to decide again, if nothing happens before.
    pub wake_at: Option<Timestamp>,
}

/// What a pass was started with.
#[derive(Clone, Copy, Default)]
pub struct Ticket {
    census: u64,
    pub grant: Option<Grant>,
}

/// What a pass says of its parent.
pub enum Sighting {
    At(Standing),
    /// Only the next pass can tell.
    Unsettled,
    Gone,
    Crashed,
}

impl Rollout {
    /// `None` unless one is under way. Each of `parents` must get a pass that starts after this. `id` is not 0.
    pub fn of(stage: &Stage, parents: Vec<Arc<str>>, id: u64) -> Option<Self> {
        let policy = stage.staging.target.rollout.clone()?;
        stage.record.is_under_way().then(|| Self {
            census: Census::new(policy, parents),
            id,
            proposed: None,
            counted_at: Timestamp::UNIX_EPOCH,
            wake_at: None,
        })
    }

    pub fn ticket(&self, parent: &str, stage: &Stage) -> Ticket {
        Ticket {
            census: self.id,
            grant: self.census.grant(parent, &stage.record).filter(|_| stage.is_stored),
        }
    }

    /// True if the parent has a grant that this pass did not have, and so needs another.
    pub fn observe(
        &mut self,
        parent: &Arc<str>,
        ticket: Ticket,
        sighting: Sighting,
        stage: &Stage,
        now: Timestamp,
    ) -> bool {
        if ticket.census != self.id {
            return false;
        }
        match sighting {
            Sighting::At(standing) => self.census.observe(parent, standing, &stage.record, now),
            Sighting::Unsettled => {}
            Sighting::Gone => self.census.forget(parent),
            Sighting::Crashed => self.census.lose_sight_of(parent),
        }
        ticket.grant.is_none() && self.ticket(parent, stage).grant.is_some()
    }

    pub fn follow_new_record(&mut self) {
        self.proposed = None;
    }

    /// Whether it waits for a change of course to be stored.
    pub fn awaits_record(&self) -> bool {
        self.proposed.as_ref().is_some_and(Proposal::changes_course)
    }

    /// Returns the parents to move.
    pub fn decide(&mut self, stage: &Stage, now: Timestamp) -> Vec<Arc<str>> {
        self.wake_at = None;
        if !stage.is_stored {
            return Vec::new();
        }
        let decision = self.census.decide(&stage.record, now);
        self.wake_at = decision.wake_at;
        if let Some(proposal) = decision.proposal.filter(|new| self.proposed.as_ref() != Some(new)) {
            self.propose(proposal, stage, now);
        }
        decision.moves
    }

    fn propose(&mut self, proposal: Proposal, stage: &Stage, now: Timestamp) {
        let next_count = self.counted_at.checked_add(COUNTING_PAUSE).unwrap_or(now);
        if !proposal.changes_course() && now < next_count {
            self.wake_at = self.wake_at.into_iter().chain([next_count]).min();
            return;
        }
        self.counted_at = now;
        self.proposed = Some(proposal.clone());
        stage.proposals.send(&stage.staging.target.name, proposal);
    }
}
