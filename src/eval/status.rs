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
    let mut wanted = Wanted {
        is_complete: true,
        ..Wanted::default()
    };
    let mut errors = Vec::new();
    if let Some(status) = &rule.status {
        add_fields(status, scope, &mut wanted, &mut errors);
    }
    for (kind, cases) in &rule.conditions {
        match first_match(kind, cases, scope) {
            Ok(condition) => wanted.conditions.extend(condition),
            Err(error) => errors.push(error),
        }
    }
    (wanted, errors)
}

fn add_fields(status: &ValueTemplate, scope: &Scope, wanted: &mut Wanted, errors: &mut Vec<Error>) {
    let field = |value: Json| {
        if value.is_null() {
            Field::Remove
        } else {
            Field::Set(value)
        }
    };
    if let Some(templates) = status.fields() {
        for (name, template) in templates {
            let field = match template.json(scope) {
                Ok(value) => field(value.unwrap_or_default()),
                Err(error) => {
                    errors.push(error);
                    Field::Leave
                }
            };
            wanted.fields.insert(name.to_owned(), field);
        }
        return;
    }
    let error = match status.json(scope) {
        Ok(Some(Json::Object(map))) => {
            return wanted
                .fields
                .extend(map.into_iter().map(|(name, value)| (name, field(value))));
        }
        Ok(None) => return,
        Ok(Some(_)) => status.place.error("`status` must be a map").into(),
        Err(error) => error,
    };
    wanted.is_complete = false;
    errors.push(error);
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
        let status = ["True", "False", "Unknown"]
            .into_iter()
            .find(|status| status.eq_ignore_ascii_case(&given));
        let status = status.ok_or_else(|| template.place.error("a condition's status is True, False or Unknown"))?;
        let mut message = text(&case.message)?.unwrap_or_default();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let reason = text(&case.reason)?.unwrap_or_else(|| kind.rsplit('/').next().unwrap_or(kind).to_owned());
        return Ok(Some(Condition {
            kind: kind.to_owned(),
            status,
            reason,
            message,
        }));
    }
    Ok(None)
}
