//! A pass during a rollout: chooses the parent's revision, moves the parent if it may, and says where it stands.
//!
//! **Guarantee.** A parent is marked before the target writes anything for it. An object that holds data is deleted only
//! if a [`trial`] shows that the other revision would not keep it either.

mod trial;

use std::{collections::BTreeSet, sync::Arc};

use self::trial::Tried;
use super::{Job, Mode, Options, Reconciled, Report, Skip, Staging};
use crate::{
    cluster::Verb,
    object::{Key, Object, marks::is_paused},
    plan::rollout::{Covered, Grant, Health, Mark, Place, Shield, Standing},
    rule::{Child, Rule},
    sync::{Halt, Memory, Writer, Written},
};

/// In characters. One is kept for each unready parent.
const LONGEST_CAUSE: usize = 400;

pub async fn reconcile(
    job: Job<'_>,
    staging: &Staging,
    key: &Key,
    parent: Option<Object>,
    memory: &mut Memory,
) -> Reconciled {
    let grant = memory.grant.take();
    let Some(mut parent) = parent else {
        let rule = staging.stable.as_deref().unwrap_or(job.rule);
        return super::reconcile_as(Job { rule, ..job }, key, None, memory).await;
    };
    if !parent.is_terminating() && !staging.revisions().any(|rule| rule.selects(&parent)) {
        return super::reconcile_as(job, key, Some(parent), memory).await;
    }
    let is_excused = parent.is_terminating() || is_paused(&parent);
    let mut writes = Vec::new();
    let mut not_marked = None;
    if let Some(grant) = grant.filter(|_| !is_excused) {
        match mark(job, staging, grant, &parent, memory).await {
            Ok(marked) => (parent, writes) = marked,
            Err(halt) => not_marked = Some(halt),
        }
    }

    let mark = staging.mark_of(&parent);
    let serving = staging.serving(mark.as_ref());
    let other = match mark {
        _ if is_excused => None,
        Some(_) if !staging.guards_data() => None,
        Some(_) => staging.stable.as_deref(),
        None => Some(&*staging.target),
    };
    let tried = match other {
        Some(rule) => Some(trial::run(Job { rule, ..job }, &parent).await),
        None => None,
    };
    let options = Options {
        mode: if serving.is_some() {
            job.options.mode
        } else {
            Mode::Unserved
        },
        shield: Some(shield(staging, key, mark.as_ref(), tried.as_ref())),
        ..job.options.clone()
    };
    let job = Job {
        rule: serving.unwrap_or(job.rule),
        options: &options,
        ..job
    };
    let mut reconciled = super::reconcile_as(job, key, Some(parent), memory).await;
    let Some(report) = &mut reconciled.report else {
        return reconciled;
    };
    // The trial saw the objects as they were before.
    report.next.again |= tried.is_some() && report.writes.iter().any(|written| written.verb != Verb::Status);
    report.writes.splice(..0, writes);
    report.notes.extend(serving.map(|rule| staging.describe(rule)));

    let place = match not_marked {
        _ if is_excused => Some(Place::Excused),
        Some(Halt::Refused(error)) => {
            report.next.retry = true;
            Some(Place::NotMarked(format!(
                "it cannot be marked as moved: {}",
                error.without_data()
            )))
        }
        Some(_) => {
            report.next.again = true;
            None
        }
        None => place(staging, mark.as_ref(), report, tried.as_ref()),
    };
    let superseded = mark.filter(|mark| mark.revision != staging.target.revision);
    reconciled.standing = place.map(|place| Standing {
        place,
        superseded: superseded.map(|mark| Arc::from(mark.revision)),
    });
    reconciled
}

/// Returns the parent afterwards, and the write.
async fn mark(
    job: Job<'_>,
    staging: &Staging,
    grant: Grant,
    parent: &Object,
    memory: &mut Memory,
) -> Result<(Object, Vec<Written>), Halt> {
    let mark = Mark {
        rollout: staging.number,
        revision: staging.target.revision.clone(),
        was_ready: grant.was_ready,
    };
    let mut writer = Writer {
        cluster: job.cluster,
        memory,
        rule: &job.rule.name,
        parent: parent.clone(),
        now: job.cluster.now(),
        restore_wait: job.options.restore_wait,
        writes: Vec::new(),
    };
    writer.mark_as_moved(&mark).await?;
    Ok((writer.parent, writer.writes))
}

/// A moved parent keeps all that the stable revision would not delete. Any other keeps what the target has a use for,
/// since it may have been moved before an undo or a restore. A leftover cannot be told from an object that the parent's
/// own edit has dropped, so while there may be any, all that the other revision does not name stays too.
fn shield(staging: &Staging, parent: &Key, mark: Option<&Mark>, tried: Option<&Tried>) -> Shield {
    let covered = match (mark, tried) {
        (_, None) => Covered::AllBut(BTreeSet::new()),
        (_, Some(tried)) if tried.awaits_helm => Covered::AllBut(BTreeSet::new()),
        (_, Some(tried)) if staging.may_have_leftovers => {
            let mut replaced = &tried.deleted & &tried.named;
            if mark.is_none() || tried.deleted.contains(parent) {
                replaced.insert(parent.clone());
            }
            Covered::AllBut(replaced)
        }
        (Some(_), Some(tried)) => Covered::AllBut(tried.deleted.clone()),
        (None, Some(tried)) => Covered::Only(&tried.named - &tried.deleted),
    };
    Shield {
        is_moved: mark.is_some(),
        covered,
        data_children: ids(staging.revisions(), Child::holds_data),
        generating_children: ids(staging.stable.as_deref(), |child| child.policy.generates),
    }
}

fn ids<'r>(rules: impl IntoIterator<Item = &'r Rule>, is_meant: impl Fn(&Child) -> bool) -> BTreeSet<String> {
    let children = rules.into_iter().flat_map(|rule| &rule.children);
    children
        .filter(|child| is_meant(child))
        .map(|child| child.id.clone())
        .collect()
}

/// `None` if only the next pass can tell.
fn place(staging: &Staging, mark: Option<&Mark>, report: &Report, tried: Option<&Tried>) -> Option<Place> {
    if mark.is_none() && tried.is_some_and(|tried| tried.awaits_helm) {
        return None;
    }
    let health = health(report)?;
    let step = staging.target.rollout.as_ref()?.step_of(&report.parent);
    Some(match mark {
        Some(mark) if mark.revision == staging.target.revision && mark.was_ready => Place::Moved(health),
        Some(mark) if mark.revision == staging.target.revision => Place::Uncounted,
        Some(mark) if mark.was_ready && health != Health::Ready => Place::Broken,
        None if tried.is_some_and(|tried| tried.changes_nothing_of(report)) => Place::Unchanged,
        _ => Place::Waiting { step, health },
    })
}

fn health(report: &Report) -> Option<Health> {
    let cause = format!("{:.LONGEST_CAUSE$}", report.cause().unwrap_or_default());
    match report.problems.first() {
        Some(_) if report.next.retry => Some(Health::Retrying(cause)),
        Some(_) => Some(Health::Failed(cause)),
        None if report.next.again || report.next.retry => None,
        // Nothing of it is known to be wrong, so to move it takes budget.
        None if matches!(
            report.skipped,
            Some(Skip::NotSelected | Skip::FailsWhen | Skip::RevisionMissing)
        ) =>
        {
            Some(Health::Ready)
        }
        None if report.summary() == "ready" => Some(Health::Ready),
        None => Some(Health::Pending(cause)),
    }
}
