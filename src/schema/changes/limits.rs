//! Comparing the values that two nodes of one type allow.

use serde_json::Value;

use super::breakage::BreakageKind;
use crate::{
    object::json,
    schema::{finding::quoted, node},
};

const VALIDATIONS: &str = "x-kubernetes-validations";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";

const LEAST_SIZES: [&str; 3] = ["minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
/// Whether one value of these allows all that another does is not worked out, so any new value counts.
const OPAQUE: [&str; 9] = [
    "pattern",
    "format",
    "multipleOf",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
];

/// Each way in which `new` itself, without what is below it, allows less than `old` or means something else.
pub fn tightened(old: &Value, new: &Value) -> Vec<BreakageKind> {
    let mut narrowed = bounds(old, new);
    narrowed.extend(opaque_keywords(old, new));
    narrowed.extend(choices(old, new));
    narrowed.extend(uniqueness(old, new));
    if old["nullable"] == true && new["nullable"] != true {
        narrowed.push("can no longer be null".to_owned());
    }
    let mut found: Vec<BreakageKind> = narrowed.into_iter().map(BreakageKind::Narrowed).collect();
    found.extend(new_rules(old, new));
    if let Some(from) = old.get("default")
        && let Some(to) = new.get("default")
        && from != to
    {
        found.push(BreakageKind::NewDefault {
            from: from.clone(),
            to: to.clone(),
        });
    }
    found
}

fn bounds(old: &Value, new: &Value) -> Vec<String> {
    let is_raised = |keyword: &&str, lowest: f64| {
        let before = old[keyword].as_f64().unwrap_or(lowest);
        new[keyword].as_f64().is_some_and(|bound| bound > before)
    };
    let is_lowered = |keyword: &&str| {
        let before = old[keyword].as_f64().unwrap_or(f64::INFINITY);
        new[keyword].as_f64().is_some_and(|bound| bound < before)
    };
    let mut keywords = Vec::new();
    if is_raised(&"minimum", f64::NEG_INFINITY) {
        keywords.push("minimum");
    }
    keywords.extend(LEAST_SIZES.into_iter().filter(|keyword| is_raised(keyword, 0.0)));
    keywords.extend(UPPER_BOUNDS.into_iter().filter(is_lowered));
    keywords.into_iter().map(|keyword| changed(keyword, old, new)).collect()
}

fn opaque_keywords(old: &Value, new: &Value) -> Vec<String> {
    let is_harmless = |keyword: &str| match keyword {
        "format" => matches!(json::text(&new["format"]), "int64" | "double"),
        // It only spells the type out.
        "anyOf" => new[node::INT_OR_STRING] == true,
        _ => new[keyword] == false,
    };
    OPAQUE
        .into_iter()
        .filter(|keyword| !new[keyword].is_null() && new[keyword] != old[keyword] && !is_harmless(keyword))
        .map(|keyword| changed(keyword, old, new))
        .collect()
}

fn changed(keyword: &str, old: &Value, new: &Value) -> String {
    match &old[keyword] {
        Value::Null => format!("gains {keyword}={}", new[keyword]),
        before => format!("has {keyword}={}, and had {before}", new[keyword]),
    }
}

fn choices(old: &Value, new: &Value) -> Option<String> {
    let allowed = new["enum"].as_array()?;
    let Some(before) = old["enum"].as_array() else {
        return Some(changed("enum", old, new));
    };
    let lost: Vec<String> = before
        .iter()
        .filter(|choice| !allowed.contains(choice))
        .map(|choice| json::scalar_text(choice).unwrap_or_else(|| choice.to_string()))
        .collect();
    (!lost.is_empty()).then(|| format!("can no longer be {}", quoted(&lost)))
}

fn uniqueness(old: &Value, new: &Value) -> Option<String> {
    let keys = json::items(&new[LIST_KEYS]);
    // Items that differ in some keys also differ in more of them, and as wholes.
    let was_keyed = old[LIST_TYPE] == "map";
    let has_old_keys = was_keyed && json::items(&old[LIST_KEYS]).iter().all(|key| keys.contains(key));
    match json::text(&new[LIST_TYPE]) {
        "set" if old[LIST_TYPE] != "set" && !was_keyed => Some("can no longer repeat an item".to_owned()),
        "map" if !has_old_keys => {
            let keys: Vec<&str> = keys.iter().map(json::text).collect();
            Some(format!("can no longer have two items with the same {}", quoted(&keys)))
        }
        _ => None,
    }
}

fn new_rules(old: &Value, new: &Value) -> Vec<BreakageKind> {
    let rules_of = |schema| json::items(json::at(schema, &[VALIDATIONS])).iter();
    let mut added = Vec::new();
    added_fields(old, new, &mut added);
    rules_of(new)
        .map(|entry| json::text(&entry["rule"]))
        .filter(|rule| !rules_of(old).any(|entry| entry["rule"] == *rule))
        .map(|rule| BreakageKind::NewRule {
            rule: rule.to_owned(),
            is_guarded: added.iter().any(|name| rule_selects(rule, name)),
        })
        .collect()
}

/// The names of the fields that `new` has and `old` lacks, at any depth.
fn added_fields<'a>(old: &Value, new: &'a Value, added: &mut Vec<&'a str>) {
    for (name, field) in node::properties(new) {
        match old["properties"].get(name) {
            Some(before) => added_fields(before, field, added),
            None => added.push(name),
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if new[keyword].is_object() {
            added_fields(&old[keyword], &new[keyword], added);
        }
    }
}

/// Whether the text of a CEL rule selects a field of this name, as in `self.name` or `self.?name`.
pub fn rule_selects(rule: &str, name: &str) -> bool {
    rule.split('.').skip(1).any(|rest| {
        let after = rest.trim_start_matches('?').strip_prefix(name);
        after.is_some_and(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    })
}
