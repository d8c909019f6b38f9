//! Decides, from the records, which revisions of each running rule serve its parents.
//!
//! **Guarantee.** A rule with `rollout` starts only once its revision is stored, and a parent is moved only under a record
//! that is stored. A stored revision that cannot be used serves nobody, and no other takes its place.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Offers,
    clerk::{Clerk, Proposals},
    stock::Stock,
};
use crate::{
    cluster::{ApiError, live::Connection},
    engine::{
        Engine,
        archive::{self, Shelf},
        catalog::{Offer, RuleSet},
        ledger::{Entries, Entry},
        records::{self, Records},
        revision::Revision,
    },
    pass::Staging,
    plan::rollout::{Arrival, Phase, Record},
    rule::Rule,
};

/// How often a rollout makes sure that its revisions are still stored. The account may not watch Secrets.
pub const BETWEEN_CHECKS: Duration = Duration::from_secs(10);

/// A rollout that is under way, or undone.
#[derive(Clone)]
pub struct Stage {
    /// Is the same for as long as the same revisions serve the same parents.
    pub staging: Arc<Staging>,
    pub record: Arc<Record>,
    /// If not, it stands still.
    pub is_stored: bool,
    pub proposals: Arc<Proposals>,
}

/// By the name of their rule.
pub type Stages = BTreeMap<Arc<str>, Stage>;

pub struct Stager<'a> {
    engine: &'a Engine,
    pub clerk: Clerk<'a>,
    stock: Stock,
    pub stages: Stages,
    /// The stored revisions that are needed and cannot be used, by rule and revision.
    losses: BTreeMap<(String, String), archive::Error>,
    is_first_round: bool,
    last_check: Instant,
}

impl<'a> Stager<'a> {
    pub fn new(engine: &'a Engine, connection: &'a Connection) -> Self {
        let clerk = Clerk::new(engine, connection);
        Self {
            engine,
            stock: Stock::new(Shelf::new(engine.api.clone(), clerk.book.key.clone())),
            clerk,
            stages: Stages::new(),
            losses: BTreeMap::new(),
            is_first_round: true,
            last_check: Instant::now(),
        }
    }

    pub fn needs_retry(&self) -> bool {
        let may_store = self.clerk.denial.is_none() && !self.stock.unstored().is_empty();
        may_store || self.clerk.failure.is_some() || !self.losses.is_empty()
    }

    pub fn count_errors(&self) -> usize {
        self.losses.len() + usize::from(self.clerk.failure.is_some())
    }

    /// Adds the last good version of each rule that does not run, and whose files are broken or have changed.
    pub async fn recall(&mut self, set: &RuleSet, running: &mut Offers) {
        for (name, record) in self.clerk.book.last_read() {
            if record.is_removed {
                continue;
            }
            let Some(scope) = &record.scope else {
                continue;
            };
            let is_needed = match set.offers.get(&*name) {
                Some(offer) => offer.revision.rule.revision != record.target,
                None => set.fault_of(&name, &scope.file).is_some(),
            };
            if !is_needed || running.contains_key(&*name) {
                continue;
            }
            let archive = self.stock.fetch(&name, &record.target).await;
            let revision = archive.and_then(|archive| archive.to_revision(&set.generators));
            let Some(revision) = self.note_loss(&name, &record.target, revision) else {
                continue;
            };
            let offer = Offer {
                revision: Arc::new(revision),
                seen: Timestamp::UNIX_EPOCH,
                withdrawn: Some(Timestamp::now()),
            };
            running.insert(name.into(), offer);
        }
    }

    fn note_loss<T>(&mut self, rule: &str, revision: &str, found: Result<T, archive::Error>) -> Option<T> {
        let key = (rule.to_owned(), revision.to_owned());
        match &found {
            Ok(_) => _ = self.losses.remove(&key),
            Err(error) if self.losses.get(&key) == Some(error) => {}
            Err(error) => {
                tracing::error!(
                    rule,
                    cause = describe_loss(revision, error),
                    "its parents are left as they are"
                );
                self.losses.insert(key, error.clone());
            }
        }
        found.ok()
    }

    /// For a revision with `rollout`, which must not start otherwise.
    pub async fn store(&mut self, revision: &Revision) -> Result<(), ApiError> {
        if let Some(denial) = &self.clerk.denial {
            return Err(denial.clone());
        }
        self.stock.hold(revision);
        self.stock.store(&revision.rule.name, &revision.rule.revision).await
    }

    /// Records that these revisions run, and works out `stages`. `refusals` say why others do not.
    pub async fn settle(&mut self, running: &Offers, set: &RuleSet, entries: &Entries, refusals: Complaints) {
        for offer in running.values() {
            self.stock.hold(&offer.revision);
        }
        if self.last_check.elapsed() >= BETWEEN_CHECKS {
            self.last_check = Instant::now();
            self.stock.doubt(|rule| self.stages.contains_key(rule));
        }
        if self.clerk.denial.is_none() {
            for (rule, revision) in self.stock.unstored() {
                self.stock.store(&rule, &revision).await.ok();
            }
        }
        let before = self.clerk.book.last_read();
        let share = &self.engine.share;
        let announce = |records: &mut Records| {
            for (name, offer) in running {
                let rule = &offer.revision.rule;
                let is_news = |entry: &Entry| entry.needs_rollout_to(&rule.revision);
                let arrival = Arrival {
                    is_known_to_be_new: entries.get(&**name).is_some_and(is_news)
                        || may_be_renamed_midway(rule, &before, set),
                    ..records::arrival(rule, share)
                };
                records.entry(name.to_string()).or_default().arrive(arrival);
            }
        };
        self.clerk.amend(announce).await;

        let mut stagings = BTreeMap::new();
        for (name, offer) in running {
            if let Some(staging) = self.staging(&offer.revision.rule, set).await {
                stagings.insert(name.clone(), staging);
            }
        }
        self.record_errors(running, set, refusals).await;
        self.stages.clear();
        for (name, staging) in stagings {
            let Some(record) = self.clerk.known.get(&*name) else {
                continue;
            };
            let stage = Stage {
                is_stored: is_fit(&staging, record) && self.clerk.is_stored(&name),
                staging,
                record: Arc::new(record.clone()),
                proposals: self.clerk.proposals.clone(),
            };
            self.stages.insert(name, stage);
        }
        self.stock.follow(&self.clerk.known);
        self.stock.discard_old(&before, &self.clerk.book.last_read()).await;
        self.is_first_round = false;
    }

    async fn staging(&mut self, target: &Arc<Rule>, set: &RuleSet) -> Option<Arc<Staging>> {
        let name = &*target.name;
        let record = self.clerk.known.get(name)?.clone();
        let needed = archive::earlier_revisions(&record);
        let current = self.stages.get(name).map(|stage| stage.staging.clone());
        let current = current.filter(|staging| is_for(staging, &record));
        let mut earlier = BTreeMap::new();
        for revision in needed {
            let at_hand = current.as_ref().and_then(|staging| staging.earlier_revision(revision));
            let rule = match at_hand {
                Some(rule) => Some(rule),
                None => self.load(revision, target, set).await,
            };
            earlier.extend(rule.map(|rule| (revision.to_owned(), rule)));
        }
        match current {
            Some(current) if current.earlier().count() == earlier.len() => Some(current),
            _ => archive::staging(&record, target, &earlier),
        }
    }

    async fn load(&mut self, revision: &str, target: &Rule, set: &RuleSet) -> Option<Arc<Rule>> {
        let archive = self.stock.fetch(&target.name, revision).await;
        let rule = archive.and_then(|archive| archive.under(target, &set.generators));
        if rule.is_ok() && self.clerk.denial.is_none() {
            self.stock.store(&target.name, revision).await.ok();
        }
        self.note_loss(&target.name, revision, rule)
    }

    async fn record_errors(&mut self, running: &Offers, set: &RuleSet, refusals: Complaints) {
        let known = &self.clerk.known;
        self.losses.retain(|(rule, revision), _| {
            let Some(record) = known.get(rule) else { return false };
            if running.contains_key(&**rule) {
                return archive::earlier_revisions(record).contains(&&**revision);
            }
            set.known.contains(rule) && *revision == record.target
        });
        let mut errors = complaints(known, set, refusals);
        let mut lack_stable = BTreeSet::new();
        for ((rule, revision), error) in &self.losses {
            errors
                .entry(rule.clone())
                .or_default()
                .push(describe_loss(revision, error));
            let is_stable = known.get(rule).is_some_and(|record| record.stable == *revision);
            if is_stable && running.contains_key(&**rule) && !matches!(error, archive::Error::Api(_)) {
                lack_stable.insert(rule.clone());
            }
        }
        for name in running.keys().chain(set.offers.keys()) {
            errors.entry(name.to_string()).or_default();
        }

        let left = self
            .clerk
            .take_charge_of(errors.keys().cloned().collect(), self.is_first_round);
        let note = |records: &mut Records| {
            for (rule, errors) in &errors {
                let record = records.entry(rule.clone()).or_default();
                record.error = (!errors.is_empty()).then(|| errors.join("; "));
                if lack_stable.contains(rule) {
                    record.miss_stable();
                }
            }
            // Another process may run those that are written in the directory and were not asked for.
            for (rule, record) in records.iter_mut().filter(|(rule, _)| left.contains(*rule)) {
                record.is_removed |= !set.known.contains(rule);
                record.error = None;
            }
            records.retain(|_, record| !record.target.is_empty() || record.error.is_some());
        };
        self.clerk.amend(note).await;
    }
}

/// What is wrong with each rule, by its name.
pub type Complaints = BTreeMap<String, Vec<String>>;

fn complaints(records: &Records, set: &RuleSet, refusals: Complaints) -> Complaints {
    let mut complaints = refusals;
    let mut unclaimed: Vec<_> = set.faults.iter().collect();
    for (rule, record) in records.iter().filter(|(_, record)| !record.is_removed) {
        let Some(scope) = &record.scope else { continue };
        if let Some(fault) = set.fault_of(rule, &scope.file) {
            complaints.entry(rule.clone()).or_default().push(fault.message.clone());
            unclaimed.retain(|fault| !fault.holds(rule, &scope.file));
        }
    }
    for fault in unclaimed {
        let name = fault.name();
        if !name.is_empty() {
            complaints.entry(name).or_default().push(fault.message.clone());
        }
    }
    complaints
}

/// Whether a rule of the same parents has left the files in the middle of its rollout.
fn may_be_renamed_midway(rule: &Rule, records: &Records, set: &RuleSet) -> bool {
    let mut gone = records.iter().filter(|(name, _)| !set.known.contains(*name));
    gone.any(|(_, record)| record.state != Phase::Complete && record.has_parent(&rule.parent))
}

fn describe_loss(revision: &str, error: &archive::Error) -> String {
    if revision.is_empty() {
        let cause = "the record of its rollout was lost, or it may have been renamed during one";
        return format!("{cause}, so its stable revision is not known");
    }
    format!("the stored revision {revision} {error}")
}

fn is_for(staging: &Staging, record: &Record) -> bool {
    let stable = staging.stable.as_ref();
    record.state != Phase::Complete
        && staging.number == record.number
        && staging.target.revision == record.target
        && staging.is_undone == (record.state == Phase::Undone)
        && staging.superseded.keys().eq(&record.superseded)
        && stable.is_none_or(|stable| stable.revision == record.stable)
}

/// Whether parents may be moved with these revisions.
fn is_fit(staging: &Staging, record: &Record) -> bool {
    is_for(staging, record) && (staging.stable.is_some() || record.knows_of_loss)
}
