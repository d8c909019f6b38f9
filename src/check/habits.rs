//! Tells the templates' own warnings which fields hold text.

use serde_json::Value as Json;

use crate::{diagnostic::Diagnostic, object::json, rule::Rule};

pub fn warnings(rule: &Rule) -> Vec<Diagnostic> {
    rule.library.habits(|path| is_text(rule, path))
}

fn is_text(rule: &Rule, path: &[String]) -> bool {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    match path.strip_prefix(&["parent"]).unwrap_or(&path) {
        ["params", rest @ ..] => json::at(&rule.params, rest).is_string(),
        path @ ["spec" | "status", ..] => {
            let schema = rule.schemas.get(&rule.parent);
            schema.is_some_and(|schema| schema_at(schema, path)["type"] == "string")
        }
        ["inputs", id, "data", _] => rule
            .inputs
            .iter()
            .any(|input| input.id == *id && input.kind().is_some()),
        ["meta", "labels" | "annotations", _] | [.., "metadata", "labels" | "annotations", _] => true,
        ["data", _] | ["live", "data", _] | ["children", _, "data", _] | ["generated", _] => true,
        _ => false,
    }
}

fn schema_at<'a>(schema: &'a Json, path: &[&str]) -> &'a Json {
    path.iter().fold(schema, |schema, field| {
        schema["properties"]
            .get(field)
            .unwrap_or(&schema["additionalProperties"])
    })
}
