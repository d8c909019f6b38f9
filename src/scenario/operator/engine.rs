//! Runs the real engine on the scenario's clock.
//!
//! A change to an object reaches a parent only through the engine's own watches. This wakes a parent only for what would
//! otherwise be a timer: a time that has come, a new HTTP reply, or another try after a failure.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    Activity, Error, PATIENCE, PAUSE,
    view::{Replies, View},
};
use crate::{
    cluster::{ApiError, Cluster, Namespaces, Task, api::Api, polls::Fetcher},
    directory::Loader,
    engine::{
        Engine, Share, book,
        catalog::Catalog,
        harness::{Harness, Harnessed},
        metrics::Metrics,
        records,
    },
    object::{Key, Kind, Object, marks::REVISION},
    pass::{self, Job, Next, Options, Reconciled},
    scenario::{journal::Journal, stage::Stage},
    sync::Memory,
};

/// For a round, which may hold a slow generator.
const ROUND_PATIENCE: Duration = Duration::from_secs(180);
const WATCH_PATIENCE: Duration = Duration::from_secs(100);

pub struct RealEngine {
    harnessed: Harnessed,
    passes: Arc<Passes>,
    /// The time, the objects and the answers of `served` when failed passes were last tried again.
    retried_in: (Timestamp, Vec<Object>, BTreeMap<String, bool>),
}

/// Runs each pass for the engine, and keeps what it leaves.
struct Passes {
    stage: Arc<Stage>,
    journal: Arc<Mutex<Journal>>,
    /// How the last pass of each task ended.
    ends: Mutex<BTreeMap<Task, End>>,
}

enum End {
    /// The parent is one of the control plane's own objects, which the scenario has not named so far.
    Ignored(Key),
    /// It has not: it is running, or has panicked.
    Unfinished(Key),
    Failed(ApiError),
    Finished {
        next: Next,
        replies: Replies,
    },
}

/// Its own objects are out of the way of a scenario's namespaces.
pub fn share() -> Share {
    Share {
        name: "operule".to_owned(),
        home: "kube-system".to_owned(),
        namespaces: Namespaces::All,
        selector: String::new(),
    }
}

pub async fn remove_own_objects(api: &Api, stage: &Stage) -> Result<(), ApiError> {
    let share = share();
    let kind = book::kind();
    for purpose in ["ledger", records::PURPOSE] {
        stage
            .remove(&kind, &kind.key(&share.home, &share.object_name(purpose)))
            .await?;
    }
    let kind = Kind::new("v1", "Secret");
    for revision in api.list(&kind, &share.home, REVISION).await? {
        stage.remove(&kind, &revision.key()).await?;
    }
    Ok(())
}

impl RealEngine {
    pub fn start(api: &Api, loader: &Loader, stage: &Arc<Stage>, journal: &Arc<Mutex<Journal>>) -> Result<Self, Error> {
        let directory = loader.load().map_err(|error| Error::Load(Box::new(error)))?;
        if let Some(error) = directory.errors().next() {
            return Err(Error::Load(Box::new(error.clone())));
        }
        let names: Vec<Arc<str>> = directory.rules.iter().map(|rule| rule.name.clone()).collect();
        let metrics = Arc::new(Metrics::default());
        let rules = Catalog::new(loader.clone(), directory, Box::new(|_| {}), metrics.clone()).subscribe();
        if let Some(name) = names.into_iter().find(|name| !rules.borrow().offers.contains_key(name)) {
            return Err(Error::NotStarted(name));
        }
        let engine = Engine {
            api: api.clone(),
            share: share(),
            rules,
            prune_delay: Duration::ZERO,
            restore_wait: Duration::ZERO,
            installs_crds: false,
            fixed_objects: None,
            // So that a scenario goes the same way each time.
            workers: 1,
            spare_threads: None,
            watch_patience: WATCH_PATIENCE,
            event_renewal: Duration::MAX,
            fetcher: Arc::new(Fetcher::new(Vec::new(), true)),
            metrics,
            observer: None,
            records: tokio::sync::watch::Sender::default(),
        };
        let passes = Arc::new(Passes {
            stage: stage.clone(),
            journal: journal.clone(),
            ends: Mutex::default(),
        });
        Ok(Self {
            harnessed: Harnessed::new(engine, passes.clone()),
            passes,
            retried_in: (stage.now(), Vec::new(), BTreeMap::new()),
        })
    }

    pub async fn round(&mut self) -> Result<Activity, Error> {
        self.catch_up().await?;
        let due = self.due();
        let round = tokio::time::timeout(ROUND_PATIENCE, self.harnessed.round(due));
        let Ok(Some(passes)) = round.await else {
            return Err(Error::Stalled);
        };
        for end in self.passes.ends.lock().values() {
            match end {
                End::Unfinished(parent) => return Err(Error::Panicked(parent.clone())),
                End::Failed(error) => return Err(error.clone().into()),
                End::Ignored(_) | End::Finished { .. } => {}
            }
        }
        Ok(if passes == 0 { Activity::AtRest } else { Activity::Busy })
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let started = Instant::now();
        while let Some(kind) = self.harnessed.lagging().await {
            if started.elapsed() > PATIENCE {
                return Err(Error::Lagging(kind));
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }

    /// The tasks that no watch would wake, but that need a pass now.
    fn due(&mut self) -> Vec<Task> {
        let stage = &self.passes.stage;
        let now = stage.now();
        let parents: BTreeSet<Key> = stage.possible_parents();
        // To try again in the very same circumstances would never end.
        let circumstances = (now, stage.objects(), stage.served());
        let may_retry = circumstances != self.retried_in;
        self.retried_in = circumstances;

        let is_due = |end: &End| match end {
            End::Ignored(parent) => parents.contains(parent),
            End::Unfinished(_) | End::Failed(_) => false,
            End::Finished { next, replies } => {
                let is_time = next.wake_at.is_some_and(|time| time <= now);
                let has_new_reply = replies.iter().any(|(url, reply)| stage.reply(url) != *reply);
                next.again || is_time || has_new_reply || (next.retry && may_retry)
            }
        };
        let ends = self.passes.ends.lock();
        ends.iter()
            .filter(|(_, end)| is_due(end))
            .map(|(task, _)| task.clone())
            .collect()
    }
}

#[async_trait]
impl Harness for Passes {
    fn now(&self) -> Timestamp {
        self.stage.now()
    }

    async fn reconcile(&self, job: Job<'_>, key: &Key, parent: Option<Object>, memory: &mut Memory) -> Reconciled {
        let task = Task {
            rule: job.rule.name.clone(),
            parent: format!("{}/{}", key.namespace, key.name).into(),
        };
        if parent.is_some() && !self.stage.possible_parents().contains(key) {
            self.ends.lock().insert(task, End::Ignored(key.clone()));
            return Reconciled::default();
        }
        self.ends.lock().insert(task.clone(), End::Unfinished(key.clone()));

        // The engine has set these by the wall clock.
        let former_conditions = job.options.former_conditions.keys();
        let options = Options {
            hold_deletions_until: Timestamp::UNIX_EPOCH,
            hold_departed_until: Timestamp::UNIX_EPOCH,
            former_conditions: former_conditions.map(|kind| (kind.clone(), Timestamp::MAX)).collect(),
            ..job.options.clone()
        };
        let view = View::new(&self.stage, job.cluster);
        let parent = parent.map(|parent| self.stage.retime(parent));
        let job = Job {
            rule: job.rule,
            options: &options,
            cluster: &view,
        };
        let reconciled = pass::reconcile(job, key, parent, memory).await;

        let mut journal = self.journal.lock();
        journal.note_writes(reconciled.writes());
        journal.note_report(&task.rule, key, reconciled.report.as_ref());
        let mut next = reconciled.report.as_ref().map(|report| report.next).unwrap_or_default();
        next.again |= reconciled.leftovers.is_unfinished;
        // The engine would learn of a change by polling, on the wall clock.
        next.retry |= !job.rule.library.served_kinds().is_empty();
        // A time that had come before the pass must not wake the parent for ever.
        if next.wake_at.is_some_and(|time| time <= self.stage.now()) {
            next.wake_at = None;
            next.retry = true;
        }
        let end = match &reconciled.leftovers.failure {
            Some(error) => End::Failed(error.clone()),
            None => End::Finished {
                next,
                replies: view.into_replies(),
            },
        };
        self.ends.lock().insert(task, end);
        reconciled
    }
}
