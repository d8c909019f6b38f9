//! The parts of a short schema that point at its fields: printer columns and the scale subresource.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{finding::Finding, node::Type, path::schema_at};

/// A column of `kubectl get`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// The heading.
    name: String,
    /// The field to show, such as `spec.replicas`, or a JSONPath as kubectl writes it.
    path: String,
    /// How to show it. Default: by the field's type.
    #[serde(rename = "type")]
    kind: Option<ColumnType>,
    /// Shows the column only with `-o wide`.
    #[serde(default)]
    wide: bool,
}

/// How a column is shown. A `date` is shown as an age.
#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ColumnType {
    String,
    Integer,
    Number,
    Boolean,
    Date,
}

/// The fields that `kubectl scale` and autoscalers use.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The integer that holds the wanted number of replicas, such as `spec.replicas`.
    spec: String,
    /// The integer that holds the number there are, such as `status.replicas`.
    status: String,
    /// The string that holds the pods' label selector, such as `status.selector`. An autoscaler needs it.
    selector: Option<String>,
}

/// The author's columns, then the standard ones whose headings are still free.
pub(super) fn printer_columns(columns: &[Column], root: &Value, findings: &mut Vec<Finding>) -> Vec<Value> {
    let mut printed = Vec::new();
    let mut headings = HashSet::new();
    for (index, column) in columns.iter().enumerate() {
        let index = index.to_string();
        let is_new = headings.insert(column.name.to_ascii_lowercase());
        if !is_new || column.name.trim().is_empty() {
            findings.push(Finding::new(
                &["columns", &index, "name"],
                "each column needs a name of its own",
            ));
        }
        match column.to_printer_column(root) {
            Ok(column) => printed.push(column),
            Err(finding) => findings.push(finding.at(&["columns", &index, "path"])),
        }
    }
    for column in standard_columns() {
        if !headings.contains(&column.name.to_ascii_lowercase()) {
            printed.push(column.printed_as(&column.path, ColumnType::String));
        }
    }
    printed
}

fn standard_columns() -> [Column; 4] {
    let of_ready = |name: &str, field: &str| Column {
        name: name.to_owned(),
        path: format!(r#".status.conditions[?(@.type=="Ready")].{field}"#),
        kind: None,
        wide: false,
    };
    let age = Column {
        name: "Age".to_owned(),
        path: ".metadata.creationTimestamp".to_owned(),
        kind: Some(ColumnType::Date),
        wide: false,
    };
    let message = Column {
        wide: true,
        ..of_ready("Message", "message")
    };
    [of_ready("Ready", "status"), of_ready("Reason", "reason"), message, age]
}

impl Column {
    fn to_printer_column(&self, root: &Value) -> Result<Value, Finding> {
        let path = dotted(&self.path);
        Ok(self.printed_as(&path, column_type(&path, root)?))
    }

    fn printed_as(&self, path: &str, default_type: ColumnType) -> Value {
        let mut column = json!({"name": self.name, "jsonPath": path, "type": self.kind.unwrap_or(default_type)});
        if self.wide {
            column["priority"] = json!(1);
        }
        column
    }
}

/// `spec.a`, `.spec.a` and `$.spec.a` are all `.spec.a`.
fn dotted(path: &str) -> String {
    format!(".{}", path.trim().trim_start_matches('$').trim_start_matches('.'))
}

/// Checks the path as far as it is plain field names, and infers a type if all of it is.
fn column_type(path: &str, root: &Value) -> Result<ColumnType, Finding> {
    if path.matches('[').count() != path.matches(']').count() {
        return Err(Finding::unplaced("the brackets of the path do not match"));
    }
    let mut steps = Vec::new();
    for step in path.split('.').skip(1).take_while(|step| !step.contains(['\\', '*'])) {
        match step.split_once('[') {
            Some(("", _)) => return schema_at(root, &steps).map(|_| ColumnType::String),
            Some((list, _)) => return schema_at(root, &[&steps[..], &[list]].concat()).map(|_| ColumnType::String),
            None => steps.push(step),
        }
    }
    Ok(
        match schema_at(root, &steps)?.map(|schema| (Type::of(schema), schema)) {
            Some((Type::Integer, _)) => ColumnType::Integer,
            Some((Type::Number, _)) => ColumnType::Number,
            Some((Type::Boolean, _)) => ColumnType::Boolean,
            Some((_, schema)) if schema["format"] == "date-time" => ColumnType::Date,
            _ => match steps[..] {
                ["metadata", "generation"] => ColumnType::Integer,
                ["metadata", "creationTimestamp" | "deletionTimestamp"] => ColumnType::Date,
                _ => ColumnType::String,
            },
        },
    )
}

impl Scale {
    pub(super) fn subresource(&self, root: &Value, findings: &mut Vec<Finding>) -> Value {
        let mut scale = json!({});
        for (field, path, keyword, parts, wanted) in [
            (
                "spec",
                Some(&self.spec),
                "specReplicasPath",
                &["spec"][..],
                Type::Integer,
            ),
            (
                "status",
                Some(&self.status),
                "statusReplicasPath",
                &["status"],
                Type::Integer,
            ),
            (
                "selector",
                self.selector.as_ref(),
                "labelSelectorPath",
                &["status", "spec"],
                Type::String,
            ),
        ] {
            let Some(path) = path.map(|path| dotted(path)) else {
                continue;
            };
            if let Err(finding) = check_scale_path(&path, parts, wanted, root) {
                findings.push(finding.at(&["scale", field]));
            }
            scale[keyword] = json!(path);
        }
        scale
    }
}

fn check_scale_path(path: &str, parts: &[&str], wanted: Type, root: &Value) -> Result<(), Finding> {
    let steps: Vec<_> = path.split('.').skip(1).collect();
    if !matches!(&steps[..], [part, _, ..] if parts.contains(part)) || path.contains('[') {
        return Err(Finding::unplaced(format!(
            "must be a dotted path below `{}`",
            parts.join("` or `")
        )));
    }
    match schema_at(root, &steps)?.map(Type::of) {
        Some(found) if found != wanted => Err(Finding::unplaced(format!(
            "`{}` is {}, not {}",
            steps.join("."),
            found.noun(),
            wanted.noun()
        ))),
        _ => Ok(()),
    }
}
