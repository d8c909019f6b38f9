//! Reads the scenarios of a directory, and refuses those that could pass without showing anything.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use serde_json::Value as Json;

use super::{
    LoadedStep, Rules, Scenario,
    expect::parse_write,
    format::{self, NONE, Step, entries, items},
    matching,
};
use crate::{
    diagnostic::{Diagnostic, Source},
    directory::{self, Directory, Loader, bundle_of, files},
    object::{Kind, Object, crd, duration, json},
    rule::{Setting, shape},
    schema,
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

fn mistakes(step: &Step, document: &Document) -> Errors {
    let mut errors = Errors::new();
    let mut report = |path: &[&str], message: String, help: &str| {
        errors.push(document.key_place(path).error(message).help(help));
    };
    let is_blank = |value: &Json| json::is_empty(value) || value == "";
    if is_blank(&document.value) {
        report(
            &[],
            "this step is empty".to_owned(),
            "give it an action or an expectation",
        );
    }
    for (field, value) in json::entries(&document.value) {
        let help = match field.as_str() {
            "writes" | "problem" => "give it a value; `none` expects that there is none",
            "expect" => "name some fields, or use `present`",
            _ => "fill it in, or remove it",
        };
        if is_blank(value) {
            report(&[field], format!("`{field}` is empty"), help);
        } else if ["patch", "status", "expect", "children", "problem"].contains(&field.as_str()) {
            for (object, _) in json::entries(value).filter(|(_, value)| is_blank(value)) {
                report(&[field, object], format!("`{field}` says nothing about {object}"), help);
            }
        }
    }
    for (object, fields) in entries(&step.expect) {
        if let Err(cause) = matching::check(&fields.clone().into()) {
            report(&["expect", object.as_str()], cause, matching::HELP);
        }
    }
    let writes: Vec<&String> = items(&step.writes).collect();
    for write in writes
        .iter()
        .filter(|write| writes != [NONE] && parse_write(write).is_none())
    {
        let help = "write `none` alone, or create, update, status or delete and then Kind/name";
        report(&["writes"], format!("`{write}` is not a write"), help);
    }
    if let Some(Err(cause)) = step.advance.as_deref().map(duration::parse) {
        report(&["advance"], cause, "give a number and its unit");
    }
    if step
        .restart
        .as_ref()
        .is_some_and(|restart| *restart != true && !restart.is_object())
    {
        report(
            &["restart"],
            "`restart` is neither true nor a map".to_owned(),
            "write true, or `RULE: {NAME: VALUE}`",
        );
    }
    if step.refused.is_some() && step.use_rules.is_some() && step.sends_objects() {
        report(
            &["refused"],
            "it is not clear whether the rules or an object is to be refused".to_owned(),
            "give `useRules` a step of its own",
        );
    }
    if step.refused.is_some() && !step.sends() {
        report(
            &["refused"],
            "this step sends nothing".to_owned(),
            "put `refused` in the step that is to be refused",
        );
    }
    errors
}

/// An answer for a misspelt kind would change nothing.
fn unasked_kinds(scenario: &Scenario, versions: &[&Rules], at: usize, step: &Step) -> Errors {
    let rules = versions.iter().flat_map(|it| &it.directory.rules);
    let asked = rules.flat_map(|rule| rule.library.served_kinds().keys());
    let asked: BTreeSet<String> = asked.map(Kind::to_string).collect();
    let mut errors = Errors::new();
    for (kind, _) in entries(&step.served).filter(|(kind, _)| !asked.contains(*kind)) {
        let place = scenario.place(at, &["served", kind]);
        errors.push(
            place
                .error(format!("no rule asks whether `{kind}` is served"))
                .suggest(kind, &asked),
        );
    }
    errors
}

/// An object of a misspelt kind would always be absent, and no rule would ever write for it.
fn unknown_kinds(scenario: &Scenario) -> Errors {
    let kind_of = |document: &Document| Object::new(document.value.clone()).kind();
    let later = scenario.steps.iter().filter_map(|step| step.restarted.as_ref());
    let versions: Vec<&Rules> = later.chain([&scenario.rules]).collect();
    let mut kinds: BTreeSet<Kind> = versions.iter().flat_map(|it| &it.installed).map(kind_of).collect();
    kinds.insert(Kind::new("v1", "Namespace"));
    for rule in versions.iter().flat_map(|it| &it.directory.rules) {
        let inputs = rule.inputs.iter().filter_map(|input| input.kind());
        kinds.extend(inputs.chain(rule.child_kinds()).chain([&rule.parent]).cloned());
    }
    let mut errors = Errors::new();
    for document in scenario.steps.iter().flat_map(|step| &step.objects) {
        let kind = kind_of(document);
        let is_defined = schema::builtin(&kind.api_version, &kind.kind).is_some()
            || kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
            || crd::find(versions.iter().flat_map(|it| it.directory.known_crds()), &kind).is_some();
        if !is_defined && !kinds.contains(&kind) {
            let error = document
                .place(&["kind"])
                .error(format!("neither Kubernetes nor the rules have `{kind}`"));
            errors.push(error.suggest(&kind.to_string(), kinds.iter().map(Kind::to_string)));
        }
        kinds.insert(kind);
    }
    for (at, step) in scenario.steps.iter().enumerate() {
        errors.extend(unasked_kinds(scenario, &versions, at, &step.written));
        for (field, object) in step.written.references() {
            if !kinds.iter().any(|kind| object.is_of(kind.group(), &kind.kind)) {
                let message = format!("neither the rules nor this scenario have the kind `{}`", object.kind());
                let error = scenario.place(at, &[field, object.as_str()]).error(message);
                errors.push(error.suggest(object.kind(), kinds.iter().map(|kind| &kind.kind)));
            }
        }
    }
    errors
}
