//! The slips that Go's `sigs.k8s.io/yaml` forgives when it reads YAML into a Kubernetes type.

use serde_json::{Map, Value};

use super::node::{self, Type};

/// Turns numbers and booleans into text where the schema wants a string, and corrects the case of fields' names.
pub fn coerce(value: &mut Value, schema: &Value) {
    match value {
        Value::Bool(_) | Value::Number(_) if Type::of(schema) == Type::String => *value = value.to_string().into(),
        Value::Array(items) => {
            for item in items {
                coerce(item, &schema["items"]);
            }
        }
        Value::Object(fields) => {
            correct_case(fields, schema);
            for (key, value) in fields {
                if let Some(field) = node::field(schema, key) {
                    coerce(value, field);
                }
            }
        }
        _ => {}
    }
}

/// A field that is also given under its exact name keeps that value.
fn correct_case(fields: &mut Map<String, Value>, schema: &Value) {
    for name in node::field_names(schema) {
        if fields.contains_key(name) {
            continue;
        }
        let written = fields.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
        if let Some(value) = written.and_then(|key| fields.remove(&key)) {
            fields.insert(name.to_owned(), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::builtin;

    fn coerced(mut pod: Value) -> Value {
        coerce(&mut pod, &builtin("v1", "Pod").unwrap().schema());
        pod
    }

    #[test]
    fn scalars_become_text_only_where_nothing_else_would_do() {
        let pod = |text: [Value; 3]| {
            json!({"metadata": {"labels": {"a": text[0]}}, "spec": {"hostNetwork": true, "containers": [{
                "args": [text[1], null],
                "env": [{"name": "PORT", "value": text[2]}],
                "livenessProbe": {"httpGet": {"port": 80}},
                "resources": {"limits": {"cpu": 0.5}},
                "ports": [{"containerPort": "80"}],
                "image": ["a list"],
            }]}})
        };
        assert_eq!(
            coerced(pod([json!(true), json!(1.5), json!(8080)])),
            pod([json!("true"), json!("1.5"), json!("8080")])
        );
    }

    #[test]
    fn fields_get_their_proper_case_and_the_keys_of_maps_keep_theirs() {
        assert_eq!(
            coerced(json!({"Spec": {"nodeselector": {"Rack": 7}, "hostname": "a", "HOSTNAME": "b"}})),
            json!({"spec": {"nodeSelector": {"Rack": "7"}, "hostname": "a", "HOSTNAME": "b"}})
        );
    }
}
