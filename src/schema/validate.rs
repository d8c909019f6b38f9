//! Checking a value against a structural schema. No message quotes the value: it may be Secret data.

use std::{collections::HashMap, sync::LazyLock};

use base64::Engine;
use regex::Regex;
use serde_json::{Map, Value};

use super::{
    finding::{Finding, FindingKind, below, quoted},
    lists,
    node::{self, Level, Type},
};
use crate::diagnostic::{did_you_mean, nearest};

static QUANTITY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(node::QUANTITY_PATTERN).ok());

/// Everything about `value` that the schema refuses. A null field counts as absent; CEL rules are not run.
pub fn validate_structure(value: &Value, schema: &Value) -> Vec<Finding> {
    Validator::default().run(value, schema, Level::Root)
}

/// As `validate_structure`, for a value that is not a whole Kubernetes object.
pub(super) fn validate_part(value: &Value, schema: &Value) -> Vec<Finding> {
    Validator::default().run(value, schema, Level::Nested)
}

#[derive(Default)]
struct Validator<'a> {
    path: Vec<String>,
    /// Each is compiled once, however many items it is held against. `None` if it does not compile.
    patterns: HashMap<&'a str, Option<Regex>>,
    findings: Vec<Finding>,
}

impl<'a> Validator<'a> {
    fn run(mut self, value: &Value, schema: &'a Value, level: Level) -> Vec<Finding> {
        self.check(value, schema, level);
        self.findings
    }

    fn report(&mut self, finding: Finding) {
        self.findings.push(finding.at(&self.path));
    }

    fn check_below(&mut self, step: String, value: &Value, schema: &'a Value) {
        self.path.push(step);
        self.check(value, schema, Level::Nested);
        self.path.pop();
    }

    fn check(&mut self, value: &Value, schema: &'a Value, level: Level) {
        if value.is_null() && schema["nullable"] == true {
            return;
        }
        if let Some(finding) = wrong_type(value, schema).or_else(|| outside_enum(value, schema)) {
            self.report(finding);
            return;
        }
        let finding = match value {
            Value::String(text) => self.off_pattern(text, schema).or_else(|| bad_text(text, schema)),
            Value::Number(number) => number.as_f64().and_then(|number| out_of_range(number, schema)),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.check_below(index.to_string(), item, &schema["items"]);
                }
                if let Some((index, finding)) = lists::first_repeat(items, schema) {
                    self.findings.push(finding.at(&below(&self.path, &index.to_string())));
                }
                wrong_size(items.len(), &schema["minItems"], &schema["maxItems"], "item")
            }
            Value::Object(fields) => {
                self.check_fields(fields, schema, level);
                wrong_size(
                    fields.len(),
                    &schema["minProperties"],
                    &schema["maxProperties"],
                    "field",
                )
            }
            Value::Null | Value::Bool(_) => None,
        };
        if let Some(finding) = finding {
            self.report(finding);
        }
    }

    fn check_fields(&mut self, fields: &Map<String, Value>, schema: &'a Value, level: Level) {
        for (key, value) in fields {
            if value.is_null() || node::is_undescribed_header(schema, key, level) {
                continue;
            }
            match node::field(schema, key) {
                Some(field) => self.check_below(key.clone(), value, field),
                None if node::is_open(schema) => {}
                None => {
                    let path = below(&self.path, key);
                    let message = format!("unknown field `{key}`");
                    self.findings
                        .push(Finding::unknown_field(&path, message, &node::field_names(schema)));
                }
            }
        }
        for name in node::required(schema) {
            let is_nullable = schema["properties"][name]["nullable"] == true;
            if fields.get(name).is_none_or(|value| value.is_null() && !is_nullable) {
                let finding = Finding::unplaced(format!("missing required field `{name}`"));
                self.report(finding.of_kind(FindingKind::MissingField));
            }
        }
    }

    fn off_pattern(&mut self, text: &str, schema: &'a Value) -> Option<Finding> {
        if node::is_quantity(schema) {
            if QUANTITY.as_ref()?.is_match(text) {
                return None;
            }
            return Some(Finding::unplaced("is not a quantity").help("write it like `2`, `500m` or `1.5Gi`"));
        }
        let pattern = schema["pattern"].as_str()?;
        let regex = self
            .patterns
            .entry(pattern)
            .or_insert_with(|| super::pattern::compile(pattern));
        if regex.as_ref()?.is_match(text) {
            return None;
        }
        Some(Finding::unplaced(format!("must match `{pattern}`")))
    }
}

fn wrong_type(value: &Value, schema: &Value) -> Option<Finding> {
    let wanted = Type::of(schema);
    let whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let fits = match wanted {
        Type::String => value.is_string(),
        Type::Integer => whole,
        Type::Number => value.is_number(),
        Type::Boolean => value.is_boolean(),
        Type::IntOrString => value.is_string() || whole || (value.is_number() && schema["format"] == "quantity"),
        Type::List => value.is_array(),
        Type::Object => value.is_object(),
        Type::Any => true,
    };
    if fits {
        return None;
    }
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) if whole => "an integer",
        Value::Number(_) => "a fraction",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let finding =
        Finding::unplaced(format!("expected {}, found {found}", wanted.noun())).of_kind(FindingKind::WrongType);
    Some(match (wanted, value) {
        (Type::String | Type::IntOrString, Value::Number(_) | Value::Bool(_)) => {
            finding.help("put it in quotes to make it a string")
        }
        (Type::Integer | Type::Number | Type::Boolean, Value::String(text))
            if serde_json::from_str(text).is_ok_and(|bare| wrong_type(&bare, schema).is_none()) =>
        {
            finding.help("write it without quotes")
        }
        (Type::List, Value::Object(_) | Value::String(_)) => finding.help("start each item with `- `"),
        _ => finding,
    })
}

fn outside_enum(value: &Value, schema: &Value) -> Option<Finding> {
    let choices = schema["enum"].as_array().filter(|choices| !choices.is_empty())?;
    if choices
        .iter()
        .any(|choice| choice == value || (value.is_number() && choice.as_f64() == value.as_f64()))
    {
        return None;
    }
    let words: Vec<_> = choices
        .iter()
        .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
        .collect();
    let help = value
        .as_str()
        .and_then(|text| nearest(text, words.iter().map(String::as_str)))
        .map(did_you_mean);
    Some(Finding {
        help,
        ..Finding::unplaced(format!("must be one of {}", quoted(&words)))
    })
}

fn out_of_range(number: f64, schema: &Value) -> Option<Finding> {
    let minimum = &schema["minimum"];
    let maximum = &schema["maximum"];
    let message = match (minimum.as_f64(), maximum.as_f64()) {
        (Some(low), _) if schema["exclusiveMinimum"] == true && number <= low => format!("must be above {minimum}"),
        (_, Some(high)) if schema["exclusiveMaximum"] == true && number >= high => format!("must be below {maximum}"),
        (Some(low), _) if number < low => format!("must be at least {minimum}"),
        (_, Some(high)) if number > high => format!("must be at most {maximum}"),
        _ if schema["format"] == "int32" && !(f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number) => {
            "must fit a 32-bit integer".to_owned()
        }
        _ => return None,
    };
    Some(Finding::unplaced(message))
}

fn wrong_size(size: usize, minimum: &Value, maximum: &Value, unit: &str) -> Option<Finding> {
    let size = size as u64;
    let (side, limit) = match (minimum.as_u64(), maximum.as_u64()) {
        (Some(low), _) if size < low => ("least", low),
        (_, Some(high)) if size > high => ("most", high),
        _ => return None,
    };
    let plural = if limit == 1 { "" } else { "s" };
    Some(Finding::unplaced(format!("must have at {side} {limit} {unit}{plural}")))
}

fn bad_text(text: &str, schema: &Value) -> Option<Finding> {
    match schema["format"].as_str() {
        Some("byte") if !is_base64(text) => Some(Finding::unplaced("is not base64").help("encode it with `b64encode`")),
        Some("date-time") if text.parse::<jiff::Timestamp>().is_err() => {
            Some(Finding::unplaced("is not a time").help("write it like `2030-01-31T12:00:00Z`"))
        }
        _ => wrong_size(
            text.chars().count(),
            &schema["minLength"],
            &schema["maxLength"],
            "character",
        ),
    }
}

/// As the API server decodes it: line breaks and stray final bits are let through.
fn is_base64(text: &str) -> bool {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config)
        .decode(text.replace(['\r', '\n'], ""))
        .is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::builtin;

    fn said(value: Value, schema: &Value) -> Vec<String> {
        validate_structure(&value, schema)
            .iter()
            .map(Finding::to_string)
            .collect()
    }

    #[test]
    fn mistakes_in_a_pod_are_all_found_and_placed() {
        let pod = json!({"metadata": {"lables": {}, "creationTimestamp": null}, "spec": {"containers": [{
            "env": [{"name": "PORT", "value": 80}],
            "ports": [{"containerPort": "80"}],
            "resources": {"limits": {"cpu": 0.5, "memory": "1GB"}},
            "livenessProbe": {"httpGet": {"port": 0.5}},
        }]}});
        assert_eq!(
            said(pod, &builtin("v1", "Pod").unwrap().schema()),
            [
                "metadata.lables: unknown field `lables` (did you mean `labels`?)",
                "spec.containers.0.env.0.value: expected a string, found an integer (put it in quotes to make it a string)",
                "spec.containers.0.livenessProbe.httpGet.port: expected an integer or a string, found a fraction \
                 (put it in quotes to make it a string)",
                "spec.containers.0.ports.0.containerPort: expected an integer, found a string (write it without quotes)",
                "spec.containers.0.resources.limits.memory: is not a quantity (write it like `2`, `500m` or `1.5Gi`)",
                "spec.containers.0: missing required field `name`",
            ]
        );
    }

    #[test]
    fn findings_have_kinds() {
        let pod = json!({"spec": {"hostnme": "a", "novelty": 1, "priority": 1e10, "subdomain": 1}});
        let findings = validate_structure(&pod, &builtin("v1", "Pod").unwrap().schema());
        let kinds: Vec<FindingKind> = findings.iter().map(|finding| finding.kind).collect();
        use FindingKind::*;
        assert_eq!(kinds, [MisspeltField, UnknownField, Invalid, WrongType, MissingField]);
    }

    #[test]
    fn no_message_quotes_the_value() {
        for schema in [
            json!({"type": "integer"}),
            json!({"type": "string", "enum": ["a"]}),
            json!({"type": "string", "pattern": "^a$"}),
            json!({"type": "string", "maxLength": 1}),
            json!({"type": "string", "format": "byte"}),
            json!({"type": "string", "format": "date-time"}),
        ] {
            let said = said(json!("hunter2!"), &schema);
            assert!(said.len() == 1 && !said[0].contains("hunter"), "{schema}: {said:?}");
        }
    }

    #[test]
    fn bounds_are_inclusive_unless_marked() {
        let schema = json!({"type": "number", "minimum": 1, "maximum": 3, "exclusiveMaximum": true});
        assert!(said(json!(1), &schema).is_empty());
        assert_eq!(said(json!(0.5), &schema), ["must be at least 1"]);
        assert_eq!(said(json!(3), &schema), ["must be below 3"]);
    }

    #[test]
    fn headers_nulls_and_preserved_fields_pass() {
        let schema = json!({"type": "object", "properties": {
            "metadata": {"type": "object", "properties": {"name": {"type": "string"}}},
            "spec": {"type": "object", "required": ["a"], "properties": {
                "a": {"type": "object", node::PRESERVE_UNKNOWN: true},
                "b": {"type": "string"},
            }},
        }});
        let fine = json!({"kind": "K", "metadata": {"labels": {}}, "spec": {"a": {"x": [1]}, "b": null}});
        assert!(said(fine, &schema).is_empty());
        assert_eq!(
            said(json!({"spec": {"a": null, "kind": "K"}}), &schema),
            [
                "spec.kind: unknown field `kind` (choose from `a`, `b`)",
                "spec: missing required field `a`"
            ]
        );
    }
}
