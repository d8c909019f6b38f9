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
    engine::ledger::{self, Entry, Ledger},
    object::Object,
    plan::decide,
};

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
            return Err(Failure::Usage(vec![Diagnostic::new("no rule is named").help("use `operule release RULE`")]));
        }
        let connected = self.cluster.connect().await?;
        let (api, namespace) = (&connected.api, self.namespace.as_deref().unwrap_or_default());
        let ledgers = ledger::find_all(api, &connected.namespace).await?;
        let mut entries = ledger::merged(&ledgers);
        for rule in loader.load().unwrap_or_default().rules {
            entries.entry(rule.name.to_string()).or_default().add(Entry::of(&rule));
        }
        if let Some(name) = names.iter().find(|name| !entries.contains_key(**name)) {
            return Err(Diagnostic::new(format!("no ledger or rule file knows a rule `{name}`"))
                .suggest(name, entries.keys())
                .into());
        }
        let mut released = 0;
        for (name, entry) in entries.iter().filter(|(name, _)| names.contains(name)) {
            let finalizers = entry.all_finalizers(name);
            for kind in &entry.parents {
                let parents = api.list(kind, namespace, "").await;
                let parents =
                    parents.or_else(|error| if error.is_not_installed() { Ok(Vec::new()) } else { Err(error) })?;
                for parent in
                    parents.into_iter().filter(|parent| parent.finalizers().any(|given| finalizers.contains(given)))
                {
                    if !self.dry_run {
                        release(api, name, parent.clone(), &finalizers).await?;
                    }
                    print(&format!("{}\n", parent.key()));
                    released += 1;
                }
            }
            // Parents in other namespaces may still need the record.
            for stored in ledgers
                .iter()
                .filter(|stored| !self.dry_run && (namespace.is_empty() && stored["data"].get(name).is_some()))
            {
                Ledger::new(api.clone(), stored.namespace(), stored.name())
                    .update(|entries| drop(entries.remove(name)))
                    .await?;
            }
        }
        print(&format!(
            "{} {} released; no child was touched\n",
            count(released, "parent"),
            if self.dry_run { "would be" } else { "now" }
        ));
        Ok(())
    }
}

async fn release(api: &Api, rule: &str, mut parent: Object, finalizers: &BTreeSet<String>) -> cluster::Result<()> {
    let (kind, key, manager) = (parent.kind(), parent.key(), crate::object::marks::rule_manager(rule));
    for attempts_left in (0..5).rev() {
        let mut patch = decide::guard(&parent);
        patch["metadata"]["finalizers"] = parent.finalizers().filter(|given| !finalizers.contains(*given)).collect();
        match api
            .write(&Write { kind: &kind, key: &key, change: Change::Merge(patch), manager: &manager, dry_run: false })
            .await
        {
            Err(error) if (error.is_stale() || error.is_gone()) && attempts_left > 0 => {
                match api.get(&kind, &key).await? {
                    Some(current) => parent = current,
                    None => break,
                }
            }
            written => return written.map(drop),
        }
    }
    Ok(())
}
