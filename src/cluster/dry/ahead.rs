//! An API server as it will look once it serves the versions that the CRDs on disk add.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::{
    cluster::{Change, Result, Write, api::Api},
    helm::Capabilities,
    object::{Key, Kind, Object, Resource, crd::Crd},
};

#[derive(Clone)]
pub struct Ahead {
    api: Api,
    /// For each version that is not served yet, one that is.
    stand_ins: HashMap<Kind, Kind>,
}

impl Ahead {
    /// A kind that cannot be looked up gets no stand-in, and fails where it is used.
    pub async fn new(api: &Api, crds: impl Iterator<Item = &Json>) -> Self {
        // Only a webhook could tell what an object looks like in another version.
        let crds = crds.map(Crd::new).filter(|crd| !crd.has_webhook());
        let kinds: Vec<Kind> = crds.flat_map(Crd::served_versions).map(|it| it.kind()).collect();
        let mut stand_ins = HashMap::new();
        for kind in kinds {
            if let Ok(served) = api.served_version(&kind).await
                && served != kind
            {
                stand_ins.insert(kind, served);
            }
        }
        Self {
            api: api.clone(),
            stand_ins,
        }
    }

    fn served<'a>(&'a self, kind: &'a Kind) -> &'a Kind {
        self.stand_ins.get(kind).unwrap_or(kind)
    }

    pub async fn resource(&self, kind: &Kind) -> Result<Resource> {
        Ok(Resource {
            kind: kind.clone(),
            ..self.api.resource(self.served(kind)).await?
        })
    }

    pub async fn capabilities(&self) -> Result<Capabilities> {
        self.api.capabilities().await
    }

    pub async fn serves(&self, kind: &Kind) -> Result<bool> {
        self.api.serves(self.served(kind)).await
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let object = self.api.get(self.served(kind), key).await?;
        Ok(object.map(|object| object.in_version(kind)))
    }

    pub async fn list(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<Vec<Object>> {
        let objects = self.api.list(self.served(kind), namespace, selector).await?;
        Ok(objects.into_iter().map(|object| object.in_version(kind)).collect())
    }

    pub async fn write(&self, write: &Write<'_>) -> Result<Option<Object>> {
        let mut sent = write.clone();
        sent.kind = self.served(write.kind);
        if let Change::Create(body)
        | Change::Post(body)
        | Change::Apply(body)
        | Change::Replace(body)
        | Change::ApplyStatus(body) = &mut sent.change
            && let Some(version) = body.get_mut("apiVersion")
        {
            *version = sent.kind.api_version.as_str().into();
        }
        let reply = self.api.write(&sent).await?;
        Ok(reply.map(|object| object.in_version(write.kind)))
    }
}
