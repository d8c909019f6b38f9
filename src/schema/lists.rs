//! Lists whose items must differ: sets, and lists with a key.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    finding::{Finding, quoted},
    node::{self, LIST_MAP_KEYS, LIST_TYPE, Type},
};
use crate::object::json;

/// What tells an item of a keyed list from the others. `None` in any other list.
pub(super) fn key_of(item: &Value, schema: &Value) -> Option<String> {
    if schema[LIST_TYPE] != "map" {
        return None;
    }
    let values: Vec<&Value> = key_names(schema).into_iter().map(|name| &item[name]).collect();
    Some(json!(values).to_string())
}

pub(super) fn by_key<'a>(items: &'a [Value], schema: &Value) -> HashMap<String, &'a Value> {
    items
        .iter()
        .filter_map(|item| Some((key_of(item, schema)?, item)))
        .collect()
}

fn key_names(schema: &Value) -> Vec<&str> {
    json::items(&schema[LIST_MAP_KEYS]).iter().map(json::text).collect()
}

/// The position of the first item that repeats an earlier one, and what to say of it.
pub(super) fn first_repeat(items: &[Value], schema: &Value) -> Option<(usize, Finding)> {
    let message = match schema[LIST_TYPE].as_str()? {
        "set" => "repeats an earlier item".to_owned(),
        "map" => format!("repeats the {} of an earlier item", quoted(&key_names(schema))),
        _ => return None,
    };
    let mut seen = HashSet::new();
    let is_repeat = |item: &Value| !seen.insert(key_of(item, schema).unwrap_or_else(|| item.to_string()));
    Some((items.iter().position(is_repeat)?, Finding::unplaced(message)))
}

/// Once all of a field's markers are applied: checks its list type, and adds what the API server wants with it.
pub(super) fn complete(schema: &mut Value) -> Result<(), Finding> {
    let is_keyed = schema[LIST_TYPE] == "map";
    if is_keyed == key_names(schema).is_empty() {
        return Err(Finding::unplaced("`listType=map` and `listMapKey` go together")
            .help("write it like `[]Port | listType=map listMapKey=name`"));
    }
    if is_keyed {
        return key_names(schema)
            .into_iter()
            .try_for_each(|name| check_key(name, &schema["items"]));
    }
    if schema[LIST_TYPE] == "set" {
        // The items of a set are compared, and owned, as wholes.
        let items = &mut schema["items"];
        match Type::of(items) {
            Type::Object => items["x-kubernetes-map-type"] = json!("atomic"),
            Type::List => items[LIST_TYPE] = json!("atomic"),
            _ => {}
        }
    }
    Ok(())
}

fn check_key(name: &str, items: &Value) -> Result<(), Finding> {
    let Some(field) = items["properties"].get(name) else {
        let finding = Finding::unplaced(format!("the items have no field `{name}` to be their key"));
        let finding = finding.help("for a list of plain values, use `uniqueItems=true`");
        return Err(finding.choose_from(name, &node::field_names(items)));
    };
    if matches!(Type::of(field), Type::List | Type::Object | Type::Any) {
        let message = format!("the key `{name}` is {}", Type::of(field).noun());
        return Err(Finding::unplaced(message).help("choose a string, a number or a boolean"));
    }
    if field.get("default").is_none() && !node::required(items).any(|required| required == name) {
        let message = format!("an item could lack its key `{name}`");
        return Err(Finding::unplaced(message).help("give that field `required=true` or a default"));
    }
    Ok(())
}
