//! What a pass did and found.

use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;

use crate::{
    cluster::ApiError,
    object::{Key, Object, touched::Touched},
    plan::{
        State,
        deletion::Kept,
        leftovers::Orphan,
        outcome::Outcome,
        problem::{Problem, Reason},
        rollout::Standing,
    },
    sync::Written,
};

#[derive(Default)]
pub struct Reconciled {
    /// `None` if the parent is gone.
    pub report: Option<Report>,
    pub leftovers: Leftovers,
    /// During a rollout, unless only the next pass can tell.
    pub standing: Option<Standing>,
}

impl Reconciled {
    pub fn writes(&self) -> impl Iterator<Item = &Written> {
        self.report
            .iter()
            .flat_map(|report| &report.writes)
            .chain(&self.leftovers.deleted)
    }
}

/// What became of the objects that are sealed for a parent which is not there.
#[derive(Default)]
pub struct Leftovers {
    pub deleted: Vec<Written>,
    pub orphans: Vec<Orphan>,
    /// The UID in the seal of what was deleted.
    pub parent_uid: Option<String>,
    /// An object changed just before it was to be deleted.
    pub is_unfinished: bool,
    /// Why it has to be tried again.
    pub failure: Option<ApiError>,
}

pub struct Report {
    /// As the pass left it.
    pub parent: Object,
    pub skipped: Option<Skip>,
    pub children: Vec<ChildReport>,
    pub problems: Vec<Problem>,
    /// What else it waits for.
    pub notes: Vec<String>,
    /// What to know about the Helm releases that this pass has taken objects from.
    pub takeovers: BTreeSet<String>,
    /// The objects that no child wants as they are, and why they stay.
    pub kept: Vec<(Key, Kept)>,
    /// The objects that its inputs gave.
    pub read: Vec<Key>,
    /// The parts of the status of children and inputs, beside readiness, whose change could give another result.
    pub depends_on: Touched,
    pub writes: Vec<Written>,
    /// Objects are sealed for an earlier parent of this name.
    pub has_leftovers: bool,
    pub next: Next,
}

/// When the parent needs another pass, even if nothing changes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Next {
    /// Something failed that may work later.
    pub retry: bool,
    /// At once.
    pub again: bool,
    pub wake_at: Option<Timestamp>,
}

impl Next {
    pub(super) fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

/// Why a parent was left alone. It reads as the end of a sentence, after "because".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    RuleRemoved,
    RevisionMissing,
    Paused,
    NotSelected,
    FailsWhen,
    Terminating,
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RuleRemoved => "its rule was removed",
            Self::RevisionMissing => "the stored revision that serves it cannot be read",
            Self::Paused => "it is paused",
            Self::NotSelected => "its labels do not match the rule's `parent.selector`",
            Self::FailsWhen => "it fails the rule's `when`",
            Self::Terminating => "it is being deleted",
        })
    }
}

pub struct ChildReport {
    pub id: String,
    /// `None` if it has no name in this pass.
    pub key: Option<Key>,
    pub state: State,
    pub message: String,
}

impl ChildReport {
    /// One for each of the child's objects, or one that says that it is unwanted.
    pub(super) fn all(outcome: &Outcome<'_>) -> Vec<Self> {
        let id = || outcome.id.to_owned();
        if outcome.instances.is_empty() {
            return vec![Self {
                id: id(),
                key: None,
                state: State::Unwanted,
                message: String::new(),
            }];
        }
        let reports = outcome.instances.iter().map(|instance| Self {
            id: id(),
            key: instance.key.clone(),
            state: instance.state(),
            message: instance.verdict.message.clone(),
        });
        reports.collect()
    }
}

impl Report {
    pub const SUMMARIES: [&str; 5] = ["ready", "progressing", "error", "deleting", "skipped"];

    /// The problems of the rule and its writes, without the children that are stalled.
    pub fn faults(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.reason != Reason::Stalled)
    }

    /// Why the parent is not ready.
    pub fn cause(&self) -> Option<String> {
        if let Some(problem) = self.problems.first() {
            return Some(problem.to_string());
        }
        if let Some(skip) = self.skipped {
            return Some(skip.to_string());
        }
        let unready = self.children.iter().filter(|child| !child.state.is_done());
        // The others may only be waiting for that one.
        let child = unready.min_by_key(|child| child.state != State::Pending)?;
        Some(format!("{}: {}", child.id, child.message))
    }

    /// One word for the parent as a whole.
    pub fn summary(&self) -> &'static str {
        match self.skipped {
            Some(_) => "skipped",
            None if !self.problems.is_empty() => "error",
            None if self.parent.is_terminating() => "deleting",
            None if self.children.iter().all(|child| child.state.is_done()) => "ready",
            None => "progressing",
        }
    }
}
