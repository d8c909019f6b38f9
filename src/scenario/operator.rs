//! The operator of a scenario: the real engine on an API server, and a stand-in for it in memory.
//!
//! **Guarantee.** It runs only during [`Operator::settle`]. That ends once nothing is left for the garbage collector to do
//! and a round after that has found nothing to do either, or else with the reason why that never came about.

mod engine;
mod rollouts;
mod stand_in;
mod view;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};

use self::{engine::RealEngine, stand_in::StandIn};
use super::{journal::Journal, stage::Stage};
use crate::{
    cluster::{ApiError, api::Api},
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    object::{Key, Kind},
};

/// Ends a loop in which no write is repeated.
const MOST_ROUNDS: usize = 200;
/// For anything that the control plane or the engine has yet to do.
const PATIENCE: Duration = Duration::from_secs(60);
/// Between two looks at whether they have.
const PAUSE: Duration = Duration::from_millis(10);

/// Why the operator did not come to rest.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the operator cannot start: {0}")]
    Load(Box<Diagnostic>),
    #[error("the operator does not start the rule `{0}`; `operule run` says why")]
    NotStarted(Arc<str>),
    #[error("the operator never settles; it keeps writing: {}", .0.join(", "))]
    KeepsWriting(Vec<String>),
    #[error("the operator never settles; each reconcile causes another one")]
    KeepsPassing,
    #[error("the control plane's controllers never deleted {0}")]
    NotCollected(Key),
    #[error("the operator's cache of {0} never came to agree with the API server")]
    Lagging(Kind),
    #[error("the operator does not start its rules, or a reconcile never ends")]
    Stalled,
    #[error("the reconcile of {0} hit a bug in Operule or in a hook")]
    Panicked(Key),
}

/// What came of a round of passes.
#[derive(PartialEq)]
enum Activity {
    Busy,
    AtRest,
}

enum Driver {
    StandIn(Box<StandIn>),
    Engine(Box<RealEngine>),
}

pub struct Operator {
    stage: Arc<Stage>,
    server: Option<Api>,
    journal: Arc<Mutex<Journal>>,
    /// `None` until it is started.
    driver: Option<Driver>,
}

impl Operator {
    pub fn new(stage: Arc<Stage>, server: Option<Api>) -> Self {
        Self {
            stage,
            server,
            journal: Arc::default(),
            driver: None,
        }
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock()
    }

    /// Starts it, in place of the one that runs. `directory` is what `loader` loads.
    pub fn start(&mut self, loader: &Loader, directory: &Directory) -> Result<(), Error> {
        self.journal().forget_findings();
        let driver = match (&self.server, self.driver.take()) {
            (Some(api), _) => {
                let engine = RealEngine::start(api, loader, &self.stage, &self.journal)?;
                Driver::Engine(Box::new(engine))
            }
            (None, Some(Driver::StandIn(before))) => Driver::StandIn(Box::new(before.restarted(directory, loader))),
            (None, _) => Driver::StandIn(Box::new(StandIn::new(directory, loader))),
        };
        self.driver = Some(driver);
        Ok(())
    }

    /// Stops it, and removes what it keeps for itself in the cluster.
    pub async fn uninstall(&mut self) -> Result<(), ApiError> {
        self.driver = None;
        if let Some(api) = &self.server {
            engine::remove_own_objects(api, &self.stage).await?;
        }
        Ok(())
    }

    pub async fn settle(&mut self) -> Result<(), Error> {
        self.journal().writes.clear();
        let mut last_busy = Instant::now();
        let mut rounds = 0;
        loop {
            let uncollected = self.stage.collect_garbage().await?;
            if self.round().await? == Activity::Busy {
                rounds += 1;
                last_busy = Instant::now();
                self.check_for_loop(rounds)?;
                continue;
            }
            let Some(key) = uncollected else { return Ok(()) };
            if last_busy.elapsed() > PATIENCE {
                return Err(Error::NotCollected(key));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn round(&mut self) -> Result<Activity, Error> {
        match &mut self.driver {
            Some(Driver::StandIn(stand_in)) => stand_in.round(&self.stage, &self.journal).await,
            Some(Driver::Engine(engine)) => engine.round().await,
            None => Ok(Activity::AtRest),
        }
    }

    fn check_for_loop(&self, rounds: usize) -> Result<(), Error> {
        let endless = self.journal().endless_writes();
        if !endless.is_empty() {
            return Err(Error::KeepsWriting(endless));
        }
        if rounds > MOST_ROUNDS {
            return Err(Error::KeepsPassing);
        }
        Ok(())
    }
}
