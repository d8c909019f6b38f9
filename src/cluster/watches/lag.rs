//! Tells whether the watches have caught up with the API server, by listing what each of them follows.

use std::{collections::HashMap, sync::Arc};

use futures::{FutureExt, future::join_all};

use super::{Query, Watches};
use crate::{
    cluster::{
        store::{Health, Store},
        subscribers::qualified,
    },
    object::{Kind, Object},
};

/// By `namespace/name`.
type Listed = HashMap<Arc<str>, Object>;

impl Watches {
    /// The kind of a watch that is behind. If there is none, every signal for the writes so far has been sent.
    pub async fn lagging(&self) -> Option<Kind> {
        let mut checks = Vec::new();
        for ((query, _), store) in self.stores.entries() {
            let check = async move {
                let listed = self.list(&query).await;
                let is_current = agrees(&store.health(), listed, |listed| holds(&store, listed));
                if is_current { None } else { Some(query.kind) }
            };
            checks.push(check.boxed());
        }
        for (query, names) in self.names.entries() {
            let check = async move {
                let listed = self.list(&query).await;
                let is_current = agrees(&names.health(), listed, |listed| names.has_heard_of(listed));
                if is_current { None } else { Some(query.kind) }
            };
            checks.push(check.boxed());
        }
        for (query, terminating) in self.terminating.entries() {
            let check = async move {
                let listed = self.list(&query).await;
                let store = &terminating.0;
                let is_current = agrees(&store.health(), listed, |listed| holds_terminating(store, listed));
                if is_current { None } else { Some(query.kind) }
            };
            checks.push(check.boxed());
        }
        let lagging = join_all(checks).await;
        lagging.into_iter().flatten().next()
    }

    /// `None` if the kind cannot be listed.
    async fn list(&self, query: &Query) -> Option<Listed> {
        let objects = self
            .api
            .list(&query.kind, query.namespaces.clone(), &query.selector)
            .await
            .ok()?;
        Some(
            objects
                .into_iter()
                .map(|object| (qualified(object.namespace(), object.name()), object))
                .collect(),
        )
    }
}

fn agrees(health: &Health, listed: Option<Listed>, has_all: impl Fn(&Listed) -> bool) -> bool {
    match (health, listed) {
        (Health::Ready, Some(listed)) => has_all(&listed),
        (Health::Failed(_), None) => true,
        _ => false,
    }
}

/// Compares content, since a changed CRD alters objects under the same `resourceVersion`.
fn holds(store: &Store, listed: &Listed) -> bool {
    store.names().len() == listed.len()
        && listed
            .iter()
            .all(|(name, object)| store.get(name).as_ref() == Some(object))
}

fn holds_terminating(store: &Store, listed: &Listed) -> bool {
    let is_current = |name: &str| store.revision(name) == listed.get(name).map(Object::revision);
    let mut waiting = listed
        .iter()
        .filter(|(_, object)| object.is_terminating() && object.finalizers().next().is_some());
    waiting.all(|(name, _)| is_current(name)) && store.names().iter().all(|name| is_current(name))
}
