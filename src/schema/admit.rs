//! What the API server would say to a write: the schema's structure first, then its CEL rules.

use serde_json::Value;

use super::{cel, finding::Finding, validate::validate_structure};

#[derive(Debug, Default)]
pub struct Admission {
    pub refusals: Vec<Finding>,
    /// The CEL rules that only an API server can judge. They must be reported, since they have not passed.
    pub unchecked: Vec<Finding>,
}

/// `old` is the object that `value` replaces. What is wrong in it already is forgiven while it stays as it is.
pub fn admit(value: &Value, old: Option<&Value>, schema: &Value) -> Admission {
    let mut refusals = validate_structure(value, schema);
    if let Some(old) = old {
        refusals.retain(|finding| has_changed(value, old, &finding.path));
    }
    if !refusals.is_empty() {
        let unchecked = Vec::new();
        return Admission { refusals, unchecked };
    }
    let verdicts = cel::run_rules(value, old, schema);
    Admission {
        refusals: verdicts.broken,
        unchecked: verdicts.unchecked,
    }
}

/// Everything for which the API server would refuse to create `value`, as far as that can be known here.
pub fn validate(value: &Value, schema: &Value) -> Vec<Finding> {
    admit(value, None, schema).refusals
}

/// An item of a list counts as changed with any change of the list.
fn has_changed(value: &Value, old: &Value, path: &[String]) -> bool {
    match path.split_first() {
        Some((step, rest)) if value.is_object() => has_changed(&value[step], &old[step], rest),
        _ => value != old,
    }
}
