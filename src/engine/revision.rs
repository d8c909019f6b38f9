//! A rule with its parameters and its CRDs: the unit that changes together or not at all.

mod loss;
mod outline;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value as Json;

pub use self::loss::{Loss, takes_away};
use crate::{
    diagnostic::Source,
    directory::{Directory, goes_with},
    object::crd::Crd,
    rule::Rule,
};

pub struct Revision {
    pub rule: Arc<Rule>,
    /// The directory's CRDs that go with the rule, by name.
    pub crds: BTreeMap<String, Arc<Json>>,
    /// The names of the parameters that the administrator has set.
    pub settings: BTreeSet<String>,
    /// Every file that it was made from.
    pub files: Vec<Arc<Source>>,
    /// The files from which it can be made again: with the rules around it, and without the values files.
    pub sources: Vec<Arc<Source>>,
}

impl Revision {
    /// One for each rule that loaded.
    pub fn all(directory: &Directory) -> Vec<Self> {
        let needed = directory.needed_crds().into_iter();
        let needed = needed
            .map(|crd| (Crd::new(crd).name(), Arc::new(crd.clone())))
            .collect();
        directory
            .rules
            .iter()
            .map(|rule| Self::of(rule, directory, &needed))
            .collect()
    }

    fn of(rule: &Arc<Rule>, directory: &Directory, needed: &BTreeMap<&str, Arc<Json>>) -> Self {
        let mut files = vec![rule.document.source.clone()];
        files.extend(rule.library.sources().cloned());

        let mut definitions: Vec<(&Json, &Arc<Source>)> = Vec::new();
        for other in &directory.rules {
            let is_named = rule
                .kinds()
                .any(|kind| kind.is(other.parent.group(), &other.parent.kind));
            if is_named && let Some(crd) = &other.crd {
                definitions.push((crd, &other.document.source));
            }
        }
        for document in directory.crds.iter().filter(|document| goes_with(document, rule)) {
            definitions.push((&document.value, &document.source));
        }
        let mut crds = BTreeMap::new();
        for (definition, file) in definitions {
            if let Some((name, crd)) = needed.get_key_value(Crd::new(definition).name()) {
                crds.insert((*name).to_owned(), crd.clone());
                files.push(file.clone());
            }
        }

        let mut sources = files.clone();
        sources.extend(rule.charts().map(|chart| chart.source.clone()));
        for (parent, file) in &directory.rule_files {
            if rule.kinds().any(|kind| kind.is(parent.group(), &parent.kind)) {
                sources.push(file.clone());
            }
        }
        sources.sort_by(|one, other| one.name.cmp(&other.name));
        sources.dedup_by(|one, other| one.name == other.name);
        files.extend(directory.values.iter().cloned());

        let settings = directory.settings.iter().filter(|setting| setting.rule == *rule.name);
        let settings = settings.map(|setting| setting.name.clone()).collect();
        Self {
            rule: rule.clone(),
            crds,
            settings,
            files,
            sources,
        }
    }

    /// Whether running one in place of the other would change nothing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.rule.revision == other.rule.revision && self.crds == other.crds
    }
}

#[cfg(test)]
pub mod testing {
    use std::fs;

    use super::*;
    use crate::directory::Loader;

    /// The revisions in a directory of these files, of which `values.yaml` is a values file.
    pub fn load(files: &[(&str, &str)]) -> Vec<Revision> {
        let root = tempfile::tempdir().unwrap();
        let mut values_files = Vec::new();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            if *name == "values.yaml" {
                values_files.push(path);
            }
        }
        let loader = Loader {
            root: root.path().to_owned(),
            only: Vec::new(),
            settings: Vec::new(),
            values_files,
            generators: Default::default(),
        };
        let Ok(mut directory) = loader.load() else {
            return Vec::new();
        };
        // The same name wherever the directory is.
        directory.values = directory
            .values
            .iter()
            .map(|file| Source::new("values.yaml", &*file.text))
            .collect();
        Revision::all(&directory)
    }

    pub fn rule(name: &str, body: &str) -> String {
        let parent = "{apiVersion: test.example/v1, kind: Widget}";
        format!("apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: {name}}}\nparent: {parent}\n{body}\n")
    }
}
