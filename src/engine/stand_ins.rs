//! Gives a throw-away control plane the kinds of `schemas/`, which a real cluster gets from their own projects.

use serde_json::{Value as Json, json};

use super::crds;
use crate::{
    cluster::api::Api,
    object::{crd::Crd, json},
    schema,
};

/// `crd` as it can be installed where none of its project's webhooks run. `None` if the kind is Kubernetes' own.
pub async fn installable(api: &Api, crd: &Json) -> Option<Json> {
    let group = Crd::new(crd).group();
    if schema::is_builtin_group(group) || !group.contains('.') {
        return None;
    }
    for kind in crds::kinds(crd) {
        if api.discover(&kind).await.is_ok() {
            return None;
        }
    }
    let mut crd = crd.clone();
    json::remove(&mut crd, &["spec", "conversion"]);
    // Groups that end in `k8s.io` are refused without it.
    let approval = json!({"api-approved.kubernetes.io": "unapproved, a stand-in on a local control plane"});
    json::merge_patch(&mut crd, &json!({"metadata": {"annotations": approval}}));
    Some(crd)
}
