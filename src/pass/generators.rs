//! Runs generators, which may be slow, so that parents which need none are not held up.

use std::{sync::LazyLock, time::Duration};

use jiff::SignedDuration;
use tokio::sync::Semaphore;

use super::{Halt, Pass};
use crate::{
    eval::generate::{Order, Values},
    template::Error,
};

/// Long enough for a burst of quick generators, such as passwords, to pass.
const PATIENCE: Duration = Duration::from_millis(25);

/// No more threads than would leave the other parents a core.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().max(3) - 1)));

impl Pass<'_> {
    /// A pass that finds too many others waiting gives up its worker, and comes back later.
    pub(super) async fn generate(&mut self, orders: Vec<Order>, values: &mut Values) -> Result<(), Halt> {
        let (now, options) = (self.now, self.options);
        let _seat = match options.generator_seats.as_ref().filter(|_| !orders.is_empty()) {
            None => None,
            Some(seats) => match seats.try_acquire() {
                Ok(seat) => Some(seat),
                Err(_) if self.has_given_up_turn => return Err(self.give_up_turn()),
                Err(_) => tokio::time::timeout(PATIENCE, seats.acquire()).await.map_err(|_| self.give_up_turn())?.ok(),
            },
        };
        for order in orders {
            let (_thread, crashed) = (THREADS.acquire().await, order.place.error("the hook crashed"));
            values.add(tokio::task::spawn_blocking(move || order.run(now)).await.map_err(|_| Error::from(crashed))??);
        }
        Ok(())
    }

    fn give_up_turn(&mut self) -> Halt {
        if !std::mem::replace(&mut self.has_given_up_turn, true) {
            let later = self.now.checked_add(SignedDuration::from_millis(fastrand::i64(500..3000)));
            self.wake_at(later.unwrap_or(self.now));
        }
        Error::Unavailable("waiting for its turn at the generators".to_owned()).into()
    }
}
