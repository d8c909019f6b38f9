//! An object that is made for one run: under `once`, or as a chart's hook.
//!
//! **Guarantee.** It is made again only if it was seen to be removed before it had finished.

use std::collections::HashSet;

use serde_json::json;

use super::{Mode, Pass, batch::Batch, instances};
use crate::{
    eval::{Expansion, Item},
    object::{Object, marks::ONCE},
    plan::{
        State,
        outcome::{Instance, Verdict},
        problem::Reason,
        record::{self, Record},
        runs::{Run, Runs},
    },
    rule::Child,
    sync::Halt,
};

fn annotation(pass: &Pass<'_>, child: &Child) -> String {
    record::annotation(&pass.job.rule.name, &child.id)
}

/// A tool that replaces the parent drops the annotation, and then the last one that was seen holds.
pub fn record(pass: &Pass<'_>, child: &Child) -> Record {
    let stored = pass.parent().annotation(&annotation(pass, child));
    Record::read(stored.or_else(|| pass.writer.memory.record_of(&child.id)))
}

pub async fn store(pass: &mut Pass<'_>, child: &Child, record: &Record) -> Result<(), Halt> {
    // A record alone is no change that a rollout must count.
    if pass.job.options.mode == Mode::Trial {
        return Ok(());
    }
    let annotation = annotation(pass, child);
    pass.writer.keep_record(&annotation, record).await?;
    let stored = pass.writer.parent.annotation(&annotation);
    pass.writer.memory.set_record_of(&child.id, stored);
    Ok(())
}

/// For a record that the next pass can make up again from what it finds.
pub async fn store_or_report(pass: &mut Pass<'_>, child: &Child, record: &Record) {
    if let Err(halt) = store(pass, child, record).await {
        pass.report_halt(Reason::ParentFailed, halt);
    }
}

/// For a child with `once`.
pub async fn write_all<'a>(batch: &mut Batch<'a>, pass: &mut Pass<'a>, child: &Child, expansion: Expansion<'a>) {
    let annotation = annotation(pass, child);
    let mut record = record(pass, child);
    let present: HashSet<String> = expansion.iter().flatten().flat_map(|item| item.once.clone()).collect();
    record.inherit(&present, pass.parent(), &annotation);
    if expansion.iter().all(Result::is_ok) {
        record.runs.trim(&present);
    }
    for named in expansion {
        write(batch, pass, named, &mut record.runs).await;
    }
    store_or_report(pass, child, &record).await;
}

/// Adds an object to the batch, whether or not it is made once.
pub async fn write<'a>(batch: &mut Batch<'a>, pass: &mut Pass<'a>, named: Result<Item<'a>, Instance>, runs: &mut Runs) {
    match named {
        Ok(item) if item.once.is_some() => {
            let instance = converge(batch, pass, item, runs).await;
            batch.instances.push(instance);
        }
        named => batch.write(pass, named).await,
    }
}

async fn converge<'a>(batch: &mut Batch<'a>, pass: &mut Pass<'a>, mut item: Item<'a>, runs: &mut Runs) -> Instance {
    let token = item.once.clone().unwrap_or_default();
    let cached = pass.job.cluster.labelled(item.target.kind, &item.target.key);
    let is_of_this_run = |live: &Object| live.annotation(ONCE) == Some(&token);
    if runs.get(&token) == Some(Run::Started) && !cached.as_ref().is_some_and(is_of_this_run) {
        let last_seen = pass.job.cluster.last_seen(&item.target.key).filter(is_of_this_run);
        match last_seen.map(|last| run_of(pass, &item, &last)) {
            Some(Run::Started) => runs.forget(&token),
            Some(finished) => runs.set(&token, finished),
            None if cached.is_some() => runs.forget(&token),
            None => {}
        }
    }

    if item.child.once.is_some() {
        note_other_run(pass, &item, cached, runs);
    }

    item.has_run = runs.get(&token).is_some();
    let mut instance = batch.converge(pass, &item).await;
    if instance.is_written && instance.is_ours && !item.has_run {
        claim(pass, &mut instance, &token).await;
    }
    if let Some(live) = instance
        .live
        .as_ref()
        .filter(|live| instance.is_ours && is_of_this_run(live))
    {
        let run = run_of(pass, &item, live);
        if run != Run::Started || !item.has_run {
            runs.set(&token, run);
        }
        if !live.is_terminating() || run == Run::Started {
            return instance;
        }
    } else if !matches!(instance.state(), State::Held | State::Pending | State::Ready) && !instance.is_written {
        return instance;
    }
    match runs.get(&token) {
        Some(run) => Instance {
            verdict: last_verdict(&item, run),
            is_written: true,
            ..instance
        },
        None => instance,
    }
}

/// The object of another value is left to finish if the present value has already run, and must then not run again.
fn note_other_run(pass: &mut Pass<'_>, item: &Item<'_>, cached: Option<Object>, runs: &mut Runs) {
    let Some(seen) = cached.or_else(|| pass.job.cluster.last_seen(&item.target.key)) else {
        return;
    };
    let is_ours = seen.seal().is_some_and(|seal| seal.parent_uid == pass.parent().uid());
    if let Some(token) = seen.annotation(ONCE)
        && is_ours
        && item.once.as_deref() != Some(token)
        && let finished @ (Run::Ready | Run::Failed) = run_of(pass, item, &seen)
    {
        runs.set(token, finished);
    }
}

/// An object that was there before the child had `once` counts as made for the present value.
async fn claim(pass: &mut Pass<'_>, instance: &mut Instance, token: &str) {
    let Some(live) = instance.live.clone().filter(|live| live.annotation(ONCE).is_none()) else {
        return;
    };
    let mark = json!({"metadata": {"annotations": {ONCE: token}}});
    match pass.writer.merge(&live, mark).await {
        Ok(marked) => instance.live = Some(marked),
        Err(halt) => pass.report_failure("mark", &live, halt),
    }
}

fn run_of(pass: &mut Pass<'_>, item: &Item<'_>, live: &Object) -> Run {
    match instances::readiness(pass, item, Some(live)).state {
        State::Ready => Run::Ready,
        State::Failed => Run::Failed,
        _ => Run::Started,
    }
}

/// For a run whose object is gone.
fn last_verdict(item: &Item<'_>, run: Run) -> Verdict {
    let key = &item.target.key;
    let remedy = match item.child.once {
        Some(_) => "to run it again, change the value of `once`",
        None => "it runs again with the next change of the release's objects",
    };
    match run {
        Run::Ready => Verdict::new(State::Ready, "it has run"),
        Run::Failed => Verdict::new(State::Failed, format!("{key} failed and was removed; {remedy}")),
        Run::Started => Verdict::stalled(format!("{key} was removed before its end was seen; {remedy}")),
    }
}
