//! The operator's view of a real cluster: reads from watches, and writes that the caches see at once.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::{
    Change, Cluster, Poll, Result, Selection, Subscription, Task, Write,
    polls::Polls,
    store::{self, Health, Role},
    subscribers::{OnDrop, qualified},
    watch::{Query, until_listed},
    watches::{Watched, Watches},
};
use crate::object::{
    Key, Kind, Object, Resource, json,
    marks::{LABEL, Seal},
};

/// What all passes share.
pub struct Connection {
    pub watches: Watches,
    pub polls: Polls,
    /// The one namespace of parents, or empty for all.
    pub namespace: String,
}

/// The watches that one rule needs at all times.
#[derive(Clone)]
pub struct RuleStores {
    pub parents: Watched,
    pub children: Vec<Watched>,
}

pub struct Live<'a> {
    connection: &'a Connection,
    stores: &'a RuleStores,
    task: &'a Task,
    selected: Mutex<Vec<Watched>>,
    subscriptions: Mutex<Vec<Subscription>>,
}

impl<'a> Live<'a> {
    pub fn new(connection: &'a Connection, stores: &'a RuleStores, task: &'a Task) -> Self {
        Self { connection, stores, task, selected: Mutex::default(), subscriptions: Mutex::default() }
    }

    /// What the pass asked to be woken for.
    pub fn into_subscriptions(self) -> Vec<Subscription> {
        self.subscriptions.into_inner()
    }

    /// Watches stay within the operator's namespace where they can, since its rights may end there.
    fn query(&self, kind: &Kind, namespace: Option<&str>, selector: String) -> Query {
        let namespace = namespace.filter(|namespace| *namespace == self.connection.namespace).unwrap_or_default();
        Query { kind: kind.clone(), namespace: namespace.to_owned(), selector }
    }

    /// The stores of this pass that could hold `key`.
    fn stores_for(&self, key: &Key) -> Vec<Watched> {
        let selected = self.selected.lock();
        let all = self.stores.children.iter().chain([&self.stores.parents]).chain(&*selected);
        let covers =
            |query: &Query| key.is_of(&query.kind) && (query.namespace.is_empty() || query.namespace == key.namespace);
        all.filter(|store| covers(&store.query)).cloned().collect()
    }

    fn remember(&self, object: &Object, text: &str) {
        let stores = self.stores_for(&object.key());
        // What a watch does not select must stay out of its store, or nothing would ever remove it.
        stores
            .iter()
            .filter(|store| store.query.kind == object.kind() && surely_selects(store, object))
            .for_each(|store| store.put(text));
    }
}

fn surely_selects(store: &Watched, object: &Object) -> bool {
    let (name, selector) = (qualified(object.namespace(), object.name()), &store.query.selector);
    match store.role {
        Role::Children => object.label(LABEL).is_some(),
        _ if selector.is_empty() => true,
        // It was selected, and no label has changed that the selector could name.
        _ => store.get(&name).is_some_and(|cached| {
            let labels = [&cached, object].map(|object| &object["metadata"]["labels"]);
            let mut keys = labels.into_iter().flat_map(json::entries).map(|(key, _)| key);
            keys.all(|key| cached.label(key) == object.label(key) || !selector.contains(key))
        }),
    }
}

#[async_trait]
impl Cluster for Live<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.connection.watches.api.resource(kind).await
    }

    async fn rediscover(&self, kind: &Kind) -> Result<Resource> {
        self.connection.watches.api.discover(kind).await
    }

    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object> {
        let name = qualified(&key.namespace, &key.name);
        self.stores.children.iter().filter(|store| store.query.kind == *kind).find_map(|store| store.get(&name))
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        let (topic, mut seen) = (qualified(&parent.namespace, &parent.name), BTreeSet::new());
        let found = self.stores.children.iter().flat_map(|store| store.find(&topic));
        found.filter(|object| seen.insert(object.key())).collect()
    }

    async fn has_unseen_children(&self, parent: &Object) -> Result<bool> {
        let (selector, mut has_unseen) = (format!("{LABEL}={}", parent.uid()), false);
        for store in self.stores.children.iter().filter(|store| store.health() == Health::Ready) {
            let listed = self.connection.watches.api.list(&store.query.kind, &store.query.namespace, &selector).await;
            let listed = listed.or_else(|error| if error.is_not_installed() { Ok(Vec::new()) } else { Err(error) })?;
            for object in listed.iter().filter(|object| Seal::of(object).is_some()) {
                has_unseen |= store.revision(&qualified(object.namespace(), object.name())).is_none();
                store.put(&object.to_string());
            }
        }
        Ok(has_unseen)
    }

    fn was_being_orphaned(&self, parent: &Object) -> bool {
        self.stores.parents.was_being_orphaned(&qualified(parent.namespace(), parent.name()))
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let names = self.connection.watches.names(self.query(kind, Some(&key.namespace), String::new()));
        self.subscriptions.lock().push(Box::new((names.subscribe(key, self.task), names.clone())));
        names.read(&self.connection.watches.api, kind, key).await
    }

    async fn fetch(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let name = qualified(&key.namespace, &key.name);
        let before: Vec<_> = self.stores_for(key).into_iter().map(|store| (store.revision(&name), store)).collect();
        let object = self.connection.watches.api.get(kind, key).await?;
        object.iter().for_each(|object| self.remember(object, &object.to_string()));
        for (revision, store) in before {
            if object.as_ref().is_none_or(|object| store.role == Role::Children && object.label(LABEL).is_none()) {
                store.forget(&name, revision);
            }
        }
        Ok(object)
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        let Selection { kind, namespace, selector, fixed_labels } = selection;
        let term = |key: &str| fixed_labels.get(key).map_or_else(|| key.to_owned(), |value| format!("{key}={value}"));
        let terms: BTreeSet<String> = selector.required_keys().map(term).collect();
        let mut query = self.query(kind, namespace, Vec::from_iter(terms).join(","));
        if query.selector.is_empty() {
            // Nothing else would keep the whole kind out of memory.
            query.namespace = namespace.unwrap_or_default().to_owned();
        }
        let store = self.connection.watches.store(query, Role::Selected(selector.labels.keys().cloned().collect()));
        let (topic, task) = (store::topic(namespace, selector.labels.values().map(String::as_str)), self.task.clone());
        store.subscribers.add(&topic, &task);
        self.selected.lock().push(store.clone());
        let (held, held_topic) = (store.clone(), topic.clone());
        self.subscriptions.lock().push(Box::new(OnDrop(move || _ = held.subscribers.remove(&held_topic, &task))));
        until_listed(&store.health, kind).await?;
        Ok(store.find(&topic).into_iter().filter(|object| selector.matches(object)).collect())
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        let (latest, subscription) = self.connection.polls.latest(self.task, poll);
        self.subscriptions.lock().push(subscription);
        latest
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        let (reply, name) = (
            self.connection.watches.api.write_with_text(&write).await,
            qualified(&write.key.namespace, &write.key.name),
        );
        let without_text = |reply: Option<(Object, String)>| reply.map(|(object, _)| object);
        if write.dry_run
            && !(matches!(write.change, Change::Apply(_)) && reply.as_ref().is_err_and(|error| error.is_stale()))
        {
            return reply.map(without_text);
        }
        self.connection.watches.doubt(write.kind, &name);
        match (&reply, &write.change) {
            (Ok(Some((object, text))), _) => self.remember(object, text),
            (Ok(None), Change::Delete { guard, .. }) => {
                self.stores_for(write.key)
                    .iter()
                    .for_each(|store| store.mark_going(&name, json::text(&guard["metadata"]["uid"])));
            }
            // The pass looks at what took the name.
            (Err(error), Change::Create(_)) if error.code == 409 => {}
            // Our view was stale, or the write may have happened after all.
            (Err(error), _) if error.is_stale() || matches!(error.code, 0 | 404 | 502..) => {
                drop(self.fetch(write.kind, write.key).await)
            }
            _ => {}
        }
        reply.map(without_text)
    }
}
