//! A rule's `parent.schema`, and the CustomResourceDefinition that it stands for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    columns::{Column, Scale, printer_columns},
    field::{Field, Fields},
    fields::{Builder, is_too_deep, too_large},
    finding::Finding,
    immutable, names,
    node::{self, Type},
    syntax,
};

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

impl ShortSchema {
    /// The whole CustomResourceDefinition, or every mistake. Paths start inside the schema block; a mistake in
    /// `api_version` or `kind` has an empty one.
    pub fn crd(&self, api_version: &str, kind: &str) -> Result<Value, Vec<Finding>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let mut findings = self.check_names(group, version, kind);
        let root = self.root(&mut findings);
        let columns = printer_columns(&self.columns, &root, &mut findings);
        let mut subresources = json!({"status": {}});
        if let Some(scale) = &self.scale {
            subresources["scale"] = scale.subresource(&root, &mut findings);
        }
        if !findings.is_empty() {
            return Err(findings);
        }
        let plural = self.plural.clone().unwrap_or_else(|| names::plural(kind));
        let mut names =
            json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
        if !self.short_names.is_empty() {
            names["shortNames"] = json!(self.short_names);
        }
        Ok(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "names": names,
                "scope": self.scope.unwrap_or(Scope::Namespaced),
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": root},
                    "subresources": subresources,
                    "additionalPrinterColumns": columns,
                }],
            },
        }))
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
        for (index, name) in self.short_names.iter().enumerate() {
            if let Some(finding) = names::check_name(name, "a short name") {
                findings.push(finding.at(&["shortNames", &index.to_string()]));
            }
        }
        findings
    }

    fn root(&self, findings: &mut Vec<Finding>) -> Value {
        let mut builder = Builder::new(&self.types);
        let spec = part(&mut builder, "spec", self.spec.as_ref());
        let status = part(&mut builder, "status", self.status.as_ref());
        findings.append(&mut builder.findings);
        findings.extend(self.required_in_status());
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
        immutable::forbid_removal(&mut root);
        if is_too_deep(&root) || root.to_string().len() > LARGEST_SCHEMA {
            findings.push(too_large());
        }
        root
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

/// Builds `spec` or `status`. One with mistakes allows anything, so that paths into it cause no further findings.
fn part(builder: &mut Builder, name: &str, source: Option<&Fields>) -> Field {
    let Some(Fields(source)) = source.filter(|source| source.0 != json!({})) else {
        return json!({"type": "object"}).into();
    };
    match builder.field(source, &[name.to_owned()]) {
        Some(field) if Type::of(&field.schema) == Type::Object => return field,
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
