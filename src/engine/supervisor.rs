//! Decides which revision of each rule runs, and hands it to the scheduler.
//!
//! A rule, its parameters and its CRDs change together or not at all. Each round takes three steps: [`hold`] keeps back
//! what may be half saved, [`prepare`] makes the cluster ready for the rest, and [`bind`] gives what then runs its watches.
//! A revision that stops at either of the first two leaves the one before it running, or its rule idle if there is none.
//! The cause is logged once, and the revision is tried again.
//!
//! What runs is kept in memory only, and only while this process leads: another leader may have moved on since.

mod bind;
mod hold;
mod prepare;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::sync::watch;

pub use self::bind::{Binding, Obstacle};
use self::{
    bind::Binder,
    hold::{Situation, Wait},
    prepare::{Preparation, Refusal},
};
use super::{
    Engine,
    catalog::{Offer, RuleSet},
    ledger::Ledger,
};
use crate::{
    backoff::Backoff,
    cluster::{ApiError, live::Connection},
};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(30),
};
const LONGEST_REST: Duration = Duration::from_secs(3600);

/// By the name of their rule.
type Offers = BTreeMap<Arc<str>, Offer>;

pub struct Supervisor<'a> {
    engine: &'a Engine,
    ledger: Ledger,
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
            binder: Binder::new(engine, connection),
            running: Offers::new(),
            waits: BTreeMap::new(),
            refusals: BTreeMap::new(),
            ledger_error: None,
            idle: BTreeSet::new(),
        }
    }

    pub async fn run(mut self, bound: watch::Sender<Vec<Arc<Binding>>>) {
        let mut rules = self.engine.rules.clone();
        let mut retries: u32 = 0;
        loop {
            let set = rules.borrow_and_update().clone();
            let started = Timestamp::now();
            let outcome = self.round(&set).await;
            self.report_ledger(outcome.err());
            self.update_metrics(&set);
            bound.send_replace(self.binder.bindings());

            let mut rest = self.time_to_next_wait_end(started);
            if self.ledger_error.is_some() || !self.refusals.is_empty() || self.binder.has_departed_kinds() {
                rest = rest.min(RETRY.pause(retries));
                retries = retries.saturating_add(1);
            }
            tokio::select! {
                Ok(()) = rules.changed() => retries = 0,
                () = tokio::time::sleep(rest) => {}
            }
        }
    }

    /// Fails if the ledger cannot be kept. If it cannot even be read, nothing changes.
    async fn round(&mut self, set: &RuleSet) -> Result<(), ApiError> {
        let entries = self.ledger.read().await?;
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
        let preparation = Preparation::new(self.engine, &self.running, decision.starts, entries);
        let prepared = preparation.run(&mut self.ledger, &emptied).await;
        self.running.extend(prepared.starts);
        self.report_refusals(prepared.refusals);

        let mut known = (*set.known).clone();
        known.extend(self.running.keys().map(ToString::to_string));
        self.binder.bind(&self.running, &Arc::new(known), &prepared.entries);
        prepared.ledger_error.map_or(Ok(()), Err)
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
        let rules: Vec<_> = self.running.values().map(|offer| offer.revision.rule.clone()).collect();
        let refused = self.refusals.values().filter(|refusal| refusal.is_error()).count();
        metrics.supervised(&rules, refused + usize::from(self.ledger_error.is_some()));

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
