//! Brings one object of a child to what the rule wants.

use serde_json::json;

use super::{
    Halt, Mode, Pass, Problem,
    children::{Instance, show},
    report::Rendered,
};
use crate::{
    cluster::Change,
    hooks::ownership::{self, Claimant, Standing},
    object::{
        Key, Kind, Object, json,
        json::fingerprint,
        marks::{self, FIELDS, Keep, Marks, Seal},
    },
    plan::{
        State, clash,
        decide::{self, Decision},
        desire::Desired,
        managers,
        policy::{Foreign, Update},
        ready,
    },
    rule::Child,
    template::{Error, Scope},
};

/// A write that is found stale is planned again this often within a pass.
const ATTEMPTS: usize = 4;
pub const SKIPPED: &str = "skipped, as the namespace is terminating";

pub struct Target<'t> {
    pub child: &'t Child,
    pub key: Key,
    pub scope: Scope,
    /// The live object of the child's `owner`.
    pub owner: Option<&'t Object>,
}

impl Target<'_> {
    fn scope_with(&self, live: Option<&Object>) -> Scope {
        self.scope.with("live", show(live))
    }

    pub fn may_create(&self) -> Result<bool, Error> {
        self.child.create_when.map_or(Ok(true), |when| self.scope_with(None).is_true(when))
    }
}

pub type Outcome = (State, String);

impl Pass<'_> {
    pub(super) async fn converge(&mut self, target: &Target<'_>) -> Instance {
        let has_past = !self.sealed.is_empty() || !json::is_empty(&self.parent["status"]);
        let look_first = (self.memory.is_resumed && has_past) || self.memory.had_to_look_up(fingerprint(&target.key));
        let mut instance = Instance::new(Some(target.key.clone()), (State::Pending, String::new()));
        let mut outcome = Err(Halt::Stale);
        for attempt in 0..ATTEMPTS {
            if matches!(outcome, Err(Halt::Stale)) {
                (instance.live, instance.is_ours) = (None, false);
                outcome = self
                    .attempt(target, look_first || attempt > 0 || self.options.mode == Mode::Render, &mut instance)
                    .await;
            }
        }
        (instance.state, instance.message) = match outcome {
            Ok((state, message)) if message.is_empty() => (state, message),
            Ok((state, message)) => (state, self.clean(&message)),
            Err(Halt::Refused(error)) if error.is_namespace_terminating() && target.child.policy.cleanup.is_some() => {
                (State::Held, SKIPPED.to_owned())
            }
            Err(Halt::Refused(error))
                if error.is_about_immutable_field() && target.child.policy.update == Update::Apply =>
            {
                let (state, message) = self.stop(error.into(), target.child.is_sensitive());
                (state, format!("{message} (to replace the object on such a change, set `update: recreate`)"))
            }
            Err(halt) => self.stop(halt, target.child.is_sensitive()),
        };
        instance
    }

    async fn attempt(
        &mut self,
        target: &Target<'_>,
        look_first: bool,
        instance: &mut Instance,
    ) -> Result<Outcome, Halt> {
        let Target { child, key, .. } = target;
        let mut live = self.cluster.labelled(&child.kind, key);
        let was_cached = live.is_some();
        // A create finds out by itself whether the name is free, which saves a GET for each new child.
        if !was_cached && (look_first || !target.may_create()?) {
            self.memory.looks_up(fingerprint(key));
            live = self.cluster.read(&child.kind, key).await?;
        }
        let Some(live) = live else { return self.create(target, instance).await };
        self.redactor.note(&live);
        if let Some(reason) = self.foreign_because(target, &live).await? {
            if was_cached {
                // To be woken when the name comes free.
                self.cluster.read(&child.kind, key).await?.ok_or(Halt::Stale)?;
            }
            return Ok(match child.policy.foreign {
                Foreign::Conflict => (State::Conflict, format!("{key} already exists and {reason}")),
                Foreign::Use => {
                    instance.live = Some(live);
                    (State::Ready, "someone else's, used as it is".to_owned())
                }
            });
        }
        (instance.live, instance.is_ours) = (Some(live.clone()), true);
        match self.options.mode {
            Mode::Render => self.render(target, Some(&live), instance).await.map(|_| (State::Ready, String::new())),
            _ if live.is_terminating() => Ok((State::Pending, "being deleted".to_owned())),
            _ => self.maintain(target, live, instance).await,
        }
    }

    /// Why `live` is not ours to change, if it is not.
    pub(super) async fn foreign_because(&self, target: &Target<'_>, live: &Object) -> Result<Option<String>, Halt> {
        let claimant = Claimant {
            rule: &self.rule.name,
            parent_uid: self.parent.uid(),
            owner_uid: target.owner.map(Object::uid),
            remembers_it: self.memory.owned(live.uid()),
            known_rules: &self.options.known_rules,
        };
        let standing = ownership::judge(live, &claimant);
        let adopts = || {
            target
                .child
                .adopt
                .filter(|_| self.may_adopt)
                .map_or(Ok(false), |adopt| target.scope_with(Some(live)).is_true(adopt))
        };
        Ok(match standing {
            _ if self.options.mode == Mode::Render => None,
            Standing::Ours => None,
            Standing::Foreign(reason) => Some(reason),
            Standing::Unclaimed => (!adopts()?).then(|| "is not ours".to_owned()),
            Standing::Sealed(seal) => match adopts()? && self.is_gone(&seal).await? {
                true => None,
                false if seal.parent == self.parent.key() => Some(format!("was made for an earlier {}", seal.parent)),
                false => Some(format!("belongs to {}", seal.parent)),
            },
        })
    }

    /// Whether the parent in another's seal is gone. One of another kind is taken to be there.
    async fn is_gone(&self, seal: &Seal) -> Result<bool, Halt> {
        let kind: &Kind = &self.rule.parent;
        let is_absent = |parent: Option<Object>| parent.is_none_or(|parent| parent.uid() != seal.parent_uid);
        Ok(seal.parent.is_of(kind)
            && is_absent(self.cluster.read(kind, &seal.parent).await?)
            && is_absent(self.cluster.fetch(kind, &seal.parent).await?))
    }

    fn marks(&self, target: &Target<'_>) -> Result<Marks, Error> {
        let Target { child, key, .. } = target;
        let reaches = |owner: &&Object| owner.namespace().is_empty() || owner.namespace() == key.namespace;
        if target.owner.is_some_and(|owner| !reaches(&owner)) {
            let place = self.rule.document.key_place(&["children", &child.id, "owner"]);
            return Err(place.error("an owner must be in the same namespace, or cluster-scoped").into());
        }
        // A clean-up must outlast a foreground deletion of its parent, so it is swept up afterwards instead.
        let outlives_parent = child.policy.keep == Some(Keep::Always) || child.policy.cleanup.is_some();
        let owner = target.owner.or(Some(&self.parent).filter(|parent| reaches(parent) && !outlives_parent));
        let seal = Seal {
            rule: self.rule.name.to_string(),
            id: child.id.clone(),
            parent: self.parent.key(),
            parent_uid: self.parent.uid().to_owned(),
            object: key.clone(),
            owner_uid: owner.map(|owner| owner.uid().to_owned()),
            keep: child.policy.keep,
        };
        Ok(Marks { seal, owner_reference: owner.map(marks::reference_to) })
    }

    pub(super) async fn render(
        &mut self,
        target: &Target<'_>,
        live: Option<&Object>,
        instance: &mut Instance,
    ) -> Result<Desired, Halt> {
        let (child, scope, now) = (target.child, target.scope_with(live), self.now);
        let (mut values, orders) = crate::eval::generate::collect(child, live, &scope, now)?;
        self.generate(orders, &mut values).await?;
        values.iter().for_each(|value| self.redactor.note_text(&value.text));
        values.renew_at.into_iter().for_each(|time| self.wake_at(time));
        let desired = crate::eval::body::render(child, &target.key, &scope, &values)?;
        if child.kind.is_secret() {
            self.redactor.note(&Object::new(desired.body.clone()));
        }
        if self.options.mode == Mode::Render {
            let scope = scope.with("generated", crate::template::from_json(values.for_templates()));
            instance.rendered = Some(Rendered { body: desired.with_generated(), scope });
        }
        Ok(desired)
    }

    async fn create(&mut self, target: &Target<'_>, instance: &mut Instance) -> Result<Outcome, Halt> {
        let Target { child, key, .. } = target;
        if !target.may_create()? {
            return Ok((State::Held, String::new()));
        }
        let (marks, desired) = (self.marks(target)?, self.render(target, None, instance).await?);
        let content = fingerprint(&desired.hash);
        if let Some(outcome) = self.pause_fight(target, content, "keeps being deleted") {
            return Ok(outcome);
        }
        let live = self
            .send(&child.kind, key, Change::Create(decide::new_body(&desired, &marks)))
            .await?
            .ok_or(Halt::Stale)?;
        self.memory.wrote(fingerprint(key), content, self.now);
        self.written(target, live, instance).await
    }

    async fn maintain(
        &mut self,
        target: &Target<'_>,
        mut live: Object,
        instance: &mut Instance,
    ) -> Result<Outcome, Halt> {
        let (child, marks, id) = (target.child, self.marks(target)?, fingerprint(&target.key));
        let is_frozen = child.policy.update == Update::Never && child.policy.in_place.is_empty();
        let desired = match is_frozen {
            // To mark it needs no render, but to take over its fields does.
            true if Seal::of(&live).is_none() && child.generate.is_empty() => {
                self.render(target, Some(&live), instance).await.ok()
            }
            true => None,
            false => Some(self.render(target, Some(&live), instance).await?),
        };
        let desired = desired.as_ref();
        let decision = decide::decide(&child.policy, desired, &marks, &live);
        if decision == Decision::Settled
            || (decision == Decision::Repair && self.memory.is_futile(id, ownership_state(desired, &live)))
        {
            return self.readiness(target, &live).await;
        }
        if Seal::of(&live).is_some_and(|seal| !seal.still_binds(&live)) {
            self.confirm_parent().await?;
        }
        // Marks and generated values can be fought over too, so the content is the render whatever the decision.
        let content = fingerprint(&desired.map_or("", |desired| &desired.hash));
        let rival = managers::last_other_writer(&live).map_or_else(String::new, |manager| format!(" by {manager}"));
        if let Some(outcome) = self.pause_fight(target, content, &format!("keeps being changed{rival}")) {
            return Ok(outcome);
        }
        let whole = child.policy.update == Update::Apply || decision == Decision::Suspect;
        let mut body = decide::update_body(&child.policy, desired, &marks, &live, whole);
        if !managers::drops_nothing_posted(&live, &body) {
            live = self.take_fields(desired, &marks, live).await?;
            body = decide::update_body(&child.policy, desired, &marks, &live, whole);
        }
        if decision == Decision::Suspect && self.needs_replacing(target, &body, &live).await? {
            return self.replace(target, &marks, &live, instance).await;
        }
        let patch = decide::patch_around_repeats(&child.policy, desired, &marks, &live);
        let mut applied = self.update(&live, patch.map_or_else(|| Change::Apply(body.clone()), Change::Merge)).await;
        if let Err(Halt::Refused(error)) = &applied
            && let Some(patch) = decide::clear_siblings(error.forbidden_fields(), &body, &live)
                .filter(|_| child.policy.update == Update::Apply)
                .or_else(|| clash::restore_items(error.duplicate_fields(), &body, &live))
            && let Ok(cleared) = self.update(&live, Change::JsonPatch(patch)).await
        {
            live = self.take_fields(desired, &marks, cleared).await?;
            body = decide::update_body(&child.policy, desired, &marks, &live, whole);
            applied = self.update(&live, Change::Apply(body)).await;
        }
        let live = applied?;
        self.memory.wrote(id, content, self.now);
        // The reply is taken as settled, so that a case which `decide` misjudges cannot loop.
        let is_misjudged = decide::decide(&child.policy, desired, &marks, &live) == Decision::Repair;
        self.memory.set_futile(id, is_misjudged.then(|| ownership_state(desired, &live)));
        self.written(target, live, instance).await
    }

    /// A child may lose its owner to `--cascade=orphan` before the parent's watch tells of the deletion. To give it
    /// that owner back would have it collected.
    async fn confirm_parent(&self) -> Result<(), Halt> {
        let current = self.cluster.fetch(&self.rule.parent, &self.parent.key()).await?;
        let is_same = |current: &Object| {
            current.uid() == self.parent.uid() && current.is_terminating() == self.parent.is_terminating()
        };
        current.filter(is_same).map(drop).ok_or(Halt::Stale)
    }

    async fn take_fields(&mut self, desired: Option<&Desired>, marks: &Marks, live: Object) -> Result<Object, Halt> {
        let former = Seal::of(&live).and_then(|seal| seal.owner_uid);
        let owners = marks.seal.owner_uid.iter().chain(&former).chain([&marks.seal.parent_uid]);
        let owners: Vec<&str> = owners.map(String::as_str).collect();
        let render = desired.map_or_else(|| json!({}), Desired::with_generated);
        let Some(entries) = managers::transfer(&live, &render, &owners) else { return Ok(live) };
        let mut patch = decide::guard(&live);
        patch["metadata"]["managedFields"] = entries;
        if live.annotation(FIELDS).is_some() {
            patch["metadata"]["annotations"] = json!({FIELDS: null});
        }
        self.update(&live, Change::Merge(patch)).await
    }

    async fn written(&mut self, target: &Target<'_>, live: Object, instance: &mut Instance) -> Result<Outcome, Halt> {
        (instance.live, instance.is_ours) = (Some(live.clone()), true);
        self.readiness(target, &live).await
    }

    fn pause_fight(&mut self, target: &Target<'_>, content: u64, what: &str) -> Option<Outcome> {
        let until = self.memory.paused_until(fingerprint(&target.key), content, self.now)?;
        self.wake_at(until);
        let message = format!("{} {what}; repairs are slowed", target.key);
        self.report.problems.push(Problem {
            reason: "Fight",
            child: Some(target.child.id.clone()),
            message: message.clone(),
        });
        Some((State::Pending, message))
    }

    pub(super) async fn readiness(&self, target: &Target<'_>, live: &Object) -> Result<Outcome, Halt> {
        match target.child.ready {
            Some(test) if target.scope_with(Some(live)).is_true(test)? => Ok((State::Ready, String::new())),
            Some(_) => Ok((State::Pending, "its `ready` test is not true yet".to_owned())),
            None => Ok(ready::by_kind(live, &self.cluster.resource(&target.child.kind).await?)),
        }
    }
}

/// Changes with the object, the render and the fields that we own.
fn ownership_state(desired: Option<&Desired>, live: &Object) -> u64 {
    fingerprint(&(live.uid(), desired.map(|desired| &desired.hash), managers::our_set(live)))
}
