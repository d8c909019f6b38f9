//! From a YAML tree to JSON, with `<<` merges and the check for duplicate keys.

use std::ops::Range;

use serde_json::{Map, Value as Json};

use super::{Content, Error, Node, Scalar, resolve};

/// Gives scalars their values.
pub trait Scalars {
    type Error: From<Error>;
    /// Whether `<<` before a string is an ordinary key, for a template in that string to merge later.
    const DEFERS_MERGES: bool;
    /// Whether a key may come again, and then has its last value.
    const ALLOWS_REPEATS: bool = false;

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

struct Lenient;

impl Scalars for Lenient {
    type Error = Error;
    const DEFERS_MERGES: bool = false;
    const ALLOWS_REPEATS: bool = true;

    fn value(&mut self, scalar: &Scalar, range: &Range<usize>) -> Result<Option<Json>, Error> {
        resolve(scalar, range).map(Some)
    }
}

/// As Helm reads its own output, in which many charts repeat a label.
pub fn build_leniently(node: &Node) -> Result<Json, Error> {
    Ok(build(node, &mut Lenient)?.unwrap_or_default())
}

pub fn build<S: Scalars>(node: &Node, scalars: &mut S) -> Result<Option<Json>, S::Error> {
    match &node.content {
        Content::Scalar(scalar) => scalars.value(scalar, &node.range),
        Content::List(items) => {
            let mut list = Vec::with_capacity(items.len());
            for item in items.iter() {
                list.extend(build(item, scalars)?);
            }
            Ok(Some(list.into()))
        }
        Content::Map(map) => Ok(Some(build_map(&map.written, scalars)?.into())),
    }
}

/// The keys that `<<` brings yield to those that are written.
fn build_map<S: Scalars>(entries: &[(Node, Node)], scalars: &mut S) -> Result<Map<String, Json>, S::Error> {
    let mut written = Map::new();
    let mut merged = Map::new();
    for (key, value) in entries {
        let Some(value) = build(value, scalars)? else { continue };
        let is_deferred = S::DEFERS_MERGES && value.is_string();
        if key.is_merge_key() && !is_deferred {
            for (name, value) in merge_source(value, &key.range)? {
                insert::<S>(&mut merged, name, value, &key.range)?;
            }
            continue;
        }
        let name = match build(key, scalars)? {
            Some(Json::String(name)) => name,
            Some(name @ (Json::Bool(_) | Json::Number(_))) => name.to_string(),
            Some(_) => return Err(Error::new(&key.range, "a key must be text, not a list, map or null").into()),
            None => continue,
        };
        insert::<S>(&mut written, name, value, &key.range)?;
    }
    if merged.is_empty() {
        return Ok(written);
    }
    merged.append(&mut written);
    Ok(merged)
}

fn insert<S: Scalars>(
    map: &mut Map<String, Json>,
    name: String,
    value: Json,
    range: &Range<usize>,
) -> Result<(), Error> {
    if !S::ALLOWS_REPEATS && map.contains_key(&name) {
        return Err(Error::duplicate_key(range, name));
    }
    map.insert(name, value);
    Ok(())
}

/// The entries that `<<` brings. In a list of maps the earlier wins.
fn merge_source(value: Json, range: &Range<usize>) -> Result<Map<String, Json>, Error> {
    match value {
        Json::Null => Ok(Map::new()),
        Json::Object(map) => Ok(map),
        Json::Array(maps) => {
            let mut all = Map::new();
            for map in maps.into_iter().rev() {
                all.extend(merge_source(map, range)?);
            }
            Ok(all)
        }
        _ => Err(Error::new(range, "`<<` needs a map")),
    }
}
