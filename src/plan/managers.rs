//! Who owns which fields of a child, and taking fields over from other managers.
//!
//! An apply removes a field only if we applied it before and nobody else owns it. So before an apply, [`transfer`]
//! rewrites `managedFields`, which changes no value. What becomes ours depends on who had it:
//!
//! - Our own POST or patch: the fields that we sent.
//! - A *predecessor*, which wrote most of an adopted object: all that it wrote, but for finalizers and defaults.
//! - A *copier*, which stored an existing object again, as a backup tool does. It owns what everyone else had set, so
//!   only the rendered fields become ours.
//!
//! Someone whose plain write once gave a field the value that we render shares it with us. They lose that share when
//! the field leaves the render. Someone who applies it means to keep it, and does.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::post::Sent;
use crate::{
    object::{
        Object, fields, json,
        marks::{GENERATED, HASH, LABEL, MANAGER, SEAL},
    },
    schema,
};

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

/// What the cluster, or a tool other than an operator, gives an object after its creator has sent it. A manager that
/// owns one of these although the rule does not render it has copied a stored object.
const ASSIGNED: &[&[&str]] = &[
    &["metadata", "labels", "velero.io/restore-name"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", "pv.kubernetes.io/bind-completed"],
    &["metadata", "annotations", "pv.kubernetes.io/bound-by-controller"],
    &["spec", "claimRef"],
    &["spec", "clusterIPs"],
    &["spec", "nodeName"],
    &["spec", "preemptionPolicy"],
    &["spec", "storageClassName"],
    &[
        "spec",
        "template",
        "metadata",
        "annotations",
        "kubectl.kubernetes.io/restartedAt",
    ],
    &[
        "spec",
        "template",
        "metadata",
        "labels",
        "batch.kubernetes.io/controller-uid",
    ],
    &["spec", "volumeName"],
];

/// Maps that the server adds defaults to, and refuses once nothing else is left in them.
const UNITS: &[&str] = &[
    "configMap",
    "downwardAPI",
    "grpc",
    "hostPath",
    "httpGet",
    "livenessProbe",
    "projected",
    "readinessProbe",
    "rollingUpdate",
    "secret",
    "startupProbe",
];

fn is_on_main_resource(entry: &Json) -> bool {
    json::text(&entry["subresource"]).is_empty()
}

fn is_ours(entry: &Json) -> bool {
    entry["manager"] == MANAGER && is_on_main_resource(entry)
}

/// The fields that we own.
pub fn our_set(live: &Object) -> Option<Cow<'_, Json>> {
    let mut sets = live
        .managed_fields()
        .iter()
        .filter(|entry| is_ours(entry))
        .map(|entry| &entry["fieldsV1"]);
    let mut set = Cow::Borrowed(sets.next()?);
    for other in sets {
        fields::unite(set.to_mut(), other);
    }
    Some(set)
}

fn is_applied(entry: &Json) -> bool {
    is_ours(entry) && entry["operation"] == "Apply"
}

/// The fields of our last apply.
pub fn applied_set(live: &Object) -> &Json {
    live.managed_fields()
        .iter()
        .find(|entry| is_applied(entry))
        .map_or(&Json::Null, |entry| &entry["fieldsV1"])
}

/// The fields that we own, but for the defaults that came with a POST.
pub fn given_set(live: &Object) -> Json {
    let sent = Sent::of(live);
    let mut given = json!({});
    for entry in live.managed_fields().iter().filter(|entry| is_ours(entry)) {
        let mut set = entry["fieldsV1"].clone();
        if let Some(sent) = &sent
            && !is_applied(entry)
        {
            sent.narrow(&mut set);
        }
        fields::unite(&mut given, &set);
    }
    given
}

/// Whether `body` can be applied with no [`transfer`] first, which saves a write: the fields of our POST may stay in an
/// entry of their own until one of them is to go.
pub fn drops_nothing_posted(live: &Object, body: &Json) -> bool {
    let entries = live.managed_fields();
    // After a restore, the note of our POST is still there, and its entry is not.
    let has_post = entries.iter().any(|entry| is_ours(entry) && !is_applied(entry));
    if !has_post || !Sent::of(live).is_some_and(|sent| sent.are_all_in(body)) {
        return false;
    }
    // A field that we applied later may be shared with another writer.
    let has_other_writer = entries
        .iter()
        .any(|entry| !is_ours(entry) && is_on_main_resource(entry));
    let applied = applied_set(live);
    !has_other_writer || fields::contains(&fields::rendered_part(applied, body), applied)
}

/// Whether a write to `live` may make the server call a conversion webhook for some manager. If that call fails, the
/// server stores a plain write all the same, and erases every manager.
pub fn has_manager_of_other_version(live: &Object) -> bool {
    if schema::is_builtin_group(live.kind().group()) {
        return false;
    }
    let mut versions = live.managed_fields().iter().filter_map(|entry| entry.get("apiVersion"));
    versions.any(|version| *version != live["apiVersion"])
}

pub fn other_sets(live: &Object) -> Vec<&Json> {
    live.managed_fields()
        .iter()
        .filter(|entry| !is_ours(entry))
        .map(|entry| &entry["fieldsV1"])
        .collect()
}

/// The manager other than us that wrote last.
pub fn last_other_writer(live: &Object) -> Option<&str> {
    let others = live
        .managed_fields()
        .iter()
        .filter(|entry| !is_ours(entry) && entry["subresource"] != "status");
    others
        .max_by_key(|entry| json::text(&entry["time"]))
        .map(|entry| json::text(&entry["manager"]))
}

/// What a manager's entry is to us.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    OurApply,
    OurWrite,
    Predecessor,
    Copier,
    Other,
}

/// The role of each entry.
fn roles(live: &Object, render: &Json) -> Vec<Role> {
    let entries = live.managed_fields();
    let role = |entry: &Json| {
        let has_seal = fields::field_at(&entry["fieldsV1"], &["metadata", "annotations", SEAL]).is_some();
        if is_applied(entry) {
            Role::OurApply
        } else if is_ours(entry) {
            Role::OurWrite
        } else if is_on_main_resource(entry) && (has_seal || entry["manager"] == UNTRACKED) {
            Role::Copier
        } else {
            Role::Other
        }
    };
    let mut roles: Vec<Role> = entries.iter().map(role).collect();
    if roles.iter().all(|role| *role == Role::Other)
        && let Some(index) = main_writer(entries, render)
    {
        let is_copy = owns_assigned_field(&entries[index]["fieldsV1"], render);
        roles[index] = if is_copy { Role::Copier } else { Role::Predecessor };
    }
    roles
}

/// The index of the entry that holds most of the rendered fields.
fn main_writer(entries: &[Json], render: &Json) -> Option<usize> {
    let candidates = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| is_on_main_resource(entry));
    let (count, index) = candidates
        .map(|(index, entry)| (fields::coverage(render, &entry["fieldsV1"]), index))
        .max()?;
    (count > 0).then_some(index)
}

fn owns_assigned_field(set: &Json, render: &Json) -> bool {
    // A restore brings no owner references, so whoever set one is an operator.
    let has_owner = fields::field_at(set, &["metadata", "ownerReferences"]).is_some();
    !has_owner
        && ASSIGNED
            .iter()
            .any(|path| fields::field_at(set, path).is_some() && json::at(render, path).is_null())
}

/// Whether `set` holds an owner reference to one of these UIDs, as an operator of the same parent's does.
fn refers_to_owner(set: &Json, our_owners: &[&str]) -> bool {
    let references = fields::field_at(set, &["metadata", "ownerReferences"]).unwrap_or(&Json::Null);
    json::entries(references).any(|(member, _)| names_one_of(member, our_owners))
}

fn names_one_of(member: &str, uids: &[&str]) -> bool {
    uids.iter().any(|uid| member.contains(uid))
}

/// The `managedFields` under which an apply of `render` removes all that has left it and nothing of anyone else's, if
/// they differ from those of `live`. `our_owners` are the UIDs that our owner references name.
pub fn transfer(live: &Object, render: &Json, our_owners: &[&str]) -> Option<Json> {
    let sent = Sent::of(live);
    let mut ours = applied_set(live).clone();
    let mut our_entry = None;
    let mut others = Vec::new();
    let mut has_changed = false;
    for (entry, role) in live.managed_fields().iter().zip(roles(live, render)) {
        let mut entry = entry.clone();
        let mut taken = match role {
            Role::Other => {
                others.push(entry);
                continue;
            }
            Role::OurApply => {
                our_entry = Some(entry);
                continue;
            }
            Role::Copier => fields::rendered_part(&entry["fieldsV1"], render),
            Role::OurWrite | Role::Predecessor => json::remove(&mut entry, &["fieldsV1"]).unwrap_or_default(),
        };
        our_entry.get_or_insert_with(|| entry.clone());
        if role == Role::Copier {
            has_changed |= !fields::contains(&ours, &taken);
            // A copy claims nothing, even if it was applied.
            entry["operation"] = "Update".into();
            others.push(entry);
        } else {
            match &sent {
                Some(sent) if role == Role::OurWrite => sent.narrow(&mut taken),
                _ => release_defaults(&mut taken, render),
            }
            let mut left = split_off_lifecycle(&mut taken, our_owners);
            if role == Role::Predecessor && !refers_to_owner(&taken, our_owners) {
                // It may be a copier that left no sign, and labels and annotations are where others write most.
                split_off_unrendered_metadata(&mut taken, render, &mut left);
            }
            if !json::is_empty(&left) {
                entry["fieldsV1"] = left;
                others.push(entry);
            }
            has_changed |= !json::is_empty(&taken);
        }
        fields::unite(&mut ours, &taken);
    }
    has_changed |= end_sharing(&mut others, &ours, render, our_owners);
    if !has_changed {
        return None;
    }
    let mut our_entry = our_entry?;
    json::merge_patch(&mut our_entry, &json!({"manager": MANAGER, "operation": "Apply"}));
    our_entry["fieldsV1"] = ours;
    Some(std::iter::once(our_entry).chain(others).collect())
}

fn release_defaults(set: &mut Json, render: &Json) {
    if let Some(spec) = set.get_mut("f:spec") {
        fields::release_unrendered(spec, &render["spec"], SERVER_FILLED);
    }
}

/// Takes the fields of `ours` that have left the render out of the entries that merely share them. Tells whether there
/// were any.
fn end_sharing(others: &mut Vec<Json>, ours: &Json, render: &Json, our_owners: &[&str]) -> bool {
    let mut staying = fields::rendered_part(ours, render);
    // The marks are in no render, and always stay.
    for path in [
        ["metadata", "labels", LABEL],
        ["metadata", "annotations", SEAL],
        ["metadata", "annotations", HASH],
        ["metadata", "annotations", GENERATED],
    ] {
        let path = path.map(|name| format!("f:{name}"));
        *json::slot(&mut staying, &path.each_ref().map(String::as_str)) = json!({});
    }
    if let Some(references) = fields::field_at(ours, &["metadata", "ownerReferences"]) {
        json::slot(&mut staying, &["f:metadata", "f:ownerReferences"]).clone_from(references);
    }
    let mut has_released = false;
    others.retain_mut(|entry| {
        let is_deliberate = entry["operation"] == "Apply" && !refers_to_owner(&entry["fieldsV1"], our_owners);
        if is_deliberate || !is_on_main_resource(entry) {
            return true;
        }
        let set = json::slot(entry, &["fieldsV1"]);
        has_released |= fields::release_shared(set, ours, &staying, UNITS);
        !json::is_empty(set)
    });
    has_released
}

/// Takes finalizers and others' owner references out of `set`, and returns them: our next apply would remove them.
fn split_off_lifecycle(set: &mut Json, our_owners: &[&str]) -> Json {
    let mut left = json!({});
    if let Some(finalizers) = fields::take_metadata(set, "finalizers") {
        *json::slot(&mut left, &["f:metadata", "f:finalizers"]) = finalizers;
    }
    let references = fields::take_metadata(set, "ownerReferences").unwrap_or_default();
    for (member, below) in json::entries(&references).filter(|(member, _)| *member != ".") {
        let side = if names_one_of(member, our_owners) {
            &mut *set
        } else {
            &mut left
        };
        json::slot(side, &["f:metadata", "f:ownerReferences", member]).clone_from(below);
    }
    left
}

/// Moves the labels and annotations that `render` lacks from `set` to `left`.
fn split_off_unrendered_metadata(set: &mut Json, render: &Json, left: &mut Json) {
    for map in ["labels", "annotations"] {
        let owned = fields::take_metadata(set, map).unwrap_or_default();
        for (name, below) in json::entries(&owned) {
            let Some(key) = name.strip_prefix("f:") else { continue };
            let side = if render["metadata"][map].get(key).is_some() {
                &mut *set
            } else {
                &mut *left
            };
            json::slot(side, &["f:metadata", &format!("f:{map}"), name]).clone_from(below);
        }
    }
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
        let after = transferred(json!([
            entry("go", "Update", json!({"f:spec": spec, "f:metadata": finalizers})),
            edit
        ]));
        let ours = entry("operule", "Apply", json!({"f:spec": spec}));
        assert_eq!(
            after,
            Some(json!([
                ours,
                entry("go", "Update", json!({"f:metadata": finalizers})),
                edit
            ]))
        );
        assert_eq!(transferred(after.unwrap()), None);
    }

    #[test]
    fn our_own_updates_join_our_applied_set() {
        let entries =
            [("Apply", "f:a"), ("Update", "f:b")].map(|(op, key)| entry("operule", op, json!({"f:spec": {key: {}}})));
        let united = entry("operule", "Apply", json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        assert_eq!(transferred(json!(entries)), Some(json!([united])));
    }

    #[test]
    fn of_a_copier_only_the_rendered_fields_are_taken_and_only_once() {
        let spec = json!({"f:a": {}, "f:theirs": {}});
        let copiers = [
            entry("before-first-apply", "Update", json!({"f:spec": spec})),
            entry(
                "backup",
                "Update",
                json!({"f:spec": spec, "f:metadata": {"f:annotations": {"f:operule.dev/seal": {}}}}),
            ),
            entry("backup", "Update", json!({"f:spec": {"f:a": {}, "f:volumeName": {}}})),
        ];
        for copier in copiers {
            let after = json!([entry("operule", "Apply", json!({"f:spec": {"f:a": {}}})), copier]);
            assert_eq!(transferred(json!([copier])).as_ref(), Some(&after));
            assert_eq!(transferred(after), None);
        }
    }

    #[test]
    fn a_dropped_field_is_taken_from_a_plain_writer_and_left_to_an_applier() {
        let ours = entry("operule", "Apply", json!({"f:spec": {"f:a": {}, "f:dropped": {}}}));
        let shared = json!({"f:spec": {"f:dropped": {}}});
        assert_eq!(
            transferred(json!([ours, entry("go", "Update", shared.clone())])),
            Some(json!([ours]))
        );
        assert_eq!(transferred(json!([ours, entry("gitops", "Apply", shared)])), None);
    }
}
