//! A thread on which no pass runs, for what must answer in time however busy the passes are: the Lease and `/healthz`.

use std::io;

use tokio::runtime::{Builder, Handle};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use crate::{cluster::background, template::STACK_BYTES};

/// The thread ends when this is dropped.
pub struct Reserved {
    runtime: Handle,
    _stop: DropGuard,
}

impl Reserved {
    pub fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let stop = CancellationToken::new();
        let reserved = Self {
            runtime: runtime.handle().clone(),
            _stop: stop.clone().drop_guard(),
        };
        // Replies of any depth are parsed here too. Only the pages that are touched take memory.
        let thread = std::thread::Builder::new()
            .name("reserved".to_owned())
            .stack_size(STACK_BYTES);
        thread.spawn(move || runtime.block_on(stop.cancelled()))?;
        Ok(reserved)
    }

    /// Like [`background::spawn`].
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
        self.within(|| background::spawn(name, task))
    }

    /// Sockets that `make` registers with tokio are driven by this thread.
    pub fn within<T>(&self, make: impl FnOnce() -> T) -> T {
        let _entered = self.runtime.enter();
        make()
    }
}
