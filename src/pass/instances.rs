//! The state that each object of a child ends in.

use super::{
    Pass,
    delete::{self, Deleter, Removal},
    state::without_data,
};
use crate::{
    eval::Item,
    object::Object,
    plan::{
        State,
        deletion::{Cause, Kept},
        outcome::{Instance, Outcome, Verdict},
        policy::{Foreign, Update},
        problem::{Problem, Reason},
    },
    sync::{Halt, Step},
};

/// Of a clean-up.
pub const SKIPPED: &str = "skipped, as the namespace is terminating";

pub fn instance(pass: &mut Pass<'_>, item: &Item<'_>, step: Result<Step, Halt>, live: Option<Object>) -> Instance {
    let key = item.target.key.clone();
    if let Some(live) = &live {
        pass.eval.faults.notice(live);
    }
    let is_written = matches!(step, Ok(Step::Written));
    let verdict = match step {
        Ok(Step::Written) => readiness(pass, item, live.as_ref()),
        Ok(Step::Taken(theirs, _)) if item.target.policy.foreign == Foreign::Use => {
            pass.eval.faults.notice(&theirs);
            let verdict = Verdict::new(State::Ready, "someone else's, used as it is");
            return Instance {
                key: Some(key),
                verdict,
                live: Some(theirs),
                is_ours: false,
                is_written: true,
            };
        }
        Ok(Step::Taken(_, reason)) => Verdict::new(
            State::Conflict,
            pass.eval.faults.clean(&format!("{key} already exists and {reason}")),
        ),
        Ok(Step::Held) => Verdict::new(State::Held, ""),
        Ok(Step::AwaitsRestore(until)) => {
            pass.wake_at(until);
            let message = format!(
                "the parent was restored, so {key} has until {until} to come back too; \
                 to have a new one made now, remove the parent's annotation operule.dev/original"
            );
            Verdict::new(State::Waiting, message)
        }
        Ok(Step::Terminating) => Verdict::new(State::Pending, "being deleted"),
        Ok(Step::MustBeReplaced) => Verdict::new(State::Pending, "being replaced"),
        Ok(Step::CannotBeReplaced) => Verdict::new(
            State::Held,
            "it has changed, but `createWhen` would let nothing replace it",
        ),
        Err(halt) => halted(pass, item, halt),
    };
    Instance {
        key: Some(key),
        verdict,
        is_ours: live.is_some(),
        live,
        is_written,
    }
}

pub fn readiness(pass: &mut Pass<'_>, item: &Item<'_>, live: Option<&Object>) -> Verdict {
    match (live, pass.kinds.get(item.target.kind)) {
        (Some(live), Some(Ok(resource))) => item.readiness(live, resource, &mut pass.eval.faults),
        _ => Verdict::new(State::Pending, "it cannot be seen"),
    }
}

fn halted(pass: &mut Pass<'_>, item: &Item<'_>, halt: Halt) -> Verdict {
    let policy = &item.target.policy;
    let mut hint = "";
    match &halt {
        Halt::Refused(error) if error.is_namespace_terminating() && policy.cleanup.is_some() => {
            return Verdict::new(State::Held, SKIPPED);
        }
        Halt::Refused(error) if error.is_about_immutable_field() && policy.update == Update::Apply => {
            hint = if policy.holds_data(item.target.kind) {
                " (a new object would not have its data: undo the change, or list the field under `createOnly`)"
            } else {
                " (to replace the object on such a change, set `update: recreate`)"
            };
        }
        Halt::Slowed { message, .. } => {
            pass.eval
                .faults
                .report(Problem::new(Reason::Fight, message).of_child(item.target.child));
        }
        _ => {}
    }
    let mut verdict = pass.verdict(without_data(halt, policy.is_sensitive(item.target.kind)));
    verdict.message += hint;
    verdict
}

/// Deletes the instances at these positions, so that a later pass makes them anew.
pub async fn replace(pass: &mut Pass<'_>, outcome: &mut Outcome<'_>, positions: &[usize]) {
    if positions.is_empty() {
        return;
    }
    let child = outcome.id.to_owned();
    let doubt = outcome
        .has_failed_write()
        .then(|| Kept::NotWritten { child: child.clone() });
    let family = pass.family.own.clone();
    let mut deleter = Deleter::new(&family);
    for at in positions {
        let instance = &mut outcome.instances[*at];
        let Some(live) = instance.live.clone() else { continue };
        let removal = Removal {
            cause: Cause::Replaced { child: child.clone() },
            keep: outcome.policy.keep,
            doubt: doubt.clone(),
            not_before: pass.job.options.hold_deletions_until,
        };
        match deleter.remove(pass, &live, removal).await {
            Ok(going) => instance.live = Some(going),
            Err(delete::Stopped::Kept(kept)) => instance.verdict = not_replaced(&kept),
            Err(delete::Stopped::Halted(Halt::Stale)) => pass.ending.next.again = true,
            Err(delete::Stopped::Halted(halt)) => instance.verdict = pass.verdict(halt),
        }
    }
}

fn not_replaced(kept: &Kept) -> Verdict {
    match kept {
        Kept::PruneDelay(_) => Verdict::new(
            State::Pending,
            "to be replaced once the reload is older than the prune delay",
        ),
        Kept::Rollout => Verdict::new(State::Held, format!("not replaced yet, because {kept}")),
        Kept::Keep(_) | Kept::Shelters(_) | Kept::HoldsParent => Verdict::new(
            State::Failed,
            format!("only a new object would do, but this one is kept because {kept}"),
        ),
        _ => Verdict::new(State::Pending, format!("not replaced yet, because {kept}")),
    }
}
