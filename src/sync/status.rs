//! Writes the parent's status.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::{
    Halt, Writer,
    memory::{Content, Destination},
};
use crate::{
    cluster::Change,
    object::{Object, json, marks},
    plan::{decide, desire, status::Wanted},
};

impl Writer<'_> {
    /// Returns the fields that the API server does not keep. `world` changes with all else that the pass has read.
    pub async fn write_status(&mut self, wanted: &Wanted, world: impl Fn() -> u64) -> Result<Vec<String>, Halt> {
        let manager = marks::rule_manager(self.rule);
        let observed = self.parent.generation();
        // With a fixed time, so that equal states give equal patches.
        let pending =
            |parent: &Object| wanted.patch(parent, &manager, observed, parent.generation(), Timestamp::UNIX_EPOCH);
        let Some(difference) = pending(&self.parent) else {
            return Ok(Vec::new());
        };
        let content = Content::of(&difference);
        if self.memory.is_futile(Destination::status(), content) {
            return Ok(given_fields(difference));
        }
        self.stop_if_undone(Destination::status(), content, "the status")?;
        let world = self.stop_if_looping(world())?;

        let kind = self.parent.kind();
        let has_status = self.cluster.resource(&kind).await?.has_status;
        let recorded = observed.map(|generation| generation + i64::from(!has_status));
        let patch = wanted
            .patch(&self.parent, &manager, observed, recorded, self.now)
            .unwrap_or_default();
        let mut body = decide::guard(&self.parent);
        body["status"] = patch;
        let reply = if has_status {
            self.send_to_subresource(&manager, body).await
        } else {
            self.update(&manager, &self.parent.clone(), Change::Merge(body)).await
        };

        // A status subresource that came or went shows as a write that is ignored, or not found.
        let lost = reply.as_ref().ok().and_then(pending);
        let is_not_found = matches!(&reply, Err(Halt::Refused(error)) if error.code == 404);
        let is_suspect = is_not_found || (lost.is_some() && !has_status);
        let has_moved = is_suspect && self.cluster.rediscover(&kind).await?.has_status != has_status;
        if has_moved || is_not_found {
            return Err(Halt::Stale);
        }
        self.parent = reply?;
        self.memory.wrote(Destination::status(), content, self.now);
        self.memory.wrote_parent(world, self.now);
        self.memory
            .set_futile(Destination::status(), lost.as_ref().map(Content::of));
        Ok(lost.map(given_fields).unwrap_or_default())
    }

    async fn send_to_subresource(&mut self, manager: &str, body: Json) -> Result<Object, Halt> {
        let parent = self.parent.clone();
        // An object that was created empty has no managed fields, and only an apply starts them. They are how a field
        // that has left the rule is found later.
        if parent.managed_fields().is_empty() && json::is_empty(&parent["status"]) {
            let mut whole = desire::identity(&parent.kind(), &parent.key());
            json::merge_patch(&mut whole, &body);
            match self.update(manager, &parent, Change::ApplyStatus(whole)).await {
                Err(Halt::Refused(_)) => {}
                reply => return reply,
            }
        }
        self.update(manager, &parent, Change::MergeStatus(body)).await
    }
}

/// The fields to which a patch of the status gives a value.
fn given_fields(mut patch: Json) -> Vec<String> {
    json::drop_nulls(&mut patch);
    let given = json::entries(&patch).filter(|(_, value)| !json::is_empty(value));
    given.map(|(name, _)| format!("status.{name}")).collect()
}
