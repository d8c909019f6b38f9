//! A cluster in memory that refuses some writes, collects garbage, and notes each object as it goes.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use futures::executor::block_on;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::model::BAD_VERSION;
use crate::{
    cluster::{ApiError, Change, Cluster, Poll, Result, Selection, Write, memory::InMemory},
    object::{Key, Kind, Object, Resource},
    plan::deletion::{Deletion, Propagation},
};

const FOREGROUND: &str = "foregroundDeletion";

pub struct World {
    pub store: InMemory,
    pub refused_kinds: BTreeSet<&'static str>,
    losses: Mutex<Vec<Loss>>,
}

/// An object at the moment that its deletion began.
pub struct Loss {
    pub object: Object,
    /// By the garbage collector, and not by the operator.
    pub was_collected: bool,
    /// All that was there, and was not going.
    pub standing: BTreeSet<Key>,
}

impl World {
    pub fn new() -> Self {
        let store = InMemory::new([], Timestamp::UNIX_EPOCH);
        Self {
            store,
            refused_kinds: BTreeSet::new(),
            losses: Mutex::default(),
        }
    }

    pub fn objects(&self) -> Vec<Object> {
        self.store.state().objects.values().cloned().collect()
    }

    pub fn take_losses(&self) -> Vec<Loss> {
        std::mem::take(&mut self.losses.lock())
    }

    fn note_loss(&self, object: &Object, was_collected: bool) {
        let standing = self
            .objects()
            .iter()
            .filter(|object| !object.is_terminating())
            .map(Object::key)
            .collect();
        self.losses.lock().push(Loss {
            object: object.clone(),
            was_collected,
            standing,
        });
    }

    /// A write by someone other than the operator.
    pub fn send(&self, object: &Object, change: Change) {
        let write = Write {
            kind: &object.kind(),
            key: &object.key(),
            change,
            manager: "user",
            dry_run: false,
        };
        block_on(self.store.write(write)).unwrap();
    }

    pub fn delete(&self, object: &Object) {
        self.send(
            object,
            Change::Delete(Deletion::scripted(object, Propagation::Background)),
        );
    }

    /// Removes an object whatever its finalizers.
    pub fn lose(&self, object: &Object) {
        self.send(object, Change::Merge(json!({"metadata": {"finalizers": null}})));
        if self.store.get(&object.key()).is_some() {
            self.delete(object);
        }
    }

    /// Returns whether there was anything to do.
    pub fn collect_garbage(&self) -> bool {
        let mut has_collected = false;
        loop {
            let objects = self.objects();
            let is_going = |owner: &Object| owner.finalizers().any(|name| name == FOREGROUND);
            let is_held = |object: &Object| {
                object.owners().is_empty()
                    || objects
                        .iter()
                        .any(|owner| object.is_owned_by(owner.uid()) && !is_going(owner))
            };
            if let Some(garbage) = objects
                .iter()
                .find(|object| !object.is_terminating() && !is_held(object))
            {
                self.note_loss(garbage, true);
                self.delete(garbage);
            } else if let Some(going) = objects.iter().find(|object| is_going(object)) {
                self.lose(going);
            } else {
                return has_collected;
            }
            has_collected = true;
        }
    }
}

#[async_trait]
impl Cluster for World {
    fn now(&self) -> Timestamp {
        self.store.now()
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.store.resource(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<crate::helm::Capabilities>> {
        self.store.capabilities().await
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        self.store.serves(kind).await
    }

    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.store.labelled(kind, key)
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        self.store.sealed(parent)
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        self.store.read(kind, key).await
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        self.store.select(selection).await
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        self.store.poll(poll).await
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        let live = self.store.get(write.key);
        let guard = match &write.change {
            Change::Apply(body) | Change::Merge(body) => body["metadata"]["resourceVersion"].clone(),
            Change::Delete(deletion) => deletion.preconditions()["resourceVersion"].clone(),
            Change::Create(_) if live.is_some() => return Err(ApiError::new(409, "the name is taken")),
            _ => Json::Null,
        };
        if guard.is_string() && live.as_ref().is_none_or(|live| guard != live.resource_version()) {
            return Err(ApiError::new(409, "the object has changed"));
        }
        let gives_content = matches!(write.change, Change::Create(_) | Change::Post(_) | Change::Apply(_));
        if gives_content && (write.key.name.contains(BAD_VERSION) || self.refused_kinds.contains(&*write.key.kind)) {
            return Err(ApiError::new(400, "refused"));
        }
        if let Change::Delete(deletion) = &write.change {
            self.note_loss(deletion.object(), false);
        }
        self.store.write(write).await
    }
}
