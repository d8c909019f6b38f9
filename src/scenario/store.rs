//! Where a scenario's objects are kept: in memory, or by a real API server.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{
    garbage::{Chore, EMPTYING},
    upgrade,
};
use crate::{
    cluster::{
        ApiError, Change, Cluster, Result, Selection, Write,
        api::{self, Api},
        memory::InMemory,
    },
    directory::Directory,
    helm::Capabilities,
    object::{Key, Kind, Object, Resource, crd::Crd, json},
    plan::deletion::Deletion,
    schema,
};

/// The field manager of a scenario's own writes.
pub const MANAGER: &str = "operule-test";

pub enum Store {
    Memory(Memory),
    Server(Api),
}

pub struct Memory {
    /// It is replaced when its CRDs change.
    cluster: Mutex<Arc<InMemory>>,
    unchecked: Mutex<BTreeSet<String>>,
}

impl Memory {
    fn cluster(&self) -> Arc<InMemory> {
        self.cluster.lock().clone()
    }
}

impl Store {
    pub fn in_memory(directory: &Directory) -> Self {
        let cluster = InMemory::new(directory.known_crds().cloned(), Timestamp::UNIX_EPOCH);
        Self::Memory(Memory {
            cluster: Mutex::new(Arc::new(cluster)),
            unchecked: Mutex::default(),
        })
    }

    /// The CEL rules that writes have got past without a verdict.
    pub fn unchecked(&self) -> Vec<String> {
        match self {
            Self::Memory(memory) => memory.unchecked.lock().iter().cloned().collect(),
            Self::Server(_) => Vec::new(),
        }
    }

    /// Gives a store in memory the CRDs of `next`. Those of a server are its control plane's to change.
    pub fn replace_crds(&self, next: &Directory) -> std::result::Result<(), upgrade::Error> {
        if let Self::Memory(memory) = self {
            let mut cluster = memory.cluster.lock();
            *cluster = Arc::new(upgrade::in_memory(&cluster, next)?);
        }
        Ok(())
    }

    pub async fn resource(&self, kind: &Kind) -> Result<Resource> {
        match self {
            Self::Memory(memory) => resource_in(&memory.cluster(), kind),
            Self::Server(api) => api.resource(kind).await,
        }
    }

    pub async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        match self {
            Self::Memory(memory) => memory.cluster().capabilities().await,
            Self::Server(api) => api.capabilities().await.map(Arc::new),
        }
    }

    pub async fn serves(&self, kind: &Kind) -> Result<bool> {
        match self {
            Self::Memory(memory) => memory.cluster().serves(kind).await,
            Self::Server(api) => api.serves(kind).await,
        }
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        match self {
            Self::Memory(memory) => memory.cluster().read(kind, key).await,
            Self::Server(api) => api.get(kind, key).await,
        }
    }

    pub async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        match self {
            Self::Memory(memory) => memory.cluster().select(selection).await,
            Self::Server(api) => {
                let all = api
                    .list(selection.kind, selection.namespace.unwrap_or_default(), "")
                    .await?;
                Ok(all
                    .into_iter()
                    .filter(|object| selection.selector.matches(object))
                    .collect())
            }
        }
    }

    pub async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        match self {
            Self::Memory(memory) => {
                let cluster = memory.cluster();
                cluster.write(admit(&cluster, write, &memory.unchecked).await?).await
            }
            Self::Server(api) => api.write(&write).await,
        }
    }

    async fn send(&self, object: &Object, change: Change) -> Result<()> {
        let write = Write {
            kind: &object.kind(),
            key: &object.key(),
            change,
            manager: MANAGER,
            dry_run: false,
        };
        self.write(write).await?;
        Ok(())
    }

    /// Whether a control plane does the chores.
    pub fn has_controllers(&self) -> bool {
        matches!(self, Self::Server(_))
    }

    pub async fn carry_out(&self, object: &Object, chore: Chore) -> Result<()> {
        let change = match chore {
            Chore::Delete(propagation) => Change::Delete(Deletion::scripted(object, propagation)),
            Chore::Release(released) => {
                let kept: Vec<&str> = object.finalizers().filter(|name| *name != released).collect();
                Change::Merge(json!({"metadata": {"finalizers": kept}}))
            }
        };
        self.send(object, change).await
    }

    /// Makes the object at `key` what it was before a scenario, whatever finalizers it has.
    pub async fn restore(&self, kind: &Kind, key: &Key, original: Option<&Object>) -> Result<()> {
        let Self::Server(api) = self else { return Ok(()) };
        let mut cause = ApiError::new(0, format!("{key} does not go away"));
        for attempt in 0..100 {
            let attempted = match (api.get(kind, key).await, original) {
                (Ok(None), None) => return Ok(()),
                (Err(error), None) if error.is_not_installed() => return Ok(()),
                (Err(error), _) => Err(error),
                (Ok(Some(live)), None) => self.remove(api, &live).await,
                (Ok(live), Some(original)) => match self.put_back(original, live.as_ref()).await {
                    Err(error) if error.is_stale() => Err(error),
                    outcome => return outcome,
                },
            };
            if let Err(error) = attempted {
                cause = error;
            }
            tokio::time::sleep(Duration::from_millis(attempt * 2)).await;
        }
        Err(cause)
    }

    async fn put_back(&self, original: &Object, live: Option<&Object>) -> Result<()> {
        let mut body = original.to_json();
        // Custom resources and CRDs cannot be replaced without a version.
        let version = live.map(Object::resource_version);
        json::merge_patch(
            &mut body,
            &json!({"metadata": {"uid": null, "resourceVersion": version}}),
        );
        let change = if live.is_some() {
            Change::Replace(body)
        } else {
            Change::Post(body)
        };
        self.send(original, change).await
    }

    async fn remove(&self, api: &Api, live: &Object) -> Result<()> {
        let resource = api.resource(&live.kind()).await?;
        let url = |subresource| api::url(&resource, live.namespace(), live.name(), subresource, &[]);
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        if !live.is_terminating() || live.kind().is("", "Pod") {
            api.request::<Json>(Method::DELETE, &url(""), api::JSON, Some((api::JSON, &options)))
                .await?;
        }
        if live.finalizers().next().is_some() {
            self.send(live, Change::Merge(json!({"metadata": {"finalizers": null}})))
                .await?;
        } else if live.is_terminating() && live.kind().is("", "Namespace") {
            // It has been emptied, and its controller would take five seconds to agree.
            let mut body = live.to_json();
            body["spec"] = json!({});
            api.request::<Json>(Method::PUT, &url("finalize"), api::JSON, Some((api::JSON, &body)))
                .await?;
        }
        Ok(())
    }
}

/// A CRD serves only the versions that it lists.
fn resource_in(memory: &InMemory, kind: &Kind) -> Result<Resource> {
    let crd = memory.crds().iter().map(Crd::new).find(|crd| crd.defines(kind));
    if crd.is_some_and(|crd| crd.served_versions().all(|version| version.kind() != *kind)) {
        return Err(ApiError::not_installed(kind));
    }
    Ok(memory.describe(kind))
}

/// What an API server does before it stores a write, as far as that can be known without one.
async fn admit<'a>(memory: &InMemory, mut write: Write<'a>, unchecked: &Mutex<BTreeSet<String>>) -> Result<Write<'a>> {
    let Write { kind, key, .. } = write;
    let live = memory.read(kind, key).await?;
    if live.is_none() && !key.namespace.is_empty() {
        let namespace = Kind::new("v1", "Namespace");
        match memory.read(&namespace, &namespace.key("", &key.namespace)).await? {
            None => return Err(ApiError::new(404, format!("namespaces {:?} not found", key.namespace))),
            Some(namespace) if namespace.is_terminating() => {
                let message = format!("the namespace {} is being terminated", key.namespace);
                let status = json!({"message": message, "details": {"causes": [{"reason": "NamespaceTerminating"}]}});
                return Err(ApiError::from_status(403, &status));
            }
            Some(_) => {}
        }
    }
    let is_applied = matches!(write.change, Change::Create(_) | Change::Apply(_));
    if let Change::Merge(patch) | Change::MergeStatus(patch) = &mut write.change
        && write.manager == MANAGER
        && let Some(builtin) = schema::builtin(&kind.api_version, &kind.kind)
    {
        schema::prune(patch, &builtin.schema());
    }
    match &mut write.change {
        Change::Create(body) | Change::Apply(body) | Change::Merge(body) if memory.describe(kind).has_status => {
            json::remove(body, &["status"]);
        }
        Change::Delete { .. } if kind.is("", "Namespace") => {
            let names: Vec<&str> = live.iter().flat_map(Object::finalizers).chain([EMPTYING]).collect();
            let change = Change::Merge(json!({"metadata": {"finalizers": names}, "spec": null}));
            memory
                .write(Write {
                    change,
                    ..write.clone()
                })
                .await?;
        }
        _ => {}
    }
    let Some(schema) = memory.schema(kind) else {
        return Ok(write);
    };
    let Some(next) = memory
        .write(Write {
            dry_run: true,
            ..write.clone()
        })
        .await?
    else {
        return Ok(write);
    };
    let mut next = next.to_json();
    if !is_applied {
        schema::prune(&mut next, schema);
    }
    schema::apply_defaults(&mut next, schema);
    let admission = schema::admit(&next, live.as_deref(), schema);
    let about_kind = |finding| format!("{}: {finding}", kind.kind);
    unchecked.lock().extend(admission.unchecked.iter().map(about_kind));
    let findings: Vec<String> = admission.refusals.iter().map(ToString::to_string).collect();
    if findings.is_empty() {
        Ok(write)
    } else {
        Err(ApiError::new(422, findings.join("; ")))
    }
}
