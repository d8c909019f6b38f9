//! The marks that prove an object ours, in any namespace, and what may be done with one that lacks them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::object::{Key, Object, json};

/// Holds the parent's UID. Watches are filtered by it; it proves nothing, since labels get copied.
pub const LABEL: &str = "operule.dev/parent";
pub const SEAL: &str = "operule.dev/seal";
pub const HASH: &str = "operule.dev/hash";
/// What a POST sent; see [`crate::plan::post`].
pub const FIELDS: &str = "operule.dev/fields";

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    /// Until the parent goes.
    Unwanted,
    /// It outlives the parent too.
    Always,
}

impl Seal {
    pub fn of(object: &Object) -> Option<Self> {
        Self::read(object.annotation(SEAL)?, &object.key())
    }

    /// From the annotation on the object at `key`.
    pub fn read(annotation: &str, key: &Key) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|seal: &Self| seal.object == *key)
    }

    /// False once someone has cut the object loose, as `kubectl delete --cascade=orphan` does.
    pub fn still_binds(&self, object: &Object) -> bool {
        self.owner_uid.as_ref().is_none_or(|uid| object.is_owned_by(uid))
    }
}

/// All that goes on a child to make it ours.
pub struct Marks {
    pub seal: Seal,
    pub owner_reference: Option<Json>,
}

pub fn reference_to(owner: &Object) -> Json {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    })
}

impl Marks {
    pub fn are_on(&self, live: &Object) -> bool {
        live.label(LABEL) == Some(&self.seal.parent_uid)
            && Seal::of(live).as_ref() == Some(&self.seal)
            && self.seal.still_binds(live)
    }

    /// Marks `body`. The owner references that `live` has from our earlier marks give way.
    pub fn put_on(&self, body: &mut Json, hash: Option<&str>, live: Option<&Object>) {
        *json::slot(body, &["metadata", "labels", LABEL]) = self.seal.parent_uid.as_str().into();
        *json::slot(body, &["metadata", "annotations", SEAL]) = serde_json::to_string(&self.seal).ok().into();
        if let Some(hash) = hash {
            *json::slot(body, &["metadata", "annotations", HASH]) = hash.into();
        }
        let former = live.and_then(Seal::of).and_then(|seal| seal.owner_uid);
        let ours = [former.as_deref(), self.seal.owner_uid.as_deref(), Some(&self.seal.parent_uid)];
        let given = json::remove(body, &["metadata", "ownerReferences"]).unwrap_or_default();
        let others = json::items(&given).iter().filter(|owner| !ours.contains(&Some(json::text(&owner["uid"]))));
        let owners: Vec<Json> = others.chain(&self.owner_reference).cloned().collect();
        if !owners.is_empty() {
            *json::slot(body, &["metadata", "ownerReferences"]) = owners.into();
        }
    }
}

/// The merge patch that takes the marks off.
pub fn unmark() -> Json {
    json!({"metadata": {"labels": {LABEL: null}, "annotations": {SEAL: null, HASH: null, FIELDS: null}}})
}

/// Who asks for an object, at a name that their rule renders.
pub struct Claimant<'a> {
    pub rule: &'a str,
    pub parent_uid: &'a str,
    /// The earlier child that is to own it.
    pub owner_uid: Option<&'a str>,
    /// Whether this very object was ours in an earlier pass.
    pub remembers_it: bool,
    pub known_rules: &'a BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    /// No one controls it, so `adopt` may take it.
    Unclaimed,
    /// Sealed for another parent. `adopt` may take it once that parent is gone.
    Sealed(Box<Seal>),
    /// Finishes the sentence "the object ...".
    Foreign(String),
}

pub fn judge(live: &Object, claimant: &Claimant<'_>) -> Standing {
    let seal = Seal::of(live);
    let our_seal = seal.as_ref().filter(|seal| seal.parent_uid == claimant.parent_uid);
    let our_owners =
        [Some(claimant.parent_uid), claimant.owner_uid, our_seal.and_then(|seal| seal.owner_uid.as_deref())];
    let is_ours = |owner: &&Json| our_owners.contains(&Some(json::text(&owner["uid"])));
    if let Some(other) = live.owners().iter().find(|owner| owner["controller"] == true && !is_ours(owner)) {
        return Standing::Foreign(format!(
            "is controlled by {} {}",
            json::text(&other["kind"]),
            json::text(&other["name"])
        ));
    }
    match &seal {
        Some(seal) if our_seal.is_none() => Standing::Sealed(Box::new(seal.clone())),
        Some(seal) if seal.rule != claimant.rule && claimant.known_rules.contains(&seal.rule) => {
            Standing::Foreign(format!("belongs to the rule {}", seal.rule))
        }
        Some(_) => Standing::Ours,
        None if claimant.remembers_it || live.owners().iter().any(|owner| is_ours(&owner)) => Standing::Ours,
        None => Standing::Unclaimed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    fn marked(rule: &str, parent_uid: &str) -> Json {
        let (parent, object) = (Kind::new("a.b/v1", "P").key("x", "p"), Kind::new("v1", "Pod").key("y", "c"));
        let (rule, parent_uid) = (rule.to_owned(), parent_uid.to_owned());
        let seal = Seal { rule, id: "c".into(), parent, parent_uid, object, owner_uid: None, keep: None };
        let mut body = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "y", "name": "c"}});
        Marks { seal, owner_reference: None }.put_on(&mut body, None, None);
        body
    }

    fn standing(object: Json) -> Standing {
        let known_rules = &["other".to_owned()].into();
        judge(
            &Object::new(object),
            &Claimant { rule: "r", parent_uid: "1", owner_uid: None, remembers_it: false, known_rules },
        )
    }

    #[test]
    fn a_seal_holds_only_on_the_object_that_it_names() {
        assert_eq!(standing(marked("r", "1")), Standing::Ours);
        for (pointer, value) in [("/metadata/name", "d"), ("/metadata/namespace", "z"), ("/kind", "Secret")] {
            let mut copy = marked("r", "1");
            *copy.pointer_mut(pointer).unwrap() = value.into();
            assert_eq!(standing(copy), Standing::Unclaimed);
        }
    }

    #[test]
    fn other_parents_rules_and_controllers_keep_theirs() {
        assert!(matches!(standing(marked("r", "2")), Standing::Sealed(_)));
        assert!(matches!(standing(marked("other", "1")), Standing::Foreign(_)));
        assert_eq!(standing(marked("renamed", "1")), Standing::Ours);
        let mut controlled = marked("r", "1");
        controlled["metadata"]["ownerReferences"] = json!([{"uid": "9", "controller": true}]);
        assert!(matches!(standing(controlled), Standing::Foreign(_)));
        assert_eq!(standing(json!({"metadata": {"ownerReferences": [{"uid": "1"}]}})), Standing::Ours);
    }

    #[test]
    fn the_stored_form_of_a_seal_is_pinned() {
        let stored = r#"{"rule":"r","id":"c","parent":{"group":"a.b","kind":"P","namespace":"x","name":"p"},"parentUid":"1","object":{"kind":"Pod","namespace":"y","name":"c"}}"#;
        assert_eq!(marked("r", "1")["metadata"]["annotations"]["operule.dev/seal"], stored);
    }
}
