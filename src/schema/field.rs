//! A field of a short schema, as it is written and as it is built.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

/// A field's text or a map of fields. Any value is read, so that all mistakes can be reported together.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub Value);

impl JsonSchema for Fields {
    fn schema_name() -> Cow<'static, str> {
        "Fields".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A type with markers, such as `string | required=true`, or a map of fields.",
            "type": ["string", "object"],
            "additionalProperties": generator.subschema_for::<Self>(),
        })
    }
}

/// A field's schema, and what its object has to know of it.
#[derive(Clone)]
pub(super) struct Field {
    pub schema: Value,
    pub required: bool,
    pub holds_immutable: bool,
}

impl From<Value> for Field {
    fn from(schema: Value) -> Self {
        Self {
            schema,
            required: false,
            holds_immutable: false,
        }
    }
}
