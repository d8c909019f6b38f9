//! Turns signals into passes, and hands their results on.
//!
//! **Guarantee.** A rule's passes run only while its watches have listed. Whenever it starts, changes or regains sight
//! of a kind, every parent that it knows of gets a pass, so no signal that came meanwhile is needed. A status
//! update starts no pass only if the parent's last pass has ended, and depends on nothing that the update touches.

mod lookup;
mod offload;
mod publish;
mod record;
mod rollout;
mod rounds;
#[cfg(test)]
mod skipping;
mod threads;
mod work;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::{broadcast, mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{
    offload::Offload,
    publish::Publisher,
    record::Record,
    rollout::{Rollout, Ticket},
    threads::Threads,
    work::{Ended, Finished},
};
pub use self::{rounds::Round, work::Harness};
use super::{
    Engine,
    queue::Queue,
    supervisor::{Binding, Obstacle},
};
use crate::{
    cluster::{
        ApiError, Signal, Task, Urgency,
        live::Connection,
        store::{Health, Store},
    },
    object::{Kind, touched::Touched},
    pass::Mode,
    sync::Memory,
};

/// Within the 30 s that Kubernetes gives a pod by default.
const GRACE: Duration = Duration::from_secs(20);

struct Running {
    binding: Arc<Binding>,
    /// `None` while its passes run.
    obstacle: Option<Obstacle>,
    /// Which of its children's stores were ready when last looked at.
    ready_stores: Vec<bool>,
    /// Those that have been logged.
    unlisted_kinds: Vec<ApiError>,
    offload: Offload,
    rollout: Option<Rollout>,
}

pub struct Scheduler<'a> {
    engine: &'a Engine,
    connection: Arc<Connection>,
    rules: HashMap<Arc<str>, Running>,
    queue: Queue,
    /// Boxed, since a table has many spare slots, and is there twice while it grows.
    records: HashMap<Task, Box<Record>>,
    passes: JoinSet<Ended>,
    threads: Threads,
    publisher: Publisher<'a>,
    corrections: broadcast::Receiver<Kind>,
    /// How often a rule has taken up all its parents.
    take_ups: u64,
    /// If there is one, it keeps the time and takes the results.
    harness: Option<Arc<dyn Harness>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(engine: &'a Engine, connection: Arc<Connection>) -> Self {
        Self {
            engine,
            connection,
            rules: HashMap::new(),
            queue: Queue::default(),
            records: HashMap::new(),
            passes: JoinSet::new(),
            threads: Threads::new(engine.spare_threads.clone()),
            publisher: Publisher::new(engine),
            corrections: engine.api.corrections(),
            take_ups: 0,
            harness: None,
        }
    }

    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Signal>,
        mut bound: watch::Receiver<Vec<Arc<Binding>>>,
        stop: &CancellationToken,
    ) {
        loop {
            self.steer_rollouts();
            self.start_passes();
            for (rule, depth) in self.queue.changed_depths() {
                if self.rules.contains_key(rule) {
                    self.engine.metrics.queued(rule, depth);
                }
            }
            tokio::select! {
                () = stop.cancelled() => break,
                () = self.take_event(&mut inbox, &mut bound) => {}
            }
        }
        if tokio::time::timeout(GRACE, self.passes.join_all()).await.is_err() {
            tracing::warn!("stopping with passes unfinished");
        }
    }

    /// Waits for the next thing to happen, and deals with it.
    async fn take_event(
        &mut self,
        inbox: &mut mpsc::UnboundedReceiver<Signal>,
        bound: &mut watch::Receiver<Vec<Arc<Binding>>>,
    ) {
        let has_free_worker = self.passes.len() < self.engine.workers;
        let timer = if has_free_worker { self.queue.next_timer() } else { None };
        let timer = timer.into_iter().chain(self.next_rollout_timer()).min();
        tokio::select! {
            Ok(()) = bound.changed() => self.rebind(&bound.borrow_and_update().clone()),
            Some(signal) = inbox.recv() => self.handle(signal),
            kind = self.corrections.recv() => self.reconsider(kind.ok().as_ref()),
            Some(Ok(ended)) = self.passes.join_next() => {
                // The echoes of its writes must be seen while it still counts as running.
                for _ in 0..inbox.len() {
                    if let Ok(signal) = inbox.try_recv() {
                        self.handle(signal);
                    }
                }
                match ended {
                    Ended::Finished(finished) => self.finish(*finished),
                    Ended::Postponed(task, memory) => self.requeue(task, *memory),
                }
            }
            () = tokio::time::sleep_until(timer.unwrap_or_else(tokio::time::Instant::now)), if timer.is_some() => {}
        }
    }

    fn now(&self) -> Timestamp {
        self.harness
            .as_ref()
            .map_or_else(Timestamp::now, |harness| harness.now())
    }

    fn next_rollout_timer(&self) -> Option<tokio::time::Instant> {
        if self.harness.is_some() {
            return None;
        }
        let rollouts = self.rules.values().filter_map(|running| running.rollout.as_ref());
        let time = rollouts.filter_map(|rollout| rollout.wake_at).min()?;
        let left = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
        tokio::time::Instant::now().checked_add(left)
    }

    /// Queues the parents whose turn to be moved has come.
    fn steer_rollouts(&mut self) {
        let now = self.now();
        for (rule, running) in &mut self.rules {
            let (Some(rollout), Some(stage)) = (&mut running.rollout, &running.binding.stage) else {
                continue;
            };
            for parent in rollout.decide(stage, now) {
                let rule = rule.clone();
                self.queue.push(Task { rule, parent }, Urgency::Event, None);
            }
        }
    }

    fn handle(&mut self, signal: Signal) {
        match signal {
            Signal::Wake { task, version } => self.wake(task, version),
            Signal::Status { task, version, touched } => {
                let record = self.records.get(&task);
                if record.is_none_or(|record| record.depends_on.overlaps(&touched)) {
                    self.wake(task, version);
                } else {
                    self.wake_heirs(&task, version);
                }
            }
            Signal::Parent {
                store,
                parent,
                urgency,
                version,
            } => {
                for (rule, running) in &self.rules {
                    if running.binding.stores.of_parents().any(|its| its.id == store) {
                        self.queue.push(
                            Task {
                                rule: rule.clone(),
                                parent: parent.clone(),
                            },
                            urgency,
                            version,
                        );
                    }
                }
            }
            Signal::Health => self.check_rules(),
        }
    }

    fn wake(&mut self, task: Task, version: Option<u64>) {
        self.wake_heirs(&task, version);
        if self.rules.contains_key(&task.rule) {
            self.queue.push(task, Urgency::Event, version);
        }
    }

    /// An object may still be sealed with a rule's former name.
    fn wake_heirs(&mut self, task: &Task, version: Option<u64>) {
        for (rule, running) in &self.rules {
            let mut former_names = running.binding.options.former_names.iter();
            if former_names.any(|former| *former == *task.rule) {
                let heir = Task {
                    rule: rule.clone(),
                    parent: task.parent.clone(),
                };
                self.queue.push(heir, Urgency::Event, version);
            }
        }
    }

    fn rebind(&mut self, bindings: &[Arc<Binding>]) {
        let mut before = std::mem::take(&mut self.rules);
        for binding in bindings {
            let name = &binding.rule.name;
            let binding = binding.clone();
            let running = match before.remove(name) {
                Some(mut old) if changes_no_pass(&old.binding, &binding) => {
                    let record = |binding: &Binding| binding.stage.as_ref().map(|stage| stage.record.clone());
                    if record(&old.binding) != record(&binding)
                        && let Some(rollout) = &mut old.rollout
                    {
                        rollout.follow_new_record();
                    }
                    Running { binding, ..old }
                }
                _ => Running {
                    binding,
                    obstacle: Some(Obstacle::Listing),
                    ready_stores: Vec::new(),
                    unlisted_kinds: Vec::new(),
                    offload: Offload::default(),
                    rollout: None,
                },
            };
            self.rules.insert(name.clone(), running);
        }
        for name in before.keys() {
            self.records.retain(|task, _| task.rule != *name);
            self.engine.metrics.forget(name);
        }
        self.check_rules();
    }

    /// Starts the rules whose watches have listed, and holds those whose watches have failed.
    fn check_rules(&mut self) {
        let mut to_take_up = Vec::new();
        for (name, running) in &mut self.rules {
            let binding = &running.binding;
            let obstacle = binding.obstacle();
            let ready_stores: Vec<bool> = binding
                .stores
                .children
                .iter()
                .map(|store| store.health() == Health::Ready)
                .collect();
            let serves = obstacle.is_none() && binding.options.mode == Mode::Normal;
            self.engine.metrics.rule_runs(name, serves);

            if let Some(Obstacle::Failed(cause)) = &obstacle
                && running.obstacle != obstacle
            {
                tracing::warn!(target: "operule::rules", rule = &**name, cause = cause.message, "rule waiting");
            }
            let unlisted_kinds = binding.unlisted_kinds();
            for cause in unlisted_kinds
                .iter()
                .filter(|cause| !running.unlisted_kinds.contains(cause))
            {
                tracing::warn!(
                    rule = &**name,
                    cause = cause.message,
                    "the parents that want this kind wait"
                );
            }
            running.unlisted_kinds = unlisted_kinds;
            if serves && running.obstacle.is_some() {
                tracing::info!(rule = %name, revision = %binding.rule.revision, "rule running");
            }
            if obstacle.is_none() && (running.obstacle.is_some() || running.ready_stores != ready_stores) {
                to_take_up.push(binding.clone());
            }
            if obstacle.is_some() {
                running.rollout = None;
            }
            running.obstacle = obstacle;
            running.ready_stores = ready_stores;
        }
        for binding in to_take_up {
            self.take_up_all(&binding);
        }
    }

    /// Takes up the rules that have children of this kind, or all rules if the kind is not known.
    fn reconsider(&mut self, kind: Option<&Kind>) {
        let running = self.rules.values().filter(|running| running.obstacle.is_none());
        let bindings = Vec::from_iter(running.map(|running| running.binding.clone()));
        for binding in bindings {
            let mut stores = binding.stores.children.iter();
            if kind.is_none_or(|kind| stores.any(|store| store.query.kind == *kind)) {
                self.take_up_all(&binding);
            }
        }
    }

    /// Queues every parent of a rule, also those that are known only from a seal or an earlier pass.
    fn take_up_all(&mut self, binding: &Binding) {
        let rule = &binding.rule.name;
        let mut parents = binding.stores.parents.names();
        self.take_ups += 1;
        if let (Some(running), Some(stage)) = (self.rules.get_mut(rule), &binding.stage) {
            running.rollout = Rollout::of(stage, parents.clone(), self.take_ups);
        }
        parents.extend(binding.stores.terminating().into_iter().flat_map(Store::names));
        parents.extend(binding.stores.children.iter().flat_map(|store| store.parents_of(rule)));
        parents.extend(
            self.records
                .keys()
                .filter(|task| task.rule == *rule)
                .map(|task| task.parent.clone()),
        );
        parents.sort_unstable();
        parents.dedup();
        for parent in parents {
            let task = Task {
                rule: rule.clone(),
                parent,
            };
            self.records
                .entry(task.clone())
                .or_insert_with(|| Box::new(Record::resumed()));
            self.queue.push(task, Urgency::Bulk, None);
        }
    }

    fn start_passes(&mut self) {
        let workers = self.engine.workers;
        // A rule whose writes all hang must leave the others some room.
        let rule_limit = if self.rules.len() > 1 {
            (workers * 3).div_ceil(4)
        } else {
            workers
        };
        while self.passes.len() < workers
            && let Some((task, waited)) = self.queue.pop(rule_limit)
        {
            let is_in_share = self.connection.namespaces.contains(task.namespace_and_name().0);
            let running = match self.rules.get(&task.rule) {
                Some(running) if running.obstacle.is_none() && is_in_share => running,
                // A rule that starts again takes up all its parents.
                _ => {
                    self.queue.done(&task, &[]);
                    continue;
                }
            };
            self.engine.metrics.dequeued(&task.rule, waited);
            let record = self.records.entry(task.clone()).or_default();
            record.depends_on = Touched::EVERYTHING;
            let mut memory = std::mem::take(&mut record.memory);
            let ticket = match (&running.rollout, &running.binding.stage) {
                (Some(rollout), Some(stage)) => rollout.ticket(&task.parent, stage),
                _ => Ticket::default(),
            };
            memory.grant = ticket.grant;
            let pass = work::run(
                self.connection.clone(),
                running.binding.clone(),
                task,
                memory,
                ticket,
                self.harness.clone(),
            );
            let pass = Box::pin(running.offload.clone().run(pass));
            match self.threads.spare_for(self.passes.len()) {
                Some(spare) => self.passes.spawn_on(pass, spare),
                None => self.passes.spawn(pass),
            };
        }
    }

    fn requeue(&mut self, task: Task, memory: Memory) {
        self.queue.done(&task, &[]);
        if let Some(record) = self.records.get_mut(&task) {
            record.memory = memory;
        }
        self.queue.push(task, Urgency::Event, None);
    }

    fn finish(&mut self, mut finished: Finished) {
        self.threads.note_pass(finished.reconciled.writes().next().is_some());
        let versions: Vec<u64> = finished
            .reconciled
            .writes()
            .filter_map(|written| written.version)
            .collect();
        self.queue.done(&finished.task, &versions);
        self.observe(&mut finished);
        let Some(mut record) = self.records.remove(&finished.task) else {
            return;
        };
        if self.harness.is_none() {
            self.publisher.publish(&finished, &mut record.published);
        }
        let task = finished.task.clone();
        let is_worth_keeping = finished.is_worth_remembering();
        let delay = record.follow(finished);
        if self.harness.is_none() {
            self.queue.push_after(task.clone(), delay);
        }
        if is_worth_keeping {
            self.records.insert(task, record);
        }
    }

    /// Tells the rule's rollout where the parent stands.
    fn observe(&mut self, finished: &mut Finished) {
        let now = self.now();
        let Some(running) = self.rules.get_mut(&finished.task.rule) else {
            return;
        };
        let (Some(rollout), Some(stage)) = (&mut running.rollout, &running.binding.stage) else {
            return;
        };
        let sighting = finished.take_sighting();
        if rollout.observe(&finished.task.parent, finished.ticket, sighting, stage, now) {
            self.queue.push(finished.task.clone(), Urgency::Event, None);
        }
    }
}

fn changes_no_pass(old: &Binding, new: &Binding) -> bool {
    // A seal that was another rule's may now be free to take over.
    let lost_a_rule = !new.options.removed_rules.is_subset(&old.options.removed_rules);
    old.has_revisions_of(new) && old.options.mode == new.options.mode && !lost_a_rule
}
