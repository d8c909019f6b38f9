//! `immutable=true`, as CEL rules for the API server.

use serde_json::{Value, json};

use super::node;

const VALIDATIONS: &str = "x-kubernetes-validations";

const RESERVED: &[&str] = &[
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

pub(super) fn mark(schema: &mut Value) {
    schema[VALIDATIONS] = json!([{"rule": "self == oldSelf", "message": "is immutable"}]);
}

/// A field's own rule runs only while the field is present, so removing it and setting it again would get round it.
/// This adds a rule at the root against removing each immutable field.
pub(super) fn forbid_removal(root: &mut Value) {
    let mut rules = Vec::new();
    collect(root, "", "", true, &mut rules);
    if !rules.is_empty() {
        root[VALIDATIONS] = Value::Array(rules);
    }
}

fn collect(schema: &Value, path: &str, selector: &str, always_present: bool, rules: &mut Vec<Value>) {
    for (name, field) in node::properties(schema) {
        let Some(identifier) = identifier(name) else { continue };
        let (path, selector) = (format!("{path}.{name}"), format!("{selector}.?{identifier}"));
        let always_present =
            always_present && (field.get("default").is_some() || node::required(schema).any(|other| other == name));
        if field.get(VALIDATIONS).is_none() {
            collect(field, &path, &selector, always_present, rules);
        } else if !always_present {
            rules.push(json!({
                "rule": format!("!oldSelf{selector}.hasValue() || self{selector}.hasValue()"),
                "message": format!("{} is immutable and cannot be removed", path.trim_start_matches('.')),
            }));
        }
    }
}

/// A field's name as Kubernetes spells it in CEL, if it has such a spelling.
fn identifier(name: &str) -> Option<String> {
    if RESERVED.contains(&name) {
        return Some(format!("__{name}__"));
    }
    let reachable = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
    reachable.then(|| {
        name.replace("__", "__underscores__").replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__")
    })
}
