//! What a rule's `status` and `conditions` say.

use serde_json::Value as Json;

use crate::{
    plan::status::{Condition, Field, Wanted},
    rule::{Case, Rule},
    template::{Error, Scope, ValueTemplate},
};

const MAX_MESSAGE_BYTES: usize = 32_768;

/// A field or condition that errs is left as it is, and its error is returned beside the rest.
pub fn evaluate(rule: &Rule, scope: &Scope) -> (Wanted, Vec<Error>) {
    let (mut wanted, mut errors) = (Wanted { is_complete: true, ..Wanted::default() }, Vec::new());
    let field = |value: Option<Json>| value.filter(|value| !value.is_null()).map_or(Field::Remove, Field::Set);
    match rule.status.as_ref().map(|status| (status, status.fields())) {
        None => {}
        Some((_, Some(templates))) => {
            for (name, template) in templates {
                let value = template.json(scope).map(field).map_err(|error| errors.push(error));
                wanted.fields.insert(name.to_owned(), value.unwrap_or(Field::Leave));
            }
        }
        Some((status, None)) => match status.json(scope) {
            Ok(Some(Json::Object(map))) => {
                wanted.fields.extend(map.into_iter().map(|(name, value)| (name, field(Some(value)))))
            }
            Ok(None) => {}
            other => {
                wanted.is_complete = false;
                errors.push(other.err().unwrap_or_else(|| status.place.error("`status` must be a map").into()));
            }
        },
    }
    for (kind, cases) in &rule.conditions {
        wanted.conditions.extend(first_match(kind, cases, scope).map_err(|error| errors.push(error)).ok().flatten());
    }
    (wanted, errors)
}

fn first_match(kind: &str, cases: &[Case], scope: &Scope) -> Result<Option<Condition>, Error> {
    for case in cases {
        if !case.when.map_or(Ok(true), |when| scope.is_true(when))? {
            continue;
        }
        let text =
            |template: &Option<ValueTemplate>| template.as_ref().map_or(Ok(None), |template| template.text(scope));
        let Some(template) = &case.status else { break };
        let given = template.text(scope)?.unwrap_or_default();
        let status = ["True", "False", "Unknown"].into_iter().find(|status| status.eq_ignore_ascii_case(&given));
        let status = status.ok_or_else(|| template.place.error("a condition's status is True, False or Unknown"))?;
        let mut message = text(&case.message)?.unwrap_or_default();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let reason = text(&case.reason)?.unwrap_or_else(|| kind.rsplit('/').next().unwrap_or(kind).to_owned());
        return Ok(Some(Condition { kind: kind.to_owned(), status, reason, message }));
    }
    Ok(None)
}
