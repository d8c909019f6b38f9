//! MiniClusters on the shared control plane, which runs Kubernetes' own Job controller.

use std::{io::Write, sync::LazyLock};

use serde_json::{Value, json};

use crate::support::{Doc, Operator, Plane, Test, bundle_crds, name, operule, uid, yaml};

pub const KIND: &str = "MiniCluster";

pub static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    Plane::start(
        &bundle_crds("minicluster", &["minicluster/crd.yaml"]),
        &["garbagecollector", "job"],
    )
});

/// A namespace, and an operator for it.
pub fn start() -> (Test, Operator) {
    let t = PLANE.test();
    let operator = t.run(&["--rule", "minicluster"]);
    (t, operator)
}

/// Two pods that run `echo hi`, with these fields of the spec added or replaced.
pub fn manifest(name: &str, fields: impl Doc) -> Value {
    let mut spec = yaml("{size: 2, containers: [{image: 'ubuntu:noble', command: echo hi}]}");
    spec.as_object_mut()
        .unwrap()
        .extend(fields.value().as_object().unwrap().clone());
    json!({"apiVersion": "flux-framework.org/v1alpha2", "kind": KIND, "metadata": {"name": name}, "spec": spec})
}

/// The ConfigMap's data as `operule render` gives it, for the MiniCluster `demo` in `ns`.
#[track_caller]
pub fn rendered(fields: impl Doc) -> Value {
    let mut parent = manifest("demo", fields);
    parent["metadata"]["namespace"] = "ns".into();
    let mut file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    file.write_all(parent.to_string().as_bytes()).unwrap();
    let list = operule(&[
        "render",
        "--rule",
        "minicluster",
        "-f",
        file.path().to_str().unwrap(),
        "-o",
        "json",
    ])
    .json();
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["kind"] == "ConfigMap")
        .unwrap()["data"]
        .clone()
}

/// The field `key` of each item.
pub fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}

pub fn keys(map: &Value) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

impl Test {
    /// Creates a [`manifest`] and waits until it is ready.
    #[track_caller]
    pub fn launch(&self, name: &str, fields: impl Doc) -> Value {
        self.create(manifest(name, fields));
        self.wait_ready(name)
    }

    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Value {
        self.wait_condition(KIND, name, "{type: JobMiniClusterReady, status: 'True'}")
    }

    /// Waits until the MiniCluster reports a problem that has `text`.
    #[track_caller]
    pub fn wait_stalled(&self, name: &str, text: &str) -> Value {
        self.wait_until(KIND, name, |parent| {
            let stalled = crate::support::condition(parent, "Stalled");
            stalled["status"] == "True" && stalled["message"].as_str().unwrap().contains(text)
        })
    }

    #[track_caller]
    pub fn entrypoints(&self, name: &str) -> Value {
        self.get("ConfigMap", &format!("{name}-entrypoint"))["data"].clone()
    }

    #[track_caller]
    pub fn pod_spec(&self, name: &str) -> Value {
        self.get("Job", name)["spec"]["template"]["spec"].clone()
    }

    /// Everything that a MiniCluster owns.
    pub fn children(&self) -> Vec<Value> {
        let objects = ["ConfigMap", "Job", "Pod", "Service"]
            .into_iter()
            .flat_map(|kind| self.list(kind));
        objects
            .filter(|object| object["metadata"]["ownerReferences"][0]["kind"] == KIND)
            .collect()
    }

    /// Each of [`Test::children`] as `Kind/name`.
    pub fn child_names(&self) -> Vec<String> {
        self.children()
            .iter()
            .map(|child| format!("{}/{}", child["kind"].as_str().unwrap(), name(child)))
            .collect()
    }

    /// What must not change of each child.
    pub fn contents(&self) -> Vec<Value> {
        self.children()
            .iter()
            .map(|child| json!([uid(child), child["spec"], child["data"]]))
            .collect()
    }

    pub fn end_pod(&self, job: &str, index: u32, phase: &str) {
        self.patch_status("Pod", &self.wait_pod(job, index), json!({"phase": phase}));
    }

    /// Writes the scale subresource, as `kubectl scale` and autoscalers do.
    pub fn scale(&self, name: &str, replicas: u32) {
        let patch = ("application/merge-patch+json", &json!({"spec": {"replicas": replicas}}));
        self.plane
            .request("PATCH", &(self.path(KIND, name) + "/scale"), Some(patch))
            .unwrap();
    }

    /// Waits until the spec, the status and the Job all have this size.
    #[track_caller]
    pub fn wait_size(&self, name: &str, size: u32) -> Value {
        self.wait_match("Job", name, json!({"spec": {"parallelism": size, "completions": size}}));
        self.wait_match(KIND, name, json!({"spec": {"size": size}, "status": {"size": size}}))
    }

    /// Waits for the pod that the operator has labelled with this index, and gives its name.
    #[track_caller]
    pub fn wait_pod(&self, job: &str, index: u32) -> String {
        let pods = || self.select("Pod", &format!("job-name={job},job-index={index}"));
        self.eventually("the pod is labelled", || !pods().is_empty());
        name(&pods()[0]).to_owned()
    }
}
