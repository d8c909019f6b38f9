//! What `benches/passes.rs` needs of the engine. It is no part of the library's API.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;

use crate::{
    Generators,
    cluster::memory::InMemory,
    directory::Loader,
    object::Key,
    pass::{self, Memory, Options, Report},
    rule::Rule,
};

/// More than any bundle needs to come to rest.
const MAX_PASSES: usize = 10;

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
        let (root, only, generators) = (root.to_owned(), vec![name.to_owned()], Generators::default());
        let loader = Loader { root, only, settings: Vec::new(), values_files: Vec::new(), generators };
        let directory = loader.load().map_err(|error| error.to_string())?;
        let rule = directory.rules.iter().find(|rule| *rule.name == *name).ok_or("the rule does not load")?.clone();
        let cluster = InMemory::new(directory.all_crds().cloned(), Timestamp::now());
        let documents = ["install", "examples"].map(|folder| loader.objects(folder, &directory.rules).0).concat();
        let objects: Vec<_> = documents.into_iter().map(|document| cluster.insert(document.value)).collect();
        let parent = objects.iter().find(|object| object.kind() == rule.parent).ok_or("there is no example")?.key();
        let mut example = Self { rule, cluster, parent, memory: Memory::default() };
        for _ in 0..MAX_PASSES {
            let report = example.run().await.ok_or("the example is gone")?;
            match report.problems.first() {
                Some(problem) => return Err(problem.to_string()),
                None if report.writes.is_empty() => return Ok(example),
                None => {}
            }
        }
        Err("the example does not settle".to_owned())
    }

    async fn run(&mut self) -> Option<Report> {
        let parent = self.cluster.state().objects.get(&self.parent)?.clone();
        Some(pass::run(&self.rule, parent, &self.cluster, &Options::default(), &mut self.memory).await)
    }

    /// One pass, which renders each child and finds it settled. Gives the number of writes.
    pub async fn pass(&mut self) -> Option<usize> {
        self.run().await.map(|report| report.writes.len())
    }
}
