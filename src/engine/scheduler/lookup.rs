//! Finds the parent of a task.
//!
//! To a watch with a selector, a parent that stops matching looks deleted. So the API server is asked about one that is
//! missing from the cache while the rule still has business with it: its children to protect, or a finalizer to remove.

use crate::{
    cluster::{self, Task},
    engine::supervisor::Binding,
    object::{Key, Object},
    pass::Job,
    rule::default_finalizer,
};

/// `None` proves nothing: the cache may be behind, or the parent may be in another operator's share.
pub async fn parent(binding: &Binding, job: Job<'_>, task: &Task, key: &Key) -> cluster::Result<Option<Object>> {
    let cached = binding.stores.parents.get(&task.parent);
    if cached.is_some() || binding.selector.is_empty() {
        return Ok(cached);
    }
    let terminating = binding.stores.terminating().and_then(|store| store.get(&task.parent));
    let terminating = terminating.filter(|parent| has_our_finalizer(job, parent));
    if terminating.is_none() && job.cluster.sealed(key).is_empty() {
        return Ok(None);
    }
    let is_our_business = |parent: &Object| {
        if parent.is_terminating() {
            terminating.as_ref().is_some_and(|seen| seen.uid() == parent.uid())
        } else {
            !binding.selector.matches(parent)
        }
    };
    Ok(job.cluster.fetch(&job.rule.parent, key).await?.filter(is_our_business))
}

fn has_our_finalizer(job: Job<'_>, parent: &Object) -> bool {
    let mut ours = job.finalizers();
    ours.extend(job.options.former_names.iter().map(|name| default_finalizer(name)));
    parent.finalizers().any(|given| ours.iter().any(|name| name == given))
}
