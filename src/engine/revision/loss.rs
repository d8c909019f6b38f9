//! Tells a reload that takes something away from one that only adds or changes values.
//!
//! Any file that is cut short, at whatever byte, takes something away unless the revision stays the same. Where the test
//! is unsure it says that something is lost, since that costs only a wait.

use serde_json::Value as Json;

use super::{Revision, outline::Outline};
use crate::rule::Rule;

/// The lists of a child whose items are names, so that changing one takes the old name away.
const LISTS_OF_NAMES: [&str; 4] = ["after", "createOnly", "inPlace", "kinds"];

/// One thing that a new revision lacks. It names places and never values, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("the end of {0}")]
    EndOfFile(String),
    #[error("`{0}` of the rule")]
    RuleField(String),
    #[error("a part of {file}, at `{path}`")]
    TemplatePart { file: String, path: String },
    #[error("a part of {0}")]
    ChartPart(String),
    #[error("the value of the parameter `{0}`")]
    Parameter(String),
    #[error("the CRD {0}")]
    Crd(String),
    #[error("`{path}` of the CRD {crd}")]
    CrdField { crd: String, path: String },
}

/// The first thing that `new` lacks of the revision that runs.
pub fn takes_away(running: &Revision, new: &Revision) -> Option<Loss> {
    if running.is_same(new) {
        return None;
    }
    lost_path(&running.rule.document.value, &new.rule.document.value, "")
        .map(Loss::RuleField)
        .or_else(|| lost_in_templates(&running.rule, &new.rule))
        .or_else(|| lost_in_charts(&running.rule, &new.rule))
        .or_else(|| lost_parameter(running, new))
        .or_else(|| lost_in_crds(running, new))
        .or_else(|| cut_file(running, new))
}

/// A cut in the middle of the last value leaves every field in place, so only the text shows it. If the file was also
/// edited, the line break that is missing at its end does.
fn cut_file(running: &Revision, new: &Revision) -> Option<Loss> {
    running.files.iter().find_map(|old| {
        let new = new.files.iter().find(|new| new.name == old.name)?;
        let is_prefix = new.text.len() < old.text.len() && old.text.starts_with(&new.text);
        let ends_within_line = old.text.ends_with('\n') && !new.text.ends_with('\n');
        (is_prefix || ends_within_line).then(|| Loss::EndOfFile(old.name.clone()))
    })
}

fn lost_in_templates(running: &Rule, new: &Rule) -> Option<Loss> {
    for old in running.library.sources() {
        let outline = Outline::of(&old.text);
        let lost_in = |text: &str| outline.lost_in(&Outline::of(text));
        let path = match new.library.sources().find(|new| new.name == old.name) {
            Some(new) => lost_in(&new.text),
            None if new.library.sources().any(|renamed| lost_in(&renamed.text).is_none()) => None,
            None => lost_in(""),
        };
        if let Some(path) = path {
            return Some(Loss::TemplatePart {
                file: old.name.clone(),
                path: path.to_owned(),
            });
        }
    }
    None
}

/// Whether a file of a chart is gone, or has lost lines. A chart is copied file by file, and is not YAML until it runs.
fn lost_in_charts(running: &Rule, new: &Rule) -> Option<Loss> {
    running.children.iter().find_map(|child| {
        let old = child.chart()?;
        let files = &old.opened.as_ref().ok()?.files;
        let new = new.children.iter().find(|new| new.id == child.id)?.chart()?;
        let is_lost = |path: &String, old: &[u8]| {
            let new = new.opened.as_ref().ok().and_then(|chart| chart.files.get(path));
            let lines = |text: &[u8]| text.iter().filter(|byte| **byte == b'\n').count();
            new.is_none_or(|new| lines(new) < lines(old) || (new.len() < old.len() && old.starts_with(new)))
        };
        let (path, _) = files.iter().find(|(path, contents)| is_lost(path, contents))?;
        Some(Loss::ChartPart(format!("{}/{path}", old.source.name)))
    })
}

fn lost_parameter(running: &Revision, new: &Revision) -> Option<Loss> {
    let is_lost = |name: &&String| {
        !new.settings.contains(*name) || lost_path(&running.rule.params[name], &new.rule.params[name], "").is_some()
    };
    running.settings.iter().find(is_lost).cloned().map(Loss::Parameter)
}

fn lost_in_crds(running: &Revision, new: &Revision) -> Option<Loss> {
    running.crds.iter().find_map(|(name, old)| match new.crds.get(name) {
        Some(new) => lost_path(old, new, "").map(|path| Loss::CrdField {
            crd: name.clone(),
            path,
        }),
        None => Some(Loss::Crd(name.clone())),
    })
}

/// The path of something in `old` that `new` lacks. Both are the values of `key`, with which the path starts.
fn lost_path(old: &Json, new: &Json, key: &str) -> Option<String> {
    let below = |path: &str| {
        if key.is_empty() {
            path.to_owned()
        } else {
            format!("{key}.{path}")
        }
    };
    let is_kept = match (old, new) {
        (Json::Null, _) => true,
        (Json::Object(old), Json::Object(_)) => {
            let path = old
                .iter()
                .find_map(|(name, value)| lost_path(value, &new[name], name))?;
            return Some(below(&path));
        }
        (Json::Array(old), Json::Array(new)) if LISTS_OF_NAMES.contains(&key) => {
            old.iter().all(|name| new.contains(name))
        }
        (Json::Array(old), Json::Array(new)) => {
            return lost_item(old, new).map(|path| below(&path));
        }
        (Json::String(old), Json::String(new)) if key == "inline" => {
            return Outline::of(old).lost_in(&Outline::of(new)).map(below);
        }
        (Json::Object(_) | Json::Array(_), _) | (_, Json::Null) => false,
        _ => true,
    };
    if is_kept { None } else { Some(key.to_owned()) }
}

/// Each old item needs a new one of its own that lacks nothing of it, in any order.
fn lost_item(old: &[Json], new: &[Json]) -> Option<String> {
    let mut free: Vec<&Json> = new.iter().collect();
    let mut changed = Vec::new();
    for (index, item) in old.iter().enumerate() {
        if let Some(at) = free.iter().position(|new| *new == item) {
            free.remove(at);
        } else {
            changed.push((index.to_string(), item));
        }
    }
    for (index, item) in changed {
        let Some(at) = free.iter().position(|new| lost_path(item, new, "").is_none()) else {
            let within = free.first().and_then(|nearest| lost_path(item, nearest, &index));
            return Some(within.unwrap_or(index));
        };
        free.remove(at);
    }
    None
}

#[cfg(test)]
mod tests;
