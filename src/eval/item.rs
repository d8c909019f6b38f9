//! What a rule says of one object of a child.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{
    Eval, Faults,
    generate::{self, Order, Values},
    origin::{Given, Origin, Writing},
    view,
};
use crate::{
    diagnostic::Diagnostic,
    helm::Hook,
    object::{
        Key, Kind, Object, Resource, json,
        marks::{self, Keep, Marks, ONCE, Seal},
    },
    plan::{
        State,
        desire::{self, Desired, Fault},
        outcome::{Outcome, Target, Verdict},
        policy::Update,
        ready,
        rollout::Shield,
        runs,
        tracking::{Recipient, Tracking},
    },
    rule::{Child, Rule},
    template::{Error, Scope, from_json},
};

pub struct Item<'r> {
    pub target: Target<'r>,
    pub child: &'r Child,
    /// The token of its run, if it is made only once.
    pub once: Option<String>,
    /// That run is on record, so no object is made or replaced for it.
    pub has_run: bool,
    /// It is a hook of a release that was taken over from Helm.
    pub takes_helms_hooks: bool,
    /// Its body, if it is one of a set.
    given: Option<Given>,
    rule: &'r Rule,
    shield: Option<&'r Shield>,
    tracking: Arc<Tracking>,
    has_owner: bool,
    /// With its `item`, if the child has `each`.
    scope: Scope,
}

/// The labels and annotations of `childDefaults`, as they stand in `metadata`.
pub(super) fn default_metadata(rule: &Rule, scope: &Scope) -> Result<Json, Error> {
    let mut metadata = json!({});
    for (field, value) in &rule.default_metadata {
        match value.json(scope)? {
            None | Some(Json::Null) => {}
            Some(map) if map.is_object() => metadata[field] = map,
            Some(_) => return Err(value.place.error(format!("`{field}` must be a map")).into()),
        }
    }
    Ok(metadata)
}

impl<'r> Item<'r> {
    pub(super) fn new(
        eval: &Eval<'r>,
        child: &'r Child,
        kind: &'r Kind,
        key: Key,
        scope: Scope,
    ) -> Result<Self, Error> {
        let mut item = Self::at(eval, child, kind, key, scope);
        if let Some(once) = &child.once {
            let run = json!([eval.parent.key(), item.target.key, once.json(&item.scope)?]);
            item.once = Some(runs::token(&run));
        }
        Ok(item)
    }

    /// For an object that is only looked at.
    pub(super) fn at(eval: &Eval<'r>, child: &'r Child, kind: &'r Kind, key: Key, scope: Scope) -> Self {
        let is_parents = !child.policy.outlives_parent() && marks::can_own(&eval.parent, &key);
        let target = Target {
            child: &child.id,
            kind,
            key,
            policy: Cow::Borrowed(&child.policy),
        };
        Self {
            target,
            child,
            once: None,
            has_run: false,
            takes_helms_hooks: false,
            given: None,
            rule: eval.rule,
            shield: eval.shield,
            tracking: eval.tracking.clone(),
            has_owner: child.owner.is_some() || is_parents,
            scope,
        }
    }

    pub(super) fn with_body(mut self, given: Given) -> Self {
        self.target.policy = self.child.policy_of(self.target.kind, &given.object);
        self.has_owner &= self.target.policy.keep != Some(Keep::Always);
        self.given = Some(given);
        self
    }

    /// For a `when` that reads `live`.
    pub(super) fn is_wanted(&self, live: Option<&Object>) -> Result<bool, Error> {
        self.child
            .when
            .map_or(Ok(true), |when| self.scope_with(live).is_true(when))
    }

    fn is_hook(&self, object: &Object) -> bool {
        self.child.chart().is_some() && Hook::of(object).is_some()
    }

    /// Whether `live` was made for another run, and must make way. So must what Helm's own run of a hook has left.
    pub fn is_of_earlier_run(&self, live: &Object) -> bool {
        match (&self.once, live.annotation(ONCE)) {
            (None, _) => false,
            _ if self.has_run => false,
            (Some(token), Some(marked)) => token != marked,
            (Some(_), None) => self.is_hook(live),
        }
    }

    fn scope_with(&self, live: Option<&Object>) -> Scope {
        self.scope.with("live", view::show(self.rule, self.scope.trace(), live))
    }

    pub fn may_create(&self) -> Result<bool, Error> {
        if self.has_run {
            return Ok(false);
        }
        self.child
            .create_when
            .map_or(Ok(true), |when| self.scope_with(None).is_true(when))
    }

    pub fn adopts(&self, live: &Object) -> Result<bool, Error> {
        // Helm does not note on a hook's object which release it belongs to, so `adopt` could not tell.
        if self.takes_helms_hooks && self.is_hook(live) {
            return Ok(true);
        }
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
        if policy.keep == Some(Keep::Always) {
            owner = None;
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
        let mut body = self.body(&scope)?;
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
        if let Some(live) = live
            && (policy.generates || policy.keep.is_some() || self.shield.is_some())
        {
            desired.keep_former_values(live);
        }
        if let Some((shield, live)) = moved
            && shield.generating_children.contains(&self.child.id)
        {
            desired.keep_unmarked_values(live);
        }
        if let Some(token) = &self.once {
            *json::slot(&mut desired.body, &["metadata", "annotations", ONCE]) = token.as_str().into();
        }
        if kind.is_secret() {
            faults.notice(&Object::new(desired.body.clone()));
        }
        Ok(desired)
    }

    fn body(&self, scope: &Scope) -> Result<Json, Error> {
        let mut body = match (&self.given, self.child.body) {
            (Some(given), _) => {
                let mut body = given.object.to_json();
                // The fence has looked at it, and charts also give one to kinds that have none.
                json::remove(&mut body, &["metadata", "namespace"]);
                body
            }
            (None, Some(piece)) => scope.json(piece)?.unwrap_or(Json::Null),
            (None, None) => json!({}),
        };
        desire::add_default_metadata(&mut body, &default_metadata(self.rule, scope)?);
        Ok(body)
    }

    fn locate(&self, fault: Fault, scope: &Scope) -> Diagnostic {
        let path: Vec<String> = fault.path.iter().map(|step| (*step).to_owned()).collect();
        match (&self.given, self.child.body) {
            (Some(given), _) => given.error(self.rule, self.child, scope, &fault.path, &fault.message),
            (None, Some(piece)) => scope.locate(piece, &path).error(fault.message),
            (None, None) => Diagnostic::new(fault.message),
        }
    }

    /// Where its body is written, to find the line behind a field.
    pub fn writing(&self, scope: Scope) -> Option<Writing> {
        let origin = self.given.as_ref().map(|given| &given.origin);
        Some(match origin {
            None => Writing::Template(scope, self.child.body?),
            Some(Origin::Document(template, position)) => Writing::Document(scope, *template, *position),
            Some(Origin::Chart(_)) => Writing::Chart(self.rule.document.place(&["children", &self.child.id, "chart"])),
        })
    }

    pub fn readiness(&self, live: &Object, resource: &Resource, faults: &mut Faults) -> Verdict {
        // A rule's own tests may not ask which spec a status is about.
        if self.shield.is_some_and(|shield| shield.is_moved) && ready::has_stale_status(live) {
            return Verdict::new(State::Pending, "its controller has yet to see the change");
        }
        // The child's tests are about what the chart runs for good.
        if self.is_hook(live) {
            return ready::of_run(live).map_or(Verdict::new(State::Ready, ""), |verdict| cleaned(verdict, faults));
        }
        if let Some(test) = self.child.failed {
            match self.scope_with(Some(live)).is_true(test) {
                Ok(true) => return Verdict::new(State::Failed, "its `failed` test is true"),
                Ok(false) => {}
                Err(error) => return faults.verdict(error),
            }
        }
        let Some(test) = self.child.ready else {
            let of_run = self.child.once.as_ref().and_then(|_| ready::of_run(live));
            let verdict = of_run.unwrap_or_else(|| ready::by_kind(live, resource, &self.child.policy));
            let mut verdict = cleaned(verdict, faults);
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

fn cleaned(verdict: Verdict, faults: &Faults) -> Verdict {
    Verdict {
        message: faults.clean(&verdict.message),
        ..verdict
    }
}
