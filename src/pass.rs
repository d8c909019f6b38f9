//! One pass over one parent: the only place where `eval`, `plan` and `sync` are put in order.
//!
//! `eval` says what the rule wants, `plan` decides what to do about the difference, and `sync` sends one write. A pass
//! looks only at state, never at the event that started it, so it may be repeated or cut short at any point.

mod batch;
mod children;
mod cleanup;
mod conclude;
mod delete;
mod generators;
mod inputs;
mod instances;
mod job;
mod kinds;
mod leftovers;
mod marks;
mod once;
mod prune;
mod reads;
mod release;
mod report;
mod settle;
mod staged;
mod staging;
mod state;
mod teardown;
mod unlisted;
mod wide;
mod wish;

use self::state::Pass;
pub use self::{
    job::{Job, Mode, Options},
    report::{ChildReport, Leftovers, Next, Reconciled, Report, Skip},
    settle::settle,
    staging::Staging,
};
use crate::{
    eval::Phase,
    object::{Key, Object, marks::is_paused},
    plan::problem::Reason,
    sync::{Halt, Memory},
};

/// Sees to the parent at `key`, if there is one, and to what an earlier parent of that name left behind.
pub async fn reconcile(job: Job<'_>, key: &Key, parent: Option<Object>, memory: &mut Memory) -> Reconciled {
    match &job.options.staging {
        Some(staging) => staged::reconcile(job, staging, key, parent, memory).await,
        None => reconcile_as(job, key, parent, memory).await,
    }
}

/// The same, once the job's rule is the parent's revision.
async fn reconcile_as(job: Job<'_>, key: &Key, parent: Option<Object>, memory: &mut Memory) -> Reconciled {
    let report = match parent {
        Some(parent) => Some(run(job, parent, memory).await),
        None => None,
    };
    let leftovers = leftovers::sweep(job, key, report.as_ref(), memory).await;
    Reconciled {
        report,
        leftovers,
        standing: None,
    }
}

async fn run(job: Job<'_>, parent: Object, memory: &mut Memory) -> Report {
    let mut pass = Pass::begin(job, parent, memory);
    // First of all, since the garbage collector waits neither for a pause nor for a valid parent.
    marks::protect(&mut pass).await;
    marks::leave_former_versions(&mut pass).await;
    let ended = if pass.parent().is_terminating() {
        teardown::run(&mut pass).await
    } else {
        serve(&mut pass).await
    };
    if let Err(halt) = ended {
        pass.report_halt(Reason::ParentFailed, halt);
    }
    pass.end()
}

async fn serve(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let rule = pass.job.rule;
    if pass.job.options.mode == Mode::Retired {
        pass.writer.memory.disown();
        return pass.skip(Skip::RuleRemoved);
    }
    if pass.job.options.mode == Mode::Unserved {
        return pass.skip(Skip::RevisionMissing);
    }
    if !rule.selects(pass.parent()) {
        return pass.skip(Skip::NotSelected);
    }
    if is_paused(pass.parent()) {
        pass.skip(Skip::Paused)?;
        return conclude::say_paused(pass).await;
    }
    inputs::ask_served(pass).await;
    // Most parents that fail `when` can be left alone without a look at their inputs.
    if rule.reads.inputs_in_when {
        inputs::read(pass, Phase::BeforeChildren).await;
    }
    if !pass
        .eval
        .passes_when()
        .map_err(|error| pass.eval.faults.verdict(error))?
    {
        return pass.skip(Skip::FailsWhen);
    }

    kinds::look_up(pass).await;
    let finalizer_refused = marks::add_finalizer(pass).await?;
    if !rule.reads.inputs_in_when {
        inputs::read(pass, Phase::BeforeChildren).await;
    }
    pass.blocked = finalizer_refused.or_else(|| pass.eval.validate());

    for child in &rule.children {
        let blocked = pass.blocked.clone();
        let outcome = children::take_turn(pass, child, blocked.as_deref()).await;
        pass.eval.observe(child, outcome);
    }
    prune::run(pass).await;
    if pass.blocked.is_none() {
        marks::take_over_kept(pass).await;
        marks::drop_inherited_finalizers(pass).await?;
    }
    conclude::run(pass).await
}
