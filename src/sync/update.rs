//! Updates an object that exists and is ours to change.

use serde_json::{Value as Json, json};

use super::{
    Desire, Halt, Step, Writer,
    memory::{Content, Destination},
    replace,
};
use crate::{
    cluster::{ApiError, Change},
    object::{
        Object,
        marks::{FIELDS, MANAGER, Marks, Seal},
    },
    plan::{
        clash,
        decide::{self, Decision},
        desire::Desired,
        managers,
        outcome::Target,
        policy::{Policy, Update},
    },
};

/// What the object is to become. `desired` is `None` for one that is never updated.
#[derive(Clone, Copy)]
struct Goal<'a> {
    policy: &'a Policy,
    desired: Option<&'a Desired>,
    marks: &'a Marks,
}

impl Goal<'_> {
    fn decide(&self, live: &Object) -> Decision {
        decide::decide(self.policy, self.desired, self.marks, live)
    }

    fn body(&self, live: &Object, decision: Decision) -> Json {
        let whole = self.policy.update == Update::Apply || decision == Decision::Suspect;
        decide::update_body(self.policy, self.desired, self.marks, live, whole)
    }

    /// Changes with the object, the render and the fields that we own.
    fn ownership(&self, live: &Object) -> Content {
        Content::of(&(
            live.uid(),
            self.desired.map(|desired| &desired.hash),
            managers::our_set(live),
        ))
    }
}

/// `live` follows each write.
pub async fn update(
    writer: &mut Writer<'_>,
    target: &Target<'_>,
    desire: &mut dyn Desire,
    live: &mut Object,
) -> Result<Step, Halt> {
    let marks = desire.marks()?;
    if desire.is_of_earlier_run(live) {
        return replace::try_successor(writer, target, &marks, desire, live).await;
    }
    let desired = render_if_needed(&target.policy, desire, live).await?;
    let goal = Goal {
        policy: &target.policy,
        desired: desired.as_ref(),
        marks: &marks,
    };
    let destination = Destination::child(&target.key);

    let decision = goal.decide(live);
    let is_futile = decision == Decision::Repair && writer.memory.is_futile(destination, goal.ownership(live));
    if decision == Decision::Settled || is_futile {
        return Ok(Step::Written);
    }
    // Marks and generated values can be fought over too, so the content is the render whatever the decision.
    let content = Content::of(&goal.desired.map(|desired| &desired.hash));
    if let Some(until) = writer.memory.paused_until(destination, content, writer.now) {
        let rival = managers::last_other_writer(live).map_or_else(String::new, |manager| format!(" by {manager}"));
        let message = format!("{} keeps being changed{rival}; repairs are slowed", target.key);
        return Err(Halt::Slowed { until, message });
    }
    if goal.desired.is_some_and(|desired| desired.has_new_values) && !writer.parent.is_terminating() {
        writer.note_original().await?;
    }
    prepare_marks(writer, target, &marks, live).await?;

    let mut body = goal.body(live, decision);
    if !managers::drops_nothing_posted(live, &body) {
        take_fields(writer, goal, live).await?;
        body = goal.body(live, decision);
    }
    if decision == Decision::Suspect && replace::is_needed(writer, target, &body, live).await? {
        return replace::try_successor(writer, target, &marks, desire, live).await;
    }
    let was_untracked = live.managed_fields().is_empty();
    *live = apply(writer, goal, decision, &body, live).await?;
    writer.memory.wrote(destination, content, writer.now);
    if let Some(patch) = decide::set_nulls(&body, live) {
        *live = writer.update(MANAGER, live, Change::JsonPatch(patch)).await?;
    }
    if was_untracked {
        // Only an apply makes the server list the fields, so only now can the rendered ones be taken.
        take_fields(writer, goal, live).await?;
    }

    // The reply is taken as settled, so that a case which `decide` misjudges cannot loop.
    let is_misjudged = goal.decide(live) == Decision::Repair;
    writer
        .memory
        .set_futile(destination, is_misjudged.then(|| goal.ownership(live)));
    Ok(Step::Written)
}

async fn render_if_needed(policy: &Policy, desire: &mut dyn Desire, live: &Object) -> Result<Option<Desired>, Halt> {
    if policy.update != Update::Never || !policy.in_place.is_empty() {
        return Ok(Some(desire.render(Some(live)).await?));
    }
    // To mark it needs no render, but to take over its fields does.
    if live.seal().is_none() && !policy.generates {
        return Ok(desire.render(Some(live)).await.ok());
    }
    Ok(None)
}

/// What must come before an apply that changes whose the object is.
async fn prepare_marks(
    writer: &mut Writer<'_>,
    target: &Target<'_>,
    marks: &Marks,
    live: &mut Object,
) -> Result<(), Halt> {
    let Some(seal) = Seal::of(live) else { return Ok(()) };
    let is_ours_already = seal.parent_uid == marks.seal.parent_uid;
    if !is_ours_already && target.policy.holds_data(target.kind) {
        writer.note_original().await?;
    }
    if !is_ours_already || !seal.still_binds(live) {
        return writer.confirm_parent().await;
    }
    // An apply may be refused, and it leaves an owner reference that a patch has added.
    let loses_owner = seal.owner_uid.is_some() && seal.owner_uid != marks.seal.owner_uid;
    if loses_owner || marks.seal.keep > seal.keep {
        *live = writer.mark(live, marks).await?;
    }
    Ok(())
}

/// Makes the fields of a predecessor or of our own POST ours to drop.
async fn take_fields(writer: &mut Writer<'_>, goal: Goal<'_>, live: &mut Object) -> Result<(), Halt> {
    let seal = &goal.marks.seal;
    let former_owner = Seal::of(live).and_then(|seal| seal.owner_uid);
    let owners = seal.owner_uid.iter().chain(&former_owner).chain([&seal.parent_uid]);
    let owners: Vec<&str> = owners.map(String::as_str).collect();
    let render = goal.desired.map_or_else(|| json!({}), Desired::with_generated);
    let Some(entries) = managers::transfer(live, &render, &owners) else {
        return Ok(());
    };

    let mut patch = json!({"metadata": {"managedFields": entries}});
    if live.annotation(FIELDS).is_some() {
        patch["metadata"]["annotations"] = json!({FIELDS: null});
    }
    *live = writer.merge(live, patch).await?;
    Ok(())
}

async fn apply(
    writer: &mut Writer<'_>,
    goal: Goal<'_>,
    decision: Decision,
    body: &Json,
    live: &Object,
) -> Result<Object, Halt> {
    let change = match decide::patch_around_repeats(goal.policy, goal.desired, goal.marks, live) {
        Some(patch) => Change::Merge(patch),
        None => Change::Apply(body.clone()),
    };
    let refusal = match writer.update(MANAGER, live, change).await {
        Err(Halt::Refused(refusal)) => refusal,
        applied => return applied,
    };
    let Some(patch) = clear_the_way(goal.policy, &refusal, body, live) else {
        return Err(refusal.into());
    };
    let Ok(mut cleared) = writer.update(MANAGER, live, Change::JsonPatch(patch)).await else {
        return Err(refusal.into());
    };
    take_fields(writer, goal, &mut cleared).await?;
    writer
        .update(MANAGER, &cleared, Change::Apply(goal.body(&cleared, decision)))
        .await
}

/// A JSON patch for what stood in the way of an apply, and that no apply can remove.
fn clear_the_way(policy: &Policy, refusal: &ApiError, body: &Json, live: &Object) -> Option<Json> {
    if policy.update == Update::Apply
        && let Some(patch) = decide::clear_siblings(refusal.forbidden_fields(), body, live)
    {
        return Some(patch);
    }
    clash::restore_items(refusal.duplicate_fields(), body, live)
}
