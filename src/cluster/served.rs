//! Follows whether a kind is served, for as long as some parent asks.
//!
//! Discovery cannot be watched, and watching CRDs takes rights that an operator need not have, so it is polled.
//!
//! **Guarantee.** The answer is false only on [evidence](super::api::Api::serves), and true becomes false only once two
//! looks in a row have found that. Two failures in a row make the answer an error, unless the whole API server is down.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    ApiError, ErrorKind, Result, Signals, Subscription, Task,
    api::Api,
    subscribers::{OnDrop, Subscribers},
    watches::{Fed, Shared},
};
use crate::object::Kind;

const INTERVAL: Duration = Duration::from_secs(2);
/// How long a pass waits for the first answer.
const PATIENCE: Duration = Duration::from_secs(6);
/// The one topic of a kind's subscribers.
const TOPIC: &str = "";

struct Followed {
    /// `None` until the first look has ended.
    answer: watch::Sender<Option<Result<bool>>>,
    subscribers: Subscribers,
}

pub struct Served {
    api: Api,
    signals: Signals,
    followed: Shared<Kind, Fed<Followed>>,
}

impl Served {
    pub fn new(api: Api, signals: Signals) -> Self {
        Self {
            api,
            signals,
            followed: Shared::default(),
        }
    }

    /// While the subscription is held, `task` is woken when the answer changes.
    pub async fn ask(&self, kind: &Kind, task: &Task) -> (Result<bool>, Subscription) {
        let followed = self.followed.get(kind.clone(), |kind| {
            let followed = Followed {
                answer: watch::Sender::new(None),
                subscribers: Subscribers::default(),
            };
            Fed::new(followed, |followed| {
                follow(self.api.clone(), kind.clone(), followed, self.signals.clone())
            })
        });
        let mut answer = followed.answer.subscribe();
        tokio::time::timeout(PATIENCE, answer.wait_for(Option::is_some))
            .await
            .ok();

        // Before the answer is read, so that no change falls between the two.
        followed.subscribers.add(&TOPIC.into(), task);
        let answer = answer.borrow().clone();
        let task = task.clone();
        let subscription = OnDrop(move || {
            followed.subscribers.remove(TOPIC, &task);
        });
        (
            answer.unwrap_or_else(|| Err(ApiError::timed_out(PATIENCE))),
            Box::new(subscription),
        )
    }
}

async fn follow(api: Api, kind: Kind, followed: Arc<Followed>, signals: Signals) {
    let mut previous: Option<Result<bool>> = None;
    loop {
        let known = followed.answer.borrow().clone();
        let found = match api.is_discovered(&kind).await {
            // The evidence is large, so it is gathered once.
            Ok(false) if known != Some(Ok(false)) => api.confirm_not_served(&kind).await.map(|()| false),
            found => found,
        };
        if is_news(&found, previous.as_ref(), known.as_ref()) {
            match &found {
                Ok(is_served) => tracing::info!(%kind, is_served, "discovery of a kind"),
                Err(error) => tracing::warn!(%kind, %error, "cannot tell whether a kind is served; what asks waits"),
            }
            followed.answer.send_replace(Some(found.clone()));
            followed.subscribers.wake_all(&signals);
        }
        previous = Some(found);
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Whether what a look has `found` replaces the `known` answer. `previous` is what the look before it found.
fn is_news(found: &Result<bool>, previous: Option<&Result<bool>>, known: Option<&Result<bool>>) -> bool {
    let Some(known) = known else { return true };
    match found {
        Ok(true) => found != known,
        Ok(false) => found != known && previous == Some(found),
        Err(error) => known.is_ok() && error.kind != ErrorKind::Disconnected && previous.is_some_and(Result::is_err),
    }
}
