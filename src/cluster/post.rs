//! Which objects a POST creates just as an apply would. It costs the API server about half as much.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::{
    hooks::ownership::SEAL,
    object::{Kind, json},
    schema,
};

/// The first key of each keyed list in the built-in kinds.
const LIST_KEYS: &[&str] =
    &["name", "containerPort", "port", "mountPath", "devicePath", "ip", "topologyKey", "type", "uid"];

/// A POST also owns the defaults, which a later apply lets go of and the server fills in anew. Those of a custom kind
/// may have changed by then.
pub fn equals_apply(kind: &Kind, body: &Json) -> bool {
    schema::builtin(&kind.api_version, &kind.kind).is_some() && !has_own_life_cycle(&body["metadata"]) && is_plain(body)
}

/// Finalizers, and owners other than the one in the seal, never pass from a POST's field set to an apply's.
fn has_own_life_cycle(metadata: &Json) -> bool {
    let is_sealed =
        |owner: &Json| json::text(&metadata["annotations"][SEAL]).contains(&format!("\"ownerUid\":{}", owner["uid"]));
    metadata.get("finalizers").is_some() || !json::items(&metadata["ownerReferences"]).iter().all(is_sealed)
}

/// A POST may leave a zero or empty value out of its field set, which would look like drift. It also accepts repeated
/// list keys, which no later apply could restate.
fn is_plain(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::Bool(value) => *value,
        Json::Number(number) => number.as_f64() != Some(0.0),
        Json::String(text) => !text.is_empty(),
        Json::Object(map) => !map.is_empty() && map.values().all(is_plain),
        Json::Array(items) => !items.is_empty() && !may_repeat(items) && items.iter().all(is_plain),
    }
}

fn may_repeat(items: &[Json]) -> bool {
    let mut seen = HashSet::new();
    items.len() > 1
        && items.iter().any(|item| match item {
            Json::Object(map) => {
                LIST_KEYS.iter().any(|key| map.get(*key).is_some_and(|value| !seen.insert((*key, value))))
            }
            scalar => !seen.insert(("", scalar)),
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_built_in_kinds_with_no_zero_and_no_repeat_are_posted() {
        let pod = |env: Json| json!({"spec": {"containers": [{"name": "a", "args": ["0", "1"], "env": env}]}});
        let plain = pod(json!([{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]));
        assert!(equals_apply(&Kind::new("v1", "Pod"), &plain));
        assert!(!equals_apply(&Kind::new("example.com/v1", "Pod"), &plain));
        let owned = |uid: &str| json!({"metadata": {"annotations": {SEAL: r#"{"ownerUid":"1"}"#}, "ownerReferences": [{"uid": uid}]}});
        assert_eq!(["1", "2"].map(|uid| equals_apply(&Kind::new("v1", "Pod"), &owned(uid))), [true, false]);
        let repeats = [json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]), json!(["a", "a"])];
        for env in repeats.into_iter().chain([json!(0), json!(""), json!(false), json!([]), json!([{}])]) {
            assert!(!equals_apply(&Kind::new("v1", "Pod"), &pod(env.clone())), "{env}");
        }
    }
}
