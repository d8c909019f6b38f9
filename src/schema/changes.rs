//! Telling whether a new CustomResourceDefinition would harm the objects that exist.

use serde_json::Value;

use super::node::{self, Type};

/// One sentence for each field that `new_crd` drops or retypes, each served version it drops, and a changed scope.
pub fn breaking_changes(old_crd: &Value, new_crd: &Value) -> Vec<String> {
    let mut changes = Vec::new();
    if let (Some(old), Some(new)) = (old_crd["spec"]["scope"].as_str(), new_crd["spec"]["scope"].as_str())
        && old != new
    {
        changes.push(format!("the scope changes from {old} to {new}"));
    }
    for (version, old) in served(old_crd) {
        match served(new_crd).find(|(name, _)| *name == version) {
            Some((_, new)) => compare(old, new, "", &mut |change| changes.push(format!("in {version}, {change}"))),
            None => changes.push(format!("version {version} is no longer served")),
        }
    }
    changes
}

/// The name and schema of each served version.
fn served(crd: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions
        .filter(|version| version["served"] != false)
        .filter_map(|version| Some((version["name"].as_str()?, &version["schema"]["openAPIV3Schema"])))
}

fn compare(old: &Value, new: &Value, path: &str, report: &mut dyn FnMut(String)) {
    let subject = if path.is_empty() { "the object".to_owned() } else { format!("`{path}`") };
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match (Type::of(old), Type::of(new)) {
        (_, Type::Any) => {}
        (was, is) if was != is => report(format!("{subject} changes from {} to {}", was.noun(), is.noun())),
        (Type::List, _) => compare(&old["items"], &new["items"], &format!("{path}[*]"), report),
        (Type::Object, _) => {
            for (name, was) in node::properties(old).filter(|(name, _)| !node::is_header(old, name, path.is_empty())) {
                match node::field(new, name) {
                    Some(is) => compare(was, is, &below(name), report),
                    None if node::is_open(new) => {}
                    None => report(format!("`{}` is dropped", below(name))),
                }
            }
            // A field that is newly described takes the place of whatever was free to be there.
            if let Some(was) = node::map_values(old) {
                node::properties(new).for_each(|(name, is)| compare(was, is, &below(name), report));
            }
            if node::is_open(old) || node::map_values(old).is_some() {
                match node::map_values(new) {
                    Some(is) => compare(&old["additionalProperties"], is, &below("*"), report),
                    None if node::is_open(new) => {}
                    None => report(format!("{subject} no longer keeps fields of any name")),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::ShortSchema;

    fn crd(api_version: &str, schema: Value) -> Value {
        serde_json::from_value::<ShortSchema>(schema).unwrap().crd(api_version, "Thing").unwrap()
    }

    #[test]
    fn adding_fields_and_opening_objects_breaks_nothing() {
        let old = crd("a.io/v1", json!({"spec": {"a": "string", "b": {"c": "string"}, "d": {"e": "string"}}}));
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
            ["the scope changes from Namespaced to Cluster", "version v1 is no longer served"]
        );
    }
}
