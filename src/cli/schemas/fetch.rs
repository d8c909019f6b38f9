//! Gets the definition of a kind from a cluster, in the form of a CRD whatever defines it there.

use serde_json::{Value as Json, json};

use crate::{
    cluster::{ApiError, api::Api},
    object::{Kind, Resource, json},
    schema::{self, Definition},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the cluster publishes no schema for {0}")]
    NotPublished(Kind),
}

/// `versions` are served, and of one kind. The other versions of the `earlier` definition stay where the cluster has no
/// CRD to list them, as rules that were not asked for may use them.
pub async fn definition(api: &Api, versions: &[&Kind], earlier: Option<&Json>) -> Result<Json, Error> {
    let resource = api.resource(versions[0]).await?;
    let group = resource.kind.group();
    let name = format!("{}.{group}", resource.plural).trim_end_matches('.').to_owned();
    let of_crds = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let mut definition = Definition::Code;
    if !schema::is_builtin_group(group) {
        match api.get(&of_crds, &of_crds.key("", &name)).await {
            Ok(Some(crd)) => {
                let mut spec = crd["spec"].clone();
                // It holds this cluster's addresses and certificates.
                json::remove(&mut spec, &["conversion"]);
                return Ok(as_crd(&name, spec));
            }
            Ok(None) => {}
            // Everyone may read OpenAPI.
            Err(error) if error.code == 403 => definition = Definition::Crd,
            Err(error) => return Err(error.into()),
        }
    }

    let earlier = earlier.map_or(&[][..], |crd| json::items(&crd["spec"]["versions"]));
    let mut entries = earlier.to_vec();
    entries.retain(|entry| !versions.iter().any(|kind| entry["name"] == kind.version()));
    for kind in versions {
        entries.push(version_entry(api, &api.resource(kind).await?, definition).await?);
    }
    entries.sort_by_cached_key(|entry| json::text(&entry["name"]).to_owned());
    for (at, entry) in entries.iter_mut().enumerate() {
        entry["storage"] = (at == 0).into();
    }
    let spec = json!({
        "group": group,
        "names": {"kind": resource.kind.kind, "plural": resource.plural},
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "versions": entries,
    });
    Ok(as_crd(&name, spec))
}

async fn version_entry(api: &Api, resource: &Resource, definition: Definition) -> Result<Json, Error> {
    let kind = &resource.kind;
    let prefix = if kind.group().is_empty() { "api" } else { "apis" };
    let document = api
        .get_json(&format!("/openapi/v3/{prefix}/{}", kind.api_version))
        .await?;
    let schema = schema::published(&document, kind, definition).ok_or_else(|| Error::NotPublished(kind.clone()))?;
    let mut entry = json!({"name": kind.version(), "served": true, "schema": {"openAPIV3Schema": schema}});
    if resource.has_status {
        entry["subresources"] = json!({"status": {}});
    }
    Ok(entry)
}

fn as_crd(name: &str, spec: Json) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": spec,
    })
}
