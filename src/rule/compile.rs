//! From a rule's document to a [`Rule`], with all its faults found at once.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{Case, Check, Input, InputSource, Patch, Reads, Rule, Setting, format, names, params, shape};
use crate::{
    diagnostic::{Diagnostic, Source},
    hooks::Generators,
    object::{Kind, crd, duration, json, selector},
    template::{Library, Mode, PieceId, Scope, ValueTemplate, from_shared},
    yaml::Document,
};

/// What a rule is compiled against.
pub struct Context<'a> {
    /// Reads a file of `templates/`.
    pub templates: &'a dyn Fn(&str) -> Result<Arc<Source>, Diagnostic>,
    pub crds: &'a [Document],
    pub settings: &'a [Setting],
    pub generators: &'a Generators,
}

pub(super) struct Compiler<'a> {
    pub document: &'a Document,
    pub context: &'a Context<'a>,
    pub library: Library,
    pub errors: Vec<Diagnostic>,
}

/// A rule that has faults but could be read goes to `drafts`, where it can be checked further but must not run.
pub fn compile(document: &Document, context: &Context<'_>, drafts: &mut Vec<Rule>) -> Result<Rule, Vec<Diagnostic>> {
    if document.value["kind"] != "Rule" || document.value["apiVersion"] != "operule.dev/v1" {
        let error = document.place(&["kind"]).error("this is not a rule");
        return Err(vec![error.help("a rule starts with `apiVersion: operule.dev/v1` and `kind: Rule`")]);
    }
    let mut compiler = Compiler { document, context, library: Library::default(), errors: Vec::new() };
    let Some(written) = shape::read(document, &format::SCHEMA, &mut compiler.errors) else {
        return Err(compiler.errors);
    };
    let (mut rule, finalizer) = compiler.rule(&written);
    let mut errors = compiler.errors;
    errors.extend(rule.library.errors.iter().cloned());
    errors.extend(names::check(&mut rule, finalizer.as_ref(), context.crds));
    if let Some(finalizer) = finalizer.filter(|_| errors.is_empty()) {
        rule.finalizer = finalizer_name(&rule, &finalizer).map_err(|error| vec![error])?;
    }
    errors.sort_by_key(|error| error.place.as_ref().map(|place| (place.source.name.clone(), place.range.start)));
    errors.dedup();
    if errors.is_empty() {
        return Ok(rule);
    }
    drafts.push(rule);
    Err(errors)
}

fn finalizer_name(rule: &Rule, template: &ValueTemplate) -> Result<Option<String>, Diagnostic> {
    let scope = Scope::new(rule.library.clone(), rule.lets.clone(), jiff::Timestamp::UNIX_EPOCH);
    scope.set("params", from_shared(rule.params.clone()));
    match template.json(&scope).map_err(crate::template::Error::into_diagnostic)?.unwrap_or_default() {
        Json::Null => Ok(None),
        Json::String(name) if name.is_empty() => Ok(None),
        Json::String(name) if selector::is_qualified_name(&name) && name.contains(['.', '/']) => Ok(Some(name)),
        _ => Err(template.place.error("this is not a finalizer's name").help("write it like example.com/cleanup")),
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Compiler<'_> {
    pub fn error(&mut self, path: &[&str], message: impl Into<String>, help: &str) {
        self.errors.push(self.document.key_place(path).error(message).help(help));
    }

    pub fn expr(&mut self, expr: &format::Expr, path: &[&str]) -> PieceId {
        let text = expr.0.as_str().map_or_else(|| expr.0.to_string(), str::to_owned);
        self.library.add_expression(&text, self.document.place(path), self.context.templates)
    }

    pub fn optional_expr(&mut self, expr: Option<&format::Expr>, path: &[&str]) -> Option<PieceId> {
        expr.map(|expr| self.expr(expr, path))
    }

    pub fn value(&mut self, value: &Json, path: &[&str]) -> ValueTemplate {
        let path: Vec<String> = path.iter().map(|step| (*step).to_owned()).collect();
        ValueTemplate::compile(value, self.document, &path, &mut self.library, self.context.templates)
    }

    pub fn optional_value(&mut self, value: Option<&Json>, path: &[&str]) -> Option<ValueTemplate> {
        value.map(|value| self.value(value, path))
    }

    pub fn kind(&mut self, api_version: &str, kind: &str, path: &[&str]) -> Kind {
        let is_word = |text: &str, extra: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        if !api_version.splitn(2, '/').all(|part| is_word(part, ".-")) {
            self.error(
                &[path, &["apiVersion"]].concat(),
                "this is not an API version",
                "write fixed text, like apps/v1",
            );
        }
        if !is_word(kind, "-") {
            self.error(&[path, &["kind"]].concat(), "this is not a kind", "write fixed text, like Deployment");
        }
        Kind::new(api_version, kind)
    }

    /// The entries of a section in file order.
    fn in_order<'m, T>(&self, section: &str, map: &'m IndexMap<String, T>) -> Vec<(&'m str, &'m T)> {
        let written = self.document.node.find(&[section]).1.entries();
        let position = |id: &str| written.iter().position(|(key, _)| key.scalar().is_some_and(|key| &*key.text == id));
        let mut entries: Vec<_> = map.iter().map(|(id, entry)| (id.as_str(), entry)).collect();
        entries.sort_by_cached_key(|(id, _)| position(id));
        entries
    }

    /// The same, where the keys are names that templates use.
    pub fn by_id<'m, T>(&mut self, section: &str, map: &'m IndexMap<String, T>) -> Vec<(&'m str, &'m T)> {
        for id in map.keys() {
            if matches!(id.as_str(), "true" | "false") {
                self.error(
                    &[section, id],
                    "YAML reads `y`, `n`, `on`, `off`, `yes` and `no` as booleans",
                    "quote the name",
                );
            } else if !is_identifier(id) {
                self.error(&[section, id], format!("`{id}` is not an identifier"), "use letters, digits and `_`");
            }
        }
        self.in_order(section, map)
    }

    fn rule(&mut self, written: &format::Rule) -> (Rule, Option<ValueTemplate>) {
        let name = &written.metadata.name;
        if !selector::is_qualified_name(name) || name.contains(|c: char| c.is_ascii_uppercase() || "._/".contains(c)) {
            self.error(&["metadata", "name"], "this is not a rule's name", "use up to 63 of a-z, 0-9 and `-`");
        }
        self.by_id("params", &written.params);
        let params = params::resolve(name, &written.params, self.context.settings, self.document, &mut self.errors);
        let lets = self.by_id("let", &written.lets).into_iter();
        let lets = lets.map(|(id, value)| (id.to_owned(), self.value(value, &["let", id]))).collect();
        self.library.declare_lets(&lets);
        let inputs = self.by_id("inputs", &written.inputs).into_iter();
        let inputs: Vec<Input> = inputs.filter_map(|(id, input)| self.input(id, input)).collect();
        let patches = self.in_order("patches", &written.patches).into_iter();
        let conditions = self.in_order("conditions", &written.conditions).into_iter();
        let finalizer = self.optional_value(written.finalizer.as_ref(), &["finalizer"]);
        let mut rule = Rule {
            name: name.as_str().into(),
            document: self.document.clone(),
            revision: String::new(),
            parent: self.kind(&written.parent.api_version, &written.parent.kind, &["parent"]),
            crd: self.crd(&written.parent),
            schemas: BTreeMap::new(),
            when: self.optional_expr(written.when.as_ref(), &["when"]),
            params: Arc::new(params),
            lets: Arc::new(lets),
            validate: written.validate.iter().enumerate().map(|(at, check)| self.check(at, check)).collect(),
            children: self.children(&written.children, &inputs),
            patches: patches.map(|(id, patch)| self.patch(id, patch, &inputs)).collect(),
            inputs,
            status: self.status(written),
            conditions: conditions.map(|(kind, cases)| (kind.to_owned(), self.cases(kind, cases))).collect(),
            delete_when: self.optional_expr(written.delete_when.as_ref(), &["deleteWhen"]),
            finalizer: None,
            rbac: json::items(&self.document.value["rbac"]).to_vec(),
            reads: Reads::default(),
            fields_read: Vec::new(),
            library: Arc::new(std::mem::take(&mut self.library)),
        };
        let crds = || rule.crd.iter().chain(self.context.crds.iter().map(|crd| &crd.value));
        let schemas = rule.kinds().filter_map(|kind| Some((kind.clone(), crd::schema(crds(), kind)?.clone())));
        rule.schemas = schemas.collect();
        let schemas: Vec<&Json> = rule.schemas.values().collect();
        let order: Vec<&String> = rule.children.iter().map(|child| &child.id).collect();
        let templates: BTreeMap<_, _> = rule.library.sources().map(|source| (&source.name, &source.text)).collect();
        let content = serde_json::json!([self.document.value, order, templates, *rule.params, schemas]);
        rule.revision = json::sha256(content.to_string().as_bytes())[..12].to_owned();
        (rule, finalizer)
    }

    fn crd(&mut self, parent: &format::Parent) -> Option<Json> {
        let findings = match parent.schema.as_ref()?.crd(&parent.api_version, &parent.kind) {
            Ok(crd) => return Some(crd),
            Err(findings) => findings,
        };
        for finding in findings {
            let path = [&["parent".to_owned(), "schema".to_owned()], finding.path.as_slice()].concat();
            self.errors
                .push(Diagnostic { help: finding.help, ..self.document.key_place(&path).error(finding.message) });
        }
        None
    }

    fn check(&mut self, at: usize, check: &format::Check) -> Check {
        let at = at.to_string();
        Check {
            test: self.expr(&check.test, &["validate", &at, "test"]),
            message: self.value(&check.message, &["validate", &at, "message"]),
        }
    }

    fn input(&mut self, id: &str, input: &format::Input) -> Option<Input> {
        let mut value = |value: &Option<Json>, field| self.optional_value(value.as_ref(), &["inputs", id, field]);
        let (name, selector) = (value(&input.name, "name"), value(&input.selector, "selector"));
        let namespace = value(&input.namespace, "namespace");
        let (every, timeout) = (value(&input.every, "every"), value(&input.timeout, "timeout"));
        for time in every.iter().chain(&timeout) {
            let cause = time.literal().and_then(|literal| duration::parse(json::text(literal)).err());
            self.errors.extend(cause.map(|cause| time.place.error(cause)));
        }
        let kind = input.api_version.as_ref().zip(input.kind.as_ref());
        let kind = kind.map(|(api_version, kind)| self.kind(api_version, kind, &["inputs", id]));
        let has_times = every.is_some() || timeout.is_some();
        let source = match (&input.http, kind, name, selector) {
            (None, Some(kind), Some(name), None) if !has_times => InputSource::Object { kind, name, namespace },
            (None, Some(kind), None, Some(selector)) if !has_times => {
                InputSource::List { kind, fixed_labels: fixed_labels(&selector), selector, namespace }
            }
            (Some(url), None, None, None) if namespace.is_none() => {
                let place = self.document.place(&["inputs", id, "http"]);
                InputSource::Http {
                    url: self.library.add(url, place, Mode::Url, self.context.templates),
                    every,
                    timeout,
                }
            }
            _ => {
                let forms = "give {apiVersion, kind, name}, {apiVersion, kind, selector} or {http, every, timeout}";
                self.error(&["inputs", id], format!("the input `{id}` has none of the three forms"), forms);
                return None;
            }
        };
        let when = self.optional_expr(input.when.as_ref(), &["inputs", id, "when"]);
        Some(Input { id: id.to_owned(), when, source, is_late: false })
    }

    fn patch(&mut self, id: &str, patch: &format::Patch, inputs: &[Input]) -> Patch {
        let targets = inputs.iter().map(|input| input.kind().map(|_| format!("inputs.{}", input.id)));
        let input = targets.clone().position(|target| target.as_ref() == Some(&patch.target));
        if input.is_none() && patch.target != "parent" {
            let error = self.document.place(&["patches", id, "target"]).error("this is not something to patch");
            self.errors.push(error.suggest(&patch.target, targets.flatten().chain(["parent".to_owned()])));
        }
        Patch {
            id: id.to_owned(),
            input,
            when: self.optional_expr(patch.when.as_ref(), &["patches", id, "when"]),
            merge: self.value(&patch.merge, &["patches", id, "merge"]),
        }
    }

    fn status(&mut self, written: &format::Rule) -> Option<ValueTemplate> {
        let status = written.status.as_ref()?;
        if status.get("conditions").is_some() && (!written.conditions.is_empty() || written.parent.schema.is_some()) {
            self.error(&["status", "conditions"], "conditions are given twice", "use only the rule's `conditions`");
        }
        if !status.is_object() && !json::text(status).contains("{{") {
            self.error(&["status"], "`status` must be a map", "list the fields that this rule owns");
        }
        Some(self.value(status, &["status"]))
    }

    fn cases(&mut self, kind: &str, cases: &[format::Case]) -> Vec<Case> {
        let case = |(at, case): (usize, &format::Case)| {
            let at = at.to_string();
            let path = |field| ["conditions", kind, &at, field];
            if case.status.is_none() && (case.when.is_none() || case.reason.is_some() || case.message.is_some()) {
                self.error(&["conditions", kind, &at], "the field `status` is missing", "give True, False or Unknown");
            }
            Case {
                when: self.optional_expr(case.when.as_ref(), &path("when")),
                status: self.optional_value(case.status.as_ref(), &path("status")),
                reason: self.optional_value(case.reason.as_ref(), &path("reason")),
                message: self.optional_value(case.message.as_ref(), &path("message")),
            }
        };
        cases.iter().enumerate().map(case).collect()
    }
}

fn fixed_labels(selector: &ValueTemplate) -> BTreeMap<String, String> {
    let fields = selector.fields().unwrap_or_default();
    let nested =
        fields.iter().find(|(name, _)| *name == "matchLabels").map(|(_, labels)| labels.fields().unwrap_or_default());
    let fixed = |(key, value): (&str, &ValueTemplate)| Some((key.to_owned(), json::scalar_text(value.literal()?)?));
    nested
        .unwrap_or(fields)
        .into_iter()
        .filter_map(fixed)
        .filter(|(_, value)| selector::is_label_value(value))
        .collect()
}
