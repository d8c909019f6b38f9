//! The CEL rules that an author writes: the marker `validation`, and `validations`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{cel, defaults::apply_defaults, field::Field, finding::Finding, immutable, node::LIST_TYPE};
use crate::object::json;

/// A CEL rule on `spec`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Validation {
    /// Must be true, as in `self.min <= self.max`. `self` is `spec`, and `oldSelf` is `spec` before an update.
    rule: String,
    /// What someone who breaks the rule is told. Default: the rule itself.
    message: Option<String>,
}

pub(super) fn add(schema: &mut Value, rule: &str, message: Option<&str>) -> Result<(), Finding> {
    cel::check(rule, schema)?;
    let mut entry = json!({"rule": rule.trim()});
    let message = message.filter(|message| !message.trim().is_empty());
    if let Some(message) = message {
        entry["message"] = json!(cel::one_line(message.trim()));
    } else if rule.trim().contains('\n') {
        // The API server insists on a message for a rule of several lines.
        entry["message"] = json!(cel::message_of(&entry));
    }
    cel::add_rule(schema, entry);
    Ok(())
}

pub(super) fn add_to_spec(spec: &mut Field, validations: &[Validation]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (index, Validation { rule, message }) in validations.iter().enumerate() {
        if let Err(finding) = add(&mut spec.schema, rule, message.as_deref()) {
            findings.push(finding.at(&["validations", &index.to_string(), "rule"]));
        }
    }
    // No rule runs on a manifest that has no `spec`, so that must not be a way round one.
    if findings.is_empty() && !validations.is_empty() {
        let default = spec.schema.get("default").cloned().unwrap_or(json!({}));
        if first_broken_by(default, &spec.schema).is_some() {
            json::remove(&mut spec.schema, &["default"]);
            spec.required = true;
        }
    }
    findings
}

/// A default that was written must pass the field's rules. An object that would get `{}`, and may not be empty, is
/// required instead.
pub(super) fn settle_default(field: &mut Field, is_given: impl Fn(&str) -> bool) -> Result<(), Finding> {
    let default = field.schema.get("default").cloned();
    let Some(broken) = default.and_then(|default| first_broken_by(default, &field.schema)) else {
        return Ok(());
    };
    if is_given("default") || field.schema["default"] != json!({}) {
        let finding = Finding::unplaced(format!("the default does not fit: {}", broken.message));
        return Err(finding.help("change the default or the rule"));
    }
    json::remove(&mut field.schema, &["default"]);
    field.required |= !is_given("required");
    Ok(())
}

fn first_broken_by(mut default: Value, schema: &Value) -> Option<Finding> {
    if !holds_authors_rule(schema) {
        return None;
    }
    apply_defaults(&mut default, schema);
    // The API server also tries a default as an update of itself.
    let verdicts = [None, Some(&default)].map(|old| cel::run_rules(&default, old, schema));
    verdicts.into_iter().flat_map(|verdicts| verdicts.broken).next()
}

fn holds_authors_rule(schema: &Value) -> bool {
    cel::holds_rule(schema, &|rule| !immutable::is_mark(rule))
}

/// The API server runs rules on a default as it is written, without the defaults of the fields in it.
pub(super) fn complete_defaults(schema: &mut Value) {
    if !holds_authors_rule(schema) {
        return;
    }
    if let Some(mut default) = schema.get("default").cloned() {
        apply_defaults(&mut default, schema);
        schema["default"] = default;
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(complete_defaults);
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(keyword) {
            complete_defaults(inner);
        }
    }
}

/// An item has an earlier self only in a list with a key.
pub(super) fn check_correlation(schema: &Value) -> Result<(), Finding> {
    let reads_old = |rule: &Value| cel::is_transition(json::text(&rule["rule"]));
    if schema[LIST_TYPE] != "map" && cel::holds_rule(&schema["items"], &reads_old) {
        let finding = Finding::unplaced("a rule of the items uses `oldSelf`, and nothing says which item was which");
        return Err(finding.help("give the list a key, as in `listType=map listMapKey=name`"));
    }
    Ok(())
}
