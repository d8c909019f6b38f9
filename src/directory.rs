//! Loads a rules directory.

mod crds;
pub mod files;
pub mod packed;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value as Json;

use self::files::Snapshot;
use crate::{
    diagnostic::{Diagnostic, Source},
    hooks::Generators,
    object::{crd::Crd, json},
    rule::{self, Rule, Setting},
    yaml::{self, Document},
};

/// Shown for one rule.
const MAX_ERRORS: usize = 100;

/// Where the rules are, and how the administrator set them up.
#[derive(Debug, Clone)]
pub struct Loader {
    pub root: PathBuf,
    /// Names of rules or bundles; all if empty.
    pub only: Vec<String>,
    pub settings: Vec<Setting>,
    pub values_files: Vec<PathBuf>,
    pub generators: Generators,
}

/// All the text that a load depends on.
#[derive(Debug, Clone, PartialEq)]
pub struct Sources {
    pub snapshot: Snapshot,
    values: Vec<Arc<Source>>,
}

/// A rule or file that did not load.
#[derive(Debug, Clone, PartialEq)]
pub struct Broken {
    pub file: String,
    /// `None` if the file could not be read that far.
    pub rule: Option<String>,
    pub errors: Vec<Diagnostic>,
}

#[derive(Default)]
pub struct Directory {
    pub rules: Vec<Arc<Rule>>,
    pub broken: Vec<Broken>,
    /// The broken rules, as far as they could be compiled.
    pub drafts: Vec<Rule>,
    /// From `crds/`.
    pub crds: Vec<Document>,
    /// The name of every rule that is written here, even if it is broken or was not asked for.
    pub names: BTreeSet<String>,
    /// `--rule` and `--set` arguments that name no rule.
    pub strays: Vec<Diagnostic>,
}

/// The bundle that a file belongs to: `a` for `rules/a.yaml` and for `rules/a/b.yaml`.
pub fn bundle_of(file: &str) -> &str {
    let name = file.split('/').nth(1).unwrap_or(file);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl Loader {
    /// Fails only if nothing at all can be known: no `rules/`, or unreadable values.
    pub fn load(&self) -> Result<Directory, Diagnostic> {
        self.compile(self.read()?)
    }

    pub fn read(&self) -> Result<Sources, Diagnostic> {
        // Two equal readings show that no checkout or ConfigMap update was half-way through.
        let mut sources = self.read_once();
        for _ in 0..10 {
            if std::mem::replace(&mut sources, self.read_once()) == sources {
                break;
            }
        }
        sources
    }

    fn read_once(&self) -> Result<Sources, Diagnostic> {
        let values = self.values_files.iter().map(|path| files::read(path, &path.display().to_string()));
        Ok(Sources { snapshot: Snapshot::read(&self.root)?, values: values.collect::<Result<_, _>>()? })
    }

    pub fn compile(&self, sources: Sources) -> Result<Directory, Diagnostic> {
        let mut settings = Vec::new();
        for source in &sources.values {
            for document in yaml::documents(source)? {
                settings.extend(Setting::read(&document)?);
            }
        }
        settings.extend(self.settings.iter().cloned());
        Ok(self.compile_rules(&sources.snapshot, &settings))
    }

    fn selects(&self, file: &str, rule: Option<&str>) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == bundle_of(file) || Some(name.as_str()) == rule)
    }

    fn compile_rules(&self, snapshot: &Snapshot, settings: &[Setting]) -> Directory {
        let mut directory = Directory::default();
        for (file, source) in snapshot.folder("crds") {
            match source.clone().and_then(|source| read_crds(&source)) {
                Ok(crds) => directory.crds.extend(crds),
                Err(error) => directory.broken.push(Broken { file: file.clone(), rule: None, errors: vec![error] }),
            }
        }
        let (mut documents, mut unreadable) = (Vec::new(), Vec::new());
        for (file, source) in snapshot.folder("rules") {
            match source.clone().and_then(|source| read_rules(&source)) {
                Ok(read) => documents.extend(read),
                Err(error) => unreadable.push(Broken { file: file.clone(), rule: None, errors: vec![error] }),
            }
        }
        directory.names = documents.iter().filter_map(name_of).map(str::to_owned).collect();
        let templates = &|name: &str| snapshot.template(name);
        let context = rule::Context { templates, crds: &directory.crds, settings, generators: &self.generators };
        for document in documents.iter().filter(|document| self.selects(&document.source.name, name_of(document))) {
            let name = name_of(document);
            let twin = documents
                .iter()
                .find(|other| name.is_some() && name_of(other) == name && !std::ptr::eq(*other, document));
            let compiled = match twin {
                Some(twin) => {
                    let message = format!("a rule in {} has the same name", twin.source.name);
                    Err(vec![document.place(&["metadata", "name"]).error(message).help("rename or remove one of them")])
                }
                None => rule::compile(document, &context, &mut directory.drafts),
            };
            match compiled {
                Ok(rule) => directory.rules.push(Arc::new(rule)),
                Err(mut errors) => {
                    if errors.len() > MAX_ERRORS {
                        let more = errors.split_off(MAX_ERRORS).len();
                        errors.push(document.place(&["metadata"]).error(format!("this rule has {more} more errors")));
                    }
                    directory.broken.push(Broken {
                        file: document.source.name.clone(),
                        rule: name.map(str::to_owned),
                        errors,
                    });
                }
            }
        }
        directory.refuse_rival_schemas();
        let is_found = |name: &String| {
            directory.names.contains(name) || snapshot.folder("rules").any(|(file, _)| bundle_of(file) == name)
        };
        let missing: Vec<&String> = self.only.iter().filter(|name| !is_found(name)).collect();
        // An unreadable file may hold any rule, so while there is one no name is called unknown.
        if unreadable.is_empty() {
            let unknown =
                |name: &&String| Diagnostic::new(format!("there is no rule `{name}`")).suggest(name, &directory.names);
            let strays = settings.iter().filter(|setting| !directory.names.contains(&setting.rule));
            let strays = strays.map(|setting| setting.error("names no rule").suggest(&setting.rule, &directory.names));
            directory.strays = missing.iter().map(unknown).chain(strays).collect();
        }
        directory.names.extend(unreadable.iter().map(|broken| bundle_of(&broken.file).to_owned()));
        directory
            .broken
            .extend(unreadable.into_iter().filter(|broken| self.selects(&broken.file, None) || !missing.is_empty()));
        directory
    }

    /// The objects in `folder` (`examples` or `install`) that go with the loaded rules: those in `NAME.yaml` or under
    /// `NAME/`, for the name of each rule and of its bundle.
    pub fn objects(&self, folder: &str, rules: &[Arc<Rule>]) -> (Vec<Document>, Vec<Diagnostic>) {
        let names: BTreeSet<&str> = rules.iter().flat_map(|rule| [&rule.name, bundle_of(rule.file())]).collect();
        let (mut objects, mut errors) = (Vec::new(), Vec::new());
        for (_, source) in files::read_folder(&self.root, Path::new(folder), |file| {
            names.contains(bundle_of(file)) && files::is_data(file)
        }) {
            match source.and_then(|source| read_objects(&source)) {
                Ok(read) => objects.extend(read),
                Err(error) => errors.push(error),
            }
        }
        (objects, errors)
    }
}

impl Directory {
    /// Only one CRD of a name can be installed, and the cluster would drop the fields of the other.
    fn refuse_rival_schemas(&mut self) {
        let has_rival = |rule: &Arc<Rule>| {
            let is_rival =
                |crd: &Json, other: &Json| other["metadata"]["name"] == crd["metadata"]["name"] && other != crd;
            rule.crd.as_ref().is_some_and(|crd| self.all_crds().any(|other| is_rival(crd, other)))
        };
        let (refused, kept): (Vec<_>, Vec<_>) = self.rules.iter().cloned().partition(has_rival);
        self.rules = kept;
        self.broken.extend(refused.iter().map(|rule| {
            let message = format!("another rule, or a file in crds/, defines {} differently", rule.parent.kind);
            let error = rule.document.key_place(&["parent", "schema"]).error(message).help("keep one definition");
            Broken { file: rule.file().to_owned(), rule: Some(rule.name.to_string()), errors: vec![error] }
        }));
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.broken.iter().flat_map(|broken| &broken.errors)
    }

    /// Every CRD that is defined here, in `crds/` or by a short schema.
    pub fn all_crds(&self) -> impl Iterator<Item = &Json> {
        self.rules.iter().filter_map(|rule| rule.crd.as_ref()).chain(self.crds.iter().map(|crd| &crd.value))
    }

    /// The CRDs that go with the loaded rules: those of their bundles and of the kinds that they name, each once.
    pub fn needed_crds(&self) -> Vec<&Json> {
        let is_needed = |crd: &&Document| {
            self.rules.iter().any(|rule| {
                let mut kinds = rule
                    .child_kinds()
                    .into_iter()
                    .chain([&rule.parent])
                    .chain(rule.inputs.iter().filter_map(|input| input.kind()));
                bundle_of(rule.file()) == bundle_of(&crd.source.name)
                    || kinds.any(|kind| Crd::new(&crd.value).version_of(kind).is_some())
            })
        };
        let short = self.rules.iter().filter_map(|rule| rule.crd.as_ref());
        let mut seen = BTreeSet::new();
        let all = short.chain(self.crds.iter().filter(is_needed).map(|crd| &crd.value));
        all.filter(|crd| seen.insert(json::text(&crd["metadata"]["name"]))).collect()
    }
}

fn name_of(rule: &Document) -> Option<&str> {
    rule.value["metadata"]["name"].as_str()
}

fn read_rules(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents: Vec<Document> = yaml::documents(source)?.into_iter().flat_map(Document::items).collect();
    match documents.is_empty() {
        true => Err(source
            .place(0..0)
            .error(format!("{} holds no rule", source.name))
            .help("to remove a rule, remove its file")),
        false => Ok(documents),
    }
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
            let error = object.key_place(path).error(format!("this object has no `{}`", path.join(".")));
            return Err(error.help("each object needs apiVersion, kind and metadata.name, as text and spelt just so"));
        }
    }
    Ok(())
}

fn read_crds(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents = read_objects(source)?;
    match documents.iter().find(|document| document.value["kind"] != "CustomResourceDefinition") {
        Some(other) => {
            Err(other.place(&["kind"]).error("this is not a CustomResourceDefinition").help("move it out of crds/"))
        }
        None => documents.iter().try_for_each(crds::check_spelling).map(|()| documents),
    }
}
