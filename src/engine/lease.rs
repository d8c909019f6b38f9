//! Leader election on a Lease. All deadlines are on the local clock, so clocks need not agree.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    cluster::{Change, Result, Write, api::Api},
    object::{Key, Kind, Object, json, marks::MANAGER},
    plan::desire::identity,
};

const DURATION: Duration = Duration::from_secs(15);
/// The leader stops this long after its last renewal began, well before another may take over.
const DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_secs(1);

pub struct Lease {
    api: Api,
    key: Key,
    holder: String,
    /// As we last wrote it, and when that write began.
    held: Option<(Object, Instant)>,
}

fn kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease")
}

impl Lease {
    pub fn new(api: Api, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "operule".to_owned());
        Self { api, key: kind().key(namespace, name), holder: format!("{host}_{:016x}", fastrand::u64(..)), held: None }
    }

    /// Returns once we lead.
    pub async fn acquire(&mut self) {
        let (mut seen, mut last_error) = (None, None);
        loop {
            match timeout(DEADLINE / 2, self.try_acquire(&mut seen)).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) if !error.is_stale() && last_error.replace(error.clone()).as_ref() != Some(&error) => {
                    tracing::warn!(lease = %self.key, %error, "cannot take the Lease");
                }
                _ => {}
            }
            sleep(TRY_EVERY).await;
        }
    }

    /// `seen` is the last version of another's lease, and when we first saw it.
    async fn try_acquire(&mut self, seen: &mut Option<(u64, Instant)>) -> Result<bool> {
        let live = self.api.get(&kind(), &self.key).await?;
        let spec = live.as_ref().map_or(&Json::Null, |live| &live["spec"]);
        if let Some(live) = live.as_ref().filter(|_| !["", &self.holder].contains(&json::text(&spec["holderIdentity"])))
        {
            let (_, since) = *seen.insert(
                seen.filter(|(version, _)| *version == live.version_id())
                    .unwrap_or((live.version_id(), Instant::now())),
            );
            if since.elapsed() < spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs) {
                return Ok(false);
            }
        }
        // A Lease that was deleted under its holder still has to run out.
        if live.is_none() && seen.is_some_and(|(_, since)| since.elapsed() < DURATION) {
            return Ok(false);
        }
        let transitions = spec["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add(1));
        let spec = json!({
            "holderIdentity": self.holder, "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": now(), "renewTime": now(), "leaseTransitions": transitions,
        });
        self.write(live, spec).await.map(|()| true)
    }

    /// Renews the Lease, and returns once we can no longer be sure to lead.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        while let Some((_, renewed)) = self.held {
            let renewal = async {
                sleep(pause).await;
                timeout(RENEW_EVERY, self.rewrite(json!({"renewTime": now()}))).await
            };
            match timeout_at(renewed + DEADLINE, renewal).await {
                Ok(Ok(Ok(()))) => pause = RENEW_EVERY,
                Ok(_) => pause = TRY_EVERY,
                Err(_) => self.held = None,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        if !matches!(timeout(RENEW_EVERY, self.rewrite(json!({"holderIdentity": null}))).await, Ok(Ok(()))) {
            tracing::warn!(lease = %self.key, "cannot give the Lease up; it will run out");
        }
    }

    /// Changes the Lease if it is still ours.
    async fn rewrite(&mut self, spec: Json) -> Result<()> {
        let Some((held, _)) = self.held.clone() else { return Ok(()) };
        match self.write(Some(held), spec.clone()).await {
            // The reply to an earlier renewal may have been lost.
            Err(error) if error.is_stale() || error.is_gone() => match self.api.get(&kind(), &self.key).await? {
                Some(live) if live["spec"]["holderIdentity"] == *self.holder => self.write(Some(live), spec).await,
                _ => {
                    self.held = None;
                    Ok(())
                }
            },
            written => written,
        }
    }

    async fn write(&mut self, live: Option<Object>, spec: Json) -> Result<()> {
        let mut body = live.as_ref().map_or_else(|| identity(&kind(), &self.key), Object::to_json);
        json::merge_patch(&mut body, &json!({"spec": spec}));
        let (change, began) = (if live.is_some() { Change::Replace(body) } else { Change::Post(body) }, Instant::now());
        let reply =
            self.api.write(&Write { kind: &kind(), key: &self.key, change, manager: MANAGER, dry_run: false }).await?;
        self.held = reply.map(|lease| (lease, began));
        Ok(())
    }
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
