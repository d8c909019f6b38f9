//! Finds misspelt fields in a CustomResourceDefinition, which would otherwise be ignored without a word.

use serde_json::Value as Json;

use crate::{
    diagnostic::Diagnostic,
    object::json,
    schema::{self, Finding},
    yaml::Document,
};

pub fn check_spelling(crd: &Document) -> Result<(), Diagnostic> {
    let Some(builtin) = schema::builtin("apiextensions.k8s.io/v1", "CustomResourceDefinition") else { return Ok(()) };
    let whole = builtin.schema();
    let version = &whole["properties"]["spec"]["properties"]["versions"]["items"];
    let of_schemas = &version["properties"]["schema"]["properties"]["openAPIV3Schema"];
    let mut versions = json::items(&crd.value["spec"]["versions"]).iter().enumerate();
    let found = misspelt(&crd.value, &whole).or_else(|| {
        versions.find_map(|(at, version)| {
            let finding = misspelt_within(&version["schema"]["openAPIV3Schema"], of_schemas)?;
            Some(below(&["spec", "versions", &at.to_string(), "schema", "openAPIV3Schema"], finding))
        })
    });
    found
        .map_or(Ok(()), |found| Err(Diagnostic { help: found.help, ..crd.key_place(&found.path).error(found.message) }))
}

/// A field that resembles no known one may belong to a newer Kubernetes, so it is left to the API server.
fn misspelt(value: &Json, schema: &Json) -> Option<Finding> {
    schema::validate(value, schema).into_iter().find(|finding| {
        let has_twin = finding.help.as_ref().is_some_and(|help| help.starts_with("did you mean"));
        has_twin && finding.message.starts_with("unknown field")
    })
}

/// The schema of schemas describes one level only.
fn misspelt_within(node: &Json, of_schemas: &Json) -> Option<Finding> {
    let within = |path: &[&str], node: &Json| misspelt_within(node, of_schemas).map(|finding| below(path, finding));
    misspelt(node.is_object().then_some(node)?, of_schemas)
        .or_else(|| json::entries(&node["properties"]).find_map(|(name, field)| within(&["properties", name], field)))
        .or_else(|| ["items", "additionalProperties"].into_iter().find_map(|key| within(&[key], &node[key])))
}

fn below(path: &[&str], finding: Finding) -> Finding {
    Finding { path: path.iter().map(|step| (*step).to_owned()).chain(finding.path).collect(), ..finding }
}
