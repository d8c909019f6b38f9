//! Gathers the evidence for deleting an object of a living parent, asks [`deletion::decide`], and acts on the answer.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::{Pass, unlisted};
use crate::{
    cluster::Change,
    object::{
        Object, json,
        marks::{Keep, Sealed},
    },
    plan::{
        deletion::{self, Case, Cause, Deletion, Evidence, Kept, Sheltered},
        hidden, policy,
        protect::{self, Dependents},
        restore,
    },
    sync::Halt,
};

/// The parent and the rule are looked at before each deletion, and the inputs, which costs more, after this many.
const DELETIONS_BETWEEN_READS: usize = 16;

/// A prune or a recreate.
pub struct Removal {
    pub cause: Cause,
    /// What the rule says of the object.
    pub keep: Option<Keep>,
    pub doubt: Option<Kept>,
    pub not_before: Timestamp,
}

pub enum Stopped {
    Kept(Kept),
    Halted(Halt),
}

impl From<Halt> for Stopped {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

/// Serves one run of deletions.
pub struct Deleter<'f> {
    sheltered: Sheltered,
    dependents: Dependents<'f>,
    /// `None` until it has been looked for.
    hidden_field: Option<Option<String>>,
    deleted: usize,
    /// Something has changed, or an object could not be handed over: the rest is for the next pass.
    is_outdated: bool,
}

impl<'f> Deleter<'f> {
    pub fn new(family: &'f [Sealed]) -> Self {
        Self {
            sheltered: Sheltered::among(family),
            dependents: Dependents::among(family),
            hidden_field: None,
            deleted: 0,
            is_outdated: false,
        }
    }

    /// Returns the object as it looks once it is going.
    pub async fn remove(&mut self, pass: &mut Pass<'_>, object: &Object, removal: Removal) -> Result<Object, Stopped> {
        let Removal {
            cause,
            keep,
            doubt,
            not_before,
        } = removal;
        let doubt = doubt.or_else(|| restore_under_way(pass, object));
        let deletion = self
            .judge(pass, object, not_before, |evidence| Case::Change {
                cause: cause.clone(),
                evidence,
                keep,
                doubt: doubt.clone(),
            })
            .await?;
        unlisted::allows_deleting(pass.job, object).map_err(Halt::from)?;
        if let Err(halt) = self.hand_over_dependents(pass, object).await {
            self.is_outdated = true;
            return Err(halt.into());
        }
        let going = pass.writer.delete(deletion).await?;
        self.deleted += 1;
        if self.deleted.is_multiple_of(DELETIONS_BETWEEN_READS) {
            self.is_outdated = !pass.reads.is_current(pass.job.cluster, pass.parent()).await;
        }
        Ok(going)
    }

    /// For `deleteWhen`.
    pub async fn remove_parent(&mut self, pass: &mut Pass<'_>) -> Result<(), Stopped> {
        let parent = pass.parent().clone();
        let deletion = self
            .judge(pass, &parent, pass.job.options.hold_deletions_until, |evidence| {
                Case::Due { evidence }
            })
            .await?;
        pass.writer.delete(deletion).await?;
        Ok(())
    }

    async fn judge(
        &mut self,
        pass: &mut Pass<'_>,
        object: &Object,
        not_before: Timestamp,
        case: impl Fn(Evidence<'_>) -> Case<'_>,
    ) -> Result<Deletion, Stopped> {
        let mut decision = self.decide(pass, object, not_before, &case);
        // That may take a request, so it is asked only when nothing else keeps the object.
        if decision.is_ok() && self.hidden_field.is_none() {
            self.hidden_field = Some(find_hidden_field(pass).await?);
            decision = self.decide(pass, object, not_before, &case);
        }
        if decision.is_ok() {
            // Discovery is only polled. The next poll wakes the parent.
            for kind in pass.reads.unserved() {
                if pass.job.cluster.has_come_back(kind).await.map_err(Halt::from)? {
                    return Err(Stopped::Kept(Kept::Outdated));
                }
            }
        }
        match &decision {
            Err(Kept::PruneDelay(until) | Kept::JustRestored(until)) => pass.wake_at(*until),
            Err(Kept::Outdated) => pass.ending.next.again = true,
            _ => {}
        }
        decision.map_err(Stopped::Kept)
    }

    fn decide(
        &self,
        pass: &Pass<'_>,
        object: &Object,
        not_before: Timestamp,
        case: impl Fn(Evidence<'_>) -> Case<'_>,
    ) -> Result<Deletion, Kept> {
        let parent = pass.parent();
        let is_rule_current = !pass.job.options.is_replaced.is_cancelled();
        let evidence = Evidence {
            parent,
            is_latest: !self.is_outdated && is_rule_current && pass.job.cluster.is_latest(parent),
            is_valid: pass.blocked.is_none(),
            hidden_field: self.hidden_field.as_ref().and_then(Option::as_deref),
            is_shielded: pass.eval.shield.is_some_and(|shield| shield.protects(object, parent)),
            not_before,
            now: pass.writer.now,
        };
        deletion::decide(object, case(evidence), &self.sheltered)
    }

    /// Makes the parent the owner of what the garbage collector must not take along with `owner`.
    async fn hand_over_dependents(&mut self, pass: &mut Pass<'_>, owner: &Object) -> Result<(), Halt> {
        let rule = pass.job.rule;
        let shield = pass.eval.shield;
        let is_precious = |Sealed { seal, object }: &Sealed| {
            // Its id may be out of date, so any child of its kind may be the one that wants it.
            let mut of_its_kind = rule
                .children
                .iter()
                .filter(|child| child.kind_of(&seal.object).is_some());
            seal.keep.is_some()
                || shield.is_some_and(|shield| shield.holds_data(object))
                || policy::object_holds_data(&object.kind(), object)
                || of_its_kind.any(|child| child.policy.generates || child.policy.keep.is_some())
        };
        for dependent in self.dependents.take_precious(owner, is_precious) {
            // The pass may have written it since it began.
            let current = pass
                .job
                .cluster
                .labelled(&dependent.object.kind(), &dependent.seal.object);
            let Some(current) = current.and_then(Sealed::of) else {
                continue;
            };
            if current.seal.owner_uid == dependent.seal.owner_uid && current.is_bound() {
                let marks = protect::handed_to(pass.parent(), &current.seal);
                pass.writer.mark(&current.object, &marks).await?;
            }
        }
        Ok(())
    }
}

/// An input that has yet to come back can make an object seem unwanted, or changed.
fn restore_under_way(pass: &Pass<'_>, object: &Object) -> Option<Kept> {
    let until = restore::waits_until(pass.parent(), pass.job.options.restore_wait, pass.writer.now)?;
    let child = object.seal().and_then(|seal| pass.job.rule.child_of(seal))?;
    child
        .policy
        .holds_data(&object.kind())
        .then_some(Kept::JustRestored(until))
}

/// A field that the parent sets and the rule has, but that the cluster's CRD has dropped.
async fn find_hidden_field(pass: &Pass<'_>) -> Result<Option<String>, Halt> {
    let rule = pass.job.rule;
    let Some(schema) = rule.schemas.get(&rule.parent) else {
        return Ok(None);
    };
    for path in hidden::suspects(pass.parent(), schema) {
        // A field that the CRD has is refused or kept, whatever its type. One that it lacks is dropped.
        let steps: Vec<&str> = path.iter().map(String::as_str).collect();
        let mut probe = Json::Null;
        *json::slot(&mut probe, &steps) = "probe".into();
        match pass
            .writer
            .dry_run(&rule.parent, &pass.parent().key(), Change::Merge(probe))
            .await
        {
            Ok(Some(reply)) if steps.iter().fold(&*reply, |value, step| &value[step]).is_null() => {
                return Ok(Some(path.join(".")));
            }
            Ok(_) => {}
            Err(refusal) if matches!(refusal.code, 400 | 403 | 422) => {}
            Err(refusal) => return Err(refusal.into()),
        }
    }
    Ok(None)
}
