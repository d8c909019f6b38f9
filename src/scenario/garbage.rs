//! What Kubernetes' own controllers still have to delete. In memory it is done for them; a real one is waited for.

use std::collections::HashSet;

use crate::{
    object::{Object, json},
    plan::deletion::Propagation,
};

/// Keeps a namespace while it is emptied. An API server has it in `spec`, and memory in `metadata`.
pub const EMPTYING: &str = "kubernetes";
const FOREGROUND: &str = "foregroundDeletion";
const VOLUME_PROTECTION: [&str; 2] = ["kubernetes.io/pvc-protection", "kubernetes.io/pv-protection"];

pub enum Chore {
    /// Its owners, or its namespace, are going or gone.
    Delete(Propagation),
    /// It is terminating, and what this finalizer waited for is gone.
    Release(&'static str),
}

fn waits_for_dependents(object: &Object) -> bool {
    object.is_terminating() && object.finalizers().any(|name| name == FOREGROUND)
}

fn is_namespace(object: &Object) -> bool {
    object.kind().is("", "Namespace")
}

/// `seen` has the UID of every object that there ever was.
pub fn next_chore<'a>(objects: &'a [Object], seen: &HashSet<String>) -> Option<(&'a Object, Chore)> {
    objects.iter().find_map(|object| {
        let chore = if object.is_terminating() {
            Chore::Release(spent_finalizer(object, objects)?)
        } else {
            Chore::Delete(due_deletion(object, objects, seen)?)
        };
        Some((object, chore))
    })
}

/// A finalizer of a terminating object that has nothing left to wait for.
fn spent_finalizer(object: &Object, objects: &[Object]) -> Option<&'static str> {
    let has = |name: &str| object.finalizers().any(|given| given == name);
    let blocks = |other: &Object| {
        other
            .owners()
            .iter()
            .any(|owner| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true)
    };
    if has(FOREGROUND) && !objects.iter().any(blocks) {
        return Some(FOREGROUND);
    }
    let is_emptied = is_namespace(object) && objects.iter().all(|other| other.namespace() != object.name());
    let is_in_spec = json::items(&object["spec"]["finalizers"]).contains(&EMPTYING.into());
    if is_emptied && (has(EMPTYING) || is_in_spec) {
        return Some(EMPTYING);
    }
    VOLUME_PROTECTION.into_iter().find(|name| has(name))
}

/// How the object is to be deleted, if its owners or its namespace are going or gone.
fn due_deletion(object: &Object, objects: &[Object], seen: &HashSet<String>) -> Option<Propagation> {
    let owners: Vec<&Object> = objects.iter().filter(|other| object.is_owned_by(other.uid())).collect();
    let knows_owners = object
        .owners()
        .iter()
        .all(|owner| seen.contains(json::text(&owner["uid"])));
    if !object.owners().is_empty() && knows_owners {
        if owners.is_empty() {
            return Some(Propagation::Background);
        }
        if owners.iter().all(|owner| waits_for_dependents(owner)) {
            return Some(Propagation::Foreground);
        }
    }
    let is_home = |other: &Object| is_namespace(other) && other.name() == object.namespace();
    if objects.iter().any(|other| is_home(other) && other.is_terminating()) {
        return Some(Propagation::Background);
    }
    None
}
