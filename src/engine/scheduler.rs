//! Turns signals into passes, and their reports into retries, logs, Events and metrics.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{Engine, events, queue::Queue, supervisor::Binding};
use crate::{
    cluster::{
        Signal, Subscription, Task, Urgency,
        live::{Connection, Live},
    },
    object::json::fingerprint,
    pass::{self, Memory, Mode, Report},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
/// Passes that follow each other at once before they are slowed.
const FREE_REPEATS: u32 = 8;
/// Within the 30 s that Kubernetes gives a pod by default.
const GRACE: Duration = Duration::from_secs(20);

/// What is kept of a parent between its passes.
#[derive(Default)]
struct Record {
    memory: Memory,
    subscriptions: Vec<Subscription>,
    failures: u32,
    repeats: u32,
    /// The problems that have been reported.
    reported: Vec<u64>,
    summary: Option<&'static str>,
}

struct Finished {
    task: Task,
    /// `None` if the parent is gone.
    report: Option<Report>,
    /// A failure outside the report.
    failure: Option<String>,
    memory: Memory,
    subscriptions: Vec<Subscription>,
    took: Duration,
}

struct Running {
    binding: Arc<Binding>,
    /// `None` while its passes run.
    obstacle: Option<String>,
    /// Which of its stores were ready when last looked at.
    health: u64,
}

pub struct Scheduler<'a> {
    engine: &'a Engine,
    connection: Arc<Connection>,
    rules: HashMap<Arc<str>, Running>,
    queue: Queue,
    records: HashMap<Task, Record>,
    passes: JoinSet<Finished>,
    events: events::Recorder,
}

impl<'a> Scheduler<'a> {
    pub fn new(engine: &'a Engine, connection: Arc<Connection>) -> Self {
        let events = events::Recorder::new(engine.api.clone());
        Self {
            engine,
            connection,
            rules: HashMap::new(),
            queue: Queue::default(),
            records: HashMap::new(),
            passes: JoinSet::new(),
            events,
        }
    }

    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Signal>,
        mut bound: watch::Receiver<Vec<Arc<Binding>>>,
        stop: &CancellationToken,
    ) {
        loop {
            self.start_passes();
            self.queue
                .changed_depths()
                .filter(|(rule, _)| self.rules.contains_key(*rule))
                .for_each(|(rule, depth)| self.engine.metrics.queued(rule, depth));
            let timer = self.queue.next_timer().filter(|_| self.passes.len() < self.engine.workers);
            tokio::select! {
                () = stop.cancelled() => break,
                Ok(()) = bound.changed() => self.rebind(&bound.borrow_and_update().clone()),
                Some(signal) = inbox.recv() => self.handle(signal),
                Some(Ok(finished)) = self.passes.join_next() => {
                    // The echoes of its writes must be seen while it still counts as running.
                    for _ in 0..inbox.len() {
                        inbox.try_recv().into_iter().for_each(|signal| self.handle(signal));
                    }
                    self.finish(finished);
                }
                () = tokio::time::sleep_until(timer.unwrap_or_else(tokio::time::Instant::now)), if timer.is_some() => {}
            }
        }
        if tokio::time::timeout(GRACE, self.passes.join_all()).await.is_err() {
            tracing::warn!("stopping with passes unfinished");
        }
    }

    fn handle(&mut self, signal: Signal) {
        match signal {
            Signal::Wake { task, version } if self.rules.contains_key(&task.rule) => {
                self.queue.push(task, Urgency::Event, version)
            }
            Signal::Wake { .. } => {}
            Signal::Parent { store, parent, urgency, version } => {
                for (rule, _) in self.rules.iter().filter(|(_, running)| running.binding.stores.parents.id == store) {
                    self.queue.push(Task { rule: rule.clone(), parent: parent.clone() }, urgency, version);
                }
            }
            Signal::Health => self.check_rules(),
        }
    }

    fn rebind(&mut self, bindings: &[Arc<Binding>]) {
        let mut before = std::mem::take(&mut self.rules);
        for binding in bindings {
            let (rule, options) = (&binding.rule, &binding.options);
            let is_same = |old: &Running| {
                let old = &old.binding;
                // A seal that was another rule's may now be free to take over.
                let lost_a_rule = !old.options.known_rules.is_subset(&options.known_rules);
                old.rule.revision == rule.revision && old.options.mode == options.mode && !lost_a_rule
            };
            let (obstacle, health) = before
                .remove(&rule.name)
                .filter(is_same)
                .map_or((Some(String::new()), 0), |old| (old.obstacle, old.health));
            self.rules.insert(rule.name.clone(), Running { binding: binding.clone(), obstacle, health });
        }
        for name in before.keys() {
            self.records.retain(|task, _| task.rule != *name);
            self.engine.metrics.forget(name);
        }
        self.check_rules();
    }

    /// Starts the rules whose watches have listed, and holds those whose watches have failed.
    fn check_rules(&mut self) {
        for (name, running) in &mut self.rules {
            let (binding, obstacle) = (&running.binding, running.binding.obstacle());
            let health = fingerprint(
                &binding
                    .stores
                    .children
                    .iter()
                    .map(|store| store.health() == crate::cluster::store::Health::Ready)
                    .collect::<Vec<_>>(),
            );
            let before = std::mem::replace(&mut running.obstacle, obstacle.clone());
            let has_changed = std::mem::replace(&mut running.health, health) != health;
            self.engine.metrics.rule_runs(name, obstacle.is_none() && binding.options.mode == Mode::Normal);
            match &obstacle {
                Some(cause) if !cause.is_empty() && before != obstacle => {
                    tracing::warn!(target: "operule::rules", rule = &**name, cause, "rule waiting")
                }
                None if before.is_some() || has_changed => {
                    let sealed = binding.stores.children.iter().flat_map(|store| store.parents_of(name));
                    let known = self.records.keys().filter(|task| task.rule == *name).map(|task| task.parent.clone());
                    let mut parents: Vec<Arc<str>> =
                        binding.stores.parents.names().into_iter().chain(sealed).chain(known).collect();
                    parents.sort_unstable();
                    parents.dedup();
                    for task in parents.into_iter().map(|parent| Task { rule: name.clone(), parent }) {
                        self.records
                            .entry(task.clone())
                            .or_insert_with(|| Record { memory: Memory::resumed(), ..Record::default() });
                        self.queue.push(task, Urgency::Bulk, None);
                    }
                    if before.is_some() && binding.options.mode == Mode::Normal {
                        tracing::info!(rule = %name, revision = %binding.rule.revision, "rule running");
                    }
                }
                _ => {}
            }
        }
    }

    fn start_passes(&mut self) {
        let workers = self.engine.workers;
        // A rule whose writes all hang must leave the others some room.
        let rule_limit = if self.rules.len() > 1 { (workers * 3).div_ceil(4) } else { workers };
        while self.passes.len() < workers
            && let Some((task, waited)) = self.queue.pop(rule_limit)
        {
            // A rule that starts again takes up all its parents.
            let running = self.rules.get(&task.rule).filter(|running| running.obstacle.is_none());
            let is_in_share = [task.namespace_and_name().0, ""].contains(&self.engine.share.namespace.as_str());
            let Some(running) = running.filter(|_| is_in_share) else {
                self.queue.done(&task, &[]);
                continue;
            };
            self.engine.metrics.dequeued(&task.rule, waited);
            let memory = std::mem::take(&mut self.records.entry(task.clone()).or_default().memory);
            self.passes.spawn(work(self.connection.clone(), running.binding.clone(), task, memory));
        }
    }

    fn finish(&mut self, Finished { task, report, failure, memory, subscriptions, took }: Finished) {
        self.queue.done(&task, report.as_ref().map_or(&[], |report| &report.versions));
        let Some(mut record) = self.records.remove(&task) else { return };
        // A pass that was cut short has not said all that it wants to be woken for, and another follows.
        if !report.as_ref().is_some_and(|report| report.again && report.children.is_empty()) {
            record.subscriptions = subscriptions;
        }
        let summary = report.as_ref().map(Report::summary);
        self.engine.metrics.passed(&task.rule, report.as_ref(), took, std::mem::replace(&mut record.summary, summary));
        if let Some(failure) = &failure {
            tracing::error!(rule = %task.rule, parent = %task, cause = ?failure, "pass failed");
        }
        if let Some(report) = &report {
            self.publish(&task, report, &mut record);
        }
        self.engine.observer.iter().for_each(|observer| observer(&task, report.as_ref()));
        let retries = failure.is_some() || report.as_ref().is_some_and(|report| report.retry);
        let repeats = report.as_ref().is_some_and(|report| report.again);
        record.failures = if retries { record.failures.saturating_add(1) } else { 0 };
        record.repeats = if repeats { record.repeats.saturating_add(1) } else { 0 };
        let back_off =
            |count: u32| (FIRST_RETRY * (1 << count.min(12))).min(LONGEST_RETRY).mul_f64(0.75 + fastrand::f64() / 4.0);
        let wake_at = report.as_ref().and_then(|report| report.wake_at);
        let delays = [
            retries.then(|| back_off(record.failures)),
            repeats.then(|| record.repeats.checked_sub(FREE_REPEATS).map_or(Duration::ZERO, back_off)),
            wake_at.map(|time| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()),
        ];
        self.queue.push_after(task.clone(), delays.into_iter().flatten().min());
        if report.is_some() || retries {
            self.records.insert(task, Record { memory, ..record });
        }
    }

    fn publish(&mut self, task: &Task, report: &Report, record: &mut Record) {
        for (verb, key) in &report.writes {
            match *verb {
                "status" => tracing::debug!(rule = %task.rule, parent = %task, "status written"),
                _ => tracing::info!(rule = %task.rule, parent = %task, object = ?key.to_string(), "{verb}d"),
            }
        }
        for problem in report.problems.iter().filter(|problem| !record.reported.contains(&fingerprint(problem))) {
            tracing::warn!(rule = %task.rule, parent = %task, reason = %problem.reason, cause = ?problem.to_string(), "problem");
            self.events.warn(&task.rule, &report.parent, problem);
        }
        // A fight flares up and dies down with each pause, so problems count as over only after a pass at rest.
        if report.writes.is_empty() && !report.again {
            record.reported.clear();
        }
        let new: Vec<u64> =
            report.problems.iter().map(fingerprint).filter(|problem| !record.reported.contains(problem)).collect();
        record.reported.extend(new);
        record.reported.drain(..record.reported.len().saturating_sub(report.problems.len().max(16)));
    }
}

async fn work(connection: Arc<Connection>, binding: Arc<Binding>, task: Task, mut memory: Memory) -> Finished {
    let (started, cluster) = (Instant::now(), Live::new(&connection, &binding.stores, &task));
    let Binding { rule, options, stores, .. } = &*binding;
    let pass = async {
        let report = match stores.parents.get(&task.parent) {
            Some(parent) => Some(pass::run(rule, parent, &cluster, options, &mut memory).await),
            None => None,
        };
        let (namespace, name) = task.namespace_and_name();
        let current = report.as_ref().map(|report| report.parent.uid());
        let swept = match report.as_ref().is_none_or(|report| report.has_leftovers) {
            true => pass::sweep(rule, &rule.parent.key(namespace, name), current, &cluster).await,
            false => Ok(Vec::new()),
        };
        for key in swept.iter().flatten() {
            tracing::info!(rule = %task.rule, parent = %task, object = ?key.to_string(), "deleted, as its parent is gone");
        }
        (report, swept.err().map(|error| format!("cannot delete what a parent left behind: {error}")))
    };
    // A bug that one parent hits must not take the others down.
    let crashed = |_| (None, Some("a bug in Operule or in a hook; please report it".to_owned()));
    let (report, failure) = AssertUnwindSafe(pass).catch_unwind().await.unwrap_or_else(crashed);
    let subscriptions = cluster.into_subscriptions();
    Finished { task, report, failure, memory, subscriptions, took: started.elapsed() }
}
