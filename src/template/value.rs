//! YAML in a rule file whose strings are templates.

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{Library, Mode, PieceId, library::Files};
use crate::{diagnostic::Place, yaml::Document};

pub type Lets = IndexMap<String, ValueTemplate>;

#[derive(Debug, Clone)]
pub struct ValueTemplate {
    pub(super) shape: Shape,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub(super) enum Shape {
    Literal(Json),
    Piece(PieceId),
    List(Vec<ValueTemplate>),
    Map(Vec<(ValueTemplate, ValueTemplate)>),
}

impl ValueTemplate {
    /// Compiles `value`, which stands at `path` in `document`.
    pub fn compile(
        value: &Json,
        document: &Document,
        path: &[String],
        library: &mut Library,
        files: Files<'_>,
    ) -> Self {
        let below = |step: String| [path, &[step]].concat();
        let place = document.place(path);
        let shape = match value {
            Json::String(text) => return Self::string(text, place, library, files),
            Json::Array(items) => {
                let mut compiled = Vec::new();
                for (at, item) in items.iter().enumerate() {
                    compiled.push(Self::compile(item, document, &below(at.to_string()), library, files));
                }
                Shape::List(compiled)
            }
            Json::Object(map) => {
                let mut compiled = Vec::new();
                for (key, value) in map {
                    let path = below(key.clone());
                    let key = Self::string(key, document.key_place(&path), library, files);
                    let value = Self::compile(value, document, &path, library, files);
                    compiled.push((key, value));
                }
                Shape::Map(compiled)
            }
            _ => Shape::Literal(value.clone()),
        };
        Self { shape, place }
    }

    fn string(text: &str, place: Place, library: &mut Library, files: Files<'_>) -> Self {
        let has_tags = ["{{", "{%", "{# "].iter().any(|tag| text.contains(tag));
        let shape = if has_tags {
            Shape::Piece(library.add(text, place.clone(), Mode::Scalar, files))
        } else {
            Shape::Literal(text.into())
        };
        Self { shape, place }
    }

    pub fn pieces(&self) -> Vec<PieceId> {
        match &self.shape {
            Shape::Literal(_) => Vec::new(),
            Shape::Piece(id) => vec![*id],
            Shape::List(items) => items.iter().flat_map(Self::pieces).collect(),
            Shape::Map(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .flat_map(Self::pieces)
                .collect(),
        }
    }

    /// Whether only the rule and its parameters decide the value, so that no parent's author can.
    pub fn reads_only_params(&self, library: &Library) -> bool {
        self.pieces().into_iter().all(|id| {
            let piece = library.piece(id);
            library.reads_only_params(piece, &(0..piece.origin.text.len()))
        })
    }

    /// The value, if it is a scalar that holds no template.
    pub fn literal(&self) -> Option<&Json> {
        match &self.shape {
            Shape::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// The entries, if this is a map whose keys are fixed.
    pub fn fields(&self) -> Option<Vec<(&str, &Self)>> {
        let Shape::Map(entries) = &self.shape else { return None };
        let mut fields = Vec::new();
        for (key, value) in entries {
            if key.is_merge_key() {
                return None;
            }
            fields.push((key.literal()?.as_str()?, value));
        }
        Some(fields)
    }

    pub(super) fn is_merge_key(&self) -> bool {
        self.literal().is_some_and(|key| key == "<<")
    }
}

impl Library {
    /// Notes the rule's `let` values, which hide the built-in names that they share.
    pub fn declare_lets(&mut self, lets: &Lets) {
        self.params_are_shadowed = lets.get("params").is_some_and(|value| !value.pieces().is_empty());
    }
}
