//! Runs generators, which may be slow, so that parents which need none are not held up.

use std::{sync::LazyLock, time::Duration};

use jiff::SignedDuration;
use tokio::sync::Semaphore;

use super::{Halt, Pass};
use crate::{
    plan::generate::{Order, Values},
    template::Error,
};

/// Long enough for a burst of quick generators, such as passwords, to pass.
const PATIENCE: Duration = Duration::from_millis(25);

/// No more threads than would leave the other parents a core.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().max(3) - 1)));

impl Pass<'_> {
    /// A pass that finds too many others waiting gives up its worker, and comes back later.
    pub(super) async fn generate(&mut self, order: Order) -> Result<Values, Halt> {
        let (now, options) = (self.now, self.options);
        let _seat = match &options.generator_seats {
            None => None,
            Some(seats) => Some(tokio::time::timeout(PATIENCE, seats.acquire()).await.map_err(|_| {
                let later = now.checked_add(SignedDuration::from_millis(fastrand::i64(500..3000)));
                self.wake_at(later.unwrap_or(now));
                Error::Unavailable("waiting for its turn at the generators".to_owned())
            })?),
        };
        let (_thread, crashed) = (THREADS.acquire().await, order.place.error("the hook crashed"));
        Ok(tokio::task::spawn_blocking(move || order.run(now)).await.map_err(|_| Error::from(crashed))??)
    }
}
