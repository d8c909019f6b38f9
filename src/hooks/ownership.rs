//! Whose an object is, at a name that a rule renders.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::object::{Object, json, marks::Seal};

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
    use serde_json::json;

    use super::*;
    use crate::object::{Kind, marks::Marks};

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
