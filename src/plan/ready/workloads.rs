//! How far a Deployment, StatefulSet or DaemonSet has rolled out.

use crate::object::{Object, json};

/// The pods of a workload.
struct Replicas {
    wanted: i64,
    updated: i64,
    available: i64,
    old: i64,
}

/// What is still missing, if anything.
pub(super) fn rollout(live: &Object) -> Option<String> {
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
    } else if old > 0 && count("unavailableReplicas") > 0 {
        // The old replicas are the ones that are available.
        let unavailable = count("unavailableReplicas");
        Some(format!(
            "{unavailable} replicas are not available, and {old} old ones are still there"
        ))
    } else {
        (old > 0).then(|| format!("{old} old replicas are still there"))
    }
}
