//! What to do about a child that exists and is ours, and the bodies to do it with.

use serde_json::{Value as Json, json};

use super::{
    desire::{Desired, identity},
    managers,
    policy::{Policy, Update},
};
use crate::object::{
    Object, fields, json,
    marks::{HASH, Marks},
    path,
};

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
    let Some(desired) = desired else { return if marks.are_on(live) { Decision::Settled } else { Decision::Update } };
    let stored = live.annotation(HASH).unwrap_or_default();
    if policy.update == Update::Recreate && stored.split('.').nth(1) != desired.hash.split('.').nth(1) {
        return Decision::Suspect;
    }
    if stored != desired.hash || !marks.are_on(live) || (desired.has_new_values && policy.update == Update::Apply) {
        return Decision::Update;
    }
    let mut kept = match policy.update {
        Update::Apply => desired.body.clone(),
        _ if policy.in_place.is_empty() => in_place(policy, Some(desired), live, json!({})),
        _ => in_place(policy, Some(desired), live, cut_down(live)),
    };
    path::cut(&policy.create_only, &mut kept);
    for identity in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
        json::remove(&mut kept, identity);
    }
    match fields::has_drifted(&kept, live, managers::our_set(live).as_deref(), &managers::other_sets(live)) {
        true => Decision::Repair,
        false => Decision::Settled,
    }
}

/// The part of `live` that we gave and still own.
fn cut_down(live: &Object) -> Json {
    let set = managers::given_set(live);
    if json::is_empty(&set) { json!({}) } else { fields::extract(live, &set) }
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
    marks.put_on(&mut body, Some(&desired.hash), None);
    body
}

/// The body that updates `live`, and no other object or version. With `whole` false, only what is updated in place
/// changes; the rest of our fields are sent as they are, because an apply drops what it leaves out.
pub fn update_body(policy: &Policy, desired: Option<&Desired>, marks: &Marks, live: &Object, whole: bool) -> Json {
    let ours = || cut_down(live);
    let mut body = match desired.filter(|_| whole) {
        Some(desired) => desired.with_generated(),
        None => in_place(policy, desired, live, ours()),
    };
    if !policy.create_only.is_empty() {
        // The live value while it is ours, since leaving it out would reset it; nothing once another has taken it.
        path::overlay(&policy.create_only, &ours(), &mut body);
    }
    marks.put_on(&mut body, desired.map(|desired| desired.hash.as_str()), Some(live));
    json::merge_patch(&mut body, &guard(live));
    body
}

/// The merge patch that stands in for [`update_body`] when a `never` child was adopted with repeated list keys, since
/// an apply would drop the repeats.
pub fn patch_around_repeats(policy: &Policy, desired: Option<&Desired>, marks: &Marks, live: &Object) -> Option<Json> {
    if policy.update != Update::Never || !fields::has_repeats(live, &*managers::our_set(live)?) {
        return None;
    }
    let mut wanted = in_place(policy, desired, live, live.to_json());
    marks.put_on(&mut wanted, desired.map(|desired| desired.hash.as_str()), Some(live));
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
    let replacement = |field: &str| {
        let (around, _) = field.rsplit_once('.')?;
        let location = path::find(live, around).filter(|location| location.len() > 1)?;
        let rendered = path::get(body, &location).filter(|rendered| rendered.is_object())?;
        let has_stray = json::entries(path::get(live, &location)?).any(|(key, _)| rendered.get(key).is_none());
        has_stray.then(|| json!({"op": "replace", "path": path::pointer(&location), "value": rendered}))
    };
    let mut operations: Vec<Json> = forbidden.filter_map(replacement).collect();
    operations.first()?;
    operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()}));
    Some(operations.into())
}
