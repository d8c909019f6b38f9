//! Guards on minijinja's own filters and methods, which would turn undefined into text or print `True` and `None`.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::{
    convert::{HOLDS_UNDEFINED, from_json, is_omit, to_text},
    fault,
    filters::data,
};

type Guard = fn(&State<'_, '_>, &mut [Value]) -> Result<(), Error>;

pub fn register(environment: &mut Environment<'static>) {
    let guarded: [(&str, Value, Guard); 14] = [
        ("upper", Value::from_function(filters::upper), text_first),
        ("lower", Value::from_function(filters::lower), text_first),
        ("title", Value::from_function(filters::title), text_first),
        ("capitalize", Value::from_function(filters::capitalize), text_first),
        ("trim", Value::from_function(filters::trim), text_first),
        ("replace", Value::from_function(filters::replace), text_first),
        ("indent", Value::from_function(filters::indent), text_first),
        ("string", Value::from_function(filters::string), text_first),
        ("format", Value::from_function(filters::format), text_first),
        ("int", Value::from_function(filters::int), data_first),
        ("float", Value::from_function(filters::float), data_first),
        ("tojson", Value::from_function(filters::tojson), data_first),
        ("urlencode", Value::from_function(filters::urlencode), data_first),
        ("join", Value::from_function(filters::join), joinable),
    ];
    for (name, filter, guard) in guarded {
        environment.add_filter(name, move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
            let mut arguments = arguments.into_values();
            guard(state, &mut arguments)?;
            printable(arguments.get_mut(1..).filter(|_| matches!(name, "replace" | "format")).unwrap_or_default())?;
            filter.call(state, &arguments)
        });
    }
    // Nothing here is HTML, and these would print undefined and objects as Python does.
    ["safe", "escape", "e", "pprint"].into_iter().for_each(|name| environment.remove_filter(name));
    environment.add_filter("safe", |value: &Value| value.clone());
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        let mut arguments = arguments.to_vec();
        match (value.kind(), method) {
            // Undefined is empty in a loop.
            (ValueKind::Undefined, "items" | "keys" | "values") => return Ok(Value::from(Vec::<Value>::new())),
            (ValueKind::Undefined, "get") => return Ok(arguments.get(1).cloned().unwrap_or(Value::from(()))),
            (ValueKind::Undefined, _) => return Err(fault(HOLDS_UNDEFINED)),
            (ValueKind::String, "join") => joinable(state, &mut arguments)?,
            (ValueKind::String, _) => printable(&mut arguments)?,
            _ => {}
        }
        minijinja_contrib::pycompat::unknown_method_callback(state, value, method, &arguments)
    });
}

fn as_text(value: &Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::String => Ok(value.clone()),
        ValueKind::Undefined => Err(fault(HOLDS_UNDEFINED)),
        _ => to_text(value).map(Value::from).map_err(|cause| fault(format!("holds a value that {cause}"))),
    }
}

fn text_first(_: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    arguments.iter_mut().take(1).try_for_each(|value| as_text(value).map(|text| *value = text))
}

fn data_first(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    arguments.iter_mut().take(1).try_for_each(|value| data(state, value).map(|json| *value = from_json(json)))
}

/// Numbers stay numbers, for `%d`.
fn printable(arguments: &mut [Value]) -> Result<(), Error> {
    let unprintable = |value: &&mut Value| matches!(value.kind(), ValueKind::Undefined | ValueKind::Bool);
    arguments.iter_mut().filter(unprintable).try_for_each(|value| as_text(value).map(|text| *value = text))
}

fn joinable(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    let attribute = match &*arguments {
        [.., last] if last.is_kwargs() => last.get_attr("attribute")?,
        [_, _, attribute] => attribute.clone(),
        _ => Value::UNDEFINED,
    };
    let Some(list) = arguments.first_mut() else { return Ok(()) };
    if list.is_undefined() {
        return Err(fault(HOLDS_UNDEFINED));
    }
    state.consume_fuel(list.len().unwrap_or(0) as u64)?;
    let item = |item: Value| match attribute.as_str() {
        Some(path) => as_text(&path.split('.').try_fold(item.clone(), |item, key| item.get_attr(key))?).map(|_| item),
        None => as_text(&item),
    };
    *list = list.try_iter()?.filter(|item| !is_omit(item)).map(item).collect::<Result<Vec<_>, _>>()?.into();
    Ok(())
}
