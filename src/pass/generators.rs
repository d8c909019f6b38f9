//! Runs generators, which may be slow, so that parents which need none are not held up.

use std::{sync::LazyLock, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::report::Next;
use crate::{
    eval::generate::{Order, Values},
    template::Error,
};

/// Long enough for a burst of quick generators, such as passwords, to pass.
const PATIENCE: Duration = Duration::from_millis(25);

/// No more threads than would leave the other parents a core.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().max(3) - 1)));

/// A place in the queue for the generators. A pass that finds too many others waiting gives up its worker, and comes
/// back later.
pub struct Queue<'a> {
    /// Any number of passes may wait if this is `None`.
    seats: Option<&'a Semaphore>,
    has_given_up: bool,
}

impl<'a> Queue<'a> {
    pub fn new(seats: Option<&'a Semaphore>) -> Self {
        Self {
            seats,
            has_given_up: false,
        }
    }

    /// One that runs no generator.
    pub fn closed() -> Self {
        static NO_SEATS: Semaphore = Semaphore::const_new(0);
        Self {
            seats: Some(&NO_SEATS),
            has_given_up: true,
        }
    }

    pub async fn run(&mut self, orders: Vec<Order>, now: Timestamp, next: &mut Next) -> Result<Values, Error> {
        let mut values = Values::default();
        if orders.is_empty() {
            return Ok(values);
        }
        let _seat = self.take_seat(now, next).await?;
        for order in orders {
            let _thread = THREADS.acquire().await;
            let crashed = order.place.error("the hook crashed");
            let made = tokio::task::spawn_blocking(move || order.run(now)).await;
            values.add(made.map_err(|_| Error::from(crashed))??);
        }
        Ok(values)
    }

    async fn take_seat(&mut self, now: Timestamp, next: &mut Next) -> Result<Option<SemaphorePermit<'a>>, Error> {
        let Some(seats) = self.seats else { return Ok(None) };
        if let Ok(seat) = seats.try_acquire() {
            return Ok(Some(seat));
        }
        if !self.has_given_up {
            if let Ok(seat) = tokio::time::timeout(PATIENCE, seats.acquire()).await {
                return Ok(seat.ok());
            }
            self.has_given_up = true;
            let pause = SignedDuration::from_millis(fastrand::i64(500..3000));
            next.wake_by(now.checked_add(pause).unwrap_or(now));
        }
        Err(Error::Unavailable("waiting for its turn at the generators".to_owned()))
    }
}
