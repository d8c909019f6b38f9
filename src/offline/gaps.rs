//! Tells a template that is wrong from one that reads what only a cluster would fill in: a status, a field that the API
//! server assigns, or an input that was not given.

use super::render::Rendering;
use crate::{
    diagnostic::Diagnostic,
    object::json,
    rule::{Child, Rule},
    schema,
};

pub fn is_gap(rule: &Rule, rendering: &Rendering, error: &Diagnostic) -> bool {
    let Some(expression) = &error.expression else {
        return false;
    };
    let mut paths: Vec<&[String]> = Vec::new();
    for path in &expression.sources {
        paths.push(path);
        if let Some(value) = rule.lets.get(&path[0]) {
            paths.extend(rule.references_of(value).into_iter().map(|reference| &*reference.path));
        }
    }
    let is_missing = |path: &[String]| {
        let steps: Vec<&str> = path.iter().map(String::as_str).collect();
        match steps[..] {
            [name, ..] if rule.lets.contains_key(name) => false,
            ["inputs", ..] if rendering.lacks_an_input => true,
            ["children", id, ref field @ ..] if is_rendered(rendering, id, field) => false,
            ["children", id, ref field @ ..] => child_may_lack(rule, id, field, expression.lacks_a_value),
            ["status", ..] | ["parent", "status", ..] => rendering.parent["status"].is_null(),
            ["live", "status", ..] => true,
            ["children" | "live", ..] => expression.lacks_a_value,
            _ => false,
        }
    };
    paths.into_iter().any(is_missing)
}

fn is_rendered(rendering: &Rendering, id: &str, field: &[&str]) -> bool {
    let mut objects = rendering
        .children
        .iter()
        .filter(|child| child.id == id)
        .filter_map(|child| child.rendered.as_ref());
    objects.any(|rendered| json::scalar_text(json::at(&rendered.body, field)).is_some())
}

/// No cluster fills in a field that a built-in kind does not have.
fn child_may_lack(rule: &Rule, id: &str, field: &[&str], lacks_a_value: bool) -> bool {
    let child = rule.children.iter().find(|child| child.id == id && !child.is_list());
    let kind = child.and_then(Child::only_kind);
    let builtin = kind.and_then(|kind| schema::builtin(&kind.api_version, &kind.kind));
    let can_exist = builtin.is_none_or(|builtin| schema::check_path(&builtin.schema(), field).is_ok());
    can_exist && (lacks_a_value || field.first() == Some(&"status"))
}
