//! Whether a child is ready, where its rule does not say.

use super::State;
use crate::{
    object::{Object, Resource, json},
    schema,
};

/// `Ready`, or `Pending` or `Failed` with the reason.
pub fn by_kind(live: &Object, resource: &Resource) -> (State, String) {
    let kind = &resource.kind;
    let has_conditions = resource.has_conditions || !json::items(&live["status"]["conditions"]).is_empty();
    let waits_for = match (kind.group(), kind.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => rollout(live),
        ("batch", "Job") => match live
            .condition("Failed")
            .filter(|condition| condition["status"] == "True")
        {
            Some(failed) => {
                return (
                    State::Failed,
                    format!("Job {} failed: {}", live.name(), json::text(&failed["message"])),
                );
            }
            None => condition(live, "Complete"),
        },
        ("", "Pod") => condition(live, "Ready"),
        (group, _) if has_conditions && !schema::is_builtin_group(group) => condition(live, "Ready"),
        _ => None,
    };
    waits_for.map_or((State::Ready, String::new()), |reason| (State::Pending, reason))
}

fn condition(live: &Object, kind: &str) -> Option<String> {
    let not_yet = format!("not {} yet", kind.to_lowercase());
    let Some(condition) = live.condition(kind) else {
        return Some(not_yet);
    };
    let observed = condition["observedGeneration"]
        .as_i64()
        .or(live["status"]["observedGeneration"].as_i64());
    let is_current = observed
        .zip(live.generation())
        .is_none_or(|(observed, generation)| observed >= generation);
    if condition["status"] == "True" {
        return if is_current { None } else { Some(not_yet) };
    }
    match json::text(&condition["message"]) {
        "" => Some(not_yet),
        message => Some(format!("{not_yet}: {message}")),
    }
}

/// The pods of a workload.
struct Replicas {
    wanted: i64,
    updated: i64,
    available: i64,
    old: i64,
}

fn rollout(live: &Object) -> Option<String> {
    let count = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    let replicas = live["spec"]["replicas"].as_i64().unwrap_or(1);
    let strategy = &live["spec"]["updateStrategy"];
    let Replicas {
        wanted,
        updated,
        available,
        old,
    } = match json::text(&live["kind"]) {
        "DaemonSet" => Replicas {
            wanted: count("desiredNumberScheduled"),
            updated: count("updatedNumberScheduled"),
            available: count("numberAvailable"),
            old: 0,
        },
        "StatefulSet" => {
            let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            let updated = count("updatedReplicas").saturating_add(held_back);
            Replicas {
                wanted: replicas,
                updated,
                available: count("readyReplicas"),
                old: 0,
            }
        }
        _ => Replicas {
            wanted: replicas,
            updated: count("updatedReplicas"),
            available: count("availableReplicas"),
            old: count("replicas").saturating_sub(count("updatedReplicas")),
        },
    };
    if count("observedGeneration") < live.generation().unwrap_or(0) {
        Some("the rollout has not started".to_owned())
    } else if updated < wanted && strategy["type"] != "OnDelete" {
        Some(format!("{updated} of {wanted} replicas are updated"))
    } else if available < wanted {
        Some(format!("{available} of {wanted} replicas are available"))
    } else {
        (old > 0).then(|| format!("{old} old replicas are still there"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn state(api_version: &str, kind: &str, status: Json) -> State {
        let live = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
        let live = Object::new(live);
        let plural = String::new();
        let has_conditions = kind == "Custom";
        by_kind(
            &live,
            &Resource {
                kind: live.kind(),
                plural,
                namespaced: true,
                has_status: true,
                has_conditions,
            },
        )
        .0
    }

    #[test]
    fn a_deployment_is_ready_once_its_latest_spec_is_rolled_out() {
        let status = |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": 1});
        let states = [status(2, 1), status(1, 1), status(2, 2)].map(|status| state("apps/v1", "Deployment", status));
        assert_eq!(states, [State::Ready, State::Pending, State::Pending]);
    }

    #[test]
    fn conditions_must_be_true_and_current() {
        let status = |kind, seen| json!({"conditions": [{"type": kind, "status": "True", "observedGeneration": seen}]});
        assert_eq!(state("a.b/v1", "Custom", status("Ready", 2)), State::Ready);
        assert_eq!(state("a.b/v1", "Custom", status("Ready", 1)), State::Pending);
        assert_eq!(state("a.b/v1", "Custom", json!({})), State::Pending);
        assert_eq!(state("a.b/v1", "Plain", json!({})), State::Ready);
        assert_eq!(state("batch/v1", "Job", status("Failed", 2)), State::Failed);
    }
}
