//! One ConfigMap that records each rule's kinds and finalizers before their first use, so that they can still be found
//! once they have left the rule.
//!
//! Each write is guarded by the version that was read, so an entry that another writer added is never lost. The ledger
//! is read once and then remembered, which assumes that only the leader writes it often.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{
    cluster::{ApiError, Change, Result, Write, api::Api},
    object::{Key, Kind, Object, json, marks::MANAGER},
    plan::desire::identity,
    rule::{Rule, default_finalizer},
};

/// On every ledger; its value is the version of the format.
pub const LABEL: &str = "operule.dev/ledger";
const MOST_TRIES: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildKind {
    #[serde(flatten)]
    pub kind: Kind,
    /// Its objects may be outside their parent's namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_namespace: bool,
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
}

impl Entry {
    pub fn of(rule: &Rule) -> Self {
        let child_kind = |kind: &Kind| {
            let any_namespace = rule
                .children
                .iter()
                .any(|child| child.kind == *kind && child.namespace.is_some());
            ChildKind {
                kind: kind.clone(),
                any_namespace,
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

    /// Notes that these are the rule's conditions from `now` on.
    pub fn set_conditions(&mut self, current: BTreeSet<String>, now: Timestamp) {
        for kind in self.conditions.difference(&current) {
            self.former_conditions.insert(kind.clone(), now.as_second());
        }
        self.former_conditions.retain(|kind, _| !current.contains(kind));
        self.conditions = current;
    }

    pub fn add(&mut self, other: Self) {
        self.parents.extend(other.parents);
        self.children.extend(other.children);
        self.finalizers.extend(other.finalizers);
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.parents.is_subset(&self.parents)
            && other.children.is_subset(&self.children)
            && other.finalizers.is_subset(&self.finalizers)
    }

    pub fn all_finalizers(&self, rule: &str) -> BTreeSet<String> {
        self.finalizers
            .iter()
            .cloned()
            .chain([default_finalizer(rule)])
            .collect()
    }
}

pub type Entries = BTreeMap<String, Entry>;

pub fn kind() -> Kind {
    Kind::new("v1", "ConfigMap")
}

/// An entry that someone has garbled is skipped, and written afresh if its rule runs.
pub fn entries(stored: &Object) -> Entries {
    let entry = |(rule, text): (&String, &Json)| Some((rule.clone(), serde_json::from_str(json::text(text)).ok()?));
    json::entries(&stored["data"]).filter_map(entry).collect()
}

/// The ledgers of all operators or, without the right to list those, the ones in `namespace`.
pub async fn find_all(api: &Api, namespace: &str) -> Result<Vec<Object>> {
    match api.list(&kind(), "", LABEL).await {
        Err(error) if error.code == 403 => api.list(&kind(), namespace, LABEL).await,
        found => found,
    }
}

pub fn merged(ledgers: &[Object]) -> Entries {
    let mut all = Entries::new();
    for (rule, entry) in ledgers.iter().flat_map(entries) {
        all.entry(rule).or_default().add(entry);
    }
    all
}

pub struct Ledger {
    api: Api,
    pub key: Key,
    /// As last read or written; `None` if there is none.
    stored: Option<Object>,
    /// Whether `stored` can be relied on.
    is_read: bool,
}

impl Ledger {
    pub fn new(api: Api, namespace: &str, name: &str) -> Self {
        Self {
            api,
            key: kind().key(namespace, name),
            stored: None,
            is_read: false,
        }
    }

    pub async fn read(&mut self) -> Result<Entries> {
        if !self.is_read {
            self.stored = self.api.get(&kind(), &self.key).await?;
            self.is_read = true;
        }
        Ok(self.stored.as_ref().map(entries).unwrap_or_default())
    }

    /// When the ledger that was last read was made.
    pub fn created(&self) -> Option<Timestamp> {
        json::text(&self.stored.as_ref()?["metadata"]["creationTimestamp"])
            .parse()
            .ok()
    }

    /// Returns the entries afterwards. Writes only if `edit` changes something.
    pub async fn update(&mut self, edit: impl Fn(&mut Entries)) -> Result<Entries> {
        let mut failure = ApiError::new(409, "another writer keeps changing it");
        for _ in 0..MOST_TRIES {
            let before = self.read().await?;
            let mut after = before.clone();
            edit(&mut after);
            if after == before {
                return Ok(after);
            }
            self.is_read = false;
            match self.write(&after).await {
                Ok(written) => {
                    self.stored = written;
                    self.is_read = true;
                    return Ok(after);
                }
                // Someone has changed or deleted it. If there was none, it is the namespace that is missing.
                Err(error) if error.is_stale() || (error.is_gone() && self.stored.is_some()) => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    async fn write(&self, entries: &Entries) -> Result<Option<Object>> {
        let mut body = self
            .stored
            .as_ref()
            .map_or_else(|| identity(&kind(), &self.key), Object::to_json);
        json::merge_patch(&mut body, &json!({"metadata": {"labels": {LABEL: "1"}}}));
        body["data"] = entries
            .iter()
            .map(|(rule, entry)| (rule.clone(), Json::from(json!(entry).to_string())))
            .collect();
        let change = if self.stored.is_some() {
            Change::Replace(body)
        } else {
            Change::Post(body)
        };
        self.api
            .write(&Write {
                kind: &kind(),
                key: &self.key,
                change,
                manager: MANAGER,
                dry_run: false,
            })
            .await
    }
}
