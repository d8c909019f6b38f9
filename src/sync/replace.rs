//! `update: recreate`: asks the API server whether an object must be replaced, and whether its successor would be
//! accepted. Nothing is deleted here.

use serde_json::Value as Json;

use super::{Desire, Halt, Step, Writer};
use crate::{
    cluster::{ApiError, Change},
    hooks::recreate,
    object::{Object, marks::Marks},
    plan::{decide, outcome::Target},
};

pub async fn is_needed(writer: &Writer<'_>, target: &Target<'_>, body: &Json, live: &Object) -> Result<bool, Halt> {
    let changeable = [target.policy.in_place.as_slice(), &target.policy.create_only];
    match writer
        .dry_run(target.kind, &target.key, Change::Apply(body.clone()))
        .await
    {
        Ok(applied) => Ok(applied.is_some_and(|applied| recreate::differs(live, &applied, &changeable))),
        Err(error) if error.is_stale() => Err(Halt::Stale),
        // It cannot be changed in place. Whether the new one is valid in itself is asked next.
        Err(error) if error.code == 422 => Ok(true),
        Err(error) => Err(error.into()),
    }
}

pub async fn try_successor(
    writer: &Writer<'_>,
    target: &Target<'_>,
    marks: &Marks,
    desire: &mut dyn Desire,
    live: &Object,
) -> Result<Step, Halt> {
    if !desire.may_create()? {
        return Ok(Step::CannotBeReplaced);
    }
    // The successor is rendered as it will be once `live` is gone.
    let successor = decide::new_body(&desire.render(None).await?, marks);
    if let Err(refusal) = writer.dry_run(target.kind, &target.key, Change::Post(successor)).await
        && !is_only_in_the_way(writer, target, live, &refusal).await
    {
        return Err(refusal.into());
    }
    Ok(Step::MustBeReplaced)
}

/// Whether the successor was refused only because `live` is still there.
async fn is_only_in_the_way(writer: &Writer<'_>, target: &Target<'_>, live: &Object, refusal: &ApiError) -> bool {
    match refusal.code {
        409 => true,
        422 => {
            !refusal.causes.is_empty()
                && refusal
                    .causes
                    .iter()
                    .all(|cause| recreate::is_held_by(&cause.message, live))
        }
        _ if refusal.is_over_quota() => {
            let copy = Change::Post(decide::copy_of(&target.policy, live));
            let tried = writer.dry_run(target.kind, &target.key, copy).await;
            tried.is_err_and(|copy| recreate::would_fit(&refusal.message, &copy.message))
        }
        _ => false,
    }
}
