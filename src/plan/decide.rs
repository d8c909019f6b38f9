//! What to do about a child that exists and is ours, and the bodies to do it with.
//!
//! A child whose stored hash is the render's, and whose rendered fields are all still ours, needs no write. Every body
//! names the UID and version that it was planned from, so the server refuses it once the plan is stale.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::{
    desire::{Desired, identity},
    hash::RenderHash,
    managers, mirror,
    policy::{Policy, Update},
};
use crate::object::{
    Object, fields, json,
    marks::{HASH, Marks},
    path,
};

/// How many maps one patch clears. A refusal can name any number of fields; the rest wait for the next attempt.
const MOST_CLEARED_MAPS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Settled,
    /// Someone changed a field that we keep up to date.
    Repair,
    /// The render or the marks changed.
    Update,
    /// The render changed where that may take a new object. Only the API server can tell.
    Suspect,
}

/// `desired` is `None` for a child that is never updated, and so was not rendered.
pub fn decide(policy: &Policy, desired: Option<&Desired>, marks: &Marks, live: &Object) -> Decision {
    let is_marked = marks.are_on(live);
    let Some(desired) = desired else {
        return if is_marked { Decision::Settled } else { Decision::Update };
    };
    let stored = live.annotation(HASH).unwrap_or_default();
    if policy.update == Update::Recreate && has_new_fixed_part(policy, desired, stored) {
        return Decision::Suspect;
    }
    let has_values_to_store = desired.has_new_values && policy.update == Update::Apply;
    if *stored != *desired.hash || !is_marked || has_values_to_store {
        return Decision::Update;
    }
    let kept = kept_up_to_date(policy, desired, live);
    let ours = managers::our_set(live);
    if ours.is_none() && policy.update == Update::Recreate {
        // Until the rendered fields are ours again, one that is dropped would go unnoticed.
        return Decision::Repair;
    }
    let others = managers::other_sets(live);
    if fields::has_drifted(&kept, live, ours.as_deref(), &others) || has_overwritten_key(&kept, live, &others) {
        return Decision::Repair;
    }
    Decision::Settled
}

fn has_new_fixed_part(policy: &Policy, desired: &Desired, stored: &str) -> bool {
    if desired.hash.has_fixed_part_of(stored) {
        return false;
    }
    // In release 0.1 a path into `stringData` matched nothing. The hash that it stored then is no sign of a change.
    let mut former = policy.clone();
    former.in_place.retain(|path| !path.is_redirected());
    former.create_only.retain(|path| !path.is_redirected());
    !RenderHash::of(&former, &desired.body).has_fixed_part_of(stored)
}

/// The fields that are set back when someone changes them.
fn kept_up_to_date(policy: &Policy, desired: &Desired, live: &Object) -> Json {
    let mut kept = match policy.update {
        Update::Apply => desired.body.clone(),
        _ if policy.in_place.is_empty() => in_place(policy, Some(desired), live, json!({})),
        _ => in_place(policy, Some(desired), live, cut_down(live)),
    };
    path::cut(&policy.create_only, &mut kept);
    for identity in [
        &["apiVersion"][..],
        &["kind"],
        &["metadata", "name"],
        &["metadata", "namespace"],
    ] {
        json::remove(&mut kept, identity);
    }
    kept
}

/// Whether someone has applied another value to a Secret's key through `stringData`. The server records them as the
/// owner of that, and leaves the key in `data` ours.
fn has_overwritten_key(kept: &Json, live: &Object, others: &[&Json]) -> bool {
    let applied = others
        .iter()
        .filter_map(|set| fields::field(set, "stringData"))
        .flat_map(json::entries);
    let mut keys = applied.filter_map(|(name, _)| name.strip_prefix("f:"));
    keys.any(|key| kept["data"].get(key).is_some_and(|value| *value != live["data"][key]))
}

/// The part of `live` that we gave and still own.
fn cut_down(live: &Object) -> Json {
    let set = managers::given_set(live);
    if json::is_empty(&set) {
        json!({})
    } else {
        fields::extract(live, &set)
    }
}

/// `base` with what is kept up to date in place laid over it.
fn in_place(policy: &Policy, desired: Option<&Desired>, live: &Object, mut base: Json) -> Json {
    if let Some(desired) = desired {
        path::overlay(&policy.in_place, &desired.body, &mut base);
        if policy.update == Update::Recreate {
            json::slot(&mut base, &["metadata"]).clone_from(&desired.body["metadata"]);
        }
    }
    json::merge_patch(&mut base, &identity(&live.kind(), &live.key()));
    base
}

/// The body that would create `live` again as we made it.
pub fn copy_of(policy: &Policy, live: &Object) -> Json {
    in_place(policy, None, live, cut_down(live))
}

/// The body that creates the child.
pub fn new_body(desired: &Desired, marks: &Marks) -> Json {
    let mut body = desired.with_generated();
    desired.mark_generated(&mut body);
    marks.put_on(&mut body, Some(&desired.hash), None);
    body
}

/// The body that updates `live`, and no other object or version. With `whole` false, only what is updated in place
/// changes; the rest of our fields are sent as they are, because an apply drops what it leaves out.
pub fn update_body(policy: &Policy, desired: Option<&Desired>, marks: &Marks, live: &Object, whole: bool) -> Json {
    let ours = cut_down(live);
    let mut body = match desired {
        Some(desired) if whole => desired.with_generated(),
        _ => in_place(policy, desired, live, ours.clone()),
    };
    // The live value while it is ours, since leaving it out would reset it; nothing once another has taken it.
    let is_untracked = live.managed_fields().is_empty();
    path::overlay(&policy.create_only, if is_untracked { live } else { &ours }, &mut body);
    if let Some(desired) = desired
        && whole
        && desired.has_new_values
    {
        // A `createOnly` path that takes in all keys must not keep a generator from renewing its own.
        desired.put_generated(&mut body);
    }
    if let Some(desired) = desired.filter(|_| whole) {
        desired.mark_generated(&mut body);
    }
    keep_replicas(&mut body, &ours);
    mirror::override_copies(&live.kind(), &mut body, live, &ours);
    marks.put_on(&mut body, desired.map(|desired| &*desired.hash), Some(live));
    json::merge_patch(&mut body, &guard(live));
    body
}

/// `replicas` leaves a render when an autoscaler is to take over. Dropping it would scale to the default meanwhile, so
/// we restate the live value until someone else sets one.
fn keep_replicas(body: &mut Json, ours: &Json) {
    let replicas = &ours["spec"]["replicas"];
    if replicas.is_number() && body["spec"]["replicas"].is_null() {
        json::slot(body, &["spec", "replicas"]).clone_from(replicas);
    }
}

/// The merge patch that stands in for [`update_body`] when a `never` child was adopted with repeated list keys, since
/// an apply would drop the repeats.
pub fn patch_around_repeats(policy: &Policy, desired: Option<&Desired>, marks: &Marks, live: &Object) -> Option<Json> {
    if policy.update != Update::Never || !fields::has_repeats(live, &*managers::our_set(live)?) {
        return None;
    }
    let mut wanted = in_place(policy, desired, live, live.to_json());
    marks.put_on(&mut wanted, desired.map(|desired| &*desired.hash), Some(live));
    let mut patch = json::merge_diff(live, &wanted).unwrap_or_else(|| json!({}));
    json::merge_patch(&mut patch, &guard(live));
    Some(patch)
}

/// The fields that tie a write to this very version of this object.
pub fn guard(live: &Object) -> Json {
    json!({"metadata": {"uid": live.uid(), "resourceVersion": live.resource_version()}})
}

/// A JSON patch that replaces the maps around `forbidden` fields with their render. An apply cannot clear a field that
/// we do not own, such as a defaulted `rollingUpdate` beside `type: Recreate`.
pub fn clear_siblings<'a>(forbidden: impl Iterator<Item = &'a str>, body: &Json, live: &Object) -> Option<Json> {
    let maps: BTreeSet<&str> = forbidden
        .filter_map(|field| field.rsplit_once('.'))
        .map(|(map, _)| map)
        .collect();
    let replacement = |map: &str| {
        let location = path::find(live, map).filter(|location| location.len() > 1)?;
        let rendered = path::get(body, &location).filter(|rendered| rendered.is_object())?;
        let has_stray = json::entries(path::get(live, &location)?).any(|(key, _)| rendered.get(key).is_none());
        has_stray.then(|| json!({"op": "replace", "path": path::pointer(&location), "value": rendered}))
    };
    let operations = maps.into_iter().take(MOST_CLEARED_MAPS).filter_map(replacement);
    guarded_patch(operations.collect(), live)
}

/// A JSON patch for the nulls that an apply of `body` has not set. The API server merges a null into a map as if it
/// were an empty one.
pub fn set_nulls(body: &Json, applied: &Object) -> Option<Json> {
    let locations = fields::maps_under_nulls(body, applied, managers::applied_set(applied));
    let operations = locations
        .iter()
        .map(|location| json!({"op": "replace", "path": path::pointer(location), "value": null}));
    guarded_patch(operations.collect(), applied)
}

/// A JSON patch of these operations for this very version of `live`, if there are any.
pub(super) fn guarded_patch(mut operations: Vec<Json>, live: &Object) -> Option<Json> {
    if operations.is_empty() {
        return None;
    }
    operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()}));
    Some(operations.into())
}
