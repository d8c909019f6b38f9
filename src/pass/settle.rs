//! Runs one parent's passes until they come to rest, for drivers that have no watches.

use super::{Job, Reconciled, reconcile};
use crate::{
    cluster,
    object::{Key, Object},
    sync::{Memory, Written},
};

/// A replacement or a teardown takes a few passes.
const MAX_PASSES: usize = 10;

pub struct Settled {
    pub last: Reconciled,
    /// Of all the passes.
    pub writes: Vec<Written>,
    /// Whether the last pass wrote nothing, and asked for no other.
    pub is_at_rest: bool,
}

/// `parent` is the object at `key` to begin with.
pub async fn settle(
    job: Job<'_>,
    key: &Key,
    mut parent: Option<Object>,
    memory: &mut Memory,
) -> cluster::Result<Settled> {
    let mut writes = Vec::new();
    let mut passes = 0;
    loop {
        let last = reconcile(job, key, parent, memory).await;
        passes += 1;
        writes.extend(last.writes().cloned());
        let wants_another =
            last.leftovers.is_unfinished || last.report.as_ref().is_some_and(|report| report.next.again);
        let is_at_rest = last.writes().next().is_none() && !wants_another;
        if is_at_rest || passes == MAX_PASSES {
            return Ok(Settled {
                last,
                writes,
                is_at_rest,
            });
        }
        parent = job.cluster.read(&job.rule.parent, key).await?;
    }
}
