//! Kubernetes objects as JSON, and the small languages around them.

pub mod canonical;
pub mod crd;
pub mod duration;
pub mod fields;
pub mod json;
pub mod marks;
pub mod nulls;
pub mod path;
pub mod quantity;
pub mod request;
pub mod selector;
pub mod touched;

use std::{
    borrow::Borrow,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use self::marks::{SEAL, Seal};

/// A kind, at the version that it is read and written in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind == kind
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key {
            group: self.group().into(),
            kind: self.kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// What the API server says of a kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
    /// A custom kind whose schema has `status.conditions`.
    pub has_conditions: bool,
}

/// An object's identity. The version is no part of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn is_of(&self, kind: &Kind) -> bool {
        kind.is(&self.group, &self.kind)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Whether `name` can stand as one segment of a request's path. The API server is stricter for most kinds.
pub fn is_valid_name(name: &str) -> bool {
    let is_forbidden = |c: char| c == '/' || c == '%' || c.is_control();
    !matches!(name, "" | "." | "..") && name.len() <= 253 && !name.contains(is_forbidden)
}

/// An object as the API server holds it. Cheap to clone.
#[derive(Clone)]
pub struct Object(Arc<Parsed>);

struct Parsed {
    json: Json,
    /// A pass asks for it several times.
    seal: OnceLock<Option<Box<Seal>>>,
}

/// A tree that has several readers.
pub type SharedJson = Arc<dyn Borrow<Json> + Send + Sync>;

/// Finds an object again for as long as someone holds it.
#[derive(Default)]
pub struct WeakObject(Weak<Parsed>);

impl WeakObject {
    pub fn upgrade(&self) -> Option<Object> {
        self.0.upgrade().map(Object)
    }
}

impl Borrow<Json> for Parsed {
    fn borrow(&self) -> &Json {
        &self.json
    }
}

impl Object {
    pub fn new(json: Json) -> Self {
        let seal = OnceLock::new();
        Self(Arc::new(Parsed { json, seal }))
    }

    pub fn shared(&self) -> SharedJson {
        self.0.clone()
    }

    pub fn downgrade(&self) -> WeakObject {
        WeakObject(Arc::downgrade(&self.0))
    }

    /// Whether one is a clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn to_json(&self) -> Json {
        self.0.json.clone()
    }

    /// `None` unless it is valid.
    pub fn seal(&self) -> Option<&Seal> {
        let read = || Seal::read(self.annotation(SEAL)?, &self.key()).map(Box::new);
        self.0.seal.get_or_init(read).as_deref()
    }

    fn meta(&self, field: &str) -> &str {
        json::text(&self["metadata"][field])
    }

    pub fn kind(&self) -> Kind {
        Kind::new(json::text(&self["apiVersion"]), json::text(&self["kind"]))
    }

    pub fn key(&self) -> Key {
        let metadata = &self["metadata"];
        Key {
            group: group_of(json::text(&self["apiVersion"])).to_owned(),
            kind: json::text(&self["kind"]).to_owned(),
            namespace: json::text(&metadata["namespace"]).to_owned(),
            name: json::text(&metadata["name"]).to_owned(),
        }
    }

    pub fn name(&self) -> &str {
        self.meta("name")
    }

    pub fn namespace(&self) -> &str {
        self.meta("namespace")
    }

    pub fn uid(&self) -> &str {
        self.meta("uid")
    }

    pub fn resource_version(&self) -> &str {
        self.meta("resourceVersion")
    }

    /// The resource version as a number, or 0 from a server whose versions are not numbers.
    pub fn revision(&self) -> u64 {
        self.resource_version().parse().unwrap_or(0)
    }

    /// Tells this version of this object from any other.
    pub fn version_id(&self) -> u64 {
        json::fingerprint(&(self.uid(), self.resource_version()))
    }

    pub fn generation(&self) -> Option<i64> {
        self["metadata"]["generation"].as_i64()
    }

    pub fn created(&self) -> &str {
        self.meta("creationTimestamp")
    }

    pub fn is_terminating(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }

    /// As by `kubectl delete --cascade=orphan`.
    pub fn is_being_orphaned(&self) -> bool {
        self.is_terminating() && self.finalizers().any(|name| name == "orphan")
    }

    /// This object as it looks once its deletion has begun.
    pub fn into_terminating(self, now: Timestamp) -> Self {
        if self.is_terminating() {
            return self;
        }
        let mut object = self.to_json();
        json::merge_patch(
            &mut object,
            &json!({"metadata": {"deletionTimestamp": json::time(now)}}),
        );
        Self::new(object)
    }

    /// This object as `kind`, in a CRD whose versions differ only in their name.
    pub fn in_version(self, kind: &Kind) -> Self {
        if self["apiVersion"] == *kind.api_version {
            return self;
        }
        let mut object = self.to_json();
        *json::slot(&mut object, &["apiVersion"]) = kind.api_version.as_str().into();
        Self::new(object)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        json::items(&self["metadata"]["finalizers"])
            .iter()
            .filter_map(Json::as_str)
    }

    pub fn owners(&self) -> &[Json] {
        json::items(&self["metadata"]["ownerReferences"])
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owners().iter().any(|owner| owner["uid"] == uid)
    }

    pub fn managed_fields(&self) -> &[Json] {
        json::items(&self["metadata"]["managedFields"])
    }

    pub fn condition(&self, kind: &str) -> Option<&Json> {
        json::items(&self["status"]["conditions"])
            .iter()
            .find(|condition| condition["type"] == kind)
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.0.json == other.0.json
    }
}

impl Deref for Object {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.0.json
    }
}

/// Only the identity, so that no log can show a Secret's data.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.key())
    }
}
