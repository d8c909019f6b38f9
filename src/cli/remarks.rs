//! What a live parent has that the schema on disk is done with, or refuses. Each remark goes after the parent's name.

use crate::{
    object::{Object, json},
    rule::Rule,
    schema,
};

pub fn on(rule: &Rule, parent: &Object) -> Vec<String> {
    [outdated_fields(rule, parent), broken_rules(rule, parent)].concat()
}

pub fn outdated_fields(rule: &Rule, parent: &Object) -> Vec<String> {
    let outdated = rule
        .history()
        .into_iter()
        .flat_map(|history| history.outdated_in(parent));
    outdated.map(|field| format!("uses an old field: {field}")).collect()
}

pub fn broken_rules(rule: &Rule, parent: &Object) -> Vec<String> {
    let Some(schema) = rule.schemas.get(&rule.parent) else {
        return Vec::new();
    };
    // As the API server will read it under that schema. The status is the rule's own to mend.
    let mut read = parent.to_json();
    json::remove(&mut read, &["status"]);
    schema::prune(&mut read, schema);
    schema::apply_defaults(&mut read, schema);
    let admission = schema::admit(&read, None, schema);
    let refusals = admission.refusals.iter().map(|it| format!("breaks the schema: {it}"));
    let unchecked = admission
        .unchecked
        .iter()
        .map(|it| format!("may break the schema: {it}"));
    refusals.chain(unchecked).collect()
}
