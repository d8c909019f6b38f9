//! What a pass may ask of a cluster, and the clusters that answer: live, dry-run and in memory.

pub mod api;
pub mod background;
pub mod bell;
pub mod change;
pub mod charts;
pub mod dry;
pub mod encoded;
mod error;
#[cfg(test)]
pub mod fake;
pub mod live;
pub mod memory;
mod names;
mod namespaces;
pub mod polls;
mod proof;
pub mod served;
pub mod store;
mod stored;
mod subscribers;
pub mod terminating;
mod watch;
pub mod watches;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value as Json;

pub use self::{
    error::{ApiError, ErrorKind},
    namespaces::Namespaces,
    subscribers::{Signal, Signals, Subscription, Task, Urgency},
};
use crate::{
    helm::{Answer, Capabilities, Order},
    object::{
        Key, Kind, Object, Resource,
        request::{Format, Headers},
        selector::Selector,
    },
    plan::deletion::Deletion,
};

pub type Result<T> = std::result::Result<T, ApiError>;

/// One write. Each but a create carries the UID and version of the object that it was planned against.
#[derive(Clone)]
pub enum Change {
    /// Creates what later applies can update, and fails first of all if the name is taken.
    Create(Json),
    /// A plain create, which is validated in full before its name is found taken.
    Post(Json),
    Apply(Json),
    Merge(Json),
    JsonPatch(Json),
    Replace(Json),
    ApplyStatus(Json),
    MergeStatus(Json),
    Delete(Deletion),
}

/// What a write does, as the log, metrics and scenarios name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Status,
    Delete,
}

impl Change {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create(_) | Self::Post(_) => Verb::Create,
            Self::Apply(_) | Self::Merge(_) | Self::JsonPatch(_) | Self::Replace(_) => Verb::Update,
            Self::ApplyStatus(_) | Self::MergeStatus(_) => Verb::Status,
            Self::Delete(_) => Verb::Delete,
        }
    }
}

impl Verb {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Status, Self::Delete];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Status => "status",
            Self::Delete => "delete",
        }
    }
}

impl std::fmt::Display for Verb {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone)]
pub struct Write<'a> {
    pub kind: &'a Kind,
    pub key: &'a Key,
    pub change: Change,
    pub manager: &'a str,
    pub dry_run: bool,
}

/// The objects of a list input.
pub struct Selection<'a> {
    pub kind: &'a Kind,
    /// `None` is all.
    pub namespace: Option<&'a str>,
    pub selector: &'a Selector,
    /// The part of the selector that every parent shares.
    pub fixed_labels: &'a BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Poll {
    pub url: String,
    pub headers: Headers,
    pub format: Format,
    pub every: Duration,
    pub timeout: Duration,
    /// Whose it is, so that a new parent never sees a reply that was given to an old one.
    pub parent_uid: String,
}

/// One parent's view of a cluster for one pass. No answer is older than the view's own writes.
#[async_trait]
pub trait Cluster: Send + Sync {
    fn now(&self) -> Timestamp;

    async fn resource(&self, kind: &Kind) -> Result<Resource>;

    /// Asks the API server about `kind` again.
    async fn rediscover(&self, kind: &Kind) -> Result<Resource> {
        self.resource(kind).await
    }

    /// Whether the kind is served. It fails when that is not sure. The parent is woken when the answer changes.
    async fn serves(&self, kind: &Kind) -> Result<bool>;

    /// Whether a kind that `serves` has denied is there by now. This costs a request, and is for before a deletion.
    async fn has_come_back(&self, _kind: &Kind) -> Result<bool> {
        Ok(false)
    }

    /// What a chart is told of the cluster. The parent is woken when that changes.
    async fn capabilities(&self) -> Result<Arc<Capabilities>>;

    /// `None` while Helm is at work, and then the parent is woken once it is done.
    async fn render_chart(&self, order: &Order) -> Option<Answer> {
        Some(order.render().await)
    }

    /// How an object that was made for one run looked when it was removed, if that was seen a short while ago.
    fn last_seen(&self, _key: &Key) -> Option<Object> {
        None
    }

    /// Fails while `labelled` and `sealed` cannot show the objects of this kind.
    fn lists(&self, _kind: &Kind) -> Result<()> {
        Ok(())
    }

    /// Whether no later version of this parent is known, at no cost.
    fn is_latest(&self, _parent: &Object) -> bool {
        true
    }

    /// The object at `key` if it has our label, at no cost.
    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object>;

    /// The objects that are sealed for a parent of this name, at no cost.
    fn sealed(&self, parent: &Key) -> Vec<Object>;

    /// Whether the API server itself has such objects that `sealed` has yet to show.
    async fn has_unseen_children(&self, _parent: &Object) -> Result<bool> {
        Ok(false)
    }

    /// Whether an earlier version of this parent had the `orphan` finalizer.
    fn was_being_orphaned(&self, _parent: &Object) -> bool {
        false
    }

    /// Any object. The parent is woken when it changes.
    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>>;

    /// Any object, from the API server itself.
    async fn fetch(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        self.read(kind, key).await
    }

    /// The parent is woken when the list changes.
    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>>;

    /// The last good reply, or why there is none.
    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String>;

    /// The object afterwards; `None` if it is gone.
    async fn write(&self, write: Write<'_>) -> Result<Option<Object>>;
}
