//! One entry of `validate`.

use indexmap::IndexSet;

use crate::{
    rule::Check,
    template::{Error, Scope},
};

/// Leaves room within a problem's message to say how many more there are.
const MOST_BYTES: usize = 1_900;

/// The message, if the test fails. With `each`, those of all the items that fail it.
pub fn failure(check: &Check, scope: &Scope) -> Result<Option<String>, Error> {
    let Some(each) = check.each else {
        return failure_of_one(check, scope);
    };
    let mut messages = IndexSet::new();
    let mut first_error = None;
    for item in scope.items(each)? {
        match failure_of_one(check, &scope.with("item", item)) {
            Ok(message) => messages.extend(message),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    match first_error {
        Some(error) if messages.is_empty() => Err(error),
        None if messages.is_empty() => Ok(None),
        None | Some(Error::Unavailable(_)) => Ok(Some(join(&messages))),
        Some(error) => {
            messages.insert(error.to_string());
            Ok(Some(join(&messages)))
        }
    }
}

fn failure_of_one(check: &Check, scope: &Scope) -> Result<Option<String>, Error> {
    if scope.is_true(check.test)? {
        return Ok(None);
    }
    Ok(Some(check.message.text(scope)?.unwrap_or_default()))
}

fn join(messages: &IndexSet<String>) -> String {
    let mut joined = String::new();
    for (shown, message) in messages.iter().enumerate() {
        if shown > 0 {
            if joined.len() + message.len() > MOST_BYTES {
                return format!("{joined}; and {} more", messages.len() - shown);
            }
            joined.push_str("; ");
        }
        joined.push_str(message);
    }
    joined
}
