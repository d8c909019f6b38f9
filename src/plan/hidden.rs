//! Fields that a parent's author has set, and that the API server no longer shows.
//!
//! When a CRD drops a field, the server leaves it out of every read, with no new version. A rule that still has the
//! field would take that for the author's wish. `managedFields` goes on naming it, which is how it is found.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::object::{Object, fields, json};

/// The paths of the fields of `schema` that someone has set and that `parent` lacks. A webhook may have removed them
/// too, so only the API server can confirm one.
pub fn suspects(parent: &Object, schema: &Json) -> BTreeSet<Vec<String>> {
    let mut found = BTreeSet::new();
    // Also those that were set through another version, which may well have the same fields.
    for entry in parent.managed_fields() {
        if let Some(set) = fields::field(&entry["fieldsV1"], "spec") {
            collect(
                set,
                &parent["spec"],
                &schema["properties"]["spec"],
                &["spec"],
                &mut found,
            );
        }
    }
    found
}

fn collect(set: &Json, value: &Json, schema: &Json, path: &[&str], found: &mut BTreeSet<Vec<String>>) {
    for (name, field_schema) in json::entries(&schema["properties"]) {
        let Some(set) = fields::field(set, name) else { continue };
        let path = [path, &[name]].concat();
        match value.get(name) {
            Some(value) => collect(set, value, field_schema, &path, found),
            None => _ = found.insert(path.into_iter().map(str::to_owned).collect()),
        }
    }
}
