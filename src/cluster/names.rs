//! Objects that are not ours and are wanted by name. A metadata-only watch of the kind says when to read one again, so
//! nothing else of that kind is kept.
//!
//! It guarantees that what a read returns is no older than the last event or list of the watch. After each list every
//! name is read again, since a changed CRD or a restored etcd alters objects without an event. It assumes that a task
//! subscribes to a name before it reads it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    ApiError, Result, Signals, Subscription, Task,
    api::Api,
    encoded::{Encoded, Metadata},
    subscribers::{OnDrop, Subscribers, qualified},
    watch::{Detail, Health, Sink, until_listed},
};
use crate::object::{Key, Kind, Object};

#[derive(Clone, Default)]
enum Known {
    #[default]
    Unread,
    Absent,
    Present(Object),
}

#[derive(Clone, Default)]
struct Wanted {
    known: Known,
    /// Rises with each change, so that a GET which raced with one is not kept.
    changes: u64,
    /// The revision that every subscriber has read or been woken for; 0 for an absent object.
    heard: Option<u64>,
}

impl Wanted {
    fn doubt(&mut self) {
        self.known = Known::Unread;
        self.changes += 1;
    }

    fn has_seen(&self, object: &Metadata<'_>) -> bool {
        let Known::Present(known) = &self.known else {
            return false;
        };
        object.revision() > 0 && object.revision() <= known.revision()
    }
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
        let names = self.clone();
        let name = qualified(&key.namespace, &key.name);
        let task = task.clone();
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
        let before = self.wanted.lock().get(&name).cloned().unwrap_or_default();
        match before.known {
            Known::Present(object) => return Ok(Some(object)),
            Known::Absent => return Ok(None),
            Known::Unread => {}
        }
        let object = api.get(kind, key).await?;
        if let Some(wanted) = self.wanted.lock().get_mut(&name)
            && wanted.changes == before.changes
        {
            wanted.known = object.clone().map_or(Known::Absent, Known::Present);
            wanted.heard.get_or_insert(object.as_ref().map_or(0, Object::revision));
        }
        Ok(object)
    }

    /// Makes the next read ask the API server.
    pub fn doubt(&self, name: &str) {
        if let Some(wanted) = self.wanted.lock().get_mut(name) {
            wanted.doubt();
        }
    }

    pub(super) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// Whether no event is still to come for a wanted name, given all objects of the kind.
    pub(super) fn has_heard_of(&self, listed: &HashMap<Arc<str>, Object>) -> bool {
        self.wanted.lock().iter().all(|(name, wanted)| {
            let current = listed.get(name);
            let is_outdated = matches!(&wanted.known, Known::Present(known) if current != Some(known));
            !is_outdated
                && wanted
                    .heard
                    .is_none_or(|heard| heard == current.map_or(0, Object::revision))
        })
    }

    /// Changes may have been missed.
    fn start_over(&self, health: Health) {
        let mut all_wanted = self.wanted.lock();
        for wanted in all_wanted.values_mut() {
            wanted.doubt();
            wanted.heard = None;
        }
        if self.health.send_replace(health) != Health::Listing {
            self.subscribers.wake_all(&self.signals);
        }
    }
}

impl Sink for Names {
    const DETAIL: Detail = Detail::Changes;

    fn end_list(&self, _: u64) {
        self.start_over(Health::Ready);
    }

    fn changed(&self, object: &Encoded<'_>) {
        let object = &object.metadata;
        let name = object.qualified_name();
        let mut all_wanted = self.wanted.lock();
        let Some(wanted) = all_wanted.get_mut(&name) else {
            return;
        };
        if !wanted.has_seen(object) {
            wanted.doubt();
        }
        // One subscriber may have read this version ahead of its event, which tells the others nothing.
        if wanted.heard != Some(object.revision()) || object.revision() == 0 {
            self.subscribers.wake(&name, Some(object.version_id()), &self.signals);
        }
        wanted.heard = Some(object.revision());
    }

    fn deleted(&self, object: &Encoded<'_>) {
        let name = object.metadata.qualified_name();
        let mut all_wanted = self.wanted.lock();
        let Some(wanted) = all_wanted.get_mut(&name) else {
            return;
        };
        wanted.doubt();
        wanted.heard = Some(0);
        self.subscribers.wake(&name, None, &self.signals);
    }

    fn failed(&self, error: ApiError) {
        let health = Health::Failed(error);
        if *self.health.borrow() != health {
            self.start_over(health);
        }
    }
}
