//! The turn of a `cleanup` child.
//!
//! **Guarantee.** It gets its whole timeout from when it can first start, however long ago the parent was deleted, and
//! giving it up is reported.

use std::time::Duration;

use jiff::Timestamp;

use super::{Pass, children, instances, kinds, wish::Adoption};
use crate::{
    cluster::Change,
    eval::Eval,
    object::Object,
    plan::{
        State, desire,
        outcome::{Instance, Outcome, Verdict},
        problem::{Problem, Reason},
    },
    rule::Child,
};

/// `refusal` is why the parent does not pass `validate`.
pub async fn take_turn<'a>(
    pass: &mut Pass<'a>,
    child: &'a Child,
    timeout: Duration,
    refusal: Option<&str>,
    adoption: Adoption,
) -> Outcome<'a> {
    let now = pass.writer.now;
    let begun: Vec<Object> = pass.eval.existing(child).cloned().collect();
    // What was given up must not start once the other children are going.
    if begun.is_empty() && pass.writer.memory.is_cleanup_overdue(&child.id, timeout, now) {
        return give_up(pass, child, timeout);
    }
    let mut outcome = start(pass, child, begun, refusal, adoption).await;
    if outcome.state() < State::Pending && is_in_terminating_namespace(pass, child, &outcome).await {
        outcome.instances = vec![Instance::new(None, Verdict::new(State::Held, instances::SKIPPED))];
    }
    let waits_for_another = outcome
        .needs
        .iter()
        .any(|at| !pass.eval.outcomes()[*at].state().is_done());
    if outcome.state().is_done() || waits_for_another {
        return outcome;
    }

    let objects = outcome.instances.iter().filter_map(|instance| instance.live.as_ref());
    let created = objects
        .filter_map(|object| object.created().parse::<Timestamp>().ok())
        .min();
    let started = pass.writer.memory.cleanup_start(&child.id, created, now);
    let deadline = started.checked_add(timeout).unwrap_or(Timestamp::MAX);
    if deadline <= now {
        return give_up(pass, child, timeout);
    }
    pass.wake_at(deadline);
    outcome
}

async fn start<'a>(
    pass: &mut Pass<'a>,
    child: &'a Child,
    begun: Vec<Object>,
    refusal: Option<&str>,
    adoption: Adoption,
) -> Outcome<'a> {
    // Once it has begun, the tests may fail only because of what has since been deleted.
    let blocked = if begun.is_empty() { refusal } else { None };
    let expansion = kinds::expand(pass, child);
    let mut outcome = children::write_all(pass, child, expansion, blocked, adoption).await;
    // Likewise, its name may have come from a child that is gone.
    if !outcome.knows_all_names() && !begun.is_empty() {
        outcome.instances.clear();
        for live in begun {
            let Some(item) = pass.eval.item_at(child, &live) else {
                continue;
            };
            let verdict = instances::readiness(pass, &item, Some(&live));
            outcome.instances.push(Instance::existing(live, verdict));
        }
    }
    outcome
}

fn give_up<'a>(pass: &mut Pass<'a>, child: &'a Child, timeout: Duration) -> Outcome<'a> {
    let message = format!("the clean-up was not ready within {timeout:?}, so the deletion goes on without it");
    pass.eval
        .faults
        .report(Problem::new(Reason::CleanupGivenUp, message).of_child(&child.id));
    Eval::outcome(
        child,
        vec![Instance::new(None, Verdict::new(State::Held, "its time is up"))],
    )
}

/// For a clean-up that does not get as far as a create, since what it is made from went with the namespace.
async fn is_in_terminating_namespace(pass: &Pass<'_>, child: &Child, outcome: &Outcome<'_>) -> bool {
    let named = outcome.worst().and_then(|worst| worst.key.clone());
    let Some(kind) = named
        .as_ref()
        .and_then(|key| child.kind_of(key))
        .or(child.kinds.first())
    else {
        return false;
    };
    let key = named.unwrap_or_else(|| kind.key(pass.parent().namespace(), pass.parent().name()));
    let probe = Change::Post(desire::identity(kind, &key));
    pass.writer
        .dry_run(kind, &key, probe)
        .await
        .is_err_and(|error| error.is_namespace_terminating())
}
