//! Shares watches between rules and parents. Each lasts as long as someone holds it.

use std::{
    collections::HashMap,
    hash::Hash,
    ops::Deref,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use super::watch::Query;
use super::{
    Signals,
    api::Api,
    names::Names,
    store::{Role, Store},
    watch::{self, Sink},
};
use crate::object::Kind;

/// Something that a background task keeps up to date until it is dropped.
pub struct Fed<S> {
    sink: Arc<S>,
    _task: AbortOnDropHandle<()>,
}

impl<S> Fed<S> {
    pub fn new<F: Future<Output = ()> + Send + 'static>(sink: S, feed: impl FnOnce(Arc<S>) -> F) -> Self {
        let sink = Arc::new(sink);
        Self { _task: AbortOnDropHandle::new(tokio::spawn(feed(sink.clone()))), sink }
    }
}

impl<S> Deref for Fed<S> {
    type Target = Arc<S>;

    fn deref(&self) -> &Arc<S> {
        &self.sink
    }
}

/// Values that are made on demand and shared while they are in use.
pub struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Shared<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<V> {
        let mut shared = self.0.lock();
        shared.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Sweeping only when the table would grow keeps the cost of each call constant.
            if shared.len() == shared.capacity() {
                shared.retain(|_, value| value.strong_count() > 0);
            }
            let value = Arc::new(make(&key));
            shared.insert(key, Arc::downgrade(&value));
            value
        })
    }

    fn matching(&self, matches: impl Fn(&K) -> bool) -> Vec<Arc<V>> {
        self.0.lock().iter().filter(|(key, _)| matches(key)).filter_map(|(_, value)| value.upgrade()).collect()
    }
}

pub type Watched = Arc<Fed<Store>>;

pub struct Watches {
    pub api: Api,
    signals: Signals,
    patience: Duration,
    stores: Shared<(Query, Role), Fed<Store>>,
    names: Shared<Query, Fed<Names>>,
}

impl Watches {
    pub fn new(api: Api, signals: Signals, patience: Duration) -> Self {
        Self { api, signals, patience, stores: Shared::default(), names: Shared::default() }
    }

    fn start<S: Sink>(&self, query: &Query, sink: S) -> Fed<S> {
        Fed::new(sink, |sink| watch::run(self.api.clone(), query.clone(), sink, self.patience))
    }

    pub fn store(&self, query: Query, role: Role) -> Watched {
        self.stores.get((query, role), |(query, role)| {
            self.start(query, Store::new(query.clone(), role.clone(), self.signals.clone()))
        })
    }

    pub(super) fn names(&self, query: Query) -> Arc<Fed<Names>> {
        self.names.get(query, |query| self.start(query, Names::new(self.signals.clone())))
    }

    /// Makes the next read of this name, in any version of its kind, ask the API server.
    pub(super) fn doubt(&self, kind: &Kind, name: &str) {
        self.names.matching(|query| query.kind.is(kind.group(), &kind.kind)).iter().for_each(|names| names.doubt(name));
    }
}
