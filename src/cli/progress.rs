//! A rollout, as the commands show it.

use serde_json::{Value as Json, json};

use super::output::{one_line, paint};
use crate::plan::rollout::{Phase, Record};

const BAR_WIDTH: usize = 24;

/// The state, and how many parents have moved.
pub fn line(record: &Record) -> String {
    let style = match record.state {
        Phase::Complete => "32",
        Phase::Failed | Phase::Undone => "31",
        Phase::Progressing | Phase::Paused => "33",
    };
    let summary = paint(style, &one_line(&record.summary()));
    let parents = record.parents;
    if record.is_under_way() && parents.total > 0 {
        format!("{}/{} moved  {summary}", parents.moved, parents.total)
    } else {
        summary
    }
}

/// The same after a bar, in which the moved parents that are not ready are shaded.
pub fn bar(record: &Record) -> String {
    let parents = record.parents;
    let cells = |count: usize| (count.saturating_mul(BAR_WIDTH).div_ceil(parents.total.max(1))).min(BAR_WIDTH);
    let (moved, unready) = match record.state {
        Phase::Complete => (BAR_WIDTH, 0),
        Phase::Undone => (0, 0),
        _ => (cells(parents.moved), cells(parents.unavailable.min(parents.moved))),
    };
    format!(
        "{}{}{}  {}",
        paint("32", &"█".repeat(moved - unready)),
        paint(if parents.failed > 0 { "31" } else { "33" }, &"▒".repeat(unready)),
        paint("2", &"·".repeat(BAR_WIDTH - moved)),
        line(record)
    )
}

/// From which revision to which.
pub fn revisions(record: &Record) -> String {
    let stable = if record.stable.is_empty() {
        "unknown"
    } else {
        &record.stable
    };
    one_line(&match record.state {
        Phase::Complete if record.target.is_empty() => "-".to_owned(),
        Phase::Complete => record.target.clone(),
        Phase::Undone => format!("{stable} ← {}", record.target),
        _ => format!("{stable} → {}", record.target),
    })
}

pub fn to_json(record: &Record) -> Json {
    let is_at_step = record.is_under_way() && Some(record.step) < record.steps;
    json!({
        "state": record.state,
        "stable": record.stable,
        "target": record.target,
        "parents": record.parents,
        "step": is_at_step.then(|| record.step + 1),
        "steps": record.steps,
        "reason": record.reason(),
        "error": record.error,
    })
}
