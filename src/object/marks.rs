//! The marks that prove an object ours, in any namespace. They are stored in clusters, so their form never changes.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Key, Object, json};

/// The field manager of every child.
pub const MANAGER: &str = "operule";

/// Holds the parent's UID. Watches are filtered by it; it proves nothing, since labels get copied.
pub const LABEL: &str = "operule.dev/parent";
pub const SEAL: &str = "operule.dev/seal";
pub const HASH: &str = "operule.dev/hash";
/// The fields that a POST sent.
pub const FIELDS: &str = "operule.dev/fields";
/// How many parents stand above a child whose parent is itself a child.
pub const DEPTH: &str = "operule.dev/depth";
/// The keys that generators have filled, between commas.
pub const GENERATED: &str = "operule.dev/generated";
/// The token of the run that an object was made for, under `once` or as a chart's hook.
pub const ONCE: &str = "operule.dev/once";
/// Every annotation that Operule puts on a child.
pub const ANNOTATIONS: [&str; 6] = [SEAL, HASH, FIELDS, DEPTH, GENERATED, ONCE];

/// On a parent that is to be left alone.
pub const PAUSED: &str = "operule.dev/paused";
/// On a parent whose children are to stay, for a pass that comes after a crash.
pub const ORPHANING: &str = "operule.dev/orphaning";
/// On a terminating parent that its rule no longer selects: the rule's name, for a pass after its children have gone.
pub const SERVED_BY: &str = "operule.dev/served-by";
/// On a parent whose children hold data: its namespace, name and UID. A restore keeps the note and changes the UID.
pub const ORIGINAL: &str = "operule.dev/original";

/// On each Secret that stores a revision; its value is the version of the format.
pub const REVISION: &str = "operule.dev/revision";

pub fn is_paused(parent: &Object) -> bool {
    parent.annotation(PAUSED) == Some("true")
}

/// The field manager of what a rule writes to a parent or an input.
pub fn rule_manager(rule: &str) -> String {
    format!("{MANAGER}/{rule}")
}

/// Says whose an object is. It names the object too, so a copy on another object is void.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seal {
    pub rule: String,
    pub id: String,
    pub parent: Key,
    pub parent_uid: String,
    pub object: Key,
    /// The UID in the owner reference that the object was given, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_uid: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
}

/// How long a child stays that the rule no longer wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    /// Until the parent goes.
    Unwanted,
    /// It outlives the parent too.
    Always,
}

impl Seal {
    pub fn of(object: &Object) -> Option<Self> {
        object.seal().cloned()
    }

    /// From the annotation on the object at `key`.
    pub fn read(annotation: &str, key: &Key) -> Option<Self> {
        serde_json::from_str(annotation)
            .ok()
            .filter(|seal: &Self| seal.object == *key)
    }

    /// False once someone has cut the object loose, as `kubectl delete --cascade=orphan` does.
    pub fn still_binds(&self, object: &Object) -> bool {
        self.owner_uid.as_ref().is_none_or(|uid| object.is_owned_by(uid))
    }
}

/// An object with a valid seal.
#[derive(Debug, Clone)]
pub struct Sealed {
    pub seal: Seal,
    pub object: Object,
}

impl Sealed {
    pub fn of(object: Object) -> Option<Self> {
        Some(Self {
            seal: Seal::of(&object)?,
            object,
        })
    }

    /// False once the object was cut loose from its owner, or another controller has taken it.
    pub fn is_bound(&self) -> bool {
        let is_ours = |uid: &str| uid == self.seal.parent_uid || self.seal.owner_uid.as_deref() == Some(uid);
        let mut controllers = self.object.owners().iter().filter(|owner| owner["controller"] == true);
        self.seal.still_binds(&self.object) && controllers.all(|owner| is_ours(json::text(&owner["uid"])))
    }
}

/// All that goes on a child to make it ours.
pub struct Marks {
    pub seal: Seal,
    pub owner_reference: Option<Json>,
}

/// Those that [`GENERATED`] lists.
pub fn generated_keys(object: &Object) -> impl Iterator<Item = &str> {
    object
        .annotation(GENERATED)
        .into_iter()
        .flat_map(|keys| keys.split(','))
}

/// Whether Kubernetes lets `owner` own the object at `key`.
pub fn can_own(owner: &Object, key: &Key) -> bool {
    owner.namespace().is_empty() || owner.namespace() == key.namespace
}

fn reference_to(owner: &Object) -> Json {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    })
}

impl Marks {
    /// `seal`, with `owner` as the object's owner.
    pub fn new(seal: Seal, owner: Option<&Object>) -> Self {
        let seal = Seal {
            owner_uid: owner.map(|owner| owner.uid().to_owned()),
            ..seal
        };
        Self {
            seal,
            owner_reference: owner.map(reference_to),
        }
    }

    pub fn are_on(&self, live: &Object) -> bool {
        live.label(LABEL) == Some(&self.seal.parent_uid)
            && live.seal() == Some(&self.seal)
            && self.seal.still_binds(live)
    }

    /// Marks `body`. The owner references that `live` has from our earlier marks give way.
    pub fn put_on(&self, body: &mut Json, hash: Option<&str>, live: Option<&Object>) {
        *json::slot(body, &["metadata", "labels", LABEL]) = self.seal.parent_uid.as_str().into();
        *json::slot(body, &["metadata", "annotations", SEAL]) = serde_json::to_string(&self.seal).ok().into();
        if let Some(hash) = hash {
            *json::slot(body, &["metadata", "annotations", HASH]) = hash.into();
        }
        if let Some(depth) = live.and_then(|live| live.annotation(DEPTH)) {
            *json::slot(body, &["metadata", "annotations", DEPTH]) = depth.into();
        }
        let former = live.and_then(Seal::of).and_then(|seal| seal.owner_uid);
        let ours = [
            former.as_deref(),
            self.seal.owner_uid.as_deref(),
            Some(&self.seal.parent_uid),
        ];
        let given = json::remove(body, &["metadata", "ownerReferences"]).unwrap_or_default();
        let others = json::items(&given)
            .iter()
            .filter(|owner| !ours.contains(&Some(json::text(&owner["uid"]))));
        let owners: Vec<Json> = others.chain(&self.owner_reference).cloned().collect();
        if !owners.is_empty() {
            *json::slot(body, &["metadata", "ownerReferences"]) = owners.into();
        }
    }

    /// The merge patch that puts these marks on `live` and changes nothing else.
    pub fn patch_for(&self, live: &Object) -> Json {
        let mut patch = json!({"metadata": {"ownerReferences": live.owners()}});
        self.put_on(&mut patch, None, Some(live));
        // A null removes the references, if none is left.
        json::slot(&mut patch, &["metadata", "ownerReferences"]);
        patch
    }
}

/// The merge patch that takes the marks off.
pub fn unmark() -> Json {
    let annotations: Json = ANNOTATIONS.into_iter().map(|name| (name, Json::Null)).collect();
    json!({"metadata": {"labels": {LABEL: null}, "annotations": annotations}})
}
