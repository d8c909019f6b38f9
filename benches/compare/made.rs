//! What a run left in the cluster, to show that the contenders did the same work.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::{Result, cluster::Cluster, workload::Workload};

/// What the API server picks afresh each time, and each contender's own marks.
const VARYING: &[&str] = &[
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/creationTimestamp",
    "/metadata/managedFields",
    "/metadata/ownerReferences/0/uid",
    "/spec/clusterIP",
    "/spec/clusterIPs",
];
const MARKS: &[&str] = &["operule.dev/", "app.kubernetes.io/managed-by"];

/// The parents and their children as text, by path.
pub struct Made(BTreeMap<String, String>);

impl Made {
    pub async fn read(cluster: &Cluster, workload: Workload, parents: usize) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for (at, path) in workload.paths().into_iter().enumerate() {
            let is_ours = |object: &Json| at == 0 || object["metadata"]["ownerReferences"].is_array();
            for object in cluster.list(path).await?.into_iter().filter(is_ours) {
                objects.insert(
                    format!("{path} {}", object["metadata"]["name"]),
                    comparable(object).to_string(),
                );
            }
        }
        match objects.len() == parents * workload.paths().len() {
            true => Ok(Self(objects)),
            false => Err(format!("{} objects were left for {parents} parents", objects.len()).into()),
        }
    }

    pub fn must_equal(&self, other: &Self) -> Result {
        match self.0.iter().zip(&other.0).find(|(one, other)| one != other) {
            Some(((path, one), (_, other))) => Err(format!("the contenders differ in {path}:\n{one}\n{other}").into()),
            None => Ok(()),
        }
    }
}

fn comparable(mut object: Json) -> Json {
    for pointer in VARYING {
        object.pointer_mut(pointer).map(Json::take);
    }
    for field in ["labels", "annotations"] {
        let mut map = object["metadata"][field].as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !MARKS.iter().any(|mark| key.starts_with(mark)));
        object["metadata"][field] = map.into();
    }
    object
}
