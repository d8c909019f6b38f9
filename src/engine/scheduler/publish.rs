//! Says what a pass did and found, in the log, in Events and in metrics. What lasts is logged once.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use super::work::Finished;
use crate::{
    cluster::{Task, Verb},
    engine::{
        Engine,
        events::{Recorder, Subject},
    },
    object::{Key, json::fingerprint},
    pass::{Reconciled, Report, Skip},
    plan::deletion::{Cause, Kept},
    sync::Written,
};

/// An Event names this many of the objects that were deleted for one reason. The log names all.
const NAMED_IN_EVENT: usize = 5;
/// Problems that come and go are remembered up to this number.
const REMEMBERED_PROBLEMS: usize = 16;

/// What has been said of one parent.
#[derive(Default)]
pub struct Published {
    problems: Vec<u64>,
    /// When the Events of its problems are due to be sent again, as they expire.
    renew_at: Option<Instant>,
    /// The kept objects and orphans, each with its reason.
    kept: Box<[u64]>,
    orphans: usize,
    summary: Option<&'static str>,
}

impl Published {
    /// How long until the parent needs a pass for the sake of its Events.
    pub fn until_renewal(&self) -> Option<Duration> {
        self.renew_at.map(|time| time.saturating_duration_since(Instant::now()))
    }
}

pub struct Publisher<'a> {
    engine: &'a Engine,
    events: Recorder,
}

impl<'a> Publisher<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            events: Recorder::new(engine.api.clone()),
        }
    }

    pub fn publish(&self, finished: &Finished, published: &mut Published) {
        let Finished { task, reconciled, .. } = finished;
        let report = reconciled.report.as_ref();
        let metrics = &self.engine.metrics;
        metrics.passed(&task.rule, report, finished.took, published.summary);
        if report.is_some_and(|report| report.skipped == Some(Skip::NotSelected))
            && published.summary.is_some_and(|summary| summary != "skipped")
        {
            tracing::info!(rule = %task.rule, parent = %task, "no longer selected; its children stay");
        }
        published.summary = report.map(Report::summary);
        metrics.orphans_changed(&task.rule, published.orphans, reconciled.leftovers.orphans.len());
        published.orphans = reconciled.leftovers.orphans.len();

        if let Some(failure) = &finished.failure {
            tracing::error!(rule = %task.rule, parent = %task, cause = failure, "pass failed");
        }
        for written in reconciled.writes() {
            metrics.wrote(&task.rule, written.verb);
            log_write(task, written);
        }
        if let Some(report) = report {
            tracing::trace!(rule = %task.rule, parent = %task, inputs = ?report.read, "pass ended");
            self.record_deletions(task, &Subject::of(&report.parent), &report.writes);
            self.publish_problems(task, report, published);
            for warning in &report.takeovers {
                tracing::warn!(rule = %task.rule, parent = %task, "{warning}");
                self.events
                    .taken_from_helm(&task.rule, &Subject::of(&report.parent), warning);
            }
        } else {
            published.renew_at = None;
        }
        if let Some(uid) = &reconciled.leftovers.parent_uid {
            let (namespace, name) = task.namespace_and_name();
            let gone = Subject {
                kind: finished.parent_kind.clone(),
                namespace,
                name,
                uid,
            };
            self.record_deletions(task, &gone, &reconciled.leftovers.deleted);
        }
        log_kept(task, reconciled, published);
        if let Some(observer) = &self.engine.observer {
            observer(task, report);
        }
    }

    fn record_deletions(&self, task: &Task, parent: &Subject<'_>, writes: &[Written]) {
        let mut by_cause: BTreeMap<&Cause, Vec<&Key>> = BTreeMap::new();
        for written in writes {
            if let Some(cause) = &written.cause {
                by_cause.entry(cause).or_default().push(&written.key);
            }
        }
        for (cause, keys) in by_cause {
            let mut names = keys
                .iter()
                .take(NAMED_IN_EVENT)
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ");
            if keys.len() > NAMED_IN_EVENT {
                names += &format!(" and {} more", keys.len() - NAMED_IN_EVENT);
            }
            self.events
                .deleted(&task.rule, parent, &format!("deleted {names}, because {cause}"));
        }
    }

    fn publish_problems(&self, task: &Task, report: &Report, published: &mut Published) {
        let said: HashSet<u64> = published.problems.iter().copied().collect();
        // A fight flares up and dies down with each pause, so problems count as over only after a pass at rest.
        let is_at_rest = report.writes.is_empty() && !report.next.again;
        if is_at_rest {
            published.problems.clear();
        }
        let now = Instant::now();
        let is_due = published.renew_at.is_some_and(|time| time <= now);
        if report.problems.is_empty() {
            published.renew_at = None;
        } else if is_due || published.renew_at.is_none() {
            published.renew_at = now.checked_add(self.engine.event_renewal);
        }
        for problem in &report.problems {
            let is_new = !said.contains(&fingerprint(problem));
            if is_new {
                tracing::warn!(rule = %task.rule, parent = %task, reason = %problem.reason, cause = problem.to_string(), "problem");
            }
            if is_new || is_due {
                self.events.warn(&task.rule, &Subject::of(&report.parent), problem);
            }
            if is_new || is_at_rest {
                published.problems.push(fingerprint(problem));
            }
        }
        let excess = published
            .problems
            .len()
            .saturating_sub(report.problems.len().max(REMEMBERED_PROBLEMS));
        published.problems.drain(..excess);
    }
}

fn log_write(task: &Task, Written { verb, key, cause, .. }: &Written) {
    match (verb, cause) {
        (Verb::Status, _) => tracing::debug!(rule = %task.rule, parent = %task, "status written"),
        (_, Some(cause)) => {
            tracing::info!(rule = %task.rule, parent = %task, object = key.to_string(), because = cause.to_string(), "deleted");
        }
        (_, None) => tracing::info!(rule = %task.rule, parent = %task, object = key.to_string(), "{verb}d"),
    }
}

fn log_kept(task: &Task, reconciled: &Reconciled, published: &mut Published) {
    let mut said = Vec::new();
    let mut is_new = |key: &Key, kept: &Kept| {
        let id = fingerprint(&(key, kept));
        said.push(id);
        published.kept.binary_search(&id).is_err()
    };
    for (key, kept) in reconciled.report.iter().flat_map(|report| &report.kept) {
        // The next pass, which follows at once, decides afresh.
        if *kept != Kept::Outdated && is_new(key, kept) {
            tracing::info!(rule = %task.rule, parent = %task, object = key.to_string(), because = kept.to_string(), "kept");
        }
    }
    for orphan in &reconciled.leftovers.orphans {
        if is_new(&orphan.key, &orphan.kept) {
            let object = orphan.key.to_string();
            let because = orphan.kept.to_string();
            tracing::warn!(rule = %task.rule, parent = %task, object, because, "orphan kept; see `operule orphans`");
        }
    }
    said.sort_unstable();
    published.kept = said.into();
}
