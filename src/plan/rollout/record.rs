//! What is stored of one rule's revisions, and every way in which that changes. Its form never changes.

use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{Kind, json};

/// Beside those that are in use.
const KEPT_REVISIONS: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub state: Phase,
    /// Serves each parent that has no mark. Empty if it is not known.
    pub stable: String,
    /// The latest revision that the files gave and the cluster accepted. Empty for a rule that has never run.
    pub target: String,
    /// Earlier targets of this rollout that still serve a parent.
    pub superseded: BTreeSet<String>,
    /// Counts the rollouts, so that the marks of an earlier one are void.
    pub number: u64,
    /// From 0. The one after the last moves the rest.
    pub step: usize,
    /// How many steps the target's policy has; `None` if it has no policy.
    pub steps: Option<usize>,
    pub halt: Option<Halt>,
    /// That the stable revision is missing has paused this rollout once.
    pub knows_of_loss: bool,
    /// While the rollout is under way, as of about a second ago.
    pub parents: Counts,
    /// The oldest first.
    pub history: Vec<Entry>,
    pub scope: Option<Scope>,
    /// Why the files do not run as they are, or a stored revision cannot.
    pub error: Option<String>,
    pub is_removed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Progressing,
    Paused,
    Failed,
    Undone,
    #[default]
    Complete,
}

/// Why a rollout does not go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Halt {
    Requested,
    Approval,
    StableMissing,
    Failure(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub total: usize,
    /// With those whose objects would not change.
    pub moved: usize,
    /// Of the moved ones.
    pub unavailable: usize,
    pub failed: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub revision: String,
    /// When it last became the target.
    pub time: String,
    /// It has served all parents and was not undone, so `undo` may go back to it.
    pub was_stable: bool,
}

/// Where the rule is written, and where its parents are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub file: String,
    pub parent: Kind,
    /// Empty for all.
    pub namespace: String,
    /// The operator's `--selector`.
    pub selector: String,
    /// That and the rule's own, if it has one.
    #[serde(default, rename = "parentSelector", skip_serializing_if = "Option::is_none")]
    pub parent_selector: Option<String>,
}

/// The revision that the files give.
pub struct Arrival<'a> {
    pub revision: &'a str,
    pub steps: Option<usize>,
    pub scope: Scope,
    pub time: Timestamp,
    /// Something other than this record says that not all parents have this revision.
    pub is_known_to_be_new: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Pause,
    Resume,
    Promote,
    Undo,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its rollout is {0}, and no other is under way")]
    NotUnderWay(Phase),
    #[error("there is no earlier revision to go back to")]
    NothingEarlier,
}

/// What the operator has found, to be stored unless the record has moved on since.
#[derive(Debug, Clone, PartialEq)]
pub struct Proposal {
    pub(super) basis: Basis,
    pub(super) change: Option<Change>,
    pub(super) parents: Counts,
    pub(super) superseded: BTreeSet<String>,
}

pub(super) type Basis = (u64, String, Phase, usize);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Change {
    NextStep,
    AwaitApproval,
    Fail(String),
    Undo(String),
    Complete,
}

impl Proposal {
    /// False if it only brings the counts up to date.
    pub fn changes_course(&self) -> bool {
        self.change.is_some()
    }
}

impl Record {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, Phase::Progressing | Phase::Paused | Phase::Failed)
    }

    pub(super) fn basis(&self) -> Basis {
        (self.number, self.target.clone(), self.state, self.step)
    }

    /// Whether both are at the same point of the same rollout.
    pub fn is_level_with(&self, other: &Self) -> bool {
        self.basis() == other.basis()
    }

    pub fn is_in_use(&self, revision: &str) -> bool {
        revision == self.stable || revision == self.target || self.superseded.contains(revision)
    }

    /// Whether a revision has come and gone since the stable one, so that objects of neither may be left.
    pub fn has_given_up_a_revision(&self) -> bool {
        let mut later = self
            .history
            .iter()
            .rev()
            .take_while(|entry| entry.revision != self.stable);
        later.any(|entry| entry.revision != self.target)
    }

    /// Whether a new revision that has a policy would be rolled out, and not reach all parents at once.
    pub fn would_stage(&self, revision: &str, parent: &Kind) -> bool {
        self.has_parent(parent) && revision != self.stable
    }

    pub fn has_parent(&self, kind: &Kind) -> bool {
        let known = self.scope.as_ref().map(|scope| &scope.parent);
        known.is_some_and(|known| known.is(kind.group(), &kind.kind))
    }

    pub fn arrive(&mut self, arrival: Arrival<'_>) {
        if arrival.revision != self.target {
            self.take_target(&arrival);
        }
        self.steps = arrival.steps;
        self.scope = Some(arrival.scope);
        self.is_removed = false;
    }

    fn take_target(&mut self, arrival: &Arrival<'_>) {
        let revision = arrival.revision;
        let is_lost = self.target.is_empty() && arrival.is_known_to_be_new;
        if is_lost {
            // To count from the start would revive the marks of the lost record's rollouts.
            self.number = arrival.time.as_second().unsigned_abs();
        }
        let is_staged = arrival.steps.is_some() && (is_lost || self.would_stage(revision, &arrival.scope.parent));
        if !self.has_parent(&arrival.scope.parent) {
            for entry in &mut self.history {
                entry.was_stable = false;
            }
        }
        self.history.retain(|entry| entry.revision != revision);
        self.history.push(Entry {
            revision: revision.to_owned(),
            time: json::time(arrival.time),
            was_stable: false,
        });
        let former = std::mem::replace(&mut self.target, revision.to_owned());
        if !is_staged {
            self.complete();
        } else if self.is_under_way() {
            self.supersede(former);
        } else {
            self.begin();
        }
        self.forget_old_revisions();
    }

    fn begin(&mut self) {
        self.number = self.number.wrapping_add(1);
        self.step = 0;
        self.knows_of_loss = false;
        self.parents = Counts::default();
        self.go_on();
    }

    fn supersede(&mut self, former: String) {
        self.superseded.insert(former);
        self.superseded.remove(&self.target);
        self.step = 0;
        self.parents = Counts::default();
        if !matches!(self.halt, Some(Halt::Requested | Halt::StableMissing)) {
            self.go_on();
        }
    }

    fn go_on(&mut self) {
        self.state = Phase::Progressing;
        self.halt = None;
    }

    fn stop(&mut self, state: Phase, halt: Halt) {
        self.state = state;
        self.halt = Some(halt);
    }

    fn complete(&mut self) {
        self.state = Phase::Complete;
        self.halt = None;
        self.stable.clone_from(&self.target);
        self.superseded.clear();
        self.rate_target(true);
    }

    fn undo(&mut self, halt: Halt) {
        self.stop(Phase::Undone, halt);
        self.superseded.clear();
        self.rate_target(false);
    }

    fn rate_target(&mut self, was_stable: bool) {
        for entry in self.history.iter_mut().filter(|entry| entry.revision == self.target) {
            entry.was_stable = was_stable;
        }
    }

    fn forget_old_revisions(&mut self) {
        let old = self.history.len().saturating_sub(KEPT_REVISIONS);
        let recent = self.history.split_off(old);
        let mut kept = std::mem::take(&mut self.history);
        kept.retain(|entry| self.is_in_use(&entry.revision));
        self.history = [kept, recent].concat();
    }

    /// Without the stable revision nothing could be undone, so a person must say that the rollout may go on.
    pub fn miss_stable(&mut self) {
        if self.state == Phase::Progressing && !self.knows_of_loss {
            self.knows_of_loss = true;
            self.stop(Phase::Paused, Halt::StableMissing);
        }
    }

    pub fn follow(&mut self, proposal: &Proposal) {
        if proposal.basis != self.basis() {
            return;
        }
        self.parents = proposal.parents;
        self.superseded
            .retain(|revision| proposal.superseded.contains(revision));
        match &proposal.change {
            None => {}
            Some(Change::NextStep) => self.step += 1,
            Some(Change::AwaitApproval) => {
                self.step += 1;
                self.stop(Phase::Paused, Halt::Approval);
            }
            Some(Change::Fail(cause)) => self.stop(Phase::Failed, Halt::Failure(cause.clone())),
            Some(Change::Undo(cause)) => self.undo(Halt::Failure(cause.clone())),
            Some(Change::Complete) => self.complete(),
        }
    }

    /// A command that asks for what is so already changes nothing.
    pub fn obey(&mut self, command: Command) -> Result<(), Refusal> {
        match (command, self.state) {
            (Command::Pause, Phase::Progressing) => self.stop(Phase::Paused, Halt::Requested),
            (Command::Pause, Phase::Paused | Phase::Failed) | (Command::Undo, Phase::Undone) => {}
            (Command::Resume, Phase::Undone) if self.steps.is_some() => self.begin(),
            (Command::Resume, Phase::Undone) => self.complete(),
            (Command::Pause | Command::Resume | Command::Promote, Phase::Undone | Phase::Complete) => {
                return Err(Refusal::NotUnderWay(self.state));
            }
            (Command::Resume, _) => self.go_on(),
            (Command::Promote, _) => {
                self.step = self.steps.unwrap_or_default();
                self.go_on();
            }
            (Command::Undo, _) => {
                self.stable = self.undo_goal().ok_or(Refusal::NothingEarlier)?.to_owned();
                self.undo(Halt::Requested);
            }
        }
        Ok(())
    }

    /// The revision that `undo` would go back to.
    pub fn undo_goal(&self) -> Option<&str> {
        if self.state != Phase::Complete {
            return Some(&*self.stable).filter(|stable| !stable.is_empty());
        }
        let mut entries = self.history.iter().rev();
        let earlier = entries.find(|entry| entry.was_stable && entry.revision != self.target)?;
        Some(&earlier.revision)
    }

    /// Whether a parent's failure has stopped or undone it.
    pub fn has_failed(&self) -> bool {
        matches!(self.halt, Some(Halt::Failure(_)))
    }

    /// Its state, with the step or the reason.
    pub fn summary(&self) -> String {
        match (self.reason(), self.steps) {
            (Some(reason), _) => format!("{}: {reason}", self.state),
            (None, Some(steps)) if self.is_under_way() && self.step < steps => {
                format!("{}: step {} of {steps}", self.state, self.step + 1)
            }
            (None, _) if self.is_under_way() => format!("{}: the remaining parents", self.state),
            (None, _) => self.state.to_string(),
        }
    }

    /// Why it has stopped, if it has.
    pub fn reason(&self) -> Option<String> {
        Some(match self.halt.as_ref()? {
            Halt::Requested => "on request".to_owned(),
            Halt::Approval => format!("step {} is done, and waits for approval", self.step),
            Halt::StableMissing => "the stable revision is missing, so nothing could be undone".to_owned(),
            Halt::Failure(cause) => cause.clone(),
        })
    }
}

impl Phase {
    pub const ALL: [Self; 5] = [
        Self::Progressing,
        Self::Paused,
        Self::Failed,
        Self::Undone,
        Self::Complete,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Progressing => "progressing",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::Undone => "undone",
            Self::Complete => "complete",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
