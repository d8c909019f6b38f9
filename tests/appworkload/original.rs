//! What Korifi's own runner makes, spelled out apart from the templates.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::{Test, name, uid, yaml};

pub const MANAGER: &str = "statefulset-runner";

pub fn field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

pub fn index_variable() -> Value {
    field("CF_INSTANCE_INDEX", "metadata.labels['apps.kubernetes.io/pod-index']")
}

pub fn owner(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object), "uid": uid(object)})
}

/// What both runners make of a workload that the API server has stored.
fn common_set(workload: &Value, set: &str, env: Value) -> Value {
    let spec = &workload["spec"];
    let text = |field: &str| spec[field].as_str().unwrap();
    let metadata = json!({
        "labels": {
            key("guid"): text("GUID"),
            key("version"): text("version"),
            key("app-guid"): text("appGUID"),
            key("process-type"): text("processType"),
            key("appworkload-guid"): name(workload),
        },
        "annotations": {
            key("application-id"): text("appGUID"),
            key("version"): text("version"),
            key("process-guid"): format!("{}-{}", text("GUID"), text("version")),
        },
    });
    let ports: Vec<Value> = spec["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|p| json!({"containerPort": p}))
        .collect();
    let mut container = json!({
        "name": "application",
        "imagePullPolicy": "Always",
        "env": env,
        "ports": ports,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    for copied in ["image", "command", "resources", "startupProbe", "livenessProbe"] {
        container[copied] = spec[copied].clone();
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": SET,
        "metadata": with(metadata.clone(), json!({"name": set})),
        "spec": {
            "replicas": spec["instances"],
            "podManagementPolicy": "Parallel",
            "serviceName": "",
            "updateStrategy": {},
            "selector": {"matchLabels": {key("guid"): text("GUID")}},
            "template": {
                "metadata": metadata,
                "spec": {
                    "serviceAccountName": "korifi-app",
                    "automountServiceAccountToken": false,
                    "securityContext": {"runAsNonRoot": true},
                    "imagePullSecrets": spec["imagePullSecrets"],
                    "containers": [container],
                },
            },
        },
    })
}

/// The 2023 runner's StatefulSet for [`worker`].
pub fn set_of_2023(workload: &Value, set: &str) -> Value {
    let env = json!([
        field("POD_NAME", "metadata.name"),
        field("CF_INSTANCE_GUID", "metadata.uid"),
        field("CF_INSTANCE_IP", "status.hostIP"),
        field("CF_INSTANCE_INTERNAL_IP", "status.podIP"),
    ]);
    let labels = json!({key("add-stsr-index"): "true"});
    let affinity = yaml(
        "
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchExpressions:
                - {key: korifi.cloudfoundry.org/guid, operator: In, values: [guid_1234]}
                - {key: korifi.cloudfoundry.org/version, operator: In, values: [version_1234]}",
    );
    let own = json!({
        "metadata": {"labels": labels, "ownerReferences": [owner(workload)]},
        "spec": {
            "selector": {"matchLabels": {key("version"): "version_1234"}},
            "template": {"metadata": {"labels": labels}, "spec": {"affinity": affinity}},
        },
    });
    with(common_set(workload, set, env), own)
}

/// Today's runner's StatefulSet for [`bound`].
pub fn set_of_today(workload: &Value, set: &str) -> Value {
    let env = json!([
        field("CF_INSTANCE_GUID", "metadata.uid"),
        index_variable(),
        field("CF_INSTANCE_INTERNAL_IP", "status.podIP"),
        field("CF_INSTANCE_IP", "status.hostIP"),
        field("POD_NAME", "metadata.name"),
        {"name": "SERVICE_BINDING_ROOT", "value": "/bindings"},
        {"name": "a-first", "value": "a"},
        {"name": "b-second", "value": "b"},
        {"name": "c-third", "value": "c"},
    ]);
    let mut set = common_set(workload, set, env);
    let spread = ["topology.kubernetes.io/zone", "kubernetes.io/hostname"].map(|topology| {
        json!({
            "topologyKey": topology,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": set["spec"]["selector"],
            "matchLabelKeys": ["pod-template-hash"],
        })
    });
    let pod = &mut set["spec"]["template"]["spec"];
    pod["topologySpreadConstraints"] = json!(spread);
    pod["securityContext"]["seccompProfile"] = json!({"type": "RuntimeDefault"});
    pod["volumes"] = yaml("[{name: binding-name, secret: {secretName: service-secret, defaultMode: 420}}]");
    pod["containers"][0]["volumeMounts"] =
        yaml("[{name: binding-name, readOnly: true, mountPath: /bindings/binding-name}]");
    set
}

/// The budget for a StatefulSet that the API server has stored.
pub fn budget(set: &Value, profile: Profile) -> Value {
    let labels = &set["metadata"]["labels"];
    let flags = if profile == Profile::Current {
        "{controller: true, blockOwnerDeletion: true}"
    } else {
        "{}"
    };
    json!({
        "apiVersion": "policy/v1",
        "kind": BUDGET,
        "metadata": {
            "name": name(set),
            "labels": {key("guid"): labels[key("guid")], key("version"): labels[key("version")]},
            "ownerReferences": [with(owner(set), flags)],
        },
        "spec": {"minAvailable": "50%", "selector": set["spec"]["selector"]},
    })
}

/// Asserts that `live` has exactly the spec that the API server makes of `expected`, and its labels and annotations.
#[track_caller]
pub fn assert_same_set(t: &Test, live: &Value, expected: Value) {
    let path = format!("/apis/apps/v1/namespaces/{}/statefulsets?dryRun=All", t.namespace);
    let expected = with(expected, "metadata: {name: dry-run}");
    let expected = t
        .plane
        .request("POST", &path, Some(("application/json", &expected)))
        .unwrap();
    assert_eq!(live["spec"], expected["spec"]);
    for part in ["labels", "annotations"] {
        let mut entries = live["metadata"][part].as_object().unwrap().clone();
        entries.retain(|key, _| !key.starts_with("operule.dev/"));
        assert_eq!(Value::from(entries), expected["metadata"][part]);
    }
}
