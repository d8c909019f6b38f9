//! One ConfigMap that holds the [`Record`] of each rule's revisions. The operator and `operule rollout` both write it.

use jiff::Timestamp;

use super::{
    Share,
    book::{Book, Page, Pages},
};
use crate::{
    plan::rollout::{Arrival, Record, Scope},
    rule::Rule,
};

/// For [`Share::object_name`].
pub const PURPOSE: &str = "rollouts";

pub type RecordBook = Book<Record>;
pub type Records = Pages<Record>;

impl Page for Record {
    const LABEL: &'static str = "operule.dev/rollouts";
}

/// What a record is told of the revision that the files give.
pub fn arrival<'r>(rule: &'r Rule, share: &Share) -> Arrival<'r> {
    Arrival {
        revision: &rule.revision,
        steps: rule.rollout.as_ref().map(|policy| policy.steps.len()),
        scope: Scope {
            file: rule.file().to_owned(),
            parent: rule.parent.clone(),
            namespace: share.namespaces.name().unwrap_or_default().to_owned(),
            selector: share.selector.clone(),
            parent_selector: (!rule.selector.is_empty()).then(|| rule.selector.text_within(&share.selector)),
        },
        time: Timestamp::now(),
        is_known_to_be_new: false,
    }
}
