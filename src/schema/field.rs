//! A field of a short schema, as it is written and as it is built.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::history::Path;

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
    /// As templates see it: without old and removed fields.
    pub schema: Value,
    pub required: bool,
    pub holds_immutable: bool,
    pub notes: Vec<Note>,
}

/// What has become of a field, or of one inside it.
#[derive(Clone)]
pub(super) struct Note {
    /// From the field that has the note. It is empty for that field itself.
    pub field: Path,
    /// Where the marker is written.
    pub place: Path,
    pub change: Change,
}

#[derive(Clone)]
pub(super) enum Change {
    RenamedFrom(Vec<Path>),
    /// With the schema that it had.
    Removed(Value),
}

impl Field {
    pub(super) fn is_removed(&self) -> bool {
        let is_own_removal = |note: &Note| note.field.is_empty() && matches!(note.change, Change::Removed(_));
        self.notes.iter().any(is_own_removal)
    }

    pub(super) fn holds_renamed(&self) -> bool {
        self.notes
            .iter()
            .any(|note| matches!(note.change, Change::RenamedFrom(_)))
    }

    /// About how many bytes it adds to a CRD.
    pub(super) fn size(&self) -> usize {
        let size_of_note = |note: &Note| match &note.change {
            Change::Removed(schema) => schema.to_string().len(),
            Change::RenamedFrom(names) => names.concat().concat().len(),
        };
        self.schema.to_string().len() + self.notes.iter().map(size_of_note).sum::<usize>()
    }

    /// The notes, for the object, list or map that holds this field at `step`.
    pub(super) fn notes_under(&self, step: &str) -> Vec<Note> {
        let mut notes = self.notes.clone();
        for note in &mut notes {
            note.field.insert(0, step.to_owned());
        }
        notes
    }
}

impl From<Value> for Field {
    fn from(schema: Value) -> Self {
        Self {
            schema,
            required: false,
            holds_immutable: false,
            notes: Vec::new(),
        }
    }
}
