//! A control plane, and blocking requests to it as its administrator.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use operule::sandbox::{Options, Sandbox, node};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{Doc, PATIENCE, Test, condition, eventually, name};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A running control plane. Keep one in a `static LazyLock` to share it; a private one ends with its last [`Test`].
#[derive(Clone)]
pub struct Plane(Arc<Running>);

struct Running {
    sandbox: Sandbox,
    http: reqwest::Client,
    resources: Mutex<HashMap<String, Resource>>,
    node: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(node) = self.node.get_mut() {
            node.abort();
        }
    }
}

/// Where the API server keeps a kind.
#[derive(Clone)]
pub(super) struct Resource {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) namespaced: bool,
}

/// The API server's answer to a request that it did not carry out.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Plane {
    /// Starts a plane with an audit log, installs `crds`, and then starts these controllers (which may be none).
    pub fn start(crds: &[Value], controllers: &[&str]) -> Plane {
        Plane::start_with(Options::default(), crds, controllers)
    }

    /// Like [`Plane::start`], with more admission plugins.
    pub fn start_with(options: Options, crds: &[Value], controllers: &[&str]) -> Plane {
        let sandbox = RUNTIME
            .block_on(Sandbox::start(Options { audit: true, ..options }))
            .unwrap();
        let authority = reqwest::Certificate::from_pem(&std::fs::read(sandbox.ca_file()).unwrap()).unwrap();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([authority])
            .timeout(PATIENCE)
            .build()
            .unwrap();
        let plane = Plane(Arc::new(Running {
            sandbox,
            http,
            resources: Mutex::default(),
            node: Mutex::default(),
        }));
        crds.iter().for_each(|crd| plane.install_crd(crd));
        plane.start_controllers(controllers);
        plane
    }

    /// Applies a CRD and waits until it is served. A running garbage collector takes up to 30 seconds to notice.
    pub fn install_crd(&self, crd: impl Doc) {
        let crd = crd.value();
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", name(&crd));
        let apply = format!("{path}?fieldManager=test&force=true");
        self.request("PATCH", &apply, Some(("application/apply-patch+yaml", &crd)))
            .unwrap();
        eventually("the CRD is established", || {
            condition(&self.request("GET", &path, None).unwrap(), "Established")["status"] == "True"
        });
        let spec = &crd["spec"];
        self.resource(&format!(
            "{}.{}",
            spec["names"]["kind"].as_str().unwrap(),
            spec["group"].as_str().unwrap()
        ));
    }

    /// Runs these controllers in place of those that run now.
    pub fn start_controllers(&self, controllers: &[&str]) {
        RUNTIME.block_on(self.sandbox().start_controllers(controllers)).unwrap();
    }

    /// Starts the simulated node, which marks every pod Running and Ready.
    pub fn with_node(self) -> Plane {
        let client = RUNTIME.block_on(self.sandbox().client()).unwrap();
        *self.0.node.lock() = Some(RUNTIME.spawn(node::simulate(client)));
        self
    }

    pub fn restart_api_server(&self) {
        RUNTIME.block_on(self.sandbox().restart_api_server()).unwrap();
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    /// A handle with a new namespace and an operator user of its own.
    pub fn test(&self) -> Test {
        self.test_in(&format!("test-{}", serial()))
    }

    /// Like [`Plane::test`], in a namespace that is created if need be.
    pub fn test_in(&self, namespace: &str) -> Test {
        Test::new(self.clone(), namespace)
    }

    /// Any request, with a body and its content type.
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value, Refusal> {
        let url = self.sandbox().url() + path;
        let mut request = self
            .0
            .http
            .request(method.parse().unwrap(), url)
            .bearer_auth(self.sandbox().token());
        if let Some((content_type, body)) = body {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        RUNTIME.block_on(async {
            // The server drops the connection if a request meets a CRD in the middle of a change.
            let response = request.send().await.map_err(|error| Refusal {
                code: 0,
                message: format!("{error:?}"),
            })?;
            let status = response.status();
            let text = response.text().await.unwrap();
            let reply = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text.as_str()));
            if status.is_success() {
                return Ok(reply);
            }
            Err(Refusal {
                code: status.as_u16(),
                message: reply["message"].as_str().unwrap_or(&text).to_owned(),
            })
        })
    }

    pub(super) fn resource(&self, kind: &str) -> Resource {
        eventually(&format!("the kind {kind} is served"), || {
            let mut known = self.0.resources.lock();
            if !known.contains_key(kind) {
                self.discover(&mut known);
            }
            known.contains_key(kind)
        });
        self.0.resources.lock()[kind].clone()
    }

    fn discover(&self, known: &mut HashMap<String, Resource>) {
        let groups = self.request("GET", "/apis", None).unwrap();
        let versions = groups["groups"].as_array().unwrap().iter();
        let versions = versions.map(|group| group["preferredVersion"]["groupVersion"].as_str().unwrap());
        for api_version in ["v1"].into_iter().chain(versions) {
            // A group is listed a moment before it is served.
            let Ok(list) = self.request("GET", &api_root(api_version), None) else {
                continue;
            };
            for entry in list["resources"].as_array().into_iter().flatten() {
                let (kind, plural) = (entry["kind"].as_str().unwrap(), entry["name"].as_str().unwrap());
                if plural.contains('/') {
                    continue;
                }
                let resource = Resource {
                    api_version: api_version.into(),
                    kind: kind.into(),
                    plural: plural.into(),
                    namespaced: entry["namespaced"] == true,
                };
                known.entry(kind.into()).or_insert_with(|| resource.clone());
                known.entry(qualified_kind(api_version, kind)).or_insert(resource);
            }
        }
    }
}

pub(super) fn api_root(api_version: &str) -> String {
    format!(
        "/{}/{api_version}",
        if api_version.contains('/') { "apis" } else { "api" }
    )
}

pub(super) fn qualified_kind(api_version: &str, kind: &str) -> String {
    api_version
        .split_once('/')
        .map_or(kind.into(), |(group, _)| format!("{kind}.{group}"))
}

/// A number that this process has not used yet.
pub(super) fn serial() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
