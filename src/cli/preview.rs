//! What `diff`, `explain` and `status` share: passes against a cluster that is never written to.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use clap::Args;

use super::{
    connect::{ClusterArgs, Connected},
    installed::Deployed,
};
use crate::{
    cluster::{
        self, Verb,
        dry::{Ahead, DryRun},
        polls::{Fetcher, Route},
    },
    directory::Directory,
    engine::ledger::{self, Entries, Entry, Ledger},
    object::{Key, Object},
    pass::{self, Job, Options, Reconciled, Report},
    plan::State,
    rule::Rule,
    sync::{Memory, Written},
};

/// The default of `run`.
const RESTORE_WAIT: Duration = Duration::from_secs(300);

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
    removed_rules: Arc<BTreeSet<String>>,
}

impl PreviewArgs {
    /// `namespace` is that of the parents, or empty for all.
    pub async fn open(
        &self,
        connected: &Connected,
        api: &Ahead,
        directory: &Directory,
        namespace: &str,
        parent_uid: Option<&str>,
    ) -> cluster::Result<Preview> {
        // The ledgers tell which kinds have left a rule; without the right to read them, those are not shown.
        let mut entries = ledger::merged(
            &Ledger::find_all(&connected.api, &connected.namespace)
                .await
                .unwrap_or_default(),
        );
        let mut kinds = BTreeSet::new();
        for rule in &directory.rules {
            let entry = entries.entry(rule.name.to_string()).or_default();
            entry.add(Entry::of(rule));
            let scope = |any_namespace| if any_namespace { "" } else { namespace }.to_owned();
            kinds.extend(
                entry
                    .children
                    .iter()
                    .map(|child| (child.kind.clone(), scope(child.any_namespace))),
            );
        }
        let cluster = DryRun::new(
            api.clone(),
            Fetcher::new(self.connect_to.clone(), true),
            kinds,
            parent_uid,
        )
        .await?;
        for (kind, error) in cluster.unlisted_kinds() {
            let warning = format!("objects of {kind} are not shown, as they cannot be listed: {error}");
            eprintln!("warning: {}", super::output::one_line(&warning));
        }
        let removed_rules = entries
            .keys()
            .filter(|name| !directory.names.contains(*name))
            .cloned()
            .collect();
        Ok(Preview {
            cluster,
            entries,
            removed_rules: Arc::new(removed_rules),
        })
    }
}

impl Preview {
    /// How the parent stands now, under the revision that serves it.
    pub async fn report(&self, deployed: &Deployed, rule: &Rule, parent: &Object) -> Option<Report> {
        let options = Options {
            staging: deployed.stagings.get(&rule.name).cloned(),
            ..self.options(rule)
        };
        let job = Job {
            rule,
            options: &options,
            cluster: &self.cluster,
        };
        let reconciled = pass::reconcile(job, &parent.key(), Some(parent.clone()), &mut Memory::resumed()).await;
        Some(Report {
            parent: parent.clone(),
            ..as_it_is(reconciled)?
        })
    }

    pub fn options(&self, rule: &Rule) -> Options {
        let finalizers = self
            .entries
            .get(&*rule.name)
            .into_iter()
            .flat_map(|entry| entry.finalizers.iter().cloned());
        Options {
            removed_rules: self.removed_rules.clone(),
            restore_wait: RESTORE_WAIT,
            former_finalizers: finalizers.collect(),
            ..Options::default()
        }
    }
}

/// The pass was a dry run, so what it wrote is still to be done.
fn as_it_is(Reconciled { report, leftovers, .. }: Reconciled) -> Option<Report> {
    let mut report = report?;
    report
        .kept
        .extend(leftovers.orphans.into_iter().map(|orphan| (orphan.key, orphan.kept)));
    let children = report
        .children
        .iter()
        .enumerate()
        .filter(|(_, child)| !child.state.is_error());
    let positions: HashMap<Key, usize> = children
        .filter_map(|(at, child)| Some((child.key.clone()?, at)))
        .collect();
    for Written { verb, key, cause, .. } in std::mem::take(&mut report.writes).into_iter().chain(leftovers.deleted) {
        let because = cause.map(|cause| format!(", because {cause}")).unwrap_or_default();
        match positions.get(&key) {
            Some(at) => {
                report.children[*at].state = State::Pending;
                report.children[*at].message = format!("the operator has yet to {verb} it{because}");
            }
            None if verb == Verb::Status => report
                .notes
                .push("the operator has yet to update the status".to_owned()),
            None => report
                .notes
                .push(format!("the operator has yet to {verb} {key}{because}")),
        }
    }
    Some(report)
}
