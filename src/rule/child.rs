//! A compiled child, and how each of its objects is treated.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value as Json;

use super::Generate;
use crate::{
    diagnostic::{Diagnostic, Source},
    helm::{Chart, RESOURCE_POLICY},
    object::{
        Key, Kind,
        marks::{Keep, Seal},
    },
    plan::policy::{Policy, object_holds_data},
    template::{PieceId, ValueTemplate},
};

pub struct Child {
    pub id: String,
    /// One, unless it has a `set`.
    pub kinds: Vec<Kind>,
    pub name: Option<ValueTemplate>,
    pub namespace: Option<ValueTemplate>,
    pub body: Option<PieceId>,
    pub set: Option<Set>,
    pub when: Option<PieceId>,
    /// Its `when` reads `live`, so its name is needed first.
    pub when_reads_live: bool,
    pub each: Option<PieceId>,
    pub once: Option<ValueTemplate>,
    pub create_when: Option<PieceId>,
    /// Positions of earlier children.
    pub after: Vec<usize>,
    pub ready: Option<PieceId>,
    pub failed: Option<PieceId>,
    pub policy: Policy,
    /// Whether `keep` is written. Only this tells `keep: never` from its absence.
    pub states_keep: bool,
    pub generate: Vec<Generate>,
    /// The position of an earlier child.
    pub owner: Option<usize>,
    pub adopt: Option<PieceId>,
    /// The position of an input.
    pub supersedes: Option<usize>,
}

/// Where the objects of a child come from that names no single one.
pub enum Set {
    /// The documents of its body.
    Objects(PieceId),
    Chart(ChartUse),
}

pub struct ChartUse {
    /// The packed chart, under its path in the directory.
    pub source: Arc<Source>,
    /// A chart that cannot be used fails the parents that want it, and not the rule.
    pub opened: Result<Arc<Chart>, Diagnostic>,
    pub values: Option<ValueTemplate>,
}

impl ChartUse {
    /// Changes with any of the chart's files.
    pub fn version(&self) -> &str {
        match &self.opened {
            Ok(chart) => &chart.digest,
            Err(error) => &error.message,
        }
    }
}

impl Child {
    /// Whether an object with this seal was made as this child. An id may since have gone to another kind.
    pub fn is_named_by(&self, seal: &Seal) -> bool {
        seal.id == self.id && self.kind_of(&seal.object).is_some()
    }

    pub fn kind_of(&self, key: &Key) -> Option<&Kind> {
        self.kinds.iter().find(|kind| key.is_of(kind))
    }

    /// `None` for a child with `objects` or `chart`.
    pub fn only_kind(&self) -> Option<&Kind> {
        match (&self.set, self.kinds.as_slice()) {
            (None, [kind]) => Some(kind),
            _ => None,
        }
    }

    /// Where in its rule the kind at this position is written.
    pub fn kind_path(&self, position: usize) -> Vec<String> {
        let field = match self.set {
            Some(_) => vec!["kinds".to_owned(), position.to_string()],
            None => vec!["kind".to_owned()],
        };
        [vec!["children".to_owned(), self.id.clone()], field].concat()
    }

    /// Whether templates see it as a list.
    pub fn is_list(&self) -> bool {
        self.each.is_some() || self.set.is_some()
    }

    pub fn chart(&self) -> Option<&ChartUse> {
        match &self.set {
            Some(Set::Chart(chart)) => Some(chart),
            _ => None,
        }
    }

    /// The positions of the children that this one waits for.
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        self.after.iter().copied().chain(self.owner)
    }

    /// Whether deleting one of its objects may lose what no render can bring back.
    pub fn may_hold_data(&self) -> bool {
        let mut kinds = self.kinds.iter();
        kinds.any(|kind| self.policy.holds_data(kind) || kind.is("apps", "StatefulSet"))
    }

    /// Whether that is so of any object that has its id, whatever the kind.
    pub fn holds_data(&self) -> bool {
        match self.only_kind() {
            Some(kind) => self.policy.holds_data(kind),
            // The kinds that hold data are known by themselves, and need not make all the others count.
            None => self.policy.keep.is_some() || self.policy.is_parent,
        }
    }

    /// What the rule says of keeping this object, which is a render or is live.
    ///
    /// One `keep` cannot suit all the objects of a set, so unless it is written, those that hold data stay.
    pub fn keep_of(&self, kind: &Kind, object: &Json) -> Option<Keep> {
        if self.set.is_none() {
            return self.policy.keep;
        }
        if object["metadata"]["annotations"][RESOURCE_POLICY] == "keep" {
            return Some(Keep::Always);
        }
        if !self.states_keep && self.policy.cleanup.is_none() && object_holds_data(kind, object) {
            return Some(Keep::Unwanted);
        }
        self.policy.keep
    }

    /// For one object of a set.
    pub fn policy_of(&self, kind: &Kind, object: &Json) -> Cow<'_, Policy> {
        let mut policy = Cow::Borrowed(&self.policy);
        let keep = self.keep_of(kind, object);
        if keep != policy.keep {
            policy.to_mut().keep = keep;
        }
        if self.set.is_some() && kind.is_secret() {
            policy.to_mut().redirect_string_data();
        }
        policy
    }
}
