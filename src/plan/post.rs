//! Creating a child by POST, which costs the API server about half of what an apply does.
//!
//! A POST's manager also owns every default. Handed to a later apply, those would be dropped, with whatever admission
//! had put in their place. So the child notes which fields were sent, until its first apply that drops one.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as Json;

use crate::{
    object::{Kind, Object, canonical, json, marks::FIELDS},
    schema,
};

/// What identifies an item in the keyed lists of the built-in kinds: the first of these that it has.
const LIST_KEYS: &[&str] = &[
    "containerPort",
    "port",
    "mountPath",
    "devicePath",
    "ip",
    "topologyKey",
    "uid",
    "name",
];

/// The fields of built-in kinds in which the API server tells `false` or 0 from no value, so that a POST records them.
const OPTIONAL_SCALARS: &[&str] = &[
    "allocateLoadBalancerNodePorts",
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "backoffLimit",
    "enableServiceLinks",
    "privileged",
    "readOnlyRootFilesystem",
    "replicas",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "suspend",
    "terminationGracePeriodSeconds",
];

/// A short hash of the way to a field. It is stored on children, so it must be the same in every release.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Path([u8; 3]);

impl Path {
    fn then(self, step: &str) -> Self {
        let mut hash = Context::new(&SHA256);
        hash.update(&self.0);
        hash.update(step.as_bytes());
        Self(hash.finish().as_ref().first_chunk().copied().unwrap_or_default())
    }
}

/// The same for a list item and for its key in a field set.
fn item_step(item: &Json) -> Option<String> {
    let (key, value) = LIST_KEYS.iter().find_map(|key| Some((key, item.get(key)?)))?;
    let second = item
        .get("protocol")
        .filter(|protocol| *protocol != "TCP")
        .or_else(|| item.get("whenUnsatisfiable"));
    Some(format!(
        "{key}={},{}",
        canonical::text(value),
        second.map_or("", json::text)
    ))
}

/// Adds the paths below `value`. False if a POST would not record them as an apply does: it may leave a zero or empty
/// value out of its field set, which would look like drift, and it accepts repeated list keys, which no apply can restate.
fn add_paths(value: &Json, path: Path, paths: &mut BTreeSet<Path>) -> bool {
    let mut add = |step: &str, value: &Json| {
        let below = path.then(step);
        let is_new = paths.insert(below);
        let is_plain = add_paths(value, below, paths);
        let keeps_zero = (value.is_boolean() || value.is_number()) && OPTIONAL_SCALARS.contains(&step);
        is_new && (is_plain || keeps_zero)
    };
    match value {
        Json::Null => false,
        Json::Bool(value) => *value,
        Json::Number(number) => number.as_f64() != Some(0.0),
        Json::String(text) => !text.is_empty(),
        Json::Object(map) => {
            let mut is_plain = !map.is_empty();
            for (key, value) in map {
                is_plain &= add(key, value);
            }
            is_plain
        }
        Json::Array(items) => {
            let mut is_plain = !items.is_empty();
            for item in items {
                if let Some(step) = item_step(item) {
                    is_plain &= add(&step, item);
                }
            }
            is_plain
        }
    }
}

/// What to POST, if that makes the same child as applying `body` would.
pub fn body(kind: &Kind, body: &Json) -> Option<Json> {
    schema::builtin(&kind.api_version, &kind.kind)?;
    if body["metadata"].get("finalizers").is_some() {
        return None;
    }
    let mut paths = BTreeSet::new();
    if !add_paths(body, Path::default(), &mut paths) {
        return None;
    }
    let bytes: Vec<u8> = paths.iter().flat_map(|path| path.0).collect();
    let mut body = body.clone();
    *json::slot(&mut body, &["metadata", "annotations", FIELDS]) = BASE64_STANDARD.encode(bytes).into();
    Some(body)
}

/// The fields that the POST of an object gave.
pub struct Sent(BTreeSet<Path>);

impl Sent {
    pub fn of(live: &Object) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(live.annotation(FIELDS)?).ok()?;
        Some(Self(bytes.as_chunks().0.iter().copied().map(Path).collect()))
    }

    /// Then applying `body` has nothing of the POST's to drop.
    pub fn are_all_in(&self, body: &Json) -> bool {
        let mut paths = BTreeSet::new();
        add_paths(body, Path::default(), &mut paths);
        self.0.is_subset(&paths)
    }

    /// Takes the defaults out of the POST's field set.
    pub fn narrow(&self, set: &mut Json) {
        self.narrow_below(Path::default(), set);
    }

    fn narrow_below(&self, path: Path, set: &mut Json) {
        let Json::Object(members) = set else { return };
        members.retain(|name, below| {
            let step = match name.split_once(':') {
                Some(("f", field)) => Some(field.to_owned()),
                Some(("k", key)) => json::parse(key).as_ref().and_then(item_step),
                _ => None,
            };
            let Some(step) = step else { return true };
            let path = path.then(&step);
            self.narrow_below(path, below);
            self.0.contains(&path)
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(container: Json) -> Json {
        json!({"spec": {"containers": [container]}})
    }

    fn posted(object: &Json) -> Option<Object> {
        body(&Kind::new("v1", "Pod"), object).map(Object::new)
    }

    #[test]
    fn only_built_in_kinds_with_no_zero_and_no_repeat_are_posted() {
        let with_env = |env: Json| pod(json!({"name": "a", "args": ["", "-v", "-v"], "env": env}));
        let plain = with_env(json!([{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]));
        assert!(posted(&plain).is_some() && body(&Kind::new("example.com/v1", "Pod"), &plain).is_none());
        let repeats = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
        for env in [
            repeats,
            json!(0),
            json!(""),
            json!(false),
            json!([]),
            json!([{"name": "A", "valueFrom": {}}]),
        ] {
            assert!(posted(&with_env(env.clone())).is_none(), "{env}");
        }
    }

    #[test]
    fn a_new_value_or_field_drops_nothing_but_a_new_list_key_does() {
        let with = |image: &str, port: Json| pod(json!({"name": "a", "image": image, "ports": [port]}));
        let sent = Sent::of(&posted(&with("a", json!({"containerPort": 53}))).unwrap()).unwrap();
        assert!(sent.are_all_in(&with(
            "b",
            json!({"containerPort": 53, "protocol": "TCP", "hostPort": 0})
        )));
        assert!(!sent.are_all_in(&with("a", json!({"containerPort": 54}))));
        assert!(!sent.are_all_in(&with("a", json!({"containerPort": 53, "protocol": "UDP"}))));
        assert!(!sent.are_all_in(&pod(json!({"name": "a", "ports": [{"containerPort": 53}]}))));
    }

    #[test]
    fn the_stored_form_is_pinned_and_tells_what_was_sent_from_defaults() {
        let live = posted(&pod(json!({"name": "a", "ports": [{"containerPort": 53}]}))).unwrap();
        assert_eq!(
            live.annotation("operule.dev/fields"),
            Some("HecMIN2ILEkFOV4XUb7qj2tO7Ey9")
        );
        let set = |port: Json, resources: Option<Json>| {
            let ports = json!({r#"k:{"containerPort":53,"protocol":"TCP"}"#: port});
            let mut container = json!({".": {}, "f:name": {}, "f:ports": ports, "f:resources": resources});
            json::drop_nulls(&mut container);
            json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: container}}})
        };
        let mut owned = set(json!({"f:containerPort": {}, "f:protocol": {}}), Some(json!({})));
        Sent::of(&live).unwrap().narrow(&mut owned);
        assert_eq!(owned, set(json!({"f:containerPort": {}}), None));
    }
}
