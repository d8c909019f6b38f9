//! Between JSON and the values of the template engine.

use std::sync::Arc;

use minijinja::{
    Error, State, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
use serde_json::Value as Json;

use super::{
    budget::{Budget, NODE_BYTES},
    fault,
};
use crate::object::json;

const MAX_DEPTH: usize = 120;
pub const UNDEFINED: &str = "is undefined";
pub const HOLDS_UNDEFINED: &str = "holds an undefined value";

/// The value that drops its key or list item. Read as a list or map, it is empty.
#[derive(Debug)]
struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(0)
    }

    fn is_true(self: &Arc<Self>) -> bool {
        false
    }
}

pub fn omit() -> Value {
    Value::from_object(Omit)
}

pub fn is_omit(value: &Value) -> bool {
    value.downcast_object_ref::<Omit>().is_some()
}

/// A list or map inside a shared document, so that objects are not copied into the engine.
struct View {
    root: Arc<Json>,
    path: Vec<Value>,
}

fn step<'a>(value: &'a Json, key: &Value) -> Option<&'a Json> {
    match key.as_str() {
        Some(key) => value.get(key),
        None => value.get(key.as_usize()?),
    }
}

impl View {
    fn json(&self) -> &Json {
        self.path.iter().try_fold(&*self.root, step).unwrap_or(&Json::Null)
    }

    fn wrap(root: &Arc<Json>, value: &Json, path: impl FnOnce() -> Vec<Value>) -> Value {
        match value {
            Json::Null => Value::from(()),
            Json::Bool(value) => Value::from(*value),
            Json::Number(number) => (number.as_i64().map(Value::from))
                .or_else(|| number.as_u64().map(Value::from))
                .unwrap_or_else(|| Value::from(number.as_f64())),
            Json::String(text) => Value::from(text.as_str()),
            _ => Value::from_object(Self { root: root.clone(), path: path() }),
        }
    }
}

impl std::fmt::Debug for View {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("View")
    }
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.json().is_array() { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let value = step(self.json(), key)?;
        Some(Self::wrap(&self.root, value, || self.path.iter().chain([key]).cloned().collect()))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.json() {
            Json::Array(items) => Enumerator::Seq(items.len()),
            map => Enumerator::Values(json::entries(map).map(|(key, _)| Value::from(key.as_str())).collect()),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        let value = self.json();
        Some(value.as_object().map_or_else(|| json::items(value).len(), |map| map.len()))
    }
}

pub fn from_json(value: Json) -> Value {
    from_shared(Arc::new(value))
}

pub fn from_shared(root: Arc<Json>) -> Value {
    View::wrap(&root, &root, Vec::new)
}

/// `None` for `omit`. An error finishes the sentence "the expression ..." and never quotes the value.
pub fn to_json(value: &Value, budget: &Budget) -> Result<Option<Json>, String> {
    convert(value, budget, 0)
}

fn convert(value: &Value, budget: &Budget, depth: usize) -> Result<Option<Json>, String> {
    let too_large = |limit: String| format!("is too large: {limit}");
    budget.write(NODE_BYTES + value.as_str().map_or(0, str::len)).map_err(too_large)?;
    if depth > MAX_DEPTH {
        return Err(format!("is nested more than {MAX_DEPTH} deep"));
    }
    let items = || value.try_iter().map_err(|error| error.to_string());
    Ok(Some(match value.kind() {
        _ if is_omit(value) => return Ok(None),
        ValueKind::Undefined => return Err(if depth == 0 { UNDEFINED } else { HOLDS_UNDEFINED }.to_owned()),
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => number(value).ok_or("is a number that JSON cannot hold")?,
        ValueKind::String => value.as_str().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            items()?.filter_map(|item| convert(&item, budget, depth + 1).transpose()).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let mut map = serde_json::Map::new();
            for key in items()? {
                let entry = value.get_item(&key).map_err(|error| error.to_string())?;
                if let Some(entry) = convert(&entry, budget, depth + 1)? {
                    let key = to_text(&key).map_err(|cause| format!("has a key that {cause}"))?;
                    budget.write(key.len()).map_err(too_large)?;
                    map.insert(key, entry);
                }
            }
            map.into()
        }
        _ => return Err("is not data (is a call missing its parentheses?)".to_owned()),
    }))
}

/// A copy to keep in a `namespace`. A loop could otherwise build a value there that holds itself, or is nested so
/// deeply that dropping it overflows the stack.
pub fn flat_copy(state: &State<'_, '_>, value: &Value, depth: usize) -> Result<Value, Error> {
    let is_collection = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map);
    if !is_collection || is_omit(value) || value.downcast_object_ref::<View>().is_some() {
        return Ok(value.clone());
    }
    if depth > MAX_DEPTH {
        return Err(fault(format!("is nested more than {MAX_DEPTH} deep")));
    }
    state.consume_fuel(1 + value.len().unwrap_or(0) as u64 / 4)?;
    let copy = |value: Value| flat_copy(state, &value, depth + 1);
    if value.kind() != ValueKind::Map {
        return value.try_iter()?.map(copy).collect::<Result<Vec<_>, _>>().map(Value::from);
    }
    let entry = |key: Value| Ok((copy(key.clone())?, copy(value.get_item(&key)?)?));
    value.try_iter()?.map(entry).collect::<Result<Vec<_>, Error>>().map(Value::from_pairs)
}

fn number(value: &Value) -> Option<Json> {
    match value.is_integer() {
        true => value.as_i64().map(Json::from).or_else(|| u64::try_from(value.clone()).ok().map(Json::from)),
        false => json::number(f64::try_from(value.clone()).ok()?),
    }
}

/// How a value reads inside a string. `omit` is empty.
pub fn to_text(value: &Value) -> Result<String, String> {
    let not_text = |what: &str| Err(format!("is {what}, where text is needed"));
    match value.kind() {
        _ if is_omit(value) => Ok(String::new()),
        ValueKind::String => Ok(value.as_str().unwrap_or_default().to_owned()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number => number(value).map_or_else(|| not_text("not finite"), |number| Ok(number.to_string())),
        ValueKind::Undefined => Err(UNDEFINED.to_owned()),
        ValueKind::None => not_text("null"),
        ValueKind::Seq | ValueKind::Iterable => not_text("a list"),
        ValueKind::Map => not_text("a map"),
        _ => not_text("not data"),
    }
}
