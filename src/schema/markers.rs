//! What the markers after a field's `|` do to its schema.

use serde_json::{Value, json};

use super::{
    field::Field,
    finding::Finding,
    immutable,
    node::{self, Type},
    syntax::Marker,
    validate::validate_part,
};

const MARKERS: &[&str] = &[
    "required",
    "default",
    "description",
    "enum",
    "minimum",
    "maximum",
    "pattern",
    "immutable",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Applies every marker that is right, and returns a finding for each that is not.
pub(super) fn apply(markers: &[Marker], field: &mut Field) -> Vec<Finding> {
    // A default takes the place of a required object, unless a marker says otherwise.
    if markers.iter().any(|marker| marker.name == "default") {
        field.required = false;
    }
    let mut findings: Vec<_> = markers
        .iter()
        .filter_map(|marker| apply_one(marker, field).err())
        .collect();
    if findings.is_empty() && !markers.is_empty() {
        findings.extend(contradictions(&field.schema));
    }
    findings
}

fn apply_one(marker: &Marker, field: &mut Field) -> Result<(), Finding> {
    let Marker { name, value: text, .. } = marker;
    let kind = Type::of(&field.schema);
    let only_for = |kinds: &[Type], what: &str| {
        if kinds.contains(&kind) {
            return Ok(());
        }
        Err(Finding::unplaced(format!(
            "`{name}` is for {what}, and this field is {}",
            kind.noun()
        )))
    };
    let must_be = |what: &str| Finding::unplaced(format!("`{name}` must be {what}"));
    let flag = || text.parse::<bool>().map_err(|_| must_be("`true` or `false`"));
    let count = || {
        text.parse::<u32>()
            .map(Value::from)
            .map_err(|_| must_be("a whole number, 0 or more"))
    };
    field.schema[*name] = match *name {
        "required" => {
            field.required = flag()?;
            return Ok(());
        }
        "immutable" => {
            if flag()? {
                immutable::mark(&mut field.schema);
                field.holds_immutable = true;
            }
            return Ok(());
        }
        "description" => json!(text),
        "default" if marker.quoted && kind == Type::IntOrString => json!(text),
        "default" => literal(text, kind).ok_or_else(|| must_be(kind.noun()))?,
        "enum" => {
            only_for(&[Type::String, Type::Integer, Type::Number], "strings and numbers")?;
            choices(text, kind).ok_or_else(|| must_be(&format!("choices between commas, each {}", kind.noun())))?
        }
        "minimum" | "maximum" => {
            only_for(&[Type::Integer, Type::Number], "numbers")?;
            literal(text, kind).ok_or_else(|| must_be(kind.noun()))?
        }
        "pattern" => {
            only_for(&[Type::String], "strings")?;
            super::pattern::check(text).map_err(|error| must_be("a regular expression").help(error.to_string()))?;
            json!(text)
        }
        "minLength" | "maxLength" => {
            only_for(&[Type::String], "strings")?;
            count()?
        }
        "minItems" | "maxItems" => {
            only_for(&[Type::List], "lists")?;
            count()?
        }
        _ => return Err(Finding::unplaced(format!("unknown marker `{name}`")).choose_from(name, MARKERS)),
    };
    Ok(())
}

fn choices(text: &str, kind: Type) -> Option<Value> {
    let mut choices = Vec::new();
    for choice in text.split(',').map(str::trim) {
        if choice.is_empty() {
            return None;
        }
        choices.push(literal(choice, kind)?);
    }
    Some(choices.into())
}

/// Reads marker text as a value of the field's type.
fn literal(text: &str, kind: Type) -> Option<Value> {
    let parsed = || serde_json::from_str::<Value>(text).ok();
    match kind {
        Type::String => Some(json!(text)),
        Type::IntOrString => parsed().filter(Value::is_i64).or_else(|| Some(json!(text))),
        Type::Integer => parsed().filter(Value::is_i64),
        Type::Number => parsed().filter(Value::is_number),
        Type::Boolean => parsed().filter(Value::is_boolean),
        Type::List => parsed().filter(Value::is_array),
        Type::Object | Type::Any => parsed().filter(Value::is_object),
    }
}

/// Markers that are each right, but not together.
fn contradictions(schema: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (low, high) in [
        ("minimum", "maximum"),
        ("minLength", "maxLength"),
        ("minItems", "maxItems"),
    ] {
        if schema[low]
            .as_f64()
            .zip(schema[high].as_f64())
            .is_some_and(|(low, high)| low > high)
        {
            findings.push(Finding::unplaced(format!(
                "`{low}` is above `{high}`, so no value fits"
            )));
        }
    }
    if let Some(default) = schema.get("default") {
        if holds_null(default, schema) {
            findings.push(Finding::unplaced("the default holds a null").help("leave that field out"));
        }
        for mut misfit in validate_part(default, schema) {
            let help = misfit.help.take();
            findings.push(Finding {
                help,
                ..Finding::unplaced(format!("the default does not fit: {misfit}"))
            });
        }
    }
    findings
}

/// The API server takes a null field for absent in an object, but refuses it in a default.
fn holds_null(value: &Value, schema: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds_null(item, &schema["items"])),
        Value::Object(fields) => fields.iter().any(|(key, value)| match node::field(schema, key) {
            Some(field) => value.is_null() || holds_null(value, field),
            None => value.is_null() && !node::is_open(schema),
        }),
        _ => false,
    }
}
