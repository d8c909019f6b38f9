//! One pass as a task of the operator.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;

use super::{
    lookup,
    rollout::{Sighting, Ticket},
};
use crate::{
    cluster::{
        ApiError, Subscription, Task,
        live::{Connection, Live},
    },
    engine::supervisor::Binding,
    object::{Key, Kind, Object},
    pass::{self, Job, Reconciled, Report, Skip},
    sync::Memory,
};

/// What a test puts around each pass.
#[async_trait]
pub trait Harness: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Is called in place of [`crate::pass::reconcile`].
    async fn reconcile(&self, job: Job<'_>, key: &Key, parent: Option<Object>, memory: &mut Memory) -> Reconciled;
}

pub enum Ended {
    Finished(Box<Finished>),
    /// It has written nothing, and is to be run again, now that its stores are proven.
    Postponed(Task, Box<Memory>),
}

pub struct Finished {
    pub task: Task,
    pub parent_kind: Kind,
    pub reconciled: Reconciled,
    /// A failure outside the report.
    pub failure: Option<String>,
    pub memory: Memory,
    pub ticket: Ticket,
    pub subscriptions: Vec<Subscription>,
    pub took: Duration,
}

impl Finished {
    /// False once the parent is gone, and nothing of it is left to see to or to count.
    pub fn is_worth_remembering(&self) -> bool {
        let Reconciled { report, leftovers, .. } = &self.reconciled;
        report.is_some() || self.failure.is_some() || leftovers.is_unfinished || !leftovers.orphans.is_empty()
    }

    pub fn take_sighting(&mut self) -> Sighting {
        let has_crashed = self.failure.is_some() && self.reconciled.leftovers.failure.is_none();
        let is_unselected = |report: &Report| report.skipped == Some(Skip::NotSelected) && !report.next.again;
        match self.reconciled.standing.take() {
            Some(standing) => Sighting::At(standing),
            None if self.reconciled.report.as_ref().is_some_and(is_unselected) => Sighting::Gone,
            None if self.reconciled.report.is_some() => Sighting::Unsettled,
            None if has_crashed => Sighting::Crashed,
            None => Sighting::Gone,
        }
    }
}

pub async fn run(
    connection: Arc<Connection>,
    binding: Arc<Binding>,
    task: Task,
    mut memory: Memory,
    ticket: Ticket,
    harness: Option<Arc<dyn Harness>>,
) -> Ended {
    let started = Instant::now();
    let cluster = Live::new(&connection, &binding.stores, &task);
    let job = Job {
        rule: &binding.rule,
        options: &binding.options,
        cluster: &cluster,
    };
    let (namespace, name) = task.namespace_and_name();
    let key = binding.rule.parent.key(namespace, name);
    let pass = async {
        let parent = lookup::parent(&binding, job, &task, &key).await?;
        Ok::<_, ApiError>(match &harness {
            Some(harness) => harness.reconcile(job, &key, parent, &mut memory).await,
            None => pass::reconcile(job, &key, parent, &mut memory).await,
        })
    };

    // A rollout moves on by what passes find, even if they write nothing.
    let may_begin = cluster.is_proven || binding.options.staging.is_none();
    let outcome = tokio::select! {
        biased;
        // A bug that one parent hits must not take the others down.
        outcome = AssertUnwindSafe(pass).catch_unwind(), if may_begin => Some(outcome),
        () = cluster.until_unproven_write(), if may_begin => None,
        else => None,
    };
    let Some(outcome) = outcome else {
        binding.stores.prove().await;
        drop(cluster);
        return Ended::Postponed(task, Box::new(memory));
    };
    let (reconciled, failure) = match outcome {
        Ok(Ok(reconciled)) => {
            let refusal = reconciled.leftovers.failure.as_ref();
            let failure = refusal.map(|error| format!("cannot delete what a parent left behind: {error}"));
            (reconciled, failure)
        }
        Ok(Err(error)) => (Reconciled::default(), Some(format!("cannot read the parent: {error}"))),
        Err(_) => (
            Reconciled::default(),
            Some("a bug in Operule or in a hook; please report it".to_owned()),
        ),
    };
    let subscriptions = cluster.into_subscriptions();
    let parent_kind = binding.rule.parent.clone();
    Ended::Finished(Box::new(Finished {
        task,
        parent_kind,
        reconciled,
        failure,
        memory,
        ticket,
        subscriptions,
        took: started.elapsed(),
    }))
}
