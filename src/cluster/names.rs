//! Objects that are not ours and are wanted by name. A metadata-only watch of the kind says when to read one again, so
//! nothing else of that kind is kept.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    ApiError, Result, Signals, Subscription, Task,
    api::Api,
    encoded::{Encoded, Metadata},
    subscribers::{OnDrop, Subscribers, qualified},
    watch::{Health, Sink, until_listed},
};
use crate::object::{Key, Kind, Object};

#[derive(Default)]
struct Wanted {
    /// `None` until it is read; `Some(None)` if it is absent.
    known: Option<Option<Object>>,
    /// Rises with each change, so that a GET which raced with one is not kept.
    changes: u64,
}

pub struct Names {
    wanted: Mutex<HashMap<Arc<str>, Wanted>>,
    subscribers: Subscribers,
    health: watch::Sender<Health>,
    signals: Signals,
}

impl Names {
    pub fn new(signals: Signals) -> Self {
        Self {
            wanted: Mutex::default(),
            subscribers: Subscribers::default(),
            health: watch::Sender::new(Health::Listing),
            signals,
        }
    }

    /// Comes before the first read, so that no change falls between the two.
    pub fn subscribe(self: &Arc<Self>, key: &Key, task: &Task) -> Subscription {
        let (names, name, task) = (self.clone(), qualified(&key.namespace, &key.name), task.clone());
        let mut wanted = self.wanted.lock();
        wanted.entry(name.clone()).or_default();
        self.subscribers.add(&name, &task);
        Box::new(OnDrop(move || {
            let mut wanted = names.wanted.lock();
            if names.subscribers.remove(&name, &task) {
                wanted.remove(&name);
            }
        }))
    }

    pub async fn read(&self, api: &Api, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        until_listed(&self.health, kind).await?;
        let name = qualified(&key.namespace, &key.name);
        let (known, changes) =
            self.wanted.lock().get(&name).map(|wanted| (wanted.known.clone(), wanted.changes)).unwrap_or_default();
        if let Some(known) = known {
            return Ok(known);
        }
        let object = api.get(kind, key).await?;
        if let Some(wanted) = self.wanted.lock().get_mut(&name).filter(|wanted| wanted.changes == changes) {
            wanted.known = Some(object.clone());
        }
        Ok(object)
    }

    /// Makes the next read ask the API server.
    pub fn doubt(&self, name: &str) {
        if let Some(wanted) = self.wanted.lock().get_mut(name) {
            *wanted = Wanted { known: None, changes: wanted.changes + 1 };
        }
    }

    fn notice(&self, object: &Metadata<'_>, is_deleted: bool) {
        let name = qualified(&object.namespace, &object.name);
        let is_news = |wanted: &Wanted| match &wanted.known {
            Some(Some(known)) if !is_deleted => known.revision() < object.revision() || object.revision() == 0,
            _ => true,
        };
        if self.wanted.lock().get(&name).is_some_and(is_news) {
            self.doubt(&name);
            self.subscribers.wake(&name, Some(object.version_id()).filter(|_| !is_deleted), &self.signals);
        }
    }

    /// Changes may have been missed.
    fn start_over(&self, health: Health) {
        let names: Vec<Arc<str>> = self.wanted.lock().keys().cloned().collect();
        names.iter().for_each(|name| self.doubt(name));
        if self.health.send_replace(health) != Health::Listing {
            self.subscribers.wake_all(&self.signals);
        }
    }
}

impl Sink for Names {
    const KEEPS_OBJECTS: bool = false;

    fn end_list(&self, _: u64) {
        self.start_over(Health::Ready);
    }

    fn changed(&self, object: &Encoded<'_>) {
        self.notice(&object.metadata, false);
    }

    fn deleted(&self, object: &Encoded<'_>) {
        self.notice(&object.metadata, true);
    }

    fn failed(&self, error: ApiError) {
        let health = Health::Failed(error);
        if *self.health.borrow() != health {
            self.start_over(health);
        }
    }
}
