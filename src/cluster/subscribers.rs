//! How a change in the cluster reaches the parents that care about it.

use std::{collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::object::touched::Touched;

/// One parent under one rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Task {
    pub rule: Arc<str>,
    /// `namespace/name`, with an empty namespace for a cluster-scoped parent.
    pub parent: Arc<str>,
}

pub fn qualified(namespace: &str, name: &str) -> Arc<str> {
    [namespace, "/", name].concat().into()
}

impl Task {
    pub fn namespace_and_name(&self) -> (&str, &str) {
        self.parent.split_once('/').unwrap_or(("", &self.parent))
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.parent.trim_start_matches('/'))
    }
}

/// Most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Someone made, changed or deleted a parent.
    Edit,
    /// Something happened to a child, an input or a status.
    Event,
    /// A start, a reload or a retry.
    Bulk,
}

/// `version` is the [`version_id`](crate::object::Object::version_id) that caused it, so that a pass is not run again
/// for the echo of its own write.
#[derive(Debug)]
pub enum Signal {
    Wake {
        task: Task,
        version: Option<u64>,
    },
    /// The same for an update that touches only these parts of a child's or an input's status, and not its readiness.
    Status {
        task: Task,
        version: Option<u64>,
        touched: Touched,
    },
    /// For every rule whose parents are in the store numbered `store`.
    Parent {
        store: u64,
        parent: Arc<str>,
        urgency: Urgency,
        version: Option<u64>,
    },
    /// A store has listed, or has stopped working.
    Health,
}

pub type Signals = mpsc::UnboundedSender<Signal>;

/// Keeps a parent's interest, and the watch or poll behind it, alive until it is dropped.
pub type Subscription = Box<dyn Send + Sync>;

/// The tasks that want each topic. A task counts twice while one pass hands over to the next.
#[derive(Default)]
pub struct Subscribers(Mutex<HashMap<Arc<str>, HashMap<Task, u32>>>);

impl Subscribers {
    pub fn add(&self, topic: &Arc<str>, task: &Task) {
        *self
            .0
            .lock()
            .entry(topic.clone())
            .or_default()
            .entry(task.clone())
            .or_default() += 1;
    }

    /// True if no one wants the topic any more.
    pub fn remove(&self, topic: &str, task: &Task) -> bool {
        let mut topics = self.0.lock();
        let Some(tasks) = topics.get_mut(topic) else {
            return true;
        };
        if let Some(count) = tasks.get_mut(task) {
            *count -= 1;
            if *count == 0 {
                tasks.remove(task);
            }
        }
        let is_unwanted = tasks.is_empty();
        if is_unwanted {
            topics.remove(topic);
        }
        is_unwanted
    }

    pub fn tasks(&self, topic: &str) -> Vec<Task> {
        let topics = self.0.lock();
        topics.get(topic).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    pub fn wake(&self, topic: &str, version: Option<u64>, signals: &Signals) {
        for task in self.tasks(topic) {
            signals.send(Signal::Wake { task, version }).ok();
        }
    }

    pub fn wake_all(&self, signals: &Signals) {
        for task in self.0.lock().values().flat_map(HashMap::keys) {
            signals
                .send(Signal::Wake {
                    task: task.clone(),
                    version: None,
                })
                .ok();
        }
    }
}

/// Runs a function when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
