//! What an object's conditions say that it still waits for. Each function returns `None` for nothing.

use serde_json::Value as Json;

use crate::object::{Kind, Object, json};

/// What kinds have in place of `Ready`: Prometheus and Argo Rollouts the first, and Gateway API the others.
const INSTEAD_OF_READY: [&str; 3] = ["Available", "Accepted", "Programmed"];
/// An old version stays `Available` while a new one fails. Prometheus shows that in the first, and Argo Rollouts in the second.
const BESIDE_THOSE: [&str; 2] = ["Reconciled", "Healthy"];

pub(super) fn unmet(live: &Object, kind: &str) -> Option<String> {
    match live.condition(kind) {
        Some(condition) => unmet_in(condition, live),
        None => Some(not_yet(kind)),
    }
}

pub(super) fn unmet_of_custom(live: &Object) -> Option<String> {
    if let Some(ready) = live.condition("Ready") {
        return unmet_in(ready, live);
    }
    if INSTEAD_OF_READY.iter().all(|kind| live.condition(kind).is_none()) {
        return Some(
            "not ready yet: it has no Ready condition; if its kind never gets one, give the child a `ready`".to_owned(),
        );
    }
    let kinds = INSTEAD_OF_READY.iter().chain(&BESIDE_THOSE);
    kinds
        .filter_map(|kind| live.condition(kind))
        .find_map(|condition| unmet_in(condition, live))
}

/// Whether it has its conditions under `status.parents`, one set for each Gateway.
pub fn is_route(kind: &Kind) -> bool {
    kind.group() == "gateway.networking.k8s.io" && kind.kind.ends_with("Route")
}

pub(super) fn unmet_of_route(live: &Object) -> Option<String> {
    let mut accepted = 0;
    for gateway in json::items(&live["status"]["parents"]) {
        for condition in json::items(&gateway["conditions"]) {
            let kind = json::text(&condition["type"]);
            // A controller may leave behind the entry of a Gateway that the route no longer names.
            if !INSTEAD_OF_READY.contains(&kind) || !is_current(condition, live) {
                continue;
            }
            if let Some(reason) = unmet_in(condition, live) {
                return Some(reason);
            }
            accepted += usize::from(kind == "Accepted");
        }
    }
    let gateways = json::items(&live["spec"]["parentRefs"]).len();
    (accepted < gateways).then(|| format!("accepted by {accepted} of its {gateways} Gateways"))
}

/// Whether the condition is about the object's present spec, as far as it tells.
pub(super) fn is_current(condition: &Json, live: &Object) -> bool {
    let observed = observed_generation(condition).or(observed_generation(&live["status"]));
    !is_behind(observed, live)
}

/// Whether its status says that it is about an earlier spec.
pub fn has_stale_status(live: &Object) -> bool {
    let conditions = json::items(&live["status"]["conditions"]).iter();
    let of_conditions = conditions.filter_map(observed_generation).max();
    is_behind(observed_generation(&live["status"]).or(of_conditions), live)
}

fn observed_generation(status: &Json) -> Option<i64> {
    let value = &status["observedGeneration"];
    // Argo Rollouts writes the number as text.
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn is_behind(observed: Option<i64>, live: &Object) -> bool {
    observed
        .zip(live.generation())
        .is_some_and(|(observed, generation)| observed < generation)
}

fn unmet_in(condition: &Json, live: &Object) -> Option<String> {
    let not_yet = not_yet(json::text(&condition["type"]));
    if condition["status"] == "True" {
        return (!is_current(condition, live)).then_some(not_yet);
    }
    match json::text(&condition["message"]) {
        "" => Some(not_yet),
        message => Some(format!("{not_yet}: {message}")),
    }
}

fn not_yet(kind: &str) -> String {
    format!("not {} yet", kind.to_lowercase())
}
