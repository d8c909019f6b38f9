//! The schema of a kind in the OpenAPI document that an API server publishes, made structural.

use serde_json::{Value, json};

use super::{kubernetes, node::PRESERVE_UNKNOWN};
use crate::object::{Kind, json};

/// What defines a kind.
#[derive(Clone, Copy)]
pub enum Definition {
    /// Its published schema is that of the CRD, but for references to `metadata`.
    Crd,
    /// Go types, as in Kubernetes itself and in aggregated APIs.
    Code,
}

/// `document` is that of the kind's group and version.
pub fn published(document: &Value, kind: &Kind, definition: Definition) -> Option<Value> {
    let identity = json!({"group": kind.group(), "version": kind.version(), "kind": kind.kind});
    let schemas = document["components"]["schemas"].as_object()?;
    let is_wanted = |schema: &&Value| json::items(&schema["x-kubernetes-group-version-kind"]).contains(&identity);
    let root = schemas.values().find(is_wanted)?;
    Some(match definition {
        Definition::Code => kubernetes::inlined(root, schemas),
        Definition::Crd => {
            let mut root = root.clone();
            json::remove(&mut root, &["x-kubernetes-group-version-kind"]);
            json::remove(&mut root, &["x-kubernetes-selectable-fields"]);
            open_references(&mut root);
            if root["properties"].is_object() {
                root["properties"]["metadata"] = json!({"type": "object"});
            }
            root
        }
    })
}

fn open_references(schema: &mut Value) {
    if kubernetes::reference(schema).is_some() {
        *schema = json!({"type": "object", PRESERVE_UNKNOWN: true});
    } else if let Value::Object(keywords) = schema {
        keywords.values_mut().for_each(open_references);
    }
}
