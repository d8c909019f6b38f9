//! What a rule says once its children have had their turns: `patches`, status and `deleteWhen`.

use serde_json::Value as Json;

use super::{Eval, status, view};
use crate::{
    object::{Object, marks::PAUSED},
    plan::{
        problem::Reason,
        status::{Condition, Field, Wanted},
    },
    rule::Patch,
    schema,
    template::Error,
};

impl Eval<'_> {
    /// A runaway child must not keep its parent from saying so.
    pub fn refill_budget(&self) {
        self.scope.refill_budget();
    }

    /// The merge patch for `live`, unless the patch's `when` is false.
    pub fn patch(&self, patch: &Patch, live: &Object) -> Result<Option<Json>, Error> {
        let shown = view::show(self.rule, self.scope.trace(), Some(live));
        let scope = self.scope.with("live", shown.clone()).with("item", shown);
        if !patch.when.map_or(Ok(true), |when| scope.is_true(when))? {
            return Ok(None);
        }
        match patch.merge.json(&scope)? {
            Some(merge) if !merge.is_object() => Err(patch.merge.place.error("a patch must be a map").into()),
            merge => Ok(merge),
        }
    }

    /// What the rule itself writes. A field or condition that errs is reported, and left as it is.
    pub fn given_status(&mut self) -> Wanted {
        let (wanted, errors) = status::evaluate(self.rule, &self.scope);
        for error in errors {
            self.faults.report_error(Reason::StatusInvalid, error);
        }
        wanted
    }

    /// The same, with what a short schema or `Ready: auto` adds.
    pub fn status(&mut self) -> Wanted {
        let mut wanted = self.given_status();
        if self.adds_observed_generation() {
            wanted
                .fields
                .entry("observedGeneration".to_owned())
                .or_insert(Field::Set(self.parent.generation().into()));
        }
        if self.rule.has_automatic_ready {
            wanted.conditions.push(self.automatic_ready());
        }
        wanted
    }

    /// All that is written to a paused parent.
    pub fn paused_status(&self) -> Wanted {
        let mut wanted = Wanted::default();
        // `when` is not evaluated, so only an earlier condition shows that such a parent is this rule's.
        let is_ours = self.rule.when.is_none() || self.parent.condition("Ready").is_some();
        if self.rule.has_automatic_ready && is_ours {
            wanted.conditions.push(Condition {
                kind: "Ready".to_owned(),
                status: "Unknown",
                reason: "Paused".to_owned(),
                message: format!("it is paused by its annotation {PAUSED}"),
            });
        }
        wanted
    }

    /// A hand-written CRD may have no room for the field.
    fn adds_observed_generation(&self) -> bool {
        let rule = self.rule;
        let has_room = |schema| schema::check_path(schema, &["status", "observedGeneration"]).is_ok();
        rule.crd.is_some() || (rule.has_automatic_ready && rule.schemas.get(&rule.parent).is_none_or(has_room))
    }

    fn automatic_ready(&self) -> Condition {
        let ready = |status, reason: &str, message| Condition {
            kind: "Ready".to_owned(),
            status,
            reason: reason.to_owned(),
            message,
        };
        if let Some(problem) = self.faults.shown_problem() {
            return ready("False", &problem.reason.to_string(), problem.to_string());
        }
        if let Some(stall) = self.faults.problems.first() {
            return ready("False", &Reason::Failed.to_string(), stall.to_string());
        }
        let mut worst = self
            .outcomes()
            .iter()
            .filter_map(|outcome| Some((outcome.id, outcome.worst()?)));
        let awaited = worst.find(|(_, instance)| !instance.state().is_done());
        let awaited = awaited.map(|(id, instance)| format!("waiting for {id}: {}", instance.verdict.message));
        match awaited {
            _ if self.parent.is_terminating() => ready("False", "Deleting", awaited.unwrap_or_default()),
            Some(awaited) => ready("False", "Progressing", awaited),
            None => ready("True", "Ready", String::new()),
        }
    }

    pub fn is_due_for_deletion(&self) -> Result<bool, Error> {
        self.rule.delete_when.map_or(Ok(false), |when| self.scope.is_true(when))
    }
}
