//! Field sets, as server-side apply records them in `managedFields`.
//!
//! A set is a tree keyed by `f:<field>`, `k:<list keys>` and `v:<list value>`. `{}` is a leaf, and `.` marks a node
//! that is owned itself beside its children.
//!
//! Every function here takes time in step with the size of its arguments, and accepts JSON of any shape.

mod members;

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use self::members::{Member, Members};
use super::{
    json::{entries, is_empty, items, remove, slot},
    path::{Location, Step},
};

/// What a set calls a field. `format!` takes several times as long.
fn name_in_set(field: &str) -> String {
    ["f:", field].concat()
}

pub fn field<'a>(set: &'a Json, name: &str) -> Option<&'a Json> {
    set.get(name_in_set(name))
}

/// The part of `set` below these fields.
pub fn field_at<'a>(set: &'a Json, path: &[&str]) -> Option<&'a Json> {
    path.iter().try_fold(set, |set, name| field(set, name))
}

fn is_leaf(set: &Json) -> bool {
    entries(set).all(|(key, _)| key == ".")
}

/// By name, what each of `sets` has one level down.
fn below<'a>(sets: &[&'a Json]) -> HashMap<&'a str, Vec<&'a Json>> {
    let mut below = HashMap::<_, Vec<_>>::new();
    for (name, set) in sets.iter().flat_map(|set| entries(set)) {
        below.entry(name.as_str()).or_default().push(set);
    }
    below
}

/// The parts of a map or list that `set` holds, each with its name in the set and the set below that.
fn held<'v, 's>(value: &'v Json, set: &'s Json) -> Vec<(&'v Json, &'s str, &'s Json)> {
    let mut held = Vec::new();
    for (key, value) in entries(value) {
        if let Some((name, set)) = set.as_object().and_then(|set| set.get_key_value(&name_in_set(key))) {
            held.push((value, name.as_str(), set));
        }
    }
    if let Json::Array(list) = value {
        let members = Members::of(set);
        for (item, member) in list.iter().zip(members.pair(list)) {
            held.extend(member.map(|member| (item, member.name, member.set)));
        }
    }
    held
}

/// Whether a rendered field has left `ours`. Whoever changes or removes a field takes it out of our set, while
/// defaults, normalising and webhooks do not; so values are never compared.
pub fn has_drifted(render: &Json, live: &Json, ours: Option<&Json>, others: &[&Json]) -> bool {
    if render.is_null() {
        // A map that someone puts in place of a null leaves the field ours as well.
        return ours.is_none() || (!live.is_null() && !others.is_empty());
    }
    if is_empty(render) {
        return ours.is_none() && is_no_longer_empty(render, live, others);
    }
    if !render.is_object() && !render.is_array() {
        return ours.is_none();
    }
    if ours.is_some_and(is_leaf) {
        // A leaf is an atomic value, or a map or list that we still own after losing all that was in it.
        return is_empty(live) || others.iter().any(|other| !is_leaf(other));
    }
    let ours = ours.unwrap_or(&Json::Null);
    match render {
        Json::Array(list) => list_has_drifted(list, live, ours, others),
        _ => any_has_drifted(entries(render), live, ours, others),
    }
}

/// For a value that is rendered empty. Others may add to a map or keyed list, but to fill an atomic one replaces it.
fn is_no_longer_empty(render: &Json, live: &Json, others: &[&Json]) -> bool {
    let was_replaced = !is_empty(live) && others.iter().any(|set| is_leaf(set));
    match render {
        Json::Array(_) => was_replaced,
        Json::Object(_) => was_replaced || live.is_null(),
        _ => false,
    }
}

fn any_has_drifted<'a>(
    mut rendered: impl Iterator<Item = (&'a String, &'a Json)>,
    live: &Json,
    ours: &Json,
    others: &[&Json],
) -> bool {
    let others = below(others);
    rendered.any(|(key, value)| {
        let name = name_in_set(key);
        let others = others.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        has_drifted(value, &live[key], ours.get(&name), others)
    })
}

fn list_has_drifted(render: &[Json], live: &Json, ours: &Json, others: &[&Json]) -> bool {
    let members = Members::of(ours);
    let positions = members.positions(items(live));
    let others = below(others);
    let mut previous = 0;
    for (item, member) in render.iter().zip(members.pair(render)) {
        let Some(member) = member else { return true };
        // An item that we own and the object lacks was removed by a webhook.
        let Some(&position) = positions.get(member.name).and_then(|positions| positions.first()) else {
            continue;
        };
        let others = others.get(member.name).map_or(&[][..], Vec::as_slice);
        if position < previous || item_has_drifted(item, &live[position], member, others) {
            return true;
        }
        previous = position;
    }
    false
}

fn item_has_drifted(render: &Json, live: &Json, member: &Member<'_>, others: &[&Json]) -> bool {
    if is_leaf(member.set) {
        return has_drifted(render, live, Some(member.set), others);
    }
    // The item was found by its key, so those fields are right whoever owns them.
    let fields = entries(render).filter(|(name, _)| member.identity.get(name).is_none());
    any_has_drifted(fields, live, member.set, others)
}

/// Where `live` has a map and `render`, whose fields are in `ours`, has a null.
pub fn maps_under_nulls(render: &Json, live: &Json, ours: &Json) -> Vec<Location> {
    if render.is_null() && live.is_object() {
        return vec![Location::new()];
    }
    let mut found = Vec::new();
    let mut look_below = |step: Step, render: &Json, live: &Json, ours: &Json| {
        for mut location in maps_under_nulls(render, live, ours) {
            location.insert(0, step.clone());
            found.push(location);
        }
    };
    for (key, value) in entries(render) {
        if let Some(ours) = field(ours, key) {
            look_below(Step::Key(key.clone()), value, &live[key], ours);
        }
    }
    if let Json::Array(list) = render {
        let members = Members::of(ours);
        let positions = members.positions(items(live));
        for (item, member) in list.iter().zip(members.pair(list)) {
            if let Some(member) = member
                && let Some(&index) = positions.get(member.name).and_then(|positions| positions.first())
            {
                look_below(Step::item(index, &live[index]), item, &live[index], member.set);
            }
        }
    }
    found
}

/// How many of the render's leaves `set` holds.
pub fn coverage(render: &Json, set: &Json) -> usize {
    if is_leaf(set) || (!render.is_object() && !render.is_array()) {
        return 1;
    }
    held(render, set)
        .into_iter()
        .map(|(value, _, set)| coverage(value, set))
        .sum()
}

/// The part of `set` that `render` gives, as an apply of it would be recorded.
pub fn rendered_part(set: &Json, render: &Json) -> Json {
    let mut part = Map::new();
    for (value, name, set) in held(render, set) {
        let mut below = rendered_part(set, value);
        if is_leaf(set) {
            part.insert(name.to_owned(), below);
        } else if !is_empty(&below) {
            if name.starts_with("k:") {
                below["."] = json!({});
            }
            part.insert(name.to_owned(), below);
        }
    }
    part.into()
}

/// The part of `live` that `set` holds, with the keys of list items.
pub fn extract(live: &Json, set: &Json) -> Json {
    if is_leaf(set) {
        return live.clone();
    }
    match live {
        Json::Object(map) => map
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), extract(value, field(set, key)?))))
            .collect(),
        Json::Array(list) => {
            let members = Members::of(set);
            let mut owned = Vec::new();
            for (item, member) in list.iter().zip(members.pair(list)) {
                let Some(member) = member else { continue };
                let mut item = extract(item, member.set);
                for (key, value) in entries(&member.identity) {
                    slot(&mut item, &[key]).clone_from(value);
                }
                owned.push(item);
            }
            owned.into()
        }
        _ => live.clone(),
    }
}

/// Whether a list that `set` holds has two items of one key. A plain create allows that, but no apply can restate it.
pub fn has_repeats(live: &Json, set: &Json) -> bool {
    match live {
        Json::Object(map) => map
            .iter()
            .any(|(key, value)| field(set, key).is_some_and(|set| has_repeats(value, set))),
        Json::Array(list) => {
            let positions = Members::of(set).positions(list);
            positions.into_iter().any(|(name, positions)| match positions[..] {
                [only] => has_repeats(&list[only], &set[name]),
                _ => true,
            })
        }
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
        Json::Object(map) => map.retain(|key, value| keeps(value, &name_in_set(key))),
        Json::Array(list) => {
            let members = Members::of(before);
            let mut paired = members.pair(list).into_iter();
            list.retain_mut(|item| paired.next().flatten().is_none_or(|member| keeps(item, member.name)));
        }
        _ => {}
    }
}

/// Takes out of `set` the leaves with these names that `render` lacks.
pub fn release_unrendered(set: &mut Json, render: &Json, names: &[&str]) {
    let rendered: Vec<_> = held(render, set)
        .into_iter()
        .map(|(value, name, _)| (name.to_owned(), value))
        .collect();
    let Json::Object(set) = set else { return };
    for (name, value) in rendered {
        if let Some(below) = set.get_mut(&name) {
            release_unrendered(below, value, names);
        }
    }
    let is_unrendered = |name: &str| names.contains(&name) && render.get(name).is_none();
    set.retain(|name, below| !(is_leaf(below) && name.strip_prefix("f:").is_some_and(is_unrendered)));
}

/// Takes out of `theirs` what it shares with `ours` and `staying` lacks, and tells whether there was any. A list item,
/// or a field named in `units`, is taken out whole.
pub fn release_shared(theirs: &mut Json, ours: &Json, staying: &Json, units: &[&str]) -> bool {
    let Json::Object(theirs) = theirs else { return false };
    let mut has_released = false;
    theirs.retain(|name, below| {
        let Some(ours) = ours.get(name) else { return true };
        if name == "." {
            return true;
        }
        let staying = staying.get(name);
        let is_unit = name.strip_prefix("f:").is_none_or(|field| units.contains(&field));
        if staying.is_none() && (is_unit || is_leaf(below)) {
            has_released = true;
            return false;
        }
        if !release_shared(below, ours, staying.unwrap_or(&Json::Null), units) {
            return true;
        }
        has_released = true;
        !is_leaf(below)
    });
    has_released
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

/// Whether `set` has every leaf of `part`.
pub fn contains(set: &Json, part: &Json) -> bool {
    entries(part).all(|(name, part)| name == "." || set.get(name).is_some_and(|set| contains(set, part)))
}

/// Takes what lies below `metadata.NAME` out of `set`, and returns it.
pub fn take_metadata(set: &mut Json, name: &str) -> Option<Json> {
    let taken = remove(set, &["f:metadata", &name_in_set(name)]);
    if set.get("f:metadata").is_some_and(is_empty) {
        remove(set, &["f:metadata"]);
    }
    taken
}

/// The set of the leaves of `applied` that `live` still has, with every list taken as one leaf.
pub fn unchanged(applied: &Json, live: &Json) -> Option<Json> {
    match applied {
        Json::Object(map) if !map.is_empty() => {
            let kept = map
                .iter()
                .filter_map(|(key, value)| Some((name_in_set(key), unchanged(value, live.get(key)?)?)));
            Some(kept.collect()).filter(|set| !is_empty(set))
        }
        _ => (applied == live).then(|| Map::new().into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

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
        lost["f:ports"][r#"k:{"port":53,"protocol":"UDP"}"#]
            .as_object_mut()
            .unwrap()
            .remove("f:name");
        assert!(has_drifted(&render, &live, Some(&lost), &[]));
        live["ports"].as_array_mut().unwrap().swap(0, 1);
        assert!(has_drifted(&render, &live, Some(&set), &[]));
    }

    #[test]
    fn a_map_that_lost_all_its_keys_is_not_taken_for_an_atomic_one() {
        let (render, ours) = (json!({"m": {"a": 1}}), json!({"f:m": {}}));
        assert!(!has_drifted(&render, &render, Some(&ours), &[]));
        assert!(has_drifted(&render, &json!({"m": {}}), Some(&ours), &[]));
        assert!(has_drifted(
            &render,
            &json!({"m": {"a": 2}}),
            Some(&ours),
            &[&json!({"f:m": {"f:a": {}}})]
        ));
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
        remove_released(
            &mut live,
            &before,
            &json!({"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {"f:port": {}}}}),
        );
        assert_eq!(
            live["ports"],
            json!([{"port": 53, "protocol": "TCP", "nodePort": 1}, {"port": 80, "protocol": "TCP"}])
        );
    }

    #[test]
    fn an_atomic_value_that_is_rendered_empty_drifts_and_an_open_map_does_not() {
        let render = json!({"selector": {}});
        let live = json!({"selector": {"a": "b"}});
        assert!(has_drifted(&render, &live, None, &[&json!({"f:selector": {}})]));
        assert!(!has_drifted(
            &render,
            &live,
            None,
            &[&json!({"f:selector": {"f:a": {}}})]
        ));
    }

    #[test]
    fn the_rendered_part_of_a_set_has_no_defaults_and_no_additions() {
        let (render, _, ours) = ports();
        let mut whole = ours.clone();
        whole["f:ports"][r#"k:{"port":53,"protocol":"TCP"}"#]["f:nodePort"] = json!({});
        whole["f:ports"][r#"k:{"port":80,"protocol":"TCP"}"#] = json!({".": {}, "f:port": {}});
        whole["f:clusterIP"] = json!({});
        assert_eq!(rendered_part(&whole, &render), ours);
    }

    #[test]
    fn only_what_is_shared_and_leaves_is_released_and_a_unit_goes_with_its_defaults() {
        let ours = json!({"f:stays": {}, "f:map": {"f:a": {}}, "f:probe": {"f:a": {}}});
        let both = json!({".": {}, "f:a": {}, "f:b": {}});
        let mut theirs = json!({"f:stays": {}, "f:own": {}, "f:map": both, "f:probe": both});
        let staying = json!({"f:stays": {}});
        assert!(release_shared(&mut theirs, &ours, &staying, &["probe"]));
        assert_eq!(
            theirs,
            json!({"f:stays": {}, "f:own": {}, "f:map": {".": {}, "f:b": {}}})
        );
        assert!(!release_shared(&mut theirs, &ours, &staying, &["probe"]));
    }

    proptest! {
        #![proptest_config(testing::config(500))]

        #[test]
        fn what_was_applied_and_left_alone_has_not_drifted(spec in testing::json()) {
            let applied = json!({"spec": spec});
            let set = unchanged(&applied, &applied).unwrap();
            prop_assert!(!has_drifted(&applied, &applied, Some(&set), &[]));
            prop_assert_eq!(&extract(&applied, &set), &applied);
            prop_assert_eq!(rendered_part(&set, &applied), set);
        }
    }
}
