//! The body that a child's template gives.

use serde_json::{Value as Json, json};

use super::generate::Values;
use crate::{
    object::Key,
    plan::desire::{Desired, Fault},
    rule::Child,
    template::{Error, Scope, from_json},
};

pub fn render(child: &Child, key: &Key, scope: &Scope, values: &Values) -> Result<Desired, Error> {
    let scope = scope.with("generated", from_json(values.for_templates()));
    let located = |fault: Fault| {
        let path: Vec<String> = fault.path.iter().map(|step| (*step).to_owned()).collect();
        match child.body {
            Some(piece) => Error::from(scope.locate(piece, &path).error(fault.message)),
            None => Error::Invalid(crate::diagnostic::Diagnostic::new(fault.message)),
        }
    };
    let body = match child.body {
        Some(piece) => scope.json(piece)?.unwrap_or(Json::Null),
        None => json!({}),
    };
    Desired::new(&child.policy, &child.kind, key, body, values.as_slice()).map_err(located)
}
