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
use crate::helm::Capabilities;
use crate::{
    object::{
        Key, Kind, Object, Resource,
        crd::{self, Crd},
        fields, json,
        marks::{LABEL, MANAGER, Seal},
        nulls,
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

    pub fn crds(&self) -> &[Json] {
        &self.crds
    }

    /// Moves the objects to a cluster that has `crds` in place of those of the same names, and reads them by those.
    pub fn moved_under<'a>(&self, crds: impl Iterator<Item = &'a Json>) -> Self {
        let mut crds: Vec<Json> = crds.cloned().collect();
        for old in &self.crds {
            if !crds.iter().any(|new| Crd::new(new).name() == Crd::new(old).name()) {
                crds.push(old.clone());
            }
        }
        let mut state = std::mem::take(&mut *self.state());
        for object in state.objects.values_mut() {
            let crd = crds.iter().map(Crd::new).find(|crd| crd.defines(&object.kind()));
            if let Some(stored) = crd.and_then(Crd::stored_version)
                && let Some(schema) = stored.schema()
            {
                let mut read = object.clone().in_version(&stored.kind()).to_json();
                schema::prune(&mut read, schema);
                schema::apply_defaults(&mut read, schema);
                *object = Object::new(read);
            }
        }
        Self {
            crds,
            state: Mutex::new(state),
        }
    }

    /// An object of a CRD is read in whichever of its versions is asked for.
    fn read_as(&self, kind: &Kind, object: Object) -> Object {
        if crd::find(&self.crds, kind).is_some() {
            object.in_version(kind)
        } else {
            object
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn schema(&self, kind: &Kind) -> Option<&Json> {
        // The API server does not prune or default its own kinds by their published schemas.
        if schema::builtin(&kind.api_version, &kind.kind).is_some() {
            return None;
        }
        crd::schema(&self.crds, kind)
    }

    /// A kind that nothing defines is taken to be namespaced.
    pub fn describe(&self, kind: &Kind) -> Resource {
        schema::describe_or_guess(&self.crds, kind)
    }

    /// Whether the kind is Kubernetes' own, or served by a CRD that was given or is among the objects.
    pub fn defines(&self, kind: &Kind) -> bool {
        schema::builtin(&kind.api_version, &kind.kind).is_some() || self.custom_kinds().contains(kind)
    }

    fn custom_kinds(&self) -> Vec<Kind> {
        let state = self.state();
        let is_crd = |object: &&Object| object["kind"] == "CustomResourceDefinition";
        let stored = state.objects.values().filter(is_crd).map(|object| &**object);
        let crds = self.crds.iter().chain(stored);
        let versions = crds.flat_map(|crd| crd::Crd::new(crd).served_versions());
        versions.map(|version| version.kind()).collect()
    }

    /// The kinds that it [defines](Self::defines), for a chart.
    pub fn defined_apis(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        let builtin = schema::builtin_kinds().map(|(api_version, kind)| Kind::new(api_version, kind));
        for kind in builtin.chain(self.custom_kinds()) {
            capabilities.add(&kind);
        }
        capabilities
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
            .filter(|object| object.seal().is_some_and(|seal| seal.parent == *parent))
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
            .map(|object| self.read_as(selection.kind, object.clone()))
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
        let old = state.objects.get(&key).map(|old| self.read_as(&kind, old.clone()));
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

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        Ok(Arc::new(self.defined_apis()))
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        Ok(self.defines(kind))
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

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.get(key).map(|object| self.read_as(kind, object)))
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
        let live = state
            .objects
            .get(key)
            .map(|live| self.read_as(write.kind, live.clone()));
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
                nulls::copy(&body, &mut next);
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
