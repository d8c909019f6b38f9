//! What a parent's status should say, and the patch that makes it so.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use crate::{
    object::{Object, fields, json},
    schema,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub kind: String,
    pub status: &'static str,
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    Set(Json),
    Remove,
    /// Its value could not be worked out.
    Leave,
}

#[derive(Debug, Default)]
pub struct Wanted {
    pub fields: BTreeMap<String, Field>,
    /// Whether `fields` names all that the rule owns, so that any other field of ours has left it.
    pub is_complete: bool,
    pub conditions: Vec<Condition>,
}

/// Built-in kinds drop zero values, so there absent counts as zero.
fn without_zeros(value: &Json) -> Json {
    let is_zero = |value: &Json| json::is_empty(value) || *value == "" || *value == 0 || *value == false;
    match value {
        Json::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), without_zeros(value)))
            .filter(|(_, value)| !is_zero(value))
            .collect(),
        Json::Array(items) => items.iter().map(without_zeros).collect(),
        _ if is_zero(value) => Json::Null,
        _ => value.clone(),
    }
}

impl Wanted {
    /// The merge patch of `status` that `parent` needs, if any. `observed` is the generation that was rendered from,
    /// and `recorded` what to write for it: without a status subresource, the write itself raises the generation.
    pub fn patch(
        &self,
        parent: &Object,
        manager: &str,
        observed: Option<i64>,
        recorded: Option<i64>,
        now: Timestamp,
    ) -> Option<Json> {
        let (live, is_builtin) = (&parent["status"], schema::is_builtin_group(parent.kind().group()));
        let is_same = |a: &Json, b: &Json| {
            a == b || (is_builtin && without_zeros(&json!([{"v": a}])) == without_zeros(&json!([{"v": b}])))
        };
        let mut patch = serde_json::Map::new();
        let entries = parent.managed_fields().iter().filter(|entry| entry["manager"] == manager && self.is_complete);
        let owned = entries.filter_map(|entry| fields::field(&entry["fieldsV1"], "status")).flat_map(json::entries);
        let departed = owned.filter_map(|(name, _)| name.strip_prefix("f:"));
        let departed = departed.filter(|name| *name != "conditions" && !self.fields.contains_key(*name));
        for (name, field) in
            departed.map(|name| (name, &Field::Remove)).chain(self.fields.iter().map(|(n, f)| (n.as_str(), f)))
        {
            let mut value = match field {
                Field::Set(value) if name == "observedGeneration" && value.as_i64() == observed => recorded.into(),
                Field::Set(value) => value.clone(),
                Field::Remove => Json::Null,
                Field::Leave => continue,
            };
            json::drop_nulls(&mut value);
            if !is_same(&live[name], &value) {
                patch.extend(json::merge_diff(&live[name], &value).map(|diff| (name.to_owned(), diff)));
            }
        }
        let mut conditions = json::items(&live["conditions"]).to_vec();
        let mut has_changed = false;
        for wanted in &self.conditions {
            let at = conditions.iter().position(|condition| condition["type"] == *wanted.kind);
            let old = at.map_or(Json::Null, |at| conditions[at].clone());
            let mut new = old.clone();
            let fields = json!({"type": wanted.kind, "status": wanted.status, "reason": wanted.reason, "message": wanted.message});
            json::merge_patch(&mut new, &fields);
            // A schema without `observedGeneration` drops it, so it counts only where the live condition has it.
            has_changed |=
                !is_same(&old, &new) || old["observedGeneration"].as_i64().is_some_and(|old| Some(old) != recorded);
            json::merge_patch(&mut new, &json!({"observedGeneration": recorded}));
            if old["status"] != wanted.status || old["lastTransitionTime"].is_null() {
                new["lastTransitionTime"] = json::time(now).into();
            }
            match at {
                Some(at) => conditions[at] = new,
                None => conditions.push(new),
            }
        }
        if has_changed {
            patch.insert("conditions".to_owned(), conditions.into());
        }
        Some(patch.into()).filter(|patch| !json::is_empty(patch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(wanted: &Wanted, status: Json) -> Option<Json> {
        let ours = json!([{"manager": "m", "fieldsV1": {"f:status": {".": {}, "f:old": {}, "f:stuck": {}}}}]);
        let parent =
            Object::new(json!({"apiVersion": "a.b/v1", "metadata": {"managedFields": ours}, "status": status}));
        wanted.patch(&parent, "m", Some(2), Some(2), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn fields_are_owned_whole_and_those_of_others_stay() {
        let fields = [("map".to_owned(), Field::Set(json!({"a": 1}))), ("stuck".to_owned(), Field::Leave)].into();
        let wanted = Wanted { fields, is_complete: true, conditions: Vec::new() };
        let live = json!({"map": {"a": 1, "b": 1}, "old": 1, "stuck": 1, "theirs": 1});
        assert_eq!(patch(&wanted, live), Some(json!({"map": {"b": null}, "old": null})));
        assert_eq!(patch(&wanted, json!({"map": {"a": 1}})), None);
    }

    #[test]
    fn a_condition_keeps_its_time_until_its_status_changes() {
        let ready = Condition { kind: "Ready".into(), status: "True", reason: "New".into(), message: String::new() };
        let wanted = Wanted { conditions: vec![ready], ..Wanted::default() };
        let live = |status, reason| {
            let ours =
                json!({"type": "Ready", "status": status, "reason": reason, "message": "", "lastTransitionTime": "t"});
            json!({"conditions": [{"type": "Theirs"}, ours]})
        };
        assert_eq!(patch(&wanted, live("True", "New")), None);
        let reworded = patch(&wanted, live("True", "Old")).unwrap();
        assert_eq!(reworded["conditions"][0], json!({"type": "Theirs"}));
        assert_eq!(reworded["conditions"][1]["lastTransitionTime"], "t");
        assert_eq!(
            patch(&wanted, live("False", "New")).unwrap()["conditions"][1]["lastTransitionTime"],
            "1970-01-01T00:00:00Z"
        );
    }
}
