//! A cluster in memory, for `render`, `check` and `test`.
//!
//! It has no controllers, and validates and defaults only by CRD. An apply replaces what its manager applied before,
//! with each list as one field.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value as Json, json};

use super::{ApiError, Change, Cluster, Poll, Result, Selection, Write};
use crate::{
    object::{
        Key, Kind, Object, Resource, crd, fields, json,
        marks::{LABEL, MANAGER, Seal},
    },
    plan::deletion::Propagation,
    schema,
};

pub struct InMemory {
    crds: Vec<Json>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<Key, Object>,
    pub now: Timestamp,
    /// Rises with each change.
    pub revision: u64,
    /// What each manager last applied to each object.
    applied: HashMap<Key, HashMap<String, Json>>,
    /// The objects that were ever sealed for each parent.
    sealed: HashMap<Key, BTreeSet<Key>>,
}

impl InMemory {
    pub fn new(crds: impl IntoIterator<Item = Json>, now: Timestamp) -> Self {
        Self {
            crds: crds.into_iter().collect(),
            state: Mutex::new(State {
                now,
                ..State::default()
            }),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn schema(&self, kind: &Kind) -> Option<&Json> {
        crd::schema(&self.crds, kind)
    }

    /// A kind that nothing defines is taken to be namespaced.
    pub fn describe(&self, kind: &Kind) -> Resource {
        schema::describe(&self.crds, kind).unwrap_or_else(|| schema::guess(kind))
    }

    pub fn get(&self, key: &Key) -> Option<Object> {
        self.state().objects.get(key).cloned()
    }

    pub fn sealed_for(&self, parent: &Key) -> Vec<Object> {
        let state = self.state();
        let candidates = state
            .sealed
            .get(parent)
            .into_iter()
            .flatten()
            .filter_map(|key| state.objects.get(key));
        candidates
            .filter(|object| Seal::of(object).is_some_and(|seal| seal.parent == *parent))
            .cloned()
            .collect()
    }

    pub fn selected(&self, selection: &Selection<'_>) -> Vec<Object> {
        let is_in_scope =
            |key: &Key| key.is_of(selection.kind) && selection.namespace.is_none_or(|wanted| wanted == key.namespace);
        let state = self.state();
        let in_scope = state
            .objects
            .iter()
            .filter(|(key, _)| is_in_scope(key))
            .map(|(_, object)| object);
        in_scope
            .filter(|object| selection.selector.matches(object))
            .cloned()
            .collect()
    }

    /// Stores an object as it is given, in `default` if it needs a namespace and names none.
    pub fn insert(&self, mut object: Json) -> Object {
        let given = Object::new(object.clone());
        let namespace = match given.namespace() {
            _ if !self.describe(&given.kind()).namespaced => Json::Null,
            "" => "default".into(),
            namespace => namespace.into(),
        };
        json::merge_patch(&mut object, &json!({"metadata": {"namespace": namespace}}));
        self.store(&mut self.state(), object)
    }

    fn store(&self, state: &mut State, mut object: Json) -> Object {
        let given = Object::new(object.clone());
        let kind = given.kind();
        let key = given.key();
        if kind.is_secret() {
            let texts = json::remove(&mut object, &["stringData"]).unwrap_or_default();
            for (key, text) in json::entries(&texts) {
                *json::slot(&mut object, &["data", key]) = BASE64_STANDARD.encode(json::text(text)).into();
            }
        }
        if let Some(schema) = self.schema(&kind) {
            schema::prune(&mut object, schema);
            schema::apply_defaults(&mut object, schema);
        }
        let old = state.objects.get(&key).cloned();
        let has_status = self.describe(&kind).has_status;
        let spec = |object: &Json| -> Json {
            let counts = |name: &str| name != "metadata" && (name != "status" || !has_status);
            json::entries(object)
                .filter(|(name, _)| counts(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        let set = state
            .applied
            .get(&key)
            .and_then(|applied| fields::unchanged(applied.get(MANAGER)?, &object));
        let mut meta = match &old {
            Some(old) => json!({
                "uid": old.uid(), "creationTimestamp": old.created(), "resourceVersion": old.resource_version(),
                "generation": old.generation().unwrap_or(1) + i64::from(spec(old) != spec(&object)),
            }),
            None => {
                let uid = format!("00000000-0000-4000-8000-{:012x}", state.revision + 1);
                let mut fresh = json!({"uid": uid, "generation": 1, "creationTimestamp": json::time(state.now)});
                json::merge_patch(&mut fresh, &object["metadata"]);
                fresh
            }
        };
        meta["managedFields"] =
            json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": set.unwrap_or_else(|| json!({}))}]);
        json::merge_patch(&mut object, &json!({"metadata": meta}));
        if old.is_none_or(|old| *old != object) {
            state.revision += 1;
            object["metadata"]["resourceVersion"] = state.revision.to_string().into();
        }
        let object = Object::new(object);
        state.objects.insert(key.clone(), object.clone());
        if let Some(seal) = Seal::of(&object) {
            state.sealed.entry(seal.parent).or_default().insert(key.clone());
        }
        if object.is_terminating() && object.finalizers().next().is_none() {
            state.applied.remove(&key);
            state.objects.remove(&key);
        }
        object
    }
}

#[async_trait]
impl Cluster for InMemory {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        Ok(self.describe(kind))
    }

    fn labelled(&self, _: &Kind, key: &Key) -> Option<Object> {
        self.state()
            .objects
            .get(key)
            .filter(|object| object.label(LABEL).is_some())
            .cloned()
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        self.sealed_for(parent)
    }

    async fn read(&self, _: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.get(key))
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        Ok(self.selected(&selection))
    }

    async fn poll(&self, _: Poll) -> std::result::Result<Arc<Json>, String> {
        Err("no reply yet".to_owned())
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        let mut state = self.state();
        let key = write.key;
        let live = state.objects.get(key).cloned();
        let mut next = live.as_ref().map_or(Json::Null, Object::to_json);
        match (&write.change, &live) {
            (Change::Create(_) | Change::Post(_), Some(_)) => {
                return Err(ApiError::new(409, format!("{key} already exists")));
            }
            (Change::Create(body) | Change::Post(body) | Change::Apply(body), _) => {
                let mut body = body.clone();
                json::remove(&mut body, &["metadata", "uid"]);
                json::remove(&mut body, &["metadata", "resourceVersion"]);
                // A field that another writer has changed since is theirs, and stays.
                let before = state.applied.get(key).and_then(|before| before.get(write.manager));
                let ours = before.and_then(|before| Some(fields::extract(before, &fields::unchanged(before, &next)?)));
                if let Some(dropped) = ours.and_then(|ours| json::merge_diff(&ours, &body)) {
                    json::merge_patch(&mut next, &dropped);
                }
                json::merge_patch(&mut next, &body);
                if !write.dry_run {
                    state
                        .applied
                        .entry(key.clone())
                        .or_default()
                        .insert(write.manager.to_owned(), body);
                }
            }
            (_, None) => return Err(ApiError::new(404, format!("{key} not found"))),
            (Change::Merge(patch) | Change::MergeStatus(patch) | Change::ApplyStatus(patch), _) => {
                json::merge_patch(&mut next, patch)
            }
            (Change::Replace(body), _) => next.clone_from(body),
            (Change::Delete(deletion), Some(live)) => {
                next = live.clone().into_terminating(state.now).to_json();
                if deletion.propagation() == Propagation::Foreground && !live.is_terminating() {
                    next["metadata"]["finalizers"] = live.finalizers().chain(["foregroundDeletion"]).collect();
                }
            }
            (Change::JsonPatch(_), _) => return Err(ApiError::new(415, "a cluster in memory takes no JSON patch")),
        }
        if Object::new(next.clone()).key() != *key {
            return Err(ApiError::new(
                422,
                format!("the kind, namespace and name of {key} cannot be changed"),
            ));
        }
        let object = if write.dry_run {
            Object::new(next)
        } else {
            self.store(&mut state, next)
        };
        let is_gone = matches!(write.change, Change::Delete(_)) && !state.objects.contains_key(key);
        Ok(if is_gone { None } else { Some(object) })
    }
}
