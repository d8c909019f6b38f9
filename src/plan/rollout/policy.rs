//! A rule's `rollout`.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::object::{Object, selector::Selector};

#[derive(Debug, Clone)]
pub struct Policy {
    pub steps: Vec<Step>,
    pub max_unavailable: Amount,
    pub deadline: Duration,
    pub on_failure: OnFailure,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub reach: Reach,
    pub soak: Duration,
    pub needs_approval: bool,
}

/// Which parents a step moves.
#[derive(Debug, Clone)]
pub enum Reach {
    Selector(Selector),
    UpTo(Amount),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    /// Move no more parents.
    #[default]
    Pause,
    /// Move them all back.
    Undo,
}

impl Policy {
    /// The first step whose selector takes this parent, or else the one after the last, which takes the rest.
    pub fn step_of(&self, parent: &Object) -> usize {
        let selects = |step: &Step| matches!(&step.reach, Reach::Selector(selector) if selector.matches(parent));
        self.steps.iter().position(selects).unwrap_or(self.steps.len())
    }

    /// How many of `total` parents may be moved and not yet ready.
    pub fn budget(&self, total: usize) -> usize {
        match self.max_unavailable {
            Amount::Count(count) => count,
            Amount::Percent(percent) => (total * percent / 100).max(1),
        }
    }

    /// How many of `total` parents are to be moved by the end of a step, whatever their labels.
    pub(super) fn quota(&self, step: usize, total: usize) -> usize {
        match self.steps.get(step).map(|step| &step.reach) {
            Some(Reach::UpTo(Amount::Count(count))) => *count,
            Some(Reach::UpTo(Amount::Percent(percent))) => (total * percent).div_ceil(100),
            Some(Reach::Selector(_)) | None => 0,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
