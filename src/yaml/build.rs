//! From a YAML tree to JSON, with `<<` merges and the check for duplicate keys.

use std::ops::Range;

use serde_json::{Map, Value as Json};

use super::{Content, Error, Node, Scalar, resolve};

/// Gives scalars their values.
pub trait Scalars {
    type Error: From<Error>;
    /// Whether `<<` before a string is an ordinary key, for a template in that string to merge later.
    const DEFERS_MERGES: bool;

    /// `None` drops the entry or item.
    fn value(&mut self, scalar: &Scalar, range: &Range<usize>) -> Result<Option<Json>, Self::Error>;
}

/// Scalars as they are written.
pub struct Literal;

impl Scalars for Literal {
    type Error = Error;
    const DEFERS_MERGES: bool = true;

    fn value(&mut self, scalar: &Scalar, range: &Range<usize>) -> Result<Option<Json>, Error> {
        resolve(scalar, range).map(Some)
    }
}

pub fn build<S: Scalars>(node: &Node, scalars: &mut S) -> Result<Option<Json>, S::Error> {
    match &node.content {
        Content::Scalar(scalar) => scalars.value(scalar, &node.range),
        Content::List(items) => {
            items.iter().filter_map(|item| build(item, scalars).transpose()).collect::<Result<_, _>>().map(Some)
        }
        Content::Map(entries) => build_map(entries, scalars).map(|map| Some(map.into())),
    }
}

fn build_map<S: Scalars>(entries: &[(Node, Node)], scalars: &mut S) -> Result<Map<String, Json>, S::Error> {
    let (mut literal, mut merged) = (Map::new(), Map::new());
    for (key, value) in entries {
        let Some(value) = build(value, scalars)? else { continue };
        if key.is_merge_key() && !(S::DEFERS_MERGES && value.is_string()) {
            for (name, value) in merge_source(value, &key.range)? {
                insert(&mut merged, name, value, &key.range)?;
            }
            continue;
        }
        let name = match build(key, scalars)? {
            Some(Json::String(name)) => name,
            Some(name @ (Json::Bool(_) | Json::Number(_))) => name.to_string(),
            Some(_) => return Err(Error::new(&key.range, "a key must be text, not a list, map or null").into()),
            None => continue,
        };
        insert(&mut literal, name, value, &key.range)?;
    }
    if merged.is_empty() {
        return Ok(literal);
    }
    merged.append(&mut literal);
    Ok(merged)
}

fn insert(map: &mut Map<String, Json>, name: String, value: Json, range: &Range<usize>) -> Result<(), Error> {
    if map.contains_key(&name) {
        return Err(Error::new(range, format!("the key `{name}` is given twice")).help("remove one of them"));
    }
    map.insert(name, value);
    Ok(())
}

/// The entries that `<<` brings. In a list of maps the earlier wins.
fn merge_source(value: Json, range: &Range<usize>) -> Result<Map<String, Json>, Error> {
    match value {
        Json::Null => Ok(Map::new()),
        Json::Object(map) => Ok(map),
        Json::Array(maps) => maps.into_iter().rev().try_fold(Map::new(), |mut all, map| {
            all.append(&mut merge_source(map, range)?);
            Ok(all)
        }),
        _ => Err(Error::new(range, "`<<` needs a map")),
    }
}
