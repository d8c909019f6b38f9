//! The indexed cache behind one watch, which also takes the replies to our own writes.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

pub use super::watch::Health;
use super::{
    ApiError, Signal, Signals, Task, Urgency,
    encoded::{Encoded, Metadata},
    stored::{Packer, Stored},
    subscribers::{Subscribers, qualified},
    watch::{Query, Sink},
};
use crate::object::{
    Object, json,
    marks::{SEAL, Seal},
};

/// What a store's objects are to us, which decides how they are indexed and whom they wake.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Role {
    Parents,
    /// Indexed by the parent in their seal.
    Children,
    /// Of list inputs, indexed by their values for these labels.
    Selected(Vec<String>),
}

/// The index key of the objects with these label values, in one namespace or in all.
pub fn topic<'a>(namespace: Option<&str>, values: impl Iterator<Item = &'a str>) -> Arc<str> {
    qualified(namespace.unwrap_or("*"), &values.collect::<Vec<_>>().join(","))
}

struct Entry {
    stored: Arc<Stored>,
    revision: u64,
    uid: u64,
    /// Of what people edit, to tell their changes from those of status.
    edition: u64,
    topics: Box<[Arc<str>]>,
    /// The rule in its seal.
    rule: Option<Arc<str>>,
    /// We deleted it, and the watch has yet to say so.
    is_going: bool,
    was_being_orphaned: bool,
    /// The number of the list during or after which it was last put.
    list: u64,
    is_listed: bool,
}

#[derive(Default)]
struct Contents {
    entries: HashMap<Arc<str>, Entry>,
    /// The sorted names of each topic. Most have one, and a set would take room for eleven.
    index: HashMap<Arc<str>, Vec<Arc<str>>>,
    /// The watch has delivered everything up to here, so no reply of this age is news.
    watched: u64,
    list: u64,
}

pub struct Store {
    pub id: u64,
    pub query: Query,
    pub role: Role,
    pub(super) subscribers: Subscribers,
    pub(super) health: watch::Sender<Health>,
    contents: Mutex<Contents>,
    packer: Packer,
    signals: Signals,
}

fn name_of(object: &Metadata<'_>) -> Arc<str> {
    qualified(&object.namespace, &object.name)
}

fn parse((stored, is_going): (Arc<Stored>, bool)) -> Option<Object> {
    let object = stored.open()?;
    Some(if is_going { object.into_terminating(Timestamp::now()) } else { object })
}

impl Entry {
    fn stored(&self) -> (Arc<Stored>, bool) {
        (self.stored.clone(), self.is_going)
    }

    fn is_newer_than(&self, object: &Metadata<'_>) -> bool {
        self.revision > object.revision() && object.revision() > 0
    }

    fn is(&self, object: &Metadata<'_>) -> bool {
        self.revision == object.revision() && self.revision > 0
    }
}

impl Store {
    pub fn new(query: Query, role: Role, signals: Signals) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, health) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), watch::Sender::new(Health::Listing));
        Self {
            id,
            query,
            role,
            subscribers: Subscribers::default(),
            health,
            contents: Mutex::default(),
            packer: Packer::default(),
            signals,
        }
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// By `namespace/name`.
    pub fn get(&self, name: &str) -> Option<Object> {
        let stored = self.contents.lock().entries.get(name)?.stored();
        parse(stored)
    }

    /// Sorted by namespace and name.
    pub fn find(&self, topic: &str) -> Vec<Object> {
        let contents = self.contents.lock();
        let names = contents.index.get(topic).into_iter().flatten();
        let stored: Vec<_> = names.filter_map(|name| contents.entries.get(name)).map(Entry::stored).collect();
        drop(contents);
        stored.into_iter().filter_map(parse).collect()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.contents.lock().entries.keys().cloned().collect()
    }

    /// The parents that `rule` has sealed children for.
    pub fn parents_of(&self, rule: &str) -> Vec<Arc<str>> {
        let contents = self.contents.lock();
        let sealed = contents.entries.values().filter(|entry| entry.rule.as_deref() == Some(rule));
        sealed.flat_map(|entry| entry.topics.clone()).collect()
    }

    /// Takes an object that came in a reply, unless the watch has already shown it or something later.
    pub fn put(&self, text: &str) {
        let Some(object) = Encoded::new(text) else { return };
        let (mut contents, revision) = (self.contents.lock(), object.metadata.revision());
        if revision > contents.watched || revision == 0 {
            self.insert(&mut contents, &object);
        }
    }

    /// Notes that the object with this UID was deleted. Such replies carry no version to go by.
    pub fn mark_going(&self, name: &str, uid: &str) {
        if let Some(entry) =
            self.contents.lock().entries.get_mut(name).filter(|entry| entry.uid == json::fingerprint(&uid))
        {
            entry.is_going = true;
        }
    }

    pub fn was_being_orphaned(&self, name: &str) -> bool {
        self.contents.lock().entries.get(name).is_some_and(|entry| entry.was_being_orphaned)
    }

    pub fn revision(&self, name: &str) -> Option<u64> {
        self.contents.lock().entries.get(name).map(|entry| entry.revision)
    }

    /// Drops an object that a GET did not find, unless it has changed since `revision`, from before that GET.
    pub fn forget(&self, name: &str, revision: Option<u64>) {
        let mut contents = self.contents.lock();
        if contents.entries.get(name).map(|entry| entry.revision) == revision {
            self.remove(&mut contents, name);
        }
    }

    fn insert(&self, contents: &mut Contents, encoded: &Encoded<'_>) {
        let (object, name) = (&encoded.metadata, name_of(&encoded.metadata));
        if contents.entries.get(&name).is_some_and(|old| old.is(object) || old.is_newer_than(object)) {
            return;
        }
        let mut entry = self.entry(encoded, contents.list);
        let old = contents.entries.remove(&name);
        let is_edit = old.as_ref().is_none_or(|old| old.edition != entry.edition);
        if let Some(old) = old {
            entry.is_going = old.is_going && old.uid == entry.uid;
            entry.was_being_orphaned |= old.was_being_orphaned && old.uid == entry.uid;
            if old.topics != entry.topics || old.rule != entry.rule {
                contents.unindex(&name, &old);
                self.announce(&name, &old, Some(object.version_id()), false);
            }
        }
        for topic in &entry.topics {
            let names = contents.index.entry(topic.clone()).or_insert_with(|| Vec::with_capacity(1));
            if let Err(at) = names.binary_search(&name) {
                names.insert(at, name.clone());
            }
        }
        self.announce(&name, &entry, Some(object.version_id()), is_edit);
        contents.entries.insert(name, entry);
    }

    fn remove(&self, contents: &mut Contents, name: &str) {
        if let Some((name, old)) = contents.entries.remove_entry(name) {
            contents.unindex(&name, &old);
            self.announce(&name, &old, None, false);
        }
    }

    fn entry(&self, encoded: &Encoded<'_>, list: u64) -> Entry {
        let object = &encoded.metadata;
        let (topics, rule) = match &self.role {
            Role::Parents => (Box::default(), None),
            Role::Children => {
                let key = self.query.kind.key(&object.namespace, &object.name);
                match object.annotations().get(SEAL).and_then(|seal| Seal::read(seal, &key)) {
                    Some(seal) => {
                        ([qualified(&seal.parent.namespace, &seal.parent.name)].into(), Some(seal.rule.into()))
                    }
                    None => (Box::default(), None),
                }
            }
            Role::Selected(keys) => {
                let labels = object.labels();
                let values = || keys.iter().map(|key| labels.get(key).map_or("", String::as_str));
                ([topic(Some(&object.namespace), values()), topic(None, values())].into(), None)
            }
        };
        Entry {
            stored: Arc::new(self.packer.pack(encoded.text)),
            revision: object.revision(),
            uid: json::fingerprint(&&*object.uid),
            edition: object.edition(),
            topics,
            rule,
            is_going: false,
            was_being_orphaned: object.is_being_orphaned(),
            list,
            is_listed: false,
        }
    }

    /// While a store is not ready it is silent: becoming ready wakes everyone.
    fn announce(&self, name: &Arc<str>, entry: &Entry, version: Option<u64>, is_edit: bool) {
        if *self.health.borrow() != Health::Ready {
            return;
        }
        if self.role == Role::Parents {
            let urgency = if is_edit { Urgency::Edit } else { Urgency::Event };
            self.signals.send(Signal::Parent { store: self.id, parent: name.clone(), urgency, version }).ok();
        }
        for topic in &entry.topics {
            match &entry.rule {
                Some(rule) => drop(
                    self.signals
                        .send(Signal::Wake { task: Task { rule: rule.clone(), parent: topic.clone() }, version }),
                ),
                None => self.subscribers.wake(topic, version, &self.signals),
            }
        }
    }

    fn set_health(&self, health: Health) {
        let before = self.health.send_replace(health.clone());
        if before != health {
            self.signals.send(Signal::Health).ok();
            // A pass waits for the first list, and retries if that takes too long.
            if before != Health::Listing {
                self.subscribers.wake_all(&self.signals);
            }
        }
    }
}

impl Contents {
    fn unindex(&mut self, name: &str, entry: &Entry) {
        for topic in &entry.topics {
            let Some(names) = self.index.get_mut(topic) else { continue };
            if let Ok(at) = names.binary_search_by(|known| (**known).cmp(name)) {
                names.remove(at);
            }
            if names.is_empty() {
                self.index.remove(topic);
            }
        }
    }
}

impl Sink for Store {
    const KEEPS_OBJECTS: bool = true;

    fn begin_list(&self) {
        let mut contents = self.contents.lock();
        contents.list += 1;
        contents.entries.values_mut().for_each(|entry| entry.is_listed = false);
    }

    fn listed(&self, encoded: &Encoded<'_>) {
        let (mut contents, object, name) = (self.contents.lock(), &encoded.metadata, name_of(&encoded.metadata));
        let list = contents.list;
        // What was cached before the list began cannot be newer than it, unless etcd was restored from a backup.
        if let Some(old) = contents.entries.get_mut(&name).filter(|old| old.list < list && old.is_newer_than(object)) {
            old.revision = 0;
        }
        self.insert(&mut contents, encoded);
        if let Some(entry) = contents.entries.get_mut(&name) {
            entry.is_listed = true;
        }
    }

    fn end_list(&self, revision: u64) {
        let mut contents = self.contents.lock();
        let has_vanished =
            |entry: &Entry| !entry.is_listed && (entry.list < contents.list || entry.revision <= revision);
        let vanished: Vec<_> =
            contents.entries.iter().filter(|(_, entry)| has_vanished(entry)).map(|(name, _)| name.clone()).collect();
        vanished.iter().for_each(|name| self.remove(&mut contents, name));
        contents.watched = revision;
        self.set_health(Health::Ready);
    }

    fn changed(&self, object: &Encoded<'_>) {
        let mut contents = self.contents.lock();
        contents.watched = object.metadata.revision();
        self.insert(&mut contents, object);
    }

    fn deleted(&self, Encoded { metadata: object, .. }: &Encoded<'_>) {
        let (mut contents, name) = (self.contents.lock(), name_of(object));
        contents.watched = object.revision();
        if !contents.entries.get(&name).is_some_and(|entry| entry.is_newer_than(object)) {
            self.remove(&mut contents, &name);
        }
    }

    fn failed(&self, error: ApiError) {
        if error.is_not_installed() {
            let names = self.names();
            let mut contents = self.contents.lock();
            names.iter().for_each(|name| self.remove(&mut contents, name));
        }
        self.set_health(Health::Failed(error));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    fn store() -> Store {
        let query = Query { kind: Kind::new("v1", "Pod"), namespace: String::new(), selector: String::new() };
        Store::new(query, Role::Parents, tokio::sync::mpsc::unbounded_channel().0)
    }

    fn text(name: &str, revision: u64) -> String {
        json!({"metadata": {"namespace": "n", "name": name, "uid": name, "resourceVersion": revision.to_string()}})
            .to_string()
    }

    fn pod(name: &str, revision: u64) -> Encoded<'static> {
        Encoded::new(text(name, revision).leak()).unwrap()
    }

    #[test]
    fn a_late_event_never_hides_our_own_write() {
        let store = store();
        store.put(&text("a", 9));
        store.changed(&pod("a", 5));
        store.deleted(&pod("a", 6));
        assert_eq!(store.revision("n/a"), Some(9));
    }

    #[test]
    fn a_late_reply_never_brings_back_what_was_deleted() {
        let store = store();
        store.changed(&pod("a", 5));
        store.deleted(&pod("a", 6));
        store.put(&text("a", 5));
        assert!(store.get("n/a").is_none());
    }

    #[test]
    fn a_relist_evicts_what_vanished_and_keeps_what_we_made_meanwhile() {
        let store = store();
        store.changed(&pod("vanished", 5));
        store.begin_list();
        store.listed(&pod("stayed", 4));
        store.put(&text("new", 11));
        store.end_list(10);
        assert_eq!(["n/vanished", "n/stayed", "n/new"].map(|name| store.revision(name)), [None, Some(4), Some(11)]);
    }

    #[test]
    fn what_we_deleted_reads_as_terminating_until_the_watch_agrees() {
        let store = store();
        store.changed(&pod("a", 5));
        store.mark_going("n/a", "a");
        store.changed(&pod("a", 6));
        assert!(store.get("n/a").unwrap().is_terminating());
    }
}
