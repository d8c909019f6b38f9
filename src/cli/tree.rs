//! A parent and its children, as `dev` and `explain` show them.

use serde_json::{Value as Json, json};

use super::output::{one_line, paint};
use crate::{
    object::{Key, json},
    pass::{ChildReport, Report},
    plan::deletion::Kept,
};

fn coloured(state: &str, width: usize) -> String {
    let style = match state {
        "ready" => "32",
        "invalid" | "failed" | "conflict" | "error" => "31",
        "held" | "unwanted" | "skipped" => "2",
        _ => "33",
    };
    paint(style, &format!("{state:width$}"))
}

/// The plain fields and conditions of the parent's status.
fn status(report: &Report) -> Vec<String> {
    let status = &report.parent["status"];
    let fields = json::entries(status).filter(|(name, _)| *name != "observedGeneration");
    let fields = fields.filter_map(|(name, value)| Some((name.as_str(), json::scalar_text(value)?)));
    let conditions = json::items(&status["conditions"]).iter();
    let conditions = conditions.map(|condition| {
        (
            json::text(&condition["type"]),
            json::text(&condition["status"]).to_owned(),
        )
    });
    let show = |(name, text): (&str, String)| {
        if text.contains(' ') {
            format!("{name}={text:.60?}")
        } else {
            format!("{name}={text:.60}")
        }
    };
    fields
        .filter(|(_, text)| !text.is_empty())
        .chain(conditions)
        .map(show)
        .collect()
}

pub fn tree(rule: &str, report: &Report) -> String {
    let parent = report.parent.key();
    let name = |child: &ChildReport| match &child.key {
        Some(key) if key.namespace == parent.namespace => format!("{} {}", key.kind, key.name),
        Some(key) => key.to_string(),
        None => "-".to_owned(),
    };
    let id_width = report.children.iter().map(|child| child.id.len()).max().unwrap_or(0);
    let name_width = report
        .children
        .iter()
        .map(|child| name(child).chars().count())
        .max()
        .unwrap_or(0);
    let child = |child: &ChildReport| {
        let state = coloured(child.state.as_str(), 8);
        format!(
            "{:id_width$}  {:name_width$}  {state}  {}",
            child.id,
            name(child),
            one_line(&child.message)
        )
    };
    let mut lines: Vec<String> = report.children.iter().map(child).collect();
    lines.extend(report.skipped.map(|reason| format!("left alone because {reason}")));
    let own_problems = report.problems.iter().filter(|problem| problem.child.is_none());
    lines.extend(own_problems.map(|problem| format!("{}  {}", coloured("error", 0), one_line(&problem.message))));
    lines.extend(
        report
            .kept
            .iter()
            .map(|(key, kept)| one_line(&format!("{key} is kept because {kept}"))),
    );
    lines.extend(
        report
            .notes
            .iter()
            .map(|note| one_line(note))
            .collect::<std::collections::BTreeSet<_>>(),
    );
    let status = status(report);
    if !status.is_empty() {
        lines.push(format!("status: {}", one_line(&status.join(" "))));
    }
    let mut text = format!(
        "{}  {}  (rule {rule})\n",
        paint("1", &parent.to_string()),
        coloured(report.summary(), 0)
    );
    for (at, line) in lines.iter().enumerate() {
        text += &format!(
            "{} {}\n",
            if at + 1 == lines.len() { "└─" } else { "├─" },
            line.trim_end()
        );
    }
    text
}

pub fn to_json(rule: &str, report: &Report) -> Json {
    let child = |child: &ChildReport| json!({"id": child.id, "object": child.key, "state": child.state.as_str(), "message": child.message});
    let kept = |(key, kept): &(Key, Kept)| json!({"object": key, "because": kept.to_string()});
    json!({
        "rule": rule,
        "object": report.parent.key(),
        "state": report.summary(),
        "cause": report.cause(),
        "children": Json::from_iter(report.children.iter().map(child)),
        "problems": Json::from_iter(report.problems.iter().map(ToString::to_string)),
        "kept": Json::from_iter(report.kept.iter().map(kept)),
        "notes": report.notes,
    })
}
