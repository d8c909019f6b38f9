//! Objects that were recorded in one cluster, and are stored again in another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Test, name};

/// Replaces text anywhere in the object, as a UID also stands in labels and in `managedFields`.
pub fn replace_all(object: &Value, replacements: &BTreeMap<String, String>) -> Value {
    let mut text = object.to_string();
    for (from, to) in replacements {
        text = text.replace(from, to);
    }
    serde_json::from_str(&text).unwrap()
}

/// Removes these keys from the map at `pointer`, if there is one.
pub fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(map)) = object.pointer_mut(pointer) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn managers(object: &Value) -> BTreeSet<String> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries
        .map(|entry| json!([entry["manager"], entry["operation"], entry["fieldsV1"]]).to_string())
        .collect()
}

impl Test {
    /// Stores a recorded object again, with its status and its managers.
    #[track_caller]
    pub fn store_recorded(&self, recorded: &Value) -> Value {
        let kind = recorded["kind"].as_str().unwrap();
        let mut object = recorded.clone();
        remove(&mut object, "/metadata", &["managedFields", "uid", "resourceVersion"]);
        if kind == "Job" {
            // The server makes these from the Job's own UID.
            remove(&mut object, "/spec", &["selector"]);
            remove(
                &mut object,
                "/spec/template/metadata/labels",
                &["controller-uid", "batch.kubernetes.io/controller-uid"],
            );
        }
        let created = self.create(object);
        if recorded["status"].is_object() && created["status"] != recorded["status"] {
            self.patch_status(kind, name(recorded), &recorded["status"]);
        }
        // One empty entry clears the list.
        let entries = recorded["metadata"]
            .get("managedFields")
            .cloned()
            .unwrap_or(json!([{}]));
        let stored = self.patch(kind, name(recorded), json!({"metadata": {"managedFields": entries}}));
        assert_eq!(
            managers(&stored),
            managers(recorded),
            "the managers of {kind} {}",
            name(recorded)
        );
        stored
    }
}
