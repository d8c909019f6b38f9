//! What a parent's status should say, and the patch that makes it so.
//!
//! A rule owns its fields whole and its conditions by type; what others wrote stays. Once the patch is stored, the same
//! wishes give no further patch, also when several rules write to one parent.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Map, Value as Json, json};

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
    /// The types of the conditions to remove.
    pub departed_conditions: BTreeSet<String>,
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
        let generations = Generations { observed, recorded };
        let mut patch = self.changed_fields(parent, manager, generations);
        let (mut conditions, mut has_changed) = self.merged_conditions(parent, recorded, now);
        if patch.is_empty() && !has_changed {
            return None;
        }
        // This write changes no spec. If it outdated others' conditions, their writes would outdate ours, for ever.
        if observed != recorded {
            for condition in &mut conditions {
                if observed.is_some() && condition["observedGeneration"].as_i64() == observed {
                    condition["observedGeneration"] = recorded.into();
                    has_changed = true;
                }
            }
        }
        if has_changed {
            patch.insert("conditions".to_owned(), conditions.into());
        }
        Some(patch.into())
    }

    /// The fields that `manager` once wrote, and that have left the rule.
    fn departed<'p>(&self, parent: &'p Object, manager: &str) -> Vec<&'p str> {
        if !self.is_complete {
            return Vec::new();
        }
        let entries = parent
            .managed_fields()
            .iter()
            .filter(|entry| entry["manager"] == manager);
        let owned = entries
            .filter_map(|entry| fields::field(&entry["fieldsV1"], "status"))
            .flat_map(json::entries);
        let names = owned.filter_map(|(name, _)| name.strip_prefix("f:"));
        names
            .filter(|name| *name != "conditions" && !self.fields.contains_key(*name))
            .collect()
    }

    fn changed_fields(&self, parent: &Object, manager: &str, generations: Generations) -> Map<String, Json> {
        let departed = self
            .departed(parent, manager)
            .into_iter()
            .map(|name| (name, &Field::Remove));
        let given = self.fields.iter().map(|(name, field)| (name.as_str(), field));
        let mut patch = Map::new();
        for (name, field) in departed.chain(given) {
            let mut value = match field {
                Field::Set(value) if name == "observedGeneration" && value.as_i64() == generations.observed => {
                    generations.recorded.into()
                }
                Field::Set(value) => value.clone(),
                Field::Remove => Json::Null,
                Field::Leave => continue,
            };
            json::drop_nulls(&mut value);
            let live = &parent["status"][name];
            if !is_stored_as(parent, live, &value)
                && let Some(difference) = json::merge_diff(live, &value)
            {
                patch.insert(name.to_owned(), difference);
            }
        }
        patch
    }

    /// The live conditions with ours laid over them, and whether that changed any.
    fn merged_conditions(&self, parent: &Object, recorded: Option<i64>, now: Timestamp) -> (Vec<Json>, bool) {
        let mut conditions = json::items(&parent["status"]["conditions"]).to_vec();
        let before = conditions.len();
        conditions.retain(|condition| !self.departed_conditions.contains(json::text(&condition["type"])));
        let mut has_changed = conditions.len() < before;
        for wanted in &self.conditions {
            let position = conditions
                .iter()
                .position(|condition| condition["type"] == *wanted.kind);
            let old = position.map_or(&Json::Null, |position| &conditions[position]);
            let mut new = old.clone();
            let Condition {
                kind,
                status,
                reason,
                message,
            } = wanted;
            json::merge_patch(
                &mut new,
                &json!({"type": kind, "status": status, "reason": reason, "message": message}),
            );
            // A schema without `observedGeneration` drops it, so it counts only where the live condition has it.
            let is_outdated = old["observedGeneration"]
                .as_i64()
                .is_some_and(|old| Some(old) != recorded);
            has_changed |= is_outdated || !is_stored_as(parent, old, &new);
            json::merge_patch(&mut new, &json!({"observedGeneration": recorded}));
            if old["status"] != wanted.status || old["lastTransitionTime"].is_null() {
                new["lastTransitionTime"] = json::time(now).into();
            }
            match position {
                Some(position) => conditions[position] = new,
                None => conditions.push(new),
            }
        }
        (conditions, has_changed)
    }
}

/// The generation that was rendered from, and the one to write for it.
#[derive(Clone, Copy)]
struct Generations {
    observed: Option<i64>,
    recorded: Option<i64>,
}

/// Whether the server would store `wanted` in the status of `parent` as `live`.
fn is_stored_as(parent: &Object, live: &Json, wanted: &Json) -> bool {
    if live == wanted {
        return true;
    }
    // Wrapped in a map, so that a value that is all zeros equals an absent one.
    let stored = |value: &Json| without_zeros(&json!({"value": value}));
    schema::is_builtin_group(parent.kind().group()) && stored(live) == stored(wanted)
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
        let fields = [
            ("map".to_owned(), Field::Set(json!({"a": 1}))),
            ("stuck".to_owned(), Field::Leave),
        ]
        .into();
        let wanted = Wanted {
            fields,
            is_complete: true,
            ..Wanted::default()
        };
        let live = json!({"map": {"a": 1, "b": 1}, "old": 1, "stuck": 1, "theirs": 1});
        assert_eq!(patch(&wanted, live), Some(json!({"map": {"b": null}, "old": null})));
        assert_eq!(patch(&wanted, json!({"map": {"a": 1}})), None);
    }

    #[test]
    fn a_condition_keeps_its_time_until_its_status_changes() {
        let ready = Condition {
            kind: "Ready".into(),
            status: "True",
            reason: "New".into(),
            message: String::new(),
        };
        let wanted = Wanted {
            conditions: vec![ready],
            ..Wanted::default()
        };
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
