//! Everything that can be known wrong with a rules directory without a cluster.
//!
//! An error is something that no cluster would put right. A warning may be as its author means it.

mod against;
mod charts;
mod fights;
mod foreign;
mod habits;
mod keys;
mod lists;
mod losses;
mod nesting;
mod renders;
mod schemas;
#[cfg(test)]
mod tests;
pub mod unknown;

use std::collections::{BTreeSet, HashSet};

use self::{schemas::Schemas, unknown::Allowed};
use crate::{
    diagnostic::{self, Diagnostic},
    directory::{Directory, Loader},
    object::{Kind, json},
    rule::Rule,
};

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    /// What may be right in a real cluster.
    pub warnings: Vec<Diagnostic>,
    /// The kinds that have no schema here.
    pub unchecked: BTreeSet<Kind>,
}

impl Findings {
    /// Adds what `directory` breaks of the `earlier` rules, which `earlier_loader` has loaded.
    pub fn against(mut self, directory: &Directory, earlier_loader: &Loader, earlier: &Directory) -> Self {
        against::check(directory, earlier_loader, earlier, &mut self);
        diagnostic::sort(&mut self.errors);
        diagnostic::sort(&mut self.warnings);
        self
    }
}

pub fn run(loader: &Loader, directory: &Directory) -> Findings {
    run_allowing(loader, directory, Allowed::default())
}

pub fn run_allowing(loader: &Loader, directory: &Directory, allowed: Allowed<'_>) -> Findings {
    let mut findings = Findings::default();
    findings.errors.extend(directory.errors().cloned());
    findings.errors.extend(directory.schemas.errors.iter().cloned());
    findings.warnings.extend(foreign::warnings(directory));
    for crd in &directory.crds {
        findings.warnings.extend(keys::in_document(crd));
    }

    let mut objects = Vec::new();
    for folder in ["install", "examples"] {
        let (read, errors) = loader.objects(folder, &directory.rules);
        objects.extend(read);
        findings.errors.extend(errors);
    }

    let mut schemas = Schemas::new(directory, allowed);
    for object in &objects {
        let kind = Kind::new(
            json::text(&object.value["apiVersion"]),
            json::text(&object.value["kind"]),
        );
        schemas.check_kind(&kind, &object.place(&["kind"]), &mut findings);
        findings.warnings.extend(keys::in_document(object));
    }
    for rule in directory
        .drafts
        .iter()
        .chain(directory.rules.iter().map(|rule| &**rule))
    {
        schemas.check_rule(rule, &mut findings);
        charts::check(rule, &mut findings);
        findings.warnings.extend(foreign_syntax(rule));
        findings.warnings.extend(keys::in_document(&rule.document));
        findings.warnings.extend(habits::warnings(rule));
        findings.warnings.extend(losses::warnings(rule));
    }
    findings.warnings.extend(nesting::warnings(&directory.rules));
    renders::check(directory, &objects, &mut schemas, &mut findings);

    if directory.rules.is_empty() && findings.errors.is_empty() {
        findings
            .errors
            .push(Diagnostic::new("rules/ holds no rule").help("start one with `operule init`"));
    }
    Findings {
        errors: in_order(findings.errors),
        warnings: in_order(findings.warnings),
        ..findings
    }
}

/// kro's `${schema.spec.field}`, once for each file that has it.
fn foreign_syntax(rule: &Rule) -> impl Iterator<Item = Diagnostic> {
    let sources = rule.library.template_sources().chain([&rule.document.source]);
    sources.filter_map(|source| {
        let at = source.text.find("${schema.")?;
        let warning = source
            .place(at..at + "${schema".len())
            .error("`${...}` is plain text here");
        Some(warning.help("write {{ spec.field }}"))
    })
}

/// By place, with a fault that several parents show only once.
fn in_order(mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostic::sort(&mut findings);
    let mut seen = HashSet::new();
    findings.retain(|finding| match &finding.place {
        Some(place) => seen.insert((place.source.name.clone(), place.range.clone(), finding.cause.clone())),
        None => true,
    });
    findings
}
