//! Telling whether a new CustomResourceDefinition would harm the objects that exist.

use serde_json::Value;

use super::node::{self, Level, Type};
use crate::object::crd::Crd;

/// One sentence for each field that `new_crd` drops or retypes, each served version it drops, and a changed scope.
pub fn breaking_changes(old_crd: &Value, new_crd: &Value) -> Vec<String> {
    let old_crd = Crd::new(old_crd);
    let new_crd = Crd::new(new_crd);
    let mut changes = Vec::new();
    if let Some(old) = old_crd.scope()
        && let Some(new) = new_crd.scope()
        && old != new
    {
        changes.push(format!("the scope changes from {old} to {new}"));
    }
    for old in old_crd.served_versions() {
        let version = old.name();
        let Some(new) = new_crd.served_versions().find(|new| new.name() == version) else {
            changes.push(format!("version {version} is no longer served"));
            continue;
        };
        let mut in_version = Vec::new();
        compare(
            old.schema().unwrap_or(&Value::Null),
            new.schema().unwrap_or(&Value::Null),
            "",
            &mut in_version,
        );
        changes.extend(in_version.iter().map(|change| format!("in {version}, {change}")));
    }
    changes
}

fn subject(path: &str) -> String {
    if path.is_empty() {
        "the object".to_owned()
    } else {
        format!("`{path}`")
    }
}

fn compare(old: &Value, new: &Value, path: &str, changes: &mut Vec<String>) {
    match (Type::of(old), Type::of(new)) {
        (_, Type::Any) => {}
        (was, is) if was != is => {
            changes.push(format!(
                "{} changes from {} to {}",
                subject(path),
                was.noun(),
                is.noun()
            ));
        }
        (Type::List, _) => compare(&old["items"], &new["items"], &format!("{path}[*]"), changes),
        (Type::Object, _) => compare_fields(old, new, path, changes),
        _ => {}
    }
}

fn compare_fields(old: &Value, new: &Value, path: &str, changes: &mut Vec<String>) {
    let below = |name: &str| {
        if path.is_empty() {
            name.to_owned()
        } else {
            format!("{path}.{name}")
        }
    };
    let level = if path.is_empty() { Level::Root } else { Level::Nested };
    for (name, was) in node::properties(old) {
        if node::is_header(old, name, level) {
            continue;
        }
        match node::field(new, name) {
            Some(is) => compare(was, is, &below(name), changes),
            None if node::is_open(new) => {}
            None => changes.push(format!("`{}` is dropped", below(name))),
        }
    }
    // A field that is newly described takes the place of whatever was free to be there.
    if let Some(was) = node::map_values(old) {
        for (name, is) in node::properties(new) {
            compare(was, is, &below(name), changes);
        }
    }
    if node::is_open(old) || node::map_values(old).is_some() {
        match node::map_values(new) {
            Some(is) => compare(&old["additionalProperties"], is, &below("*"), changes),
            None if node::is_open(new) => {}
            None => changes.push(format!("{} no longer keeps fields of any name", subject(path))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::ShortSchema;

    fn crd(api_version: &str, schema: Value) -> Value {
        serde_json::from_value::<ShortSchema>(schema)
            .unwrap()
            .crd(api_version, "Thing")
            .unwrap()
    }

    #[test]
    fn adding_fields_and_opening_objects_breaks_nothing() {
        let old = crd(
            "a.io/v1",
            json!({"spec": {"a": "string", "b": {"c": "string"}, "d": {"e": "string"}}}),
        );
        let new = json!({"spec": {"a": "string | default=x", "b": "object", "d": "map[string]string", "f": "integer"}});
        assert!(breaking_changes(&old, &crd("a.io/v1", new)).is_empty());
    }

    #[test]
    fn dropped_and_retyped_fields_are_named() {
        let old = json!({"spec": {"a": {"b": "string"}, "c": "[]string", "d": "map[string]string", "e": "object"}});
        let new = json!({"spec": {"c": "[]integer", "d": "map[string]boolean", "e": {"f": "string"}}});
        assert_eq!(
            breaking_changes(&crd("a.io/v1", old), &crd("a.io/v1", new)),
            [
                "in v1, `spec.a` is dropped",
                "in v1, `spec.c[*]` changes from a string to an integer",
                "in v1, `spec.d.*` changes from a string to a boolean",
                "in v1, `spec.e` no longer keeps fields of any name",
            ]
        );
    }

    #[test]
    fn a_dropped_version_and_a_changed_scope_are_named() {
        assert_eq!(
            breaking_changes(&crd("a.io/v1", json!({})), &crd("a.io/v2", json!({"scope": "Cluster"}))),
            [
                "the scope changes from Namespaced to Cluster",
                "version v1 is no longer served"
            ]
        );
    }
}
