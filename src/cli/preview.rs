//! What `diff` and `explain` share: passes against a cluster that is never written to.

use std::{collections::BTreeSet, sync::Arc};

use clap::Args;

use super::connect::{ClusterArgs, Connected};
use crate::{
    cluster::{
        self,
        dry::DryRun,
        polls::{Fetcher, Route},
    },
    directory::Directory,
    engine::ledger::{self, Entries, Entry},
    pass::{Mode, Options},
    rule::Rule,
};

#[derive(Args)]
pub struct PreviewArgs {
    /// Send `http` inputs for HOST, or for `*`, to this address; no other host is polled
    #[arg(long, value_name = "HOST=ADDR:PORT")]
    connect_to: Vec<Route>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

pub struct Preview {
    pub cluster: DryRun,
    entries: Entries,
    known_rules: Arc<BTreeSet<String>>,
}

impl PreviewArgs {
    /// `namespace` is that of the parents, or empty for all.
    pub async fn open(
        self,
        connected: &Connected,
        directory: &Directory,
        namespace: &str,
        parent_uid: Option<&str>,
    ) -> cluster::Result<Preview> {
        // The ledgers tell which kinds have left a rule; without the right to read them, those are not shown.
        let mut entries =
            ledger::merged(&ledger::find_all(&connected.api, &connected.namespace).await.unwrap_or_default());
        let mut kinds = BTreeSet::new();
        for rule in &directory.rules {
            let entry = entries.entry(rule.name.to_string()).or_default();
            entry.add(Entry::of(rule));
            let scope = |any_namespace| if any_namespace { "" } else { namespace }.to_owned();
            kinds.extend(entry.children.iter().map(|child| (child.kind.clone(), scope(child.any_namespace))));
        }
        let cluster =
            DryRun::new(connected.api.clone(), Fetcher::new(self.connect_to, true), kinds, parent_uid).await?;
        Ok(Preview { cluster, entries, known_rules: Arc::new(directory.names.clone()) })
    }
}

impl Preview {
    pub fn options(&self, rule: &Rule, mode: Mode) -> Options {
        let finalizers = self.entries.get(&*rule.name).into_iter().flat_map(|entry| entry.finalizers.iter().cloned());
        Options {
            mode,
            known_rules: self.known_rules.clone(),
            former_finalizers: finalizers.collect(),
            ..Options::default()
        }
    }
}
