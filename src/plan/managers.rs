//! Who owns which fields of a child, and taking a predecessor's share over.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::post::Sent;
use crate::object::{Object, fields, json, marks::MANAGER};

/// Gets all the fields of an object that had no managers when it was first applied to.
const UNTRACKED: &str = "before-first-apply";

/// What the server fills in for a workload, and admission often changes. The object's creator owns these unasked, and to
/// take them over only to drop them would change a pod or be refused.
const SERVER_FILLED: &[&str] = &[
    "completions",
    "dnsPolicy",
    "enableServiceLinks",
    "imagePullPolicy",
    "parallelism",
    "resources",
    "schedulerName",
    "securityContext",
    "terminationGracePeriodSeconds",
    "terminationMessagePath",
    "terminationMessagePolicy",
];

fn is_on_main_resource(entry: &Json) -> bool {
    json::text(&entry["subresource"]).is_empty()
}

fn is_ours(entry: &Json) -> bool {
    entry["manager"] == MANAGER && is_on_main_resource(entry)
}

/// The fields that we own.
pub fn our_set(live: &Object) -> Option<Cow<'_, Json>> {
    let mut sets = live.managed_fields().iter().filter(|entry| is_ours(entry)).map(|entry| &entry["fieldsV1"]);
    let mut set = Cow::Borrowed(sets.next()?);
    sets.for_each(|other| fields::unite(set.to_mut(), other));
    Some(set)
}

fn is_applied(entry: &Json) -> bool {
    is_ours(entry) && entry["operation"] == "Apply"
}

/// The fields of our last apply.
pub fn applied_set(live: &Object) -> &Json {
    live.managed_fields().iter().find(|entry| is_applied(entry)).map_or(&Json::Null, |entry| &entry["fieldsV1"])
}

/// The fields that we own, but for the defaults that came with a POST.
pub fn given_set(live: &Object) -> Json {
    let (sent, mut given) = (Sent::of(live), json!({}));
    for entry in live.managed_fields().iter().filter(|entry| is_ours(entry)) {
        let mut set = entry["fieldsV1"].clone();
        sent.iter().filter(|_| !is_applied(entry)).for_each(|sent| sent.narrow(&mut set));
        fields::unite(&mut given, &set);
    }
    given
}

/// Whether `body` can be applied with no [`transfer`] first, which saves a write: the fields of our POST may stay in an
/// entry of their own until one of them is to go.
pub fn drops_nothing_posted(live: &Object, body: &Json) -> bool {
    let entries = live.managed_fields();
    entries.iter().any(is_ours)
        && entries.iter().all(|entry| entry["manager"] != UNTRACKED)
        && Sent::of(live).is_some_and(|sent| sent.are_all_in(body))
}

pub fn other_sets(live: &Object) -> Vec<&Json> {
    live.managed_fields().iter().filter(|entry| !is_ours(entry)).map(|entry| &entry["fieldsV1"]).collect()
}

/// The manager other than us that wrote last.
pub fn last_other_writer(live: &Object) -> Option<&str> {
    let others = live.managed_fields().iter().filter(|entry| !is_ours(entry) && entry["subresource"] != "status");
    others.max_by_key(|entry| json::text(&entry["time"])).map(|entry| json::text(&entry["manager"]))
}

/// The `managedFields` that make one applied entry of ours out of a predecessor's and our own plain updates, if there
/// are any. Without that, a field dropped from the render would stay for ever.
pub fn transfer(live: &Object, render: &Json, our_owners: &[&str]) -> Option<Json> {
    let entries = live.managed_fields();
    let candidates = entries.iter().enumerate().filter(|(_, entry)| is_on_main_resource(entry));
    let coverage = candidates.map(|(at, entry)| (fields::coverage(render, &entry["fieldsV1"]), at));
    let predecessor = coverage.max().filter(|(count, _)| *count > 0 && !entries.iter().any(is_ours)).map(|(_, at)| at);
    let (mut ours, mut rest, mut has_moved): (Option<Json>, Vec<Json>, bool) = (None, Vec::new(), false);
    for (at, entry) in entries.iter().enumerate() {
        let mut entry = entry.clone();
        let is_applied = is_applied(&entry);
        if !(is_ours(&entry) || entry["manager"] == UNTRACKED || predecessor == Some(at)) {
            rest.push(entry);
            continue;
        }
        match Sent::of(live).filter(|_| is_ours(&entry)) {
            _ if is_applied => {}
            Some(sent) => sent.narrow(&mut entry["fieldsV1"]),
            None => entry["fieldsV1"]
                .get_mut("f:spec")
                .into_iter()
                .for_each(|spec| fields::release_unrendered(spec, &render["spec"], SERVER_FILLED)),
        }
        let kept = if is_applied { None } else { split_off_lifecycle(&mut entry["fieldsV1"], our_owners) };
        if let Some(kept) = kept {
            let mut old = entry.clone();
            old["fieldsV1"] = kept;
            rest.push(old);
        }
        has_moved |= !is_applied && !json::is_empty(&entry["fieldsV1"]);
        match &mut ours {
            Some(ours) => fields::unite(&mut ours["fieldsV1"], &entry["fieldsV1"]),
            None => ours = Some(entry),
        }
    }
    let mut ours = ours.filter(|_| has_moved)?;
    json::merge_patch(&mut ours, &json!({"manager": MANAGER, "operation": "Apply"}));
    Some(std::iter::once(ours).chain(rest).collect())
}

/// Takes finalizers and others' owner references out of `set`: our next apply would remove them.
fn split_off_lifecycle(set: &mut Json, our_owners: &[&str]) -> Option<Json> {
    let mut kept = json!({});
    if let Some(finalizers) = json::remove(set, &["f:metadata", "f:finalizers"]) {
        *json::slot(&mut kept, &["f:metadata", "f:finalizers"]) = finalizers;
    }
    for (member, below) in json::entries(&json::remove(set, &["f:metadata", "f:ownerReferences"]).unwrap_or_default()) {
        let side = if our_owners.iter().any(|uid| member.contains(uid)) { &mut *set } else { &mut kept };
        if member != "." {
            json::slot(side, &["f:metadata", "f:ownerReferences", member]).clone_from(below);
        }
    }
    if set.get("f:metadata").is_some_and(json::is_empty) {
        json::remove(set, &["f:metadata"]);
    }
    Some(kept).filter(|kept| !json::is_empty(kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, set: Json) -> Json {
        json!({"manager": manager, "operation": operation, "fieldsV1": set})
    }

    fn transferred(entries: Json) -> Option<Json> {
        transfer(
            &Object::new(json!({"metadata": {"managedFields": entries}})),
            &json!({"spec": {"a": 1, "b": 1}}),
            &["p"],
        )
    }

    #[test]
    fn the_main_writer_is_taken_over_but_for_its_finalizers_and_only_once() {
        let (spec, finalizers) = (json!({"f:a": {}, "f:b": {}}), json!({"f:finalizers": {"v:\"x\"": {}}}));
        let edit = entry("kubectl", "Update", json!({"f:spec": {"f:a": {}}}));
        let after =
            transferred(json!([entry("go", "Update", json!({"f:spec": spec, "f:metadata": finalizers})), edit]));
        let ours = entry("operule", "Apply", json!({"f:spec": spec}));
        assert_eq!(after, Some(json!([ours, entry("go", "Update", json!({"f:metadata": finalizers})), edit])));
        assert_eq!(transferred(after.unwrap()), None);
    }

    #[test]
    fn our_own_updates_join_our_applied_set() {
        let entries =
            [("Apply", "f:a"), ("Update", "f:b")].map(|(op, key)| entry("operule", op, json!({"f:spec": {key: {}}})));
        let united = entry("operule", "Apply", json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        assert_eq!(transferred(json!(entries)), Some(json!([united])));
    }
}
