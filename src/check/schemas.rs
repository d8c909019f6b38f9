//! Holds the kinds and fields that a rule names against the schemas that are known without a cluster.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value as Json;

use super::{Findings, unknown::Allowed};
use crate::{
    diagnostic::{Diagnostic, Place, did_you_mean},
    directory::Directory,
    object::{
        Kind,
        crd::{self, Crd},
        json,
    },
    rule::{Child, Rule},
    schema::{self, Release},
};

pub struct Schemas<'a> {
    pub allowed: Allowed<'a>,
    directory: &'a Directory,
    known: HashMap<Kind, Option<Arc<Json>>>,
}

impl<'a> Schemas<'a> {
    pub fn new(directory: &'a Directory, allowed: Allowed<'a>) -> Self {
        Self {
            allowed,
            directory,
            known: HashMap::new(),
        }
    }

    /// From the directory, its broken rules included, or else from Kubernetes.
    pub fn of(&mut self, kind: &Kind) -> Option<Arc<Json>> {
        let find = || {
            let drafts = self.directory.drafts.iter().filter_map(|rule| rule.crd.as_ref());
            let read_only = self.directory.schemas.crds.iter().map(|crd| &crd.value);
            let schema = match crd::schema(self.directory.all_crds().chain(drafts).chain(read_only), kind) {
                Some(custom) => custom.clone(),
                None => schema::builtin(&kind.api_version, &kind.kind)?.schema(),
            };
            Some(Arc::new(schema))
        };
        self.known.entry(kind.clone()).or_insert_with(find).clone()
    }

    pub fn check_rule(&mut self, rule: &Rule, findings: &mut Findings) {
        let document = &rule.document;
        // Loading has held `spec` against the other schemas, and has never refused a field of a built-in parent.
        let is_parent_pulled = self
            .directory
            .schemas
            .crds
            .iter()
            .any(|crd| Crd::new(&crd.value).version_of(&rule.parent).is_some());
        for read in rule
            .fields_read
            .iter()
            .filter(|read| is_parent_pulled || !read.is_through_spec)
        {
            let path: Vec<&str> = read.path.iter().map(String::as_str).collect();
            let place = || rule.library.locate(read.piece, &read.range);
            self.check_field(&read.kind, &path, place, findings);
        }
        self.check_kind(&rule.parent, &document.place(&["parent", "kind"]), findings);
        for input in &rule.inputs {
            if let Some(kind) = input.kind() {
                self.check_kind(kind, &document.place(&["inputs", &input.id, "kind"]), findings);
            }
        }
        for child in &rule.children {
            for (position, kind) in child.kinds.iter().enumerate() {
                self.check_kind(kind, &document.place(&child.kind_path(position)), findings);
            }
            self.check_json_paths(rule, child, findings);
        }
        self.check_served_kinds(rule, findings);
        let status_fields = rule.status.as_ref().and_then(|status| status.fields());
        for (name, _) in status_fields.unwrap_or_default() {
            let path = ["status", name];
            self.check_field(&rule.parent, &path, || document.key_place(&path), findings);
        }
        if document.value.get("conditions").is_some() && !rule.condition_types().is_empty() {
            let place = || document.key_place(&["conditions"]);
            self.check_field(&rule.parent, &["status", "conditions"], place, findings);
        }
    }

    /// A misspelt kind is never served, and nothing else would ever say so.
    fn check_served_kinds(&mut self, rule: &Rule, findings: &mut Findings) {
        for (kind, place) in rule.library.served_kinds() {
            if self.of(kind).is_some() || rule.kinds().any(|named| named == kind) {
                continue;
            }
            findings.unchecked.insert(kind.clone());
            let written = kind.to_string();
            // Asking for another version of a kind is what `served` is for.
            let others = rule.kinds().filter(|named| !named.is(kind.group(), &kind.kind));
            let is_near = |named: &String| strsim::osa_distance(&named.to_lowercase(), &written.to_lowercase()) <= 2;
            if let Some(meant) = others.map(Kind::to_string).find(is_near) {
                let warning = place.error(format!("the rule has no other use for {kind}"));
                findings.warnings.push(warning.help(did_you_mean(&meant)));
            }
        }
    }

    /// Each as far as it is plain field names.
    fn check_json_paths(&mut self, rule: &Rule, child: &Child, findings: &mut Findings) {
        let document = &rule.document;
        let Some(kind) = child.only_kind() else { return };
        for field in ["inPlace", "createOnly"] {
            for (index, path) in json::items(&document.value["children"][&child.id][field])
                .iter()
                .enumerate()
            {
                let plain = json::text(path).split(['[', '*']).next().unwrap_or_default();
                let steps: Vec<&str> = plain.split('.').skip(1).take_while(|step| !step.is_empty()).collect();
                let place = || document.place(&["children", &child.id, field, &index.to_string()]);
                self.check_field(kind, &steps, place, findings);
            }
        }
    }

    pub fn check_kind(&mut self, kind: &Kind, place: &Place, findings: &mut Findings) {
        if self.of(kind).is_some() {
            return;
        }
        let error = place.error(format!("there is no kind {kind}"));
        let is_preview = kind.version().contains("alpha") || kind.version().contains("beta");
        if let Some(meant) = schema::suggest_builtin(&kind.api_version, &kind.kind)
            && !(is_preview && meant.is_recent())
        {
            let error = error.help(did_you_mean(&meant.to_string()));
            self.allowed.report_kind(kind, error, findings);
            return;
        }
        findings.unchecked.insert(kind.clone());
        if schema::is_builtin_group(kind.group()) {
            let newest = Release::NEWEST;
            let error = error.help(format!(
                "it is not among the stable kinds of Kubernetes {newest}, so its fields are not checked"
            ));
            if is_preview {
                findings.warnings.push(error);
            } else {
                self.allowed.report_kind(kind, error, findings);
            }
            return;
        }
        let of_its_group = self
            .directory
            .known_crds()
            .map(Crd::new)
            .filter(|crd| crd.group() == kind.group());
        let versions = of_its_group.flat_map(Crd::served_versions);
        let defined: Vec<String> = versions.map(|version| version.kind().to_string()).collect();
        if !defined.is_empty() {
            let warning = place.error(format!(
                "the directory defines other kinds of this group, but not {kind}"
            ));
            findings.warnings.push(warning.suggest(&kind.to_string(), defined));
        }
    }

    fn check_field(&mut self, kind: &Kind, path: &[&str], place: impl FnOnce() -> Place, findings: &mut Findings) {
        if matches!(path, [] | ["metadata" | "apiVersion" | "kind", ..]) {
            return;
        }
        let Some(schema) = self.of(kind) else { return };
        let Err(finding) = schema::check_path(&schema, path) else {
            return;
        };
        let error = Diagnostic {
            help: finding.help.clone(),
            ..place().error(format!("{} has no field `{}`", kind.kind, path.join(".")))
        };
        match finding.unknown_name() {
            Some(_) => self.allowed.report_field(kind, &finding.path, error, findings),
            None => findings.errors.push(error),
        }
    }
}
