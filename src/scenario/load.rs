//! Reads the scenarios of a directory.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use serde_json::Value as Json;

use super::{
    LoadedStep, Rules, Scenario,
    format::{self, Step},
    mistakes::{mistakes, unknown_kinds},
};
use crate::{
    diagnostic::{Diagnostic, Source},
    directory::{self, Directory, Loader, bundle_of, files},
    object::json,
    rule::{Setting, shape},
    yaml::{self, Document},
};

const FOLDER: &str = "tests/rules";

type Errors = Vec<Diagnostic>;

/// The scenarios of the rules that `loader` selects, whose file or name has one of `filters` in it, if any is given.
/// `selected` is what `loader` loads.
pub fn find(loader: &Loader, selected: &Directory, filters: &[String]) -> Result<Vec<Scenario>, Errors> {
    let bundles = bundle_names(selected);
    let is_wanted = |file: &str| files::is_data(file) && (loader.only.is_empty() || bundles.contains(folder_of(file)));
    let mut scenarios = Vec::new();
    let mut errors = Errors::new();
    for (file, source) in files::read_folder(&loader.root, Path::new(FOLDER), is_wanted) {
        let documents = match source.and_then(|source| read_documents(&source)) {
            Ok(documents) => documents,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        let mut only = Vec::new();
        if bundles.contains(folder_of(&file)) {
            only.push(folder_of(&file).to_owned());
        }
        for document in documents {
            let name = json::text(&document.value["name"]);
            let is_asked_for = filters
                .iter()
                .any(|filter| file.contains(filter) || name.contains(filter));
            if !filters.is_empty() && !is_asked_for {
                continue;
            }
            match load(
                document,
                Loader {
                    only: only.clone(),
                    ..loader.clone()
                },
            ) {
                Ok(scenario) => scenarios.push(scenario),
                Err(mut found) => {
                    // A broken rule is reported once, however many scenarios need it.
                    found.retain(|new| !errors.contains(new));
                    errors.extend(found);
                }
            }
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    if scenarios.is_empty() {
        return Err(vec![none_found(loader, filters)]);
    }
    Ok(scenarios)
}

/// The names that a folder of scenarios may have: those of the rules, broken or not, and of their bundles.
fn bundle_names(directory: &Directory) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for rule in &directory.rules {
        names.insert(&*rule.name);
        names.insert(bundle_of(rule.file()));
    }
    for broken in &directory.broken {
        names.extend(broken.rule.as_deref());
        names.insert(bundle_of(&broken.file));
    }
    names
}

fn read_documents(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let documents = yaml::documents(source)?;
    if documents.is_empty() {
        return Err(source.place(0..0).error(format!("{} holds no scenario", source.name)));
    }
    Ok(documents)
}

fn none_found(loader: &Loader, filters: &[String]) -> Diagnostic {
    if !filters.is_empty() || !loader.only.is_empty() {
        return Diagnostic::new(format!("no scenario in {FOLDER} is among those asked for"));
    }
    Diagnostic::new(format!(
        "there is no scenario in {}",
        loader.root.join(FOLDER).display()
    ))
    .help(format!(
        "write one as {FOLDER}/RULE/NAME.yaml; `operule init` in an empty folder shows how"
    ))
}

/// `a` for `tests/rules/a/b.yaml` and for `tests/rules/a.yaml`.
fn folder_of(file: &str) -> &str {
    bundle_of(file.strip_prefix("tests/").unwrap_or(file))
}

fn load(document: Document, mut loader: Loader) -> Result<Scenario, Errors> {
    let mut errors = Errors::new();
    let written = shape::read::<format::Scenario>(&document, &format::SCHEMA, &mut errors);
    let Some(written) = written else { return Err(errors) };
    if !errors.is_empty() {
        return Err(errors);
    }
    if !written.rules.is_empty() {
        loader.only = written.rules;
    }
    if written.params.is_some() {
        loader
            .settings
            .extend(Setting::read(&part(&document, &["params"])).map_err(|error| vec![error])?);
    }
    let mut versions = Versions::new(loader);
    let mut rules = None;
    let mut steps = Vec::new();
    for (at, step) in written.steps.into_iter().enumerate() {
        let here = part(&document, &["steps", &at.to_string()]);
        errors.extend(mistakes(&step, &here));
        let mut objects = Vec::new();
        match objects_of(&here, &versions.home.root) {
            Ok(found) => objects = found,
            Err(error) => errors.push(error),
        }
        if at == 0 && step.use_rules.is_none() {
            rules = Some(load_rules(&versions.running, &document)?);
        }
        let mut restarted = None;
        if step.restart.is_some() || step.use_rules.is_some() {
            let loader = versions.follow(&step, &here).map_err(|error| vec![error])?;
            restarted = Some(load_rules(&loader, &document)?);
            // A scenario that opens with `useRules` never has the directory's own CRDs to go back from.
            if rules.is_none() {
                rules = Some(load_rules(&loader, &document)?);
            }
        }
        steps.push(LoadedStep {
            written: step,
            objects,
            restarted,
        });
    }
    let rules = match rules {
        Some(rules) => rules,
        None => load_rules(&versions.home, &document)?,
    };
    let steps_error = |message: &str| document.key_place(&["steps"]).error(message);
    if !steps.iter().any(|step| step.written.expects()) {
        errors.push(steps_error("this scenario expects nothing").help("add `expect`, `absent` or `writes` to a step"));
    } else if steps.first().is_some_and(|step| !step.written.acts()) {
        errors.push(steps_error("the first step has no action, so there is nothing to expect").help("add `apply`"));
    }
    let scenario = Scenario {
        name: written.name,
        is_sandbox_only: written.sandbox_only,
        rules,
        document,
        steps,
    };
    if errors.is_empty() {
        errors = unknown_kinds(&scenario);
    }
    if errors.is_empty() { Ok(scenario) } else { Err(errors) }
}

/// Which rules run, and with which parameters, from step to step.
struct Versions {
    /// Of the scenario's own directory, with every parameter that was given so far.
    home: Loader,
    running: Loader,
}

impl Versions {
    fn new(home: Loader) -> Self {
        Self {
            running: home.clone(),
            home,
        }
    }

    /// The loader of the rules that a step with `useRules` or `restart` starts.
    fn follow(&mut self, step: &Step, document: &Document) -> Result<Loader, Diagnostic> {
        let mut next = self.running.clone();
        if let Some(path) = &step.use_rules {
            let found = self.home.for_version_at(self.home.root.join(path));
            next = found.map_err(|error| Diagnostic {
                place: Some(document.place(&["useRules"])),
                ..error.help("give the path of a folder that holds rules/, from this rules directory, or `.`")
            })?;
        }
        if step.restart.as_ref().is_some_and(Json::is_object) {
            let settings = Setting::read(&part(document, &["restart"]))?;
            self.home.settings.extend(settings.iter().cloned());
            next.settings.extend(settings);
        }
        if step.use_rules.is_none() || step.refused.is_none() {
            self.running = next.clone();
        }
        Ok(next)
    }
}

fn load_rules(loader: &Loader, scenario: &Document) -> Result<Rules, Errors> {
    let directory = loader.load().map_err(|error| vec![error])?;
    let place = |error: &Diagnostic| error.place.clone().or_else(|| Some(scenario.place(&["rules"])));
    let strays = directory.strays.iter().map(|error| Diagnostic {
        place: place(error),
        ..error.clone()
    });
    let errors: Errors = strays
        .chain(directory.errors().chain(&directory.schemas.errors).cloned())
        .collect();
    if !errors.is_empty() {
        return Err(errors);
    }
    let (installed, errors) = loader.objects("install", &directory.rules);
    if !errors.is_empty() {
        return Err(errors);
    }
    Ok(Rules {
        loader: loader.clone(),
        directory,
        installed,
    })
}

/// What stands at `path`, as a document of its own.
fn part(document: &Document, path: &[&str]) -> Document {
    let value = document
        .value
        .pointer(&format!("/{}", path.join("/")))
        .cloned()
        .unwrap_or_default();
    Document {
        source: document.source.clone(),
        node: document.node.find(path).1.clone(),
        value,
    }
}

fn objects_of(step: &Document, root: &Path) -> Result<Vec<Document>, Diagnostic> {
    let given = match &step.value["apply"] {
        Json::Null => Vec::new(),
        Json::Array(list) => (0..list.len())
            .map(|at| part(step, &["apply", &at.to_string()]))
            .collect(),
        _ => vec![part(step, &["apply"])],
    };
    let mut objects = Vec::new();
    for item in given {
        let Some(path) = item.value.as_str() else {
            directory::check_identity(&item)?;
            objects.push(item);
            continue;
        };
        let sources = files::read_folder(root, Path::new(path), files::is_data).into_values();
        let found = sources
            .map(|source| directory::read_objects(&source?))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        if found.is_empty() {
            let error = item.place::<&str>(&[]).error(format!("there is no object in `{path}`"));
            return Err(error.help("give a path from the folder that holds rules/, such as examples/NAME/a.yaml"));
        }
        objects.extend(found);
    }
    Ok(objects)
}
