//! The engine's view of the cluster for one pass, with the scenario's clock and HTTP replies laid over it.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::helm::Capabilities;
use crate::{
    cluster::{Cluster, Poll, Result, Selection, Write},
    object::{Key, Kind, Object, Resource},
    scenario::stage::Stage,
};

/// What a pass got for each URL that it asked for.
pub type Replies = BTreeMap<String, Option<Arc<Json>>>;

pub struct View<'a> {
    stage: &'a Stage,
    live: &'a dyn Cluster,
    replies: Mutex<Replies>,
}

impl<'a> View<'a> {
    pub fn new(stage: &'a Stage, live: &'a dyn Cluster) -> Self {
        Self {
            stage,
            live,
            replies: Mutex::default(),
        }
    }

    pub fn into_replies(self) -> Replies {
        self.replies.into_inner()
    }

    fn retime(&self, object: Option<Object>) -> Option<Object> {
        object.map(|object| self.stage.retime(object))
    }

    fn retime_all(&self, objects: Vec<Object>) -> Vec<Object> {
        objects.into_iter().map(|object| self.stage.retime(object)).collect()
    }
}

#[async_trait]
impl Cluster for View<'_> {
    fn now(&self) -> Timestamp {
        self.stage.now()
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.live.resource(kind).await
    }

    async fn rediscover(&self, kind: &Kind) -> Result<Resource> {
        self.live.rediscover(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.stage.capabilities().await
    }

    fn last_seen(&self, key: &Key) -> Option<Object> {
        self.retime(self.live.last_seen(key))
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        self.stage.serves(kind).await
    }

    fn lists(&self, kind: &Kind) -> Result<()> {
        self.live.lists(kind)
    }

    fn is_latest(&self, parent: &Object) -> bool {
        self.live.is_latest(parent)
    }

    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.retime(self.live.labelled(kind, key))
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        self.retime_all(self.live.sealed(parent))
    }

    async fn has_unseen_children(&self, parent: &Object) -> Result<bool> {
        self.live.has_unseen_children(parent).await
    }

    fn was_being_orphaned(&self, parent: &Object) -> bool {
        self.live.was_being_orphaned(parent)
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.retime(self.live.read(kind, key).await?))
    }

    async fn fetch(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.retime(self.live.fetch(kind, key).await?))
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        Ok(self.retime_all(self.live.select(selection).await?))
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        self.replies
            .lock()
            .insert(poll.url.clone(), self.stage.reply(&poll.url));
        self.stage.poll(poll).await
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        self.stage.record_write(&write, self.live.write(write.clone())).await
    }
}
