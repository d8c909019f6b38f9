//! Finds rendered fields that a controller writes too. Each would undo the other's write for ever.

use serde_json::Value as Json;

use crate::object::{Kind, json};

/// Each asks a controller to fill in `caBundle`.
const INJECTIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

pub struct Fight {
    pub path: Vec<String>,
    /// Who else writes the field, as the subject of a sentence.
    pub rival: &'static str,
}

/// `autoscalers` are those that are rendered for the same parent.
pub fn find(kind: &Kind, body: &Json, autoscalers: &[&Json]) -> Vec<Fight> {
    let mut fights = Vec::new();
    let mut add = |path: &str, rival| {
        if body.pointer(&format!("/{path}")).is_some() {
            let path = path.split('/').map(str::to_owned).collect();
            fights.push(Fight { path, rival });
        }
    };
    if kind.is("rbac.authorization.k8s.io", "ClusterRole") && body.get("aggregationRule").is_some() {
        add("rules", "the controller behind `aggregationRule`");
    }
    if autoscalers.iter().any(|autoscaler| scales(autoscaler, body)) {
        add("spec/replicas", "the rule's HorizontalPodAutoscaler");
    }
    if INJECTIONS
        .iter()
        .any(|name| body["metadata"]["annotations"].get(name).is_some())
    {
        let rival = "the injector that its annotation asks for";
        add("spec/caBundle", rival);
        add("spec/conversion/webhook/clientConfig/caBundle", rival);
        for at in 0..json::items(&body["webhooks"]).len() {
            add(&format!("webhooks/{at}/clientConfig/caBundle"), rival);
        }
    }
    fights
}

fn scales(autoscaler: &Json, body: &Json) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    target["kind"] == body["kind"]
        && target["name"] == body["metadata"]["name"]
        && autoscaler["metadata"]["namespace"] == body["metadata"]["namespace"]
}
