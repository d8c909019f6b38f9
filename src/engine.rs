//! The running operator: reloads rules, prepares the cluster for them, and schedules passes.
//!
//! The [`catalog`] reads the files and offers a revision of each rule. The supervisor decides which revisions run, and
//! binds each to its watches. The scheduler turns what those watches see into passes.

pub mod archive;
pub mod book;
pub mod catalog;
pub mod crds;
mod events;
pub mod harness;
#[cfg(test)]
mod histories;
pub mod lease;
pub mod ledger;
pub mod metrics;
pub mod migration;
mod missing;
mod queue;
pub mod records;
pub mod reserved;
pub mod revision;
mod scheduler;
pub mod server;
pub mod stand_ins;
mod supervisor;

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::{catalog::RuleSet, metrics::Metrics, scheduler::Scheduler, supervisor::Supervisor};
use crate::{
    cluster::{
        Namespaces, Signal, Task,
        api::Api,
        charts::Charts,
        live::Connection,
        polls::{Fetcher, Polls},
        served::Served,
        watches::Watches,
    },
    object::json,
    pass::Report,
};

/// Is told of each pass; the report is `None` once the parent is gone.
pub type Observer = Arc<dyn Fn(&Task, Option<&Report>) + Send + Sync>;

/// Which parents an operator handles, and where it keeps its own objects.
#[derive(Debug, Clone)]
pub struct Share {
    /// The installation's name.
    pub name: String,
    /// The operator's own namespace.
    pub home: String,
    /// Of parents.
    pub namespaces: Namespaces,
    /// Of parents; empty for all.
    pub selector: String,
}

impl Share {
    /// The name of this share's object for `purpose`, so that each share has a Lease and a ledger of its own.
    pub fn object_name(&self, purpose: &str) -> String {
        let namespace = self.namespaces.name().unwrap_or_default();
        if namespace.is_empty() && self.selector.is_empty() {
            return format!("{}-{purpose}", self.name);
        }
        let hash = json::sha256(format!("{namespace}\n{}", self.selector).as_bytes());
        format!("{}-{purpose}-{}", self.name, &hash[..10])
    }
}

pub struct Engine {
    pub api: Api,
    pub share: Share,
    pub rules: watch::Receiver<Arc<RuleSet>>,
    pub prune_delay: Duration,
    /// How long a restored parent waits for the children that hold its data.
    pub restore_wait: Duration,
    pub installs_crds: bool,
    /// A file of objects to create whenever they are missing.
    pub fixed_objects: Option<PathBuf>,
    /// Passes at once.
    pub workers: usize,
    /// Where passes may run beside the engine's own runtime, which it must outlive.
    pub spare_threads: Option<tokio::runtime::Handle>,
    /// How long a watch may be silent before it is opened again.
    pub watch_patience: Duration,
    /// How often the Event of a lasting problem is sent again.
    pub event_renewal: Duration,
    pub fetcher: Arc<Fetcher>,
    pub metrics: Arc<Metrics>,
    pub observer: Option<Observer>,
    /// Is told of each change to the records.
    pub records: watch::Sender<records::Records>,
}

impl Engine {
    /// Runs until `stop`, and then until the passes in flight have ended. Dropping it stops all writes at once. Each
    /// call lists everything afresh.
    pub async fn run(&self, stop: &CancellationToken) {
        let (connection, inbox) = self.connect();
        let (bindings, bound) = watch::channel(Vec::new());
        tokio::select! {
            () = Supervisor::new(self, &connection).run(bindings) => {}
            () = Scheduler::new(self, connection.clone()).run(inbox, bound, stop) => {}
            () = self.keep_fixed_objects() => {}
        }
    }

    async fn keep_fixed_objects(&self) {
        match &self.fixed_objects {
            Some(file) => missing::keep_creating(&self.api, file).await,
            None => std::future::pending().await,
        }
    }

    fn connect(&self) -> (Arc<Connection>, mpsc::UnboundedReceiver<Signal>) {
        let (signals, inbox) = mpsc::unbounded_channel();
        let connection = Arc::new(Connection {
            watches: Watches::new(self.api.clone(), signals.clone(), self.watch_patience),
            served: Served::new(self.api.clone(), signals.clone()),
            charts: Charts::new(self.api.clone(), signals.clone()),
            polls: Polls::new(self.fetcher.clone(), signals),
            namespaces: self.share.namespaces.clone(),
        });
        (connection, inbox)
    }
}
