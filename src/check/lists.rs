//! Finds repeated keys in the lists of built-in kinds. The API server refuses to apply an object that has one.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::object::json;

/// The keyed lists outside of `status`: how the path of each ends, and the fields that identify an item. A list with no
/// such fields is a set.
const KEYED_LISTS: &[(&str, &[&str])] = &[
    (".containers", &["name"]),
    (".containers.ports", &["containerPort", "protocol"]),
    (".env", &["name"]),
    (".ephemeralContainers", &["name"]),
    (".ephemeralContainers.ports", &["containerPort", "protocol"]),
    (".hostAliases", &["ip"]),
    (".imagePullSecrets", &["name"]),
    (".initContainers", &["name"]),
    (".initContainers.ports", &["containerPort", "protocol"]),
    (".matchConditions", &["name"]),
    (".metadata.finalizers", &[]),
    (".metadata.ownerReferences", &["uid"]),
    (".resourceClaims", &["name"]),
    (".resources.claims", &["name"]),
    (".schedulingGates", &["name"]),
    (".topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    (".variables", &["name"]),
    (".volumeDevices", &["devicePath"]),
    (".volumeMounts", &["mountPath"]),
    (".volumes", &["name"]),
    (".webhooks", &["name"]),
    ("/Service.spec.ports", &["port", "protocol"]),
    ("/ServiceAccount.secrets", &["name"]),
];

pub struct Repeat {
    /// Of the later item.
    pub path: Vec<String>,
    /// What it shares with an earlier one.
    pub keys: &'static [&'static str],
    pub identity: Vec<Json>,
}

pub fn repeats(kind: &str, body: &Json) -> Vec<Repeat> {
    let mut found = Vec::new();
    // Its schemas hold defaults and examples of any shape.
    if kind != "CustomResourceDefinition" {
        search(body, &format!("/{kind}"), &mut Vec::new(), &mut found);
    }
    found
}

/// `fields` is the kind and then `path`, without the positions in lists.
fn search(value: &Json, fields: &str, path: &mut Vec<String>, found: &mut Vec<Repeat>) {
    for (name, field) in json::entries(value) {
        path.push(name.clone());
        search(field, &format!("{fields}.{name}"), path, found);
        path.pop();
    }
    let Json::Array(items) = value else { return };
    let keys = keys_of(fields);
    let mut seen = HashSet::new();
    for (at, item) in items.iter().enumerate() {
        path.push(at.to_string());
        if let Some(keys) = keys {
            let identity = identity(item, keys);
            if !identity[0].is_null() && !seen.insert(identity.clone()) {
                found.push(Repeat {
                    path: path.clone(),
                    keys,
                    identity,
                });
            }
        }
        search(item, fields, path, found);
        path.pop();
    }
}

fn keys_of(fields: &str) -> Option<&'static [&'static str]> {
    // Of all the lists of this name, only a ServiceAccount's is not keyed.
    if fields == "/ServiceAccount.imagePullSecrets" {
        return None;
    }
    let (_, keys) = KEYED_LISTS.iter().find(|(ending, _)| fields.ends_with(ending))?;
    Some(keys)
}

fn identity(item: &Json, keys: &[&str]) -> Vec<Json> {
    if keys.is_empty() {
        return vec![item.clone()];
    }
    let value = |key: &&str| match &item[key] {
        Json::Null if *key == "protocol" => "TCP".into(),
        value => value.clone(),
    };
    keys.iter().map(value).collect()
}
