//! Takes the actions of a step, as a user or another controller would.

use serde_json::{Value as Json, json};

use super::{
    Fault, LoadedStep, Rules, Run,
    format::{entries, items},
    ready,
    reference::Reference,
    store::MANAGER,
    upgrade,
};
use crate::{
    cluster::{ApiError, Change, Cluster, Write},
    diagnostic::Place,
    object::{Key, Kind, Object, duration, json},
    plan::deletion::{Deletion, Propagation},
    yaml::Document,
};

/// Why a step's writes stopped short.
enum Halt {
    Refused(Place, Key, ApiError),
    RulesRefused(Place, String),
    Mistake(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Mistake(fault)
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Mistake(fault) => fault,
            Halt::RulesRefused(place, cause) => place.error(cause).into(),
            Halt::Refused(place, key, error) => {
                let cause = if key.kind == "Secret" {
                    error.without_data()
                } else {
                    error.message
                };
                place.error(format!("cannot write {key}: {cause}")).into()
            }
        }
    }
}

impl Run<'_> {
    pub(super) async fn install(&self) -> Result<(), Fault> {
        self.provide_namespace("default").await?;
        Ok(self.apply_all(&self.scenario.rules.installed).await?)
    }

    pub(super) async fn act(&mut self, step: &LoadedStep) -> Result<(), Fault> {
        match (self.send_all(step).await, &step.written.refused) {
            (Ok(()), None) => {}
            (Ok(()), Some(_)) => return Err(self.place(&["refused"]).error("nothing was refused").into()),
            (Err(Halt::Refused(_, _, error)), Some(text)) if error.message.contains(text) => {}
            // The last good version keeps running.
            (Err(Halt::RulesRefused(_, cause)), Some(text)) if cause.contains(text) => return Ok(()),
            (Err(halt), _) => return Err(halt.into()),
        }
        for (url, body) in entries(&step.written.reply) {
            self.stage.set_reply(url, body.clone());
        }
        for (kind, is_served) in entries(&step.written.served) {
            self.stage.set_served(kind, *is_served);
        }
        if let Some(text) = &step.written.advance {
            let moved = duration::parse(text).and_then(|duration| self.stage.advance(duration));
            moved.map_err(|cause| self.place(&["advance"]).error(cause))?;
        }
        if let Some(rules) = &step.restarted {
            let started = self.operator.start(&rules.loader, &rules.directory);
            started.map_err(|cause| self.place(&["restart"]).error(cause.to_string()))?;
        }
        Ok(())
    }

    /// Puts in place all that `rules` need before they run.
    async fn deploy(&self, rules: &Rules) -> Result<(), Halt> {
        let place = self.place(&["useRules"]);
        let halt = |error: upgrade::Error| match error {
            upgrade::Error::Refused { .. } => Halt::RulesRefused(place.clone(), error.to_string()),
            _ => Halt::Mistake(place.error(error.to_string()).into()),
        };
        if let Some(plane) = self.plane {
            plane.upgrade(&rules.directory).await.map_err(halt)?;
        }
        self.stage.follow_crds(&rules.directory).await.map_err(halt)?;
        self.apply_all(&rules.installed).await
    }

    async fn send_all(
        &self,
        LoadedStep {
            written: step,
            objects,
            restarted,
        }: &LoadedStep,
    ) -> Result<(), Halt> {
        if step.use_rules.is_some()
            && let Some(rules) = restarted
        {
            self.deploy(rules).await?;
        }
        self.apply_all(objects).await?;
        for (object, patch) in entries(&step.patch) {
            self.patch("patch", object, Change::Merge(patch.clone().into())).await?;
        }
        for object in items(&step.make_ready) {
            let live = self.find("makeReady", object)?;
            let change = self.status_change(&live, ready::status(&live, self.stage.now())).await;
            self.send(self.place(&["makeReady"]), &live.kind(), &live.key(), change)
                .await?;
        }
        for (object, status) in entries(&step.status) {
            let change = self
                .status_change(&self.find("status", object)?, status.clone().into())
                .await;
            self.patch("status", object, change).await?;
        }
        for object in items(&step.delete) {
            let live = self.find("delete", object)?;
            let change = Change::Delete(Deletion::scripted(&live, Propagation::Background));
            self.send(self.place(&["delete"]), &live.kind(), &live.key(), change)
                .await?;
        }
        Ok(())
    }

    async fn status_change(&self, live: &Object, status: Json) -> Change {
        let patch = json!({"status": status});
        let has_subresource = self
            .stage
            .resource(&live.kind())
            .await
            .is_ok_and(|resource| resource.has_status);
        if has_subresource {
            Change::MergeStatus(patch)
        } else {
            Change::Merge(patch)
        }
    }

    /// The API server drops a misspelt field from a patch in silence, after which `writes: none` would prove nothing.
    async fn patch(&self, field: &str, object: &Reference, change: Change) -> Result<(), Halt> {
        let live = self.find(field, object)?;
        let place = self.place(&[field, object.as_str()]);
        let patched = self.send(place.clone(), &live.kind(), &live.key(), change).await?;
        let is_gone = || self.stage.objects().iter().all(|other| other.uid() != live.uid());
        if patched.is_some_and(|patched| patched.resource_version() == live.resource_version()) && !is_gone() {
            let error = place.error(format!("this changes nothing in {object}"));
            return Err(Fault::from(error.help("it has these values already, or its kind has no such fields")).into());
        }
        Ok(())
    }

    async fn apply_all(&self, documents: &[Document]) -> Result<(), Halt> {
        for document in documents {
            let object = Object::new(document.value.clone());
            let place = document.place(&["kind"]);
            let kind = object.kind();
            let refused = |error| Halt::Refused(place.clone(), object.key(), error);
            let mut namespace = None;
            if self.stage.resource(&kind).await.map_err(refused)?.namespaced {
                let name = if object.namespace().is_empty() {
                    "default"
                } else {
                    object.namespace()
                };
                self.provide_namespace(name).await.map_err(refused)?;
                namespace = Some(name);
            }
            let mut body = object.to_json();
            json::merge_patch(&mut body, &json!({"metadata": {"namespace": namespace}}));
            let key = kind.key(namespace.unwrap_or_default(), object.name());
            self.send(place, &kind, &key, Change::Apply(body)).await?;
        }
        Ok(())
    }

    async fn provide_namespace(&self, name: &str) -> Result<(), ApiError> {
        let kind = &Kind::new("v1", "Namespace");
        let key = &kind.key("", name);
        if self.stage.track(kind, key).await?.is_none() {
            let change = Change::Post(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
            self.stage
                .write(Write {
                    kind,
                    key,
                    change,
                    manager: MANAGER,
                    dry_run: false,
                })
                .await?;
        }
        Ok(())
    }

    async fn send(&self, place: Place, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, Halt> {
        let reply = self
            .stage
            .write(Write {
                kind,
                key,
                change,
                manager: MANAGER,
                dry_run: false,
            })
            .await;
        reply.map_err(|error| Halt::Refused(place, key.clone(), error))
    }
}
