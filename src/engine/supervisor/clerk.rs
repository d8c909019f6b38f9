//! Keeps the records of the rules' revisions.
//!
//! **Guarantee.** What it [knows](Clerk::known) always has the running revision as its target. That is what is stored,
//! unless a write has failed or the account may not read the records; [`Clerk::is_stored`] tells.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    cluster::{ApiError, bell::Bell, live::Connection, watches::Fed},
    engine::{
        Engine,
        book::{self, Page},
        records::{self, RecordBook, Records},
    },
    plan::rollout::{Proposal, Record},
};

/// What the scheduler has found out about each rollout, on its way to the records.
#[derive(Default)]
pub struct Proposals {
    latest: Mutex<BTreeMap<String, Proposal>>,
    arrived: Notify,
}

impl Proposals {
    pub fn send(&self, rule: &str, proposal: Proposal) {
        self.latest.lock().insert(rule.to_owned(), proposal);
        self.arrived.notify_one();
    }

    pub async fn arrival(&self) {
        self.arrived.notified().await;
    }
}

pub struct Clerk<'a> {
    connection: &'a Connection,
    pub book: RecordBook,
    pub proposals: Arc<Proposals>,
    pub known: Records,
    /// What was stored when `known` was worked out.
    basis: Records,
    /// The rules whose records this process keeps up.
    own: BTreeSet<String>,
    bell: Option<Fed<Bell>>,
    /// The account may not read the records.
    pub denial: Option<ApiError>,
    /// Of the last read or write.
    pub failure: Option<ApiError>,
    /// How many writes it has made of its own accord, and not for a proposal.
    pub corrections: u64,
}

impl<'a> Clerk<'a> {
    pub fn new(engine: &Engine, connection: &'a Connection) -> Self {
        let name = engine.share.object_name(records::PURPOSE);
        Self {
            connection,
            book: RecordBook::new(engine.api.clone(), &engine.share.home, &name),
            proposals: Arc::default(),
            known: Records::new(),
            basis: Records::new(),
            own: BTreeSet::new(),
            bell: None,
            denial: None,
            failure: None,
            corrections: 0,
        }
    }

    /// False if nothing may change for now, since the records could say that a rollout is under way.
    pub async fn read(&mut self) -> bool {
        match self.book.read().await {
            Ok(_) => {
                self.denial = None;
                let watches = &self.connection.watches;
                let listen = || watches.bell(book::kind(), &self.book.key, Record::LABEL);
                self.bell.get_or_insert_with(listen);
                true
            }
            Err(error) if error.code == 403 => {
                if self.denial.is_none() {
                    let advice = "apply `operule manifests` again for the rights";
                    tracing::warn!(%error, "no revision is stored, and no rule with `rollout` can start; {advice}");
                }
                self.denial = Some(error);
                self.failure = None;
                true
            }
            Err(error) => {
                self.note(Some(error));
                false
            }
        }
    }

    /// Returns once someone may have changed the records.
    pub async fn hear_of_change(&self) {
        match &self.bell {
            Some(bell) => bell.rings().await,
            None => std::future::pending().await,
        }
    }

    pub fn is_stored(&self, rule: &str) -> bool {
        let both = self.known.get(rule).zip(self.basis.get(rule));
        self.denial.is_none() && both.is_some_and(|(known, stored)| known.is_level_with(stored))
    }

    /// Says whose records to put back if they are lost. Returns the rules that have left, which at first are all others.
    pub fn take_charge_of(&mut self, rules: BTreeSet<String>, is_first_round: bool) -> BTreeSet<String> {
        if is_first_round {
            self.own = self.book.last_read().into_keys().collect();
        }
        let left = &self.own - &rules;
        self.own = rules;
        left
    }

    /// Stores the scheduler's proposals. One that cannot be stored is kept for the next round, and takes no effect.
    pub async fn follow_proposals(&mut self) {
        let proposals = std::mem::take(&mut *self.proposals.latest.lock());
        if proposals.is_empty() || self.denial.is_some() {
            return;
        }
        let follow = |records: &mut Records| {
            for (rule, proposal) in &proposals {
                if let Some(record) = records.get_mut(rule) {
                    record.follow(proposal);
                }
            }
        };
        if let Err(error) = self.book.update(follow).await {
            self.note(Some(error));
            let mut latest = self.proposals.latest.lock();
            for (rule, proposal) in proposals {
                latest.entry(rule).or_insert(proposal);
            }
        }
    }

    pub fn has_proposals(&self) -> bool {
        !self.proposals.latest.lock().is_empty()
    }

    /// Changes what is known, and stores that if it can.
    pub async fn amend(&mut self, change: impl Fn(&mut Records)) {
        let edit = |records: &mut Records| {
            for (rule, known) in self.known.iter().filter(|(rule, _)| self.own.contains(*rule)) {
                // Otherwise someone else has written it since.
                if records
                    .get(rule)
                    .is_none_or(|stored| self.basis.get(rule) == Some(stored))
                {
                    records.insert(rule.clone(), known.clone());
                }
            }
            change(records);
        };
        let before = self.book.last_read();
        let mut failure = None;
        if self.denial.is_none() {
            failure = self.book.update(&edit).await.err();
        }
        let stored = self.book.last_read();
        let mut known = stored.clone();
        if self.denial.is_some() || failure.is_some() {
            edit(&mut known);
        }
        self.corrections += u64::from(stored != before);
        self.known = known;
        self.basis = stored;
        if failure.is_some() || !self.has_proposals() {
            self.note(failure);
        }
    }

    fn note(&mut self, failure: Option<ApiError>) {
        if failure != self.failure
            && let Some(error) = &failure
        {
            tracing::error!(records = %self.book.key, %error, "cannot keep the records of revisions, so rollouts wait");
        }
        self.failure = failure;
    }
}
