//! Reading one node of a structural schema. A malformed node reads as one that says nothing.

use serde_json::Value;

pub(super) const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub(super) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub(super) const LIST_TYPE: &str = "x-kubernetes-list-type";
pub(super) const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const EMBEDDED_RESOURCE: &str = "x-kubernetes-embedded-resource";

/// The text of a Quantity: a decimal number, then a binary suffix, a decimal suffix or an exponent.
pub(super) const QUANTITY_PATTERN: &str =
    r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

/// What a schema accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
    List,
    Object,
    Any,
}

impl Type {
    pub(super) fn of(schema: &Value) -> Self {
        match schema["type"].as_str() {
            _ if schema[INT_OR_STRING] == true => Self::IntOrString,
            Some("string") => Self::String,
            Some("integer") => Self::Integer,
            Some("number") => Self::Number,
            Some("boolean") => Self::Boolean,
            Some("array") => Self::List,
            Some("object") => Self::Object,
            _ if schema["properties"].is_object() => Self::Object,
            _ => Self::Any,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::IntOrString => "an integer or a string",
            Self::List => "a list",
            Self::Object => "a map",
            Self::Any => "any value",
        }
    }
}

pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub(super) fn field_names(schema: &Value) -> Vec<&str> {
    properties(schema).map(|(name, _)| name.as_str()).collect()
}

pub(super) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The schema of a map's values.
pub(super) fn map_values(schema: &Value) -> Option<&Value> {
    schema.get("additionalProperties").filter(|values| values.is_object())
}

/// The schemas of its fields, items and values.
pub(super) fn inner(schema: &Value) -> impl Iterator<Item = &Value> {
    let fields = properties(schema).map(|(_, field)| field);
    fields.chain(schema.get("items")).chain(map_values(schema))
}

/// The schema of what an object holds under `key`.
pub(super) fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| map_values(schema))
}

/// Whether fields that the schema does not describe are kept.
pub(super) fn is_open(schema: &Value) -> bool {
    schema[PRESERVE_UNKNOWN] == true || schema["additionalProperties"] == true || Type::of(schema) == Type::Any
}

pub(super) fn is_quantity(schema: &Value) -> bool {
    schema["pattern"] == QUANTITY_PATTERN
}

/// Where in a Kubernetes object a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Root,
    Nested,
}

/// Whether `key` is one of the three fields that every Kubernetes object has, whatever its schema says.
pub(super) fn is_header(schema: &Value, key: &str, level: Level) -> bool {
    let is_resource = level == Level::Root || schema[EMBEDDED_RESOURCE] == true;
    is_resource && matches!(key, "apiVersion" | "kind" | "metadata")
}

/// Whether `key` is such a field and the schema does not describe it.
pub(super) fn is_undescribed_header(schema: &Value, key: &str, level: Level) -> bool {
    if !is_header(schema, key, level) {
        return false;
    }
    let field = &schema["properties"][key];
    if key == "metadata" {
        // A CRD can at most restrict the name, so only a schema that knows `uid` describes it.
        return field["properties"]["uid"].is_null();
    }
    field.is_null()
}
