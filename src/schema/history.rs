//! The fields that a kind once had. Objects may still set them, and templates never see them.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::defaults::{apply_defaults, prune};
use crate::object::json;

/// Field names from the root of an object.
pub type Path = Vec<String>;

/// The step of a path that stands for each item of a list, or each value of a map.
pub(super) const EACH: &str = "*";

#[derive(Debug, Default, Serialize)]
pub struct History {
    /// Where a field has several old names, the newest comes first.
    pub renames: Vec<Rename>,
    pub removed: Vec<Path>,
    /// The schema as templates see it: without old and removed fields, and with the defaults of renamed ones.
    pub current: Value,
}

#[derive(Debug, Serialize)]
pub struct Rename {
    pub from: Path,
    pub to: Path,
}

/// An old or removed field that an object sets.
#[derive(Debug, PartialEq)]
pub struct Outdated<'a> {
    pub field: &'a Path,
    /// `None` if the field was removed.
    pub new_name: Option<&'a Path>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.renames.is_empty() && self.removed.is_empty()
    }

    /// Gives `object` the current shape. A renamed field has its own value, else an old name's, else its default.
    pub fn update(&self, object: &mut Value) {
        self.fill_new_names(object);
        prune(object, &self.current);
        apply_defaults(object, &self.current);
    }

    pub(super) fn fill_new_names(&self, object: &mut Value) {
        for Rename { from, to } in &self.renames {
            let old = json::at(object, &steps(from));
            if !old.is_null() && json::at(object, &steps(to)).is_null() {
                *json::slot(object, &steps(to)) = old.clone();
            }
        }
    }

    pub fn outdated_in(&self, object: &Value) -> Vec<Outdated<'_>> {
        let renamed = self.renames.iter().map(|rename| (&rename.from, Some(&rename.to)));
        let removed = self.removed.iter().map(|field| (field, None));
        renamed
            .chain(removed)
            .filter(|(field, _)| is_set(object, field))
            .map(|(field, new_name)| Outdated { field, new_name })
            .collect()
    }

    /// The old or removed field that `path` is, or is inside.
    pub fn outdated_at(&self, path: &[&str]) -> Option<Outdated<'_>> {
        let holds = |field: &Path| {
            field.len() <= path.len() && field.iter().zip(path).all(|(own, step)| own == step || own == EACH)
        };
        if let Some(rename) = self.renames.iter().find(|rename| holds(&rename.from)) {
            return Some(Outdated {
                field: &rename.from,
                new_name: Some(&rename.to),
            });
        }
        let field = self.removed.iter().find(|field| holds(field))?;
        Some(Outdated { field, new_name: None })
    }
}

impl fmt::Display for Outdated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = self.field.join(".");
        match self.new_name {
            Some(new_name) => write!(f, "`{field}` is now `{}`", new_name.join(".")),
            None => write!(f, "`{field}` was removed"),
        }
    }
}

fn is_set(value: &Value, path: &[String]) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return !value.is_null();
    };
    if step != EACH {
        return is_set(&value[step], rest);
    }
    let values = json::entries(value).map(|(_, value)| value);
    json::items(value).iter().chain(values).any(|item| is_set(item, rest))
}

pub(super) fn steps(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

/// The schema of the field at `path`, or null.
pub(super) fn node_at<'a>(schema: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(schema, |schema, step| &schema["properties"][step])
}

/// As `node_at`, through lists and maps too.
pub(super) fn node_at_mut<'a>(schema: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(schema, |schema, step| match step.as_str() {
        EACH if schema.get("items").is_some() => schema.get_mut("items"),
        EACH if schema.get("additionalProperties").is_some() => schema.get_mut("additionalProperties"),
        name => schema.get_mut("properties")?.get_mut(name),
    })
}
