//! Loads a rules directory.
//!
//! A file that cannot be read is never taken for one that is not there, and an error in one rule leaves the others loaded.

pub mod charts;
mod crds;
pub mod files;
mod loader;
mod origin;
pub mod packed;
mod renames;
pub mod schemas;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use serde_json::Value as Json;

use self::{files::Snapshot, renames::Renames, schemas::Schemas};
pub use self::{
    loader::{Loader, Sources},
    origin::Origin,
};
use crate::{
    diagnostic::{Diagnostic, Source},
    object::{Kind, crd::Crd, json},
    rule::{Rule, Setting},
    yaml::{self, Document},
};

/// A rule or file that did not load.
#[derive(Debug, Clone, PartialEq)]
pub struct Broken {
    pub file: String,
    /// `None` if the file could not be read that far.
    pub rule: Option<String>,
    pub errors: Vec<Diagnostic>,
}

impl Broken {
    fn file(file: &str, error: Diagnostic) -> Self {
        Self {
            file: file.to_owned(),
            rule: None,
            errors: vec![error],
        }
    }

    pub fn is_in(&self, folder: &str) -> bool {
        Path::new(&self.file).starts_with(folder)
    }

    /// Whether this is the rule of that name, or the file that it was in, or a folder around that file.
    pub fn holds(&self, rule: &str, file: &str) -> bool {
        self.rule.as_deref() == Some(rule) || Path::new(file).starts_with(&self.file)
    }
}

#[derive(Default)]
pub struct Directory {
    pub rules: Vec<Arc<Rule>>,
    pub broken: Vec<Broken>,
    /// The broken rules, as far as they could be compiled.
    pub drafts: Vec<Rule>,
    /// From `crds/`.
    pub crds: Vec<Document>,
    /// From `schemas/`. A reload leaves it empty.
    pub schemas: Schemas,
    pub renames: Renames,
    /// The parent kind of every rule that is written here, even if it is broken or was not asked for.
    pub parents: BTreeSet<Kind>,
    /// The file of each such rule, with its parent kind.
    pub rule_files: Vec<(Kind, Arc<Source>)>,
    /// The name of every rule that is written here, even if it is broken or was not asked for.
    pub names: BTreeSet<String>,
    /// `--rule` and `--set` arguments that name no rule.
    pub strays: Vec<Diagnostic>,
    /// The files of `crds/` that load, but look half saved. No rule runs that may need one.
    pub unfinished: Vec<Broken>,
    /// The `--values` files.
    pub values: Vec<Arc<Source>>,
    /// From `--values` and then `--set`.
    pub settings: Vec<Setting>,
    /// The paths of the files in `rules/`, `templates/` and `crds/`.
    files: Vec<String>,
}

/// The bundle that a file belongs to: `a` for `rules/a.yaml` and for `rules/a/b.yaml`.
pub fn bundle_of(file: &str) -> &str {
    let name = file.split('/').nth(1).unwrap_or(file);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl Directory {
    fn add_crds(&mut self, snapshot: &Snapshot) {
        for (file, source) in snapshot.folder("crds") {
            match source.clone().and_then(|source| read_crds(&source)) {
                Ok(crds) => {
                    if let Some(error) = unfinished(file, &crds) {
                        self.unfinished.push(Broken::file(file, error));
                    }
                    self.crds.extend(crds);
                }
                Err(error) => self.broken.push(Broken::file(file, error)),
            }
        }
    }

    /// The settings for rules that are not written here.
    pub fn stray_settings(&self) -> impl Iterator<Item = &Setting> {
        self.settings
            .iter()
            .filter(|setting| !self.names.contains(&setting.rule))
    }

    /// Only one CRD of a name can be installed, and the cluster would drop the fields of the other.
    fn refuse_rival_schemas(&mut self) {
        let has_rival = |rule: &Arc<Rule>| {
            let is_rival = |crd: &Json, other: &Json| Crd::new(other).name() == Crd::new(crd).name() && other != crd;
            rule.crd
                .as_ref()
                .is_some_and(|crd| self.all_crds().any(|other| is_rival(crd, other)))
        };
        let (refused, kept): (Vec<_>, Vec<_>) = self.rules.iter().cloned().partition(has_rival);
        self.rules = kept;
        self.broken.extend(refused.iter().map(|rule| {
            let message = format!(
                "another rule, or a file in crds/, defines {} differently",
                rule.parent.kind
            );
            let error = rule
                .document
                .key_place(&["parent", "schema"])
                .error(message)
                .help("keep one definition");
            Broken {
                file: rule.file().to_owned(),
                rule: Some(rule.name.to_string()),
                errors: vec![error],
            }
        }));
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.broken.iter().flat_map(|broken| &broken.errors)
    }

    /// Every CRD that is defined here, in `crds/` or by a short schema.
    pub fn all_crds(&self) -> impl Iterator<Item = &Json> {
        self.rules
            .iter()
            .filter_map(|rule| rule.crd.as_ref())
            .chain(self.crds.iter().map(|crd| &crd.value))
    }

    /// The same, and after them those of `schemas/`.
    pub fn known_crds(&self) -> impl Iterator<Item = &Json> {
        self.all_crds().chain(self.schemas.crds.iter().map(|crd| &crd.value))
    }

    /// Those of `schemas/` that a throw-away control plane needs to run the loaded rules, each once.
    pub fn foreign_crds(&self) -> Vec<&Json> {
        let used: Vec<&Kind> = self.rules.iter().flat_map(|rule| rule.used_kinds()).collect();
        let is_used = |crd: &&Json| used.iter().any(|kind| Crd::new(crd).version_of(kind).is_some());
        let mut seen: BTreeSet<&str> = self.all_crds().map(|crd| Crd::new(crd).name()).collect();
        let all = self.schemas.crds.iter().map(|crd| &crd.value);
        all.filter(is_used)
            .filter(|crd| seen.insert(Crd::new(crd).name()))
            .collect()
    }

    /// The files in which [`all_crds`](Self::all_crds) are written.
    pub fn crd_files(&self) -> Vec<Arc<Source>> {
        let rules = self.rules.iter().filter(|rule| rule.crd.is_some());
        let documents = rules.map(|rule| &rule.document).chain(&self.crds);
        documents.map(|document| document.source.clone()).collect()
    }

    /// The CRDs that go with the loaded rules: those of their bundles and of the kinds that they name, each once.
    pub fn needed_crds(&self) -> Vec<&Json> {
        let is_needed = |crd: &&Document| self.rules.iter().any(|rule| goes_with(crd, rule));
        let short = self.rules.iter().filter_map(|rule| rule.crd.as_ref());
        let mut seen = BTreeSet::new();
        let all = short.chain(self.crds.iter().filter(is_needed).map(|crd| &crd.value));
        all.filter(|crd| seen.insert(Crd::new(crd).name())).collect()
    }
}

/// Whether a CRD of `crds/` is of the rule's bundle, or defines a kind that the rule names.
pub fn goes_with(document: &Document, rule: &Rule) -> bool {
    let crd = Crd::new(&document.value);
    bundle_of(rule.file()) == bundle_of(&document.source.name)
        || rule.kinds().any(|kind| crd.version_of(kind).is_some())
}

/// Says so if a file of `crds/` lacks what every CRD has.
fn unfinished(file: &str, crds: &[Document]) -> Option<Diagnostic> {
    if crds.is_empty() {
        return Some(Diagnostic::new(format!("{file} holds no CRD")).help("to remove a CRD, remove its file"));
    }
    let is_whole = |document: &Document| {
        let crd = Crd::new(&document.value);
        let is_named = !crd.group().is_empty() && !crd.kind_name().is_empty();
        let has_schemas = crd
            .versions()
            .all(|version| version.schema().is_some_and(Json::is_object));
        is_named && crd.versions().next().is_some() && has_schemas
    };
    let error = crds
        .iter()
        .find(|document| !is_whole(document))?
        .key_place(&["spec"])
        .error("this CRD is not complete");
    Some(error.help("it needs a group, a kind, and at least one version, each with a schema"))
}

fn name_of(rule: &Document) -> Option<&str> {
    rule.value["metadata"]["name"].as_str()
}

fn parent_of(rule: &Document) -> Kind {
    let parent = &rule.value["parent"];
    Kind::new(json::text(&parent["apiVersion"]), json::text(&parent["kind"]))
}

fn read_rules(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents: Vec<Document> = yaml::documents(source)?.into_iter().flat_map(Document::items).collect();
    if documents.is_empty() {
        let error = source.place(0..0).error(format!("{} holds no rule", source.name));
        return Err(error.help("to remove a rule, remove its file"));
    }
    Ok(documents)
}

/// The Kubernetes objects in a file.
pub fn read_objects(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents: Vec<Document> = yaml::documents(source)?.into_iter().flat_map(Document::items).collect();
    documents.iter().try_for_each(check_identity)?;
    Ok(documents)
}

pub fn check_identity(object: &Document) -> Result<(), Diagnostic> {
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"]] {
        if json::text(path.iter().fold(&object.value, |value, key| &value[key])).is_empty() {
            let error = object
                .key_place(path)
                .error(format!("this object has no `{}`", path.join(".")));
            return Err(error.help("each object needs apiVersion, kind and metadata.name, as text and spelt just so"));
        }
    }
    Ok(())
}

fn read_crds(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents = read_objects(source)?;
    match documents
        .iter()
        .find(|document| document.value["kind"] != "CustomResourceDefinition")
    {
        Some(other) => Err(other
            .place(&["kind"])
            .error("this is not a CustomResourceDefinition")
            .help("move it out of crds/")),
        None => documents.iter().try_for_each(crds::check_spelling).map(|()| documents),
    }
}
