//! The last steps of a pass, which also run after errors: `patches`, status and `deleteWhen`.

use std::collections::BTreeSet;

use super::{
    Mode, Pass,
    delete::{Deleter, Stopped},
    inputs,
    state::without_data,
};
use crate::{
    eval::{Eval, Phase},
    object::{
        Object,
        json::{self, fingerprint},
        marks,
    },
    plan::{
        conditions,
        problem::{Problem, Reason},
    },
    rule::Patch,
    sync::{Halt, Patched},
};

pub async fn run(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let is_terminating = pass.parent().is_terminating();
    pass.eval.follow_parent(&pass.writer.parent);
    pass.eval.refill_budget();
    inputs::read(pass, Phase::AfterChildren).await;
    if !is_terminating {
        for patch in &pass.job.rule.patches {
            patch_all(pass, patch).await?;
        }
    }
    if !pass.job.options.leaves_status {
        match write_status(pass).await {
            Ok(()) => {}
            Err(Halt::Stale) => return Err(Halt::Stale),
            Err(halt) => pass.report_halt(Reason::StatusFailed, halt),
        }
    }
    if !is_terminating {
        delete_if_due(pass).await?;
    }
    Ok(())
}

pub async fn say_paused(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let has_said_so = pass
        .parent()
        .condition("Ready")
        .is_some_and(|ready| ready["reason"] == "Paused");
    if !pass.job.options.leaves_status && !has_said_so {
        let wanted = pass.eval.paused_status();
        pass.writer
            .write_status(&wanted, || world(&pass.eval, pass.reads.version()))
            .await?;
    }
    Ok(())
}

async fn patch_all(pass: &mut Pass<'_>, patch: &Patch) -> Result<(), Halt> {
    let targets = match patch.input {
        None => vec![pass.parent().clone()],
        // `validate` is how a rule keeps a parent's author from others' objects.
        Some(_) if pass.blocked.is_some() => Vec::new(),
        Some(input) => match pass.eval.input_objects(input) {
            Ok(objects) => objects.to_vec(),
            Err(error) => {
                pass.eval.faults.report_error(Reason::PatchFailed, error);
                Vec::new()
            }
        },
    };
    for live in targets {
        match without_data_of(&live, patch_one(pass, patch, &live).await) {
            Ok(Patched::Sent) => pass.ending.next.again = true,
            Ok(Patched::NotNeeded) => {}
            Err(Halt::Stale) if patch.input.is_none() => return Err(Halt::Stale),
            Err(halt @ Halt::Refused(_)) => {
                let message = format!(
                    "the patch `{}` of {}: {}",
                    patch.id,
                    live.key(),
                    pass.verdict(halt).message
                );
                pass.eval.faults.report(Problem::new(Reason::PatchFailed, message));
            }
            Err(halt) => pass.report_halt(Reason::PatchFailed, halt),
        }
    }
    pass.eval.follow_parent(&pass.writer.parent);
    Ok(())
}

fn without_data_of(live: &Object, patched: Result<Patched, Halt>) -> Result<Patched, Halt> {
    patched.map_err(|halt| without_data(halt, live.kind().is_secret()))
}

async fn patch_one(pass: &mut Pass<'_>, patch: &Patch, live: &Object) -> Result<Patched, Halt> {
    let merge = pass
        .eval
        .patch(patch, live)
        .map_err(|error| pass.eval.faults.verdict(error))?;
    let Some(merge) = merge else {
        return Ok(Patched::NotNeeded);
    };
    if patch.input.is_some() {
        return pass.writer.patch_input(&patch.id, live, &merge).await;
    }
    pass.writer
        .patch_parent(&patch.id, &merge, || world(&pass.eval, pass.reads.version()))
        .await
}

async fn write_status(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let mut wanted = pass.eval.status();
    // A trial asks only whether the status can be worked out.
    if pass.job.options.mode == Mode::Trial {
        return Ok(());
    }
    if wanted.is_complete && !wanted.fields.contains_key("conditions") {
        wanted.departed_conditions = departed_conditions(pass);
    }
    let mut dropped = pass
        .writer
        .write_status(&wanted, || world(&pass.eval, pass.reads.version()))
        .await?;
    let rule = pass.job.rule;
    if wanted.is_complete {
        pass.writer.memory.conditions_cleared = pass.job.options.former_conditions.values().max().copied();
    }
    // `Ready: auto` writes it only where there is room, and the condition has its own.
    if rule.crd.is_none() && rule.has_automatic_ready {
        dropped.retain(|field| field != "status.observedGeneration");
    }
    if !dropped.is_empty() {
        let message = format!(
            "the API server does not keep all of {}; is it in the CRD's schema?",
            dropped.join(", ")
        );
        pass.eval.faults.report(Problem::new(Reason::StatusDropped, message));
    }
    Ok(())
}

fn departed_conditions(pass: &Pass<'_>) -> BTreeSet<String> {
    let rule = pass.job.rule;
    // A patch has the same field manager, so what it wrote would look like a condition that has left the rule.
    let mut patches = json::entries(&rule.document.value["patches"]);
    if patches.any(|(_, patch)| patch["merge"].is_string() || patch["merge"].get("status").is_some()) {
        return BTreeSet::new();
    }
    // Once a condition has been cleared away, whoever writes it again may keep it.
    let cleared = pass.writer.memory.conditions_cleared;
    let former = &pass.job.options.former_conditions;
    let uncleared = |kind: &str| former.get(kind).filter(|left| Some(**left) > cleared);
    let manager = marks::rule_manager(&rule.name);
    conditions::departed(pass.parent(), &manager, &rule.condition_types(), uncleared)
}

/// Changes with what happens around the parent: to its inputs, and to the status of its children.
fn world(eval: &Eval<'_>, inputs: u64) -> u64 {
    let instances = eval.outcomes().iter().flat_map(|outcome| &outcome.instances);
    let children = instances
        .filter_map(|instance| instance.live.as_ref())
        .map(|live| (live.uid(), &live["status"]));
    fingerprint(&(inputs, children.collect::<Vec<_>>()))
}

async fn delete_if_due(pass: &mut Pass<'_>) -> Result<(), Halt> {
    if pass.job.rule.delete_when.is_none() {
        return Ok(());
    }
    pass.eval.follow_parent(&pass.writer.parent);
    if !pass
        .eval
        .is_due_for_deletion()
        .map_err(|error| pass.eval.faults.verdict(error))?
    {
        return Ok(());
    }
    match Deleter::new(&[]).remove_parent(pass).await {
        Ok(()) => pass.ending.next.again = true,
        Err(Stopped::Kept(kept)) => pass.ending.kept.push((pass.writer.parent.key(), kept)),
        Err(Stopped::Halted(halt)) => return Err(halt),
    }
    Ok(())
}
