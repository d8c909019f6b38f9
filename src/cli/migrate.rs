//! `operule migrate`.

use clap::Args;

use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{count, one_line, print},
    remarks,
};
use crate::{
    cluster::ApiError,
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::migration::{self, Migration, Progress},
    object::{Key, Object, crd},
    rule::Rule,
};

#[derive(Args)]
pub struct Migrate {
    /// The rule whose parents to migrate
    #[arg(value_name = "RULE")]
    rule: String,
    /// Only list the parents, and say what would be done
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl From<migration::Error> for Failure {
    fn from(error: migration::Error) -> Self {
        Self::new(one_line(&error.to_string()))
    }
}

impl Migrate {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let directory = super::load_all(&Loader {
            only: vec![self.rule.clone()],
            ..loader.clone()
        })?;
        let Some(rule) = directory.rules.iter().find(|rule| *rule.name == self.rule) else {
            let error = Diagnostic::new(format!("`{}` is a bundle, not a rule", self.rule));
            let names = directory.rules.iter().map(|rule| &*rule.name);
            return Err(Failure::Usage(vec![error.suggest(&self.rule, names)]));
        };
        let api = self.cluster.connect().await?.api;
        let migration = Migration::of(&api, &api.served_version(&rule.parent).await?).await?;
        check_crd_is_installed(&migration, rule, &directory)?;

        let mut tally = Tally {
            rule,
            outdated: 0,
            invalid: 0,
        };
        let total = if self.dry_run {
            migration.dry_run(&mut tally).await?
        } else {
            migration.run(&mut tally).await?
        };
        print(&format!("{}\n", self.summary(&migration, total)));
        print(&format!("With an old or removed field: {}\n", tally.outdated));
        print(&format!("Breaking a rule of the schema: {}\n", tally.invalid));
        Ok(())
    }

    fn summary(&self, migration: &Migration<'_>, total: usize) -> String {
        let parents = count(total, &migration.kind().kind);
        let version = migration.kind().version();
        let old = migration.old_versions().join(", ");
        if old.is_empty() {
            format!("{parents} already stored as {version}")
        } else if self.dry_run {
            format!("{parents} would be stored as {version}, and {old} taken out of storedVersions")
        } else {
            format!("{parents} now stored as {version}, and {old} taken out of storedVersions")
        }
    }
}

/// Under an older CRD a migration would succeed, and store everything in the version that is to go.
fn check_crd_is_installed(migration: &Migration<'_>, rule: &Rule, directory: &Directory) -> Result<(), Diagnostic> {
    let on_disk = crd::find(directory.all_crds(), &rule.parent).and_then(|version| version.crd.stored_version());
    match on_disk.filter(|version| version.kind() != *migration.kind()) {
        None => Ok(()),
        Some(wanted) => Err(Diagnostic::new(format!(
            "the cluster's CRD {} stores {}, and the one on disk {}",
            migration.crd().name(),
            migration.kind().version(),
            wanted.name()
        ))
        .help("deploy these rules first, or name the ones that run with --dir")),
    }
}

/// Prints each parent that needs its author's attention as it is met, and keeps only their numbers.
struct Tally<'a> {
    rule: &'a Rule,
    outdated: usize,
    invalid: usize,
}

impl Progress for Tally<'_> {
    fn listed(&mut self, parent: &Object) {
        let outdated = remarks::outdated_fields(self.rule, parent);
        let broken = remarks::broken_rules(self.rule, parent);
        self.outdated += usize::from(!outdated.is_empty());
        self.invalid += usize::from(!broken.is_empty());
        for remark in outdated.iter().chain(&broken) {
            print(&format!("{}\n", one_line(&format!("{} {remark}", parent.key()))));
        }
    }

    fn refused(&mut self, key: &Key, error: &ApiError) {
        eprintln!("error: {}", one_line(&format!("cannot write {key}: {error}")));
    }

    fn advanced(&mut self, done: usize, left: Option<u64>) {
        let parents = count(done, &self.rule.parent.kind);
        match left {
            Some(left) => eprintln!("{parents} done, {left} to go"),
            None => eprintln!("{parents} done"),
        }
    }
}
