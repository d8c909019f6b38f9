//! Objects as templates see them.
//!
//! The API server adds a schema's defaults as an object is read, with no new version, and only once it has that CRD. A
//! rule must never see an object without the defaults that it was written for, so they are applied here as well.
//! Renamed fields appear under their new names alone, and removed ones not at all. During a rollout, an older revision
//! sees none of what the newer CRD has changed.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::{
    object::{Kind, Object, SharedJson, json, marks::ORIGINAL},
    plan::{record, rollout},
    rule::Rule,
    schema,
    template::{Trace, Value, from_shared, traced},
};

/// A child or an input, which is undefined if there is no object.
pub fn show(rule: &Rule, trace: &Trace, object: Option<&Object>) -> Value {
    object.map_or(Value::UNDEFINED, |object| traced(as_seen(rule, object), trace))
}

/// Any change of a parent starts a pass, so what is read of it needs no trace.
pub fn show_parent(rule: &Rule, parent: &Object) -> Value {
    from_shared(as_seen(rule, parent))
}

fn as_seen(rule: &Rule, object: &Object) -> SharedJson {
    let is_its = |kind: &Kind| object["kind"] == *kind.kind && object["apiVersion"] == *kind.api_version;
    let history = rule.histories.iter().find(|(kind, _)| is_its(kind));
    let schema = rule.schemas.iter().find(|(kind, _)| is_its(kind));
    let lacking = schema
        .map(|(_, schema)| schema)
        .filter(|schema| lacks_defaults(object, schema));
    let lens = rule.lenses.iter().find(|(kind, _)| is_its(kind));
    let has_notes = json::entries(&object["metadata"]["annotations"]).any(|(name, _)| is_note(name));
    if history.is_none() && lacking.is_none() && lens.is_none() && !has_notes {
        return object.shared();
    }
    let mut shown = object.to_json();
    if let Some((_, lens)) = lens {
        shown["apiVersion"] = lens.api_version.as_str().into();
        if let Some(rewind) = &lens.rewind {
            rewind.apply(&mut shown);
        }
    }
    if let Some((_, history)) = history {
        history.update(&mut shown);
    } else if let Some((_, schema)) = schema {
        schema::apply_defaults(&mut shown, schema);
    }
    if has_notes {
        remove_notes(&mut shown);
    }
    Arc::new(shown)
}

/// A rule that passes annotations on must not render differently for these.
fn is_note(annotation: &str) -> bool {
    annotation == ORIGINAL || rollout::is_mark(annotation) || record::is_annotation(annotation)
}

fn remove_notes(object: &mut Json) {
    let path = ["metadata", "annotations"];
    if let Some(Json::Object(mut annotations)) = json::remove(object, &path) {
        annotations.retain(|name, _| !is_note(name));
        if !annotations.is_empty() {
            *json::slot(object, &path) = annotations.into();
        }
    }
}

/// Spares a copy of the object in the usual case, in which the API server has done the work.
fn lacks_defaults(value: &Json, schema: &Json) -> bool {
    match value {
        _ if !schema.is_object() => false,
        Json::Array(items) => items.iter().any(|item| lacks_defaults(item, &schema["items"])),
        Json::Object(fields) => {
            let lacks_in_property = json::entries(&schema["properties"]).any(|(name, field)| match fields.get(name) {
                Some(value) => lacks_defaults(value, field),
                None => field.get("default").is_some(),
            });
            lacks_in_property
                || fields
                    .values()
                    .any(|value| lacks_defaults(value, &schema["additionalProperties"]))
        }
        _ => false,
    }
}
