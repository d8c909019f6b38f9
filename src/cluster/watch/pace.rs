//! Lets the events of a busy watch gather, since they cost less in a batch than one by one.
//!
//! **Guarantee.** A watch rests only when nothing is left to read, so no backlog grows. A quiet watch never rests.

use std::{pin::pin, time::Duration};

use tokio::{
    task::yield_now,
    time::{Instant, sleep},
};

const REST: Duration = Duration::from_millis(25);
/// This many reads within two rests' time make a watch busy.
const BUSY_READS: u32 = 6;

pub struct Pace {
    reads: u32,
    since: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            reads: 0,
            since: Instant::now(),
        }
    }

    pub async fn read<T>(&mut self, next: impl Future<Output = T>) -> T {
        self.reads = self.reads.saturating_add(1);
        let mut next = pin!(next);
        tokio::select! {
            biased;
            arrived = &mut next => return arrived,
            // By then the connection's task has handed over what had arrived.
            () = yield_now() => {}
        }
        let is_recent = self.since.elapsed() < 2 * REST;
        if !is_recent {
            *self = Self::new();
        } else if self.reads >= BUSY_READS {
            *self = Self::new();
            sleep(REST).await;
        }
        next.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    /// How late each of 200 events is read, if they come `gap` apart.
    async fn delays(gap: Duration) -> Vec<Duration> {
        let (sender, mut events) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            for _ in 0..200 {
                sleep(gap).await;
                sender.send(Instant::now()).unwrap();
            }
        });
        let mut pace = Pace::new();
        let mut delays = Vec::new();
        while let Some(sent) = pace.read(events.recv()).await {
            delays.push(sent.elapsed());
        }
        delays
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_watch_is_read_at_once() {
        assert_eq!(delays(Duration::from_millis(15)).await, [Duration::ZERO; 200]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_watch_is_read_in_batches_and_never_falls_behind() {
        let delays = delays(Duration::from_millis(1)).await;
        let gathered = delays.iter().filter(|delay| !delay.is_zero()).count();
        assert!(
            gathered > 150 && delays.iter().all(|delay| *delay <= REST),
            "{delays:?}"
        );
    }
}
