//! The CEL rules of a schema (`x-kubernetes-validations`): checked when a rule loads, and evaluated without a cluster.
//!
//! The API server has the last word. Where this module cannot know what it would say, the verdict is "not checked".

mod evaluate;
mod program;
mod text;
mod types;

use serde_json::Value;

pub(super) use self::{
    evaluate::run_rules,
    text::{Reference, Token, Variable, field_named, identifier, is_transition, literal, tokens},
};
use super::{finding::Finding, node};
use crate::object::json;

pub(super) const VALIDATIONS: &str = "x-kubernetes-validations";

/// Whether `rule` would compile on a field of this schema.
pub(super) fn check(rule: &str, schema: &Value) -> Result<(), Finding> {
    let expression = program::parse(rule)?;
    types::inspect(&expression, schema).mistake.map_or(Ok(()), Err)
}

pub(super) fn rules(schema: &Value) -> &[Value] {
    json::items(&schema[VALIDATIONS])
}

pub(super) fn add_rule(schema: &mut Value, rule: Value) {
    let mut all = rules(schema).to_vec();
    if !all.contains(&rule) {
        all.push(rule);
    }
    schema[VALIDATIONS] = all.into();
}

/// Whether a rule of the schema, or of anything inside it, passes `test`.
pub(super) fn holds_rule(schema: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    rules(schema).iter().any(test) || node::inner(schema).any(|inner| holds_rule(inner, test))
}

/// What the API server says of a value that breaks the rule.
pub(super) fn message_of(rule: &Value) -> String {
    match rule["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("failed rule: {}", one_line(json::text(&rule["rule"]))),
    }
}

/// The API server refuses a message with a line break.
pub(super) fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests;
