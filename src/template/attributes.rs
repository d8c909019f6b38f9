//! The filters that take a dotted path. minijinja's own fail on an undefined step, which here may be read through.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};

pub fn register(environment: &mut Environment<'static>) {
    for (name, keeps) in [("selectattr", true), ("rejectattr", false)] {
        environment.add_filter(
            name,
            move |state: &mut State<'_, '_>, list: Value, path: String, test: Option<String>, given: Rest<Value>| {
                let mut kept = Vec::new();
                for item in list.try_iter()? {
                    state.consume_fuel(
                        1 + given.iter().map(|value| value.len().unwrap_or(0) as u64 / 64).sum::<u64>(),
                    )?;
                    let field = dig(&item, &path);
                    let passes = match &test {
                        Some(test) => state.perform_test(test, &[&[field], &given[..]].concat())?,
                        None => field.is_true(),
                    };
                    kept.extend((passes == keeps).then_some(item));
                }
                Ok::<_, Error>(kept)
            },
        );
    }
    environment.add_filter("map", map);
    environment.add_filter("attr", |value: &Value, key: &Value| value.get_item(key).unwrap_or_default());
}

/// What is at a path such as `spec.ports.0.name`, or undefined.
pub fn dig(value: &Value, path: &str) -> Value {
    let step = |value: Value, step: &str| match step.parse() {
        Ok(index) => value.get_item_by_index(index),
        Err(_) => value.get_attr(step),
    };
    path.split('.').try_fold(value.clone(), step).unwrap_or_default()
}

fn map(state: &mut State<'_, '_>, list: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (positional, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let path = named.get::<Option<Value>>("attribute")?.filter(|_| positional.is_empty());
    let Some(path) = path.as_ref().and_then(Value::as_str) else {
        return Value::from_function(filters::map).call(state, &[&[list], &arguments[..]].concat());
    };
    let default = if named.has("default") { named.get("default")? } else { Value::UNDEFINED };
    named.assert_all_used()?;
    let field = |item: Value| {
        state.consume_fuel(1)?;
        Ok(Some(dig(&item, path)).filter(|field| !field.is_undefined()).unwrap_or_else(|| default.clone()))
    };
    list.try_iter()?.map(field).collect::<Result<Vec<_>, Error>>().map(Value::from)
}
