//! Whether a child is ready, or will not get there by itself, where its rule does not say.

mod conditions;
mod stalls;
#[cfg(test)]
mod tests;
mod workloads;

pub use self::conditions::{has_stale_status, is_route};
use super::{State, outcome::Verdict, policy::Policy};
use crate::{
    object::{Kind, Object, Resource, json},
    schema,
};

/// All that readiness reads of a `spec`. Of the metadata it reads the name and the generation.
pub const SPEC_FIELDS: [&str; 3] = ["parentRefs", "replicas", "updateStrategy"];

/// What could be said of `live`, under any rule and any schema of its kind.
pub fn all_verdicts(kind: &Kind, live: &Object) -> Vec<Verdict> {
    let mut verdicts = Vec::from_iter(of_run(live));
    let is_custom = !schema::is_builtin_group(kind.group());
    let choices: &[bool] = if is_custom { &[false, true] } else { &[false] };
    for &has_conditions in choices {
        let resource = Resource {
            kind: kind.clone(),
            plural: String::new(),
            namespaced: true,
            has_status: true,
            has_conditions,
        };
        for &is_parent in choices {
            let policy = Policy {
                is_parent,
                ..Policy::default()
            };
            verdicts.push(by_kind(live, &resource, &policy));
        }
    }
    verdicts
}

/// `Ready`, or `Pending` or `Failed` with the reason.
pub fn by_kind(live: &Object, resource: &Resource, policy: &Policy) -> Verdict {
    let kind = &resource.kind;
    let is_custom = !schema::is_builtin_group(kind.group());
    let has_conditions = resource.has_conditions || !json::items(&live["status"]["conditions"]).is_empty();
    let (waits_for, stall) = match (kind.group(), kind.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => {
            (workloads::rollout(live), stalls::missed_deadline(live))
        }
        ("batch", "Job") => return job(live),
        ("", "Pod") if live["status"]["phase"] == "Succeeded" => (None, None),
        ("", "Pod") => match stalls::failed_pod(live) {
            Some(cause) => return Verdict::stalled(cause),
            None => (conditions::unmet(live, "Ready"), None),
        },
        _ if is_route(kind) => (conditions::unmet_of_route(live), None),
        _ if is_custom && has_conditions => match stalls::declared(live) {
            Some(cause) => return Verdict::stalled(cause),
            None => (conditions::unmet_of_custom(live), stalls::of_custom(live, policy)),
        },
        _ => (None, None),
    };
    match (waits_for, stall) {
        (None, _) => Verdict::new(State::Ready, ""),
        (Some(_), Some(cause)) => Verdict::stalled(cause),
        (Some(reason), None) => Verdict::new(State::Pending, reason),
    }
}

/// For an object that is to run to its end, if it is a Job or a Pod.
pub fn of_run(live: &Object) -> Option<Verdict> {
    let kind = live.kind();
    if kind.is("batch", "Job") {
        return Some(job(live));
    }
    if !kind.is("", "Pod") {
        return None;
    }
    Some(match json::text(&live["status"]["phase"]) {
        "Succeeded" => Verdict::new(State::Ready, ""),
        "Failed" => Verdict::new(State::Failed, format!("Pod {} failed", live.name())),
        _ => Verdict::new(State::Pending, "it has not finished"),
    })
}

fn job(live: &Object) -> Verdict {
    if let Some(failed) = live.condition("Failed").filter(|failed| failed["status"] == "True") {
        let message = format!("Job {} failed: {}", live.name(), json::text(&failed["message"]));
        return Verdict::new(State::Failed, message);
    }
    match conditions::unmet(live, "Complete") {
        Some(reason) => Verdict::new(State::Pending, reason),
        None => Verdict::new(State::Ready, ""),
    }
}
