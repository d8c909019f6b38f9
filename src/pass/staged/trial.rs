//! Finds out what another revision would do to a parent, by a pass in which every write is noted and refused.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::helm::{Answer, Capabilities, Order};
use crate::{
    cluster::{ApiError, Change, Cluster, Poll, Result, Selection, Write},
    object::{Key, Kind, Object, Resource},
    pass::{Job, Mode, Options, Report, Skip},
    rule::Rule,
    sync::Memory,
};

#[derive(Default)]
pub struct Tried {
    would_write: bool,
    summary: &'static str,
    /// A chart has yet to be rendered, so nothing is known of its objects.
    pub awaits_helm: bool,
    /// The objects that its children name.
    pub named: BTreeSet<Key>,
    pub deleted: BTreeSet<Key>,
}

impl Tried {
    /// `actual` is the report of the revision that serves the parent.
    pub fn changes_nothing_of(&self, actual: &Report) -> bool {
        let is_alike = self.summary == actual.summary()
            || (actual.skipped == Some(Skip::RevisionMissing) && self.summary == "ready");
        !self.would_write && is_alike
    }
}

pub async fn run(job: Job<'_>, parent: &Object) -> Tried {
    let cluster = Refusing {
        real: job.cluster,
        rule: job.rule,
        tried: Mutex::default(),
    };
    let options = Options {
        mode: Mode::Trial,
        hold_deletions_until: Timestamp::UNIX_EPOCH,
        hold_departed_until: Timestamp::UNIX_EPOCH,
        ..job.options.clone()
    };
    let job = Job {
        rule: job.rule,
        options: &options,
        cluster: &cluster,
    };
    let report = crate::pass::run(job, parent.clone(), &mut Memory::resumed()).await;
    Tried {
        summary: report.summary(),
        named: report.children.into_iter().filter_map(|child| child.key).collect(),
        ..cluster.tried.into_inner()
    }
}

struct Refusing<'a> {
    real: &'a dyn Cluster,
    rule: &'a Rule,
    tried: Mutex<Tried>,
}

impl Refusing<'_> {
    /// Only the API server can tell whether an object would be deleted, and it is asked only where that matters.
    fn is_worth_a_dry_run(&self, kind: &Kind) -> bool {
        let mut children = self.rule.children.iter();
        *kind == self.rule.parent || children.any(|child| child.kinds.contains(kind) && child.policy.holds_data(kind))
    }
}

#[async_trait]
impl Cluster for Refusing<'_> {
    fn now(&self) -> Timestamp {
        self.real.now()
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.real.resource(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.real.capabilities().await
    }

    async fn render_chart(&self, order: &Order) -> Option<Answer> {
        let answer = self.real.render_chart(order).await;
        self.tried.lock().awaits_helm |= answer.is_none();
        answer
    }

    fn last_seen(&self, key: &Key) -> Option<Object> {
        self.real.last_seen(key)
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        self.real.serves(kind).await
    }

    fn lists(&self, kind: &Kind) -> Result<()> {
        self.real.lists(kind)
    }

    fn labelled(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.real.labelled(kind, key)
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        self.real.sealed(parent)
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        self.real.read(kind, key).await
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        self.real.select(selection).await
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        self.real.poll(poll).await
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        self.tried.lock().would_write = true;
        if write.dry_run && self.is_worth_a_dry_run(write.kind) {
            return self.real.write(write).await;
        }
        if matches!(write.change, Change::Delete(_)) {
            self.tried.lock().deleted.insert(write.key.clone());
        }
        Err(ApiError::new(503, "this is only a trial"))
    }
}
