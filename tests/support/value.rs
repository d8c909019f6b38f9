//! Reading and comparing JSON values.

use std::path::Path;

use serde_json::Value;

/// A value, or YAML text that stands for one.
pub trait Doc {
    fn value(self) -> Value;
}

impl Doc for Value {
    fn value(self) -> Value {
        self
    }
}

impl Doc for &Value {
    fn value(self) -> Value {
        self.clone()
    }
}

impl Doc for &str {
    fn value(self) -> Value {
        yaml(self)
    }
}

impl Doc for &String {
    fn value(self) -> Value {
        yaml(self)
    }
}

impl Doc for String {
    fn value(self) -> Value {
        yaml(&self)
    }
}

/// The one document in `text`.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    let mut documents = yaml_documents(text);
    assert_eq!(documents.len(), 1, "not one YAML document:\n{text}");
    documents.remove(0)
}

/// The documents in `text` that are not empty.
pub fn yaml_documents(text: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true, budget: None };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).unwrap_or_else(|error| panic!("bad YAML: {error}"));
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

/// The documents in a file. A relative path starts at the repository's root.
pub fn read_yaml(path: impl AsRef<Path>) -> Vec<Value> {
    let path = super::repository().join(path);
    yaml_documents(&std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
}

#[track_caller]
pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("the object has a name")
}

#[track_caller]
pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().expect("the object has a UID")
}

/// The object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// The first place where `actual` departs from `subset`.
///
/// A map may have more keys than `subset` gives, and null asks for an absent key. A list must have as many items.
pub fn mismatch(actual: &Value, subset: &Value) -> Option<String> {
    mismatch_at("$", actual, subset)
}

fn mismatch_at(path: &str, actual: &Value, subset: &Value) -> Option<String> {
    match (actual, subset) {
        (Value::Object(_), Value::Object(wanted)) => wanted
            .iter()
            .find_map(|(key, wanted)| mismatch_at(&format!("{path}.{key}"), &actual[key], wanted)),
        (Value::Null, Value::Object(wanted)) if !wanted.is_empty() => wanted
            .iter()
            .find_map(|(key, wanted)| mismatch_at(&format!("{path}.{key}"), actual, wanted)),
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            (0..items.len()).find_map(|index| mismatch_at(&format!("{path}[{index}]"), &items[index], &wanted[index]))
        }
        _ => (actual != subset).then(|| format!("{path} is {actual}, not {subset}")),
    }
}

/// Asserts that there is no [`mismatch`].
#[track_caller]
pub fn assert_match(actual: &Value, subset: impl Doc) {
    if let Some(difference) = mismatch(actual, &subset.value()) {
        panic!("{difference}\nin {actual:#}");
    }
}
