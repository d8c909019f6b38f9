//! The one decision behind every deletion.
//!
//! **Guarantee.** A DELETE can be sent only with a [`Deletion`], and outside scenarios only [`decide`] makes one. It does so on evidence,
//! and otherwise says why the object is [`Kept`]. The request names the very version that was judged, so the API server
//! refuses it if the object has changed since.
//!
//! **Assumes** that callers state the facts in a [`Case`] truthfully, and that the object is theirs to ask about.

mod reasons;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value as Json, json};

pub use self::reasons::{Cause, Kept};
use crate::{
    helm,
    object::{
        Key, Object,
        crd::Crd,
        marks::{self, Keep, Sealed},
    },
};

/// Leave to delete one version of one object.
#[derive(Debug, Clone)]
pub struct Deletion {
    object: Object,
    cause: Cause,
    propagation: Propagation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Propagation {
    Background,
    /// The object stays until its dependents are gone.
    Foreground,
}

/// What is known of a living parent at the moment of a deletion.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub parent: &'a Object,
    /// Neither it, nor its rule, nor an input is known to have changed since they were evaluated.
    pub is_latest: bool,
    /// It passes `validate`.
    pub is_valid: bool,
    /// A field that it sets and the rule knows, but that the cluster's CRD has dropped.
    pub hidden_field: Option<&'a str>,
    /// Another revision of a rollout would keep the object.
    pub is_shielded: bool,
    /// The end of the prune delay.
    pub not_before: Timestamp,
    pub now: Timestamp,
}

/// Why an object may have to go, with the facts that bear on it. `keep` is what the rule says of the object.
pub enum Case<'a> {
    /// A prune or a recreate. `doubt` is what the pass has left open about the object's child.
    Change {
        cause: Cause,
        evidence: Evidence<'a>,
        keep: Option<Keep>,
        doubt: Option<Kept>,
    },
    /// The object is the parent itself, and `deleteWhen` is true.
    Due {
        evidence: Evidence<'a>,
    },
    Teardown {
        parent: &'a Object,
        keep: Option<Keep>,
    },
    /// The API server has said that the parent in the object's seal is gone.
    LeftBehind {
        keep: Option<Keep>,
        was_seen_with_parent: bool,
        is_cleanup: bool,
    },
    /// A person asks for an orphan to be deleted.
    Requested {
        keep: Option<Keep>,
        is_named: bool,
    },
    /// The object stores a revision that its rule's record no longer lists.
    OldRevision,
}

/// The kept objects of one parent, by the namespace that each would go with.
#[derive(Default)]
pub struct Sheltered(HashMap<String, (Keep, Key)>);

impl Sheltered {
    pub fn among<'a>(family: impl IntoIterator<Item = &'a Sealed>) -> Self {
        let mut strongest = HashMap::new();
        for Sealed { seal, .. } in family {
            let Some(keep) = seal.keep else { continue };
            let known = strongest.get(&seal.object.namespace).map(|(keep, _)| *keep);
            if known < Some(keep) {
                strongest.insert(seal.object.namespace.clone(), (keep, seal.object.clone()));
            }
        }
        Self(strongest)
    }

    fn inside(&self, object: &Object) -> Option<&(Keep, Key)> {
        if object.kind().is("", "Namespace") {
            self.0.get(object.name())
        } else {
            None
        }
    }
}

pub fn decide(object: &Object, case: Case<'_>, sheltered: &Sheltered) -> Result<Deletion, Kept> {
    let respect = |rule_says: Option<Keep>, from: Keep| respect_keep(object, rule_says, from, sheltered);
    let (cause, propagation) = match case {
        Case::Change {
            cause,
            evidence,
            keep,
            doubt,
        } => {
            respect(keep, Keep::Unwanted)?;
            if object.uid() == evidence.parent.uid() || contains(object, evidence.parent) {
                return Err(Kept::HoldsParent);
            }
            if !evidence.is_valid {
                return Err(Kept::ParentInvalid);
            }
            if let Some(doubt) = doubt {
                return Err(doubt);
            }
            trust(&evidence)?;
            let is_replaced = matches!(cause, Cause::Replaced { .. });
            (
                cause,
                if is_replaced {
                    Propagation::Foreground
                } else {
                    Propagation::Background
                },
            )
        }
        Case::Due { evidence } => {
            trust(&evidence)?;
            (Cause::DeleteWhen, Propagation::Background)
        }
        Case::Teardown { parent, keep } => {
            respect(keep, Keep::Always)?;
            if !parent.is_terminating() || object.uid() == parent.uid() {
                return Err(Kept::NoEvidence);
            }
            (Cause::ParentDeleted, Propagation::Foreground)
        }
        Case::LeftBehind {
            keep,
            was_seen_with_parent,
            is_cleanup,
        } => {
            respect(keep, Keep::Always)?;
            if !was_seen_with_parent && !is_cleanup {
                return Err(Kept::NoEvidence);
            }
            (Cause::ParentGone, Propagation::Background)
        }
        Case::Requested { keep, is_named } => {
            if !is_named {
                respect(keep, Keep::Always)?;
                if object.annotation(helm::RELEASE_NAME).is_some() {
                    return Err(Kept::MayBeHelms);
                }
            }
            (Cause::Requested, Propagation::Background)
        }
        Case::OldRevision if object.label(marks::REVISION).is_none() => return Err(Kept::NoEvidence),
        Case::OldRevision => (Cause::OldRevision, Propagation::Background),
    };
    Ok(Deletion {
        object: object.clone(),
        cause,
        propagation,
    })
}

/// `from` is the weakest `keep` that holds in this case.
fn respect_keep(object: &Object, rule_says: Option<Keep>, from: Keep, sheltered: &Sheltered) -> Result<(), Kept> {
    let seal_says = object.seal().and_then(|seal| seal.keep);
    if let Some(keep) = rule_says.max(seal_says).filter(|keep| *keep >= from) {
        return Err(Kept::Keep(keep));
    }
    match sheltered.inside(object) {
        Some((keep, inside)) if *keep >= from => Err(Kept::Shelters(inside.clone())),
        _ => Ok(()),
    }
}

/// Whether what the rule said of this parent may be acted on now.
fn trust(evidence: &Evidence<'_>) -> Result<(), Kept> {
    if !evidence.is_latest {
        return Err(Kept::Outdated);
    }
    if marks::is_paused(evidence.parent) {
        return Err(Kept::ParentPaused);
    }
    if let Some(field) = evidence.hidden_field {
        return Err(Kept::HiddenField(field.to_owned()));
    }
    if evidence.is_shielded {
        return Err(Kept::Rollout);
    }
    if evidence.now < evidence.not_before {
        return Err(Kept::PruneDelay(evidence.not_before));
    }
    Ok(())
}

/// Whether `object` is the parent's namespace or CRD, which cannot go without it.
pub fn contains(object: &Object, parent: &Object) -> bool {
    let kind = object.kind();
    if kind.is("", "Namespace") {
        return object.name() == parent.namespace();
    }
    kind.is("apiextensions.k8s.io", "CustomResourceDefinition") && Crd::new(object).version_of(&parent.kind()).is_some()
}

impl Deletion {
    /// Only for a scenario, which plays a user or the garbage collector in a cluster of its own.
    pub fn scripted(object: &Object, propagation: Propagation) -> Self {
        Self {
            object: object.clone(),
            cause: Cause::Scripted,
            propagation,
        }
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    pub fn propagation(&self) -> Propagation {
        self.propagation
    }

    /// The preconditions of the request.
    pub fn preconditions(&self) -> Json {
        match self.cause {
            Cause::Scripted => json!({"uid": self.object.uid()}),
            _ => json!({"uid": self.object.uid(), "resourceVersion": self.object.resource_version()}),
        }
    }
}
