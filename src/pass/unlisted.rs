//! What must wait while a kind of child cannot be listed.
//!
//! **Guarantee.** No object of that kind is deleted, nor one that could take unseen objects of that kind with it. A parent
//! keeps its finalizer while it may have such objects that the garbage collector would not remove.

use super::{Job, Pass};
use crate::{
    cluster::ApiError,
    object::{Kind, Object, marks::Seal},
    rule::{Child, Rule},
};

/// That of a parent which was created and then deleted, with no edit in between.
const UNEDITED_GENERATION: i64 = 2;

/// Fails while `object` must not be deleted.
pub fn allows_deleting(job: Job<'_>, object: &Object) -> Result<(), ApiError> {
    job.cluster.lists(&object.kind())?;
    let seal = Seal::of(object);
    for child in &job.rule.children {
        let may_be_inside = object.kind().is("", "Namespace") && child.namespace.is_some();
        if may_be_inside || seal.as_ref().is_some_and(|seal| is_owned_by(job.rule, child, seal)) {
            child.kinds.iter().try_for_each(|kind| job.cluster.lists(kind))?;
        }
    }
    Ok(())
}

/// At any remove.
fn is_owned_by(rule: &Rule, child: &Child, owner: &Seal) -> bool {
    let Some(at) = child.owner else { return false };
    rule.children[at].is_named_by(owner) || is_owned_by(rule, &rule.children[at], owner)
}

/// Whether a terminating parent may have left an object of a child that it does not want now, out of the garbage
/// collector's reach.
pub async fn may_have_left(pass: &Pass<'_>, child: &Child, kind: &Kind) -> bool {
    let parent = pass.parent();
    let never_wanted_it = parent.generation() == Some(UNEDITED_GENERATION) && pass.job.rule.is_decided_by_spec(child);
    if never_wanted_it || parent.namespace().is_empty() {
        return false;
    }
    let resource = pass.job.cluster.resource(kind).await;
    child.namespace.is_some() || resource.is_ok_and(|resource| !resource.namespaced)
}
