//! Moving an object's field managers to the version that it is read in.
//!
//! Each entry of `managedFields` names the version that its manager wrote through. Once that version has left the CRD,
//! the API server refuses every apply to the object, and erases all the entries at any other write.

use serde_json::{Value as Json, json};

use crate::object::{Object, fields, json};

/// The merge patch that moves the entries of each `apiVersion` that `is_old`, if there are any. It changes no field and
/// no owner. The versions must have one schema.
pub fn move_managers(live: &Object, is_old: impl Fn(&str) -> bool) -> Option<Json> {
    let must_move =
        |entry: &Json| entry["apiVersion"] != live["apiVersion"] && is_old(json::text(&entry["apiVersion"]));
    if !live.managed_fields().iter().any(must_move) {
        return None;
    }
    let mut entries: Vec<Json> = Vec::new();
    for entry in live.managed_fields() {
        let mut moved = entry.clone();
        if must_move(entry) {
            moved["apiVersion"] = live["apiVersion"].clone();
        }
        // A manager has an entry for each version that it updated through, and of two alike only the last would count.
        match entries.iter_mut().find(|other| is_same_manager(other, &moved)) {
            Some(other) => fields::unite(&mut other["fieldsV1"], &moved["fieldsV1"]),
            None => entries.push(moved),
        }
    }
    Some(json!({"metadata": {"managedFields": entries}}))
}

fn is_same_manager(one: &Json, other: &Json) -> bool {
    ["manager", "operation", "subresource", "apiVersion"]
        .iter()
        .all(|key| one[key] == other[key])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, version: &str, fields: &[&str]) -> Json {
        let set: Json = fields.iter().map(|name| (format!("f:{name}"), json!({}))).collect();
        json!({"manager": manager, "operation": "Update", "apiVersion": version, "fieldsV1": set})
    }

    #[test]
    fn entries_of_old_versions_move_and_keep_their_fields() {
        let before = [
            entry("m", "a.io/v1", &["a"]),
            entry("m", "a.io/v3", &["b"]),
            entry("n", "a.io/v1", &["c"]),
            entry("o", "a.io/v2", &["d"]),
        ];
        let after = [
            entry("m", "a.io/v3", &["a", "b"]),
            entry("n", "a.io/v3", &["c"]),
            entry("o", "a.io/v2", &["d"]),
        ];
        let moved = |entries: &[Json]| {
            let live = Object::new(json!({"apiVersion": "a.io/v3", "metadata": {"managedFields": entries}}));
            move_managers(&live, |version| version != "a.io/v2")
        };
        assert_eq!(moved(&before), Some(json!({"metadata": {"managedFields": after}})));
        assert_eq!(moved(&after), None);
    }
}
