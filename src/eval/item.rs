//! What a rule says of one object of a child.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{
    Eval, Faults,
    generate::{self, Order, Values},
    view,
};
use crate::{
    diagnostic::Diagnostic,
    object::{
        Key, Object, Resource,
        marks::{self, Marks, Seal},
    },
    plan::{
        State,
        desire::{self, Desired, Fault},
        outcome::{Outcome, Target, Verdict},
        policy::Update,
        ready,
        rollout::Shield,
        tracking::{Recipient, Tracking},
    },
    rule::{Child, Rule},
    template::{Error, Scope, from_json},
};

pub struct Item<'r> {
    pub target: Target<'r>,
    pub child: &'r Child,
    rule: &'r Rule,
    shield: Option<&'r Shield>,
    tracking: Arc<Tracking>,
    has_owner: bool,
    /// With its `item`, if the child has `each`.
    scope: Scope,
}

impl<'r> Item<'r> {
    pub(super) fn new(eval: &Eval<'r>, child: &'r Child, key: Key, scope: Scope) -> Self {
        let is_parents = !child.policy.outlives_parent() && marks::can_own(&eval.parent, &key);
        let target = Target {
            child: &child.id,
            kind: &child.kind,
            key,
            policy: &child.policy,
        };
        Self {
            target,
            child,
            rule: eval.rule,
            shield: eval.shield,
            tracking: eval.tracking.clone(),
            has_owner: child.owner.is_some() || is_parents,
            scope,
        }
    }

    fn scope_with(&self, live: Option<&Object>) -> Scope {
        self.scope.with("live", view::show(self.rule, live))
    }

    pub fn may_create(&self) -> Result<bool, Error> {
        self.child
            .create_when
            .map_or(Ok(true), |when| self.scope_with(None).is_true(when))
    }

    pub fn adopts(&self, live: &Object) -> Result<bool, Error> {
        self.child
            .adopt
            .map_or(Ok(false), |adopt| self.scope_with(Some(live)).is_true(adopt))
    }

    pub fn marks(&self, eval: &Eval<'_>) -> Result<Marks, Error> {
        let Target { child, key, policy, .. } = &self.target;
        let parent = &eval.parent;
        let mut owner = eval.owner_of(self.child).and_then(Outcome::live);
        if owner.is_some_and(|owner| !marks::can_own(owner, key)) {
            let place = self.rule.document.key_place(&["children", child, "owner"]);
            return Err(place
                .error("an owner must be in the same namespace, or cluster-scoped")
                .into());
        }
        if owner.is_none() && !policy.outlives_parent() && marks::can_own(parent, key) {
            owner = Some(parent);
        }
        let seal = Seal {
            rule: self.rule.name.to_string(),
            id: (*child).to_owned(),
            parent: parent.key(),
            parent_uid: parent.uid().to_owned(),
            object: key.clone(),
            owner_uid: None,
            keep: policy.keep,
        };
        Ok(Marks::new(seal, owner))
    }

    /// The generated values that `live` holds, and orders for the rest.
    pub fn generated(&self, live: Option<&Object>, now: Timestamp) -> Result<(Values, Vec<Order>), Error> {
        if self.child.generate.is_empty() {
            return Ok(Default::default());
        }
        generate::collect(self.child, live, &self.scope_with(live), now)
    }

    /// What the body is rendered in.
    pub fn body_scope(&self, live: Option<&Object>, values: &Values) -> Scope {
        self.scope_with(live)
            .with("generated", from_json(values.for_templates()))
    }

    pub fn render(&self, live: Option<&Object>, values: &Values, faults: &mut Faults) -> Result<Desired, Error> {
        for value in values.iter() {
            faults.notice_text(&value.text);
        }
        let scope = self.body_scope(live, values);
        let mut body = match self.child.body {
            Some(piece) => scope.json(piece)?.unwrap_or(Json::Null),
            None => json!({}),
        };
        let Target { kind, key, policy, .. } = &self.target;
        let moved = self.shield.filter(|shield| shield.is_moved).zip(live);
        if let Some((_, live)) = moved {
            desire::leave_generated_keys(&mut body, live);
        }
        let recipient = Recipient {
            live,
            is_pod: kind.is("", "Pod"),
            is_never_updated: policy.update == Update::Never,
            has_owner: self.has_owner,
        };
        self.tracking.disinherit(&mut body, &recipient);
        let desired = Desired::new(policy, kind, key, body, values.as_slice());
        let mut desired = desired.map_err(|fault| self.locate(fault, &scope))?;
        if let Some(live) = live.filter(|_| policy.generates || self.shield.is_some()) {
            desired.keep_former_values(live);
        }
        if let Some((shield, live)) = moved
            && shield.generating_children.contains(&self.child.id)
        {
            desired.keep_unmarked_values(live);
        }
        if kind.is_secret() {
            faults.notice(&Object::new(desired.body.clone()));
        }
        Ok(desired)
    }

    fn locate(&self, fault: Fault, scope: &Scope) -> Diagnostic {
        let path: Vec<String> = fault.path.iter().map(|step| (*step).to_owned()).collect();
        match self.child.body {
            Some(piece) => scope.locate(piece, &path).error(fault.message),
            None => Diagnostic::new(fault.message),
        }
    }

    pub fn readiness(&self, live: &Object, resource: &Resource, faults: &mut Faults) -> Verdict {
        // A rule's own tests may not ask which spec a status is about.
        if self.shield.is_some_and(|shield| shield.is_moved) && ready::has_stale_status(live) {
            return Verdict::new(State::Pending, "its controller has yet to see the change");
        }
        if let Some(test) = self.child.failed {
            match self.scope_with(Some(live)).is_true(test) {
                Ok(true) => return Verdict::new(State::Failed, "its `failed` test is true"),
                Ok(false) => {}
                Err(error) => return faults.verdict(error),
            }
        }
        let Some(test) = self.child.ready else {
            let mut verdict = ready::by_kind(live, resource, &self.child.policy);
            verdict.message = faults.clean(&verdict.message);
            // A rule that says what failure is has the last word on it.
            verdict.is_stalled &= self.child.failed.is_none();
            return verdict;
        };
        match self.scope_with(Some(live)).is_true(test) {
            Ok(true) => Verdict::new(State::Ready, ""),
            Ok(false) => Verdict::new(State::Pending, "its `ready` test is not true yet"),
            Err(error) => faults.verdict(error),
        }
    }
}
