//! Keeps a rule whose templates compute for long from holding up the others.
//!
//! A template cannot yield, and the runtime has few threads. Once a pass has held one for long, that rule's passes run
//! for a while on threads of their own, which the system shares out fairly. To do that always would cost every pass.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
};

const LONG: Duration = Duration::from_millis(100);
const FORGIVEN_AFTER: Duration = Duration::from_secs(30);

/// When one of a rule's passes last held its thread for long. Clones share that.
#[derive(Clone, Default)]
pub struct Offload(Arc<Mutex<Option<Instant>>>);

impl Offload {
    pub async fn run<T>(self, pass: impl Future<Output = T>) -> T {
        let can_block = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        let mut pass = pin!(pass);
        poll_fn(|context| {
            let started = Instant::now();
            let is_suspect = self
                .0
                .lock()
                .is_some_and(|last| started.duration_since(last) < FORGIVEN_AFTER);
            let mut poll = || pass.as_mut().poll(context);
            let polled = if is_suspect && can_block {
                block_in_place(poll)
            } else {
                poll()
            };
            if started.elapsed() > LONG {
                *self.0.lock() = Some(Instant::now());
            }
            polled
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn after_one_long_pass_the_next_leaves_the_only_worker_free() {
        let offload = Offload::default();
        offload.clone().run(async { std::thread::sleep(LONG * 2) }).await;
        let (sender, receiver) = mpsc::channel();
        let blocking = offload.run(async move {
            tokio::spawn(async move { sender.send(()) });
            receiver.recv_timeout(Duration::from_secs(30))
        });
        assert_eq!(tokio::spawn(blocking).await.unwrap(), Ok(()));
    }
}
