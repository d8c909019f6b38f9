//! The author's tools: `test`, `init`, `schema` and `completions`, and the tutorial that uses them.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

#[path = "tools/init.rs"]
mod init;
#[path = "tools/layers.rs"]
mod layers;
#[path = "tools/scenarios.rs"]
mod scenarios;
mod support;
#[path = "tools/tutorial.rs"]
mod tutorial;

use support::*;

/// A directory after `operule init`.
fn starter() -> RulesDir {
    let directory = RulesDir::new(&[]);
    directory.run(&["init"]).success();
    directory
}

/// The label and text of each fenced block of a page in docs/.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let fenced = text
        .split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap());
    fenced
        .map(|(label, text)| (label.to_owned(), format!("{text}\n")))
        .collect()
}
