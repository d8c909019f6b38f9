//! The operator's view of a real cluster: reads from watches, and writes that the caches see at once.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::sync::Notify;

use super::{
    Change, Cluster, Namespaces, Poll, Result, Selection, Subscription, Task, Write,
    charts::Charts,
    encoded::Encoded,
    polls::Polls,
    served::Served,
    store::{self, Health, Role, Store},
    subscribers::{OnDrop, qualified},
    terminating::Terminating,
    watch::{Query, until_listed},
    watches::{Fed, Watched, Watches},
};
use crate::{
    helm::{Answer, Capabilities, Order},
    object::{Key, Kind, Object, Resource, json, marks::LABEL},
};

/// What all passes share.
pub struct Connection {
    pub watches: Watches,
    pub polls: Polls,
    pub served: Served,
    pub charts: Charts,
    /// Where the parents are.
    pub namespaces: Namespaces,
}

/// The watches that one rule needs at all times.
#[derive(Clone)]
pub struct RuleStores {
    pub parents: Watched,
    /// For a rule with a selector and a finalizer.
    pub terminating: Option<Arc<Fed<Terminating>>>,
    /// First those that the rule needs now, and then those for what has left it.
    pub children: Vec<Watched>,
    pub current_children: usize,
    /// The namespaces that the rule's children and inputs give for every parent alike.
    pub fixed_namespaces: BTreeSet<String>,
}

impl RuleStores {
    pub fn terminating(&self) -> Option<&Store> {
        self.terminating.as_ref().map(|terminating| &terminating.0)
    }

    /// Those that tell of parents.
    pub fn of_parents(&self) -> impl Iterator<Item = &Store> {
        let parents: &Store = &self.parents;
        std::iter::once(parents).chain(self.terminating())
    }

    /// Those that have failed are left out, since no pass relies on them.
    fn unproven(&self) -> impl Iterator<Item = &Watched> {
        let children = self.children.iter();
        let children = children.filter(|store| !matches!(store.health(), Health::Failed(_)));
        children.chain([&self.parents]).filter(|store| !store.proof.is_given())
    }

    /// Returns when each store is proven, or has failed.
    pub async fn prove(&self) {
        let unproven = Vec::from_iter(self.unproven());
        for store in &unproven {
            store.proof.demand();
        }
        for store in unproven {
            let mut health = store.health.subscribe();
            tokio::select! {
                () = store.proof.until_given() => {}
                _ = health.wait_for(|health| matches!(health, Health::Failed(_))) => {}
            }
        }
    }
}

pub struct Live<'a> {
    connection: &'a Connection,
    stores: &'a RuleStores,
    task: &'a Task,
    /// Of the parents' store, when the pass began.
    rewrites: u64,
    /// Whether the stores were proven when the pass began. If not, its first write never returns.
    pub is_proven: bool,
    unproven_write: Notify,
    selected: Mutex<Vec<Watched>>,
    subscriptions: Mutex<Vec<Subscription>>,
}

impl<'a> Live<'a> {
    pub fn new(connection: &'a Connection, stores: &'a RuleStores, task: &'a Task) -> Self {
        let rewrites = stores.parents.rewrites();
        Self {
            connection,
            stores,
            task,
            rewrites,
            is_proven: stores.unproven().next().is_none(),
            unproven_write: Notify::new(),
            selected: Mutex::default(),
            subscriptions: Mutex::default(),
        }
    }

    /// Returns when the pass is stuck at a write that it may have planned from an old view, and must be dropped.
    pub async fn until_unproven_write(&self) {
        self.unproven_write.notified().await;
    }

    /// What the pass asked to be woken for.
    pub fn into_subscriptions(self) -> Vec<Subscription> {
        self.subscriptions.into_inner()
    }

    /// Watches stay within the operator's namespace and the rule's where they can, since its rights may end there.
    fn reach(&self, namespace: Option<&str>) -> Namespaces {
        match namespace {
            Some(namespace) if self.connection.namespaces.contains(namespace) => self.connection.namespaces.clone(),
            Some(namespace) if self.stores.fixed_namespaces.contains(namespace) => Namespaces::Only(namespace.into()),
            _ => Namespaces::All,
        }
    }

    /// The store that has a list input's objects, and the topic under which it has them.
    ///
    /// A watch is as narrow as the selector's keys allow, while its values are left to the index. Parents can vary the
    /// keys without end, so beyond a rule's allowance they share one watch on the labels that the rule itself fixes.
    fn store_for(&self, selection: &Selection<'_>) -> (Watched, Arc<str>) {
        let Selection {
            kind,
            namespace,
            selector,
            fixed_labels,
        } = *selection;
        let mut fixed_terms = BTreeSet::new();
        let mut terms = BTreeSet::new();
        for key in selector.required_keys() {
            if let Some(value) = fixed_labels.get(key) {
                fixed_terms.insert(format!("{key}={value}"));
                terms.insert(format!("{key}={value}"));
            } else {
                terms.insert(key.to_owned());
            }
        }
        let query = |terms: BTreeSet<String>| Query {
            kind: kind.clone(),
            namespaces: self.reach(namespace),
            selector: Vec::from_iter(terms).join(","),
        };

        let mut narrow = query(terms);
        if narrow.selector.is_empty()
            && let Some(namespace) = namespace
        {
            // Nothing else would keep the whole kind out of memory.
            narrow.namespaces = Namespaces::Only(namespace.to_owned());
        }
        let watches = &self.connection.watches;
        let role = Role::Selected(selector.labels.keys().cloned().collect());
        if let Some(store) = watches.narrow_store(&self.task.rule, narrow, role) {
            return (
                store,
                store::topic(namespace, selector.labels.values().map(String::as_str)),
            );
        }
        let wide = watches.store(query(fixed_terms), Role::Selected(Vec::new()));
        (wide, store::topic(namespace, std::iter::empty()))
    }

    fn subscribe(&self, store: &Watched, topic: &Arc<str>) {
        store.subscribers.add(topic, self.task);
        let store = store.clone();
        let topic = topic.clone();
        let task = self.task.clone();
        self.subscriptions.lock().push(Box::new(OnDrop(move || {
            store.subscribers.remove(&topic, &task);
        })));
    }

    /// The stores of this pass that could hold `key`.
    fn stores_for(&self, key: &Key) -> Vec<Watched> {
        let selected = self.selected.lock();
        let all = self
            .stores
            .children
            .iter()
            .chain([&self.stores.parents])
            .chain(&*selected);
        let covers = |query: &Query| key.is_of(&query.kind) && query.namespaces.contains(&key.namespace);
        all.filter(|store| covers(&store.query)).cloned().collect()
    }

    fn remember(&self, object: &Object, text: &str) {
        for store in self.stores_for(&object.key()) {
            // What a watch does not select must stay out of its store, or nothing would ever remove it.
            if store.query.kind == object.kind() && surely_selects(&store, object) {
                store.put(text);
            }
        }
    }
}

fn surely_selects(store: &Watched, object: &Object) -> bool {
    if store.role == Role::Children {
        return object.label(LABEL).is_some();
    }
    let selector = &store.query.selector;
    if selector.is_empty() {
        return true;
    }
    // It was selected, and no label has changed that the selector could name.
    let Some(cached) = store.get(&qualified(object.namespace(), object.name())) else {
        return false;
    };
    let mut labels = json::entries(&cached["metadata"]["labels"]).chain(json::entries(&object["metadata"]["labels"]));
    labels.all(|(key, _)| cached.label(key) == object.label(key) || !selector.contains(key))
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

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        let (answer, subscription) = self.connection.served.ask(kind, self.task).await;
        self.subscriptions.lock().push(subscription);
        answer
    }

    async fn has_come_back(&self, kind: &Kind) -> Result<bool> {
        self.connection.watches.api.is_discovered(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        let (answer, subscription) = self.connection.charts.capabilities(self.task).await;
        self.subscriptions.lock().push(subscription);
        answer
    }

    async fn render_chart(&self, order: &Order) -> Option<Answer> {
        let (answer, subscription) = self.connection.charts.render(order, self.task).await;
        self.subscriptions.lock().push(subscription);
        answer
    }

    fn last_seen(&self, key: &Key) -> Option<Object> {
        let name = qualified(&key.namespace, &key.name);
        self.stores_for(key).iter().find_map(|store| store.last_seen(&name))
    }

    fn lists(&self, kind: &Kind) -> Result<()> {
        let stores = self.stores.children.iter().enumerate();
        let mut is_in_rule = false;
        for (at, store) in stores.filter(|(_, store)| store.query.kind == *kind) {
            let is_current = at < self.stores.current_children;
            is_in_rule |= is_current;
            let Health::Failed(error) = store.health() else {
                continue;
            };
            // When children move to another namespace, the rights in the old one may go at once.
            let has_moved = is_in_rule && !is_current && error.code == 403;
            // A kind that is not installed has no objects.
            if !error.is_not_installed() && !has_moved {
                return Err(error);
            }
        }
        Ok(())
    }

    fn is_latest(&self, parent: &Object) -> bool {
        let name = qualified(parent.namespace(), parent.name());
        if self.stores.parents.was_rewritten_since(&name, self.rewrites) {
            return false;
        }
        self.stores
            .parents
            .revision(&name)
            .is_some_and(|cached| cached <= parent.revision())
    }

    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object> {
        let name = qualified(&key.namespace, &key.name);
        self.stores
            .children
            .iter()
            .filter(|store| store.query.kind == *kind)
            .find_map(|store| store.get(&name))
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        let topic = qualified(&parent.namespace, &parent.name);
        let mut seen = BTreeSet::new();
        let found = self.stores.children.iter().flat_map(|store| store.find(&topic));
        found.filter(|object| seen.insert(object.key())).collect()
    }

    async fn has_unseen_children(&self, parent: &Object) -> Result<bool> {
        let selector = format!("{LABEL}={}", parent.uid());
        let mut has_unseen = false;
        let api = &self.connection.watches.api;
        let stores = &self.stores.children;
        for store in stores {
            let Query { kind, namespaces, .. } = &store.query;
            if matches!(store.health(), Health::Failed(error) if !error.is_not_installed()) {
                continue;
            }
            let take = |text: &str| {
                let object = Encoded::new(text)?.metadata;
                if object.seal(kind).is_some() {
                    has_unseen |= store.revision(&object.qualified_name()).is_none();
                    store.put(text);
                }
                Some(())
            };
            let shows_them =
                |other: &Watched| other.query.kind.is(kind.group(), &kind.kind) && other.health() == Health::Ready;
            match api.list_each(kind, namespaces, &selector, take).await {
                Ok(_) => {}
                Err(error) if !error.is_not_installed() => return Err(error),
                Err(_) if stores.iter().any(|other| other.id != store.id && shows_them(other)) => {}
                Err(_) => api.confirm_no_objects(kind).await?,
            }
        }
        Ok(has_unseen)
    }

    fn was_being_orphaned(&self, parent: &Object) -> bool {
        let name = qualified(parent.namespace(), parent.name());
        self.stores.of_parents().any(|store| store.was_being_orphaned(&name))
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let query = Query {
            kind: kind.clone(),
            namespaces: self.reach(Some(&key.namespace)),
            selector: String::new(),
        };
        let names = self.connection.watches.names(query);
        self.subscriptions
            .lock()
            .push(Box::new((names.subscribe(key, self.task), names.clone())));
        names.read(&self.connection.watches.api, kind, key).await
    }

    async fn fetch(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let name = qualified(&key.namespace, &key.name);
        let before: Vec<_> = self
            .stores_for(key)
            .into_iter()
            .map(|store| (store.revision(&name), store))
            .collect();
        let object = self.connection.watches.api.get(kind, key).await?;
        if let Some(object) = &object {
            self.remember(object, &object.to_string());
        }
        for (revision, store) in before {
            let has_left = match &object {
                Some(object) => store.role == Role::Children && object.label(LABEL).is_none(),
                None => true,
            };
            if has_left {
                store.forget(&name, revision);
            }
        }
        Ok(object)
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        let (store, topic) = self.store_for(&selection);
        self.subscribe(&store, &topic);
        self.selected.lock().push(store.clone());
        until_listed(&store.health, selection.kind).await?;
        let mut objects = store.find(&topic);
        objects.retain(|object| selection.selector.matches(object));
        Ok(objects)
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        let (latest, subscription) = self.connection.polls.latest(self.task, poll);
        self.subscriptions.lock().push(subscription);
        latest
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        if !self.is_proven {
            self.unproven_write.notify_one();
            return std::future::pending().await;
        }
        let reply = self.connection.watches.api.write_with_text(&write).await;
        let without_text = |reply: Option<(Object, String)>| reply.map(|(object, _)| object);
        let is_stale = reply.as_ref().is_err_and(|error| error.is_stale());
        let shows_stale_cache = is_stale && matches!(write.change, Change::Apply(_));
        if write.dry_run && !shows_stale_cache {
            return reply.map(without_text);
        }
        let name = qualified(&write.key.namespace, &write.key.name);
        self.connection.watches.doubt(write.kind, &name);
        match (&reply, &write.change) {
            (Ok(Some((object, text))), _) => self.remember(object, text),
            (Ok(None), Change::Delete(deletion)) => {
                for store in self.stores_for(write.key) {
                    store.mark_going(&name, deletion.object().uid());
                }
            }
            // The pass looks at what took the name.
            (Err(error), Change::Create(_)) if error.code == 409 => {}
            // Our view was stale, or the write may have happened after all.
            (Err(error), _) if error.is_stale() || matches!(error.code, 0 | 404 | 502..) => {
                self.fetch(write.kind, write.key).await.ok();
            }
            _ => {}
        }
        reply.map(without_text)
    }
}
