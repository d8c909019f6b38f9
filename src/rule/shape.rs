//! Reads a document into its serde form, with every unknown, missing or empty field reported in its place.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use serde_path_to_error::Segment;

use crate::{
    diagnostic::{Diagnostic, nearest},
    object::json,
    yaml::Document,
};

/// `schema` is the JSON Schema of `T`. Unknown fields go to `errors` and are then left out, so that the rest of the
/// document can still be checked.
pub fn read<T: DeserializeOwned>(document: &Document, schema: &Json, errors: &mut Vec<Diagnostic>) -> Option<T> {
    let mut value = document.value.clone();
    let mut checker = Checker {
        document,
        errors,
        path: Vec::new(),
        lacks_a_required_field: false,
    };
    checker.check(&mut value, schema);
    if checker.lacks_a_required_field {
        return None;
    }
    match serde_path_to_error::deserialize(&value) {
        Ok(read) => Some(read),
        Err(error) => {
            errors.push(wrong_type(document, schema, &error));
            None
        }
    }
}

fn wrong_type(document: &Document, schema: &Json, error: &serde_path_to_error::Error<serde_json::Error>) -> Diagnostic {
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    };
    let path: Vec<String> = error.path().iter().map(step).collect();
    // serde speaks of Rust's types, and the manual of lists and maps.
    let cause = error
        .inner()
        .to_string()
        .replace("sequence", "list")
        .replace("struct ", "a map of ");
    let diagnostic = document.place(&path).error(format!("`{}`: {cause}", error.path()));
    if path.last().is_some_and(|field| field == "inline") {
        return diagnostic.help("write the body as a block of text, after `inline: |`");
    }
    if takes_a_list(schema_at(schema, error.path())) {
        return diagnostic.help("put it in [brackets]");
    }
    diagnostic
}

fn schema_at<'a>(mut schema: &'a Json, path: &serde_path_to_error::Path) -> &'a Json {
    for segment in path {
        schema = match segment {
            Segment::Seq { .. } => &schema["items"],
            Segment::Map { key } => schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
            Segment::Enum { .. } | Segment::Unknown => return &Json::Null,
        };
    }
    schema
}

fn takes_a_list(schema: &Json) -> bool {
    let types = &schema["type"];
    types == "array" || json::items(types).iter().any(|name| name == "array")
}

struct Checker<'a> {
    document: &'a Document,
    errors: &'a mut Vec<Diagnostic>,
    path: Vec<String>,
    lacks_a_required_field: bool,
}

impl Checker<'_> {
    fn check(&mut self, value: &mut Json, schema: &Json) {
        match value {
            Json::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.path.push(index.to_string());
                    self.check(item, &schema["items"]);
                    self.path.pop();
                }
            }
            Json::Object(map) if schema.is_object() => self.check_map(map, schema),
            _ => {}
        }
    }

    fn error_here(&self, message: String) -> Diagnostic {
        self.document.key_place(&self.path).error(message)
    }

    fn check_map(&mut self, map: &mut Map<String, Json>, schema: &Json) {
        let known = || json::entries(&schema["properties"]).map(|(name, _)| name.as_str());
        // The fields that an error already names, so that their absence is not reported as well.
        let mut explained: Vec<String> = Vec::new();
        for (key, mut value) in std::mem::take(map) {
            self.path.push(key.clone());
            match schema["properties"].get(&key) {
                None if schema["additionalProperties"] == false => {
                    let error = self.error_here(format!("unknown field `{key}`"));
                    self.errors.push(error.suggest(&key, known()));
                    explained.extend(nearest(&key, known()).map(str::to_owned));
                }
                // A file that was cut off after a colon must not read as one that leaves the field out.
                Some(_) if value.is_null() => {
                    let error = self.error_here(format!("`{key}` has no value"));
                    self.errors.push(error.help("give one, or remove it"));
                    explained.push(key);
                }
                field => {
                    self.check(&mut value, field.unwrap_or(&schema["additionalProperties"]));
                    map.insert(key, value);
                }
            }
            self.path.pop();
        }
        for name in json::items(&schema["required"]).iter().map(json::text) {
            if map.contains_key(name) {
                continue;
            }
            self.lacks_a_required_field = true;
            if !explained.iter().any(|field| field == name) {
                let description = json::text(&schema["properties"][name]["description"]);
                let error = self.error_here(format!("the field `{name}` is missing"));
                self.errors.push(error.help(format!("{name}: {description}")));
            }
        }
    }
}
