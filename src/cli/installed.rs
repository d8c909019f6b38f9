//! Finds the operators of a cluster, and the revisions that they have stored.

use std::{collections::BTreeMap, sync::Arc};

use clap::Args;

use super::connect::Connected;
use crate::{
    cluster::{self, api::Api},
    diagnostic::Diagnostic,
    directory::Directory,
    engine::{
        archive::{self, Shelf},
        book,
        records::{self, RecordBook, Records},
    },
    hooks::Generators,
    object::Key,
    pass::Staging,
    plan::rollout::Record,
};

#[derive(Args, Default)]
pub struct InstallationArgs {
    /// Choose among several installations of Operule, by name or by the NAMESPACE/NAME of its rollouts ConfigMap
    #[arg(long)]
    name: Option<String>,
}

/// One operator, or one share of it.
pub struct Installation {
    /// The ConfigMap with its records.
    pub key: Key,
    pub records: Records,
    pub shelf: Shelf,
}

/// Rules as an operator runs them.
#[derive(Default)]
pub struct Deployed {
    /// It has the target of each rule.
    pub directory: Directory,
    pub stagings: BTreeMap<Arc<str>, Arc<Staging>>,
}

impl InstallationArgs {
    /// Those with a record that `is_wanted`. The ones in the context's namespace hide all others.
    pub async fn find(
        &self,
        connected: &Connected,
        is_wanted: impl Fn(&str, &Record) -> bool,
    ) -> cluster::Result<Vec<Installation>> {
        let mut found = Vec::new();
        for stored in RecordBook::find_all(&connected.api, &connected.namespace).await? {
            let mut records: Records = book::pages(&stored);
            records.retain(|rule, record| is_wanted(rule, record));
            if !records.is_empty() && self.names(&stored.key()) {
                found.push(Installation::new(&connected.api, stored.key(), records));
            }
        }
        let is_at_home = |installation: &Installation| installation.key.namespace == connected.namespace;
        if found.iter().any(is_at_home) {
            found.retain(is_at_home);
        }
        Ok(found)
    }

    fn names(&self, key: &Key) -> bool {
        let Some(given) = &self.name else { return true };
        if let Some((namespace, name)) = given.split_once('/') {
            return key.namespace == namespace && key.name == name;
        }
        let name = key.name.rsplit_once(&format!("-{}", records::PURPOSE));
        name.is_some_and(|(name, _)| name == given)
    }
}

/// Whether the rule's operator handles parents in `namespace`, which is empty for any.
pub fn reaches(record: &Record, namespace: &str) -> bool {
    let watched = record.scope.as_ref().map_or("", |scope| &scope.namespace);
    watched.is_empty() || namespace.is_empty() || watched == namespace
}

pub fn none_found() -> Diagnostic {
    Diagnostic::new("no operator has stored any rules here")
        .help("check --context and --name; an operator needs the Role of `operule manifests` to store them")
}

impl Installation {
    fn new(api: &Api, key: Key, records: Records) -> Self {
        Self {
            shelf: Shelf::new(api.clone(), key.clone()),
            key,
            records,
        }
    }

    /// As `--name` takes it.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.key.namespace, self.key.name)
    }

    /// One revision, as a directory that has only its rule.
    pub async fn open(&self, rule: &str, revision: &str, generators: &Generators) -> Result<Directory, archive::Error> {
        self.shelf.fetch(rule, revision).await?.open(generators)
    }
}

impl Deployed {
    /// Adds the rule, in place of any of its name. Returns what is wrong with its stored revisions.
    pub async fn add(&mut self, installation: &Installation, rule: &str, generators: &Generators) -> Vec<String> {
        let Some(record) = installation
            .records
            .get(rule)
            .filter(|record| !record.target.is_empty())
        else {
            return Vec::new();
        };
        let describe = |revision: &str, error| format!("the stored revision {revision} {error}");
        let mut stored = match installation.open(rule, &record.target, generators).await {
            Ok(stored) => stored,
            Err(error) => return vec![describe(&record.target, error)],
        };
        let Some(target) = stored.rules.pop() else {
            return Vec::new();
        };
        let mut errors = Vec::new();
        let mut earlier = BTreeMap::new();
        for revision in archive::earlier_revisions(record)
            .into_iter()
            .filter(|id| !id.is_empty())
        {
            let archive = installation.shelf.fetch(rule, revision).await;
            match archive.and_then(|archive| archive.under(&target, generators)) {
                Ok(loaded) => _ = earlier.insert(revision.to_owned(), loaded),
                Err(error) => errors.push(describe(revision, error)),
            }
        }
        if let Some(staging) = archive::staging(record, &target, &earlier) {
            self.stagings.insert(target.name.clone(), staging);
        }
        self.directory.rules.retain(|other| other.name != target.name);
        self.directory.rules.push(target);
        self.directory.crds.extend(stored.crds);
        self.directory.names.extend(installation.records.keys().cloned());
        errors
    }
}
