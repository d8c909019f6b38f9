//! Why an object is deleted, and why it is kept. Each reads as the end of a sentence, after "because".

use std::fmt;

use jiff::Timestamp;

use crate::object::{Key, marks::Keep};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Unwanted { child: String },
    ItemGone { child: String },
    Renamed { child: String },
    LeftRule { child: String },
    Superseded { child: String },
    Replaced { child: String },
    DeleteWhen,
    ParentDeleted,
    ParentGone,
    Requested,
    OldRevision,
    Scripted,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Kept {
    Keep(Keep),
    /// It is a namespace, with this kept object in it.
    Shelters(Key),
    HoldsParent,
    Outdated,
    ParentPaused,
    ParentInvalid,
    HiddenField(String),
    Rollout,
    PruneDelay(Timestamp),
    JustRestored(Timestamp),
    /// A child of that rule may be this object's new home.
    MayHaveMoved {
        rule: String,
    },
    NamesUnknown {
        child: String,
    },
    Waiting {
        child: String,
    },
    NotWritten {
        child: String,
    },
    /// Its parent is gone, but it may have come from a backup.
    NoEvidence,
    /// A new parent has the name in its seal, and has not taken it.
    NotTakenBack,
    /// Its parent is gone, and Helm may have taken it back.
    MayBeHelms,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unwanted { child } => write!(f, "the child `{child}` is no longer wanted"),
            Self::ItemGone { child } => write!(f, "no item of the child `{child}` names it any more"),
            Self::Renamed { child } => write!(f, "the child `{child}` now names another object"),
            Self::LeftRule { child } => write!(f, "the child `{child}` has left the rule"),
            Self::Superseded { child } => write!(f, "the child `{child}` supersedes it"),
            Self::Replaced { child } => write!(f, "the child `{child}` has changed, and has `update: recreate`"),
            Self::DeleteWhen => f.write_str("the rule's `deleteWhen` is true"),
            Self::ParentDeleted => f.write_str("its parent is being deleted"),
            Self::ParentGone => f.write_str("its parent is gone"),
            Self::Requested => f.write_str("it is an orphan, and `--delete` was given"),
            Self::OldRevision => f.write_str("it stores a revision that is no longer kept"),
            Self::Scripted => f.write_str("the scenario says so"),
        }
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keep(Keep::Unwanted) => f.write_str("it has `keep: unwanted`"),
            Self::Keep(Keep::Always) => f.write_str("it has `keep: always`"),
            Self::Shelters(inside) => write!(f, "{inside} has `keep`, and would go with it"),
            Self::HoldsParent => f.write_str("the parent would go with it"),
            Self::Outdated => f.write_str("the parent, an input or the rule has just changed"),
            Self::ParentPaused => f.write_str("the parent is paused"),
            Self::ParentInvalid => f.write_str("the parent does not pass `validate`"),
            Self::HiddenField(field) => {
                write!(
                    f,
                    "the parent sets `{field}`, which the rule has and the cluster's CRD no longer does"
                )
            }
            Self::Rollout => f.write_str("it holds data that another revision of the rollout may need"),
            Self::PruneDelay(_) => f.write_str("the prune delay is not over"),
            Self::JustRestored(_) => f.write_str("the parent has just been restored, and its inputs may yet be"),
            Self::MayHaveMoved { rule } => write!(
                f,
                "the rule {rule} may want it; delete it, or remove its annotation operule.dev/seal and let that rule `adopt` it"
            ),
            Self::NamesUnknown { child } => write!(f, "not every name of the child `{child}` is known"),
            Self::Waiting { child } => write!(f, "the child `{child}` is waiting"),
            Self::NotWritten { child } => write!(f, "not every object of the child `{child}` is written"),
            Self::NoEvidence => f.write_str("its parent is absent, and may yet be restored"),
            Self::MayBeHelms => f.write_str("it has the annotations of a Helm release, which may be in use"),
            Self::NotTakenBack => {
                f.write_str("it was made for an earlier parent, and the present one has not taken it")
            }
        }
    }
}
