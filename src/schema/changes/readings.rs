//! Changes after which templates would get another value from a parent that nobody has edited.
//!
//! Operule itself finds a renamed field's value, so the schema does not show what a parent relies on. A CRD with old or
//! removed fields therefore lists them in an annotation.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::breakage::{Breakage, BreakageKind, Reading, Step};
use crate::{
    object::{crd::Crd, json},
    schema::history::{History, Path, node_at},
};

pub const ANNOTATION: &str = "operule.dev/history";

/// The value of [`ANNOTATION`], as JSON.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    renamed: Vec<Reading>,
    removed: Vec<Path>,
}

pub fn annotation(history: &History) -> String {
    let mut renamed = Vec::new();
    for renames in history.renames.chunk_by(|one, other| one.to == other.to) {
        let field = &renames[0].to;
        let old_names = renames.iter().map(|rename| &rename.from);
        renamed.push(Reading {
            names: [field].into_iter().chain(old_names).cloned().collect(),
            default: node_at(&history.current, field)["default"].clone(),
        });
    }
    let removed = history.removed.clone();
    serde_json::json!(Record { renamed, removed }).to_string()
}

pub(super) fn changed_readings(old_crd: &Value, new_crd: &Value) -> Vec<Breakage> {
    let versions = [old_crd, new_crd].map(|crd| Crd::new(crd).stored_version());
    let [Some(old_version), Some(new_version)] = versions else {
        return Vec::new();
    };
    let schema = new_version.schema().unwrap_or(&Value::Null);
    let record = record_of(new_crd);
    let mut found = Vec::new();
    for mut was in record_of(old_crd).renamed {
        let Some(field) = was.names.first().cloned() else {
            continue;
        };
        let Some(is) = reading_of(&field, &record, schema) else {
            continue;
        };
        // To drop a name from the CRD is a breakage of its own.
        was.names.retain(|name| !node_at(schema, name).is_null());
        let old_names = is.names.iter().filter(|name| was.names.contains(name));
        let loses_default = !was.default.is_null() && was.default != is.default;
        if loses_default || !old_names.eq(&was.names) {
            found.push(Breakage {
                path: field.into_iter().map(Step::Field).collect(),
                ..Breakage::of_version(old_version, BreakageKind::Reread { was, is })
            });
        }
    }
    found
}

fn record_of(crd: &Value) -> Record {
    serde_json::from_str(json::text(&crd["metadata"]["annotations"][ANNOTATION])).unwrap_or_default()
}

/// `None` if templates no longer see the field.
fn reading_of(field: &Path, record: &Record, schema: &Value) -> Option<Reading> {
    if let Some(reading) = record.renamed.iter().find(|reading| reading.names.contains(field)) {
        return Some(reading.clone());
    }
    let node = node_at(schema, field);
    let is_removed = record.removed.iter().any(|removed| field.starts_with(removed));
    (!node.is_null() && !is_removed).then(|| Reading {
        names: vec![field.clone()],
        default: node["default"].clone(),
    })
}
