//! A rule's `parent.schema`, and the CustomResourceDefinition that it stands for.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    changes::readings,
    columns::{Column, Scale, printer_columns},
    field::{Field, Fields, Note},
    fields::{Builder, is_too_deep, too_large},
    finding::Finding,
    history::History,
    immutable, names,
    node::{self, Type},
    renames, syntax,
    validations::{self, Validation},
};
use crate::object::json;

/// etcd takes 1.5 MiB in one request, and the API server adds to what it is given.
const LARGEST_SCHEMA: usize = 1 << 20;

/// Defines the parent's CustomResourceDefinition.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ShortSchema {
    /// The fields of `spec`, such as `replicas: integer | default=2 minimum=0`.
    spec: Option<Fields>,
    /// The fields of `status`. `conditions` and `observedGeneration` are added.
    status: Option<Fields>,
    /// CEL rules on `spec` as a whole, which the API server enforces.
    #[serde(default)]
    validations: Vec<Validation>,
    /// Older versions that are still served, with the same schema and a deprecation warning.
    #[serde(default)]
    also_serves: Vec<String>,
    /// Named types that fields and other types can use.
    #[serde(default)]
    types: BTreeMap<String, Fields>,
    /// The kind's name in URLs and RBAC rules. Default: its English plural, in lower case.
    plural: Option<String>,
    /// Whether objects of the kind live in namespaces. Default: `Namespaced`.
    scope: Option<Scope>,
    /// Abbreviations for kubectl.
    #[serde(default)]
    short_names: Vec<String>,
    /// Groups of kinds that kubectl lists together, as in `kubectl get platform`.
    #[serde(default)]
    categories: Vec<String>,
    /// Columns for `kubectl get`, shown before Ready, Reason and Age.
    #[serde(default)]
    columns: Vec<Column>,
    /// Lets `kubectl scale` and autoscalers resize objects of the kind.
    scale: Option<Scale>,
}

/// Where objects of a kind live.
#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
enum Scope {
    Namespaced,
    Cluster,
}

/// What a short schema stands for.
pub struct ShortDefinition {
    pub crd: Value,
    pub history: History,
}

impl ShortSchema {
    /// The whole CustomResourceDefinition, or every mistake. Paths start inside the schema block; a mistake in
    /// `api_version` or `kind` has an empty one.
    pub fn define(&self, api_version: &str, kind: &str) -> Result<ShortDefinition, Vec<Finding>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let mut findings = self.check_names(group, version, kind);
        let (current, notes) = self.root(&mut findings);
        let columns = printer_columns(&self.columns, &current, &mut findings);
        let mut subresources = json!({"status": {}});
        if let Some(scale) = &self.scale {
            subresources["scale"] = scale.subresource(&current, &mut findings);
        }
        if !findings.is_empty() {
            return Err(findings);
        }
        let (history, mut root) = renames::derive(current, &notes)?;
        immutable::forbid_removal(&mut root);
        validations::complete_defaults(&mut root);
        let exceeds_limits =
            |root: &Value| is_too_deep(root) || root.to_string().len() * (1 + self.also_serves.len()) > LARGEST_SCHEMA;
        // What Kubernetes adds to its types must not push a schema over the limit, which leaves room for that.
        if exceeds_limits(&root) && exceeds_limits(&super::at_baseline(&root)) {
            return Err(vec![too_large()]);
        }
        let stored = json!({
            "name": version,
            "served": true,
            "storage": true,
            "schema": {"openAPIV3Schema": root},
            "subresources": subresources,
            "additionalPrinterColumns": columns,
        });
        let mut versions = vec![stored.clone()];
        for name in &self.also_serves {
            let mut older = stored.clone();
            older["name"] = json!(name);
            older["storage"] = json!(false);
            older["deprecated"] = json!(true);
            older["deprecationWarning"] = json!(deprecation_warning(name, version));
            versions.push(older);
        }
        let names = self.names(kind);
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{group}", json::text(&names["plural"]))},
            "spec": {
                "group": group,
                "names": names,
                "scope": self.scope.unwrap_or(Scope::Namespaced),
                "versions": versions,
            },
        });
        if !history.is_empty() {
            crd["metadata"]["annotations"][readings::ANNOTATION] = readings::annotation(&history).into();
        }
        Ok(ShortDefinition { crd, history })
    }

    #[cfg(test)]
    pub fn crd(&self, api_version: &str, kind: &str) -> Result<Value, Vec<Finding>> {
        self.define(api_version, kind).map(|definition| definition.crd)
    }

    fn names(&self, kind: &str) -> Value {
        let plural = self.plural.clone().unwrap_or_else(|| names::plural(kind));
        let mut names =
            json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
        if !self.short_names.is_empty() {
            names["shortNames"] = json!(self.short_names);
        }
        if !self.categories.is_empty() {
            names["categories"] = json!(self.categories);
        }
        names
    }

    fn check_names(&self, group: &str, version: &str, kind: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        findings.extend(names::check_group(group));
        findings.extend(names::check_name(version, "a version"));
        findings.extend(names::check_kind(kind));
        if let Some(plural) = &self.plural
            && let Some(finding) = names::check_name(plural, "a plural")
        {
            findings.push(finding.at(&["plural"]));
        }
        for (key, list, what) in [
            ("shortNames", &self.short_names, "a short name"),
            ("categories", &self.categories, "a category"),
            ("alsoServes", &self.also_serves, "a version"),
        ] {
            for (index, name) in list.iter().enumerate() {
                if let Some(finding) = names::check_name(name, what) {
                    findings.push(finding.at(&[key, &index.to_string()]));
                }
            }
        }
        let mut versions = HashSet::from([version]);
        for (index, name) in self.also_serves.iter().enumerate() {
            if !versions.insert(name) {
                let finding = Finding::new(
                    &["alsoServes", &index.to_string()],
                    format!("`{name}` is served already"),
                );
                findings.push(finding.help("list each older version once; the rule's own is in `apiVersion`"));
            }
        }
        findings
    }

    /// The schema as templates see it, and what has become of the fields that it lacks.
    fn root(&self, findings: &mut Vec<Finding>) -> (Value, Vec<Note>) {
        let mut builder = Builder::new(&self.types);
        let mut spec = part(&mut builder, "spec", self.spec.as_ref());
        let status = part(&mut builder, "status", self.status.as_ref());
        if builder.findings.is_empty() {
            findings.extend(validations::add_to_spec(&mut spec, &self.validations));
        }
        findings.append(&mut builder.findings);
        findings.extend(self.required_in_status());
        let notes = [spec.notes_under("spec"), status.notes_under("status")].concat();
        let mut root = json!({"type": "object", "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec.schema,
            "status": complete_status(status.schema, findings),
        }});
        if spec.required {
            root["required"] = json!(["spec"]);
        }
        (root, notes)
    }

    /// Conditions have to be written even when a status field cannot be worked out.
    fn required_in_status(&self) -> Vec<Finding> {
        let Some(Fields(Value::Object(fields))) = &self.status else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        for (name, source) in fields {
            let Some(Ok(field)) = source.as_str().map(syntax::parse) else {
                continue;
            };
            if field
                .markers
                .iter()
                .any(|marker| marker.name == "required" && marker.value == "true")
            {
                let finding = Finding::new(&["status", name], "a status field cannot be required");
                findings
                    .push(finding.help("remove `required=true`: status is written even while this field has no value"));
            }
        }
        findings
    }
}

/// The API server allows 256 bytes, which leaves no room for the group and the kind.
fn deprecation_warning(older: &str, current: &str) -> String {
    format!("version {older} is deprecated; use {current}")
}

/// Builds `spec` or `status`. One with mistakes allows anything, so that paths into it cause no further findings.
fn part(builder: &mut Builder, name: &str, source: Option<&Fields>) -> Field {
    let Some(Fields(source)) = source.filter(|source| source.0 != json!({})) else {
        return json!({"type": "object"}).into();
    };
    match builder.field(source, &[name.to_owned()]) {
        Some(field) if Type::of(&field.schema) == Type::Object && !field.is_removed() => return field,
        Some(_) => builder
            .findings
            .push(Finding::new(&[name], format!("`{name}` must be a map of fields"))),
        None => {}
    }
    json!({"type": "object", node::PRESERVE_UNKNOWN: true}).into()
}

/// Adds the standard fields. Status starts absent and fills field by field, so it has no default and requires nothing.
fn complete_status(mut status: Value, findings: &mut Vec<Finding>) -> Value {
    if node::map_values(&status).is_some() {
        findings.push(Finding::new(&["status"], "`status` must be a map of fields"));
    }
    if let Some(keywords) = status.as_object_mut() {
        keywords.remove("required");
        keywords.remove("default");
    }
    let generation = json!({"type": "integer", "format": "int64", "minimum": 0});
    let conditions = json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {"type": "object", "required": ["type", "status"], "properties": {
            "type": {"type": "string"},
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "reason": {"type": "string"},
            "message": {"type": "string"},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
            "observedGeneration": generation,
        }},
    });
    for (name, mut schema, description) in [
        (
            "observedGeneration",
            generation,
            "The generation of the object that this status is about.",
        ),
        (
            "conditions",
            conditions,
            "The state of the object. Ready gives the problem, or what it waits for.",
        ),
    ] {
        if status["properties"].get(name).is_some() {
            findings.push(Finding::new(&["status", name], format!("`{name}` is always added")).help("remove it"));
        }
        schema["description"] = json!(description);
        status["properties"][name] = schema;
    }
    status
}

#[cfg(test)]
mod tests;
