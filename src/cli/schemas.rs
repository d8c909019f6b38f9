//! `operule schemas`.

mod fetch;
mod file;

use std::collections::{BTreeMap, BTreeSet};

use clap::{Args, Subcommand};

use self::file::Pulled;
use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{one_line, print},
};
use crate::{
    cluster::api::Api,
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    object::{
        Kind,
        crd::{self, Crd},
    },
};

#[derive(Args)]
pub struct Schemas {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read the schemas of the kinds that the rules use from a cluster, and write them to schemas/
    Pull(ClusterArgs),
}

impl Schemas {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let Command::Pull(cluster) = self.command;
        let directory = super::load_all(loader)?;
        let api = cluster.connect().await?.api;

        // One file holds all the versions of a kind.
        let mut wanted: BTreeMap<(&str, &str), BTreeSet<&Kind>> = BTreeMap::new();
        for kind in directory.rules.iter().flat_map(|rule| rule.used_kinds()) {
            if crd::find(directory.all_crds(), kind).is_none() {
                wanted.entry((kind.group(), &kind.kind)).or_default().insert(kind);
            }
        }
        if wanted.is_empty() {
            print("The directory itself defines every kind that the rules use.\n");
        }
        let mut errors = Vec::new();
        for versions in wanted.values() {
            let served = served_among(versions, &api, &directory, &mut errors).await;
            if let Err(error) = pull(&served, &api, loader, &directory).await {
                errors.push(error);
            }
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Failure::Errors(errors))
        }
    }
}

async fn served_among<'k>(
    versions: &BTreeSet<&'k Kind>,
    api: &Api,
    directory: &Directory,
    errors: &mut Vec<Diagnostic>,
) -> Vec<&'k Kind> {
    let is_optional = |kind: &Kind| {
        let mut rules = directory.rules.iter();
        rules.any(|rule| rule.library.served_kinds().contains_key(kind))
    };
    let mut served = Vec::new();
    for &kind in versions {
        match api.discover(kind).await {
            Ok(_) => served.push(kind),
            Err(error) if error.is_not_installed() && is_optional(kind) => {
                print(&format!("skipped    {kind}, which this cluster does not serve\n"));
            }
            Err(error) => {
                let error = Diagnostic::new(format!("cannot pull {kind}: {error}"));
                errors.push(error.help("use a cluster that serves it, or put its CRD in schemas/ yourself"));
            }
        }
    }
    served
}

/// `versions` are those of one kind.
async fn pull(versions: &[&Kind], api: &Api, loader: &Loader, directory: &Directory) -> Result<(), Diagnostic> {
    let Some(kind) = versions.first() else { return Ok(()) };
    let mut holders = directory.schemas.crds.iter().filter(|document| {
        let crd = Crd::new(&document.value);
        kind.is(crd.group(), crd.kind_name())
    });
    if let Some(own) = holders
        .clone()
        .find(|document| !file::is_as_pulled(&document.source.text))
    {
        let file = one_line(&own.source.name);
        print(&format!(
            "kept       {file}, which you wrote or edited; remove it to pull {} again\n",
            kind.kind
        ));
        return Ok(());
    }
    let earlier = holders.next();
    let crd = fetch::definition(api, versions, earlier.map(|document| &document.value)).await;
    let crd = crd.map_err(|error| Diagnostic::new(format!("cannot pull {kind}: {error}")))?;
    let name = earlier.map_or_else(|| file::name_for(&crd), |document| document.source.name.clone());
    let verb = match file::write(&loader.root, &name, &crd)? {
        Pulled::Written => "wrote    ",
        Pulled::Unchanged => "unchanged",
    };
    print(&format!("{verb}  {}\n", one_line(&name)));
    Ok(())
}
