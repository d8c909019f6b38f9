//! Comparing two short schemas across their renames.
//!
//! A rename moves defaults out of the CRD, and turns `required` and CEL rules into other rules. So these three are
//! compared as they are written, once the old schema has been given the new names.

use serde_json::{Value, json};

use super::{Breakage, BreakageKind, breaking_changes};
use crate::{
    object::json,
    schema::{
        cel::{self, Token, VALIDATIONS},
        history::{Rename, node_at, node_at_mut},
        node,
        short::ShortDefinition,
    },
};

pub fn breaking_changes_of_short(old: &ShortDefinition, new: &ShortDefinition) -> Vec<Breakage> {
    let mut found = breaking_changes(&old.crd, &new.crd);
    if old.history.renames.is_empty() && new.history.renames.is_empty() {
        return found;
    }
    let mut old_schema = old.history.current.clone();
    for rename in &new.history.renames {
        if node_at(&old_schema, &rename.to).is_null() {
            rename_field(&mut old_schema, rename);
        }
    }
    let mut as_written = breaking_changes(
        &with_schema(&old.crd, &old_schema),
        &with_schema(&new.crd, &new.history.current),
    );
    as_written.retain(is_rewritten_by_renames);
    found.retain(|breakage| !is_rewritten_by_renames(breakage));
    [found, as_written].concat()
}

fn is_rewritten_by_renames(breakage: &Breakage) -> bool {
    use BreakageKind::*;
    matches!(breakage.kind, Required | NewRule { .. } | NewDefault { .. })
}

fn with_schema(crd: &Value, schema: &Value) -> Value {
    let mut crd = crd.clone();
    for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
        version["schema"]["openAPIV3Schema"] = schema.clone();
    }
    crd
}

fn rename_field(root: &mut Value, rename: &Rename) {
    let field = node_at(root, &rename.from).clone();
    let Some((old_name, holder)) = rename.from.split_last().filter(|_| !field.is_null()) else {
        return;
    };
    let is_required = node::required(node_at(root, holder)).any(|name| name == old_name);
    let mut schema = &mut *root;
    for step in &rename.to {
        if is_required {
            let names: Vec<&str> = node::required(schema).chain([step.as_str()]).collect();
            schema["required"] = json!(names);
        }
        schema = &mut schema["properties"][step];
        if schema.is_null() {
            *schema = json!({"type": "object"});
        }
    }
    *schema = field;

    let common = rename.from.iter().zip(&rename.to).take_while(|(from, to)| from == to);
    for depth in 1..=common.count() {
        let rules = node_at_mut(root, &rename.to[..depth]).and_then(|holder| holder.get_mut(VALIDATIONS));
        for rule in rules.and_then(Value::as_array_mut).into_iter().flatten() {
            rule["rule"] = json!(renamed_rule(
                json::text(&rule["rule"]),
                &rename.from[depth..],
                &rename.to[depth..]
            ));
        }
    }
}

/// The rule as its author would write it after the rename.
fn renamed_rule(rule: &str, from: &[String], to: &[String]) -> String {
    let spell = |path: &[String]| -> Vec<String> { path.iter().filter_map(|name| cel::identifier(name)).collect() };
    let mut text = String::new();
    let mut is_affected = false;
    for token in cel::tokens(rule) {
        let reference = match token {
            Token::Text(words) => {
                text += words;
                continue;
            }
            Token::Reference(reference) => reference,
        };
        let mut written = reference.variable.name().to_owned();
        let mut steps = &reference.steps[..];
        if let Some((head, rest)) = steps.split_at_checked(from.len())
            && head.iter().map(|step| step.name).eq(spell(from))
        {
            let dot = if head.iter().any(|step| step.is_optional) {
                ".?"
            } else {
                "."
            };
            written.extend(spell(to).iter().map(|name| format!("{dot}{name}")));
            steps = rest;
            is_affected = true;
        }
        written.extend(steps.iter().map(ToString::to_string));
        if reference.is_presence_test {
            written = format!("has({written})");
        }
        text += &written;
    }
    if is_affected { text } else { rule.to_owned() }
}
