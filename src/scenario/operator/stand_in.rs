//! Stands in for the engine where there are no watches: each round settles every parent in turn.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Activity, Error, rollouts::Rollouts};
use crate::{
    cluster::Cluster,
    directory::{Directory, Loader},
    object::Key,
    pass::{self, Job, Options},
    rule::Rule,
    scenario::{journal::Journal, stage::Stage},
    sync::Memory,
};

pub struct StandIn {
    rules: Vec<Arc<Rule>>,
    options: Options,
    rollouts: Rollouts,
    /// By parent and rule.
    memories: HashMap<(Key, Arc<str>), Memory>,
    /// The keys of `memories` whose parent existed after its last pass.
    living: BTreeSet<(Key, Arc<str>)>,
}

impl StandIn {
    pub fn new(directory: &Directory, loader: &Loader) -> Self {
        Self::start(directory, loader, Rollouts::default())
    }

    fn start(directory: &Directory, loader: &Loader, mut rollouts: Rollouts) -> Self {
        rollouts.restart(directory, &loader.generators);
        Self {
            rollouts,
            rules: directory.rules.clone(),
            options: Options::default(),
            memories: HashMap::new(),
            living: BTreeSet::new(),
        }
    }

    /// Forgets all but what the engine keeps in its ledger and its records.
    pub fn restarted(self, directory: &Directory, loader: &Loader) -> Self {
        let mut next = Self::start(directory, loader, self.rollouts);
        next.options.former_finalizers = self.options.former_finalizers;
        for name in self.rules.iter().filter_map(|rule| rule.finalizer.as_ref()) {
            let is_kept = next.rules.iter().any(|rule| rule.finalizer.as_ref() == Some(name));
            if !is_kept {
                next.options.former_finalizers.push(name.clone());
            }
        }
        for kind in self.rules.iter().flat_map(|rule| rule.condition_types()) {
            if !next.rules.iter().any(|rule| rule.condition_types().contains(&kind)) {
                next.options.former_conditions.insert(kind, jiff::Timestamp::MAX);
            }
        }
        let mut removed = (*self.options.removed_rules).clone();
        removed.extend(self.rules.iter().map(|rule| rule.name.to_string()));
        removed.retain(|name| !directory.names.contains(name));
        next.options.former_names = removed.iter().cloned().collect();
        next.options.removed_rules = Arc::new(removed);
        next.memories = self.living.into_iter().map(|task| (task, Memory::resumed())).collect();
        next
    }

    pub async fn round(&mut self, stage: &Stage, journal: &Mutex<Journal>) -> Result<Activity, Error> {
        journal.lock().forget_findings();
        let lived = std::mem::take(&mut self.living);
        let mut activity = Activity::AtRest;
        for rule in &self.rules {
            let options = Options {
                staging: self.rollouts.staging(rule),
                ..self.options.clone()
            };
            let job = Job {
                rule,
                options: &options,
                cluster: stage,
            };
            let mut rollout = self.rollouts.under_way(rule);
            let mut gone: BTreeSet<&Key> = lived
                .iter()
                .filter(|(_, of)| *of == rule.name)
                .map(|(key, _)| key)
                .collect();
            for key in stage
                .possible_parents()
                .into_iter()
                .filter(|key| key.is_of(&rule.parent))
            {
                let task = (key.clone(), rule.name.clone());
                let parent = stage.read(&rule.parent, &key).await?;
                let memory = self.memories.entry(task.clone()).or_default();
                if let Some((census, record)) = &rollout {
                    memory.grant = census.grant(&name_of(&key), record);
                }
                let settled = pass::settle(job, &key, parent, memory).await?;
                if let (Some((census, record)), Some(standing)) = (&mut rollout, settled.last.standing) {
                    census.observe(&name_of(&key), standing, record, stage.now());
                }

                let mut journal = journal.lock();
                journal.note_writes(&settled.writes);
                journal.note_report(&rule.name, &key, settled.last.report.as_ref());
                if let Some(error) = settled.last.leftovers.failure {
                    return Err(error.into());
                }
                if settled.last.report.is_some() {
                    gone.remove(&key);
                    self.living.insert(task);
                }
                if !settled.is_at_rest || !settled.writes.is_empty() {
                    activity = Activity::Busy;
                }
            }
            if let Some((census, record)) = rollout {
                gone.into_iter().for_each(|key| census.forget(&name_of(key)));
                let decision = census.decide(record, stage.now());
                if !decision.moves.is_empty() || decision.proposal.is_some() {
                    activity = Activity::Busy;
                }
                if let Some(proposal) = decision.proposal {
                    record.follow(&proposal);
                }
            }
        }
        Ok(activity)
    }
}

fn name_of(parent: &Key) -> Arc<str> {
    format!("{}/{}", parent.namespace, parent.name).into()
}
