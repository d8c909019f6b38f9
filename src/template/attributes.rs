//! The filters that take a dotted path. minijinja's own fail on an undefined step, which here may be read through.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};

/// What becomes of the items that pass a test.
#[derive(Clone, Copy, PartialEq)]
enum Passing {
    AreKept,
    AreDropped,
}

pub fn register(environment: &mut Environment<'static>) {
    for (name, passing) in [("selectattr", Passing::AreKept), ("rejectattr", Passing::AreDropped)] {
        environment.add_filter(
            name,
            move |state: &mut State<'_, '_>, list: Value, path: String, test: Option<String>, given: Rest<Value>| {
                select(state, &list, &path, test.as_deref(), &given, passing)
            },
        );
    }
    environment.add_filter("map", map);
    environment.add_filter("attr", |value: &Value, key: &Value| {
        value.get_item(key).unwrap_or_default()
    });
}

/// What is at a path such as `spec.ports.0.name`, or undefined.
pub fn dig(value: &Value, path: &str) -> Value {
    let step = |value: Value, step: &str| match step.parse() {
        Ok(index) => value.get_item_by_index(index),
        Err(_) => value.get_attr(step),
    };
    path.split('.').try_fold(value.clone(), step).unwrap_or_default()
}

fn select(
    state: &mut State<'_, '_>,
    list: &Value,
    path: &str,
    test: Option<&str>,
    test_arguments: &[Value],
    passing: Passing,
) -> Result<Vec<Value>, Error> {
    let fuel_for_arguments: u64 = test_arguments
        .iter()
        .map(|value| value.len().unwrap_or(0) as u64 / 64)
        .sum();
    let mut kept = Vec::new();
    for item in list.try_iter()? {
        state.consume_fuel(1 + fuel_for_arguments)?;
        let field = dig(&item, path);
        let passes = match test {
            Some(test) => state.perform_test(test, &[&[field], test_arguments].concat())?,
            None => field.is_true(),
        };
        if passes == (passing == Passing::AreKept) {
            kept.push(item);
        }
    }
    Ok(kept)
}

fn map(state: &mut State<'_, '_>, list: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (positional, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let attribute: Option<Value> = named.get("attribute")?;
    let path = match attribute.as_ref().and_then(Value::as_str) {
        Some(path) if positional.is_empty() => path,
        _ => return Value::from_function(filters::map).call(state, &[&[list], &arguments[..]].concat()),
    };
    let default = if named.has("default") {
        named.get("default")?
    } else {
        Value::UNDEFINED
    };
    named.assert_all_used()?;
    let mut fields = Vec::new();
    for item in list.try_iter()? {
        state.consume_fuel(1)?;
        let field = dig(&item, path);
        fields.push(if field.is_undefined() { default.clone() } else { field });
    }
    Ok(fields.into())
}
