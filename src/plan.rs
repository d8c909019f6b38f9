//! Pure decisions: what to do about a child, what may be deleted, and how the status must change.

pub mod clash;
pub mod conditions;
pub mod decide;
pub mod deletion;
pub mod desire;
#[cfg(test)]
mod growth;
pub mod hash;
pub mod hidden;
pub mod leftovers;
pub mod loops;
pub mod managers;
mod mirror;
pub mod nesting;
pub mod order;
pub mod outcome;
pub mod policy;
pub mod post;
pub mod problem;
pub mod protect;
pub mod prune;
pub mod ready;
pub mod record;
pub mod redact;
pub mod release;
pub mod restore;
pub mod rollout;
pub mod runs;
pub mod status;
pub mod teardown;
pub mod tracking;
pub mod versions;

use std::fmt;

use serde::Deserialize;

/// What became of a child in a pass, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Invalid,
    Failed,
    Conflict,
    Waiting,
    Pending,
    Held,
    Ready,
    Unwanted,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Failed => "failed",
            Self::Conflict => "conflict",
            Self::Waiting => "waiting",
            Self::Pending => "pending",
            Self::Held => "held",
            Self::Ready => "ready",
            Self::Unwanted => "unwanted",
        }
    }

    pub fn is_error(self) -> bool {
        self <= Self::Conflict
    }

    /// Whether the children that are `after` it may go on.
    pub fn is_done(self) -> bool {
        self >= Self::Held
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
