//! What Kubernetes' own controllers still have to delete. In memory it is done for them; a real one is waited for.

use std::collections::HashSet;

use crate::object::{Object, json};

/// Keeps a namespace while it is emptied. An API server has it in `spec`, and memory in `metadata`.
pub const EMPTYING: &str = "kubernetes";
const FOREGROUND: &str = "foregroundDeletion";
const VOLUME_PROTECTION: [&str; 2] = ["kubernetes.io/pvc-protection", "kubernetes.io/pv-protection"];

pub enum Chore {
    /// Its owners, or its namespace, are going or gone.
    Delete { foreground: bool },
    /// It is terminating, and what this finalizer waited for is gone.
    Release(&'static str),
}

fn waits_for_dependents(object: &Object) -> bool {
    object.is_terminating() && object.finalizers().any(|name| name == FOREGROUND)
}

/// `seen` has the UID of every object that there ever was.
pub fn next_chore<'a>(objects: &'a [Object], seen: &HashSet<String>) -> Option<(&'a Object, Chore)> {
    let is_namespace = |object: &Object| object.kind().is("", "Namespace");
    let chore = |object: &Object| {
        if object.is_terminating() {
            let blocks = |other: &Object| {
                other.owners().iter().any(|owner| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true)
            };
            let is_emptied = is_namespace(object) && objects.iter().all(|other| other.namespace() != object.name());
            let free = [(FOREGROUND, !objects.iter().any(blocks)), (EMPTYING, is_emptied)].into_iter();
            let mut free = free.filter_map(|(name, is_free)| is_free.then_some(name)).chain(VOLUME_PROTECTION);
            let in_spec = |name: &str| is_emptied && json::items(&object["spec"]["finalizers"]).contains(&name.into());
            return free
                .find(|name| in_spec(name) || object.finalizers().any(|given| given == *name))
                .map(Chore::Release);
        }
        let owners: Vec<&Object> = objects.iter().filter(|other| object.is_owned_by(other.uid())).collect();
        let knows_owners =
            object.owners().iter().all(|owner| owner["uid"].as_str().is_some_and(|uid| seen.contains(uid)));
        let is_orphan =
            !object.owners().is_empty() && knows_owners && owners.iter().all(|owner| waits_for_dependents(owner));
        let is_home = |other: &Object| is_namespace(other) && other.name() == object.namespace();
        let is_evicted = objects.iter().any(|other| is_home(other) && other.is_terminating());
        (is_orphan || is_evicted).then_some(Chore::Delete { foreground: is_orphan && !owners.is_empty() })
    };
    objects.iter().find_map(|object| Some((object, chore(object)?)))
}
