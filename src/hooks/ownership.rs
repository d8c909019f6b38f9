//! Whose an object is, at a name that a rule renders.

use std::{collections::BTreeSet, fmt};

use serde_json::Value as Json;

use crate::object::{
    Key, Object, json,
    marks::{Keep, Seal},
};

/// Who asks for an object.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub rule: &'a str,
    /// The rules that this installation once ran. The claimant may be one of them under a new name.
    pub removed_rules: &'a BTreeSet<String>,
    pub parent: &'a Object,
    /// The earlier child that is to own it, if that is ours.
    pub owner_uid: Option<&'a str>,
    /// What the rule says of the object.
    pub keep: Option<Keep>,
    /// Whether this very object was ours in an earlier pass.
    pub remembers_it: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    /// It was made for an earlier parent of this name and has no other owner, as after a restore.
    Restored,
    /// No one controls it, so `adopt` may take it.
    Unclaimed,
    /// Sealed for another parent. `adopt` may take it once that parent is gone.
    Sealed(Box<Seal>),
    Foreign(Foreign),
}

/// Why an object is someone else's. It reads as the end of the sentence "the object ...".
#[derive(Debug, PartialEq, Eq)]
pub enum Foreign {
    Controlled { kind: String, name: String },
    OtherRule(String),
    OtherParent(Key),
    EarlierParent(Key),
    Unmarked,
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Controlled { kind, name } => write!(f, "is controlled by {kind} {name}"),
            Self::OtherRule(rule) => write!(f, "belongs to the rule {rule}"),
            Self::OtherParent(parent) => write!(f, "belongs to {parent}"),
            Self::EarlierParent(parent) => write!(f, "was made for an earlier {parent}; see `operule orphans`"),
            Self::Unmarked => f.write_str("is not ours; to take it over, give the child an `adopt` that is true of it"),
        }
    }
}

impl Claimant<'_> {
    /// Whether the seal's rule is this one, under its present name or a former one.
    pub fn is_heir_to(&self, seal: &Seal) -> bool {
        seal.rule == self.rule || self.removed_rules.contains(&seal.rule)
    }
}

pub fn judge(live: &Object, claimant: &Claimant<'_>) -> Standing {
    let parent_uid = claimant.parent.uid();
    let seal = live.seal();
    let our_seal = seal.filter(|seal| seal.parent_uid == parent_uid);
    let our_owners = [
        Some(parent_uid),
        claimant.owner_uid,
        our_seal.and_then(|seal| seal.owner_uid.as_deref()),
    ];
    let is_ours = |owner: &Json| our_owners.contains(&Some(json::text(&owner["uid"])));

    if let Some(other) = live
        .owners()
        .iter()
        .find(|owner| owner["controller"] == true && !is_ours(owner))
    {
        let kind = json::text(&other["kind"]).to_owned();
        let name = json::text(&other["name"]).to_owned();
        return Standing::Foreign(Foreign::Controlled { kind, name });
    }
    let Some(seal) = seal else {
        let is_known = claimant.remembers_it || live.owners().iter().any(is_ours);
        return if is_known { Standing::Ours } else { Standing::Unclaimed };
    };
    if seal.parent_uid != parent_uid {
        // A new parent of an old name may be a different customer.
        let outlives_parents = seal.keep.max(claimant.keep) == Some(Keep::Always);
        let is_restored = seal.parent == claimant.parent.key()
            && claimant.is_heir_to(seal)
            && live.owners().iter().all(is_ours)
            && !outlives_parents;
        return if is_restored {
            Standing::Restored
        } else {
            Standing::Sealed(Box::new(seal.clone()))
        };
    }
    // A rule that takes an object away from us still runs somewhere, whatever the ledger says.
    let was_taken = seal.rule != claimant.rule && claimant.remembers_it;
    if was_taken || !claimant.is_heir_to(seal) {
        return Standing::Foreign(Foreign::OtherRule(seal.rule.clone()));
    }
    Standing::Ours
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{Kind, marks::Marks};

    fn marked(rule: &str, parent_uid: &str) -> Json {
        let (parent, object) = (
            Kind::new("a.b/v1", "P").key("x", "p"),
            Kind::new("v1", "Pod").key("y", "c"),
        );
        let (rule, parent_uid) = (rule.to_owned(), parent_uid.to_owned());
        let seal = Seal {
            rule,
            id: "c".into(),
            parent,
            parent_uid,
            object,
            owner_uid: None,
            keep: None,
        };
        let mut body = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "y", "name": "c"}});
        Marks {
            seal,
            owner_reference: None,
        }
        .put_on(&mut body, None, None);
        body
    }

    fn standing(object: Json) -> Standing {
        let metadata = json!({"namespace": "x", "name": "p", "uid": "1"});
        let parent = &Object::new(json!({"apiVersion": "a.b/v1", "kind": "P", "metadata": metadata}));
        let removed_rules = &["renamed".to_owned()].into();
        let claimant = Claimant {
            rule: "r",
            removed_rules,
            parent,
            owner_uid: None,
            keep: None,
            remembers_it: false,
        };
        judge(&Object::new(object), &claimant)
    }

    #[test]
    fn what_an_earlier_parent_of_this_name_left_is_restored_unless_it_has_an_owner() {
        assert_eq!(standing(marked("r", "2")), Standing::Restored);
        let mut owned = marked("r", "2");
        owned["metadata"]["ownerReferences"] = json!([{"uid": "2"}]);
        assert!(matches!(standing(owned), Standing::Sealed(_)));
    }

    #[test]
    fn a_seal_holds_only_on_the_object_that_it_names() {
        assert_eq!(standing(marked("r", "1")), Standing::Ours);
        for (pointer, value) in [
            ("/metadata/name", "d"),
            ("/metadata/namespace", "z"),
            ("/kind", "Secret"),
        ] {
            let mut copy = marked("r", "1");
            *copy.pointer_mut(pointer).unwrap() = value.into();
            assert_eq!(standing(copy), Standing::Unclaimed);
        }
    }

    #[test]
    fn other_parents_rules_and_controllers_keep_theirs() {
        assert!(matches!(standing(marked("other", "2")), Standing::Sealed(_)));
        assert!(matches!(standing(marked("other", "1")), Standing::Foreign(_)));
        assert_eq!(standing(marked("renamed", "1")), Standing::Ours);
        let mut controlled = marked("r", "1");
        controlled["metadata"]["ownerReferences"] = json!([{"uid": "9", "controller": true}]);
        assert!(matches!(standing(controlled), Standing::Foreign(_)));
        assert_eq!(
            standing(json!({"metadata": {"ownerReferences": [{"uid": "1"}]}})),
            Standing::Ours
        );
    }

    #[test]
    fn the_stored_form_of_a_seal_is_pinned() {
        let stored = r#"{"rule":"r","id":"c","parent":{"group":"a.b","kind":"P","namespace":"x","name":"p"},"parentUid":"1","object":{"kind":"Pod","namespace":"y","name":"c"}}"#;
        assert_eq!(marked("r", "1")["metadata"]["annotations"]["operule.dev/seal"], stored);
    }
}
