//! The engine under a test's control. Its watches, cache, queue and ledger are those of `operule run`.
//!
//! **Guarantee.** Passes run only during [`Harnessed::round`]. If no watch is [lagging](Harnessed::lagging) and the next
//! round runs no pass, the engine has dealt with every write so far.
//!
//! **Assumes** that the harness keeps the time. The engine sets no timer, so it is for the harness to wake a parent whose
//! pass has asked for another. Nor does the engine record Events, which would arrive at their own pace.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

pub use super::scheduler::Harness;
use super::{
    Engine,
    scheduler::{Round, Scheduler},
    supervisor::Supervisor,
};
use crate::{
    cluster::{Task, live::Connection},
    object::Kind,
};

/// Dropping it stops the engine.
pub struct Harnessed {
    connection: Arc<Connection>,
    rounds: mpsc::UnboundedSender<Round>,
    /// Never locked: the mutex only makes it `Sync`.
    running: Mutex<BoxFuture<'static, ()>>,
}

impl Harnessed {
    pub fn new(engine: Engine, harness: Arc<dyn Harness>) -> Self {
        let (connection, inbox) = engine.connect();
        let (rounds, requests) = mpsc::unbounded_channel();
        let shared = connection.clone();
        let running = async move {
            let (bindings, bound) = watch::channel(Vec::new());
            tokio::select! {
                () = Supervisor::new(&engine, &shared).run(bindings) => {}
                () = Scheduler::new(&engine, shared.clone()).run_rounds(harness, inbox, bound, requests) => {}
            }
        };
        Self {
            connection,
            rounds,
            running: Mutex::new(running.boxed()),
        }
    }

    /// The kind of a watch that has yet to catch up with the API server.
    pub async fn lagging(&self) -> Option<Kind> {
        self.connection.watches.lagging().await
    }

    /// Waits until every rule has started, wakes these parents, and runs passes until the queue is empty or a good many
    /// have run. Returns their number, or `None` if the engine has stopped.
    pub async fn round(&mut self, wake: Vec<Task>) -> Option<usize> {
        let (done, passes) = oneshot::channel();
        self.rounds.send(Round { wake, done }).ok()?;
        tokio::select! {
            () = self.running.get_mut() => None,
            passes = passes => passes.ok(),
        }
    }
}
