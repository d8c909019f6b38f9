//! Says an error that several parents share once.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::{
    cli::output::{count, one_line},
    object::Key,
    pass::Report,
    plan::problem::Problem,
};

const EXAMPLES: usize = 3;

/// What the parents that share an error have in common.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    rule: String,
    pattern: String,
    /// The items of an `each` can fail alike under one parent. Each of those is said.
    repeat: usize,
}

struct SharedError {
    /// As the first parent has it.
    message: String,
    first: Key,
    others: Vec<Key>,
}

#[derive(Default)]
pub struct Errors(IndexMap<Likeness, SharedError>);

impl Errors {
    pub fn add(&mut self, rule: &str, report: &Report) {
        let parent = report.parent.key();
        let mut repeats = HashMap::<String, usize>::new();
        for problem in report.faults() {
            let pattern = without_names(problem, report);
            let repeat = repeats.entry(pattern.clone()).or_default();
            *repeat += 1;
            let likeness = Likeness {
                rule: rule.to_owned(),
                pattern,
                repeat: *repeat,
            };
            self.0
                .entry(likeness)
                .and_modify(|error| error.others.push(parent.clone()))
                .or_insert_with(|| SharedError {
                    message: problem.to_string(),
                    first: parent.clone(),
                    others: Vec::new(),
                });
        }
    }

    pub fn print(&self) {
        for SharedError { message, first, others } in self.0.values() {
            eprintln!("error: {first}: {}", one_line(message));
            if others.is_empty() {
                continue;
            }
            let parents = std::iter::once(first).chain(others);
            let mut examples: Vec<String> = parents.take(EXAMPLES).map(Key::to_string).collect();
            if others.len() >= EXAMPLES {
                examples.push("…".to_owned());
            }
            let total = count(others.len() + 1, "parent");
            eprintln!("  {total} have this error: {}", examples.join(", "));
        }
    }
}

/// The problem's text, less the names of its parent and child as Operule and the API server write them.
fn without_names(problem: &Problem, report: &Report) -> String {
    let child = report
        .children
        .iter()
        .find(|child| problem.child.as_ref() == Some(&child.id) && child.message == problem.message);
    let parent = report.parent.key();
    let mut text = problem.to_string();
    // A child's name often starts with its parent's, so it goes first.
    for key in child.and_then(|child| child.key.as_ref()).into_iter().chain([&parent]) {
        text = text.replace(&key.to_string(), &key.kind);
        for name in [&key.name, &key.namespace] {
            text = text.replace(&format!("\"{name}\""), "\"\"");
        }
    }
    text
}
