//! The bundle `lemming`, on a real API server.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[path = "lemming/acceptance.rs"]
mod acceptance;
#[path = "lemming/certificate.rs"]
mod certificate;
#[path = "lemming/commands.rs"]
mod commands;
#[path = "lemming/edges.rs"]
mod edges;
mod support;
#[path = "lemming/takeover.rs"]
mod takeover;

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::*;

static PLANE: LazyLock<Plane> =
    LazyLock::new(|| Plane::start(&bundle_crds("lemming", &["lemming/crd.yaml"]), &["garbagecollector"]));

const RULE: &[&str] = &["--rule", "lemming"];
const WITH_NODE_PORTS: &[&str] = &["--set", "lemming.allocateNodePorts=true"];
const CHILDREN: [(&str, &str); 3] = [
    ("Secret", "lemming-tls"),
    ("Pod", "lemming"),
    ("Service", "service-lemming"),
];
const BASE_ARGS: &str = "--alsologtostderr --target=lemming --enable_dataplane";
const TLS_ARGS: &str = "--tls_key_file /certs/tls.key --tls_cert_file /certs/tls.crt";

const BASE: &str = "
apiVersion: lemming.openconfig.net/v1alpha1
kind: Lemming
metadata: {name: lemming}
spec:
  image: lemming:latest
  command: ./test
  args: [--alsologtostderr]
  env: [{name: ENV_TEST, value: FOO}]
  configPath: /config
  configFile: foo.yaml
  initImage: sleep:latest
  ports: {gnmi: {innerPort: 1234, outerPort: 5678}}
  tls: {selfSigned: {commonName: lemming, keySize: 2048}}
  interfaceCount: 1
  initSleep: 1
  resources: {limits: {cpu: '1'}}
";

const USERS_SECRET: &str = "
apiVersion: v1
kind: Secret
metadata: {name: lemming-tls}
type: kubernetes.io/tls
stringData: {tls.crt: my certificate, tls.key: my key}
";

/// The base parent after a merge patch.
fn base_with(changes: &str) -> Value {
    fn merge(target: &mut Value, patch: &Value) {
        let Some(entries) = patch.as_object() else {
            return *target = patch.clone();
        };
        if !target.is_object() {
            *target = json!({});
        }
        for (key, value) in entries {
            merge(&mut target[key], value);
        }
        target.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
    let mut parent = yaml(BASE);
    merge(&mut parent, &yaml(changes));
    parent
}

fn start() -> (Test, Operator) {
    let t = PLANE.test();
    let operator = t.run(RULE);
    (t, operator)
}

/// An operator that has made the children of the base parent.
fn start_base() -> (Test, Operator) {
    let (t, operator) = start();
    create(&t, BASE);
    (t, operator)
}

/// Creates a parent, and waits for the status that ends its first pass.
fn create(t: &Test, parent: impl Doc) -> Value {
    t.wait_until("Lemming", name(&t.create(parent)), |parent| {
        parent["status"].is_object()
    })
}

fn change(t: &Test, patch: &str) {
    t.patch("Lemming", "lemming", patch);
}

#[track_caller]
fn wait_status(t: &Test, phase: &str, message: &str) {
    t.wait_match(
        "Lemming",
        "lemming",
        json!({"status": {"phase": phase, "message": message}}),
    );
}

/// Waits for the phase `Unknown` with a message that has `cause`.
#[track_caller]
fn wait_problem(t: &Test, cause: &str) {
    t.wait_until("Lemming", "lemming", |parent| {
        let status = &parent["status"];
        status["phase"] == "Unknown" && status["message"].as_str().unwrap().contains(cause)
    });
}

fn children(t: &Test) -> [Value; 3] {
    CHILDREN.map(|(kind, name)| t.get(kind, name))
}

fn device(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

/// The device's arguments with a space between them, so that an empty one shows as two spaces.
fn args(pod: &Value) -> String {
    device(pod)["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arg| arg.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_tls(pod: &Value, on: bool) {
    let volumes = json!([{"name": "tls", "secret": {"secretName": format!("{}-tls", name(pod))}}]);
    let mounts = json!([{"name": "tls", "mountPath": "/certs", "readOnly": true}]);
    let (volumes, mounts) = (on.then_some(volumes), on.then_some(mounts));
    assert_match(
        &pod["spec"],
        json!({"volumes": volumes, "containers": [{"volumeMounts": mounts}]}),
    );
    assert_eq!(args(pod).ends_with(TLS_ARGS), on, "{}", args(pod));
}

fn owner_references(parent: &Value) -> Value {
    json!([{
        "apiVersion": parent["apiVersion"],
        "kind": "Lemming",
        "name": name(parent),
        "uid": uid(parent),
        "controller": true,
        "blockOwnerDeletion": true,
    }])
}
