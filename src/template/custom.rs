//! The filters and functions that a program adds. They see JSON, and nothing of the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};

use minijinja::{Error, State, Value, value::Rest};
use serde_json::Value as Json;

use super::{budget::cost, convert::from_json, fault, filters::data};

/// `function` as the engine calls it. A filter's input is its first argument.
pub fn adapt(
    name: &str,
    function: impl Fn(&[Json]) -> Result<Json, String> + Send + Sync + 'static,
) -> impl Fn(&State<'_, '_>, Rest<Value>) -> Result<Value, Error> + Send + Sync + 'static {
    let name = name.to_owned();
    move |state, arguments| {
        let arguments = arguments.iter().map(|argument| data(state, argument));
        let arguments: Vec<Json> = arguments.collect::<Result<_, _>>()?;
        // The arguments come from a parent, which must not be able to stop the operator.
        let Ok(result) = catch_unwind(AssertUnwindSafe(|| function(&arguments))) else {
            return Err(fault(format!("`{name}` panicked")));
        };
        let value = result.map_err(fault)?;
        state.consume_fuel(cost(&value))?;
        Ok(from_json(value))
    }
}
