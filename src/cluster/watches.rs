//! Shares watches between rules and parents. Each lasts as long as someone holds it.

mod lag;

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
    background,
    bell::Bell,
    names::Names,
    store::{Role, Store},
    terminating::Terminating,
    watch::{self, Sink},
};
use crate::object::{Key, Kind};

/// How many watches one rule may have for its list inputs of one kind, beside those that its parents cannot vary.
const NARROW_WATCHES: usize = 16;

/// Something that a background task keeps up to date until it is dropped.
pub struct Fed<S> {
    sink: Arc<S>,
    _task: AbortOnDropHandle<()>,
}

impl<S> Fed<S> {
    pub fn new<F: Future<Output = ()> + Send + 'static>(sink: S, feed: impl FnOnce(Arc<S>) -> F) -> Self {
        let sink = Arc::new(sink);
        let task = background::spawn("a watch or poll", feed(sink.clone()));
        Self { sink, _task: task }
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
        if let Some(value) = shared.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        // Sweeping only a full table, and leaving it at most half full, keeps the cost of each call constant.
        if shared.len() == shared.capacity() {
            shared.retain(|_, value| value.strong_count() > 0);
            let in_use = shared.len();
            shared.reserve(in_use);
        }
        let value = Arc::new(make(&key));
        shared.insert(key, Arc::downgrade(&value));
        value
    }

    fn entries(&self) -> Vec<(K, Arc<V>)>
    where
        K: Clone,
    {
        self.0
            .lock()
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), value.upgrade()?)))
            .collect()
    }

    fn matching(&self, matches: impl Fn(&K) -> bool) -> Vec<Arc<V>> {
        self.0
            .lock()
            .iter()
            .filter(|(key, _)| matches(key))
            .filter_map(|(_, value)| value.upgrade())
            .collect()
    }
}

pub type Watched = Arc<Fed<Store>>;

/// The narrow watches of one rule on one kind.
type Allowance = HashMap<(Query, Role), Weak<Fed<Store>>>;

pub struct Watches {
    pub api: Api,
    signals: Signals,
    patience: Duration,
    stores: Shared<(Query, Role), Fed<Store>>,
    names: Shared<Query, Fed<Names>>,
    terminating: Shared<Query, Fed<Terminating>>,
    allowances: Mutex<HashMap<(Arc<str>, Kind), Allowance>>,
}

impl Watches {
    pub fn new(api: Api, signals: Signals, patience: Duration) -> Self {
        Self {
            api,
            signals,
            patience,
            stores: Shared::default(),
            names: Shared::default(),
            terminating: Shared::default(),
            allowances: Mutex::default(),
        }
    }

    fn start<S: Sink>(&self, query: &Query, sink: S) -> Fed<S> {
        Fed::new(sink, |sink| {
            watch::run(self.api.clone(), query.clone(), sink, self.patience)
        })
    }

    pub fn store(&self, query: Query, role: Role) -> Watched {
        self.stores.get((query, role), |(query, role)| {
            self.start(query, Store::new(query.clone(), role.clone(), self.signals.clone()))
        })
    }

    /// Its signals are those of a store of parents.
    pub fn terminating(&self, query: Query) -> Arc<Fed<Terminating>> {
        self.terminating.get(query, |query| {
            let store = Store::new(query.clone(), Role::Parents, self.signals.clone());
            self.start(query, Terminating(store))
        })
    }

    /// Like [`Watches::store`], for a query that a parent has shaped. `None` if `rule` has too many of those already.
    pub(super) fn narrow_store(&self, rule: &Arc<str>, query: Query, role: Role) -> Option<Watched> {
        let mut allowances = self.allowances.lock();
        let allowance = allowances.entry((rule.clone(), query.kind.clone())).or_default();
        allowance.retain(|_, store| store.strong_count() > 0);
        let key = (query, role);
        if let Some(store) = allowance.get(&key).and_then(Weak::upgrade) {
            return Some(store);
        }
        if allowance.len() >= NARROW_WATCHES {
            return None;
        }
        let store = self.store(key.0.clone(), key.1.clone());
        allowance.insert(key, Arc::downgrade(&store));
        Some(store)
    }

    pub(super) fn names(&self, query: Query) -> Arc<Fed<Names>> {
        self.names
            .get(query, |query| self.start(query, Names::new(self.signals.clone())))
    }

    /// For the object at `key`, for as long as it has `label`.
    pub fn bell(&self, kind: Kind, key: &Key, label: &str) -> Fed<Bell> {
        let query = Query {
            kind,
            namespaces: key.namespace.as_str().into(),
            selector: label.to_owned(),
        };
        self.start(&query, Bell::new(key))
    }

    /// Makes the next read of this name, in any version of its kind, ask the API server.
    pub(super) fn doubt(&self, kind: &Kind, name: &str) {
        for names in self.names.matching(|query| query.kind.is(kind.group(), &kind.kind)) {
            names.doubt(name);
        }
    }
}
