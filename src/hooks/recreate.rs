//! Whether a changed render really needs a new object, judged from the API server's dry runs.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use crate::object::{
    json,
    path::{self, JsonPath},
    quantity,
};

/// The part of an object whose change means replacing it. Stored hashes are made from it.
pub fn fixed_part(object: &Json, changeable: &[&[JsonPath]]) -> Json {
    let mut fixed = object.clone();
    for paths in changeable {
        path::cut(paths, &mut fixed);
    }
    for field in ["apiVersion", "metadata", "status"] {
        json::remove(&mut fixed, &[field]);
    }
    fixed
}

/// `applied` is the server's answer to a dry run of the new render, so defaults and webhooks are on both sides.
pub fn differs(live: &Json, applied: &Json, changeable: &[&[JsonPath]]) -> bool {
    fixed_part(live, changeable) != fixed_part(applied, changeable)
}

/// Whether a refusal's cause is only that `live` itself holds the port or address.
pub fn is_held_by(cause: &str, live: &Json) -> bool {
    let ports = json::items(&live["spec"]["ports"]).iter().map(|port| &port["nodePort"]);
    let held = ports
        .chain([&live["spec"]["healthCheckNodePort"]])
        .chain(json::items(&live["spec"]["clusterIPs"]));
    let held: HashSet<String> = held.filter_map(json::scalar_text).collect();
    let mut words = cause
        .split([' ', '"', '{', '}', '[', ']', ','])
        .map(|word| word.trim_end_matches(':'));
    cause.contains("already allocated") && words.any(|word| held.contains(word))
}

/// One of the lists in "exceeded quota: q, requested: cpu=4,pods=1, used: cpu=1,pods=2, limited: cpu=2,pods=2".
fn amounts<'a>(refusal: &'a str, list: &str) -> HashMap<&'a str, f64> {
    let text = refusal
        .split_once(&format!("{list}: "))
        .map_or("", |(_, rest)| rest.split(' ').next().unwrap_or_default());
    text.split(',')
        .filter_map(|amount| amount.split_once('='))
        .filter_map(|(name, amount)| Some((name, quantity::parse(amount)?)))
        .collect()
}

/// Whether a successor that exceeds a quota would fit once its predecessor is gone. What that frees is known only from
/// the refusal of a copy of it; where that says nothing, nothing is counted on.
pub fn would_fit(successor_refusal: &str, copy_refusal: &str) -> bool {
    let requested = amounts(successor_refusal, "requested");
    let used = amounts(successor_refusal, "used");
    let limited = amounts(successor_refusal, "limited");
    let freed = amounts(copy_refusal, "requested");
    let fits = |name: &str, amount: f64| Some(used.get(name)? - freed.get(name)? + amount <= limited.get(name)? + 1e-9);
    !requested.is_empty() && requested.iter().all(|(name, amount)| fits(name, *amount) == Some(true))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fixed_part_counts() {
        let size = [JsonPath::parse("$.spec.size").unwrap()];
        let live = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"size": 1, "image": "a"}, "status": {}});
        assert!(!differs(&live, &json!({"spec": {"size": 2, "image": "a"}}), &[&size]));
        assert!(differs(&live, &json!({"spec": {"size": 1, "image": "b"}}), &[&size]));
    }

    #[test]
    fn only_what_the_predecessor_itself_holds_is_excused() {
        let live = json!({"spec": {"ports": [{"nodePort": 30001}]}});
        assert!(is_held_by(
            "Invalid value: 30001: provided port is already allocated",
            &live
        ));
        assert!(!is_held_by(
            "Invalid value: 30002: provided port is already allocated",
            &live
        ));
        let refusal = |cpu| {
            format!("exceeded quota: q, requested: cpu={cpu},pods=1, used: cpu=900m,pods=2, limited: cpu=1,pods=2")
        };
        assert!(would_fit(&refusal("600m"), &refusal("500m")));
        assert!(!would_fit(&refusal("601m"), &refusal("500m")) && !would_fit(&refusal("600m"), "already exists"));
    }
}
