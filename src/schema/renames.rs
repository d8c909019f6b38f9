//! From a schema as templates see it to the schema of its CRD, which also accepts the old and removed fields.

mod checks;
mod rules;
mod spelling;

use serde_json::{Value, json};

use super::{
    cel::VALIDATIONS,
    field::{Change, Note},
    finding::Finding,
    history::{History, Rename, node_at, node_at_mut},
};
use crate::object::json;

/// The history that `notes` tell, and the CRD's schema. With no notes, that is `current` itself.
pub(super) fn derive(current: Value, notes: &[Note]) -> Result<(History, Value), Vec<Finding>> {
    let mut stored = current.clone();
    let mut history = History {
        current,
        ..History::default()
    };
    for note in notes {
        match &note.change {
            Change::Removed(schema) => {
                add_removed(&mut stored, &note.field, schema);
                history.removed.push(note.field.clone());
            }
            Change::RenamedFrom(old_names) => history.renames.extend(old_names.iter().map(|from| Rename {
                from: from.clone(),
                to: note.field.clone(),
            })),
        }
    }
    let findings = checks::check(notes, &history, &stored);
    if !findings.is_empty() {
        return Err(findings);
    }
    for rename in &history.renames {
        // The API server would fill it in, and so hide the value under the old name.
        remove_keyword(&mut stored, &rename.to, "default");
    }
    rules::hold_for_old_names(&mut stored, &history)?;
    for rename in &history.renames {
        add_old_name(&mut stored, rename);
    }
    Ok((history, stored))
}

fn remove_keyword(root: &mut Value, path: &[String], keyword: &str) -> Option<Value> {
    node_at_mut(root, path)?.as_object_mut()?.remove(keyword)
}

fn add_removed(root: &mut Value, path: &[String], schema: &Value) {
    let Some((name, outer)) = path.split_last() else { return };
    let Some(outer) = node_at_mut(root, outer) else { return };
    let mut field = schema.clone();
    relax(&mut field);
    field["description"] = json!("Removed. It is accepted and ignored.");
    outer["properties"][name] = field;
}

/// A removed field must not come back by itself, nor be impossible to take out.
fn relax(schema: &mut Value) {
    json::remove(schema, &["default"]);
    json::remove(schema, &[VALIDATIONS]);
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(relax);
    }
}

fn add_old_name(root: &mut Value, Rename { from, to }: &Rename) {
    let mut field = node_at(root, to).clone();
    field["description"] = json!(format!("Deprecated. Use {} instead.", to.join(".")));
    let mut schema = root;
    for step in from {
        schema = &mut schema["properties"][step];
        if schema.is_null() {
            *schema = json!({"type": "object", "description": "Deprecated. Its fields have moved."});
        }
    }
    *schema = field;
}

#[cfg(test)]
mod tests;
