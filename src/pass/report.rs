//! What a pass did and found.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value as Json;

use crate::{
    object::{Key, Object},
    plan::State,
    template,
};

/// Something for a person to look at. It holds no Secret data.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Problem {
    /// One word, as in an Event.
    pub reason: &'static str,
    pub child: Option<String>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.child.iter().try_for_each(|child| write!(f, "{child}: "))?;
        f.write_str(&self.message)
    }
}

pub struct ChildReport {
    pub id: String,
    /// `None` if it has no name in this pass.
    pub key: Option<Key>,
    pub state: State,
    pub message: String,
    /// Only in [`Mode::Render`](super::Mode::Render).
    pub rendered: Option<Rendered>,
}

pub struct Rendered {
    pub body: Json,
    /// What it was rendered in, to find the template line behind a field.
    pub scope: template::Scope,
}

pub struct Report {
    /// As the pass left it.
    pub parent: Object,
    /// Why the parent was left alone; finishes the sentence "left alone because ...".
    pub skipped: Option<&'static str>,
    pub children: Vec<ChildReport>,
    pub problems: Vec<Problem>,
    /// What else it waits for.
    pub notes: Vec<String>,
    /// In [`Mode::Render`](super::Mode::Render), the template errors behind the problems.
    pub errors: Vec<template::Error>,
    /// In [`Mode::Render`](super::Mode::Render), the status fields that would be written.
    pub status: Json,
    /// The verb and target of each write.
    pub writes: Vec<(&'static str, Key)>,
    /// The versions that those writes made.
    pub versions: Vec<u64>,
    /// Objects are sealed for an earlier parent of this name.
    pub has_leftovers: bool,
    /// Something failed that may work later.
    pub retry: bool,
    /// The next pass should follow at once.
    pub again: bool,
    pub wake_at: Option<Timestamp>,
}

impl Report {
    pub const SUMMARIES: [&str; 5] = ["ready", "progressing", "error", "deleting", "skipped"];

    pub(super) fn new(parent: Object) -> Self {
        Self {
            parent,
            skipped: None,
            children: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
            status: serde_json::Map::new().into(),
            writes: Vec::new(),
            versions: Vec::new(),
            has_leftovers: false,
            retry: false,
            again: false,
            wake_at: None,
        }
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
