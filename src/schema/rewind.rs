//! Shows an object that is served under a newer schema as an older one would have served it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    History, apply_defaults,
    history::{node_at, steps},
    node,
};
use crate::object::{fields, json};

/// An object has these whether or not its schema lists them.
const HEADERS: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[derive(Debug)]
pub struct Rewind {
    /// The older schema, without its own old and removed fields.
    pub older: Value,
    /// As the API server has it.
    pub newer: Value,
    pub newer_history: Option<Arc<History>>,
}

/// The field sets of the managers that have written at or below a field. `None` where they do not tell, as inside a list.
type Writers<'a> = Option<Vec<&'a Value>>;

impl Rewind {
    /// Renamed fields get their old names, and new fields and new defaults go. The older defaults are not applied.
    pub fn apply(&self, object: &mut Value) {
        if let Some(history) = &self.newer_history {
            self.restore_old_names(history, object);
        }
        let managers = object["metadata"]["managedFields"].clone();
        let sets: Vec<&Value> = json::items(&managers).iter().map(|entry| &entry["fieldsV1"]).collect();
        let writers = (!sets.is_empty()).then_some(sets);
        let headers = HEADERS.map(|name| object[name].clone());
        drop_news(object, &self.older, &self.newer, &writers);
        for (name, value) in HEADERS.into_iter().zip(headers) {
            *json::slot(object, &[name]) = value;
        }
    }

    fn restore_old_names(&self, history: &History, object: &mut Value) {
        let mut renamed = object.clone();
        history.fill_new_names(&mut renamed);
        for rename in &history.renames {
            let value = json::at(&renamed, &steps(&rename.to));
            if !value.is_null() && !node_at(&self.older, &rename.from).is_null() {
                json::slot(object, &steps(&rename.from)).clone_from(value);
            }
        }
    }
}

fn drop_news(value: &mut Value, older: &Value, newer: &Value, writers: &Writers<'_>) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_news(item, &older["items"], &newer["items"], &None);
            }
        }
        Value::Object(map) => map.retain(|name, value| {
            let Some(newer_field) = node::field(newer, name) else {
                return true;
            };
            let older_field = node::field(older, name);
            if older_field.is_none() && older.is_object() && !node::is_open(older) {
                return false;
            }
            let older_field = older_field.unwrap_or(&Value::Null);
            let writers = below(writers, name);
            let is_unwritten = writers.as_ref().is_some_and(Vec::is_empty);
            if is_unwritten && is_new_default(value, older_field, newer_field) {
                return false;
            }
            drop_news(value, older_field, newer_field, &writers);
            true
        }),
        _ => {}
    }
}

fn below<'a>(writers: &Writers<'a>, name: &str) -> Writers<'a> {
    let sets = writers.as_ref()?.iter();
    Some(sets.filter_map(|set| fields::field(set, name)).collect())
}

fn is_new_default(value: &Value, older: &Value, newer: &Value) -> bool {
    if newer.get("default").is_none() || newer.get("default") == older.get("default") {
        return false;
    }
    let mut default = Value::Null;
    apply_defaults(&mut default, newer);
    *value == default
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::ShortSchema;

    /// The spec that a rule with the `older` short schema sees. Only the `written` fields have a manager.
    fn seen(older: Value, newer: Value, spec: Value, written: &[&str]) -> Value {
        let define = |spec| {
            let schema: ShortSchema = serde_json::from_value(json!({"spec": spec})).unwrap();
            let defined = schema.define("a.example/v1", "Thing").unwrap();
            let schema = defined.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
            (schema, defined.history)
        };
        let ((older, _), (newer, history)) = (define(older), define(newer));
        let set: Value = written.iter().map(|name| (format!("f:{name}"), json!({}))).collect();
        let mut object = json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": set}}]}, "spec": spec});
        apply_defaults(&mut object, &newer);
        let rewind = Rewind {
            older: older.clone(),
            newer,
            newer_history: Some(Arc::new(history)),
        };
        rewind.apply(&mut object);
        apply_defaults(&mut object, &older);
        assert!(object["metadata"].is_object());
        object["spec"].take()
    }

    #[test]
    fn a_new_default_is_hidden_unless_someone_wrote_that_value() {
        let older = json!({"size": "integer | default=1", "tier": "string"});
        let newer =
            json!({"size": "integer | default=2", "tier": "string | default=gold", "zone": "string | default=a"});
        let see = |spec, written| seen(older.clone(), newer.clone(), spec, written);
        assert_eq!(see(json!({}), &[]), json!({"size": 1}));
        assert_eq!(see(json!({"size": 3}), &[]), json!({"size": 3}));
        assert_eq!(
            see(
                json!({"size": 2, "tier": "gold", "zone": "b"}),
                &["size", "tier", "zone"]
            ),
            json!({"size": 2, "tier": "gold"})
        );
    }

    #[test]
    fn a_renamed_field_has_its_old_name_and_its_old_default() {
        let older = json!({"size": "integer | default=1"});
        let newer = json!({"scale": {"replicas": "integer | default=5 renamedFrom=size"}});
        let see = |spec| seen(older.clone(), newer.clone(), spec, &["size", "scale"]);
        assert_eq!(see(json!({})), json!({"size": 1}));
        assert_eq!(see(json!({"size": 2})), json!({"size": 2}));
        assert_eq!(see(json!({"size": 1, "scale": {"replicas": 3}})), json!({"size": 3}));
    }
}
