//! `operule orphans`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use clap::Args;

use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{count, one_line, print},
};
use crate::{
    cluster::{self, ApiError, Change, Write, api::Api},
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::ledger::{self, Entries, Entry, Ledger},
    object::{
        Key, Kind, Object, json,
        marks::{Keep, LABEL, MANAGER, Seal, Sealed},
    },
    plan::{
        decide,
        deletion::{self, Case, Sheltered},
        leftovers::is_ownerless,
        protect,
    },
};

#[derive(Args)]
pub struct Orphans {
    /// Only these orphans, such as secret/db
    #[arg(value_name = "KIND/NAME", value_parser = super::explain::parse_target)]
    objects: Vec<(String, String)>,
    /// Only the orphans whose parent was in this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// Delete the orphans. One that has `keep: always`, or whose parent's name is in use again, is deleted only if you
    /// name it
    #[arg(long, group = "action")]
    delete: bool,
    /// Give each orphan to the parent that now has the same name as its former parent
    #[arg(long, group = "action")]
    reclaim: bool,
    /// Only show what --delete or --reclaim would do
    #[arg(long, requires = "action")]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

struct Orphan {
    sealed: Sealed,
    /// The parent that now has the name in its seal.
    namesake: Option<Object>,
    /// What the rule on disk says of it.
    keep: Option<Keep>,
}

impl Orphans {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let connected = self.cluster.connect().await?;
        let api = &connected.api;
        // The ledgers are enough, so there need be no rules directory.
        let directory = loader.load().unwrap_or_default();
        let mut entries = ledger::merged(&Ledger::find_all(api, &connected.namespace).await?);
        for rule in &directory.rules {
            entries.entry(rule.name.to_string()).or_default().add(Entry::of(rule));
        }
        if let Some(unknown) = loader
            .only
            .iter()
            .find(|name| directory.rules.is_empty() && !entries.contains_key(*name))
        {
            let error = Diagnostic::new(format!("no ledger or rule file knows a rule `{unknown}`"));
            return Err(Failure::Usage(vec![error.suggest(unknown, entries.keys())]));
        }
        let is_loaded = |name: &String| directory.rules.iter().any(|rule| *rule.name == **name);
        entries.retain(|name, _| loader.only.is_empty() || loader.only.contains(name) || is_loaded(name));

        let sealed = self.list_sealed(api, &entries).await?;
        let sheltered = Sheltered::among(sealed.values());
        let orphans = self.find(api, &entries, &directory, sealed).await?;
        if let Some((kind, name)) = self
            .objects
            .iter()
            .find(|named| !orphans.iter().any(|orphan| is_named(named, &orphan.sealed.seal.object)))
        {
            let error = Diagnostic::new(format!("{kind}/{name} is not an orphan, so nothing was done"));
            return Err(error.help("`operule orphans` lists them").into());
        }
        self.check_unambiguous(&orphans)?;

        let mut left = 0;
        for orphan in &orphans {
            let told = self.act(api, orphan, &sheltered).await.unwrap_or_else(|reason| {
                left += 1;
                format!("left as it is: {reason}")
            });
            print(&format!(
                "{}  {}\n",
                one_line(&orphan.sealed.seal.object.to_string()),
                one_line(&told)
            ));
        }
        print(&format!("{}\n", self.summary(orphans.len(), left)));
        Failure::unless(left == 0)
    }

    /// Every sealed object of the kinds that these rules have had.
    async fn list_sealed(&self, api: &Api, entries: &Entries) -> cluster::Result<BTreeMap<Key, Sealed>> {
        let mut lists = BTreeSet::new();
        for child in entries.values().flat_map(|entry| &entry.children) {
            let namespace = if child.any_namespace {
                None
            } else {
                self.namespace.as_deref()
            };
            lists.insert((&child.kind, namespace.unwrap_or_default()));
        }
        let mut sealed = BTreeMap::new();
        for (kind, namespace) in lists {
            let objects = match api.list(kind, namespace, LABEL).await {
                Err(error) if error.is_not_installed() => continue,
                listed => listed?,
            };
            sealed.extend(
                objects
                    .into_iter()
                    .filter_map(Sealed::of)
                    .map(|found| (found.seal.object.clone(), found)),
            );
        }
        Ok(sealed)
    }

    async fn find(
        &self,
        api: &Api,
        entries: &Entries,
        directory: &Directory,
        sealed: BTreeMap<Key, Sealed>,
    ) -> cluster::Result<Vec<Orphan>> {
        let mut parents: HashMap<Key, Option<Object>> = HashMap::new();
        let mut orphans = Vec::new();
        for sealed in sealed
            .into_values()
            .filter(|sealed| is_ownerless(sealed) && self.selects(sealed))
        {
            let seal = &sealed.seal;
            let Some(entry) = entries.get(&seal.rule) else { continue };
            let kinds: Vec<&Kind> = entry.parents.iter().filter(|kind| seal.parent.is_of(kind)).collect();
            if kinds.is_empty() {
                continue;
            }
            if !parents.contains_key(&seal.parent) {
                parents.insert(seal.parent.clone(), get_parent(api, &kinds, &seal.parent).await?);
            }
            let namesake = parents.get(&seal.parent).cloned().flatten();
            if namesake.as_ref().is_none_or(|parent| parent.uid() != seal.parent_uid) {
                let rule = directory.rules.iter().find(|rule| *rule.name == *seal.rule);
                let keep = rule.and_then(|rule| rule.child_of(seal)?.policy.keep);
                orphans.push(Orphan { sealed, namesake, keep });
            }
        }
        Ok(orphans)
    }

    fn selects(&self, Sealed { seal, .. }: &Sealed) -> bool {
        let is_in_namespace = self
            .namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == seal.parent.namespace);
        is_in_namespace && (self.objects.is_empty() || self.objects.iter().any(|named| is_named(named, &seal.object)))
    }

    /// A name is leave to delete even what is kept, so it must mean one object.
    fn check_unambiguous(&self, orphans: &[Orphan]) -> Outcome {
        if !self.delete {
            return Ok(());
        }
        for named in &self.objects {
            let keys = orphans
                .iter()
                .map(|orphan| &orphan.sealed.seal.object)
                .filter(|key| is_named(named, key));
            let keys: Vec<String> = keys.map(ToString::to_string).collect();
            if keys.len() > 1 {
                let error = Diagnostic::new(format!("that name fits {}, so nothing was done", keys.join(" and ")));
                return Err(error
                    .help("choose with --namespace, or delete the one you mean with kubectl")
                    .into());
            }
        }
        Ok(())
    }

    /// What was done, or why not.
    async fn act(&self, api: &Api, orphan: &Orphan, sheltered: &Sheltered) -> Result<String, String> {
        let Sealed { seal, object } = &orphan.sealed;
        let (change, done) = if self.delete {
            let is_named = !self.objects.is_empty();
            // Without its name, an object that a restore has only just brought back could go with the rest.
            if orphan.namesake.is_some() && !is_named {
                return Err(format!(
                    "the new {} may yet take it back; name it to delete it",
                    seal.parent
                ));
            }
            let deletion = deletion::decide(
                object,
                Case::Requested {
                    keep: orphan.keep,
                    is_named,
                },
                sheltered,
            );
            (
                Change::Delete(deletion.map_err(|kept| format!("{kept}; name it to delete it"))?),
                "deleted".to_owned(),
            )
        } else if self.reclaim {
            let parent = orphan.namesake.as_ref().filter(|parent| !parent.is_terminating());
            let parent = parent.ok_or_else(|| format!("there is no {}; create it first", seal.parent))?;
            let seal = Seal {
                keep: seal.keep.max(orphan.keep),
                ..seal.clone()
            };
            let mut patch = protect::handed_to(parent, &seal).patch_for(object);
            json::merge_patch(&mut patch["metadata"], &decide::guard(object)["metadata"]);
            (Change::Merge(patch), format!("given to {}", seal.parent))
        } else {
            return Ok(orphan.describe());
        };
        let write = Write {
            kind: &object.kind(),
            key: &seal.object,
            change,
            manager: MANAGER,
            dry_run: self.dry_run,
        };
        let explain = |error: ApiError| {
            if object.kind().is_secret() {
                error.without_data()
            } else {
                error.message
            }
        };
        api.write(&write).await.map_err(explain)?;
        Ok(if self.dry_run { format!("would be {done}") } else { done })
    }

    fn summary(&self, found: usize, left: usize) -> String {
        let action = match (self.delete, self.reclaim) {
            (true, _) => "deleted",
            (_, true) => "reclaimed",
            _ => return count(found, "orphan"),
        };
        let tense = if self.dry_run { "would be " } else { "" };
        format!("{} {tense}{action}, {left} left", count(found - left, "orphan"))
    }
}

impl Orphan {
    fn describe(&self) -> String {
        let seal = &self.sealed.seal;
        let keep = if seal.keep.max(self.keep) == Some(Keep::Always) {
            ", keep: always"
        } else {
            ""
        };
        let fate = if self.namesake.is_some() {
            "has been made anew"
        } else {
            "is absent"
        };
        format!("(rule {}, child {}{keep})  {} {fate}", seal.rule, seal.id, seal.parent)
    }
}

fn is_named((kind, name): &(String, String), key: &Key) -> bool {
    key.kind.eq_ignore_ascii_case(kind) && key.name == *name
}

/// `kinds` are the versions that the rule has had. A parent whose CRD is not installed is absent.
async fn get_parent(api: &Api, kinds: &[&Kind], key: &Key) -> cluster::Result<Option<Object>> {
    for kind in kinds {
        // The CRD may have moved on to a version that no ledger knows yet.
        match api.served_version(kind).await {
            Err(error) if error.is_not_installed() => {}
            served => return api.get(&served?, key).await,
        }
    }
    Ok(None)
}
