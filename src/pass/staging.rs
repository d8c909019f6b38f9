//! The revisions of one rule that are in play while a rollout is under way, or undone.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::{
    object::{Object, selector::Selector},
    plan::rollout::Mark,
    rule::{Child, Rule},
};

/// A revision is `None` if it is stored and cannot be read.
pub struct Staging {
    pub number: u64,
    pub stable: Option<Arc<Rule>>,
    pub target: Arc<Rule>,
    pub superseded: BTreeMap<String, Option<Arc<Rule>>>,
    /// No mark counts.
    pub is_undone: bool,
    /// Objects of a revision that was undone or superseded.
    pub may_have_leftovers: bool,
}

impl Staging {
    /// Whoever edits the mark can choose only among the revisions of this rollout.
    pub fn mark_of(&self, parent: &Object) -> Option<Mark> {
        let mark = Mark::of(parent, &self.target.name)?;
        let is_in_play = mark.revision == self.target.revision || self.superseded.contains_key(&mark.revision);
        (!self.is_undone && mark.rollout == self.number && is_in_play).then_some(mark)
    }

    /// The revision that serves a parent with this mark.
    pub fn serving(&self, mark: Option<&Mark>) -> Option<&Rule> {
        match mark.map(|mark| self.superseded.get(&mark.revision)) {
            None => self.stable.as_deref(),
            Some(Some(superseded)) => superseded.as_deref(),
            Some(None) => Some(&self.target),
        }
    }

    /// Says which of them serves a parent.
    pub fn describe(&self, serving: &Rule) -> String {
        let target = &self.target.revision;
        match &serving.revision {
            revision if revision == target => format!("moved to revision {target}"),
            revision if self.is_undone => format!("at revision {revision}, since {target} was undone"),
            revision => format!("at revision {revision}, and not yet at {target}"),
        }
    }

    /// All but the target.
    pub fn earlier(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.stable.iter().chain(self.superseded.values().flatten())
    }

    pub fn earlier_revision(&self, revision: &str) -> Option<Arc<Rule>> {
        self.earlier().find(|rule| rule.revision == revision).cloned()
    }

    pub fn revisions(&self) -> impl Iterator<Item = &Rule> {
        self.earlier().chain([&self.target]).map(|rule| &**rule)
    }

    /// Selects the parents of every revision, and perhaps more.
    pub fn selector(&self) -> Selector {
        Selector::covering(self.revisions().map(|rule| &rule.selector))
    }

    /// Whether any revision could delete something that holds data.
    pub(super) fn guards_data(&self) -> bool {
        self.revisions().any(|rule| {
            let mut children = rule.children.iter();
            rule.delete_when.is_some() || children.any(Child::may_hold_data)
        })
    }
}

impl fmt::Debug for Staging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rollout {} to {}", self.number, self.target.revision)
    }
}
