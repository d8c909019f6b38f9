//! What the API server does to a custom resource before it validates it.

use serde_json::Value;

use super::node::{self, Level};

/// Fills in defaults wherever the enclosing object is present. A null field that is not `nullable` counts as absent.
pub fn apply_defaults(value: &mut Value, schema: &Value) {
    if is_unset(value, schema)
        && let Some(default) = schema.get("default")
    {
        *value = default.clone();
    }
    match value {
        Value::Array(items) => {
            for item in items {
                apply_defaults(item, &schema["items"]);
            }
        }
        Value::Object(fields) => {
            for (name, field) in node::properties(schema) {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            fields.retain(|key, value| {
                let Some(field) = node::field(schema, key) else {
                    return true;
                };
                apply_defaults(value, field);
                !is_unset(value, field)
            });
        }
        _ => {}
    }
}

fn is_unset(value: &Value, schema: &Value) -> bool {
    value.is_null() && schema["nullable"] != true
}

/// Drops the fields that the schema does not know. `apiVersion`, `kind` and `metadata` stay.
pub fn prune(value: &mut Value, schema: &Value) {
    prune_node(value, schema, Level::Root, Unknown::Dropped);
}

/// What becomes of the fields that a schema does not describe.
#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    Kept,
    Dropped,
}

/// The items of a list inherit its treatment of unknown fields; the fields of an object do not.
fn prune_node(value: &mut Value, schema: &Value, level: Level, inherited: Unknown) {
    let unknown = if node::is_open(schema) {
        Unknown::Kept
    } else {
        inherited
    };
    match value {
        Value::Array(items) => {
            for item in items {
                prune_node(item, &schema["items"], Level::Nested, unknown);
            }
        }
        Value::Object(fields) => fields.retain(|key, value| {
            if node::is_header(schema, key, level) {
                return true;
            }
            let Some(field) = node::field(schema, key) else {
                return unknown == Unknown::Kept;
            };
            prune_node(value, field, Level::Nested, Unknown::Dropped);
            true
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        let port = json!({"type": "object", "properties": {"port": {"type": "integer", "default": 80}}});
        json!({"type": "object", "properties": {"metadata": {"type": "object"}, "spec": {
            "type": "object", "default": {}, "properties": {
                "size": {"type": "integer", "default": 2},
                "note": {"type": "string"},
                "maybe": {"type": "string", "nullable": true},
                "one": port,
                "list": {"type": "array", "items": port},
                "map": {"type": "object", "additionalProperties": port},
                "free": {"type": "object", node::PRESERVE_UNKNOWN: true, "properties": {"known": port}},
            },
        }}})
    }

    fn after(change: fn(&mut Value, &Value), mut value: Value) -> Value {
        change(&mut value, &schema());
        value
    }

    #[test]
    fn defaults_go_only_into_objects_that_are_present_or_defaulted() {
        assert_eq!(after(apply_defaults, json!({})), json!({"spec": {"size": 2}}));
        assert_eq!(
            after(
                apply_defaults,
                json!({"spec": {"size": 0, "list": [{}], "map": {"a": {}}}})
            ),
            json!({"spec": {"size": 0, "list": [{"port": 80}], "map": {"a": {"port": 80}}}})
        );
    }

    #[test]
    fn nulls_are_defaulted_or_dropped_unless_nullable_or_preserved() {
        let spec = json!({"size": null, "note": null, "maybe": null, "map": {"a": null}, "free": {"x": null}});
        assert_eq!(
            after(apply_defaults, json!({"spec": spec})),
            json!({"spec": {"size": 2, "maybe": null, "map": {}, "free": {"x": null}}})
        );
    }

    #[test]
    fn pruning_keeps_headers_and_preserved_fields() {
        let spec = json!({"kind": "K", "list": [{"x": 1}], "free": {"x": {"y": 1}, "known": {"x": 1}}});
        assert_eq!(
            after(
                prune,
                json!({"kind": "K", "metadata": {"name": "a"}, "x": 1, "spec": spec})
            ),
            json!({"kind": "K", "metadata": {"name": "a"}, "spec": {"list": [{}], "free": {"x": {"y": 1}, "known": {}}}})
        );
    }
}
