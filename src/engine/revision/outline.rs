//! The fields, list items and lines that a template can render, read from its text alone.
//!
//! A template is not YAML until it is rendered, so this is an estimate. It only decides whether a reload waits.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed, and tested")]
static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"([A-Za-z0-9_./<-]+|\}\})["']?:(?: |$)"#).unwrap());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Field,
    Item,
    Line,
}

/// How many parts of each sort there are at each path.
#[derive(Default)]
pub struct Outline(BTreeMap<(String, Part), usize>);

impl Outline {
    pub fn of(template: &str) -> Self {
        let mut outline = Self::default();
        // The keys that enclose the current line, each with its column and its whole path.
        let mut parents: Vec<(usize, String)> = Vec::new();
        for line in without_comments(template).lines() {
            let text = line.trim();
            if text.is_empty() || text.starts_with("# ") {
                continue;
            }
            // A statement's indentation says nothing of where its output goes.
            if text.starts_with("{%") {
                outline.add("", Part::Line, 1);
                continue;
            }
            let content = text.trim_start_matches("- ");
            let column = line.trim_end().len() - content.len();
            while parents.last().is_some_and(|(start, _)| *start >= column) {
                parents.pop();
            }
            let parent = parents.last().map_or("", |(_, path)| path);
            if content != text {
                outline.add(parent, Part::Item, 1);
            }
            if let Some(path) = outline.add_line(parent, content) {
                parents.push((column, path));
            }
        }
        outline
    }

    /// Returns the path of the line's first key.
    fn add_line(&mut self, parent: &str, line: &str) -> Option<String> {
        let keys: Vec<&str> = KEY
            .captures_iter(line)
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .collect();
        let path = keys.first().map(|key| format!("{parent}.{key}"));
        match &path {
            None => self.add(parent, Part::Line, 1),
            Some(path) if keys.len() == 1 && !line.ends_with(':') => self.add(path, Part::Field, 1),
            Some(path) => {
                for key in &keys[1..] {
                    self.add(&format!("{path}.{key}"), Part::Field, 1);
                }
            }
        }
        if line.contains('[') {
            let lists = line.matches('[').count() - line.matches("[]").count();
            self.add(
                path.as_deref().unwrap_or(parent),
                Part::Item,
                lists + line.matches(',').count(),
            );
        }
        path
    }

    fn add(&mut self, path: &str, part: Part, count: usize) {
        *self.0.entry((path.to_owned(), part)).or_default() += count;
    }

    /// A path at which `new` has less than this one; empty for the top.
    pub fn lost_in(&self, new: &Self) -> Option<&str> {
        let ((path, _), _) = self
            .0
            .iter()
            .find(|(part, count)| new.0.get(part).unwrap_or(&0) < count)?;
        Some(path.trim_start_matches('.'))
    }
}

fn without_comments(template: &str) -> String {
    let mut kept = String::new();
    let mut rest = template;
    while let Some((before, comment)) = rest.split_once("{# ")
        && let Some((_, after)) = comment.split_once("#}")
    {
        kept.push_str(before);
        rest = after;
    }
    kept + rest
}
