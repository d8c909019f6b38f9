//! `update: recreate`: deletes a child only once the API server has said that it must change and that its successor
//! would be accepted.

use serde_json::Value as Json;

use super::{
    Halt, Pass,
    children::Instance,
    converge::{Outcome, Target},
};
use crate::{
    cluster::{self, ApiError, Change, Write},
    hooks::recreate,
    object::{
        Object,
        marks::{MANAGER, Marks},
    },
    plan::{State, decide},
};

impl Pass<'_> {
    async fn dry_run(&self, target: &Target<'_>, change: Change) -> cluster::Result<Option<Object>> {
        self.cluster
            .write(Write { kind: &target.child.kind, key: &target.key, change, manager: MANAGER, dry_run: true })
            .await
    }

    pub(super) async fn needs_replacing(&self, target: &Target<'_>, body: &Json, live: &Object) -> Result<bool, Halt> {
        let changeable = [target.child.policy.in_place.as_slice(), &target.child.policy.create_only];
        match self.dry_run(target, Change::Apply(body.clone())).await {
            Ok(applied) => Ok(applied.is_some_and(|applied| recreate::differs(live, &applied, &changeable))),
            Err(error) if error.is_stale() => Err(Halt::Stale),
            // It cannot be changed in place. Whether the new one is valid in itself is asked next.
            Err(error) if error.code == 422 => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the successor was refused only because `live` is still there.
    async fn is_only_in_the_way(&self, target: &Target<'_>, live: &Object, refusal: &ApiError) -> bool {
        match refusal.code {
            409 => true,
            422 => {
                !refusal.causes.is_empty()
                    && refusal.causes.iter().all(|cause| recreate::is_held_by(&cause.message, live))
            }
            403 if refusal.message.contains("exceeded quota") => {
                let copied = self.dry_run(target, Change::Post(decide::copy_of(&target.child.policy, live))).await;
                copied.is_err_and(|copy| recreate::would_fit(&refusal.message, &copy.message))
            }
            _ => false,
        }
    }

    pub(super) async fn replace(
        &mut self,
        target: &Target<'_>,
        marks: &Marks,
        live: &Object,
        instance: &mut Instance,
    ) -> Result<Outcome, Halt> {
        if !target.may_create()? {
            return Ok((State::Held, "it has changed, but `createWhen` would let nothing replace it".to_owned()));
        }
        // The successor is rendered as it will be once `live` is gone.
        let successor = self.render(target, None, instance).await?;
        if let Err(error) = self.dry_run(target, Change::Post(decide::new_body(&successor, marks))).await
            && !self.is_only_in_the_way(target, live, &error).await
        {
            return Err(error.into());
        }
        if self.holds_deletion(self.options.hold_deletions_until) {
            return Ok((State::Pending, "to be replaced once the reload is older than the prune delay".to_owned()));
        }
        instance.live = Some(self.delete(live, true).await?);
        Ok((State::Pending, "being replaced".to_owned()))
    }
}
