//! Field sets, as server-side apply records them in `managedFields`.
//!
//! A set is a tree keyed by `f:<field>`, `k:<list keys>` and `v:<list value>`. `{}` is a leaf, and `.` marks a node
//! that is owned itself beside its children.

use serde_json::{Map, Value as Json, json};

use super::json::{entries, is_empty, items, slot};

pub fn field<'a>(set: &'a Json, name: &str) -> Option<&'a Json> {
    set.get(format!("f:{name}"))
}

fn is_leaf(set: &Json) -> bool {
    entries(set).all(|(key, _)| key == ".")
}

/// A list item as a set names it.
struct Member<'a> {
    name: &'a str,
    /// The key fields or, in a list of scalars, the value.
    identity: Json,
    set: &'a Json,
}

impl<'a> Member<'a> {
    fn all(set: &'a Json) -> Vec<Self> {
        let member = |(name, set): (&'a String, &'a Json)| {
            let identity = name.strip_prefix("k:").or_else(|| name.strip_prefix("v:"))?;
            Some(Self { name, identity: serde_json::from_str(identity).ok()?, set })
        };
        entries(set).filter_map(member).collect()
    }

    /// How many key fields `item` gives, if all of those agree. The server defaults the others.
    fn agreement(&self, item: &Json) -> Option<usize> {
        if self.name.starts_with("v:") {
            return (self.identity == *item).then_some(1);
        }
        let mut given = entries(&self.identity).filter_map(|(key, value)| Some(item.get(key)? == value));
        given.try_fold(0, |count, agrees| agrees.then_some(count + 1)).filter(|count| *count > 0)
    }
}

/// The member for each item, each used once, and first by the item that agrees on most.
fn pair<'m, 'a>(list: &[Json], members: &'m [Member<'a>]) -> Vec<Option<&'m Member<'a>>> {
    let mut candidates = Vec::new();
    for (at, item) in list.iter().enumerate() {
        let agreeing = members.iter().enumerate().filter_map(|(index, member)| Some((member.agreement(item)?, index)));
        candidates.extend(agreeing.map(|(count, index)| (std::cmp::Reverse(count), at, index)));
    }
    candidates.sort_unstable();
    let (mut paired, mut used) = (vec![None; list.len()], vec![false; members.len()]);
    for (_, at, index) in candidates {
        if paired[at].is_none() && !std::mem::replace(&mut used[index], true) {
            paired[at] = Some(&members[index]);
        }
    }
    paired
}

/// Whether a rendered field has left `ours`. Whoever changes or removes a field takes it out of our set, while
/// defaults, normalising and webhooks do not; so values are never compared.
pub fn has_drifted(render: &Json, live: &Json, ours: Option<&Json>, others: &[&Json]) -> bool {
    if is_empty(render) {
        return ours.is_none()
            && match render {
                Json::Array(_) => !is_empty(live) && others.iter().any(|set| is_leaf(set)),
                Json::Object(_) => live.is_null(),
                _ => false,
            };
    }
    if let Some(set) = ours.filter(|set| is_leaf(set) && (render.is_object() || render.is_array())) {
        // A leaf is an atomic value, or a map or list that we still own after losing all that was in it.
        return is_empty(live) || others.iter().any(|other| !is_leaf(other) && *other != set);
    }
    let below = |name: &str| others.iter().filter_map(|set| set.get(name)).collect::<Vec<_>>();
    match render {
        Json::Object(map) => map.iter().any(|(key, value)| {
            let name = format!("f:{key}");
            has_drifted(value, &live[key], ours.and_then(|set| set.get(&name)), &below(&name))
        }),
        Json::Array(list) => {
            let members = ours.map(Member::all).unwrap_or_default();
            let mut previous = None;
            list.iter().zip(pair(list, &members)).any(|(item, member)| {
                let Some(member) = member else { return true };
                // An item that we own and the object lacks was removed by a webhook.
                let Some(at) =
                    items(live).iter().position(|live| member.agreement(live) == member.agreement(&member.identity))
                else {
                    return false;
                };
                previous.replace(at) > Some(at) || has_drifted(item, &live[at], Some(member.set), &below(member.name))
            })
        }
        _ => ours.is_none(),
    }
}

/// How many of the render's leaves `set` holds.
pub fn coverage(render: &Json, set: &Json) -> usize {
    match render {
        _ if is_leaf(set) => 1,
        Json::Object(map) => map.iter().filter_map(|(key, value)| Some(coverage(value, field(set, key)?))).sum(),
        Json::Array(list) => {
            let members = Member::all(set);
            list.iter().zip(pair(list, &members)).filter_map(|(item, member)| Some(coverage(item, member?.set))).sum()
        }
        _ => 1,
    }
}

/// The part of `live` that `set` holds, with the keys of list items.
pub fn extract(live: &Json, set: &Json) -> Json {
    match live {
        _ if is_leaf(set) => live.clone(),
        Json::Object(map) => {
            map.iter().filter_map(|(key, value)| Some((key.clone(), extract(value, field(set, key)?)))).collect()
        }
        Json::Array(list) => {
            let members = Member::all(set);
            let owned = list.iter().zip(pair(list, &members)).filter_map(|(item, member)| Some((item, member?)));
            let with_keys = |(item, member): (&Json, &Member<'_>)| {
                let mut item = extract(item, member.set);
                entries(&member.identity).for_each(|(key, value)| slot(&mut item, &[key]).clone_from(value));
                item
            };
            owned.map(with_keys).collect()
        }
        _ => live.clone(),
    }
}

/// Whether a list that `set` holds has two items of one key. A plain create allows that, but no apply can restate it.
pub fn has_repeats(live: &Json, set: &Json) -> bool {
    match live {
        Json::Object(map) => map.iter().any(|(key, value)| field(set, key).is_some_and(|set| has_repeats(value, set))),
        Json::Array(list) => Member::all(set).iter().any(|member| {
            let mut same = list.iter().filter(|item| member.agreement(item) == member.agreement(&member.identity));
            same.next().is_some_and(|item| has_repeats(item, member.set)) || same.next().is_some()
        }),
        _ => false,
    }
}

/// Removes from `live` what `before` held and `after` does not, as an apply would.
pub fn remove_released(live: &mut Json, before: &Json, after: &Json) {
    let keeps = |value: &mut Json, name: &str| match (before.get(name), after.get(name)) {
        (None, _) => true,
        (Some(before), None) if is_leaf(before) || before.get(".").is_some() => false,
        (Some(before), after) => {
            remove_released(value, before, after.unwrap_or(&Json::Null));
            true
        }
    };
    match live {
        Json::Object(map) => map.retain(|key, value| keeps(value, &format!("f:{key}"))),
        Json::Array(list) => {
            let members = Member::all(before);
            let mut paired = pair(list, &members).into_iter();
            list.retain_mut(|item| paired.next().flatten().is_none_or(|member| keeps(item, member.name)));
        }
        _ => {}
    }
}

/// Takes out of `set` the leaves with these names that `render` lacks.
pub fn release_unrendered(set: &mut Json, render: &Json, names: &[&str]) {
    let members = Member::all(set);
    let paired = items(render).iter().zip(pair(items(render), &members));
    let listed = paired.filter_map(|(item, member)| Some((member?.name.to_owned(), item)));
    let below: Vec<_> = listed.chain(entries(render).map(|(key, value)| (format!("f:{key}"), value))).collect();
    let Json::Object(set) = set else { return };
    for (name, value) in below {
        set.get_mut(&name).into_iter().for_each(|set| release_unrendered(set, value, names));
    }
    let is_unrendered = |name: &str| names.contains(&name) && render.get(name).is_none();
    set.retain(|name, below| !(is_leaf(below) && name.strip_prefix("f:").is_some_and(is_unrendered)));
}

/// Adds `other` to `set`.
pub fn unite(set: &mut Json, other: &Json) {
    for (key, other) in entries(other) {
        match set.get_mut(key) {
            Some(own) => {
                let was_member = is_empty(own) != is_empty(other);
                unite(own, other);
                if was_member {
                    *slot(own, &["."]) = json!({});
                }
            }
            None => slot(set, &[key]).clone_from(other),
        }
    }
}

/// The set of the leaves of `applied` that `live` still has, with every list taken as one leaf.
pub fn unchanged(applied: &Json, live: &Json) -> Option<Json> {
    match applied {
        Json::Object(map) if !map.is_empty() => {
            let kept = map.iter().filter_map(|(key, value)| Some((format!("f:{key}"), unchanged(value, &live[key])?)));
            Some(kept.collect()).filter(|set| !is_empty(set))
        }
        _ => (applied == live).then(|| Map::new().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::random_json;

    fn ports() -> (Json, Json, Json) {
        let render = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP", "name": "u"}]});
        let live = json!({"ports": [
            {"port": 53, "protocol": "TCP", "nodePort": 1},
            {"port": 53, "protocol": "UDP", "name": "u"},
            {"port": 80, "protocol": "TCP"},
        ]});
        let set = json!({"f:ports": {
            r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:port": {}},
            r#"k:{"port":53,"protocol":"UDP"}"#: {".": {}, "f:port": {}, "f:protocol": {}, "f:name": {}},
        }});
        (render, live, set)
    }

    #[test]
    fn defaults_and_additions_are_not_drift() {
        let (render, live, set) = ports();
        assert!(!has_drifted(&render, &live, Some(&set), &[]));
        assert_eq!(coverage(&render, &set), 4);
    }

    #[test]
    fn a_lost_field_or_a_new_order_is_drift() {
        let (render, mut live, set) = ports();
        let mut lost = set.clone();
        lost["f:ports"][r#"k:{"port":53,"protocol":"UDP"}"#].as_object_mut().unwrap().remove("f:name");
        assert!(has_drifted(&render, &live, Some(&lost), &[]));
        live["ports"].as_array_mut().unwrap().swap(0, 1);
        assert!(has_drifted(&render, &live, Some(&set), &[]));
    }

    #[test]
    fn a_map_that_lost_all_its_keys_is_not_taken_for_an_atomic_one() {
        let (render, ours) = (json!({"m": {"a": 1}}), json!({"f:m": {}}));
        assert!(!has_drifted(&render, &render, Some(&ours), &[]));
        assert!(has_drifted(&render, &json!({"m": {}}), Some(&ours), &[]));
        assert!(has_drifted(&render, &json!({"m": {"a": 2}}), Some(&ours), &[&json!({"f:m": {"f:a": {}}})]));
    }

    #[test]
    fn an_extract_keeps_our_fields_and_list_keys() {
        let (_, live, set) = ports();
        let wanted = json!({"ports": [{"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP", "name": "u"}]});
        assert_eq!(extract(&live, &set), wanted);
    }

    #[test]
    fn only_items_that_agree_on_every_key_are_repeats() {
        let (_, mut live, set) = ports();
        assert!(!has_repeats(&live, &set));
        live["ports"][2]["port"] = 53.into();
        assert!(has_repeats(&live, &set) && !has_repeats(&live, &json!({"f:ports": {}})));
    }

    #[test]
    fn released_fields_are_removed_and_those_of_others_stay() {
        let (_, mut live, before) = ports();
        remove_released(&mut live, &before, &json!({"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {"f:port": {}}}}));
        assert_eq!(
            live["ports"],
            json!([{"port": 53, "protocol": "TCP", "nodePort": 1}, {"port": 80, "protocol": "TCP"}])
        );
    }

    #[test]
    fn what_was_applied_and_left_alone_has_not_drifted() {
        for seed in 0..500 {
            let applied = json!({"spec": random_json(&mut fastrand::Rng::with_seed(seed), 4)});
            let set = unchanged(&applied, &applied).unwrap();
            assert!(!has_drifted(&applied, &applied, Some(&set), &[]), "seed {seed}");
            assert_eq!(extract(&applied, &set), applied, "seed {seed}");
        }
    }
}
