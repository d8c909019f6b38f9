//! The signs that an object will not become ready by itself. Each function returns the cause, if there is one.

use serde_json::Value as Json;

use super::conditions::is_current;
use crate::{
    object::{Object, json},
    plan::{policy::Policy, problem::Reason},
};

pub(super) fn missed_deadline(live: &Object) -> Option<String> {
    let progressing = current(live, "Progressing", "False")?;
    if progressing["reason"] != "ProgressDeadlineExceeded" {
        return None;
    }
    // Only this one says why, as for a quota.
    let cause = current(live, "ReplicaFailure", "True").unwrap_or(progressing);
    Some(describe(live, "has passed its progress deadline", &cause["message"]))
}

pub(super) fn failed_pod(live: &Object) -> Option<String> {
    let status = &live["status"];
    if status["phase"] != "Failed" {
        return None;
    }
    let lists = [&status["initContainerStatuses"], &status["containerStatuses"]];
    let exit = lists.into_iter().flat_map(json::items).find_map(bad_exit);
    let cause = status["message"].as_str().map(str::to_owned).or(exit);
    Some(describe(live, "failed", &cause.into()))
}

fn bad_exit(container: &Json) -> Option<String> {
    let ended = &container["state"]["terminated"];
    let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
    let name = json::text(&container["name"]);
    Some(match ended["reason"].as_str() {
        Some(reason) => format!("{name} exited with {code} ({reason})"),
        None => format!("{name} exited with {code}"),
    })
}

/// By the condition that kstatus defines for it.
pub(super) fn declared(live: &Object) -> Option<String> {
    let stalled = current(live, "Stalled", "True")?;
    Some(describe(live, "is stalled", &stalled["message"]))
}

pub(super) fn of_custom(live: &Object, policy: &Policy) -> Option<String> {
    if policy.is_parent
        && let Some(ready) = current(live, "Ready", "False")
        && Reason::is_named(json::text(&ready["reason"]))
    {
        return Some(describe(live, "has an error", &ready["message"]));
    }
    missed_deadline(live)
}

fn current<'a>(live: &'a Object, kind: &str, status: &str) -> Option<&'a Json> {
    let condition = live.condition(kind)?;
    (condition["status"] == status && is_current(condition, live)).then_some(condition)
}

fn describe(live: &Object, what: &str, cause: &Json) -> String {
    let statement = format!("{} {} {what}", json::text(&live["kind"]), live.name());
    match json::text(cause) {
        "" => statement,
        cause => format!("{statement}: {cause}"),
    }
}
