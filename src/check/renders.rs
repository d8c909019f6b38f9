//! Renders the examples and some made-up parents, and looks at what comes out.

use std::collections::{HashMap, HashSet};

use serde_json::{Value as Json, json};

use super::{Findings, fights, keys, lists, schemas::Schemas};
use crate::{
    diagnostic::{Diagnostic, FailureKind, Place},
    directory::Directory,
    eval::Writing,
    object::{Key, Kind, json, path::JsonPath},
    offline::{Offline, Render, Served},
    plan::policy::Update,
    rule::{Child, Rule},
    schema::{self, Finding, FindingKind},
    template::Error,
    yaml::Document,
};

/// Shown for one object. Each takes another render to find its line.
const MAX_FINDINGS: usize = 100;
const MADE_UP: &str = "made-up";

/// Where a parent comes from.
#[derive(Clone, Copy, PartialEq)]
enum Parent {
    Example,
    /// From its schema, so a template or the API server may rightly refuse its values.
    MadeUp,
}

/// An entry of `inPlace` or `createOnly`: its rule, its child, the field and its position there.
type PathId = (String, String, &'static str, usize);

struct Checker<'a, 'd> {
    directory: &'a Directory,
    schemas: &'a mut Schemas<'d>,
    findings: &'a mut Findings,
    /// Whether each has matched in any render. One whose child was never rendered is not here.
    has_matched: HashMap<PathId, bool>,
}

/// `objects` are the examples, and what the bundles install.
pub fn check(directory: &Directory, objects: &[Document], schemas: &mut Schemas<'_>, findings: &mut Findings) {
    let offline = Offline::new(directory, objects.to_vec()).assuming(Served::All);
    let review = offline.review_objects();
    findings.errors.extend(review.refusals);
    findings.warnings.extend(review.unchecked);
    let mut checker = Checker {
        directory,
        schemas,
        findings,
        has_matched: HashMap::new(),
    };
    let examples = offline.render();
    for render in &examples {
        checker.sort_errors(render, Parent::Example);
        checker.check_output(render, Parent::Example);
    }
    for rule in &directory.rules {
        checker.check_optional_fields(rule);
        // A parent with every field set also reaches the branches that no example does.
        if let Some(parent) = checker.made_up_parent(rule) {
            let is_its = |render: &Render<'_>| render.rule.name == rule.name && rule.selects(&render.report.parent);
            let has_example = examples.iter().any(is_its);
            let inputs = objects
                .iter()
                .filter(|object| object.value["kind"] != *rule.parent.kind)
                .cloned();
            let offline = Offline::new(directory, inputs.chain([parent]).collect()).assuming(Served::All);
            for render in offline.render().iter().filter(|render| render.rule.name == rule.name) {
                if !has_example {
                    checker.sort_errors(render, Parent::MadeUp);
                }
                checker.check_output(render, Parent::MadeUp);
            }
        }
    }
    checker.check_without_served_kinds(objects);
    checker.report_unmatched_paths();
}

impl Checker<'_, '_> {
    fn made_up_parent(&mut self, rule: &Rule) -> Option<Document> {
        let mut value = schema::sample(&*self.schemas.of(&rule.parent)?);
        if let Some(history) = rule.history() {
            history.update(&mut value);
        }
        json::remove(&mut value, &["status"]);
        json::merge_patch(&mut value, &json!(rule.parent));
        value["metadata"] = json!({"name": MADE_UP, "labels": {"sample": "sample"}});
        json::merge_patch(&mut value["metadata"]["labels"], &json!(rule.selector.sample_labels()));
        Some(Document {
            value,
            ..rule.document.clone()
        })
    }

    /// Reaches the branches in which `served` is false. The rule may well refuse a parent there.
    fn check_without_served_kinds(&mut self, objects: &[Document]) {
        let asks = |rule: &Rule| !rule.library.served_kinds().is_empty();
        let rules = &self.directory.rules;
        if !rules.iter().any(|rule| asks(rule)) {
            return;
        }
        let made_up = rules
            .iter()
            .filter(|rule| asks(rule))
            .filter_map(|rule| self.made_up_parent(rule));
        let documents = objects.iter().cloned().chain(made_up).collect();
        let offline = Offline::new(self.directory, documents).assuming(Served::None);
        for mut render in offline.render().into_iter().filter(|render| asks(render.rule)) {
            render.report.refusal = None;
            render.report.errors.retain(|error| !matches!(error, Error::Refused(_)));
            if render.report.parent.name() == MADE_UP {
                self.check_output(&render, Parent::MadeUp);
            } else {
                self.sort_errors(&render, Parent::Example);
                self.check_output(&render, Parent::Example);
            }
        }
    }

    /// Renders a parent that gives only what the rule's own schema requires.
    fn check_optional_fields(&mut self, rule: &Rule) {
        if rule.crd.is_none() {
            return;
        }
        let Some(schema) = self.schemas.of(&rule.parent) else {
            return;
        };
        let Some(mut parent) = self.made_up_parent(rule) else {
            return;
        };
        let schema = rule.history().map_or(&*schema, |history| &history.current);
        let required = json::items(&schema["properties"]["spec"]["required"]);
        let required: HashSet<&str> = required.iter().map(json::text).collect();
        if let Some(fields) = parent.value["spec"].as_object_mut() {
            fields.retain(|name, _| required.contains(name.as_str()));
        }
        let offline = Offline::new(self.directory, vec![parent]).assuming(Served::All);
        for render in offline.render().iter().filter(|render| render.rule.name == rule.name) {
            for warning in render.errors().into_iter().filter(is_undefined_in_spec) {
                let help = "the schema lets it be left out: require it, give it a default, or use `optional`";
                self.findings.warnings.push(warning.help(help));
            }
        }
    }

    /// Into those that any cluster would show too, and those that it may not.
    fn sort_errors(&mut self, render: &Render<'_>, parent: Parent) {
        let has_charts = render.rule.charts().next().is_some();
        for error in render.errors() {
            // An error that comes with no remedy for the template is about the values that went in.
            let is_about_made_up_values = parent == Parent::MadeUp && (error.help.is_none() || has_charts);
            if is_about_made_up_values || needs_a_cluster(&error) || render.is_gap(&error) {
                self.findings.warnings.push(error);
            } else {
                self.findings.errors.push(error);
            }
        }
    }

    fn check_output(&mut self, render: &Render<'_>, parent: Parent) {
        let rule = render.rule;
        self.check_status(rule, &render.report.status);
        let children: HashMap<&str, &Child> = rule.children.iter().map(|child| (child.id.as_str(), child)).collect();
        let rendered = render
            .report
            .children
            .iter()
            .filter_map(|child| child.rendered.as_ref());
        let autoscalers = rendered
            .map(|rendered| &rendered.body)
            .filter(|body| body["kind"] == "HorizontalPodAutoscaler");
        let autoscalers: Vec<&Json> = autoscalers.collect();
        for report in &render.report.children {
            let Some(child) = children.get(report.id.as_str()) else {
                continue;
            };
            // A chart passes made-up values on as they are.
            if parent == Parent::MadeUp && child.chart().is_some() {
                continue;
            }
            if parent == Parent::Example
                && let Some(key) = &report.key
            {
                self.check_name(rule, child, key);
            }
            if let Some(rendered) = &report.rendered {
                if let Some(writing) = &rendered.writing {
                    self.check_body(render, &rendered.body, writing, parent);
                    self.check_lists(&rendered.body, writing, parent);
                    self.check_fights(child, &rendered.body, writing, &autoscalers);
                }
                self.findings
                    .warnings
                    .extend(keys::in_templates(rule, child, &rendered.body));
                self.try_paths(rule, child, &rendered.body);
            }
        }
    }

    fn check_status(&mut self, rule: &Rule, status: &Json) {
        let Some(schema) = self.schemas.of(&rule.parent) else {
            return;
        };
        for finding in schema::validate_structure(status, &schema["properties"]["status"]) {
            // Unknown fields are found without a render, and missing ones may be another writer's.
            if finding.kind == FindingKind::WrongType {
                let finding = finding.within(&["status"]);
                let error = finding.to_diagnostic(&rule.document.place(&finding.path));
                self.findings
                    .errors
                    .push(error.about(format_args!("`{}`", finding.path.join("."))));
            }
        }
    }

    fn check_name(&mut self, rule: &Rule, child: &Child, key: &Key) {
        if has_illegal_name(key) {
            let place = rule.document.place(&["children", &child.id, "name"]);
            let error = place.error("this name would be refused").about(key);
            self.findings
                .errors
                .push(error.help("use a-z, 0-9, `-` and `.`, or `dns_label`"));
        }
    }

    fn check_body(&mut self, render: &Render<'_>, body: &Json, writing: &Writing, parent: Parent) {
        let kind = kind_of(body);
        let Some(schema) = self.schemas.of(&kind) else {
            return;
        };
        let mut object = body.clone();
        schema::apply_defaults(&mut object, &schema);
        let mut admission = schema::admit(&object, None, &schema);
        if parent == Parent::MadeUp {
            admission.refusals.retain(Finding::is_about_shape);
            admission
                .refusals
                .retain(|finding| !is_recent_field_of(&render.report.parent, finding));
            admission.unchecked.clear();
        }
        let place = |finding: &Finding| {
            let error = finding.to_diagnostic(&writing.locate(&finding.path));
            match finding.path.as_slice() {
                [] => error.about(&kind.kind),
                path => error.about(format_args!("{} `{}`", kind.kind, path.join("."))),
            }
        };
        for finding in admission.refusals.iter().take(MAX_FINDINGS) {
            match finding.unknown_name() {
                Some(_) => self
                    .schemas
                    .allowed
                    .report_field(&kind, &finding.path, place(finding), self.findings),
                None => self.findings.errors.push(place(finding)),
            }
        }
        self.findings
            .warnings
            .extend(admission.unchecked.iter().take(MAX_FINDINGS).map(place));
    }

    fn check_lists(&mut self, body: &Json, writing: &Writing, parent: Parent) {
        let kind = kind_of(body);
        if !schema::is_builtin_group(kind.group()) {
            return;
        }
        let mut repeats = lists::repeats(&kind.kind, body);
        // All the made-up values of one type are the same.
        if parent == Parent::MadeUp {
            repeats.retain(|repeat| repeat.identity[0] != 1 && !json::text(&repeat.identity[0]).contains("sample"));
        }
        for repeat in repeats.iter().take(MAX_FINDINGS) {
            let (shared, help) = match repeat.keys {
                [] => ("value".to_owned(), "drop the repeats with `unique`".to_owned()),
                [key] => (
                    format!("`{key}`"),
                    format!("keep one of each, as with `unique_by(\"{key}\", keep=\"last\")`"),
                ),
                keys => (format!("`{}`", keys.join("` and `")), "keep one of them".to_owned()),
            };
            let message = format!("an earlier item has the same {shared}, so the API server refuses to apply this");
            let warning = writing.locate(&repeat.path).error(message).help(help);
            let subject = format!("{} `{}`", kind.kind, repeat.path.join("."));
            self.findings.warnings.push(warning.about(subject));
        }
    }

    fn check_fights(&mut self, child: &Child, body: &Json, writing: &Writing, autoscalers: &[&Json]) {
        let kind = kind_of(body);
        if child.policy.update != Update::Apply || child.policy.cleanup.is_some() {
            return;
        }
        for fight in fights::find(&kind, body, autoscalers) {
            let pointer = format!("/{}", fight.path.join("/"));
            let is_at_or_above = |matched: &Json| {
                let mut ends = pointer.match_indices('/').map(|(at, _)| at).chain([pointer.len()]);
                ends.any(|end| {
                    body.pointer(&pointer[..end])
                        .is_some_and(|part| std::ptr::eq(part, matched))
                })
            };
            if child
                .policy
                .create_only
                .iter()
                .flat_map(|path| path.query(body))
                .any(is_at_or_above)
            {
                continue;
            }
            let message = format!("{} writes this field too, and each would undo the other", fight.rival);
            let warning = writing.locate(&fight.path).error(message);
            let warning = warning.about(format_args!("{} `{}`", kind.kind, fight.path.join(".")));
            self.findings
                .warnings
                .push(warning.help("leave it out, or list it under `createOnly`"));
        }
    }

    fn try_paths(&mut self, rule: &Rule, child: &Child, body: &Json) {
        let body = with_string_data(&kind_of(body), body);
        for (field, index, path) in json_paths(child) {
            let id = (rule.name.to_string(), child.id.clone(), field, index);
            *self.has_matched.entry(id).or_default() |= !path.query(&body).is_empty();
        }
    }

    fn report_unmatched_paths(&mut self) {
        for rule in &self.directory.rules {
            for child in &rule.children {
                for (field, index, _) in json_paths(child) {
                    let id = (rule.name.to_string(), child.id.clone(), field, index);
                    if self.has_matched.get(&id) == Some(&false) {
                        let place = rule.document.place(&["children", &child.id, field, &index.to_string()]);
                        self.report_unmatched_path(child, field, &place);
                    }
                }
            }
        }
    }

    fn report_unmatched_path(&mut self, child: &Child, field: &str, place: &Place) {
        let is_unknown_field = self
            .findings
            .errors
            .iter()
            .any(|error| error.place.as_ref() == Some(place));
        if !is_unknown_field {
            let warning = place.error(format!(
                "this `{field}` path matches nothing in any render of `{}`",
                child.id
            ));
            let help = "correct it or remove it; if only some parents have the field, add one of them to examples/";
            self.findings.warnings.push(warning.help(help));
        }
    }
}

fn kind_of(body: &Json) -> Kind {
    Kind::new(json::text(&body["apiVersion"]), json::text(&body["kind"]))
}

/// Each entry of `inPlace` and `createOnly`, with its field and its position there.
fn json_paths(child: &Child) -> impl Iterator<Item = (&'static str, usize, &JsonPath)> {
    let fields = [
        ("inPlace", &child.policy.in_place),
        ("createOnly", &child.policy.create_only),
    ];
    fields
        .into_iter()
        .flat_map(|(field, paths)| paths.iter().enumerate().map(move |(at, path)| (field, at, path)))
}

/// A Secret's `stringData` is rendered into `data`, and a path may name a key under either.
fn with_string_data(kind: &Kind, body: &Json) -> Json {
    let mut body = body.clone();
    if kind.is_secret()
        && let Some(data) = body.get("data").cloned()
    {
        body["stringData"] = data;
    }
    body
}

/// A made-up parent has every field of the newest Kubernetes types, and may hand them to a child whose schema is older.
fn is_recent_field_of(parent: &Json, finding: &Finding) -> bool {
    finding
        .unknown_name()
        .is_some_and(|name| schema::is_recent_field(name) && keys::has_key(parent, name))
}

fn is_undefined_in_spec(error: &Diagnostic) -> bool {
    let Some(expression) = &error.expression else {
        return false;
    };
    expression.kind == FailureKind::Undefined && expression.reads.first().is_some_and(|name| name == "spec")
}

/// Only a cluster fills in inputs and the status of children.
fn needs_a_cluster(error: &Diagnostic) -> bool {
    let Some(expression) = &error.expression else {
        return false;
    };
    expression
        .reads
        .iter()
        .any(|name| matches!(name.as_str(), "inputs" | "children" | "live"))
}

fn has_illegal_name(key: &Key) -> bool {
    const LAX_GROUPS: [&str; 4] = ["rbac.", "certificates.", "networking.", "events."];
    if key.kind == "Event" || LAX_GROUPS.iter().any(|group| key.group.starts_with(group)) {
        return false;
    }
    !key.name
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}
