//! The records and stored revisions of the operator that runs in memory.

use std::{collections::BTreeMap, sync::Arc};

use super::engine::share;
use crate::{
    directory::Directory,
    engine::{
        archive::{self, Archive},
        records::{self, Records},
        revision::Revision,
    },
    hooks::Generators,
    pass::Staging,
    plan::rollout::{Census, Record},
    rule::Rule,
};

#[derive(Default)]
pub struct Rollouts {
    records: Records,
    /// By rule and revision.
    archives: BTreeMap<(Arc<str>, String), Archive>,
    /// By rule.
    censuses: BTreeMap<Arc<str>, Census>,
    generators: Generators,
}

impl Rollouts {
    /// The operator starts with these rules.
    pub fn restart(&mut self, directory: &Directory, generators: &Generators) {
        self.generators = generators.clone();
        self.censuses.clear();
        for revision in Revision::all(directory) {
            let rule = &revision.rule;
            let record = self.records.entry(rule.name.to_string()).or_default();
            record.arrive(records::arrival(rule, &share()));
            self.archives
                .insert((rule.name.clone(), rule.revision.clone()), Archive::of(&revision));
        }
    }

    pub fn staging(&self, target: &Arc<Rule>) -> Option<Arc<Staging>> {
        let record = self.records.get(&*target.name)?;
        let mut earlier = BTreeMap::new();
        for revision in archive::earlier_revisions(record) {
            let archive = self.archives.get(&(target.name.clone(), revision.to_owned()))?;
            earlier.insert(revision.to_owned(), archive.under(target, &self.generators).ok()?);
        }
        archive::staging(record, target, &earlier)
    }

    /// Nothing is decided before the end of a round, by which time the census has seen every parent.
    pub fn under_way(&mut self, target: &Rule) -> Option<(&mut Census, &mut Record)> {
        let record = self
            .records
            .get_mut(&*target.name)
            .filter(|record| record.is_under_way())?;
        let policy = target.rollout.clone()?;
        let census = self.censuses.entry(target.name.clone());
        Some((census.or_insert_with(|| Census::new(policy, [])), record))
    }
}
