//! YAML in a rule file whose strings are templates.

use minijinja::Value;
use serde_json::{Map, Value as Json};

use super::{Error, Library, Mode, PieceId, Scope, convert::omit, from_json, library::Files};
use crate::{diagnostic::Place, object::json::scalar_text, yaml::Document};

#[derive(Debug, Clone)]
pub struct ValueTemplate {
    shape: Shape,
    pub place: Place,
}

#[derive(Debug, Clone)]
enum Shape {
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
            Shape::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).flat_map(Self::pieces).collect()
            }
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

    fn is_merge_key(&self) -> bool {
        self.literal().is_some_and(|key| key == "<<")
    }

    /// `None` if it is `omit`.
    pub fn json(&self, scope: &Scope) -> Result<Option<Json>, Error> {
        match &self.shape {
            Shape::Literal(value) => Ok(Some(value.clone())),
            Shape::Piece(id) => scope.json(*id),
            Shape::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    list.extend(item.json(scope)?);
                }
                Ok(Some(list.into()))
            }
            Shape::Map(entries) => Ok(Some(Self::map(entries, scope)?.into())),
        }
    }

    /// The keys that `<<` brings yield to those that are written.
    fn map(entries: &[(Self, Self)], scope: &Scope) -> Result<Map<String, Json>, Error> {
        let mut merged = Map::new();
        let mut written = Map::new();
        for (key, template) in entries {
            let Some(value) = template.json(scope)? else { continue };
            if key.is_merge_key() {
                match value {
                    Json::Null => {}
                    Json::Object(map) => merged = map,
                    _ => return Err(template.place.error("`<<` needs a map").into()),
                }
                continue;
            }
            let Some(name) = key.text(scope)? else { continue };
            if written.insert(name, value).is_some() {
                return Err(key.place.error("this key is given twice").into());
            }
        }
        merged.append(&mut written);
        Ok(merged)
    }

    /// The value made a string. `None` if it is `omit`.
    pub fn text(&self, scope: &Scope) -> Result<Option<String>, Error> {
        let Some(value) = self.json(scope)? else { return Ok(None) };
        match scalar_text(&value) {
            Some(text) => Ok(Some(text)),
            None => Err(self.place.error("this must be text, not a list, map or null").into()),
        }
    }

    /// The value for other templates to use, so it may be undefined.
    pub(super) fn value(&self, scope: &Scope) -> Result<Value, Error> {
        match &self.shape {
            Shape::Piece(id) => scope.value(*id),
            _ => Ok(self.json(scope)?.map_or_else(omit, from_json)),
        }
    }
}
