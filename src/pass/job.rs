//! What a pass is given.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::staging::Staging;
use crate::{
    cluster::Cluster,
    eval::Gate,
    object::marks::Seal,
    plan::{conditions, rollout::Shield},
    rule::{Rule, default_finalizer},
};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub rule: &'a Rule,
    pub options: &'a Options,
    pub cluster: &'a dyn Cluster,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Normal,
    /// The rule was removed, and only sees its terminating parents off.
    Retired,
    /// The parent's revision cannot be read, so it is left as it is unless it is being deleted.
    Unserved,
    /// Only to see what this revision would do.
    Trial,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub mode: Mode,
    pub gate: Gate,
    /// For a preview, in which nothing comes of a status.
    pub leaves_status: bool,
    /// The rules that this installation once ran and no longer has. Their objects may be taken over, as after a rename.
    pub removed_rules: Arc<BTreeSet<String>>,
    /// Those of them that this rule may be the new name of: all that they could have sealed, it can see.
    pub former_names: Vec<String>,
    /// Those of them that still see their own parents off.
    pub retired_rules: Arc<BTreeSet<String>>,
    /// The finalizers that the rule has had.
    pub former_finalizers: Vec<String>,
    pub former_conditions: conditions::Former,
    /// Each `apiVersion` that the rule's parent has had, and that its short schema no longer serves.
    pub former_versions: Vec<String>,
    /// Until then nothing is deleted, in case the rule's files are only half saved.
    pub hold_deletions_until: Timestamp,
    /// The same, for children whose id is not in the rule.
    pub hold_departed_until: Timestamp,
    /// Is cancelled once another revision of the rule runs.
    pub is_replaced: CancellationToken,
    /// How long a restored parent waits for the children that hold its data.
    pub restore_wait: Duration,
    /// How many passes may wait for a generator at once; any number if `None`.
    pub generator_seats: Option<Arc<Semaphore>>,
    /// Until a rollout is complete. The job's rule is then its target.
    pub staging: Option<Arc<Staging>>,
    /// Is worked out from `staging` for each pass.
    pub shield: Option<Shield>,
}

impl Job<'_> {
    /// Whether the seal is this rule's, or one that it may take over.
    pub(super) fn is_heir_to(&self, seal: &Seal) -> bool {
        *seal.rule == *self.rule.name || self.options.removed_rules.contains(&seal.rule)
    }

    /// The finalizers that are or were this rule's.
    pub fn finalizers(&self) -> Vec<String> {
        let named = self
            .rule
            .finalizer
            .iter()
            .chain(&self.options.former_finalizers)
            .cloned();
        named.chain([default_finalizer(&self.rule.name)]).collect()
    }
}
