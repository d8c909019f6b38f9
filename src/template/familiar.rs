//! Filters that Helm or Ansible has, under the same name and with the same meaning.

use std::collections::HashSet;

use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};
use serde_json::{Map, Value as Json, json};

use super::{
    convert::from_json,
    fault,
    filters::{b64decode, b64encode, data, marked_data, merge, regex, sha256, text},
    flaw::Flaw,
};
use crate::object::json::scalar_text;

/// For suggestions.
pub const NAMES: &str = "b64enc b64dec sha256sum trunc trimPrefix trimSuffix ternary to_bool combine dict2items \
    items2dict flatten union intersect difference regex_search";

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter("b64enc", b64encode);
    environment.add_filter("b64dec", b64decode);
    environment.add_filter("sha256sum", sha256);
    environment.add_filter("trunc", trunc);
    environment.add_filter("trimPrefix", trim_prefix);
    environment.add_filter("trimSuffix", trim_suffix);
    environment.add_filter("ternary", ternary);
    environment.add_filter("to_bool", to_bool);
    environment.add_filter("combine", combine);
    environment.add_filter("dict2items", dict2items);
    environment.add_filter("items2dict", items2dict);
    environment.add_filter("flatten", flatten);
    environment.add_filter("union", union);
    environment.add_filter("intersect", intersect);
    environment.add_filter("difference", difference);
    environment.add_filter("regex_search", regex_search);
}

/// The first characters or, for a negative length, the last.
fn trunc(value: &Value, length: i64) -> Result<String, Error> {
    let text = text(value)?;
    let count = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX);
    if length >= 0 {
        return Ok(text.chars().take(count).collect());
    }
    Ok(text.chars().skip(text.chars().count().saturating_sub(count)).collect())
}

fn trim_prefix(value: &Value, prefix: &Value) -> Result<String, Error> {
    let whole = text(value)?;
    Ok(whole.strip_prefix(&text(prefix)?).unwrap_or(&whole).to_owned())
}

fn trim_suffix(value: &Value, suffix: &Value) -> Result<String, Error> {
    let whole = text(value)?;
    Ok(whole.strip_suffix(&text(suffix)?).unwrap_or(&whole).to_owned())
}

fn ternary(test: &Value, if_true: &Value, if_false: &Value) -> Value {
    if test.is_true() {
        if_true.clone()
    } else {
        if_false.clone()
    }
}

/// Ansible's `bool`, but for refusing what it would take for false.
fn to_bool(value: &Value) -> Result<bool, Error> {
    match text(value)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err(fault("not one of true, yes, on, 1, false, no, off and 0")),
    }
}

fn combine(state: &State<'_, '_>, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (maps, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let is_recursive = named.get::<Option<bool>>("recursive")?.unwrap_or(false);
    named.assert_all_used()?;
    if is_recursive {
        return merge(state, Rest(maps.to_vec()));
    }
    let mut combined = Map::new();
    for map in maps.iter().filter(|map| !map.is_undefined()) {
        match marked_data(state, map)? {
            Json::Null => {}
            Json::Object(map) => combined.extend(map),
            _ => return Err(fault("`combine` takes maps")),
        }
    }
    Ok(from_json(combined.into()))
}

/// The names of the two fields of a pair.
fn pair_names(named: &Kwargs) -> Result<[&str; 2], Error> {
    let key = named.get::<Option<&str>>("key_name")?.unwrap_or("key");
    let value = named.get::<Option<&str>>("value_name")?.unwrap_or("value");
    named.assert_all_used()?;
    Ok([key, value])
}

fn dict2items(state: &State<'_, '_>, map: &Value, named: Kwargs) -> Result<Value, Error> {
    let [key_name, value_name] = pair_names(&named)?;
    let entries = match collection(state, map)? {
        Json::Null => Map::new(),
        Json::Object(entries) => entries,
        _ => return Err(fault("`dict2items` takes a map")),
    };
    state.consume_fuel((entries.len() * (key_name.len() + value_name.len()) / 64) as u64)?;
    let pairs = entries
        .into_iter()
        .map(|(key, value)| json!({key_name: key, value_name: value}));
    Ok(from_json(pairs.collect()))
}

fn items2dict(state: &State<'_, '_>, pairs: &Value, named: Kwargs) -> Result<Value, Error> {
    let [key_name, value_name] = pair_names(&named)?;
    let mut map = Map::new();
    for pair in list(state, pairs)? {
        let key = scalar_text(&pair[key_name]).ok_or_else(|| fault("an item has no key that is text"))?;
        let value = pair.get(value_name).ok_or(Flaw::HoldsUndefined)?;
        map.insert(key, value.clone());
    }
    Ok(from_json(map.into()))
}

/// Null for undefined, which is empty here as it is in a loop.
fn collection(state: &State<'_, '_>, value: &Value) -> Result<Json, Error> {
    if value.is_undefined() {
        return Ok(Json::Null);
    }
    state.consume_fuel(value.len().unwrap_or(0) as u64)?;
    data(state, value)
}

fn list(state: &State<'_, '_>, value: &Value) -> Result<Vec<Json>, Error> {
    match collection(state, value)? {
        Json::Null => Ok(Vec::new()),
        Json::Array(items) => Ok(items),
        _ => Err(fault("this filter takes a list")),
    }
}

fn flatten(state: &State<'_, '_>, value: &Value, levels: Option<usize>, named: Kwargs) -> Result<Value, Error> {
    fn add(items: Vec<Json>, levels: usize, flat: &mut Vec<Json>) {
        for item in items {
            match item {
                Json::Null => {}
                Json::Array(inner) if levels > 0 => add(inner, levels - 1, flat),
                item => flat.push(item),
            }
        }
    }
    let levels = levels.or(named.get("levels")?).unwrap_or(usize::MAX);
    named.assert_all_used()?;
    let mut flat = Vec::new();
    add(list(state, value)?, levels, &mut flat);
    Ok(from_json(flat.into()))
}

/// In the order of their first appearance, so that a render is always the same.
fn without_repeats(items: impl Iterator<Item = Json>) -> Value {
    let mut seen = HashSet::new();
    from_json(items.filter(|item| seen.insert(item.clone())).collect())
}

fn union(state: &State<'_, '_>, one: &Value, other: &Value) -> Result<Value, Error> {
    Ok(without_repeats(
        list(state, one)?.into_iter().chain(list(state, other)?),
    ))
}

fn intersect(state: &State<'_, '_>, one: &Value, other: &Value) -> Result<Value, Error> {
    let other: HashSet<Json> = list(state, other)?.into_iter().collect();
    Ok(without_repeats(
        list(state, one)?.into_iter().filter(|item| other.contains(item)),
    ))
}

fn difference(state: &State<'_, '_>, one: &Value, other: &Value) -> Result<Value, Error> {
    let other: HashSet<Json> = list(state, other)?.into_iter().collect();
    Ok(without_repeats(
        list(state, one)?.into_iter().filter(|item| !other.contains(item)),
    ))
}

fn regex_search(state: &State<'_, '_>, value: &Value, pattern: &str) -> Result<Option<String>, Error> {
    let text = text(value)?;
    Ok(regex(state, pattern)?
        .find(&text)
        .map(|found| found.as_str().to_owned()))
}
