//! How a CRD on disk differs from the one in the cluster.

use serde_json::{Value as Json, json};

use crate::{
    cli::output::one_line,
    cluster::{Result, api::Api},
    directory::Directory,
    engine::crds::{self, Installation},
    object::{Key, Object, crd::Crd, json},
};

pub struct CrdChange {
    pub key: Key,
    /// Null if the cluster has none.
    pub before: Json,
    pub after: Json,
    /// Why `--install-crds` would not make the change.
    pub refusal: Option<crds::Error>,
}

/// `None` if there is no change to show.
pub async fn compare(api: &Api, crd: &Json, directory: &Directory) -> Result<Option<CrdChange>> {
    let key = crds::kind().key("", Crd::new(crd).name());
    let live = match api.get(&crds::kind(), &key).await {
        Err(error) if error.code == 403 => {
            eprintln!("note: {key} is not compared, as this account may not read it");
            return Ok(None);
        }
        live => live?,
    };
    let before = live.as_deref().map_or(Json::Null, comparable);
    let after = comparable(crd);
    if before == after {
        return Ok(None);
    }
    if let Some(live) = live.filter(|live| !crds::is_ours(live)) {
        eprintln!(
            "note: {key} differs from the one on disk, and is not shown since Operule did not install it; \
             to replace it, apply the output of `operule crds`"
        );
        if let Err(error) = crds::refuse_harm(api, &live, &Object::new(crds::marked(crd))).await {
            let error = error.placed(crd, &directory.crd_files());
            eprintln!("warning: do not replace {key} yet: {}", one_line(&error.to_string()));
        }
        return Ok(None);
    }
    let refusal = match Installation::tried(api, crd).await {
        Ok(_) => None,
        // Whoever previews rules need not be the one who installs CRDs.
        Err(crds::Error::Api(error) | crds::Error::Unlisted(error)) if error.code == 403 => {
            eprintln!("note: this account may not try out the change of {key}");
            None
        }
        Err(error) => Some(error.placed(crd, &directory.crd_files())),
    };
    Ok(Some(CrdChange {
        key,
        before,
        after,
        refusal,
    }))
}

/// Its `spec`, without what the API server fills in or leaves out.
fn comparable(crd: &Json) -> Json {
    let mut spec = crd["spec"].clone();
    let kind = Crd::new(crd).kind_name();
    let defaults: [(&[&str], Json); 3] = [
        (&["conversion", "strategy"], json!("None")),
        (&["names", "listKind"], json!(format!("{kind}List"))),
        (&["names", "singular"], json!(kind.to_lowercase())),
    ];
    for (path, default) in defaults {
        if *json::at(&spec, path) == default {
            json::remove(&mut spec, path);
        }
    }
    if json::is_empty(&spec["conversion"]) {
        json::remove(&mut spec, &["conversion"]);
    }
    drop_zeros(&mut spec);
    json!({"spec": spec})
}

/// The API server stores no keyword that is false or empty, and `1.0` as `1`.
fn drop_zeros(value: &mut Json) {
    match value {
        Json::Object(map) => map.retain(|key, value| {
            let is_zero = value.is_null() || *value == false || *value == "" || *value == json!([]);
            drop_zeros(value);
            let is_stored_anyway = ["default", "served", "storage", "additionalProperties"].contains(&key.as_str());
            !(is_zero || (key == "priority" && *value == 0)) || is_stored_anyway
        }),
        Json::Array(items) => items.iter_mut().for_each(drop_zeros),
        Json::Number(number) if number.is_f64() => {
            *value = number.as_f64().and_then(json::number).unwrap_or_default();
        }
        _ => {}
    }
}
