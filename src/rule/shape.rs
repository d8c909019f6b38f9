//! Reads a document into its serde form, with every unknown, missing or empty field reported in its place.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_path_to_error::Segment;

use crate::{diagnostic::Diagnostic, object::json, yaml::Document};

/// `schema` is the JSON Schema of `T`. Unknown fields go to `errors` and are then left out, so that the rest of the
/// document can still be checked.
pub fn read<T: DeserializeOwned>(document: &Document, schema: &Json, errors: &mut Vec<Diagnostic>) -> Option<T> {
    let mut value = document.value.clone();
    if !check(&mut value, schema, &mut Vec::new(), document, errors) {
        return None;
    }
    let report = |error: serde_path_to_error::Error<serde_json::Error>| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        let path: Vec<String> = error.path().iter().map(step).collect();
        let cause = error.inner().to_string().replace("sequence", "list").replace("struct ", "a map of ");
        let diagnostic = document.place(&path).error(format!("`{}`: {cause}", error.path()));
        errors.push(match path.last().map(String::as_str) {
            Some("inline") => diagnostic.help("write the body as a block of text, after `inline: |`"),
            _ if cause.contains("expected a list") => diagnostic.help("put it in [brackets]"),
            _ => diagnostic,
        });
    };
    serde_path_to_error::deserialize(&value).map_err(report).ok()
}

/// False if a required field is missing.
fn check(
    value: &mut Json,
    schema: &Json,
    path: &mut Vec<String>,
    document: &Document,
    errors: &mut Vec<Diagnostic>,
) -> bool {
    let mut is_whole = true;
    if let Json::Array(items) = value {
        for (index, item) in items.iter_mut().enumerate() {
            path.push(index.to_string());
            is_whole &= check(item, &schema["items"], path, document, errors);
            path.pop();
        }
    }
    let Some(map) = value.as_object_mut().filter(|_| schema.is_object()) else { return is_whole };
    let errors_before = errors.len();
    map.retain(|key, value| {
        path.push(key.clone());
        let fault = |message: String| document.key_place(path).error(message);
        let error = match (schema["properties"].get(key), &schema["additionalProperties"]) {
            (None, Json::Bool(false)) => {
                let known = json::entries(&schema["properties"]).map(|(name, _)| name);
                Some(fault(format!("unknown field `{key}`")).suggest(key, known))
            }
            // A file that was cut off after a colon must not read as one that leaves the field out.
            (Some(_), _) if value.is_null() => {
                Some(fault(format!("`{key}` has no value")).help("give one, or remove it"))
            }
            (Some(schema), _) | (None, schema) => {
                is_whole &= check(value, schema, path, document, errors);
                None
            }
        };
        path.pop();
        error.map(|error| errors.push(error)).is_none()
    });
    for name in json::items(&schema["required"]).iter().map(json::text).filter(|name| !map.contains_key(*name)) {
        is_whole = false;
        let is_explained = errors[errors_before..].iter().any(|error| error.to_string().contains(&format!("`{name}`")));
        if !is_explained {
            let error = document.key_place(path).error(format!("the field `{name}` is missing"));
            errors.push(error.help(format!("{name}: {}", json::text(&schema["properties"][name]["description"]))));
        }
    }
    is_whole
}
