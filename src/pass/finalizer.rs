//! Puts the rule's finalizer on a parent, and takes it off.

use std::collections::HashMap;

use super::{Halt, Pass};
use crate::{
    cluster::Change,
    object::{Object, marks::Seal},
    plan::decide,
    rule::default_finalizer,
};

impl Pass<'_> {
    /// Whether `name` is or was this rule's.
    pub(super) fn is_our_finalizer(&self, name: &str) -> bool {
        self.rule.finalizer.iter().chain(&self.options.former_finalizers).any(|ours| ours == name)
            || name == default_finalizer(&self.rule.name)
    }

    pub(super) async fn add_finalizer(&mut self) -> Result<(), Halt> {
        let mut scopes = HashMap::new();
        for kind in self.rule.child_kinds().into_iter().chain([&self.rule.parent]) {
            scopes.extend(self.cluster.resource(kind).await.map(|resource| (kind, resource.namespaced)));
        }
        let needed = self.rule.needed_finalizer(|kind| scopes.get(kind).copied());
        let Some(name) = needed.filter(|name| !self.parent.finalizers().any(|given| given == name)) else {
            return Ok(());
        };
        self.set_finalizers(self.parent.finalizers().map(str::to_owned).chain([name]).collect()).await
    }

    pub(super) async fn remove_finalizers(&mut self, is_removed: impl Fn(&Self, &str) -> bool) -> Result<(), Halt> {
        let kept: Vec<String> =
            self.parent.finalizers().filter(|name| !is_removed(self, name)).map(str::to_owned).collect();
        if kept.len() == self.parent.finalizers().count() { Ok(()) } else { self.set_finalizers(kept).await }
    }

    /// After a rename, drops the finalizer of the rule's old name once all that it sealed has been taken over.
    pub(super) async fn drop_inherited_finalizers(&mut self) -> Result<(), Halt> {
        for former in &self.options.former_names {
            let name = default_finalizer(former);
            let is_theirs = |object: &Object| Seal::of(object).is_some_and(|seal| seal.rule == *former);
            if self.parent.finalizers().any(|given| given == name)
                && !self.cluster.sealed(&self.parent.key()).iter().any(is_theirs)
            {
                self.remove_finalizers(|pass, given| given == name && !pass.is_our_finalizer(given)).await?;
            }
        }
        Ok(())
    }

    async fn set_finalizers(&mut self, names: Vec<String>) -> Result<(), Halt> {
        let (parent, mut patch) = (self.parent.clone(), decide::guard(&self.parent));
        patch["metadata"]["finalizers"] = names.into();
        // Not as `operule`, whose applies would remove it if this parent is another rule's child.
        let manager = crate::object::marks::rule_manager(&self.rule.name);
        let reply = self.send_as(&manager, &parent.kind(), &parent.key(), Change::Merge(patch)).await?;
        self.set_parent(reply.ok_or(Halt::Stale)?);
        Ok(())
    }
}
