//! Decides which revision of each rule runs, and hands it to the scheduler.
//!
//! A rule, its parameters and its CRDs change together or not at all. Each round takes four steps: [`hold`] keeps back
//! what may be half saved, [`prepare`] makes the cluster ready for the rest, [`stage`] records what then runs and finds
//! the revisions that run beside it, and [`bind`] gives them their watches. A revision that stops at either of the first
//! two leaves the one before it running, or its rule idle if there is none. The cause is logged once, and the revision is
//! tried again.
//!
//! Each leader starts afresh, from the files and the stored revisions: another may have moved on since.

mod bind;
mod clerk;
mod hold;
mod prepare;
mod stage;
mod stock;
mod tell;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::{sync::watch, time::Instant};

use self::{
    bind::Binder,
    hold::{Situation, Wait},
    prepare::{Preparation, Refusal},
    stage::Stager,
    tell::Teller,
};
pub use self::{
    bind::{Binding, Obstacle},
    stage::Stage,
};
use super::{
    Engine,
    catalog::{Offer, RuleSet},
    ledger::{Entries, Entry, Ledger},
};
use crate::{
    backoff::Backoff,
    cluster::{ApiError, live::Connection},
    rule::Rule,
};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(30),
};
const LONGEST_REST: Duration = Duration::from_secs(3600);
/// Two operators of one name may each keep correcting the other's records.
const REST_AFTER_CORRECTION: Duration = Duration::from_secs(5);

type Bound = watch::Sender<Vec<Arc<Binding>>>;

/// By the name of their rule.
type Offers = BTreeMap<Arc<str>, Offer>;

pub struct Supervisor<'a> {
    engine: &'a Engine,
    ledger: Ledger,
    stager: Stager<'a>,
    teller: Teller<'a>,
    binder: Binder<'a>,
    running: Offers,
    /// What the last round found and has logged.
    waits: BTreeMap<Arc<str>, Wait>,
    refusals: BTreeMap<Arc<str>, Refusal>,
    ledger_error: Option<ApiError>,
    /// The rules that are offered and not bound, whose metrics the scheduler therefore does not keep.
    idle: BTreeSet<Arc<str>>,
}

impl<'a> Supervisor<'a> {
    pub fn new(engine: &'a Engine, connection: &'a Connection) -> Self {
        Self {
            engine,
            ledger: Ledger::new(
                engine.api.clone(),
                &engine.share.home,
                &engine.share.object_name("ledger"),
            ),
            stager: Stager::new(engine, connection),
            teller: Teller::new(engine),
            binder: Binder::new(engine, connection),
            running: Offers::new(),
            waits: BTreeMap::new(),
            refusals: BTreeMap::new(),
            ledger_error: None,
            idle: BTreeSet::new(),
        }
    }

    pub async fn run(mut self, bound: Bound) {
        let mut rules = self.engine.rules.clone();
        let mut retries: u32 = 0;
        let mut has_heard = false;
        let mut deaf_until = Instant::now();
        loop {
            let set = rules.borrow_and_update().clone();
            let started = Timestamp::now();
            let corrections = self.stager.clerk.corrections;
            let outcome = self.round(&set, &bound).await;
            self.report_ledger(outcome.err());
            self.update_metrics(&set);
            bound.send_replace(self.binder.bindings());
            if std::mem::take(&mut has_heard) && self.stager.clerk.corrections != corrections {
                deaf_until = Instant::now() + REST_AFTER_CORRECTION;
            }

            let mut rest = self.time_to_next_wait_end(started);
            if !self.stager.stages.is_empty() {
                rest = rest.min(stage::BETWEEN_CHECKS);
            }
            if self.needs_retry() {
                rest = rest.min(RETRY.pause(retries));
                retries = retries.saturating_add(1);
            } else {
                retries = 0;
            }
            let clerk = &self.stager.clerk;
            let change_of_records = async {
                tokio::time::sleep_until(deaf_until).await;
                clerk.hear_of_change().await;
            };
            tokio::select! {
                Ok(()) = rules.changed() => retries = 0,
                () = change_of_records => has_heard = true,
                () = clerk.proposals.arrival() => {}
                () = tokio::time::sleep(rest) => {}
            }
            if has_heard {
                self.stager.clerk.book.doubt();
            }
        }
    }

    fn needs_retry(&self) -> bool {
        let has_failed = self.ledger_error.is_some() || !self.refusals.is_empty();
        has_failed || self.binder.has_departed_kinds() || self.stager.needs_retry()
    }

    /// Fails if the ledger cannot be kept. If it or the records cannot even be read, nothing changes.
    async fn round(&mut self, set: &RuleSet, bound: &Bound) -> Result<(), ApiError> {
        let entries = self.ledger.read().await?;
        if !self.stager.clerk.read().await {
            return Ok(());
        }
        self.stager.clerk.follow_proposals().await;
        self.stager.recall(set, &mut self.running).await;
        let situation = Situation {
            running: &self.running,
            set,
            entries: &entries,
            ledger_created: self.ledger.created(),
            prune_delay: self.engine.prune_delay,
            now: Timestamp::now(),
        };
        let decision = situation.decide();
        self.report_waits(decision.waits);
        for name in &decision.ends {
            self.running.remove(name);
        }
        self.follow_rewordings(set);

        let emptied = self.binder.emptied_kinds();
        let mut preparation = Preparation::new(self.engine, &self.running, decision.starts, entries);
        preparation.try_out(&mut self.ledger, &mut self.stager, &emptied).await;
        // Until it is bound anew, the running revision would take the defaults of the new CRD for its own.
        for name in preparation.staged_under_new_crds() {
            self.binder.suspend(&name);
            bound.send_replace(self.binder.bindings());
        }
        let prepared = preparation.carry_out().await;
        self.running.extend(prepared.starts);
        self.report_refusals(prepared.refusals);

        let refusals = self.refusals.iter();
        let refusals =
            refusals.map(|(name, refusal)| (name.to_string(), vec![format!("{:.1000}", refusal.to_string())]));
        self.stager
            .settle(&self.running, set, &prepared.entries, refusals.collect())
            .await;
        let noted = self.note_revisions().await;
        let mut known = (*set.known).clone();
        known.extend(self.running.keys().map(ToString::to_string));
        let entries = noted.as_ref().unwrap_or(&prepared.entries);
        self.binder
            .bind(&self.running, &self.stager.stages, &Arc::new(known), entries);
        let clerk = &self.stager.clerk;
        self.teller.tell(clerk.known.clone(), clerk.book.object());
        prepared.ledger_error.map_or(noted.map(drop), Err)
    }

    /// Tells the ledger what the revisions that now run side by side need.
    async fn note_revisions(&mut self) -> Result<Entries, ApiError> {
        let edit = |entries: &mut Entries| {
            for (name, offer) in &self.running {
                let stage = self.stager.stages.get(name);
                let rule = &offer.revision.rule;
                let mut revisions: Vec<&Rule> = vec![rule];
                revisions.extend(stage.iter().flat_map(|stage| stage.staging.revisions()));
                let conditions = revisions.iter().flat_map(|rule| rule.condition_types()).collect();
                let entry = entries.entry(name.to_string()).or_default();
                entry.add(Entry::of_all(revisions, &self.engine.share.namespaces));
                entry.set_conditions(conditions, Timestamp::now());
                entry.is_rolling_out = stage.is_some();
                entry.rolled_out = None;
                if stage.is_none() && rule.rollout.is_some() {
                    entry.rolled_out = Some(rule.revision.clone());
                }
            }
        };
        self.ledger.update(edit).await
    }

    /// An edit that changes no meaning still moves lines, and is the text that the next edit is compared with.
    fn follow_rewordings(&mut self, set: &RuleSet) {
        for (name, running) in &mut self.running {
            if let Some(offer) = set.offers.get(name)
                && offer.revision.is_same(&running.revision)
            {
                running.revision = offer.revision.clone();
            }
        }
    }

    /// A wait that was over when the round `started` is only left if the round failed, and then the back-off applies.
    fn time_to_next_wait_end(&self, started: Timestamp) -> Duration {
        let ends = self.waits.values().filter_map(|wait| wait.until);
        let Some(next) = ends.filter(|until| *until > started).min() else {
            return LONGEST_REST;
        };
        let left = Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default();
        left.min(LONGEST_REST)
    }

    fn meanwhile(&self, rule: &str) -> &'static str {
        if self.running.contains_key(rule) {
            "the last good version keeps running"
        } else {
            "the rule is idle"
        }
    }

    fn report_waits(&mut self, waits: BTreeMap<Arc<str>, Wait>) {
        for (name, wait) in &waits {
            if self.waits.get(name) == Some(wait) {
                continue;
            }
            let meanwhile = self.meanwhile(name);
            let awaited = if wait.until.is_some() {
                "the prune delay"
            } else {
                "the files to load"
            };
            tracing::info!(rule = &**name, cause = %wait.reason, "the reload waits for {awaited}; {meanwhile}");
        }
        self.waits = waits;
    }

    fn report_refusals(&mut self, refusals: BTreeMap<Arc<str>, Refusal>) {
        for (name, refusal) in &refusals {
            if self.refusals.get(name) == Some(refusal) {
                continue;
            }
            let meanwhile = self.meanwhile(name);
            if refusal.is_error() {
                tracing::error!(rule = &**name, cause = %refusal, "this version cannot run; {meanwhile}");
            } else {
                tracing::warn!(rule = &**name, cause = %refusal, "this version cannot run yet; {meanwhile}");
            }
        }
        self.refusals = refusals;
    }

    fn report_ledger(&mut self, error: Option<ApiError>) {
        if error != self.ledger_error
            && let Some(error) = &error
        {
            tracing::error!(ledger = %self.ledger.key, %error, "cannot keep the ledger, so new rules and kinds wait");
        }
        self.ledger_error = error;
    }

    fn update_metrics(&mut self, set: &RuleSet) {
        let metrics = &self.engine.metrics;
        let mut rules = Vec::new();
        for (name, offer) in &self.running {
            match self.stager.stages.get(name) {
                Some(stage) if stage.staging.is_undone => rules.extend(stage.staging.stable.clone()),
                _ => rules.push(offer.revision.rule.clone()),
            }
        }
        let refused = self.refusals.values().filter(|refusal| refusal.is_error()).count();
        let unkept = usize::from(self.ledger_error.is_some()) + self.stager.count_errors();
        metrics.supervised(&rules, refused + unkept);

        for name in &self.idle {
            if !set.offers.contains_key(name) {
                metrics.forget(name);
            }
        }
        self.idle = set
            .offers
            .keys()
            .filter(|name| !self.running.contains_key(*name))
            .cloned()
            .collect();
        for name in &self.idle {
            metrics.rule_runs(name, false);
        }
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        self.engine.metrics.unsupervised();
    }
}
