//! Guards on minijinja's own filters and methods, which would turn undefined into text or print `True` and `None`.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::{
    attributes::dig,
    convert::{HOLDS_UNDEFINED, from_json, is_omit, to_text},
    fault,
    filters::data,
};

type Guard = fn(&State<'_, '_>, &mut [Value]) -> Result<(), Error>;

pub fn register(environment: &mut Environment<'static>) {
    let guarded: [(&str, Value, Guard); 16] = [
        ("upper", Value::from_function(filters::upper), text_first),
        ("lower", Value::from_function(filters::lower), text_first),
        ("title", Value::from_function(filters::title), text_first),
        ("capitalize", Value::from_function(filters::capitalize), text_first),
        ("trim", Value::from_function(filters::trim), text_first),
        ("replace", Value::from_function(filters::replace), text_first),
        ("indent", Value::from_function(filters::indent), indentable),
        ("string", Value::from_function(filters::string), text_first),
        ("format", Value::from_function(filters::format), text_first),
        ("int", Value::from_function(filters::int), data_first),
        ("float", Value::from_function(filters::float), data_first),
        ("tojson", Value::from_function(filters::tojson), modest_indent),
        ("urlencode", Value::from_function(filters::urlencode), data_first),
        ("join", Value::from_function(filters::join), joinable),
        ("items", Value::from_function(filters::items), map_first),
        ("dictsort", Value::from_function(filters::dictsort), map_first),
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
        match (if is_omit(value) { ValueKind::Undefined } else { value.kind() }, method) {
            // Undefined and `omit` are empty in a loop.
            (ValueKind::Undefined, "items" | "keys" | "values") => return Ok(Value::from(Vec::<Value>::new())),
            (ValueKind::Undefined, "get") => return Ok(arguments.get(1).cloned().unwrap_or(Value::from(()))),
            (ValueKind::Undefined, _) => return Err(fault(HOLDS_UNDEFINED)),
            (ValueKind::String, "join") => joinable(state, &mut arguments)?,
            (ValueKind::String, "format") => {
                printable(&mut arguments)?;
                state.consume_fuel(formatted_bytes(value.as_str().unwrap_or_default(), &arguments) / 64)?;
            }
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

fn map_first(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    let Some(map) = arguments.first_mut() else { return Ok(()) };
    if map.is_undefined() || is_omit(map) {
        *map = from_json(serde_json::Map::new().into());
    }
    state.consume_fuel(map.len().unwrap_or(0) as u64)
}

/// The first argument after the input, given by position or by this name.
fn width(arguments: &[Value], name: &str) -> Option<u64> {
    let given = arguments.get(1)?;
    u64::try_from(if given.is_kwargs() { dig(given, name) } else { given.clone() }).ok()
}

fn indentable(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    text_first(state, arguments)?;
    let lines = arguments.first().and_then(Value::as_str).map_or(0, |text| text.lines().count());
    state.consume_fuel(width(arguments, "width").unwrap_or(4).saturating_mul(lines as u64 + 1) / 64)
}

fn modest_indent(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    match width(arguments, "indent") {
        Some(17..) => Err(fault("the indent is at most 16")),
        _ => data_first(state, arguments),
    }
}

/// At least as much as `pattern.format(...)` will write: each field may be padded, or hold the longest text.
fn formatted_bytes(pattern: &str, arguments: &[Value]) -> u64 {
    let named = arguments.iter().filter(|value| value.is_kwargs());
    let named = named.flat_map(|map| map.try_iter().into_iter().flatten().filter_map(|key| map.get_item(&key).ok()));
    let longest = arguments.iter().cloned().chain(named).filter_map(|value| value.as_str().map(str::len)).max();
    let fields = pattern.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or_default());
    let widths = |field: &'_ str| {
        let numbers = field.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
        numbers.fold(longest.unwrap_or(0) as u64, u64::saturating_add)
    };
    fields.map(widths).fold(0, u64::saturating_add)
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
        Some(path) => as_text(&dig(&item, path)).map(|_| item),
        None => as_text(&item),
    };
    *list = list.try_iter()?.filter(|item| !is_omit(item)).map(item).collect::<Result<Vec<_>, _>>()?.into();
    Ok(())
}
