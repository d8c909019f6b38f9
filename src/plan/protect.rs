//! Marks that keep the garbage collector from taking what must stay.
//!
//! The garbage collector reads owner references and knows nothing of `keep`. So these marks change by a write of their
//! own, which needs no render and is not refused along with an update.

use std::collections::HashMap;

use crate::object::{
    Object,
    marks::{self, Keep, Marks, Seal, Sealed},
};

/// New marks for an object of ours, if the rule keeps it longer than its seal says or its owner reference names another
/// version than `owner` has. `owner` is the object that the seal names as such, where that is known.
pub fn stronger_marks(sealed: &Sealed, rule_says: Option<Keep>, owner: Option<&Object>) -> Option<Marks> {
    let Sealed { seal, object } = sealed;
    let reference = object
        .owners()
        .iter()
        .find(|reference| reference["uid"].as_str() == seal.owner_uid.as_deref());
    let names_other_version = reference
        .zip(owner)
        .is_some_and(|(reference, owner)| reference["apiVersion"] != owner["apiVersion"]);
    if rule_says <= seal.keep && !names_other_version {
        return None;
    }
    let seal = Seal {
        keep: seal.keep.max(rule_says),
        ..seal.clone()
    };
    Some(match owner {
        _ if seal.keep == Some(Keep::Always) => Marks::new(seal, None),
        Some(owner) => Marks::new(seal, Some(owner)),
        None => Marks {
            seal,
            owner_reference: reference.cloned(),
        },
    })
}

/// The marks that make `parent` itself the owner of an object, where Kubernetes allows that.
pub fn handed_to(parent: &Object, seal: &Seal) -> Marks {
    let may_own = marks::can_own(parent, &seal.object) && seal.keep != Some(Keep::Always);
    let seal = Seal {
        parent_uid: parent.uid().to_owned(),
        ..seal.clone()
    };
    Marks::new(seal, may_own.then_some(parent))
}

/// The objects of one parent, by the UID of their owner.
pub struct Dependents<'a>(HashMap<&'a str, Vec<&'a Sealed>>);

impl<'a> Dependents<'a> {
    pub fn among(family: &'a [Sealed]) -> Self {
        let mut by_owner: HashMap<&str, Vec<&Sealed>> = HashMap::new();
        for sealed in family {
            if let Some(owner) = &sealed.seal.owner_uid {
                by_owner.entry(owner).or_default().push(sealed);
            }
        }
        Self(by_owner)
    }

    /// The precious objects that would be collected with `owner`, directly or through others. Each is given once.
    pub fn take_precious(&mut self, owner: &Object, is_precious: impl Fn(&Sealed) -> bool) -> Vec<&'a Sealed> {
        let mut open = self.0.remove(owner.uid()).unwrap_or_default();
        let mut precious = Vec::new();
        while let Some(dependent) = open.pop() {
            if is_precious(dependent) {
                precious.push(dependent);
            } else {
                open.extend(self.0.remove(dependent.object.uid()).unwrap_or_default());
            }
        }
        precious
    }
}
