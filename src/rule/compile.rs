//! From a rule's document to a [`Rule`], with all its faults found at once.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Case, Check, Reads, Rule, Setting, format, names, neighbours, params, shape};
use crate::{
    diagnostic::{self, Diagnostic, Source},
    hooks::Generators,
    object::{
        Kind, crd, json,
        selector::{self, Selector},
    },
    schema::{History, ShortDefinition, ShortSchema},
    template::{self, Lets, Library, PieceId, ValueTemplate},
    yaml::Document,
};

/// What a rule is compiled against.
pub struct Context<'a> {
    /// Reads a file of `templates/`.
    pub templates: &'a dyn Fn(&str) -> Result<Arc<Source>, Diagnostic>,
    /// Gives a packed chart of `charts/`.
    pub charts: &'a dyn Fn(&str) -> Result<Arc<Source>, Diagnostic>,
    pub crds: &'a [Document],
    /// Every rule of the directory.
    pub rules: &'a [Document],
    /// What [`history_of`] gives for each rule of the directory.
    pub histories: &'a [(Kind, Arc<History>)],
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
        return Err(vec![
            error.help("a rule starts with `apiVersion: operule.dev/v1` and `kind: Rule`"),
        ]);
    }
    let mut compiler = Compiler {
        document,
        context,
        library: library(context.generators),
        errors: Vec::new(),
    };
    let Some(written) = shape::read::<format::Rule>(document, &format::SCHEMA, &mut compiler.errors) else {
        return Err(compiler.errors);
    };
    let finalizer = compiler.optional_value(written.finalizer.as_ref(), &["finalizer"]);
    let selector = compiler.optional_value(written.parent.selector.as_ref(), &["parent", "selector"]);
    let mut rule = compiler.rule(&written);
    rule.schemas = schemas(&rule, context.crds);
    rule.histories = histories(&rule, context.histories);
    rule.heirs = neighbours::heirs(&rule, context.rules);
    for child in &mut rule.children {
        let mut kinds = child.kinds.iter();
        child.policy.is_parent = kinds.any(|kind| neighbours::is_parent(kind, context.rules));
    }
    rule.revision = revision(&rule);

    let mut errors = compiler.errors;
    errors.extend(rule.library.errors.iter().cloned());
    errors.extend(names::check(&mut rule, finalizer.as_ref(), selector.as_ref()));
    if errors.is_empty()
        && let Some(selector) = selector
    {
        rule.selector = parent_selector(&rule, &selector).map_err(|error| vec![error])?;
    }
    if errors.is_empty()
        && let Some(finalizer) = finalizer
    {
        rule.finalizer = finalizer_name(&rule, &finalizer).map_err(|error| vec![error])?;
    }
    diagnostic::sort(&mut errors);
    errors.dedup();
    if errors.is_empty() {
        return Ok(rule);
    }
    drafts.push(rule);
    Err(errors)
}

fn library(hooks: &Generators) -> Library {
    let mut library = Library::default();
    for (name, filter) in hooks.filters() {
        library.add_filter(name, move |arguments| filter(arguments));
    }
    for (name, function) in hooks.functions() {
        library.add_function(name, move |arguments| function(arguments));
    }
    library
}

fn schemas(rule: &Rule, crds: &[Document]) -> BTreeMap<Kind, Json> {
    let mut schemas = BTreeMap::new();
    for kind in rule.kinds() {
        let crds = rule.crd.iter().chain(crds.iter().map(|crd| &crd.value));
        if !schemas.contains_key(kind)
            && let Some(schema) = crd::schema(crds, kind)
        {
            schemas.insert(kind.clone(), schema.clone());
        }
    }
    schemas
}

/// What a rule's short schema stands for, if it has one that loads.
pub fn definition_of(document: &Document) -> Option<ShortDefinition> {
    let parent = &document.value["parent"];
    let schema = ShortSchema::deserialize(parent.get("schema")?).ok()?;
    let defined = schema.define(json::text(&parent["apiVersion"]), json::text(&parent["kind"]));
    defined.ok()
}

/// The kind that a rule defines, if it has old or removed fields. Other rules must see that kind as this one does.
pub fn history_of(document: &Document) -> Option<(Kind, Arc<History>)> {
    let parent = &document.value["parent"];
    let kind = Kind::new(json::text(&parent["apiVersion"]), json::text(&parent["kind"]));
    let history = definition_of(document)?.history;
    (!history.is_empty()).then(|| (kind, Arc::new(history)))
}

/// All versions of a kind share one schema, and so one history.
fn histories(rule: &Rule, known: &[(Kind, Arc<History>)]) -> BTreeMap<Kind, Arc<History>> {
    let of_kind = |kind: &Kind| {
        let (_, history) = known
            .iter()
            .find(|(defined, _)| kind.is(defined.group(), &defined.kind))?;
        Some((kind.clone(), history.clone()))
    };
    rule.kinds().filter_map(of_kind).collect()
}

fn revision(rule: &Rule) -> String {
    // The document's value has its keys sorted, so it does not show the order of the children.
    let order: Vec<&String> = rule.children.iter().map(|child| &child.id).collect();
    let templates: BTreeMap<_, _> = rule
        .library
        .sources()
        .map(|source| (&source.name, &source.text))
        .collect();
    // The fields that Kubernetes adds to an embedded type are no change of the rule.
    let schemas: Vec<Json> = rule.schemas.values().map(crate::schema::at_baseline).collect();
    let mut content = serde_json::json!([rule.document.value, order, templates, *rule.params, schemas]);
    if let Json::Array(parts) = &mut content {
        for history in rule.histories.values() {
            let mut part = serde_json::json!(**history);
            part["current"] = crate::schema::at_baseline(&history.current);
            parts.push(part);
        }
        parts.extend(rule.charts().map(|chart| chart.version().into()));
    }
    json::sha256(content.to_string().as_bytes())[..12].to_owned()
}

/// Of a template that reads only the parameters.
fn value_at_load(rule: &Rule, template: &ValueTemplate) -> Result<Json, Diagnostic> {
    let scope = rule.scope_of_params();
    let value = template.json(&scope).map_err(template::Error::into_diagnostic)?;
    Ok(value.unwrap_or_default())
}

fn parent_selector(rule: &Rule, template: &ValueTemplate) -> Result<Selector, Diagnostic> {
    let help = "write it like {app: web}, or with `matchLabels` and `matchExpressions`";
    Selector::parse_for_server(&value_at_load(rule, template)?).map_err(|cause| template.place.error(cause).help(help))
}

fn finalizer_name(rule: &Rule, template: &ValueTemplate) -> Result<Option<String>, Diagnostic> {
    match value_at_load(rule, template)? {
        Json::Null => Ok(None),
        Json::String(name) if name.is_empty() => Ok(None),
        Json::String(name) if selector::is_qualified_name(&name) && name.contains(['.', '/']) => Ok(Some(name)),
        _ => Err(template
            .place
            .error("this is not a finalizer's name")
            .help("write it like example.com/cleanup")),
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Compiler<'_> {
    pub fn error(&mut self, path: &[&str], message: impl Into<String>, help: &str) {
        self.errors
            .push(self.document.key_place(path).error(message).help(help));
    }

    pub fn expr(&mut self, expr: &format::Expr, path: &[&str]) -> PieceId {
        let text = expr.0.as_str().map_or_else(|| expr.0.to_string(), str::to_owned);
        self.library
            .add_expression(&text, self.document.place(path), self.context.templates)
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
            self.error(
                &[path, &["kind"]].concat(),
                "this is not a kind",
                "write fixed text, like Deployment",
            );
        }
        Kind::new(api_version, kind)
    }

    /// The entries of a section in file order.
    pub fn in_order<'m, T>(&self, section: &str, map: &'m IndexMap<String, T>) -> Vec<(&'m str, &'m T)> {
        let (_, written) = self.document.node.find(&[section]);
        let mut positions: HashMap<String, usize> = HashMap::new();
        for (position, (key, _)) in written.entries().into_iter().enumerate() {
            if let Some(key) = key.scalar() {
                let id = key.misread_key().unwrap_or_else(|| key.text.to_string());
                positions.entry(id).or_insert(position);
            }
        }
        let mut entries: Vec<_> = map.iter().map(|(id, entry)| (id.as_str(), entry)).collect();
        entries.sort_by_key(|(id, _)| positions.get(*id).copied());
        entries
    }

    /// The same, where the keys are names that templates use.
    pub fn by_id<'m, T>(&mut self, section: &str, map: &'m IndexMap<String, T>) -> Vec<(&'m str, &'m T)> {
        self.check_ids(section, map);
        self.in_order(section, map)
    }

    fn check_ids<T>(&mut self, section: &str, map: &IndexMap<String, T>) {
        for id in map.keys() {
            if matches!(id.as_str(), "true" | "false") {
                self.error(
                    &[section, id],
                    "YAML reads `y`, `n`, `on`, `off`, `yes` and `no` as booleans",
                    "quote the name",
                );
            } else if !is_identifier(id) {
                self.error(
                    &[section, id],
                    format!("`{id}` is not an identifier"),
                    "use letters, digits and `_`",
                );
            }
        }
    }

    /// All but what follows from the whole: its schemas, revision, selector and finalizer, and what it reads.
    fn rule(&mut self, written: &format::Rule) -> Rule {
        let name = &written.metadata.name;
        if !selector::is_qualified_name(name) || name.contains(|c: char| c.is_ascii_uppercase() || "._/".contains(c)) {
            self.error(
                &["metadata", "name"],
                "this is not a rule's name",
                "use up to 63 of a-z, 0-9 and `-`",
            );
        }
        self.check_ids("params", &written.params);
        let params = params::resolve(
            name,
            &written.params,
            self.context.settings,
            self.document,
            &mut self.errors,
        );
        let inputs = self.inputs(&written.inputs);
        Rule {
            name: name.as_str().into(),
            document: self.document.clone(),
            revision: String::new(),
            parent: self.kind(&written.parent.api_version, &written.parent.kind, &["parent"]),
            selector: Selector::default(),
            crd: self.crd(&written.parent),
            schemas: BTreeMap::new(),
            histories: BTreeMap::new(),
            lenses: BTreeMap::new(),
            heirs: Vec::new(),
            when: self.optional_expr(written.when.as_ref(), &["when"]),
            params: Arc::new(params),
            lets: Arc::new(self.lets(&written.lets)),
            validate: self.checks(&written.validate),
            children: self.children(written, &inputs),
            default_metadata: self.default_metadata(written),
            patches: self.patches(&written.patches, &inputs),
            inputs: inputs.into_values().collect(),
            status: self.status(written),
            conditions: self.conditions(&written.conditions),
            has_automatic_ready: match written.conditions.get("Ready") {
                Some(ready) => matches!(ready, format::Condition::Auto),
                None => written.parent.schema.is_some(),
            },
            delete_when: self.optional_expr(written.delete_when.as_ref(), &["deleteWhen"]),
            finalizer: None,
            rbac: json::items(&self.document.value["rbac"]).to_vec(),
            rollout: written.rollout.as_ref().map(|rollout| Arc::new(self.rollout(rollout))),
            reads: Reads::default(),
            fields_read: Vec::new(),
            // Last, because the fields above add their templates to it.
            library: Arc::new(std::mem::take(&mut self.library)),
        }
    }

    fn lets(&mut self, written: &IndexMap<String, Json>) -> Lets {
        let mut lets = Lets::new();
        for (id, value) in self.by_id("let", written) {
            lets.insert(id.to_owned(), self.value(value, &["let", id]));
        }
        self.library.declare_lets(&lets);
        lets
    }

    fn crd(&mut self, parent: &format::Parent) -> Option<Json> {
        let findings = match parent.schema.as_ref()?.define(&parent.api_version, &parent.kind) {
            Ok(definition) => return Some(definition.crd),
            Err(findings) => findings,
        };
        for finding in findings {
            let finding = finding.within(&["parent", "schema"]);
            self.errors
                .push(finding.to_diagnostic(&self.document.key_place(&finding.path)));
        }
        None
    }

    fn checks(&mut self, written: &[format::Check]) -> Vec<Check> {
        let mut checks = Vec::new();
        for (index, check) in written.iter().enumerate() {
            let index = index.to_string();
            checks.push(Check {
                each: self.optional_expr(check.each.as_ref(), &["validate", &index, "each"]),
                test: self.expr(&check.test, &["validate", &index, "test"]),
                message: self.value(&check.message, &["validate", &index, "message"]),
            });
        }
        checks
    }

    fn status(&mut self, written: &format::Rule) -> Option<ValueTemplate> {
        let status = written.status.as_ref()?;
        if status.get("conditions").is_some() && (!written.conditions.is_empty() || written.parent.schema.is_some()) {
            self.error(
                &["status", "conditions"],
                "conditions are given twice",
                "use only the rule's `conditions`",
            );
        }
        if !status.is_object() && !json::text(status).contains("{{") {
            self.error(
                &["status"],
                "`status` must be a map",
                "list the fields that this rule owns",
            );
        }
        Some(self.value(status, &["status"]))
    }

    fn conditions(&mut self, written: &IndexMap<String, format::Condition>) -> Vec<(String, Vec<Case>)> {
        let mut conditions = Vec::new();
        for (condition, cases) in self.in_order("conditions", written) {
            let format::Condition::Cases(cases) = cases else {
                if condition != "Ready" {
                    let help = "give this condition a list of cases";
                    self.error(&["conditions", condition], "only `Ready` can be `auto`", help);
                }
                continue;
            };
            let cases = cases
                .iter()
                .enumerate()
                .map(|(index, case)| self.case(condition, index, case));
            conditions.push((condition.to_owned(), cases.collect()));
        }
        conditions
    }

    fn case(&mut self, condition: &str, index: usize, case: &format::Case) -> Case {
        let index = index.to_string();
        let at = |field| ["conditions", condition, &index, field];
        let has_only_when = case.when.is_some() && case.reason.is_none() && case.message.is_none();
        if case.status.is_none() && !has_only_when {
            let path = ["conditions", condition, &index];
            self.error(&path, "the field `status` is missing", "give True, False or Unknown");
        }
        Case {
            when: self.optional_expr(case.when.as_ref(), &at("when")),
            status: self.optional_value(case.status.as_ref(), &at("status")),
            reason: self.optional_value(case.reason.as_ref(), &at("reason")),
            message: self.optional_value(case.message.as_ref(), &at("message")),
        }
    }
}
