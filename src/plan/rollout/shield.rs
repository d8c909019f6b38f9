//! Keeps one revision of a rollout from destroying data that the other would need back.

use std::collections::BTreeSet;

use crate::{
    object::{Key, Object, marks::GENERATED},
    plan::policy::object_holds_data,
};

/// For one pass over one parent.
#[derive(Debug, Clone)]
pub struct Shield {
    /// The parent has left the stable revision.
    pub is_moved: bool,
    pub covered: Covered,
    /// The ids of the children that hold data in any revision of the rollout.
    pub data_children: BTreeSet<String>,
    /// Those that have generators in the stable one.
    pub generating_children: BTreeSet<String>,
}

/// The objects that the other revision would keep.
#[derive(Debug, Clone)]
pub enum Covered {
    AllBut(BTreeSet<Key>),
    Only(BTreeSet<Key>),
}

impl Shield {
    /// Whether deleting `object`, which may be the parent itself, must wait until the rollout is complete.
    pub fn protects(&self, object: &Object, parent: &Object) -> bool {
        let is_covered = match &self.covered {
            Covered::AllBut(keys) => !keys.contains(&object.key()),
            Covered::Only(keys) => keys.contains(&object.key()),
        };
        is_covered && (object.uid() == parent.uid() || self.holds_data(object))
    }

    pub fn holds_data(&self, object: &Object) -> bool {
        object_holds_data(&object.kind(), object)
            || object.annotation(GENERATED).is_some()
            || object.seal().is_some_and(|seal| self.data_children.contains(&seal.id))
    }
}
