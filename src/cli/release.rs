//! `operule release`.

use std::collections::BTreeSet;

use clap::Args;

use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{count, print},
};
use crate::{
    cluster::{self, Change, Write, api::Api},
    diagnostic::Diagnostic,
    directory::Loader,
    engine::{
        archive::Shelf,
        book,
        ledger::{self, Entry, Ledger},
        records::{RecordBook, Records},
    },
    object::Object,
    plan::decide,
};

/// For a parent that keeps changing.
const MOST_TRIES: usize = 5;

#[derive(Args)]
pub struct Release {
    /// The rules whose finalizers to remove; they need not be in the directory any more
    #[arg(value_name = "RULE")]
    rules: Vec<String>,
    /// Only the parents in this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only list the parents that would be released
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Release {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let names: Vec<&String> = self.rules.iter().chain(&loader.only).collect();
        if names.is_empty() {
            return Err(Failure::Usage(vec![
                Diagnostic::new("no rule is named").help("use `operule release RULE`"),
            ]));
        }
        let scope = Scope {
            namespace: self.namespace.unwrap_or_default(),
            is_dry_run: self.dry_run,
        };
        let connected = self.cluster.connect().await?;
        let api = &connected.api;
        let ledgers = Ledger::find_all(api, &connected.namespace).await?;
        let mut entries = ledger::merged(&ledgers);
        for rule in loader.load().unwrap_or_default().rules {
            entries.entry(rule.name.to_string()).or_default().add(Entry::of(&rule));
        }
        let books = RecordBook::find_all(api, &connected.namespace).await?;
        for rule in books.iter().map(book::pages).flat_map(Records::into_keys) {
            entries.entry(rule).or_default();
        }
        if let Some(name) = names.iter().find(|name| !entries.contains_key(**name)) {
            return Err(Diagnostic::new(format!("no ledger or rule file knows a rule `{name}`"))
                .suggest(name, entries.keys())
                .into());
        }
        let mut released = 0;
        for (name, entry) in entries.iter().filter(|(name, _)| names.contains(name)) {
            released += scope.release_parents(api, name, entry).await?;
            // Parents in other namespaces may still need the record.
            if !scope.is_dry_run && scope.namespace.is_empty() {
                strike_off(api, name, &ledgers).await?;
                forget_revisions(api, name, &books).await?;
            }
        }
        let tense = if scope.is_dry_run { "would be" } else { "now" };
        print(&format!(
            "{} {tense} released; no child was touched\n",
            count(released, "parent")
        ));
        Ok(())
    }
}

struct Scope {
    /// Empty for all.
    namespace: String,
    is_dry_run: bool,
}

impl Scope {
    /// Prints each parent that has one of the rule's finalizers, and returns how many do.
    async fn release_parents(&self, api: &Api, rule: &str, entry: &Entry) -> cluster::Result<usize> {
        let finalizers = entry.all_finalizers(rule);
        let mut released = 0;
        let mut seen = BTreeSet::new();
        for kind in &entry.parents {
            let kind = match api.served_version(kind).await {
                Err(error) if error.is_not_installed() => continue,
                served => served?,
            };
            // Each version of a kind lists the same parents.
            if !seen.insert(kind.key("", "")) {
                continue;
            }
            for parent in api.list(&kind, &self.namespace, "").await? {
                if !parent.finalizers().any(|given| finalizers.contains(given)) {
                    continue;
                }
                let key = parent.key();
                if !self.is_dry_run {
                    release(api, rule, parent, &finalizers).await?;
                }
                print(&format!("{key}\n"));
                released += 1;
            }
        }
        Ok(released)
    }
}

async fn strike_off(api: &Api, rule: &str, ledgers: &[Object]) -> cluster::Result<()> {
    for stored in ledgers.iter().filter(|stored| stored["data"].get(rule).is_some()) {
        let mut ledger = Ledger::new(api.clone(), stored.namespace(), stored.name());
        ledger.update(|entries| entries.retain(|name, _| name != rule)).await?;
    }
    Ok(())
}

/// Only where the operator has said that the rule is removed, since a rollout may need them otherwise.
async fn forget_revisions(api: &Api, rule: &str, books: &[Object]) -> cluster::Result<()> {
    for stored in books {
        let records: Records = book::pages(stored);
        let Some(record) = records.get(rule).filter(|record| record.is_removed) else {
            continue;
        };
        let shelf = Shelf::new(api.clone(), stored.key());
        for entry in &record.history {
            if let Err(error) = shelf.discard(rule, &entry.revision).await {
                eprintln!("warning: the stored revision {} stays: {error}", entry.revision);
            }
        }
        let mut book = RecordBook::new(api.clone(), stored.namespace(), stored.name());
        book.update(|records| records.retain(|name, record| name != rule || !record.is_removed))
            .await?;
    }
    Ok(())
}

async fn release(api: &Api, rule: &str, mut parent: Object, finalizers: &BTreeSet<String>) -> cluster::Result<()> {
    let kind = parent.kind();
    let key = parent.key();
    let manager = crate::object::marks::rule_manager(rule);
    let mut tries = 0;
    loop {
        tries += 1;
        let mut patch = decide::guard(&parent);
        patch["metadata"]["finalizers"] = parent
            .finalizers()
            .filter(|given| !finalizers.contains(*given))
            .collect();
        let write = Write {
            kind: &kind,
            key: &key,
            change: Change::Merge(patch),
            manager: &manager,
            dry_run: false,
        };
        let Err(error) = api.write(&write).await else {
            return Ok(());
        };
        let has_changed = error.is_stale() || error.is_gone();
        if !has_changed || tries == MOST_TRIES {
            return Err(error);
        }
        let Some(current) = api.get(&kind, &key).await? else {
            return Ok(());
        };
        parent = current;
    }
}
