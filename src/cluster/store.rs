//! The indexed cache behind one watch, which also takes the replies to our own writes.
//!
//! It guarantees that:
//!
//! - a reader never sees an object as it was before our own last write, and does not wait for the watch to get that;
//! - a late reply never brings back what the watch has changed or deleted;
//! - after a list it holds what the server holds, also where content changed under the same `resourceVersion` or
//!   revisions went backwards;
//! - while it is ready, each change wakes the parents that it concerns.
//!
//! It assumes that one watch feeds it, in order, and that [`Store::put`] is given only objects that the watch selects.

mod entry;
mod index;
mod removed;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::watch;

use self::{
    entry::{Entry, Unparsed},
    index::Index,
    removed::Removed,
};
pub use super::watch::Health;
use super::{
    ApiError, Signal, Signals, Task, Urgency,
    encoded::Encoded,
    proof::Proof,
    stored::Packer,
    subscribers::{Subscribers, qualified},
    watch::{Detail, Query, Sink},
};
use crate::object::{Object, touched::Touched};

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

/// What has happened to an object.
#[derive(Clone, Copy)]
enum News {
    /// It is new, or what people edit has changed.
    Edit,
    Event,
    /// Only these parts of its status have changed.
    Status(Touched),
}

#[derive(Default)]
struct Contents {
    entries: HashMap<Arc<str>, Entry>,
    index: Index,
    removed: Removed,
    /// The watch has delivered everything up to here, so no reply of this age is news.
    watched: u64,
    /// How many lists have begun.
    list: u64,
    /// How often a list has changed an object without raising its revision.
    rewrites: u64,
}

impl Contents {
    fn unindex(&mut self, name: &str, entry: &Entry) {
        for topic in &entry.topics {
            self.index.remove(topic, name);
        }
    }
}

pub struct Store {
    pub id: u64,
    pub query: Query,
    pub role: Role,
    pub proof: Proof,
    pub(super) subscribers: Subscribers,
    pub(super) health: watch::Sender<Health>,
    contents: Mutex<Contents>,
    packer: Packer,
    signals: Signals,
}

impl Store {
    pub fn new(query: Query, role: Role, signals: Signals) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            query,
            role,
            proof: Proof::default(),
            subscribers: Subscribers::default(),
            health: watch::Sender::new(Health::Listing),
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
        let unparsed = self.contents.lock().entries.get(name)?.unparsed();
        unparsed.parse()
    }

    /// Sorted by namespace and name.
    pub fn find(&self, topic: &str) -> Vec<Object> {
        let unparsed: Vec<Unparsed> = {
            let contents = self.contents.lock();
            let names = contents.index.names(topic);
            names
                .into_iter()
                .filter_map(|name| contents.entries.get(name))
                .map(Entry::unparsed)
                .collect()
        };
        unparsed.into_iter().filter_map(Unparsed::parse).collect()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.contents.lock().entries.keys().cloned().collect()
    }

    /// The parents that `rule` has sealed children for.
    pub fn parents_of(&self, rule: &str) -> Vec<Arc<str>> {
        let contents = self.contents.lock();
        let sealed = contents
            .entries
            .values()
            .filter(|entry| entry.rule.as_deref() == Some(rule));
        sealed.flat_map(|entry| entry.topics.clone()).collect()
    }

    /// Takes an object that came in a reply, unless the watch has already shown it or something later.
    pub fn put(&self, text: &str) {
        let Some(object) = Encoded::new(text) else { return };
        let revision = object.metadata.revision();
        let mut contents = self.contents.lock();
        if revision > contents.watched || revision == 0 {
            self.insert(&mut contents, &object);
        }
    }

    /// Notes that the object with this UID was deleted. Such replies carry no version to go by.
    pub fn mark_going(&self, name: &str, uid: &str) {
        let contents = &mut *self.contents.lock();
        if let Some(entry) = contents.entries.get_mut(name)
            && entry.has_uid(uid)
        {
            entry.is_going = true;
            entry.list = contents.list;
        }
    }

    pub fn was_being_orphaned(&self, name: &str) -> bool {
        self.contents
            .lock()
            .entries
            .get(name)
            .is_some_and(|entry| entry.was_being_orphaned)
    }

    pub fn last_seen(&self, name: &str) -> Option<Object> {
        self.contents.lock().removed.get(name)
    }

    pub fn revision(&self, name: &str) -> Option<u64> {
        self.contents.lock().entries.get(name).map(|entry| entry.revision)
    }

    /// A point in time for [`Store::was_rewritten_since`].
    pub(super) fn rewrites(&self) -> u64 {
        self.contents.lock().rewrites
    }

    /// Whether a list has changed the object in a way that its revision does not show.
    pub(super) fn was_rewritten_since(&self, name: &str, rewrites: u64) -> bool {
        self.contents
            .lock()
            .entries
            .get(name)
            .is_some_and(|entry| entry.rewrite > rewrites)
    }

    /// Drops an object that a GET did not find, unless it has changed since `revision`, from before that GET.
    pub fn forget(&self, name: &str, revision: Option<u64>) {
        let mut contents = self.contents.lock();
        if contents.entries.get(name).map(|entry| entry.revision) == revision {
            self.remove(&mut contents, name);
        }
    }

    /// True if it was news.
    fn insert(&self, contents: &mut Contents, encoded: &Encoded<'_>) -> bool {
        let object = &encoded.metadata;
        let name = object.qualified_name();
        let mut version = Some(object.version_id());
        if let Some(old) = contents.entries.get(&name) {
            if old.is_newer_than(object) {
                return false;
            }
            if old.has_revision_of(object) {
                if old.has_content_of(encoded) {
                    return false;
                }
                // The CRD has changed. A pass that wrote this revision must not take that for its own echo.
                version = None;
            }
        }

        let old = contents.entries.remove(&name);
        let mut entry = Entry::new(encoded, old.as_ref(), self, contents.list);
        let mut news = News::Edit;
        if let Some(old) = old {
            if old.edition == entry.edition {
                let touched = old.status_touched_by(&mut entry, encoded, self);
                news = touched.map_or(News::Event, News::Status);
            }
            if old.topics != entry.topics || old.rule != entry.rule {
                contents.unindex(&name, &old);
                self.announce(&name, &old, version, News::Event);
            }
        }
        for topic in &entry.topics {
            contents.index.add(topic, &name);
        }
        self.announce(&name, &entry, version, news);
        contents.entries.insert(name, entry);
        true
    }

    fn remove(&self, contents: &mut Contents, name: &str) {
        if let Some((name, old)) = contents.entries.remove_entry(name) {
            contents.unindex(&name, &old);
            self.announce(&name, &old, None, News::Event);
        }
    }

    fn remove_where(&self, contents: &mut Contents, is_gone: impl Fn(&Entry) -> bool) {
        let gone = contents.entries.iter().filter(|(_, entry)| is_gone(entry));
        let names: Vec<Arc<str>> = gone.map(|(name, _)| name.clone()).collect();
        for name in names {
            self.remove(contents, &name);
        }
    }

    /// While a store is not ready it is silent: becoming ready wakes everyone.
    fn announce(&self, name: &Arc<str>, entry: &Entry, version: Option<u64>, news: News) {
        if *self.health.borrow() != Health::Ready {
            return;
        }
        if self.role == Role::Parents {
            let urgency = match news {
                News::Edit => Urgency::Edit,
                News::Event | News::Status(_) => Urgency::Event,
            };
            self.signals
                .send(Signal::Parent {
                    store: self.id,
                    parent: name.clone(),
                    urgency,
                    version,
                })
                .ok();
        }
        for topic in &entry.topics {
            let tasks = match &entry.rule {
                Some(rule) => vec![Task {
                    rule: rule.clone(),
                    parent: topic.clone(),
                }],
                None => self.subscribers.tasks(topic),
            };
            for task in tasks {
                let signal = match news {
                    News::Status(touched) => Signal::Status { task, version, touched },
                    News::Edit | News::Event => Signal::Wake { task, version },
                };
                self.signals.send(signal).ok();
            }
        }
    }

    fn set_health(&self, health: Health) {
        let before = self.health.send_replace(health.clone());
        if before == health {
            return;
        }
        self.signals.send(Signal::Health).ok();
        // A pass waits for the first list, and retries if that takes too long.
        if before != Health::Listing {
            self.subscribers.wake_all(&self.signals);
        }
    }
}

impl Sink for Store {
    const DETAIL: Detail = Detail::Objects;

    fn proof(&self) -> Option<&Proof> {
        // An input's store is opened within a pass, which takes it as it is.
        matches!(self.role, Role::Parents | Role::Children).then_some(&self.proof)
    }

    fn may_lag(&self) -> bool {
        self.role == Role::Children
    }

    fn begin_list(&self) {
        let mut contents = self.contents.lock();
        contents.list += 1;
        for entry in contents.entries.values_mut() {
            entry.is_listed = false;
        }
    }

    fn listed(&self, encoded: &Encoded<'_>) {
        let object = &encoded.metadata;
        let name = object.qualified_name();
        let contents = &mut *self.contents.lock();
        let has_risen = contents
            .entries
            .get(&name)
            .is_none_or(|old| old.revision < object.revision());
        // The list knows better than what was cached before it began, as etcd may have been restored from a backup.
        if let Some(old) = contents.entries.get_mut(&name)
            && old.list < contents.list
            && (old.is_newer_than(object) || old.is_going)
        {
            old.revision = 0;
            old.is_going = false;
        }
        let is_news = self.insert(contents, encoded);
        if let Some(entry) = contents.entries.get_mut(&name) {
            entry.is_listed = true;
            if is_news && !has_risen {
                contents.rewrites += 1;
                entry.rewrite = contents.rewrites;
            }
        }
    }

    fn end_list(&self, revision: u64) {
        let mut contents = self.contents.lock();
        let list = contents.list;
        let was_made_meanwhile = |entry: &Entry| entry.list == list && entry.revision > revision;
        self.remove_where(&mut contents, |entry| !entry.is_listed && !was_made_meanwhile(entry));
        contents.watched = revision;
        self.set_health(Health::Ready);
    }

    fn changed(&self, object: &Encoded<'_>) {
        let mut contents = self.contents.lock();
        contents.watched = object.metadata.revision();
        self.insert(&mut contents, object);
    }

    fn deleted(&self, encoded: &Encoded<'_>) {
        let object = &encoded.metadata;
        let name = object.qualified_name();
        let mut contents = self.contents.lock();
        contents.watched = object.revision();
        if self.role == Role::Children {
            contents.removed.note(encoded, &self.packer);
        }
        let has_successor = contents
            .entries
            .get(&name)
            .is_some_and(|entry| entry.is_newer_than(object));
        if !has_successor {
            self.remove(&mut contents, &name);
        }
    }

    fn failed(&self, error: ApiError) {
        if error.is_not_installed() {
            self.remove_where(&mut self.contents.lock(), |_| true);
        }
        self.set_health(Health::Failed(error));
    }
}
