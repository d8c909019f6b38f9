//! `immutable=true`, as CEL rules for the API server.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{cel, node};

fn rule() -> Value {
    json!({"rule": "self == oldSelf", "message": "is immutable"})
}

pub(super) fn mark(schema: &mut Value) {
    cel::add_rule(schema, rule());
}

pub(super) fn is_mark(candidate: &Value) -> bool {
    *candidate == rule()
}

/// A field's own rule runs only while the field is present, so removing it and setting it again would get round it.
/// This adds a rule at the root against removing each immutable field.
pub(super) fn forbid_removal(root: &mut Value) {
    let mut rules = Vec::new();
    collect(
        root,
        &Route {
            path: String::new(),
            selector: String::new(),
            is_always_present: true,
        },
        &mut rules,
    );
    for rule in rules {
        cel::add_rule(root, rule);
    }
}

/// The way from the root to a field.
struct Route {
    /// As a message shows it.
    path: String,
    /// As CEL follows it, where any step may be absent.
    selector: String,
    /// Every step is required or has a default.
    is_always_present: bool,
}

fn collect(schema: &Value, outer: &Route, rules: &mut Vec<Value>) {
    let required: HashSet<&str> = node::required(schema).collect();
    for (name, field) in node::properties(schema) {
        let Some(identifier) = cel::identifier(name) else {
            continue;
        };
        let is_in_every_object = field.get("default").is_some() || required.contains(name.as_str());
        let route = Route {
            path: format!("{}.{name}", outer.path),
            selector: format!("{}.?{identifier}", outer.selector),
            is_always_present: outer.is_always_present && is_in_every_object,
        };
        if !cel::rules(field).iter().any(is_mark) {
            collect(field, &route, rules);
        } else if !route.is_always_present {
            rules.push(json!({
                "rule": format!("!oldSelf{0}.hasValue() || self{0}.hasValue()", route.selector),
                "message": format!("{} is immutable and cannot be removed", route.path.trim_start_matches('.')),
            }));
        }
    }
}
