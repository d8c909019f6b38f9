//! The operator's Deployment, with its disruption budget and metrics Service.

use serde_json::{Value as Json, json};

use super::Installation;
use crate::{directory::packed, helm};

const MOUNT: &str = "/etc/operule";
const PORT: u16 = 8080;
const MEMORY_BYTES: u64 = 512 << 20;
/// The key of the objects that the operator creates itself.
pub const DEFERRED: &str = "install.yaml";

/// What the pods must know of the rules directory.
pub struct Contents<'a> {
    /// The rules to run, if that is not all that are mounted.
    pub only: Vec<&'a str>,
    pub has_deferred_objects: bool,
    pub has_charts: bool,
}

pub fn objects(installation: &Installation, contents: &Contents<'_>) -> [Json; 3] {
    let name = &installation.share.name;
    let labels = installation.labels();
    let deployment = json!({"spec": {
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod(installation, contents)},
    }});
    let budget = json!({"spec": {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": labels},
    }});
    let service = json!({"spec": {
        // Headless, since each pod has figures of its own.
        "clusterIP": "None",
        "selector": labels,
        "ports": [{"name": "metrics", "port": PORT, "targetPort": "metrics", "protocol": "TCP"}],
    }});
    [
        installation.object("apps/v1", "Deployment", name, deployment),
        installation.object("policy/v1", "PodDisruptionBudget", name, budget),
        installation.object("v1", "Service", &format!("{name}-metrics"), service),
    ]
}

/// Little here follows the content of the rules, so an ordinary edit restarts no pod.
fn pod(installation: &Installation, contents: &Contents<'_>) -> Json {
    let source = |part| json!({"configMap": {"name": installation.config_map_name(part), "optional": part > 0}});
    let mut sources = Vec::from_iter((0..packed::MAX_PARTS).map(source));
    if contents.has_deferred_objects {
        sources.push(json!({"configMap": {"name": installation.deferred_name(), "optional": true}}));
    }
    let probe = |path, period: u32, failures: u32| {
        let request = json!({"path": path, "port": "metrics"});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
    };
    let mut memory = MEMORY_BYTES;
    let mut mounts = vec![json!({"name": "rules", "mountPath": MOUNT, "readOnly": true})];
    let mut volumes = vec![json!({"name": "rules", "projected": {"sources": sources}})];
    if contents.has_charts {
        // A run of Helm must meet its own limit before the container does, or one parent could end the operator.
        memory += helm::MOST_MEMORY_OF_ALL_RUNS;
        mounts.push(json!({"name": "tmp", "mountPath": "/tmp"}));
        volumes.push(json!({"name": "tmp", "emptyDir": {}}));
    }
    json!({
        "serviceAccountName": installation.share.name,
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        // The user is left to the image, since OpenShift assigns its own and refuses any other.
        "securityContext": {
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": installation.labels()},
        }],
        "containers": [{
            "name": "operule",
            "image": installation.image,
            "args": arguments(installation, contents),
            "ports": [{"name": "metrics", "containerPort": PORT, "protocol": "TCP"}],
            "startupProbe": probe("/healthz", 2, 60),
            "livenessProbe": probe("/healthz", 20, 3),
            "readinessProbe": probe("/readyz", 5, 3),
            "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": format!("{}Mi", memory >> 20)}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": mounts,
        }],
        "volumes": volumes,
    })
}

fn arguments(installation: &Installation, contents: &Contents<'_>) -> Vec<String> {
    let share = &installation.share;
    let values = format!("{MOUNT}/{}", packed::VALUES);
    let listen = format!(":{PORT}");
    let mut deferred = String::new();
    if contents.has_deferred_objects {
        deferred = format!("{MOUNT}/{DEFERRED}");
    }
    let flags = [
        ("dir", MOUNT),
        ("values", &values),
        ("create-missing", &deferred),
        ("listen", &listen),
        ("log-format", "json"),
        ("name", &share.name),
        ("namespace", share.namespaces.name().unwrap_or_default()),
        ("selector", &share.selector),
    ];
    let flags = flags
        .into_iter()
        .chain(contents.only.iter().map(|rule| ("rule", *rule)));
    let flags = flags
        .filter(|(_, value)| !value.is_empty())
        .map(|(flag, value)| format!("--{flag}={value}"));
    ["run", "--leader-elect"]
        .map(str::to_owned)
        .into_iter()
        .chain(flags)
        .collect()
}
