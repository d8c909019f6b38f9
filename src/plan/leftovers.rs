//! Objects that are sealed for a parent which is not there.

use super::deletion::Kept;
use crate::object::{Key, marks::Sealed};

/// A sealed object whose parent is absent, and that there is no evidence to delete.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Orphan {
    pub key: Key,
    pub kept: Kept,
}

/// Whether nothing else will see to this object once its parent is gone. With an owner, the garbage collector does.
pub fn is_ownerless(sealed: &Sealed) -> bool {
    let Sealed { seal, object } = sealed;
    let has_controller = object.owners().iter().any(|owner| owner["controller"] == true);
    let has_sealed_owner = seal.owner_uid.as_ref().is_some_and(|uid| object.is_owned_by(uid));
    !has_controller && !has_sealed_owner && !object.is_terminating()
}
