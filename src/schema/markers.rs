//! What the markers after a field's `|` do to its schema.

use serde_json::{Value, json};

use super::{
    field::{Change, Field, Note},
    finding::Finding,
    history::Path,
    immutable, lists,
    node::{self, LIST_MAP_KEYS, LIST_TYPE, Type},
    syntax::Marker,
    validate::validate_part,
    validations,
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
    "uniqueItems",
    "listType",
    "listMapKey",
    "validation",
    "renamedFrom",
    "removed",
];

const DEEPEST_OLD_NAME: usize = 32;

/// Applies every marker that is right, and returns a finding for each that is not.
pub(super) fn apply(markers: &[Marker], field: &mut Field, place: &[String]) -> Vec<Finding> {
    // A default takes the place of a required object, unless a marker says otherwise.
    if markers.iter().any(|marker| marker.name == "default") {
        field.required = false;
    }
    let mut findings: Vec<_> = markers
        .iter()
        .filter_map(|marker| apply_one(marker, field, place).err())
        .collect();
    if findings.is_empty() && !markers.is_empty() {
        findings.extend(contradictions(&field.schema));
        findings.extend(lists::complete(&mut field.schema).err());
    }
    if findings.is_empty() {
        let is_given = |name: &str| markers.iter().any(|marker| marker.name == name);
        findings.extend(validations::check_correlation(&field.schema).err());
        findings.extend(validations::settle_default(field, is_given).err());
        if field.is_removed() && field.holds_renamed() {
            let finding = Finding::unplaced("a removed field cannot be, or hold, a renamed one");
            findings.push(finding.help("give the old name a line of its own, with `removed=true`"));
        }
    }
    findings
}

fn apply_one(marker: &Marker, field: &mut Field, place: &[String]) -> Result<(), Finding> {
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
    let note = |change| Note {
        field: Vec::new(),
        place: place.to_vec(),
        change,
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
        "renamedFrom" => {
            let names = old_names(text).ok_or_else(|| must_be("a path in `spec`, such as `size` or `disk.class`"))?;
            field.notes.push(note(Change::RenamedFrom(names)));
            return Ok(());
        }
        "removed" => {
            if flag()? {
                field.notes.insert(0, note(Change::Removed(field.schema.clone())));
            }
            return Ok(());
        }
        "validation" => return validations::add(&mut field.schema, text, None),
        "uniqueItems" => {
            only_for(&[Type::List], "lists")?;
            // The API server refuses the keyword itself, as too costly to check.
            return if flag()? { set_list_type(field, "set") } else { Ok(()) };
        }
        "listType" => {
            only_for(&[Type::List], "lists")?;
            if !matches!(text.as_str(), "atomic" | "set" | "map") {
                return Err(must_be("`atomic`, `set` or `map`"));
            }
            return set_list_type(field, text);
        }
        "listMapKey" => {
            only_for(&[Type::List], "lists")?;
            field.schema[LIST_MAP_KEYS] = choices(text, Type::String).ok_or_else(|| must_be("a field's name"))?;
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

fn set_list_type(field: &mut Field, list_type: &str) -> Result<(), Finding> {
    if field.schema.get(LIST_TYPE).is_some_and(|earlier| earlier != list_type) {
        return Err(Finding::unplaced("the list is given two types").help("`uniqueItems=true` means `listType=set`"));
    }
    field.schema[LIST_TYPE] = json!(list_type);
    Ok(())
}

/// Paths between commas. Each starts at `spec`, whether or not it says so.
fn old_names(text: &str) -> Option<Vec<Path>> {
    let mut names = Vec::new();
    for name in text.split(',').map(str::trim) {
        let steps = name.strip_prefix("spec.").unwrap_or(name).split('.');
        let path: Path = std::iter::once("spec").chain(steps).map(str::to_owned).collect();
        let is_name = |step: &String| !step.is_empty() && !step.contains(['[', ']', '*', ' ']);
        if path.len() > DEEPEST_OLD_NAME || !path.iter().all(is_name) || names.contains(&path) {
            return None;
        }
        names.push(path);
    }
    Some(names)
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
