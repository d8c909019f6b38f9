//! The status that an object's controller would give it once all is well.

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use crate::{
    object::{Object, json},
    plan::ready::is_route,
};

pub fn status(object: &Object, now: Timestamp) -> Json {
    let kind = object.kind();
    let now = json::time(now);
    let generation = object.generation();
    let conditions = |kinds: &[&str]| -> Json {
        let condition =
            |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now});
        kinds.iter().map(condition).collect()
    };
    let replicas = object["spec"]["replicas"].as_i64().unwrap_or(1);
    match (kind.group(), kind.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet") => json!({
            "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
            "readyReplicas": replicas, "availableReplicas": replicas,
        }),
        ("apps", "DaemonSet") => json!({
            "observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1,
        }),
        ("batch", "Job") => json!({
            "startTime": object["status"]["startTime"].as_str().unwrap_or(&now), "completionTime": now,
            "active": null, "ready": null, "succeeded": object["spec"]["completions"].as_i64().unwrap_or(1),
            "conditions": conditions(&["SuccessCriteriaMet", "Complete"]),
        }),
        ("", "Pod") => json!({"phase": "Running", "conditions": conditions(&["PodScheduled", "Ready"])}),
        _ if is_route(&kind) => {
            let accepted = |gateway: &Json| json!({"parentRef": gateway, "controllerName": "operule.dev/test", "conditions": conditions(&["Accepted"])});
            json!({"parents": json::items(&object["spec"]["parentRefs"]).iter().map(accepted).collect::<Json>()})
        }
        _ => json!({"observedGeneration": generation, "conditions": conditions(&["Ready"])}),
    }
}
