//! Makes the cluster ready for new revisions: the stored copy and the ledger first, then the CRDs.
//!
//! No CRD is written until all else that its revisions need has succeeded, including a dry run of each of their CRDs.
//! Rules that share a CRD change together: while one stays at a revision with the old CRD, so do the others. The server
//! has no transactions, so a write that fails after its dry run passed can still leave an earlier CRD installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value as Json;

use super::{Offers, stage::Stager};
use crate::{
    cluster::ApiError,
    engine::{
        Engine,
        crds::{self, Installation},
        ledger::{ChildKind, Entries, Entry, Ledger},
        revision::Revision,
    },
    object::{Kind, crd},
};

/// How long a CRD that was just installed gets to be served, before its rule is bound and waits by itself.
const SERVING_TRIES: usize = 50;
const SERVING_PAUSE: Duration = Duration::from_millis(100);

/// Why a revision does not get to run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("cannot install the CRD {name}: {error}")]
    Crd { name: String, error: crds::Error },
    #[error("its new parent kind cannot be used: {0}")]
    Parent(ApiError),
    #[error("cannot keep the ledger: {0}")]
    Ledger(ApiError),
    #[error("it has `rollout`, and cannot be stored: {0}")]
    Storage(ApiError),
    #[error("it shares the CRD {crd} with the rule `{rule}`, which stays at its running version")]
    SharedCrd { crd: String, rule: Arc<str> },
}

impl Refusal {
    /// False if it only follows from another rule's error or wait.
    pub fn is_error(&self) -> bool {
        !matches!(self, Self::SharedCrd { .. })
    }
}

pub struct Prepared {
    /// The cluster is ready for these.
    pub starts: Offers,
    pub refusals: BTreeMap<Arc<str>, Refusal>,
    pub entries: Entries,
    /// A failed write to the ledger that no refusal tells of.
    pub ledger_error: Option<ApiError>,
}

pub struct Preparation<'a> {
    engine: &'a Engine,
    running: &'a Offers,
    /// The CRDs that have passed their dry run, by name.
    installations: BTreeMap<String, Installation>,
    prepared: Prepared,
}

impl<'a> Preparation<'a> {
    /// `starts` are to join or replace `running`. `entries` is what the ledger holds now.
    pub fn new(engine: &'a Engine, running: &'a Offers, starts: Offers, entries: Entries) -> Self {
        let prepared = Prepared {
            starts,
            refusals: BTreeMap::new(),
            entries,
            ledger_error: None,
        };
        Self {
            engine,
            running,
            installations: BTreeMap::new(),
            prepared,
        }
    }

    /// Does all but write the CRDs. It also strikes the `emptied` kinds off the ledger.
    pub async fn try_out(&mut self, ledger: &mut Ledger, stager: &mut Stager<'_>, emptied: &[(Arc<str>, ChildKind)]) {
        self.keep_sharers_together();
        self.try_crds().await;
        self.check_parents().await;
        self.store(stager).await;
        self.record(ledger, emptied, stager).await;
    }

    /// The rules that are about to be rolled out, and to get a new CRD.
    pub fn staged_under_new_crds(&self) -> Vec<Arc<str>> {
        let is_written = |name: &String| self.installations.get(name).is_some_and(|it| it.written().is_some());
        let staged = self.staged().into_iter();
        let changing = staged.filter(|revision| revision.crds.keys().any(is_written));
        changing.map(|revision| revision.rule.name.clone()).collect()
    }

    pub async fn carry_out(mut self) -> Prepared {
        self.install_crds().await;
        self.wait_until_served().await;
        self.prepared
    }

    fn staged(&self) -> Vec<Arc<Revision>> {
        let revisions = self.prepared.starts.values().map(|offer| &offer.revision);
        revisions
            .filter(|revision| revision.rule.rollout.is_some())
            .cloned()
            .collect()
    }

    async fn store(&mut self, stager: &mut Stager<'_>) {
        for staged in self.staged() {
            if let Err(error) = stager.store(&staged).await {
                self.refuse(&Refusal::Storage(error), |revision| {
                    revision.rule.name == staged.rule.name
                });
            }
        }
    }

    fn refuse(&mut self, refusal: &Refusal, is_refused: impl Fn(&Revision) -> bool) {
        let Prepared { starts, refusals, .. } = &mut self.prepared;
        for (name, _) in starts.extract_if(.., |_, offer| is_refused(&offer.revision)) {
            refusals.insert(name, refusal.clone());
        }
        self.keep_sharers_together();
    }

    fn keep_sharers_together(&mut self) {
        while let Some((name, refusal)) = self.sharer_ahead() {
            self.prepared.starts.remove(&name);
            self.prepared.refusals.insert(name, refusal);
        }
    }

    /// A starting rule that would change a CRD under one that stays as it is.
    fn sharer_ahead(&self) -> Option<(Arc<str>, Refusal)> {
        if !self.engine.installs_crds {
            return None;
        }
        let starts = &self.prepared.starts;
        for (rule, staying) in self.running.iter().filter(|(name, _)| !starts.contains_key(*name)) {
            for (crd, old) in &staying.revision.crds {
                for (name, offer) in starts {
                    if offer.revision.crds.get(crd).is_some_and(|new| new != old) {
                        return Some((
                            name.clone(),
                            Refusal::SharedCrd {
                                crd: crd.clone(),
                                rule: rule.clone(),
                            },
                        ));
                    }
                }
            }
        }
        None
    }

    fn wanted_crds(&self) -> BTreeMap<String, Arc<Json>> {
        self.prepared
            .starts
            .values()
            .flat_map(|offer| offer.revision.crds.clone())
            .collect()
    }

    fn refuse_crd(&mut self, name: &str, mut error: crds::Error) {
        let mut revisions = self.prepared.starts.values().map(|offer| &offer.revision);
        if let Some(revision) = revisions.find(|revision| revision.crds.contains_key(name)) {
            error = error.placed(&revision.crds[name], &revision.files);
        }
        self.refuse(
            &Refusal::Crd {
                name: name.to_owned(),
                error,
            },
            |revision| revision.crds.contains_key(name),
        );
    }

    async fn try_crds(&mut self) {
        if !self.engine.installs_crds {
            return;
        }
        let from_files = self.running.values().filter(|offer| offer.withdrawn.is_none());
        let settled: BTreeMap<_, _> = from_files.flat_map(|offer| &offer.revision.crds).collect();
        for (name, crd) in self.wanted_crds() {
            if settled.get(&name) == Some(&&crd) {
                continue;
            }
            match Installation::tried(&self.engine.api, &crd).await {
                Ok(installation) => {
                    self.installations.insert(name, installation);
                }
                Err(error) => self.refuse_crd(&name, error),
            }
        }
    }

    /// The parent kind of each starting rule that runs with another one: the rule's name, the old kind and the new.
    fn changed_parents(&self) -> Vec<(Arc<str>, Kind, Kind)> {
        let mut changed = Vec::new();
        for (name, offer) in &self.prepared.starts {
            let Some(running) = self.running.get(name) else {
                continue;
            };
            let old = &running.revision.rule.parent;
            let new = &offer.revision.rule.parent;
            if old != new {
                changed.push((name.clone(), old.clone(), new.clone()));
            }
        }
        changed
    }

    fn will_serve(&self, kind: &Kind) -> bool {
        let written = self.installations.values().filter_map(Installation::written);
        written
            .flat_map(|written| crd::Crd::new(written).served_versions())
            .any(|version| version.kind() == *kind)
    }

    /// A rule does not leave a parent kind that is served for one that is not.
    async fn check_parents(&mut self) {
        let api = &self.engine.api;
        for (name, old, new) in self.changed_parents() {
            if self.will_serve(&new) {
                continue;
            }
            let Err(error) = api.discover(&new).await else { continue };
            let is_old_gone = api.discover(&old).await.is_err_and(|error| error.is_not_installed());
            if !is_old_gone {
                self.refuse(&Refusal::Parent(error), |revision| revision.rule.name == name);
            }
        }
    }

    async fn record(&mut self, ledger: &mut Ledger, emptied: &[(Arc<str>, ChildKind)], stager: &Stager<'_>) {
        let parents = &self.engine.share.namespaces;
        let edit = |entries: &mut Entries| {
            for (rule, kind) in emptied {
                if let Some(entry) = entries.get_mut(&**rule) {
                    entry.children.remove(kind);
                }
            }
            for (name, offer) in self.running.iter().chain(&self.prepared.starts) {
                entries
                    .entry(name.to_string())
                    .or_default()
                    .add(Entry::within(&offer.revision.rule, parents));
            }
            for (name, offer) in &self.prepared.starts {
                let rule = &offer.revision.rule;
                // Otherwise an earlier revision may go on writing others. This only spares a second write.
                let runs_alone = rule.rollout.is_none() && !stager.stages.contains_key(name);
                if runs_alone && let Some(entry) = entries.get_mut(&**name).filter(|entry| !entry.is_rolling_out) {
                    entry.set_conditions(rule.condition_types(), jiff::Timestamp::now());
                }
            }
        };
        match ledger.update(edit).await {
            Ok(entries) => self.prepared.entries = entries,
            Err(error) => {
                let mut recorded = BTreeSet::new();
                for (name, offer) in &self.prepared.starts {
                    let entry = self.prepared.entries.get(&**name);
                    if entry.is_some_and(|entry| entry.covers(&Entry::within(&offer.revision.rule, parents))) {
                        recorded.insert(name.clone());
                    }
                }
                if recorded.len() == self.prepared.starts.len() {
                    self.prepared.ledger_error = Some(error);
                    return;
                }
                self.refuse(&Refusal::Ledger(error), |revision| {
                    !recorded.contains(&revision.rule.name)
                });
            }
        }
    }

    async fn install_crds(&mut self) {
        let names: Vec<String> = self.installations.keys().cloned().collect();
        for name in names {
            let is_wanted = self
                .prepared
                .starts
                .values()
                .any(|offer| offer.revision.crds.contains_key(&name));
            if is_wanted && let Err(error) = self.installations[&name].carry_out(&self.engine.api).await {
                self.refuse_crd(&name, error.into());
            }
        }
    }

    /// So that the old revision runs until the new one can.
    async fn wait_until_served(&self) {
        for (_, _, new) in self.changed_parents() {
            if !self.will_serve(&new) {
                continue;
            }
            for _ in 0..SERVING_TRIES {
                if self.engine.api.discover(&new).await.is_ok() {
                    break;
                }
                tokio::time::sleep(SERVING_PAUSE).await;
            }
        }
    }
}
