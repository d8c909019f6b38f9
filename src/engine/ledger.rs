//! One ConfigMap that records each rule's kinds and finalizers before their first use, so that they can still be found
//! once they have left the rule.
//!
//! It is read once and then remembered, which assumes that only the leader writes it often.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::book::{self, Book, Page, Pages};
use crate::{
    cluster::Namespaces,
    object::{Kind, Object},
    rule::{Rule, default_finalizer},
};

pub type Ledger = Book<Entry>;
pub type Entries = Pages<Entry>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildKind {
    #[serde(flatten)]
    pub kind: Kind,
    /// Its objects may be outside their parent's namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_namespace: bool,
    /// With `any_namespace`: they are all in this one. Only an operator that keeps to a namespace notes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl ChildKind {
    /// Where its objects may be, for parents in `parents`.
    pub fn reach(&self, parents: &Namespaces) -> Namespaces {
        match &self.namespace {
            Some(namespace) => Namespaces::Only(namespace.clone()),
            None if self.any_namespace => Namespaces::All,
            None => parents.clone(),
        }
    }

    /// Whether this stands for all namespaces, while `kinds` name some for the same kind.
    pub fn is_narrowed_in(&self, kinds: &BTreeSet<Self>) -> bool {
        let is_narrower = |other: &Self| other.kind == self.kind && other.namespace.is_some();
        self.any_namespace && self.namespace.is_none() && !kinds.contains(self) && kinds.iter().any(is_narrower)
    }

    /// One for each namespace in which the rule has children of `kind`, or `None` if a parent can choose one.
    fn by_namespace(rule: &Rule, kind: &Kind) -> Option<Vec<Self>> {
        let mut kinds = Vec::new();
        for child in rule.children.iter().filter(|child| child.kinds.contains(kind)) {
            let namespace = match &child.namespace {
                Some(written) => Some(rule.fixed_namespace(written)?),
                None => None,
            };
            kinds.push(Self {
                kind: kind.clone(),
                any_namespace: namespace.is_some(),
                namespace,
            });
        }
        Some(kinds)
    }
}

/// What is recorded of one rule, as JSON under the rule's name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub parents: BTreeSet<Kind>,
    pub children: BTreeSet<ChildKind>,
    pub finalizers: BTreeSet<String>,
    /// The types of the conditions that it writes now.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
    /// Those that it no longer writes, each with the second since 1970 at which it stopped.
    #[serde(rename = "formerConditions", skip_serializing_if = "BTreeMap::is_empty")]
    pub former_conditions: BTreeMap<String, i64>,
    /// Its parents may be at different revisions, so it matters if its record of rollouts is lost.
    #[serde(rename = "rollingOut", skip_serializing_if = "std::ops::Not::not")]
    pub is_rolling_out: bool,
    /// The revision that all its parents have, if that one has a policy. This too is for when the record is lost.
    #[serde(rename = "rolledOut", skip_serializing_if = "Option::is_none")]
    pub rolled_out: Option<String>,
}

impl Entry {
    pub fn of(rule: &Rule) -> Self {
        let child_kind = |kind: &Kind| {
            let any_namespace = rule
                .children
                .iter()
                .any(|child| child.kinds.contains(kind) && child.namespace.is_some());
            ChildKind {
                kind: kind.clone(),
                any_namespace,
                namespace: None,
            }
        };
        // The scope of a custom kind is not known before it is installed, so it may turn out to need the finalizer.
        let may_be_namespaced = |kind: &Kind| {
            let builtin = crate::schema::builtin(&kind.api_version, &kind.kind);
            Some(builtin.map_or(*kind == rule.parent, |builtin| builtin.namespaced))
        };
        Self {
            parents: [rule.parent.clone()].into(),
            children: rule.child_kinds().into_iter().map(child_kind).collect(),
            finalizers: rule.needed_finalizer(may_be_namespaced).into_iter().collect(),
            ..Self::default()
        }
    }

    /// For an operator whose parents are in `parents`. One that keeps to a namespace may have no right to watch all.
    pub fn within(rule: &Rule, parents: &Namespaces) -> Self {
        let mut entry = Self::of(rule);
        if *parents != Namespaces::All {
            let narrowed = |child: ChildKind| ChildKind::by_namespace(rule, &child.kind).unwrap_or_else(|| vec![child]);
            entry.children = entry.children.into_iter().flat_map(narrowed).collect();
        }
        entry
    }

    /// For revisions of one rule that run side by side.
    pub fn of_all<'r>(revisions: impl IntoIterator<Item = &'r Rule>, parents: &Namespaces) -> Self {
        let mut entry = Self::default();
        for rule in revisions {
            entry.add(Self::within(rule, parents));
        }
        entry
    }

    /// Notes that these are the rule's conditions from `now` on.
    pub fn set_conditions(&mut self, current: BTreeSet<String>, now: Timestamp) {
        for kind in self.conditions.difference(&current) {
            self.former_conditions.insert(kind.clone(), now.as_second());
        }
        self.former_conditions.retain(|kind, _| !current.contains(kind));
        self.conditions = current;
    }

    pub fn needs_rollout_to(&self, revision: &str) -> bool {
        self.is_rolling_out || self.rolled_out.as_ref().is_some_and(|last| last != revision)
    }

    pub fn add(&mut self, other: Self) {
        self.parents.extend(other.parents);
        let lacking = self.lacking(&other.children);
        self.children.extend(lacking);
        self.finalizers.extend(other.finalizers);
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.parents.is_subset(&self.parents)
            && self.lacking(&other.children).is_empty()
            && other.finalizers.is_subset(&self.finalizers)
    }

    /// A kind that is recorded for all namespaces needs no record for single ones.
    fn lacking(&self, kinds: &BTreeSet<ChildKind>) -> Vec<ChildKind> {
        let is_covered = |child: &ChildKind| {
            let mut recorded = self.children.iter();
            recorded.any(|wide| wide.kind == child.kind && wide.is_narrowed_in(kinds))
        };
        let new = kinds.difference(&self.children);
        new.filter(|child| !is_covered(child)).cloned().collect()
    }

    pub fn all_finalizers(&self, rule: &str) -> BTreeSet<String> {
        self.finalizers
            .iter()
            .cloned()
            .chain([default_finalizer(rule)])
            .collect()
    }
}

impl Page for Entry {
    const LABEL: &'static str = "operule.dev/ledger";
}

pub fn merged(ledgers: &[Object]) -> Entries {
    let mut all = Entries::new();
    for (rule, entry) in ledgers.iter().flat_map(book::pages) {
        all.entry(rule).or_default().add(entry);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_optional_fields_keep_their_stored_names() {
        let text = include_str!("../../tests/fixtures/pinned/ledger.json");
        let pinned: serde_json::Value = serde_json::from_str(text).unwrap();
        let entry = Entry {
            conditions: ["Ready".to_owned()].into(),
            former_conditions: [("Synced".to_owned(), 1_700_000_000)].into(),
            is_rolling_out: true,
            rolled_out: Some("2b19e3948243".to_owned()),
            ..Entry::default()
        };
        assert_eq!(serde_json::to_value(&entry).unwrap(), pinned);
        assert_eq!(serde_json::from_value::<Entry>(pinned).unwrap(), entry);
    }

    #[test]
    fn a_kind_in_one_namespace_keeps_its_stored_form() {
        let text = include_str!("../../tests/fixtures/pinned/ledger-kind.json");
        let pinned: serde_json::Value = serde_json::from_str(text).unwrap();
        let child = ChildKind {
            kind: Kind::new("v1", "Pod"),
            any_namespace: true,
            namespace: Some("runners".to_owned()),
        };
        assert_eq!(serde_json::to_value(&child).unwrap(), pinned);
        assert_eq!(serde_json::from_value::<ChildKind>(pinned).unwrap(), child);
    }
}
