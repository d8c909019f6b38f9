//! One ConfigMap that records each rule's kinds and finalizers before their first use, so that they can still be found
//! once they have left the rule.

use std::collections::{BTreeMap, BTreeSet};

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
}

impl Entry {
    pub fn of(rule: &Rule) -> Self {
        let child_kind = |kind: &Kind| {
            let any_namespace = rule.children.iter().any(|child| child.kind == *kind && child.namespace.is_some());
            ChildKind { kind: kind.clone(), any_namespace }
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
        }
    }

    pub fn add(&mut self, other: Self) {
        self.parents.extend(other.parents);
        self.children.extend(other.children);
        self.finalizers.extend(other.finalizers);
    }

    pub fn all_finalizers(&self, rule: &str) -> BTreeSet<String> {
        self.finalizers.iter().cloned().chain([default_finalizer(rule)]).collect()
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
    ledgers.iter().flat_map(entries).for_each(|(rule, entry)| all.entry(rule).or_default().add(entry));
    all
}

pub struct Ledger {
    api: Api,
    pub key: Key,
    /// As last read or written; `None` before that.
    stored: Option<Option<Object>>,
}

impl Ledger {
    pub fn new(api: Api, namespace: &str, name: &str) -> Self {
        Self { api, key: kind().key(namespace, name), stored: None }
    }

    /// Returns the entries afterwards. Writes only if `edit` changes something.
    pub async fn update(&mut self, edit: impl Fn(&mut Entries)) -> Result<Entries> {
        for _ in 0..5 {
            let stored = match self.stored.take() {
                Some(stored) => stored,
                None => self.api.get(&kind(), &self.key).await?,
            };
            let before = stored.as_ref().map(entries).unwrap_or_default();
            let mut after = before.clone();
            edit(&mut after);
            match if after == before { Ok(stored) } else { self.write(stored, &after).await } {
                Err(error) if error.is_stale() || (error.is_gone() && !error.message.contains("namespaces")) => {}
                written => {
                    self.stored = Some(written?);
                    return Ok(after);
                }
            }
        }
        Err(ApiError::new(409, "another writer keeps changing it"))
    }

    async fn write(&self, stored: Option<Object>, entries: &Entries) -> Result<Option<Object>> {
        let mut body = stored.as_ref().map_or_else(|| identity(&kind(), &self.key), Object::to_json);
        json::merge_patch(&mut body, &json!({"metadata": {"labels": {LABEL: "1"}}}));
        body["data"] =
            entries.iter().map(|(rule, entry)| (rule.clone(), Json::from(json!(entry).to_string()))).collect();
        let change = if stored.is_some() { Change::Replace(body) } else { Change::Post(body) };
        self.api.write(&Write { kind: &kind(), key: &self.key, change, manager: MANAGER, dry_run: false }).await
    }
}
