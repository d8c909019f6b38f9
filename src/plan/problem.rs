//! Something for a person to look at.

use std::fmt;

use serde::Deserialize;

use super::State;

/// It holds no Secret data.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Problem {
    pub reason: Reason,
    pub child: Option<String>,
    pub message: String,
}

/// The name of each is the reason of its Event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub enum Reason {
    Invalid,
    Failed,
    Conflict,
    Fight,
    InputUnreadable,
    PatchFailed,
    StatusInvalid,
    StatusFailed,
    StatusDropped,
    ParentFailed,
    CleanupGivenUp,
    /// A child will not become ready by itself.
    Stalled,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            child: None,
            message: message.into(),
        }
    }

    pub fn of_child(self, id: &str) -> Self {
        Self {
            child: Some(id.to_owned()),
            ..self
        }
    }
}

impl Reason {
    /// `None` for a state that is no error.
    pub fn of(state: State) -> Option<Self> {
        match state {
            State::Invalid => Some(Self::Invalid),
            State::Failed => Some(Self::Failed),
            State::Conflict => Some(Self::Conflict),
            _ => None,
        }
    }

    /// Whether the reason of a Ready condition is one of these.
    pub fn is_named(reason: &str) -> bool {
        serde_json::from_value::<Self>(reason.into()).is_ok()
    }

    /// Whether templates see it as `problem`. To them a stalled child is pending, which released rules rely on.
    pub fn reaches_templates(self) -> bool {
        self != Self::Stalled
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(child) = &self.child {
            write!(f, "{child}: ")?;
        }
        f.write_str(&self.message)
    }
}
