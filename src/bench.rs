//! What `benches/passes.rs` needs of the engine. It is no part of the library's API.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;

use crate::{
    Generators,
    cluster::memory::InMemory,
    directory::Loader,
    object::Key,
    pass::{self, Job, Options},
    rule::Rule,
    sync::Memory,
};

/// A rule's first example, with its children, in a cluster in memory.
pub struct Example {
    rule: Arc<Rule>,
    cluster: InMemory,
    parent: Key,
    memory: Memory,
}

impl Example {
    /// Runs the rule called `name` until it writes nothing more.
    pub async fn settle(root: &Path, name: &str) -> Result<Self, String> {
        let root = root.to_owned();
        let only = vec![name.to_owned()];
        let generators = Generators::default();
        let loader = Loader {
            root,
            only,
            settings: Vec::new(),
            values_files: Vec::new(),
            generators,
        };
        let directory = loader.load().map_err(|error| error.to_string())?;
        let rule = directory
            .rules
            .iter()
            .find(|rule| *rule.name == *name)
            .ok_or("the rule does not load")?
            .clone();
        let cluster = InMemory::new(directory.all_crds().cloned(), Timestamp::now());
        let documents = ["install", "examples"]
            .map(|folder| loader.objects(folder, &directory.rules).0)
            .concat();
        let objects: Vec<_> = documents
            .into_iter()
            .map(|document| cluster.insert(document.value))
            .collect();
        let parent = objects
            .iter()
            .find(|object| object.kind() == rule.parent)
            .ok_or("there is no example")?
            .key();
        let mut memory = Memory::default();
        let job = Job {
            rule: &rule,
            options: &Options::default(),
            cluster: &cluster,
        };
        let settled = pass::settle(job, &parent, cluster.get(&parent), &mut memory).await;
        let settled = settled.map_err(|error| error.message)?;
        if let Some(problem) = settled.last.report.ok_or("the example is gone")?.problems.first() {
            return Err(problem.to_string());
        }
        if !settled.is_at_rest {
            return Err("the example does not settle".to_owned());
        }
        Ok(Self {
            rule,
            cluster,
            parent,
            memory,
        })
    }

    /// One pass, which renders each child and finds it settled. Gives the number of writes.
    pub async fn pass(&mut self) -> Option<usize> {
        let parent = self.cluster.get(&self.parent)?;
        let job = Job {
            rule: &self.rule,
            options: &Options::default(),
            cluster: &self.cluster,
        };
        Some(
            pass::reconcile(job, &self.parent, Some(parent), &mut self.memory)
                .await
                .writes()
                .count(),
        )
    }
}
