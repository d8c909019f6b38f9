//! The writes of a pass: one object, deletion, status or finalizer at a time.
//!
//! **Guarantee.** Each write but a create names the UID and version that it was planned against, and a create fails if
//! the name is taken. A write that meets another version changes nothing and gives [`Halt::Stale`].
//!
//! **Assumes** nothing about rules or templates. What an object should be comes through [`Desire`].

mod converge;
mod memory;
mod parent;
mod replace;
mod status;
mod update;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value as Json;

pub use self::{
    converge::{Converged, converge, foreign_because},
    memory::Memory,
    parent::Patched,
};
use crate::{
    cluster::{ApiError, Change, Cluster, Verb, Write},
    hooks::ownership::Foreign,
    object::{
        Key, Kind, Object, json,
        marks::{MANAGER, Marks},
    },
    plan::{
        decide,
        deletion::{Cause, Deletion},
        desire::Desired,
        managers,
        outcome::Verdict,
    },
};

/// What the rule says of one object. An error is the state that the object ends in.
#[async_trait]
pub trait Desire: Send {
    fn marks(&mut self) -> Result<Marks, Verdict>;

    fn may_create(&mut self) -> Result<bool, Verdict>;

    fn adopts(&mut self, live: &Object) -> Result<bool, Verdict>;

    /// Whether `live` was made for an earlier run, and must make way for a new one.
    fn is_of_earlier_run(&self, live: &Object) -> bool;

    async fn render(&mut self, live: Option<&Object>) -> Result<Desired, Verdict>;
}

/// How far an object has got.
pub enum Step {
    /// It is as the rule wants it.
    Written,
    /// The name is taken by this object of someone else's.
    Taken(Object, Foreign),
    /// It does not exist, and `createWhen` is false.
    Held,
    /// It does not exist, and a restore may bring it back until then.
    AwaitsRestore(Timestamp),
    Terminating,
    /// Only a new object will do, and the API server would accept one.
    MustBeReplaced,
    /// Only a new object will do, but `createWhen` is false.
    CannotBeReplaced,
}

/// Why a step stopped short.
#[derive(Debug)]
pub enum Halt {
    /// What it was planned against has changed.
    Stale,
    /// The rule gave no answer.
    Rule(Verdict),
    Refused(ApiError),
    /// The write keeps being undone or called for, so it waits.
    Slowed {
        until: Timestamp,
        message: String,
    },
}

impl From<Verdict> for Halt {
    fn from(verdict: Verdict) -> Self {
        Self::Rule(verdict)
    }
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

/// A write that the API server accepted.
#[derive(Debug, Clone)]
pub struct Written {
    pub verb: Verb,
    pub key: Key,
    /// Why it was deleted.
    pub cause: Option<Cause>,
    /// The version that it made.
    pub version: Option<u64>,
}

/// Writes for one parent under one rule, and keeps a list of what it wrote.
pub struct Writer<'a> {
    pub cluster: &'a dyn Cluster,
    pub memory: &'a mut Memory,
    pub rule: &'a str,
    /// As the API server has it, after our own writes.
    pub parent: Object,
    pub now: Timestamp,
    /// How long a restored parent waits for its data. With none, parents are not marked for that either.
    pub restore_wait: Duration,
    pub writes: Vec<Written>,
}

impl Writer<'_> {
    async fn send(&mut self, manager: &str, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, Halt> {
        send(
            self.cluster,
            Write {
                kind,
                key,
                change,
                manager,
                dry_run: false,
            },
            &mut self.writes,
        )
        .await
    }

    /// Sends a write that leaves the object there.
    async fn update(&mut self, manager: &str, live: &Object, change: Change) -> Result<Object, Halt> {
        if managers::has_manager_of_other_version(live) && self.would_erase_managers(live, &change).await {
            let message = format!(
                "{} is not written to, as that would erase its managedFields; is its CRD's conversion webhook down?",
                live.key()
            );
            return Err(ApiError::new(503, message).into());
        }
        self.send(manager, &live.kind(), &live.key(), change)
            .await?
            .ok_or(Halt::Stale)
    }

    /// An apply that cannot record its fields is refused. A refusal of the dry run is left to the write itself to meet.
    async fn would_erase_managers(&self, live: &Object, change: &Change) -> bool {
        if matches!(change, Change::Apply(_) | Change::ApplyStatus(_)) {
            return false;
        }
        let reply = self.dry_run(&live.kind(), &live.key(), change.clone()).await;
        matches!(reply, Ok(Some(written)) if written.managed_fields().is_empty())
    }

    /// Sends a merge patch to this very version of a child.
    pub async fn merge(&mut self, live: &Object, patch: Json) -> Result<Object, Halt> {
        self.update(MANAGER, live, guarded(live, patch)).await
    }

    /// Changes the marks of `live`, and nothing else.
    pub async fn mark(&mut self, live: &Object, marks: &Marks) -> Result<Object, Halt> {
        self.merge(live, marks.patch_for(live)).await
    }

    /// Returns the object as it now looks.
    pub async fn delete(&mut self, deletion: Deletion) -> Result<Object, Halt> {
        let object = deletion.object().clone();
        let reply = delete(self.cluster, deletion, &mut self.writes).await?;
        Ok(reply.unwrap_or_else(|| object.into_terminating(self.now)))
    }

    /// Asks what the API server would make of a write.
    pub async fn dry_run(&self, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, ApiError> {
        self.cluster
            .write(Write {
                kind,
                key,
                change,
                manager: MANAGER,
                dry_run: true,
            })
            .await
    }
}

/// Returns the object if it is still there, and adds to `writes`.
pub async fn delete(
    cluster: &dyn Cluster,
    deletion: Deletion,
    writes: &mut Vec<Written>,
) -> Result<Option<Object>, Halt> {
    let kind = &deletion.object().kind();
    let key = &deletion.object().key();
    send(
        cluster,
        Write {
            kind,
            key,
            change: Change::Delete(deletion),
            manager: MANAGER,
            dry_run: false,
        },
        writes,
    )
    .await
}

async fn send(cluster: &dyn Cluster, write: Write<'_>, writes: &mut Vec<Written>) -> Result<Option<Object>, Halt> {
    let key = write.key;
    let verb = write.change.verb();
    let cause = match &write.change {
        Change::Delete(deletion) => Some(deletion.cause().clone()),
        _ => None,
    };
    // To a create "not found" is about the namespace, and to a status write it may be about the subresource.
    let needs_object = matches!(verb, Verb::Update | Verb::Delete);
    let reply = match cluster.write(write).await {
        Ok(reply) => reply,
        Err(error) if error.is_stale() || (error.is_gone() && needs_object) => return Err(Halt::Stale),
        Err(error) => return Err(error.into()),
    };
    writes.push(Written {
        verb,
        key: key.clone(),
        cause,
        version: reply.as_ref().map(Object::version_id),
    });
    Ok(reply)
}

fn guarded(live: &Object, mut patch: Json) -> Change {
    json::merge_patch(json::slot(&mut patch, &["metadata"]), &decide::guard(live)["metadata"]);
    Change::Merge(patch)
}
