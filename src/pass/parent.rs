//! The last steps of a pass: `patches`, status and `deleteWhen`.

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{Halt, Pass, Problem, children::show};
use crate::{
    cluster::Change,
    object::{Object, json, json::fingerprint},
    plan::{
        decide, desire,
        status::{Condition, Field, Wanted},
    },
    rule::Patch,
    template::Error,
};

impl Pass<'_> {
    fn patch_targets(&self, patch: &Patch) -> Vec<Object> {
        patch
            .input
            .map_or_else(|| vec![self.parent.clone()], |at| self.input_objects.get(&at).cloned().unwrap_or_default())
    }

    /// The merge patch for `live`, if it would change something.
    fn render_patch(&self, patch: &Patch, live: &Object) -> Result<Option<Json>, Error> {
        let scope = self.scope.with("live", show(Some(live))).with("item", show(Some(live)));
        if !patch.when.map_or(Ok(true), |when| scope.is_true(when))? {
            return Ok(None);
        }
        match patch.merge.json(&scope)? {
            Some(merge) if !merge.is_object() => Err(patch.merge.place.error("a patch must be a map").into()),
            merge => Ok(merge.filter(|merge| would_change(live, merge))),
        }
    }

    /// Evaluates what would be written after the children, only to report its errors.
    pub(super) fn check_parent_templates(&mut self) {
        let patches = self
            .rule
            .patches
            .iter()
            .flat_map(|patch| self.patch_targets(patch).into_iter().map(move |live| (patch, live)));
        let mut errors: Vec<Error> =
            patches.filter_map(|(patch, live)| self.render_patch(patch, &live).err()).collect();
        let (wanted, status_errors) = crate::eval::status::evaluate(self.rule, &self.scope);
        let given = |(name, field)| if let Field::Set(value) = field { Some((name, value)) } else { None };
        self.report.status = wanted.fields.into_iter().filter_map(given).collect();
        errors.extend(status_errors);
        errors.extend(self.rule.delete_when.and_then(|when| self.scope.is_true(when).err()));
        errors.into_iter().for_each(|error| self.note(error.into(), "Invalid"));
    }

    pub(super) async fn patch_all(&mut self) -> Result<(), Halt> {
        for patch in &self.rule.patches {
            if let Some(Err(error)) = patch.input.and_then(|at| self.inputs.get(&self.rule.inputs[at].id)) {
                self.note(error.clone().into(), "PatchFailed");
            }
            for live in self.patch_targets(patch) {
                match self.patch(patch, &live).await {
                    Ok(()) => {}
                    Err(Halt::Stale) if patch.input.is_none() => return Err(Halt::Stale),
                    Err(Halt::Refused(mut error)) => {
                        let cause = if live.kind().is_secret() { error.without_data() } else { error.message };
                        error.message = format!("the patch `{}` of {}: {cause}", patch.id, live.key());
                        self.note(error.into(), "PatchFailed");
                    }
                    Err(halt) => self.note(halt, "PatchFailed"),
                }
            }
        }
        Ok(())
    }

    async fn patch(&mut self, patch: &Patch, live: &Object) -> Result<(), Halt> {
        let Some(merge) = self.render_patch(patch, live)? else { return Ok(()) };
        let (target, content) = (fingerprint(&(&patch.id, live.key())), fingerprint(&merge));
        if self.memory.is_futile(target, fingerprint(&(content, live.version_id())))
            || self.is_paused(target, content, &live.key().to_string())
        {
            return Ok(());
        }
        let mut body = merge.clone();
        json::merge_patch(json::slot(&mut body, &["metadata"]), &decide::guard(live)["metadata"]);
        let manager = crate::object::marks::rule_manager(&self.rule.name);
        let reply = self.send_as(&manager, &live.kind(), &live.key(), Change::Merge(body)).await?.ok_or(Halt::Stale)?;
        self.memory.wrote(target, content, self.now);
        self.memory
            .set_futile(target, would_change(&reply, &merge).then(|| fingerprint(&(content, reply.version_id()))));
        self.report.again = true;
        // The children were rendered from the parent as it was, so a status for the new one must wait for the next pass.
        if patch.input.is_none() && reply.generation() != live.generation() {
            return Err(Halt::Stale);
        }
        if patch.input.is_none() {
            self.set_parent(reply);
        }
        Ok(())
    }

    fn is_paused(&mut self, target: u64, content: u64, what: &str) -> bool {
        let Some(until) = self.memory.paused_until(target, content, self.now) else { return false };
        self.wake_at(until);
        self.report.problems.push(Problem {
            reason: "Fight",
            child: None,
            message: format!("{what} keeps being changed; repairs are slowed"),
        });
        true
    }

    /// What a kind with a short schema gets unless its rule gives a `Ready` of its own.
    fn automatic_ready(&self) -> Condition {
        let turns = self.rule.children.iter().zip(&self.turns);
        let mut unready =
            turns.filter_map(|(child, turn)| Some((child, turn.worst().filter(|worst| !worst.state.is_done())?)));
        let (status, reason, message) = match (&self.problem, unready.next()) {
            (Some(problem), _) => ("False", problem.reason, problem.to_string()),
            (None, Some((child, worst))) => {
                let reason = if self.parent.is_terminating() { "Deleting" } else { "Progressing" };
                ("False", reason, format!("waiting for {}: {}", child.id, worst.message))
            }
            (None, None) if self.parent.is_terminating() => ("False", "Deleting", String::new()),
            (None, None) => ("True", "Ready", String::new()),
        };
        Condition { kind: "Ready".to_owned(), status, reason: reason.to_owned(), message }
    }

    fn wanted_status(&mut self) -> Wanted {
        let (mut wanted, errors) = crate::eval::status::evaluate(self.rule, &self.scope);
        errors.into_iter().for_each(|error| self.note(error.into(), "StatusInvalid"));
        if self.rule.crd.is_some() {
            wanted.fields.entry("observedGeneration".to_owned()).or_insert(Field::Set(self.parent.generation().into()));
            if !self.rule.conditions.iter().any(|(kind, _)| kind == "Ready") {
                wanted.conditions.push(self.automatic_ready());
            }
        }
        wanted
    }

    pub(super) async fn write_status(&mut self) -> Result<(), Halt> {
        let (wanted, manager, parent) =
            (self.wanted_status(), crate::object::marks::rule_manager(&self.rule.name), self.parent.clone());
        let (observed, target) = (parent.generation(), fingerprint(&"status"));
        // With a fixed time, so that equal states give equal patches.
        let pending =
            |parent: &Object| wanted.patch(parent, &manager, observed, parent.generation(), Timestamp::UNIX_EPOCH);
        let Some(difference) = pending(&parent) else { return Ok(()) };
        let content = fingerprint(&difference);
        if self.memory.is_futile(target, content) {
            self.report_loss(&difference);
            return Ok(());
        }
        if self.is_paused(target, content, "the status") {
            return Ok(());
        }
        let has_status = self.cluster.resource(&self.rule.parent).await?.has_status;
        let recorded = observed.map(|generation| generation + i64::from(!has_status));
        let patch = wanted.patch(&parent, &manager, observed, recorded, self.now).unwrap_or_default();
        let reply = self.send_status(&manager, patch, has_status).await;
        let lost = reply.as_ref().ok().and_then(pending);
        // A status subresource that came or went shows as a write that is ignored, or not found.
        let is_suspect =
            matches!(&reply, Err(Halt::Refused(error)) if error.code == 404) || (lost.is_some() && !has_status);
        if is_suspect && self.cluster.rediscover(&self.rule.parent).await?.has_status != has_status {
            return Err(Halt::Stale);
        }
        let reply = reply.map_err(|halt| {
            if matches!(&halt, Halt::Refused(error) if error.code == 404) { Halt::Stale } else { halt }
        })?;
        self.memory.wrote(target, content, self.now);
        self.memory.set_futile(target, lost.as_ref().map(fingerprint));
        lost.iter().for_each(|lost| self.report_loss(lost));
        self.set_parent(reply);
        Ok(())
    }

    async fn send_status(&mut self, manager: &str, patch: Json, has_status: bool) -> Result<Object, Halt> {
        let (kind, key, mut body) = (&self.rule.parent, self.parent.key(), decide::guard(&self.parent));
        body["status"] = patch;
        // An object that was created empty has no managed fields, and only an apply starts them. They are how a field
        // that has left the rule is found later.
        if has_status && self.parent.managed_fields().is_empty() && json::is_empty(&self.parent["status"]) {
            let mut whole = desire::identity(kind, &key);
            json::merge_patch(&mut whole, &body);
            match self.send_as(manager, kind, &key, Change::ApplyStatus(whole)).await {
                Err(Halt::Refused(_)) => {}
                reply => return reply?.ok_or(Halt::Stale),
            }
        }
        let change = if has_status { Change::MergeStatus(body) } else { Change::Merge(body) };
        self.send_as(manager, kind, &key, change).await?.ok_or(Halt::Stale)
    }

    fn report_loss(&mut self, lost: &Json) {
        let mut lost = json!({"status": lost});
        json::drop_nulls(&mut lost);
        let given = json::entries(&lost["status"]).filter(|(_, value)| !json::is_empty(value));
        let fields: Vec<String> = given.map(|(name, _)| format!("status.{name}")).collect();
        if !fields.is_empty() {
            let message =
                format!("the API server does not keep all of {}; is it in the CRD's schema?", fields.join(", "));
            self.report.problems.push(Problem { reason: "StatusDropped", child: None, message });
        }
    }

    pub(super) async fn delete_if_due(&mut self) -> Result<(), Halt> {
        let Some(when) = self.rule.delete_when.filter(|_| !self.parent.is_terminating()) else { return Ok(()) };
        if self.scope.is_true(when)? && !self.holds_deletion(self.options.hold_deletions_until) {
            self.delete(&self.parent.clone(), false).await?;
            self.report.again = true;
        }
        Ok(())
    }
}

fn would_change(live: &Object, merge: &Json) -> bool {
    let mut patched = live.to_json();
    json::merge_patch(&mut patched, merge);
    patched != **live
}
