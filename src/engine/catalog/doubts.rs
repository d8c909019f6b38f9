//! Finds the rules of which a load cannot say what they now are, even though some of them compiled.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::RuleSet;
use crate::{
    diagnostic::{Diagnostic, Source},
    directory::{Broken, Directory, bundle_of},
    engine::revision::Revision,
    object::{Kind, crd},
    rule::{Rule, Setting},
    schema, yaml,
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("{0} does not load")]
    RuleFile(String),
    #[error("{0} does not load, and may hold the schema of one of its kinds")]
    SchemaFile(String),
    #[error("the setting `{rule}.{name}` names no rule, and may be meant for this one")]
    Setting { rule: String, name: String },
}

#[derive(Default)]
pub struct Doubts {
    by_rule: BTreeMap<Arc<str>, Doubt>,
    broken_files: BTreeSet<String>,
}

/// Whether a setting names a rule that has never been here. It could be meant for any, so nothing may change. The
/// settings that a removed rule left behind are only reported.
pub fn has_misspelt_setting(directory: &Directory, before: &RuleSet) -> bool {
    let is_unheard_of = |setting: &Setting| {
        !before.offers.contains_key(&*setting.rule) && !before.removals.contains_key(&*setting.rule)
    };
    !directory.strays.is_empty() && directory.stray_settings().any(is_unheard_of)
}

/// A values file may be empty from the start. One that becomes so is more likely cut short than meant.
pub fn check_values(directory: &Directory, before: &RuleSet) -> Result<(), Diagnostic> {
    let is_empty = |file: &Arc<Source>| yaml::documents(file).is_ok_and(|documents| documents.is_empty());
    for file in directory.values.iter().filter(|file| is_empty(file)) {
        let mut earlier = before.offers.values().flat_map(|offer| &offer.revision.files);
        if earlier.any(|earlier| earlier.name == file.name && !is_empty(earlier)) {
            let error = file
                .place(0..0)
                .error(format!("{} holds no values any more", file.name));
            return Err(error.help("to leave every parameter at its default, write `{}`"));
        }
    }
    Ok(())
}

impl Doubts {
    pub fn about(&self, rule: &str) -> Option<&Doubt> {
        self.by_rule.get(rule)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Doubt)> {
        self.by_rule.iter()
    }

    /// `before` and `earlier` are the results of the load before this one.
    pub fn find(directory: &Directory, revisions: &[Revision], before: &RuleSet, earlier: &Self) -> Self {
        let mut by_rule = BTreeMap::new();
        let mut broken_rules = Vec::new();
        for rule in &before.rules {
            let has_loaded = directory.rules.iter().any(|loaded| loaded.name == rule.name);
            if !has_loaded && let Some(broken) = earlier.file_that_hides(rule, directory, before) {
                by_rule.insert(rule.name.clone(), Doubt::RuleFile(broken.file.clone()));
                broken_rules.push(&**rule);
            }
        }
        for revision in revisions {
            if let Some(file) = missing_schema_file(revision, directory, &broken_rules) {
                by_rule.insert(revision.rule.name.clone(), Doubt::SchemaFile(file.to_owned()));
            }
            if let Some(setting) = directory
                .stray_settings()
                .find(|setting| may_be_for(setting, revision, before))
            {
                let doubt = Doubt::Setting {
                    rule: setting.rule.clone(),
                    name: setting.name.clone(),
                };
                by_rule.insert(revision.rule.name.clone(), doubt.clone());
                // If the rule was renamed and its settings were not, it goes on under its old name.
                by_rule.entry(setting.rule.as_str().into()).or_insert(doubt);
            }
        }
        Self {
            by_rule,
            broken_files: directory.broken.iter().map(|broken| broken.file.clone()).collect(),
        }
    }

    /// The broken file that is taken to hold a rule which did not load.
    fn file_that_hides<'d>(&self, rule: &Rule, directory: &'d Directory, before: &RuleSet) -> Option<&'d Broken> {
        // A file that broke just as the rule vanished may be that rule under another name.
        let may_be_renamed = |broken: &Broken| {
            let is_another_rule = before.rules.iter().any(|other| broken.holds(&other.name, other.file()));
            let has_just_broken = !self.broken_files.contains(&broken.file);
            let hid_it_before = matches!(self.about(&rule.name), Some(Doubt::RuleFile(file)) if *file == broken.file);
            broken.is_in("rules") && !is_another_rule && (has_just_broken || hid_it_before)
        };
        directory
            .broken
            .iter()
            .find(|broken| broken.holds(&rule.name, rule.file()) || may_be_renamed(broken))
    }
}

/// A file that did not load, and that may define a CRD which goes with the rule.
fn missing_schema_file<'a>(
    revision: &Revision,
    directory: &'a Directory,
    broken_rules: &[&'a Rule],
) -> Option<&'a str> {
    let rule = &revision.rule;
    if let Some(file) = directory.renames.unread_file_for(rule) {
        return Some(file);
    }
    let is_undefined = |kind: &&Kind| {
        let crds = revision.crds.values().map(|crd| &**crd);
        !schema::is_builtin_group(kind.group()) && crd::schema(crds, kind).is_none()
    };
    let undefined: Vec<&Kind> = rule.kinds().filter(is_undefined).collect();
    for broken in directory.broken.iter().chain(&directory.unfinished) {
        let is_of_bundle = bundle_of(&broken.file) == bundle_of(rule.file());
        let is_read = revision.files.iter().any(|file| file.name == broken.file);
        if broken.is_in("crds") && (is_of_bundle || is_read || !undefined.is_empty()) {
            return Some(&broken.file);
        }
    }
    let defines_one = |other: &&&Rule| {
        other.crd.is_some()
            && undefined
                .iter()
                .any(|kind| kind.is(other.parent.group(), &other.parent.kind))
    };
    broken_rules.iter().find(defines_one).map(|other| other.file())
}

/// Whether the rule has a parameter of the setting's name that is left at its default, and was not so before.
fn may_be_for(setting: &Setting, revision: &Revision, before: &RuleSet) -> bool {
    let is_default = |revision: &Revision| {
        revision.rule.params.get(&setting.name).is_some() && !revision.settings.contains(&setting.name)
    };
    let earlier = before.offers.get(&revision.rule.name);
    is_default(revision) && earlier.is_none_or(|earlier| earlier.revision.settings.contains(&setting.name))
}
