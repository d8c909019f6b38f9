//! Helpers over JSON values that never panic, whatever their shape.

use std::hash::{DefaultHasher, Hash, Hasher};

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use serde_json::{Map, Value as Json};

/// Reads what the API server sent. It nests up to 10,000 deep, and one object past serde_json's usual limit must not
/// stop the watch of its whole kind.
pub fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Option<T> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).ok()
}

/// The string, or `""`.
pub fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// The list's items, or none.
pub fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The map's entries, or none.
pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

/// The value at `path`, or null.
pub fn at<'a>(value: &'a Json, path: &[&str]) -> &'a Json {
    path.iter().fold(value, |value, key| &value[*key])
}

/// The place at `path`, with maps made along the way in place of whatever else stood there.
pub fn slot<'a>(value: &'a mut Json, path: &[&str]) -> &'a mut Json {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = Map::new().into();
        }
        &mut value[*key]
    })
}

pub fn remove(value: &mut Json, path: &[&str]) -> Option<Json> {
    let (last, parents) = path.split_last()?;
    parents
        .iter()
        .try_fold(value, |value, key| value.get_mut(*key))?
        .as_object_mut()?
        .remove(*last)
}

/// A string, number or boolean as text.
pub fn scalar_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Bool(_) | Json::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Null, `[]` or `{}`.
pub fn is_empty(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Array(items) => items.is_empty(),
        Json::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// A finite number; a whole one is an integer.
pub fn number(value: f64) -> Option<Json> {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return Some((value as i64).into());
    }
    serde_json::Number::from_f64(value).map(Json::Number)
}

/// A time as Kubernetes writes it.
pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Removes the null entries of maps, at any depth.
pub fn drop_nulls(value: &mut Json) {
    match value {
        Json::Object(map) => {
            map.retain(|_, value| !value.is_null());
            for value in map.values_mut() {
                drop_nulls(value);
            }
        }
        Json::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Applies a JSON merge patch (RFC 7386).
pub fn merge_patch(target: &mut Json, patch: &Json) {
    let Json::Object(patch) = patch else {
        target.clone_from(patch);
        return;
    };
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, value) in patch {
        if value.is_null() {
            remove(target, &[key]);
        } else {
            merge_patch(slot(target, &[key]), value);
        }
    }
}

/// The merge patch that turns `from` into `to`, if they differ.
pub fn merge_diff(from: &Json, to: &Json) -> Option<Json> {
    let (Json::Object(old), Json::Object(new)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let gone = old
        .keys()
        .filter(|key| !new.contains_key(*key))
        .map(|key| (key.clone(), Json::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), merge_diff(&from[key], value)?)));
    Some(gone.chain(changed).collect()).filter(|patch| !is_empty(patch))
}

/// JSON text with the characters that YAML parsers refuse or fold written as escapes. An apply is read as YAML.
pub fn escape_for_yaml(json: String) -> String {
    let is_unsafe = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(is_unsafe) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unsafe(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// SHA-256 in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// A quick hash that holds only within one process: never store it.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    proptest! {
        #![proptest_config(testing::config(1000))]

        #[test]
        fn a_diff_patches_one_value_into_the_other(mut from in testing::json(), mut to in testing::json()) {
            drop_nulls(&mut from);
            drop_nulls(&mut to);
            if let Some(patch) = merge_diff(&from, &to) {
                merge_patch(&mut from, &patch);
            }
            prop_assert_eq!(from, to);
        }
    }
}
