//! What a rule says about one parent. It is synchronous, and knows no cluster.
//!
//! A driver asks in the rule's order, and answers from whatever world it has:
//!
//! 1. [`Eval::give_served`], [`Eval::queries`] and [`Eval::give`] for each input, then [`Eval::passes_when`] and [`Eval::validate`];
//! 2. [`Eval::expand`] and [`Eval::observe`] for each child;
//! 3. the late inputs, [`Eval::patch`], [`Eval::status`] and [`Eval::is_due_for_deletion`].
//!
//! **Guarantee.** An error hides no object from later templates, and every message that leaves here is free of the
//! Secret data that was shown to it.

mod children;
mod conclusion;
mod faults;
pub mod generate;
mod inputs;
mod item;
mod names;
mod origin;
mod release;
mod sets;
mod status;
mod validate;
mod view;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use self::{children::Children, inputs::Inputs};
pub use self::{
    children::{Expansion, Gate},
    faults::Faults,
    inputs::{Answer, Phase, Query},
    item::Item,
    names::{KindScope, KindScopes},
    origin::Writing,
    release::Release,
};
use crate::{
    object::{Object, marks::Sealed, touched::Touched},
    plan::{
        State,
        problem::{Problem, Reason},
        rollout::Shield,
        tracking::Tracking,
    },
    rule::Rule,
    template::{Error, Scope, from_json, from_shared},
};

pub struct Eval<'r> {
    rule: &'r Rule,
    parent: Object,
    scope: Scope,
    inputs: Inputs,
    children: Children<'r>,
    tracking: Arc<Tracking>,
    pub faults: Faults,
    /// During a rollout.
    pub shield: Option<&'r Shield>,
}

impl<'r> Eval<'r> {
    /// `existing` are the parent's objects under this rule, as `children` shows them until each child's turn.
    pub fn new(rule: &'r Rule, parent: &Object, existing: Vec<Sealed>, now: Timestamp) -> Self {
        let scope = Scope::new(rule.library.clone(), rule.lets.clone(), now);
        scope.set("params", from_shared(rule.params.clone()));
        let mut faults = Faults::new(scope.clone());
        for sealed in &existing {
            faults.notice(&sealed.object);
        }
        let inputs = Inputs::new(&scope);
        let objects = Vec::from_iter(existing.iter().map(|sealed| &sealed.object));
        let tracking = Arc::new(Tracking::of(parent, &objects, |key| rule.spells(key)));
        let children = Children::new(rule, existing, &scope);
        let mut eval = Self {
            rule,
            parent: parent.clone(),
            scope,
            inputs,
            children,
            tracking,
            faults,
            shield: None,
        };
        eval.show_parent(parent);
        eval
    }

    fn show_parent(&mut self, parent: &Object) {
        let whole = view::show_parent(self.rule, parent);
        for (name, field) in [("meta", "metadata"), ("spec", "spec"), ("status", "status")] {
            let part = whole
                .get_attr(field)
                .ok()
                .filter(|part| !part.is_undefined() && !part.is_none());
            self.scope.set(name, part.unwrap_or_else(|| from_json(json!({}))));
        }
        self.scope.set("parent", whole);
        self.scope.set("deleting", parent.is_terminating().into());
        self.faults.notice(parent);
        self.parent = parent.clone();
    }

    /// Shows templates the parent as a write has left it.
    pub fn follow_parent(&mut self, parent: &Object) {
        if parent.resource_version() != self.parent.resource_version() {
            self.show_parent(parent);
        }
    }

    /// Whether a child has come to select by a label of the parent, which its siblings then need too.
    pub fn has_new_selector(&self) -> bool {
        let instances = self.outcomes().iter().flat_map(|outcome| &outcome.instances);
        let mut children = instances.filter(|it| it.is_ours).filter_map(|it| it.live.as_ref());
        children.any(|child| self.tracking.is_outdated_by(child))
    }

    pub fn passes_when(&self) -> Result<bool, Error> {
        self.rule.when.map_or(Ok(true), |when| self.scope.is_true(when))
    }

    /// The message of the first test of `validate` that fails, or why one cannot be made.
    fn failed_test(&self) -> Option<Result<String, Error>> {
        let mut checks = self.rule.validate.iter();
        checks.find_map(|check| validate::failure(check, &self.scope).transpose())
    }

    /// Why the parent does not pass `validate`, without reporting that.
    pub fn refusal(&self) -> Option<String> {
        let message = self.failed_test()?.unwrap_or_else(|error| error.to_string());
        Some(self.faults.clean(&message))
    }

    /// Reports why the parent does not pass `validate`, and returns that.
    pub fn validate(&mut self) -> Option<String> {
        let message = match self.failed_test()? {
            Ok(message) => self.faults.clean(&message),
            Err(error) => {
                let verdict = self.faults.verdict(error);
                if verdict.state == State::Waiting {
                    return Some(verdict.message);
                }
                verdict.message
            }
        };
        self.faults.report(Problem::new(Reason::Invalid, &message));
        Some(message)
    }

    /// What the templates have read of the status of children and inputs.
    pub fn status_read(&self) -> Touched {
        self.scope.trace().read()
    }

    /// The earliest time that a template waits for.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.scope.wake_at()
    }
}
