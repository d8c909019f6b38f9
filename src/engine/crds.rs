//! Installs CRDs. None is ever deleted, and only those that Operule installed are changed.

use serde_json::{Value as Json, json};

use crate::{
    cluster::{
        ApiError, Change, Write,
        api::{self, Api},
    },
    object::{Kind, Object, json, marks::MANAGER},
    plan::decide,
    schema,
};

/// On the CRDs that Operule installed, with the hash of what it installed.
const MARK: &str = "operule.dev/crd-hash";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("it is not changed while objects of its kind exist: {}", .0.join("; "))]
    Breaking(Vec<String>),
}

/// `crd` with the mark that lets Operule update it later.
pub fn marked(crd: &Json) -> Json {
    let mut crd = crd.clone();
    json::drop_nulls(&mut crd);
    json::remove(&mut crd, &["status"]);
    let meta = &crd["metadata"];
    crd["metadata"] = json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"]});
    json::drop_nulls(&mut crd["metadata"]);
    *json::slot(&mut crd, &["metadata", "annotations", MARK]) = json::sha256(crd.to_string().as_bytes())[..24].into();
    crd
}

pub async fn install(api: &Api, crd: &Json) -> Result<(), Error> {
    let wanted = Object::new(marked(crd));
    let (kind, key, mut body) = (wanted.kind(), wanted.key(), wanted.to_json());
    let change = match api.get(&kind, &key).await? {
        None => Change::Create(body),
        Some(live) if live.annotation(MARK).is_none() => {
            tracing::info!(crd = key.name, "CRD left as it is, since Operule did not install it");
            return Ok(());
        }
        Some(live) if live.annotation(MARK) == wanted.annotation(MARK) => return Ok(()),
        Some(live) => {
            let losses = schema::breaking_changes(&live, &wanted);
            if !losses.is_empty() && has_objects(api, &live).await? {
                return Err(Error::Breaking(losses));
            }
            json::merge_patch(&mut body, &decide::guard(&live));
            Change::Apply(body)
        }
    };
    api.write(&Write { kind: &kind, key: &key, change, manager: MANAGER, dry_run: false }).await?;
    tracing::info!(crd = key.name, "CRD installed");
    Ok(())
}

/// The kinds that `crd` serves.
pub fn kinds(crd: &Json) -> impl Iterator<Item = Kind> {
    let spec = &crd["spec"];
    let served = json::items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    served.map(|version| {
        Kind::new(
            &format!("{}/{}", json::text(&spec["group"]), json::text(&version["name"])),
            json::text(&spec["names"]["kind"]),
        )
    })
}

/// Where that cannot be found out, they are taken to exist.
async fn has_objects(api: &Api, crd: &Object) -> Result<bool, ApiError> {
    let Some(kind) = kinds(crd).next() else { return Ok(true) };
    let list = api.get_json(&api::url(&api.resource(&kind).await?, "", "", "", &[("limit", "1")])).await?;
    Ok(!json::items(&list["items"]).is_empty())
}
