//! Finds what would let a scenario pass without showing anything.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::{
    Rules, Scenario,
    expect::parse_write,
    format::{NONE, Step, entries, items},
    matching,
};
use crate::{
    diagnostic::Diagnostic,
    object::{Kind, Object, crd, duration, json},
    schema,
    yaml::Document,
};

pub(super) fn mistakes(step: &Step, document: &Document) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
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
fn unasked_kinds(scenario: &Scenario, versions: &[&Rules], at: usize, step: &Step) -> Vec<Diagnostic> {
    let rules = versions.iter().flat_map(|it| &it.directory.rules);
    let asked = rules.flat_map(|rule| rule.library.served_kinds().keys());
    let asked: BTreeSet<String> = asked.map(Kind::to_string).collect();
    let mut errors = Vec::new();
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
pub(super) fn unknown_kinds(scenario: &Scenario) -> Vec<Diagnostic> {
    let kind_of = |document: &Document| Object::new(document.value.clone()).kind();
    let later = scenario.steps.iter().filter_map(|step| step.restarted.as_ref());
    let versions: Vec<&Rules> = later.chain([&scenario.rules]).collect();
    let mut kinds: BTreeSet<Kind> = versions.iter().flat_map(|it| &it.installed).map(kind_of).collect();
    kinds.insert(Kind::new("v1", "Namespace"));
    for rule in versions.iter().flat_map(|it| &it.directory.rules) {
        let inputs = rule.inputs.iter().filter_map(|input| input.kind());
        kinds.extend(inputs.chain(rule.child_kinds()).chain([&rule.parent]).cloned());
    }
    let mut errors = Vec::new();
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
