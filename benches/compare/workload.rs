//! The two operators under test: their parents, and the least requests that settle one.

use std::{fs, path::Path};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{
    Result,
    cluster::{Call, Cluster},
};

pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const PODS: &str = "/api/v1/namespaces/default/pods";
const SERVICES: &str = "/api/v1/namespaces/default/services";

#[derive(Clone, Copy)]
pub enum Workload {
    /// The shipped bundle: a Pod and a Service.
    Lemmings,
    /// benches/app: a ConfigMap and a Deployment.
    Apps,
}

pub fn parent_name(number: usize) -> String {
    format!("p{number:05}")
}

/// Copies these files and folders of `root`.
pub fn copy_files(root: &Path, files: &[&str], target: &Path) -> Result {
    for entry in files.iter().flat_map(|file| walkdir::WalkDir::new(root.join(file))) {
        let from = entry?.into_path();
        let to = target.join(from.strip_prefix(root)?);
        if from.is_file() {
            fs::create_dir_all(to.parent().unwrap_or(target))?;
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

impl Workload {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lemmings => "lemming",
            Self::Apps => "app",
        }
    }

    /// The path of the parents, and those of the children.
    pub fn paths(self) -> [&'static str; 3] {
        match self {
            Self::Lemmings => [
                "/apis/lemming.openconfig.net/v1alpha1/namespaces/default/lemmings",
                PODS,
                SERVICES,
            ],
            Self::Apps => [
                "/apis/bench.operule.dev/v1/namespaces/default/apps",
                CONFIG_MAPS,
                DEPLOYMENTS,
            ],
        }
    }

    pub fn resources(self) -> [&'static str; 3] {
        self.paths().map(|path| path.rsplit('/').next().unwrap_or(path))
    }

    /// A rules directory with only this operator, which a run may edit.
    pub fn directory(self) -> Result<TempDir> {
        let (root, copy) = (Path::new(env!("CARGO_MANIFEST_DIR")), TempDir::new()?);
        let (root, files): (_, &[&str]) = match self {
            Self::Lemmings => (
                root.to_owned(),
                &["rules/lemming.yaml", "crds/lemming.yaml", "templates/lemming"],
            ),
            Self::Apps => (root.join("benches/app"), &["rules", "crds"]),
        };
        copy_files(&root, files, copy.path())?;
        Ok(copy)
    }

    /// Installs the CRD and creates the parents.
    pub async fn prepare(self, cluster: &Cluster, directory: &Path, parents: usize) -> Result {
        let [path, ..] = self.paths();
        let crd = fs::read_to_string(directory.join(format!("crds/{}.yaml", self.name())))?;
        cluster.install_crd(&crd, path).await?;
        let create = |number: usize| Ok(vec![Call::post(path, &self.parent(&parent_name(number)))?]);
        cluster
            .send_all((0..parents).map(create).collect::<Result<Vec<_>>>()?)
            .await
    }

    pub fn parent(self, name: &str) -> Json {
        match self {
            Self::Lemmings => json!({
                "apiVersion": "lemming.openconfig.net/v1alpha1", "kind": "Lemming", "metadata": {"name": name},
                "spec": {
                    "image": "example.com/lemming:1", "initImage": "example.com/init:1", "command": "/lemming/lemming",
                    "interfaceCount": 1, "ports": {"gnmi": {"innerPort": 9339, "outerPort": 9339}},
                },
            }),
            Self::Apps => json!({
                "apiVersion": "bench.operule.dev/v1", "kind": "App", "metadata": {"name": name},
                "spec": {"image": "example.com/app:1", "replicas": 2, "greeting": "hello"},
            }),
        }
    }

    /// The floor's requests for one parent: each child, and the status.
    pub fn least_calls(self, parent: &Json) -> Result<Vec<Call>> {
        let (name, spec) = (
            parent["metadata"]["name"].as_str().ok_or("a parent has no name")?,
            &parent["spec"],
        );
        let owner = json!({
            "apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": name, "uid": parent["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        });
        let meta = |name: &str, labels: &Json| json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        let (first, second, status) = match self {
            Self::Lemmings => {
                let selector = json!({"app": name, "topo": "default"});
                let pod = json!({"metadata": meta(name, &selector), "spec": {
                    "initContainers": [{"name": "init", "image": spec["initImage"], "args": ["1", "0"]}],
                    "containers": [{
                        "name": "lemming", "image": spec["image"], "command": [spec["command"]],
                        "args": [format!("--target={name}"), "--alsologtostderr", "--enable_dataplane"],
                        "securityContext": {"privileged": true},
                    }],
                }});
                let service = json!({"metadata": meta(&format!("service-{name}"), &json!({"name": name})), "spec": {
                    "type": "LoadBalancer", "selector": selector, "allocateLoadBalancerNodePorts": false,
                    "ports": [{"name": "gnmi", "protocol": "TCP", "port": 9339, "targetPort": 9339}],
                }});
                (pod, service, json!({"phase": "Unknown", "message": "Pod Details: "}))
            }
            Self::Apps => {
                let (meta, selector) = (meta(name, &Json::Null), json!({"app": name}));
                let config = json!({"metadata": meta, "data": {"greeting": spec["greeting"], "edition": "first"}});
                let server = json!({"metadata": meta, "spec": {
                    "replicas": spec["replicas"], "selector": {"matchLabels": selector},
                    "template": {"metadata": {"labels": selector}, "spec": {"containers": [{
                        "name": "server", "image": spec["image"], "ports": [{"containerPort": 8080}],
                        "envFrom": [{"configMapRef": {"name": name}}],
                    }]}},
                }});
                (config, server, json!({"observedGeneration": 1, "available": 0}))
            }
        };
        let [parents, firsts, seconds] = self.paths();
        let status = Call::patch(&format!("{parents}/{name}/status"), &json!({"status": status}))?;
        Ok(vec![Call::post(firsts, &first)?, Call::post(seconds, &second)?, status])
    }
}
