//! Objects in a form that is the same from one cluster to the next, and the places where two of them differ.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    recording::{key, kind},
    support::{
        recorded::{remove, replace_all},
        uid,
    },
};

/// By their keys.
pub type Objects = BTreeMap<String, Value>;

/// Stands in for Operule's marks.
pub const MARKED: &str = "(marked)";
/// Stands in for the UID of an object that is not the recorded one.
pub const NEW: &str = "(new)";

/// Gives each UID a name that does not depend on the cluster.
pub fn uid_names<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeMap<String, String> {
    objects
        .map(|object| (uid(object).to_owned(), format!("UID({})", key(object))))
        .collect()
}

/// Without what changes with every write.
pub fn comparable(object: &Value, uid_names: &BTreeMap<String, String>) -> Value {
    let mut object = replace_all(object, uid_names);
    let volatile = ["creationTimestamp", "generation", "managedFields", "resourceVersion"];
    remove(&mut object, "/metadata", &volatile);
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten() {
        remove(condition, "", &["lastTransitionTime"]);
    }
    if object["metadata"]["annotations"]["operule.dev/seal"].is_string() {
        object[MARKED] = true.into();
    }
    for field in ["labels", "annotations"] {
        let mut map = object["metadata"][field].as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !key.starts_with("operule.dev/"));
        object["metadata"][field] = map.into();
    }
    object
}

/// Takes out what a cluster or a generator chooses anew for each object.
pub fn as_new(object: &mut Value) {
    object["metadata"]["uid"] = NEW.into();
    remove(object, "", &["status"]);
    remove(object, "/spec", &["nodeName"]);
    if kind(object) == "Service" && object["spec"]["clusterIP"] != "None" {
        remove(object, "/spec", &["clusterIP", "clusterIPs"]);
    }
    let ports = object.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for node_port in ports.into_iter().flatten().filter_map(|port| port.get_mut("nodePort")) {
        *node_port = NEW.into();
    }
    // An empty one means the same as none.
    let init_containers = object
        .pointer_mut("/spec/template/spec/initContainers")
        .and_then(Value::as_array_mut);
    for container in init_containers.into_iter().flatten() {
        if container["securityContext"] == json!({}) {
            remove(container, "", &["securityContext"]);
        }
    }
    // The recordings have no keys and no scripts to compare with.
    for value in object
        .get_mut("data")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|data| data.values_mut())
    {
        *value = NEW.into();
    }
    let token_volume = Regex::new(r"kube-api-access-\w+").unwrap();
    *object = serde_json::from_str(&token_volume.replace_all(&object.to_string(), "kube-api-access")).unwrap();
}

/// One line for each place where they differ.
pub fn departures(actual: &Objects, expected: &Objects) -> Vec<String> {
    let mut found = Vec::new();
    walk("", &json!(actual), &json!(expected), &mut found);
    found
}

fn walk(path: &str, actual: &Value, expected: &Value, found: &mut Vec<String>) {
    match (actual, expected) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                walk(&format!("{path} {key}"), &actual[key], &expected[key], found);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (actual, expected)) in left.iter().zip(right).enumerate() {
                walk(&format!("{path} {index}"), actual, expected, found);
            }
        }
        _ if actual == expected => {}
        _ => found.push(format!("{path} is {actual}, not {expected}")),
    }
}
