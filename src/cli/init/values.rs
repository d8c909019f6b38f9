//! The short schema for a chart's values. It has no defaults, so that Helm's own merging still holds.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json, json};

use crate::{helm::Chart, object::json, schema::OTHER_FIELDS, yaml};

/// Below this depth Helm checks the values alone, which keeps the rule readable and its CRD small.
const DEEPEST: usize = 3;
const MOST_REFERENCES: usize = 8;
const LONGEST_DESCRIPTION: usize = 120;

static READ_VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\.Values\.([A-Za-z_]\w*)").ok());

/// The value of one of the chart's YAML or JSON files, or null.
pub fn data_of(chart: &Chart, file: &str) -> Json {
    let read = || {
        let text = yaml::decode(file, chart.files.get(file)?).ok()?;
        yaml::build_leniently(yaml::parse(&text).ok()?.first()?).ok()
    };
    read().unwrap_or_default()
}

pub fn fields(chart: &Chart) -> Map<String, Json> {
    let mut fields: Map<String, Json> = other_names(chart).map(|name| (name, "any".into())).collect();
    for (name, default) in json::entries(&data_of(chart, "values.yaml")) {
        fields.insert(name.clone(), type_of(default).into());
    }
    let schema = data_of(chart, "values.schema.json");
    for (name, property) in json::entries(&resolve(&schema, &schema)["properties"]) {
        fields.insert(name.clone(), field(property, &schema, 1));
    }
    fields
}

/// What the templates read, and the subcharts' values. `values.yaml` often has those only in comments.
fn other_names(chart: &Chart) -> impl Iterator<Item = String> {
    let mut names = Vec::new();
    for (_, contents) in chart.files.iter().filter(|(path, _)| path.starts_with("templates/")) {
        let text = String::from_utf8_lossy(contents);
        let found = READ_VALUE.iter().flat_map(|read| read.captures_iter(&text));
        names.extend(found.map(|found| found[1].to_owned()));
    }
    for dependency in json::items(&data_of(chart, "Chart.yaml")["dependencies"]) {
        let name = dependency["alias"].as_str().or(dependency["name"].as_str());
        names.extend(name.into_iter().chain(["global"]).map(str::to_owned));
    }
    names.into_iter()
}

fn type_of(default: &Json) -> &'static str {
    match default {
        Json::Bool(_) => "boolean",
        Json::Number(number) if number.is_f64() => "number",
        Json::Number(_) => "integer",
        Json::String(text) if !text.is_empty() => "string",
        Json::Array(_) => "[]any",
        Json::Object(_) => "object",
        // Charts write these for "not set", whatever the type.
        Json::String(_) | Json::Null => "any",
    }
}

fn resolve<'a>(mut schema: &'a Json, root: &'a Json) -> &'a Json {
    for _ in 0..MOST_REFERENCES {
        let pointer = json::text(&schema["$ref"]).strip_prefix('#');
        match pointer.and_then(|pointer| root.pointer(pointer)) {
            Some(target) => schema = target,
            None => break,
        }
    }
    schema
}

fn field(schema: &Json, root: &Json, depth: usize) -> Json {
    let schema = resolve(schema, root);
    let properties = &schema["properties"];
    if schema["type"] != "object" || json::is_empty(properties) || depth >= DEEPEST {
        let markers = markers(schema);
        let name = type_name(schema, root);
        if markers.is_empty() {
            return name.into();
        }
        return format!("{name} | {}", markers.join(" ")).into();
    }
    let mut fields = json!({});
    for (name, property) in json::entries(properties) {
        fields[name] = field(property, root, depth + 1);
    }
    if schema["additionalProperties"] != false || !json::is_empty(&schema["patternProperties"]) {
        fields[OTHER_FIELDS] = "any".into();
    }
    fields
}

fn type_name(schema: &Json, root: &Json) -> String {
    match json::text(&schema["type"]) {
        name @ ("string" | "integer" | "number" | "boolean" | "object") => name.to_owned(),
        "array" => match json::text(&resolve(&schema["items"], root)["type"]) {
            name @ ("string" | "integer" | "number" | "boolean" | "object") => format!("[]{name}"),
            _ => "[]any".to_owned(),
        },
        _ => "any".to_owned(),
    }
}

fn markers(schema: &Json) -> Vec<String> {
    let bounds: &[&str] = match json::text(&schema["type"]) {
        "integer" | "number" => &["minimum", "maximum"],
        "string" => &["minLength", "maxLength"],
        "array" => &["minItems", "maxItems"],
        _ => &[],
    };
    let bounds = bounds.iter().filter(|bound| schema[**bound].is_i64());
    let mut markers = Vec::from_iter(bounds.map(|bound| format!("{bound}={}", schema[*bound])));

    let is_plain = |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_control() || "\"\\".contains(c));
    let choices = Vec::from_iter(json::items(&schema["enum"]).iter().map(json::text));
    let is_choice = |choice: &&str| is_plain(choice) && !choice.contains([',', ' ']);
    if schema["type"] == "string" && !choices.is_empty() && choices.iter().all(is_choice) {
        markers.push(format!("enum=\"{}\"", choices.join(",")));
    }
    let description = json::text(&schema["description"]);
    if is_plain(description) && description.len() <= LONGEST_DESCRIPTION {
        markers.push(format!("description=\"{description}\""));
    }
    markers
}
