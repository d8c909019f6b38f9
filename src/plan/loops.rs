//! Telling rules that keep answering their own writes to a parent from rules that answer the world.

use serde_json::{Value as Json, json};

use crate::object::{Object, fields, json, marks};

/// Changes with all of a parent but what rules have written to it.
pub fn set_by_others(parent: &Object) -> u64 {
    let of_rules = marks::rule_manager("");
    let mut rest = parent.to_json();
    for entry in parent.managed_fields() {
        if json::text(&entry["manager"]).starts_with(&of_rules) {
            fields::remove_released(&mut rest, &entry["fieldsV1"], &Json::Null);
        }
    }
    let metadata = rest["metadata"].take();
    rest["metadata"] = json!([metadata["labels"], metadata["annotations"]]);
    json::fingerprint(&rest)
}
