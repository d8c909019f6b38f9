//! The cluster as a scenario sees it: a store of objects, with the scenario's own clock and HTTP replies.
//!
//! **Guarantee.** It knows each object that was written to, and what was there before, so it can undo the scenario.
//!
//! **Assumes** that every write goes through [`Stage::record_write`], and that no controller makes objects.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::{garbage, store::Store, upgrade};
use crate::helm::Capabilities;
use crate::{
    cluster::{Cluster, Poll, Result, Selection, Write},
    directory::Directory,
    object::{
        Key, Kind, Object, Resource,
        crd::Crd,
        json,
        marks::{LABEL, Seal},
        request::Format,
    },
};

/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

pub struct Stage {
    store: Store,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    now: Timestamp,
    replies: HashMap<String, Arc<Json>>,
    asked_urls: BTreeSet<String>,
    /// The answers of `served` that the scenario has given, by `APIVERSION KIND`.
    served: BTreeMap<String, bool>,
    /// Every name that the scenario or a pass has written to.
    tracked: BTreeMap<Key, Tracked>,
    seen_uids: HashSet<String>,
    /// When each UID was first seen to have each timestamp.
    times: HashMap<(String, &'static str), Timestamp>,
}

struct Tracked {
    kind: Kind,
    /// What was there before the scenario.
    original: Option<Object>,
    live: Option<Object>,
    is_written: bool,
}

impl State {
    /// Puts the object's timestamps on the scenario's clock, which the store knows nothing of.
    fn retime(&mut self, object: Object) -> Object {
        let mut value = object.to_json();
        for field in ["creationTimestamp", "deletionTimestamp"] {
            if let Some(time) = value["metadata"].get_mut(field) {
                *time = json::time(*self.times.entry((object.uid().to_owned(), field)).or_insert(self.now)).into();
            }
        }
        self.seen_uids.insert(object.uid().to_owned());
        Object::new(value)
    }
}

impl Stage {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            state: Mutex::new(State {
                now: START,
                ..State::default()
            }),
        }
    }

    pub fn advance(&self, duration: Duration) -> std::result::Result<(), String> {
        let mut state = self.state.lock();
        state.now = state
            .now
            .checked_add(duration)
            .map_err(|_| "the clock does not go that far")?;
        Ok(())
    }

    pub fn set_reply(&self, url: &str, body: Json) {
        self.state.lock().replies.insert(url.to_owned(), Arc::new(body));
    }

    pub fn reply(&self, url: &str) -> Option<Arc<Json>> {
        self.state.lock().replies.get(url).cloned()
    }

    pub fn set_served(&self, kind: &str, is_served: bool) {
        self.state.lock().served.insert(kind.to_owned(), is_served);
    }

    pub fn served(&self) -> BTreeMap<String, bool> {
        self.state.lock().served.clone()
    }

    pub fn retime(&self, object: Object) -> Object {
        self.state.lock().retime(object)
    }

    /// The scenario's objects, and the parents that they are sealed for.
    pub fn possible_parents(&self) -> BTreeSet<Key> {
        let objects = self.objects();
        let sealed_for = objects.iter().filter_map(Seal::of).map(|seal| seal.parent);
        objects.iter().map(Object::key).chain(sealed_for).collect()
    }

    pub fn asked_urls(&self) -> BTreeSet<String> {
        self.state.lock().asked_urls.clone()
    }

    /// The scenario's objects, as they were last read or written.
    pub fn objects(&self) -> Vec<Object> {
        self.state
            .lock()
            .tracked
            .values()
            .filter_map(|tracked| tracked.live.clone())
            .collect()
    }

    /// Counts the object at `key` among the scenario's from now on.
    pub async fn track(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        if let Some(tracked) = self.state.lock().tracked.get(key) {
            return Ok(tracked.live.clone());
        }
        let original = self.store.get(kind, key).await?;
        let tracked = Tracked {
            kind: kind.clone(),
            original: original.clone(),
            live: None,
            is_written: false,
        };
        self.state.lock().tracked.insert(key.clone(), tracked);
        Ok(self.note(key, original))
    }

    pub fn unchecked_rules(&self) -> Vec<String> {
        self.store.unchecked()
    }

    fn note(&self, key: &Key, object: Option<Object>) -> Option<Object> {
        let mut state = self.state.lock();
        let object = object.map(|object| state.retime(object));
        if let Some(tracked) = state.tracked.get_mut(key) {
            tracked.live.clone_from(&object);
        }
        object
    }

    /// Keeps track of `write`, which `sending` carries out.
    pub async fn record_write(
        &self,
        write: &Write<'_>,
        sending: impl Future<Output = Result<Option<Object>>>,
    ) -> Result<Option<Object>> {
        let Write { kind, key, dry_run, .. } = *write;
        self.track(kind, key).await?;
        let reply = match sending.await {
            Ok(reply) if dry_run => return Ok(reply),
            Ok(reply) => self.note(key, reply),
            Err(error) => {
                self.read(kind, key).await?;
                return Err(error);
            }
        };
        if let Some(tracked) = self.state.lock().tracked.get_mut(key) {
            tracked.is_written = true;
        }
        // The write that takes off the last finalizer is answered with an object that is gone.
        if reply.as_ref().is_some_and(Object::is_terminating) {
            self.read(kind, key).await?;
        }
        Ok(reply)
    }

    /// Reads every object again. Returns one that the control plane's controllers have yet to delete, if there is any.
    pub async fn collect_garbage(&self) -> Result<Option<Key>> {
        let mut before = self.objects();
        loop {
            for object in &before {
                self.read(&object.kind(), &object.key()).await?;
            }
            let objects = self.objects();
            // Objects are read one by one, so only two equal readings show one moment.
            if before != objects {
                before = objects;
                continue;
            }
            let Some((object, chore)) = garbage::next_chore(&objects, &self.state.lock().seen_uids) else {
                return Ok(None);
            };
            if self.store.has_controllers() {
                return Ok(Some(object.key()));
            }
            self.store.carry_out(object, chore).await?;
        }
    }

    /// Reads the objects of the CRDs of `next` in their stored version from now on, since another may have gone.
    pub async fn follow_crds(&self, next: &Directory) -> std::result::Result<(), upgrade::Error> {
        self.store.replace_crds(next)?;
        for crd in next.needed_crds() {
            let Some(stored) = Crd::new(crd).stored_version().map(|version| version.kind()) else {
                continue;
            };
            let mut keys = Vec::new();
            for (key, tracked) in &mut self.state.lock().tracked {
                if key.is_of(&stored) {
                    tracked.kind = stored.clone();
                    keys.push(key.clone());
                }
            }
            for key in keys {
                self.read(&stored, &key).await?;
            }
        }
        Ok(())
    }

    /// Removes an object that is none of the scenario's.
    pub async fn remove(&self, kind: &Kind, key: &Key) -> Result<()> {
        self.store.restore(kind, key, None).await
    }

    /// Undoes every write, so that the next scenario finds the store as this one did.
    pub async fn clear(&self) -> Result<()> {
        let mut written = Vec::from_iter(std::mem::take(&mut self.state.lock().tracked));
        written.retain(|(_, tracked)| tracked.is_written);
        written.sort_by_key(|(key, _)| key.namespace.is_empty());
        for (key, tracked) in written {
            self.store
                .restore(&tracked.kind, &key, tracked.original.as_ref())
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Cluster for Stage {
    fn now(&self) -> Timestamp {
        self.state.lock().now
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.store.resource(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        let mut capabilities = Arc::unwrap_or_clone(self.store.capabilities().await?);
        for (kind, is_served) in self.served() {
            let Some((api_version, name)) = kind.split_once(' ') else {
                continue;
            };
            if is_served {
                capabilities.add(&Kind::new(api_version, name));
            } else {
                capabilities.remove(&Kind::new(api_version, name));
            }
        }
        Ok(Arc::new(capabilities))
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        match self.served().get(&kind.to_string()) {
            Some(is_served) => Ok(*is_served),
            None => self.store.serves(kind).await,
        }
    }

    fn labelled(&self, _: &Kind, key: &Key) -> Option<Object> {
        self.state
            .lock()
            .tracked
            .get(key)?
            .live
            .clone()
            .filter(|object| object.label(LABEL).is_some())
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        let is_sealed = |object: &Object| object.seal().is_some_and(|seal| seal.parent == *parent);
        self.objects().into_iter().filter(is_sealed).collect()
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.note(key, self.store.get(kind, key).await?))
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        let objects = self.store.select(selection).await?;
        Ok(objects
            .into_iter()
            .filter_map(|object| self.note(&object.key(), Some(object)))
            .collect())
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        let mut state = self.state.lock();
        state.asked_urls.insert(poll.url.clone());
        match state.replies.get(&poll.url) {
            Some(reply) if poll.format == Format::Text && !reply.is_string() => Ok(Arc::new(reply.to_string().into())),
            Some(reply) => Ok(reply.clone()),
            None => Err(format!("the scenario gives no reply for {}", poll.url)),
        }
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        self.record_write(&write, self.store.write(write.clone())).await
    }
}
