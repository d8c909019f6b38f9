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
                let item =
                    |(at, item): (usize, _)| Self::compile(item, document, &below(at.to_string()), library, files);
                Shape::List(items.iter().enumerate().map(item).collect())
            }
            Json::Object(map) => {
                let entry = |(key, value): (&String, _)| {
                    let path = below(key.clone());
                    let key = Self::string(key, document.key_place(&path), library, files);
                    (key, Self::compile(value, document, &path, library, files))
                };
                Shape::Map(map.iter().map(entry).collect())
            }
            _ => Shape::Literal(value.clone()),
        };
        Self { shape, place }
    }

    fn string(text: &str, place: Place, library: &mut Library, files: Files<'_>) -> Self {
        let shape = match ["{{", "{%", "{# "].iter().any(|tag| text.contains(tag)) {
            true => Shape::Piece(library.add(text, place.clone(), Mode::Scalar, files)),
            false => Shape::Literal(text.into()),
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
        entries.iter().map(|(key, value)| Some((key.literal()?.as_str().filter(|key| *key != "<<")?, value))).collect()
    }

    /// `None` if it is `omit`.
    pub fn json(&self, scope: &Scope) -> Result<Option<Json>, Error> {
        match &self.shape {
            Shape::Literal(value) => Ok(Some(value.clone())),
            Shape::Piece(id) => scope.json(*id),
            Shape::List(items) => {
                items.iter().filter_map(|item| item.json(scope).transpose()).collect::<Result<_, _>>().map(Some)
            }
            Shape::Map(entries) => {
                let (mut merged, mut literal) = (Map::new(), Map::new());
                for (key, template) in entries {
                    match (key.literal().is_some_and(|key| key == "<<"), template.json(scope)?) {
                        (_, None) | (true, Some(Json::Null)) => {}
                        (true, Some(Json::Object(map))) => merged = map,
                        (true, Some(_)) => return Err(template.place.error("`<<` needs a map").into()),
                        (false, Some(value)) => {
                            if key.text(scope)?.is_some_and(|key| literal.insert(key, value).is_some()) {
                                return Err(key.place.error("this key is given twice").into());
                            }
                        }
                    }
                }
                merged.append(&mut literal);
                Ok(Some(merged.into()))
            }
        }
    }

    /// The value made a string. `None` if it is `omit`.
    pub fn text(&self, scope: &Scope) -> Result<Option<String>, Error> {
        let not_text = || self.place.error("this must be text, not a list, map or null").into();
        self.json(scope)?.map(|value| scalar_text(&value).ok_or_else(not_text)).transpose()
    }

    /// The value for other templates to use, so it may be undefined.
    pub(super) fn value(&self, scope: &Scope) -> Result<Value, Error> {
        match &self.shape {
            Shape::Piece(id) => scope.value(*id),
            _ => Ok(self.json(scope)?.map_or_else(omit, from_json)),
        }
    }
}
