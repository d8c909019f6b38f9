//! Leader election on a Lease.
//!
//! It guarantees that the [`Fence`] is open only until 10 s after the last successful renewal began, while another
//! process waits 15 s from when it saw that renewal. So two never write at once. All deadlines are on the local clock:
//! it assumes that clocks run at about the same rate, not that they agree.
//!
//! It has connections of its own, and assumes a runtime on which no pass runs, so that no pass can delay a renewal.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    cluster::{
        Change, Result, Write,
        api::{Api, Fence},
    },
    object::{Key, Kind, Object, json, marks::MANAGER},
    plan::desire::identity,
};

const DURATION: Duration = Duration::from_secs(15);
/// The leader stops this long after its last renewal began, well before another may take over.
const DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_secs(1);
/// Short enough to leave time for another try before the deadline.
const RENEW_PATIENCE: Duration = Duration::from_secs(3);
const ACQUIRE_PATIENCE: Duration = Duration::from_secs(5);
/// If a new connection answers this soon after an old one did not, the server was not merely slow.
const PROMPT: Duration = Duration::from_secs(1);

/// A time of leading. Drop it once the work has stopped: the Lease is then given up or, if it was lost, sought again.
pub struct Term {
    pub lost: CancellationToken,
    _in_use: DropGuard,
}

/// The Lease as we last wrote it.
struct Held {
    lease: Object,
    renewal_began: Instant,
}

/// The last version of another's Lease.
struct Sighting {
    version: u64,
    first_seen: Instant,
}

pub struct Lease {
    api: Api,
    /// The passes' connections, which die when ours do.
    passes: Api,
    fence: Fence,
    key: Key,
    holder: String,
    held: Option<Held>,
}

fn kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease")
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

impl Lease {
    /// `api` is that of the passes, whose writes are to be kept behind `fence`.
    pub fn new(api: &Api, fence: Fence, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "operule".to_owned());
        Self {
            api: api.separate(),
            passes: api.clone(),
            fence,
            key: kind().key(namespace, name),
            holder: format!("{host}_{:016x}", fastrand::u64(..)),
            held: None,
        }
    }

    /// Sends a [`Term`] each time that we come to lead. Returns once one has ended without being lost, or no one
    /// listens any more.
    pub async fn run(mut self, terms: mpsc::UnboundedSender<Term>) {
        loop {
            tokio::select! {
                () = self.acquire() => {}
                () = terms.closed() => return,
            }
            let lost = CancellationToken::new();
            let ended = CancellationToken::new();
            terms
                .send(Term {
                    lost: lost.clone(),
                    _in_use: ended.clone().drop_guard(),
                })
                .ok();
            if ended.run_until_cancelled(self.hold()).await.is_none() {
                self.release().await;
                return;
            }
            lost.cancel();
            // Passes of this term must not find the fence open again in the next.
            ended.cancelled().await;
        }
    }

    /// Returns once we lead.
    async fn acquire(&mut self) {
        let mut sighting = None;
        let mut last_error = None;
        loop {
            match timeout(ACQUIRE_PATIENCE, self.try_acquire(&mut sighting)).await {
                Ok(Ok(())) if self.held.is_some() => return,
                Ok(Err(error)) if !error.is_stale() && last_error.as_ref() != Some(&error) => {
                    tracing::warn!(lease = %self.key, %error, "cannot take the Lease");
                    last_error = Some(error);
                }
                Ok(_) => {}
                Err(_) => {
                    self.api.reconnect();
                    self.passes.reconnect();
                }
            }
            sleep(TRY_EVERY).await;
        }
    }

    /// Takes the Lease, unless it is another's and has not run out.
    async fn try_acquire(&mut self, sighting: &mut Option<Sighting>) -> Result<()> {
        let live = self.api.get(&kind(), &self.key).await?;
        if !self.is_free(live.as_ref(), sighting) {
            return Ok(());
        }
        let transitions = live.as_ref().and_then(|live| live["spec"]["leaseTransitions"].as_i64());
        let spec = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": now(),
            "renewTime": now(),
            "leaseTransitions": transitions.map_or(0, |count| count.saturating_add(1)),
        });
        self.write(live, spec).await
    }

    fn is_free(&self, live: Option<&Object>, sighting: &mut Option<Sighting>) -> bool {
        let Some(live) = live else {
            // A Lease that was deleted under its holder still has to run out.
            return sighting
                .as_ref()
                .is_none_or(|sighting| sighting.first_seen.elapsed() >= DURATION);
        };
        let holder = json::text(&live["spec"]["holderIdentity"]);
        if holder.is_empty() || holder == self.holder {
            return true;
        }
        let version = live.version_id();
        let first_seen = match sighting {
            Some(sighting) if sighting.version == version => sighting.first_seen,
            _ => Instant::now(),
        };
        *sighting = Some(Sighting { version, first_seen });
        let duration = live["spec"]["leaseDurationSeconds"]
            .as_u64()
            .map_or(DURATION, Duration::from_secs);
        first_seen.elapsed() >= duration
    }

    /// Renews the Lease, and returns once we can no longer be sure to lead.
    async fn hold(&mut self) {
        while let Some(held) = &self.held {
            let deadline = held.renewal_began + DEADLINE;
            let renewal = async {
                sleep(RENEW_EVERY).await;
                self.renew().await;
            };
            if timeout_at(deadline, renewal).await.is_err() {
                self.lose();
            }
        }
    }

    /// Tries until the Lease is renewed, or is found to be another's.
    async fn renew(&mut self) {
        let mut was_silent = false;
        loop {
            let began = Instant::now();
            match timeout(RENEW_PATIENCE, self.rewrite(json!({"renewTime": now()}))).await {
                Ok(Ok(())) => {
                    if was_silent && began.elapsed() < PROMPT {
                        tracing::warn!("connections to the API server have gone silent; opening new ones");
                        self.passes.reconnect();
                    }
                    return;
                }
                Ok(Err(_)) => sleep(TRY_EVERY).await,
                Err(_) => {
                    was_silent = true;
                    self.api.reconnect();
                }
            }
        }
    }

    /// Lets a standby take over at once.
    async fn release(&mut self) {
        self.fence.close();
        let released = timeout(RENEW_PATIENCE, self.rewrite(json!({"holderIdentity": null}))).await;
        if !matches!(released, Ok(Ok(()))) {
            tracing::warn!(lease = %self.key, "cannot give the Lease up; it will run out");
        }
    }

    fn lose(&mut self) {
        self.fence.close();
        self.held = None;
    }

    /// Changes the Lease if it is still ours.
    async fn rewrite(&mut self, spec: Json) -> Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        match self.write(Some(held.lease.clone()), spec.clone()).await {
            Err(error) if error.is_stale() || error.is_gone() => {}
            written => return written,
        }
        // The reply to an earlier renewal may have been lost.
        let live = self.api.get(&kind(), &self.key).await?;
        if live.as_ref().is_some_and(|live| self.is_ours(live)) {
            return self.write(live, spec).await;
        }
        self.lose();
        Ok(())
    }

    fn is_ours(&self, lease: &Object) -> bool {
        lease["spec"]["holderIdentity"] == *self.holder
    }

    async fn write(&mut self, live: Option<Object>, spec: Json) -> Result<()> {
        let mut body = live
            .as_ref()
            .map_or_else(|| identity(&kind(), &self.key), Object::to_json);
        json::merge_patch(&mut body, &json!({"spec": spec}));
        let change = if live.is_some() {
            Change::Replace(body)
        } else {
            Change::Post(body)
        };
        let renewal_began = Instant::now();
        let write = Write {
            kind: &kind(),
            key: &self.key,
            change,
            manager: MANAGER,
            dry_run: false,
        };
        match self.api.write(&write).await? {
            Some(lease) if self.is_ours(&lease) => {
                self.fence.open_until(renewal_began + DEADLINE);
                self.held = Some(Held { lease, renewal_began });
            }
            _ => self.lose(),
        }
        Ok(())
    }
}
