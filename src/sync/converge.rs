//! Brings one object to what the rule wants: finds out whose it is, and creates or updates it.

use super::{
    Desire, Halt, Step, Writer,
    memory::{Content, Destination},
    update,
};
use crate::{
    cluster::Change,
    hooks::ownership::{self, Claimant, Foreign, Standing},
    object::{
        Object, json,
        marks::{DEPTH, MANAGER, Seal},
    },
    plan::{
        State, decide, nesting,
        outcome::{Target, Verdict},
        restore,
    },
};

/// A write that is found stale is planned again this often within a pass.
const ATTEMPTS: usize = 4;

pub struct Converged {
    pub step: Result<Step, Halt>,
    /// Our object at this name, as it was last seen.
    pub live: Option<Object>,
}

/// `may_exist` says that an unmarked object may well be at the name, so it is looked up before any create.
pub async fn converge(
    writer: &mut Writer<'_>,
    target: &Target<'_>,
    claimant: &Claimant<'_>,
    may_exist: bool,
    desire: &mut dyn Desire,
) -> Converged {
    let mut lookup = Lookup::OnlyIfNeeded;
    let was_restored = restore::waits_until(&writer.parent, writer.restore_wait, writer.now).is_some();
    if may_exist || was_restored || writer.memory.had_to_look_up(Destination::child(&target.key)) {
        lookup = Lookup::First;
    }
    let mut live = None;
    for _ in 0..ATTEMPTS {
        live = None;
        match attempt(writer, target, claimant, lookup, desire, &mut live).await {
            Err(Halt::Stale) => lookup = Lookup::First,
            step => return Converged { step, live },
        }
    }
    Converged {
        step: Err(Halt::Stale),
        live,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    First,
    /// A create finds out by itself whether the name is free, which saves a GET for each new child.
    OnlyIfNeeded,
}

async fn attempt(
    writer: &mut Writer<'_>,
    target: &Target<'_>,
    claimant: &Claimant<'_>,
    lookup: Lookup,
    desire: &mut dyn Desire,
    ours: &mut Option<Object>,
) -> Result<Step, Halt> {
    let mut found = writer.cluster.labelled(target.kind, &target.key);
    let was_cached = found.is_some();
    if !was_cached && (lookup == Lookup::First || !desire.may_create()?) {
        writer.memory.looks_up(Destination::child(&target.key));
        found = writer.cluster.read(target.kind, &target.key).await?;
    }
    let Some(found) = found else {
        return create(writer, target, desire, ours).await;
    };
    if let Some(reason) = foreign_because(writer, claimant, &found, desire).await? {
        if was_cached {
            watch_while_foreign(writer, target, claimant, &found, desire).await?;
        }
        // After a restore, a new object must not take the name of the orphan that this parent is waiting to be given.
        if matches!(reason, Foreign::EarlierParent(_)) && holds_data(writer, target) {
            writer.note_original().await?;
        }
        return Ok(Step::Taken(found, reason));
    }
    let live = ours.insert(found);
    if live.is_terminating() {
        return Ok(Step::Terminating);
    }
    update::update(writer, target, desire, live).await
}

/// Asks to be woken when the name comes free. No wake-up comes for a change that the cache had yet to see.
async fn watch_while_foreign(
    writer: &Writer<'_>,
    target: &Target<'_>,
    claimant: &Claimant<'_>,
    cached: &Object,
    desire: &mut dyn Desire,
) -> Result<(), Halt> {
    let watched = writer.cluster.read(target.kind, &target.key).await?;
    let watched = watched.ok_or(Halt::Stale)?;
    let has_changed = watched.version_id() != cached.version_id();
    if has_changed && foreign_because(writer, claimant, &watched, desire).await?.is_none() {
        return Err(Halt::Stale);
    }
    Ok(())
}

/// Why `live` is not ours to change, if it is not.
pub async fn foreign_because(
    writer: &Writer<'_>,
    claimant: &Claimant<'_>,
    live: &Object,
    desire: &mut dyn Desire,
) -> Result<Option<Foreign>, Halt> {
    let parent = claimant.parent;
    let claimant = Claimant {
        remembers_it: writer.memory.owned(live),
        ..*claimant
    };
    Ok(match ownership::judge(live, &claimant) {
        Standing::Ours => None,
        // A parent that is on its way out takes nothing back, only to delete it.
        Standing::Restored if parent.is_terminating() => Some(Foreign::EarlierParent(parent.key())),
        Standing::Restored => None,
        Standing::Foreign(reason) => Some(reason),
        Standing::Unclaimed if desire.adopts(live)? => None,
        Standing::Unclaimed => Some(Foreign::Unmarked),
        Standing::Sealed(seal) if desire.adopts(live)? && is_gone(writer, &seal).await? => None,
        Standing::Sealed(seal) if seal.parent == parent.key() => Some(Foreign::EarlierParent(seal.parent)),
        Standing::Sealed(seal) => Some(Foreign::OtherParent(seal.parent)),
    })
}

/// Whether the parent in another's seal is gone. One of another kind is taken to be there.
async fn is_gone(writer: &Writer<'_>, seal: &Seal) -> Result<bool, Halt> {
    let kind = writer.parent.kind();
    let is_absent = |parent: Option<Object>| parent.is_none_or(|parent| parent.uid() != seal.parent_uid);
    Ok(seal.parent.is_of(&kind)
        && is_absent(writer.cluster.read(&kind, &seal.parent).await?)
        && is_absent(writer.cluster.fetch(&kind, &seal.parent).await?))
}

fn holds_data(writer: &Writer<'_>, target: &Target<'_>) -> bool {
    target.policy.holds_data(target.kind) && !writer.parent.is_terminating()
}

async fn create(
    writer: &mut Writer<'_>,
    target: &Target<'_>,
    desire: &mut dyn Desire,
    ours: &mut Option<Object>,
) -> Result<Step, Halt> {
    if !desire.may_create()? {
        return Ok(Step::Held);
    }
    let depth = nesting::depth_below(&writer.parent);
    if depth > nesting::MAX_DEPTH {
        let message = format!(
            "children that are parents may nest {} deep, and {} would be deeper; does a rule make its own parents?",
            nesting::MAX_DEPTH,
            target.key
        );
        return Err(Verdict::new(State::Invalid, message).into());
    }
    let holds_data = holds_data(writer, target);
    if holds_data && let Some(until) = restore::waits_until(&writer.parent, writer.restore_wait, writer.now) {
        return Ok(Step::AwaitsRestore(until));
    }

    let marks = desire.marks()?;
    let desired = desire.render(None).await?;
    let destination = Destination::child(&target.key);
    let content = Content::of(&Some(&desired.hash));
    if let Some(until) = writer.memory.paused_until(destination, content, writer.now) {
        return Err(Halt::Slowed {
            until,
            message: format!("{} keeps being deleted; repairs are slowed", target.key),
        });
    }
    // It may have gone with its parent, whose own watch has yet to say so.
    if writer.memory.had_child_at(destination) {
        writer.confirm_parent().await?;
    }
    if holds_data {
        writer.note_original().await?;
    }
    let mut body = decide::new_body(&desired, &marks);
    if depth > 1 {
        *json::slot(&mut body, &["metadata", "annotations", DEPTH]) = depth.to_string().into();
    }
    let created = writer
        .send(MANAGER, target.kind, &target.key, Change::Create(body))
        .await?;
    *ours = Some(created.ok_or(Halt::Stale)?);
    writer.memory.wrote(destination, content, writer.now);
    Ok(Step::Written)
}
