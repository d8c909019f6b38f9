//! Making up a value for a schema.

use serde_json::{Map, Value, json};

use super::{
    node::{self, Type},
    validate::validate_part,
};

/// Tried in turn against a string's `pattern` and `format`.
const TEXTS: &[&str] = &[
    "sample",
    "a",
    "1",
    "sample-1",
    "sample.example.com",
    "1Gi",
    "1s",
    "1.0.0",
    "v1",
    "v1.0.0",
    "/sample",
    "SAMPLE",
    "Sample",
    "sample:1",
    "sample/sample",
    "https://example.com",
    "sample@example.com",
    "192.0.2.1",
    "192.0.2.0/24",
];

/// A schema may ask for any size; a sample stops here.
const LONGEST_TEXT: u64 = 1024;
const LONGEST_LIST: u64 = 8;
/// In bytes of JSON. Lists within lists would otherwise multiply without end.
const LARGEST_REPEATED_ITEM: usize = 16 << 10;

/// A plausible value with every field filled in. An unusual `pattern` may not be met.
pub fn sample(schema: &Value) -> Value {
    let mut fields: Map<_, _> = node::properties(schema)
        .map(|(name, field)| (name.clone(), sample(field)))
        .collect();
    if let Some(given) = schema.get("default").or_else(|| schema["enum"].get(0)) {
        return filled_in(given, schema, fields);
    }
    if let Some(values) = node::map_values(schema) {
        fields.insert("sample".to_owned(), sample(values));
    }
    match Type::of(schema) {
        Type::IntOrString if node::is_quantity(schema) => json!("1"),
        Type::IntOrString => json!(1),
        Type::String => text(schema),
        Type::Integer => json!(integer(schema) as i64),
        Type::Number => number(schema),
        Type::Boolean => json!(true),
        Type::List => list(schema),
        Type::Object | Type::Any => Value::Object(fields),
    }
}

fn list(schema: &Value) -> Value {
    let item = sample(&schema["items"]);
    let mut length = size(1, &schema["minItems"], &schema["maxItems"]).min(LONGEST_LIST);
    if length > 1 && item.to_string().len() > LARGEST_REPEATED_ITEM {
        length = 1;
    }
    Value::Array(vec![item; length as usize])
}

/// An object's default is often just `{}`, so it is laid over the samples of its fields.
fn filled_in(given: &Value, schema: &Value, mut fields: Map<String, Value>) -> Value {
    match given {
        Value::Object(given) if schema["enum"].is_null() => {
            fields.extend(given.clone());
            Value::Object(fields)
        }
        _ => given.clone(),
    }
}

fn size(wanted: u64, minimum: &Value, maximum: &Value) -> u64 {
    wanted
        .max(minimum.as_u64().unwrap_or(0))
        .min(maximum.as_u64().unwrap_or(u64::MAX))
}

fn text(schema: &Value) -> Value {
    let fixed = match schema["format"].as_str() {
        Some("date-time") => "2030-01-01T00:00:00Z",
        Some("date") => "2030-01-01",
        Some("duration") => "1h",
        Some("byte") => "c2FtcGxl",
        Some("uri") => "https://example.com",
        Some("email") => "sample@example.com",
        Some("ipv4") => "192.0.2.1",
        Some("ipv6") => "2001:db8::1",
        Some("cidr") => "192.0.2.0/24",
        Some("uuid") => "00000000-0000-4000-8000-000000000000",
        _ => return fitting_text(schema),
    };
    json!(fixed)
}

fn fitting_text(schema: &Value) -> Value {
    let sized = |text: &str| {
        let length = size(text.len() as u64, &schema["minLength"], &schema["maxLength"]).min(LONGEST_TEXT);
        Value::String(text.chars().cycle().take(length as usize).collect())
    };
    let fitting = TEXTS
        .iter()
        .map(|text| sized(text))
        .find(|text| validate_part(text, schema).is_empty());
    fitting.unwrap_or_else(|| sized("sample"))
}

/// The whole number within the bounds that is nearest to 1.
fn integer(schema: &Value) -> f64 {
    let low = schema["minimum"].as_f64().unwrap_or(f64::MIN);
    let high = schema["maximum"].as_f64().unwrap_or(f64::MAX);
    let low = if schema["exclusiveMinimum"] == true {
        low.floor() + 1.0
    } else {
        low.ceil()
    };
    let high = if schema["exclusiveMaximum"] == true {
        high.ceil() - 1.0
    } else {
        high.floor()
    };
    low.max(1.0).min(high)
}

fn number(schema: &Value) -> Value {
    let whole = json!(integer(schema) as i64);
    match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        (Some(low), Some(high)) if !validate_part(&whole, schema).is_empty() => json!(low.midpoint(high)),
        _ => whole,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_within_lists_do_not_multiply_without_end() {
        let mut schema = json!({"type": "string"});
        for _ in 0..30 {
            schema = json!({"type": "array", "minItems": 8, "items": schema});
        }
        assert!(sample(&schema).to_string().len() < 1 << 20);
    }

    #[test]
    fn samples_respect_defaults_enums_and_bounds() {
        for (schema, expected) in [
            (json!({"type": "integer", "minimum": 0}), json!(1)),
            (
                json!({"type": "integer", "minimum": 3, "exclusiveMinimum": true}),
                json!(4),
            ),
            (json!({"type": "integer", "maximum": -2}), json!(-2)),
            (json!({"type": "number", "minimum": 0.25, "maximum": 0.75}), json!(0.5)),
            (json!({"type": "string", "enum": ["a", "b"]}), json!("a")),
            (
                json!({"type": "string", "enum": ["a", "b"], "default": "b"}),
                json!("b"),
            ),
            (json!({"type": "string", "maxLength": 3}), json!("sam")),
            (json!({"type": "string", "pattern": "^[0-9]+Gi$"}), json!("1Gi")),
            (json!({"type": "array", "items": {"type": "boolean"}}), json!([true])),
            (
                json!({"type": "object", "additionalProperties": {"type": "integer"}}),
                json!({"sample": 1}),
            ),
            (
                json!({"type": "object", "default": {}, "properties": {"a": {"type": "integer"}}}),
                json!({"a": 1}),
            ),
        ] {
            assert_eq!(sample(&schema), expected, "{schema}");
        }
    }
}
