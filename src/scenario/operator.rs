//! Stands in for the engine: runs every parent's pass, round after round, until none writes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{reference::Reference, stage::Stage};
use crate::{
    cluster::{self, Cluster, Verb},
    directory::Directory,
    object::{Key, marks::Seal},
    pass::{self, Job, Options, Report},
    plan::State,
    rule::Rule,
    sync::Memory,
};

const MAX_ROUNDS: usize = 50;
const COLLECTION_DEADLINE: Duration = Duration::from_secs(60);

/// A parent, and the name of a rule for it.
type Task = (Key, Arc<str>);

#[derive(Default)]
pub struct Operator {
    rules: Vec<Arc<Rule>>,
    options: Options,
    memories: HashMap<Task, Memory>,
    /// Of the last round.
    reports: BTreeMap<Task, Report>,
    /// The verb and target of each write that it took to settle last time.
    pub writes: Vec<(Verb, Key)>,
}

impl Operator {
    pub fn new(directory: &Directory) -> Self {
        Self { rules: directory.rules.clone(), ..Self::default() }
    }

    /// Forgets all but the finalizers, which the engine keeps in the cluster.
    pub fn restart(&mut self, directory: &Directory) {
        let before = std::mem::replace(self, Self::new(directory));
        self.options.former_finalizers = before.options.former_finalizers;
        self.options.former_finalizers.extend(before.rules.iter().filter_map(|rule| {
            let is_kept = |name: &&String| self.rules.iter().any(|new| new.finalizer.as_ref() == Some(name));
            rule.finalizer.as_ref().filter(|name| !is_kept(name)).cloned()
        }));
        self.memories = before.reports.into_keys().map(|task| (task, Memory::resumed())).collect();
    }

    pub async fn settle(&mut self, stage: &Stage) -> Result<(), String> {
        self.writes.clear();
        let (started, mut rounds) = (Instant::now(), 0);
        loop {
            let awaited = stage.collect_garbage().await.map_err(|error| error.message)?;
            let before = self.writes.len();
            let is_cut_short = self.round(stage).await.map_err(|error| error.message)?;
            let written = &self.writes[before..];
            match awaited {
                _ if is_cut_short || !written.is_empty() => rounds += 1,
                None => return Ok(()),
                Some(key) if started.elapsed() > COLLECTION_DEADLINE => {
                    return Err(format!("the control plane's controllers never deleted {key}"));
                }
                Some(_) => tokio::time::sleep(Duration::from_millis(25)).await,
            }
            if rounds > MAX_ROUNDS {
                let written: Vec<_> =
                    written.iter().map(|(verb, key)| format!("{verb} {}", Reference::to(key))).collect();
                return Err(format!("the operator never settles; pass {rounds} still wrote: {}", written.join(", ")));
            }
        }
    }

    /// Whether a pass asks to be run again.
    async fn round(&mut self, stage: &Stage) -> cluster::Result<bool> {
        self.reports.clear();
        let mut is_cut_short = false;
        for rule in &self.rules {
            let objects = stage.objects();
            let sealed_for = objects.iter().filter_map(Seal::of).map(|seal| seal.parent);
            let keys: BTreeSet<Key> = objects.iter().map(|object| object.key()).chain(sealed_for).collect();
            for key in keys.into_iter().filter(|key| key.is_of(&rule.parent)) {
                let task = (key.clone(), rule.name.clone());
                let parent = stage.read(&rule.parent, &key).await?;
                let job = Job { rule, options: &self.options, cluster: stage };
                let reconciled =
                    pass::reconcile(job, &key, parent, self.memories.entry(task.clone()).or_default()).await;
                self.writes.extend(reconciled.writes().map(|written| (written.verb, written.key.clone())));
                is_cut_short |= reconciled.leftovers.is_unfinished;
                if let Some(error) = reconciled.leftovers.failure {
                    return Err(error);
                }
                if let Some(report) = reconciled.report {
                    is_cut_short |= report.next.again;
                    self.reports.insert(task, report);
                }
            }
        }
        Ok(is_cut_short)
    }

    pub fn reports(&self, parent: &Key) -> Vec<&Report> {
        self.reports.iter().filter(|((key, _), _)| key == parent).map(|(_, report)| report).collect()
    }

    /// Why parents are not ready, which often explains a failure.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for ((parent, _), report) in &self.reports {
            let is_awaited = |state| matches!(state, State::Waiting | State::Pending);
            let children = report.children.iter().filter(|child| is_awaited(child.state));
            let children = children.map(|child| format!("{} is {}: {}", child.id, child.state.as_str(), child.message));
            let skipped = report.skipped.map(|reason| format!("left alone because {reason}"));
            let all = report.problems.iter().map(ToString::to_string).chain(children).chain(skipped);
            remarks.extend(all.chain(report.notes.clone()).map(|text| format!("{}: {text}", Reference::to(parent))));
        }
        remarks.dedup();
        remarks
    }
}
