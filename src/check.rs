//! Everything that can be known wrong with a rules directory without a cluster.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use crate::{
    diagnostic::{Diagnostic, Place},
    directory::{Directory, Loader},
    object::{Key, Kind, Object, crd, json},
    offline::{Offline, Render},
    rule::Rule,
    schema::{self, Finding},
    yaml::Document,
};

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    /// What may be right in a real cluster.
    pub warnings: Vec<Diagnostic>,
}

struct Checker<'a> {
    directory: &'a Directory,
    schemas: HashMap<Kind, Option<Json>>,
    findings: Findings,
}

pub async fn run(loader: &Loader, directory: &Directory) -> Findings {
    let mut checker = Checker { directory, schemas: HashMap::new(), findings: Findings::default() };
    checker.findings.errors.extend(directory.errors().cloned());
    let mut objects = Vec::new();
    for folder in ["install", "examples"] {
        let (read, errors) = loader.objects(folder, &directory.rules);
        objects.extend(read);
        checker.findings.errors.extend(errors);
    }
    let offline = Offline::new(directory, objects.clone());
    checker.findings.errors.extend(offline.invalid_objects());
    let renders = offline.render().await;
    renders.iter().for_each(|render| checker.check_render(render, false, true));
    directory.drafts.iter().for_each(|rule| checker.check_rule(rule));
    for object in &objects {
        checker.check_kind(&Object::new(object.value.clone()).kind(), object.place(&["kind"]));
    }
    for rule in &directory.rules {
        checker.check_rule(rule);
        checker.check_optional_fields(rule).await;
        // A parent with every field set also reaches the branches that no example does.
        let Some(parent) = checker.made_up_parent(rule) else { continue };
        let has_example = renders.iter().any(|render| render.rule.name == rule.name);
        let inputs = objects.iter().filter(|object| object.value["kind"] != *rule.parent.kind).cloned();
        let offline = Offline::new(directory, inputs.chain([parent]).collect());
        for render in offline.render().await.iter().filter(|render| render.rule.name == rule.name) {
            checker.check_render(render, true, !has_example);
        }
    }
    let Findings { errors, warnings } = checker.findings;
    Findings { errors: in_order(errors), warnings: in_order(warnings) }
}

/// By place, with a fault that several parents show only once.
fn in_order(mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    findings.sort_by_key(|finding| finding.place.as_ref().map(|place| (place.source.name.clone(), place.range.start)));
    let cause = |finding: &Diagnostic| {
        finding.message.split_once(": ").map_or(&*finding.message, |(_, cause)| cause).to_owned()
    };
    findings.dedup_by(|a, b| a.place.is_some() && a.place == b.place && cause(a) == cause(b));
    findings
}

/// A few of Kubernetes' own groups allow more.
fn has_illegal_name(key: &Key) -> bool {
    let is_lax = ["rbac.", "certificates.", "networking.", "events."].iter().any(|group| key.group.starts_with(group))
        || key.kind == "Event";
    !is_lax && !key.name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

fn located(finding: Finding, place: &Place, subject: &str) -> Diagnostic {
    Diagnostic { help: finding.help, ..place.error(format!("{subject}: {}", finding.message)) }
}

impl Checker<'_> {
    fn schema(&mut self, kind: &Kind) -> Option<&Json> {
        let find = || {
            let drafts = self.directory.drafts.iter().filter_map(|rule| rule.crd.as_ref());
            let custom = crd::schema(self.directory.all_crds().chain(drafts), kind).cloned();
            custom.or_else(|| schema::builtin(&kind.api_version, &kind.kind).map(|builtin| builtin.schema()))
        };
        self.schemas.entry(kind.clone()).or_insert_with(find).as_ref()
    }

    fn check_rule(&mut self, rule: &Rule) {
        let document = &rule.document;
        for source in rule.library.sources().chain([&document.source]) {
            let foreign =
                source.text.find("${schema.").map(|at| source.place(at..at + 8).error("`${...}` is plain text here"));
            self.findings.warnings.extend(foreign.map(|warning| warning.help("write {{ spec.field }}")));
        }
        for read in &rule.fields_read {
            self.check_path(&read.kind, &read.path.iter().map(String::as_str).collect::<Vec<_>>(), read.place.clone());
        }
        self.check_kind(&rule.parent, document.place(&["parent", "kind"]));
        for input in &rule.inputs {
            input
                .kind()
                .into_iter()
                .for_each(|kind| self.check_kind(kind, document.place(&["inputs", &input.id, "kind"])));
        }
        for child in &rule.children {
            self.check_kind(&child.kind, document.place(&["children", &child.id, "kind"]));
            for field in ["inPlace", "createOnly"] {
                for (at, path) in json::items(&document.value["children"][&child.id][field]).iter().enumerate() {
                    let plain = json::text(path).split(['[', '*']).next().unwrap_or_default();
                    let steps: Vec<&str> = plain.split('.').skip(1).take_while(|step| !step.is_empty()).collect();
                    self.check_path(
                        &child.kind,
                        &steps,
                        document.place(&["children", &child.id, field, &at.to_string()]),
                    );
                }
            }
        }
        for (name, _) in rule.status.iter().filter_map(|status| status.fields()).flatten() {
            self.check_path(&rule.parent, &["status", name], document.key_place(&["status", name]));
        }
        if !rule.conditions.is_empty() {
            self.check_path(&rule.parent, &["status", "conditions"], document.key_place(&["conditions"]));
        }
    }

    fn check_kind(&mut self, kind: &Kind, place: Place) {
        if self.schema(kind).is_some() {
            return;
        }
        let error = place.error(format!("there is no kind {kind}"));
        let mut defined = self
            .directory
            .all_crds()
            .flat_map(crate::engine::crds::kinds)
            .filter(|known| known.group() == kind.group())
            .peekable();
        match schema::suggest_builtin(&kind.api_version, &kind.kind) {
            Some(meant) => self.findings.errors.push(error.help(format!("did you mean `{meant}`?"))),
            None if schema::is_builtin_group(kind.group()) => {
                let help = "it is not among the stable kinds of Kubernetes 1.33, so its fields are not checked";
                let is_stable = !kind.version().contains("alpha") && !kind.version().contains("beta");
                if is_stable { &mut self.findings.errors } else { &mut self.findings.warnings }.push(error.help(help));
            }
            None if defined.peek().is_some() => {
                let warning = place.error(format!("the directory defines other kinds of this group, but not {kind}"));
                self.findings.warnings.push(warning.suggest(&kind.to_string(), defined.map(|known| known.to_string())));
            }
            None => {}
        }
    }

    fn check_path(&mut self, kind: &Kind, path: &[&str], place: Place) {
        let schema =
            self.schema(kind).filter(|_| !matches!(path.first(), None | Some(&("metadata" | "apiVersion" | "kind"))));
        let finding = schema.and_then(|schema| schema::check_path(schema, path).err());
        let error = |finding: Finding| Diagnostic {
            help: finding.help,
            ..place.error(format!("{} has no field `{}`", kind.kind, path.join(".")))
        };
        self.findings.errors.extend(finding.map(error));
    }

    fn made_up_parent(&mut self, rule: &Rule) -> Option<Document> {
        let schema = self.schema(&rule.parent);
        let mut value = schema.map(schema::sample)?;
        json::remove(&mut value, &["status"]);
        json::merge_patch(&mut value, &json!(rule.parent));
        value["metadata"] = json!({"name": "made-up", "labels": {"sample": "sample"}});
        Some(Document { value, ..rule.document.clone() })
    }

    /// Renders a parent that gives only what the rule's own schema requires.
    async fn check_optional_fields(&mut self, rule: &Rule) {
        let Some(mut parent) = self.made_up_parent(rule).filter(|_| rule.crd.is_some()) else { return };
        let spec = self.schema(&rule.parent).map_or(Json::Null, |schema| schema["properties"]["spec"].clone());
        if let Some(fields) = parent.value["spec"].as_object_mut() {
            fields.retain(|name, _| json::items(&spec["required"]).iter().any(|required| required == name));
        }
        let offline = Offline::new(self.directory, vec![parent]);
        for render in offline.render().await.iter().filter(|render| render.rule.name == rule.name) {
            let unguarded = render
                .errors()
                .into_iter()
                .filter(|error| error.message.contains("`spec.") && error.message.ends_with("undefined"));
            let help = "the schema lets it be left out: require it, give it a default, or use `optional`";
            self.findings.warnings.extend(unguarded.map(|warning| warning.help(help)));
        }
    }

    fn check_status(&mut self, render: &Render<'_>) {
        let schema =
            self.schema(&render.rule.parent).map_or(Json::Null, |schema| schema["properties"]["status"].clone());
        // Unknown fields are found without a render, and missing ones may be another writer's.
        for finding in schema::validate(&render.report.status, &schema)
            .into_iter()
            .filter(|finding| finding.message.starts_with("expected "))
        {
            let path = [&["status".to_owned()], finding.path.as_slice()].concat();
            self.findings.errors.push(located(
                finding,
                &render.rule.document.place(&path),
                &format!("`{}`", path.join(".")),
            ));
        }
    }

    fn check_render(&mut self, render: &Render<'_>, is_made_up: bool, reports_render_errors: bool) {
        for error in render.errors().into_iter().filter(|_| reports_render_errors) {
            // Only a cluster fills in inputs and the status of children, and made-up values may rightly be refused.
            let needs_cluster = ["inputs.", "children.", "live."].iter().any(|name| error.message.contains(name));
            let is_about_data = error.message.contains(" failed: ") || error.help.is_none();
            let is_doubtful = needs_cluster || (is_made_up && is_about_data);
            if is_doubtful { &mut self.findings.warnings } else { &mut self.findings.errors }.push(error);
        }
        self.check_status(render);
        for report in &render.report.children {
            if let Some(key) = report.key.as_ref().filter(|key| !is_made_up && has_illegal_name(key)) {
                let place = render.rule.document.place(&["children", &report.id, "name"]);
                self.findings.errors.push(
                    place
                        .error(format!("{key}: this name would be refused"))
                        .help("use a-z, 0-9, `-` and `.`, or `dns_label`"),
                );
            }
            let child = render.rule.children.iter().find(|child| child.id == report.id);
            let Some(((child, body), rendered)) =
                child.and_then(|child| Some((child, child.body?))).zip(report.rendered.as_ref())
            else {
                continue;
            };
            let Some(schema) = self.schema(&child.kind) else { continue };
            let mut object = rendered.body.clone();
            schema::apply_defaults(&mut object, schema);
            for finding in schema::validate(&object, schema) {
                if !is_made_up || finding.is_about_shape() {
                    let (place, subject) = (
                        rendered.scope.locate(body, &finding.path),
                        format!("{} `{}`", child.kind.kind, finding.path.join(".")),
                    );
                    self.findings.errors.push(located(finding, &place, subject.trim_end_matches(" ``")));
                }
            }
        }
    }
}
