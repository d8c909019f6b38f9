//! The reference for rules has an example of each field, and the examples work.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod support;

use std::collections::BTreeSet;

use serde_json::Value;
use support::*;

const PAGES: [&str; 5] = [
    "docs/rules.md",
    "docs/inputs.md",
    "docs/children.md",
    "docs/status.md",
    "docs/deletion.md",
];

fn is_whole_rule(block: &str) -> bool {
    block.starts_with("apiVersion: operule.dev/v1")
}

/// Every example as a whole rule. A fragment continues the rule `shop`.
fn examples() -> Vec<String> {
    let all: Vec<String> = PAGES.iter().flat_map(|page| blocks(page, "yaml")).collect();
    let start = all.iter().find(|block| block.contains("metadata: {name: shop}\n"));
    let complete = |block: &String| {
        if is_whole_rule(block) {
            block.clone()
        } else {
            format!("{}{block}", start.unwrap())
        }
    };
    all.iter().map(complete).collect()
}

/// The templates that the pages show, each of which starts with its path in a comment.
fn write_templates(directory: &RulesDir) {
    for template in PAGES.iter().flat_map(|page| blocks(page, "jinja")) {
        let path = template.split(' ').nth(1).unwrap();
        directory.write(path, &template);
    }
}

#[test]
fn every_example_passes_check_without_a_warning() {
    let directory = RulesDir::new(&[]);
    write_templates(&directory);
    let mut faults = Vec::new();
    for rule in examples() {
        directory.write("rules/shown.yaml", &rule);
        let output = directory.run(&["check"]);
        let findings = format!("{}{}", output.stdout, output.stderr);
        if output.code != 0 || findings.contains("warning:") {
            faults.push(format!("{rule}\n{findings}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The paths of the fields that `schema` has and that none of `values` sets.
fn fields_without_example(schema: &Value, values: &[&Value], path: &str) -> BTreeSet<String> {
    let mut missing = BTreeSet::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let set: Vec<&Value> = values.iter().filter_map(|value| value.get(name)).collect();
        if set.is_empty() {
            missing.insert(path);
        } else {
            missing.extend(fields_without_example(field, &set, &path));
        }
    }
    if schema["items"].is_object() {
        let items: Vec<&Value> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
        missing.extend(fields_without_example(&schema["items"], &items, path));
    }
    if schema["additionalProperties"].is_object() {
        let maps = values.iter().filter_map(|value| value.as_object());
        let entries: Vec<&Value> = maps.flat_map(|map| map.values()).collect();
        missing.extend(fields_without_example(&schema["additionalProperties"], &entries, path));
    }
    missing
}

#[test]
fn every_field_of_a_rule_has_an_example() {
    let mut texts = examples();
    // The fields of `parent.schema` and of charts are shown on pages of their own.
    texts.extend(blocks("docs/short-schemas.md", "yaml"));
    texts.extend(blocks("docs/charts.md", "yaml"));
    let rules: Vec<Value> = texts.iter().map(|text| yaml(text)).collect();
    let schema = operule(&["schema"]).json();
    let missing = fields_without_example(&schema, &Vec::from_iter(&rules), "");
    assert!(missing.is_empty(), "{missing:#?}");
}
