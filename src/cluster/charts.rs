//! Runs Helm in the background and follows the cluster's capabilities, for as long as some parent asks.
//!
//! **Guarantee.** An order is rendered once, however many passes ask for it, and no pass waits in the queue for Helm. The
//! capabilities change only once two looks in a row agree.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    ApiError, Result, Signals, Subscription, Task,
    api::Api,
    subscribers::{OnDrop, Subscribers},
    watches::{Fed, Shared},
};
use crate::{
    backoff::Backoff,
    helm::{Answer, Capabilities, Order},
};

const LOOK_INTERVAL: Duration = Duration::from_secs(3);
const LOOK_PATIENCE: Duration = Duration::from_secs(6);
/// How long a pass waits for a render that is under way, which spares its parent a status of waiting.
const RENDER_PATIENCE: Duration = Duration::from_secs(2);
const RETRIES: Backoff = Backoff {
    first: Duration::from_secs(20),
    longest: Duration::from_secs(600),
};
const TOPIC: &str = "";

/// An answer that a background task gives, and the parents that it concerns.
struct Awaited<T> {
    answer: watch::Sender<Option<T>>,
    subscribers: Subscribers,
}

impl<T> Awaited<T> {
    fn new() -> Self {
        Self {
            answer: watch::Sender::new(None),
            subscribers: Subscribers::default(),
        }
    }

    fn give(&self, answer: T, signals: &Signals) {
        self.answer.send_replace(Some(answer));
        self.subscribers.wake_all(signals);
    }
}

async fn ask<T: Clone + Send + Sync + 'static>(
    awaited: Arc<Fed<Awaited<T>>>,
    task: &Task,
    patience: Duration,
) -> (Option<T>, Subscription) {
    let mut answer = awaited.answer.subscribe();
    if !patience.is_zero() {
        let given = answer.wait_for(Option::is_some);
        tokio::time::timeout(patience, given).await.ok();
    }
    // Before the answer is read, so that no change falls between the two.
    awaited.subscribers.add(&TOPIC.into(), task);
    let answer = answer.borrow().clone();
    let task = task.clone();
    let subscription = OnDrop(move || {
        awaited.subscribers.remove(TOPIC, &task);
    });
    (answer, Box::new(subscription))
}

type Looked = Result<Arc<Capabilities>>;

pub struct Charts {
    api: Api,
    signals: Signals,
    capabilities: Shared<(), Fed<Awaited<Looked>>>,
    /// By the digest of the order.
    renders: Shared<String, Fed<Awaited<Answer>>>,
}

impl Charts {
    pub fn new(api: Api, signals: Signals) -> Self {
        Self {
            api,
            signals,
            capabilities: Shared::default(),
            renders: Shared::default(),
        }
    }

    /// While the subscription is held, `task` is woken when they change.
    pub async fn capabilities(&self, task: &Task) -> (Looked, Subscription) {
        let followed = self.capabilities.get((), |()| {
            Fed::new(Awaited::new(), |awaited| {
                follow(self.api.clone(), awaited, self.signals.clone())
            })
        });
        let (answer, subscription) = ask(followed, task, LOOK_PATIENCE).await;
        let answer = answer.unwrap_or_else(|| Err(ApiError::timed_out(LOOK_PATIENCE)));
        (answer, subscription)
    }

    /// `None` until Helm is done, at which `task` is woken. The answer is kept while the subscription is held.
    pub async fn render(&self, order: &Order, task: &Task) -> (Option<Answer>, Subscription) {
        let mut patience = Duration::ZERO;
        let rendering = self.renders.get(order.digest(), |_| {
            if order.has_a_free_run() {
                patience = RENDER_PATIENCE;
            }
            Fed::new(Awaited::new(), |awaited| {
                render(order.clone(), awaited, self.signals.clone())
            })
        });
        ask(rendering, task, patience).await
    }
}

async fn render(order: Order, awaited: Arc<Awaited<Answer>>, signals: Signals) {
    for failures in 0.. {
        let answer = order.render().await;
        let may_pass = answer.as_ref().is_err_and(|failure| failure.is_passing);
        awaited.give(answer, &signals);
        if !may_pass {
            break;
        }
        tokio::time::sleep(RETRIES.jittered(failures)).await;
    }
}

async fn follow(api: Api, awaited: Arc<Awaited<Looked>>, signals: Signals) {
    let mut previous = None;
    loop {
        let found = api.capabilities().await.map(Arc::new);
        let is_news = match &*awaited.answer.borrow() {
            None => true,
            Some(Err(_)) => found.is_ok(),
            Some(known) => found.is_ok() && found != *known && previous.as_ref() == Some(&found),
        };
        if is_news {
            awaited.give(found.clone(), &signals);
        }
        previous = Some(found);
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}
