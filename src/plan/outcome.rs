//! What became of each child of a rule in one pass.

use std::borrow::Cow;

use super::{State, policy::Policy};
use crate::object::{Key, Kind, Object};

/// One object that a rule wants.
pub struct Target<'r> {
    /// The id of its child in the rule.
    pub child: &'r str,
    pub kind: &'r Kind,
    pub key: Key,
    pub policy: Cow<'r, Policy>,
}

/// A state, with the reason for it. The message holds no Secret data.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Verdict {
    pub state: State,
    pub message: String,
    /// It is pending, and will not become ready by itself.
    pub is_stalled: bool,
}

impl Verdict {
    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
            is_stalled: false,
        }
    }

    pub fn stalled(cause: impl Into<String>) -> Self {
        Self {
            is_stalled: true,
            ..Self::new(State::Pending, cause)
        }
    }
}

/// What became of one object of a child.
#[derive(Debug, Clone)]
pub struct Instance {
    /// `None` if its name could not be worked out.
    pub key: Option<Key>,
    pub verdict: Verdict,
    /// Ours, or someone else's that is used.
    pub live: Option<Object>,
    pub is_ours: bool,
    /// It exists as the rule wants it, whether or not it is ready.
    pub is_written: bool,
}

impl Instance {
    pub fn new(key: Option<Key>, verdict: Verdict) -> Self {
        Self {
            key,
            verdict,
            live: None,
            is_ours: false,
            is_written: false,
        }
    }

    /// For an object of ours that this pass has not brought up to date.
    pub fn existing(live: Object, verdict: Verdict) -> Self {
        Self {
            key: Some(live.key()),
            verdict,
            live: Some(live),
            is_ours: true,
            is_written: false,
        }
    }

    /// For an object of ours that needs no write.
    pub fn as_wanted(live: Object, verdict: Verdict) -> Self {
        Self {
            is_written: true,
            ..Self::existing(live, verdict)
        }
    }

    pub fn state(&self) -> State {
        self.verdict.state
    }
}

/// What became of one child.
#[derive(Debug, Clone)]
pub struct Outcome<'r> {
    pub id: &'r str,
    pub kinds: &'r [Kind],
    pub policy: &'r Policy,
    /// It has `each`, `objects` or `chart`.
    pub is_list: bool,
    /// The positions of the earlier children that it waits for.
    pub needs: Vec<usize>,
    /// What the rule wants; none if the child is unwanted.
    pub instances: Vec<Instance>,
    /// Whether what it waits for let it go on.
    pub is_open: bool,
}

impl Outcome<'_> {
    pub fn state(&self) -> State {
        self.worst().map_or(State::Unwanted, Instance::state)
    }

    pub fn worst(&self) -> Option<&Instance> {
        self.instances
            .iter()
            .min_by_key(|instance| (instance.state(), !instance.verdict.is_stalled))
    }

    /// Whether the object at `key` is of one of its kinds.
    pub fn may_name(&self, key: &Key) -> bool {
        self.kinds.iter().any(|kind| key.is_of(kind))
    }

    pub fn knows_all_names(&self) -> bool {
        self.instances.iter().all(|instance| instance.key.is_some())
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.instances.iter().filter_map(|instance| instance.key.as_ref())
    }

    /// The object of a child without `each`.
    pub fn live(&self) -> Option<&Object> {
        self.instances.first()?.live.as_ref()
    }

    /// The same, unless it is someone else's.
    pub fn own_live(&self) -> Option<&Object> {
        self.instances
            .first()
            .filter(|instance| instance.is_ours)?
            .live
            .as_ref()
    }

    /// Whether one of its objects could not be named, rendered or written.
    pub fn has_failed_write(&self) -> bool {
        self.instances
            .iter()
            .any(|instance| instance.state().is_error() && !instance.is_written)
    }
}
