//! Between JSON and the values of the template engine.

use std::sync::Arc;

use jiff::Timestamp;
use minijinja::{
    Error, State, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
use serde_json::Value as Json;

use super::{
    budget::{Budget, NODE_BYTES},
    fault,
    flaw::{Flaw, MAX_DEPTH},
    trace::Trace,
};
use crate::object::{SharedJson, json, nulls};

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

/// What `keep_nulls` makes of a null that stands alone. Within a list or map, a marked null reads as any other.
#[derive(Debug)]
struct KeptNull;

impl Object for KeptNull {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        false
    }
}

fn is_kept_null(value: &Value) -> bool {
    value.downcast_object_ref::<KeptNull>().is_some()
}

/// A list or map inside a shared document, so that objects are not copied into the engine.
struct View {
    root: SharedJson,
    path: Vec<Value>,
    /// For an object of the cluster, down to the fields of its `status` and `metadata`.
    trace: Option<Trace>,
}

fn step<'a>(value: &'a Json, key: &Value) -> Option<&'a Json> {
    match key.as_str() {
        Some(key) => value.get(key),
        None => value.get(key.as_usize()?),
    }
}

impl View {
    fn json(&self) -> &Json {
        self.path
            .iter()
            .try_fold((*self.root).borrow(), step)
            .unwrap_or(&Json::Null)
    }

    fn note_listing(&self) {
        if let Some(trace) = &self.trace {
            trace.list(&self.path);
        }
    }

    fn wrap(root: &SharedJson, value: &Json, path: impl FnOnce() -> Vec<Value>) -> Value {
        match value {
            Json::Null => Value::from(()),
            Json::Bool(value) => Value::from(*value),
            Json::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(signed), _) => Value::from(signed),
                (None, Some(unsigned)) => Value::from(unsigned),
                (None, None) => Value::from(number.as_f64()),
            },
            Json::String(_) if nulls::is_mark(value) => Value::from(()),
            Json::String(text) => Value::from(text.as_str()),
            _ => Value::from_object(Self {
                root: root.clone(),
                path: path(),
                trace: None,
            }),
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
        if self.json().is_array() {
            ObjectRepr::Seq
        } else {
            ObjectRepr::Map
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if let Some(trace) = &self.trace {
            trace.look_up(&self.path, key);
        }
        let value = step(self.json(), key)?;
        let path = || self.path.iter().chain([key]).cloned().collect();
        if self.trace.is_some() && self.path.is_empty() && value.is_object() {
            return Some(Value::from_object(Self {
                root: self.root.clone(),
                path: path(),
                trace: self.trace.clone(),
            }));
        }
        Some(Self::wrap(&self.root, value, path))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.note_listing();
        match self.json() {
            Json::Array(items) => Enumerator::Seq(items.len()),
            map => Enumerator::Values(json::entries(map).map(|(key, _)| Value::from(key.as_str())).collect()),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.note_listing();
        match self.json() {
            Json::Object(map) => Some(map.len()),
            list => Some(json::items(list).len()),
        }
    }
}

pub fn from_json(value: Json) -> Value {
    from_shared(Arc::new(value))
}

pub fn from_shared(root: SharedJson) -> Value {
    let value: &Json = (*root).borrow();
    if nulls::is_mark(value) {
        return Value::from_object(KeptNull);
    }
    View::wrap(&root, value, Vec::new)
}

/// An object of the cluster, with what is read of its status noted in `trace`.
pub fn traced(root: SharedJson, trace: &Trace) -> Value {
    Value::from_object(View {
        root,
        path: Vec::new(),
        trace: Some(trace.clone()),
    })
}

/// `None` for `omit`. The nulls that `keep_nulls` has marked are still marks.
pub fn to_json(value: &Value, budget: &Budget) -> Result<Option<Json>, Flaw> {
    convert(value, budget, 0)
}

fn convert(value: &Value, budget: &Budget, depth: usize) -> Result<Option<Json>, Flaw> {
    match value.downcast_object_ref::<View>() {
        Some(view) if view.trace.is_none() => copy(view.json(), budget, depth).map(Some),
        _ => convert_by_reading(value, budget, depth),
    }
}

/// What reading a view of `value` gives, without a value of the engine for each of its parts.
fn copy(value: &Json, budget: &Budget, depth: usize) -> Result<Json, Flaw> {
    let value = if nulls::is_mark(value) { &Json::Null } else { value };
    budget.write(NODE_BYTES + json::text(value).len())?;
    if depth > MAX_DEPTH {
        return Err(Flaw::TooDeep);
    }
    match value {
        Json::Array(items) => items.iter().map(|item| copy(item, budget, depth + 1)).collect(),
        Json::Object(entries) => {
            let mut copied = serde_json::Map::new();
            for (key, entry) in entries {
                let entry_copy = copy(entry, budget, depth + 1)?;
                budget.write(key.len())?;
                copied.insert(
                    key.clone(),
                    if nulls::is_mark(entry) {
                        nulls::mark()
                    } else {
                        entry_copy
                    },
                );
            }
            Ok(copied.into())
        }
        Json::Number(float) if float.is_f64() => float.as_f64().and_then(json::number).ok_or(Flaw::NotJsonNumber),
        scalar => Ok(scalar.clone()),
    }
}

fn convert_by_reading(value: &Value, budget: &Budget, depth: usize) -> Result<Option<Json>, Flaw> {
    budget.write(NODE_BYTES + value.as_str().map_or(0, str::len))?;
    if depth > MAX_DEPTH {
        return Err(Flaw::TooDeep);
    }
    if is_omit(value) {
        return Ok(None);
    }
    let converted = match value.kind() {
        ValueKind::Undefined if depth == 0 => return Err(Flaw::Undefined),
        ValueKind::Undefined => return Err(Flaw::HoldsUndefined),
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => number(value).ok_or(Flaw::NotJsonNumber)?,
        ValueKind::String => value.as_str().into(),
        ValueKind::Seq | ValueKind::Iterable => convert_list(value, budget, depth)?,
        ValueKind::Map => convert_map(value, budget, depth)?,
        _ if is_kept_null(value) => nulls::mark(),
        _ => return Err(Flaw::NotData),
    };
    Ok(Some(converted))
}

fn convert_list(list: &Value, budget: &Budget, depth: usize) -> Result<Json, Flaw> {
    let mut converted = Vec::new();
    for item in list.try_iter().map_err(unreadable)? {
        converted.extend(convert(&item, budget, depth + 1)?);
    }
    Ok(converted.into())
}

fn convert_map(map: &Value, budget: &Budget, depth: usize) -> Result<Json, Flaw> {
    let mut converted = serde_json::Map::new();
    for key in map.try_iter().map_err(unreadable)? {
        let entry = map.get_item(&key).map_err(unreadable)?;
        let Some(mut entry) = convert(&entry, budget, depth + 1)? else {
            continue;
        };
        if entry.is_null() && is_marked(map, &key) {
            entry = nulls::mark();
        }
        let key = to_text(&key).map_err(|flaw| Flaw::Key(Box::new(flaw)))?;
        budget.write(key.len())?;
        converted.insert(key, entry);
    }
    Ok(converted.into())
}

fn is_marked(map: &Value, key: &Value) -> bool {
    let view = map.downcast_object_ref::<View>();
    view.and_then(|view| step(view.json(), key)).is_some_and(nulls::is_mark)
}

fn unreadable(error: Error) -> Flaw {
    Flaw::Failed(error.to_string())
}

/// A copy to keep in a `namespace`. A loop could otherwise build a value there that holds itself, or is nested so
/// deeply that dropping it overflows the stack.
pub fn flat_copy(state: &State<'_, '_>, value: &Value, depth: usize) -> Result<Value, Error> {
    let is_collection = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map);
    if !is_collection || is_omit(value) || value.downcast_object_ref::<View>().is_some() {
        return Ok(value.clone());
    }
    if depth > MAX_DEPTH {
        return Err(Flaw::TooDeep.into());
    }
    state.consume_fuel(1 + value.len().unwrap_or(0) as u64 / 4)?;
    let copy = |value: &Value| flat_copy(state, value, depth + 1);
    if value.kind() == ValueKind::Map {
        let mut entries = Vec::new();
        for key in value.try_iter()? {
            entries.push((copy(&key)?, copy(&value.get_item(&key)?)?));
        }
        return Ok(Value::from_pairs(entries));
    }
    let mut items = Vec::new();
    for item in value.try_iter()? {
        items.push(copy(&item)?);
    }
    Ok(items.into())
}

fn number(value: &Value) -> Option<Json> {
    if !value.is_integer() {
        return json::number(f64::try_from(value.clone()).ok()?);
    }
    match value.as_i64() {
        Some(signed) => Some(signed.into()),
        None => u64::try_from(value.clone()).ok().map(Json::from),
    }
}

/// How a value reads inside a string. `omit` is empty.
pub fn to_text(value: &Value) -> Result<String, Flaw> {
    if is_omit(value) {
        return Ok(String::new());
    }
    match value.kind() {
        ValueKind::String => Ok(value.as_str().unwrap_or_default().to_owned()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number => match number(value) {
            Some(number) => Ok(number.to_string()),
            None => Err(Flaw::NotText("not finite")),
        },
        ValueKind::Undefined => Err(Flaw::Undefined),
        ValueKind::None => Err(Flaw::NotText("null")),
        ValueKind::Seq | ValueKind::Iterable => Err(Flaw::NotText("a list")),
        ValueKind::Map => Err(Flaw::NotText("a map")),
        _ if is_kept_null(value) => Err(Flaw::NotText("null")),
        _ => Err(Flaw::NotText("not data")),
    }
}

pub fn timestamp(value: &Value) -> Result<Timestamp, Error> {
    let text = to_text(value).map_err(Flaw::in_argument)?;
    text.parse()
        .map_err(|_| fault("not a time such as 2030-01-31T12:00:00Z"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing;

    /// The same data in the engine's own lists and maps, which are read part by part.
    fn rebuilt(value: Value) -> Value {
        match value.kind() {
            ValueKind::Seq => value.try_iter().unwrap().map(rebuilt).collect::<Vec<_>>().into(),
            ValueKind::Map => {
                let entry = |key: Value| (key.clone(), rebuilt(value.get_item(&key).unwrap()));
                Value::from_pairs(value.try_iter().unwrap().map(entry))
            }
            _ => value,
        }
    }

    proptest! {
        #![proptest_config(testing::config(500))]

        #[test]
        fn a_copy_of_a_view_is_what_reading_it_gives(value in testing::json()) {
            let view = from_json(json!([value, 2.0, 0.5, u64::MAX, [nulls::mark()]]));
            let budget = Budget::default();
            prop_assert_eq!(to_json(&view, &budget), to_json(&rebuilt(view.clone()), &budget));
        }
    }
}
