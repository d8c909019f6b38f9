//! Finds misspelt fields in a CustomResourceDefinition, which would otherwise be ignored without a word.

use serde_json::Value as Json;

use crate::{
    diagnostic::Diagnostic,
    object::{crd::Crd, json},
    schema::{self, Finding, FindingKind},
    yaml::Document,
};

pub fn check_spelling(crd: &Document) -> Result<(), Diagnostic> {
    match first_misspelling(&crd.value) {
        Some(finding) => Err(finding.to_diagnostic(&crd.key_place(&finding.path))),
        None => Ok(()),
    }
}

fn first_misspelling(crd: &Json) -> Option<Finding> {
    let of_crds = schema::builtin("apiextensions.k8s.io/v1", "CustomResourceDefinition")?.schema();
    if let Some(finding) = misspelt(crd, &of_crds) {
        return Some(finding);
    }
    let of_versions = &of_crds["properties"]["spec"]["properties"]["versions"]["items"];
    let of_schemas = &of_versions["properties"]["schema"]["properties"]["openAPIV3Schema"];
    Crd::new(crd).versions().enumerate().find_map(|(at, version)| {
        let finding = misspelt_within(version.schema()?, of_schemas)?;
        Some(finding.within(&["spec", "versions", &at.to_string(), "schema", "openAPIV3Schema"]))
    })
}

/// A field that resembles no known one may belong to a newer Kubernetes, so it is left to the API server.
fn misspelt(value: &Json, schema: &Json) -> Option<Finding> {
    schema::validate(value, schema)
        .into_iter()
        .find(|finding| finding.kind == FindingKind::MisspeltField)
}

/// The schema of schemas describes one level only, so the levels are walked here.
fn misspelt_within(node: &Json, of_schemas: &Json) -> Option<Finding> {
    if !node.is_object() {
        return None;
    }
    if let Some(finding) = misspelt(node, of_schemas) {
        return Some(finding);
    }
    for (name, field) in json::entries(&node["properties"]) {
        if let Some(finding) = misspelt_within(field, of_schemas) {
            return Some(finding.within(&["properties", name]));
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(finding) = misspelt_within(&node[keyword], of_schemas) {
            return Some(finding.within(&[keyword]));
        }
    }
    None
}
