//! How a child's objects are treated: the part of a rule that needs no template.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::object::{Kind, marks::Keep, path::JsonPath};

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub update: Update,
    pub in_place: Vec<JsonPath>,
    pub create_only: Vec<JsonPath>,
    pub foreign: Foreign,
    pub keep: Option<Keep>,
    /// The timeout of a `cleanup` child.
    pub cleanup: Option<Duration>,
    /// Whether generators fill some of its keys.
    pub generates: bool,
    /// Whether it is the parent of another rule, and so stands for that rule's children.
    pub is_parent: bool,
}

impl Policy {
    /// A clean-up must outlast a foreground deletion of its parent, so it is swept up afterwards instead.
    pub fn outlives_parent(&self) -> bool {
        self.keep == Some(Keep::Always) || self.cleanup.is_some()
    }

    /// Whether deleting such an object may lose what no render can bring back.
    pub fn holds_data(&self, kind: &Kind) -> bool {
        self.generates || self.is_parent || self.keep.is_some() || kind_holds_data(kind)
    }

    /// For a Secret, whose `stringData` is stored as `data`.
    pub fn redirect_string_data(&mut self) {
        for path in self.in_place.iter_mut().chain(&mut self.create_only) {
            path.redirect_string_data();
        }
    }

    /// Whether its data must be kept out of messages.
    pub fn is_sensitive(&self, kind: &Kind) -> bool {
        self.generates || kind.is_secret()
    }
}

/// Whether deleting this object, which is a render or is live, deletes data with it.
///
/// A StatefulSet can be told to take its claims along.
pub fn object_holds_data(kind: &Kind, object: &Json) -> bool {
    let retention = &object["spec"]["persistentVolumeClaimRetentionPolicy"];
    kind_holds_data(kind) || (kind.is("apps", "StatefulSet") && retention["whenDeleted"] == "Delete")
}

/// Whether deleting an object of this kind deletes data with it.
pub fn kind_holds_data(kind: &Kind) -> bool {
    matches!(
        (kind.group(), kind.kind.as_str()),
        ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
            | ("apiextensions.k8s.io", "CustomResourceDefinition")
    )
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Update {
    /// Changes to rendered fields are undone; others' additions stay.
    #[default]
    Apply,
    /// The object is deleted and created again.
    Recreate,
    /// The object is left as it was created.
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Foreign {
    /// Report a conflict.
    #[default]
    Conflict,
    /// Count their object as ready, and show it in `children`.
    Use,
}
