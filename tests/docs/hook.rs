//! The program of docs/library.md, word for word.
#![allow(dead_code, reason = "the page's `main` is only compiled")]

use operule::Hooks;
use serde_json::Value;

fn hooks() -> Hooks {
    Hooks::default().with_filter("reversed", |input: &Value, _arguments: &[Value]| {
        let text = input.as_str().ok_or("expected text")?;
        Ok(text.chars().rev().collect::<String>().into())
    })
}

fn main() -> std::process::ExitCode {
    operule::main(hooks())
}

#[test]
fn the_guides_filter_works_in_a_rule() {
    use crate::support::{RulesDir, assert_has, blocks};

    assert_has(include_str!("hook.rs"), &[&blocks("docs/library.md", "rust")[0]]);
    let rule = "
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: mirror}
parent: {apiVersion: v1, kind: ServiceAccount}
children:
  mirror: {apiVersion: v1, kind: ConfigMap, inline: 'data: {name: {{ meta.name | reversed }} }'}
";
    let scenario = "
name: the name is reversed
steps:
  - apply: {apiVersion: v1, kind: ServiceAccount, metadata: {name: stressed}}
    expect: {ConfigMap/stressed: {data: {name: desserts}}}
";
    let directory = RulesDir::new(&[("rules/mirror.yaml", rule), ("tests/rules/mirror/a.yaml", scenario)]);
    assert_eq!(operule::Rules::new(directory.path(), hooks()).test().unwrap(), 1);
}
