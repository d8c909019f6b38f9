//! Guards on minijinja's own filters and methods, which would turn undefined into text or print `True` and `None`.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::{
    attributes::dig,
    convert::{from_json, is_omit, to_text},
    fault,
    filters::data,
    flaw::Flaw,
};

/// Checks the input and arguments of a filter, and may put others in their place.
type Guard = fn(&State<'_, '_>, &mut [Value]) -> Result<(), Error>;

pub fn register(environment: &mut Environment<'static>) {
    let guarded: [(&str, Value, Guard); 16] = [
        ("upper", Value::from_function(filters::upper), text_first),
        ("lower", Value::from_function(filters::lower), text_first),
        ("title", Value::from_function(filters::title), text_first),
        ("capitalize", Value::from_function(filters::capitalize), text_first),
        ("trim", Value::from_function(filters::trim), text_first),
        ("replace", Value::from_function(filters::replace), text_then_printable),
        ("indent", Value::from_function(filters::indent), indentable),
        ("string", Value::from_function(filters::string), text_first),
        ("format", Value::from_function(filters::format), text_then_printable),
        ("int", Value::from_function(filters::int), data_first),
        ("float", Value::from_function(filters::float), data_first),
        ("tojson", Value::from_function(filters::tojson), modest_indent),
        ("urlencode", Value::from_function(filters::urlencode), data_first),
        ("join", Value::from_function(filters::join), joinable),
        ("items", Value::from_function(filters::items), map_first),
        ("dictsort", Value::from_function(filters::dictsort), map_first),
    ];
    for (name, filter, guard) in guarded {
        environment.add_filter(
            name,
            move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
                let mut arguments = arguments.into_values();
                guard(state, &mut arguments)?;
                filter.call(state, &arguments)
            },
        );
    }
    // Nothing here is HTML, and these would print undefined and objects as Python does.
    for name in ["escape", "e", "pprint"] {
        environment.remove_filter(name);
    }
    environment.add_filter("safe", |value: &Value| value.clone());
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        let mut arguments = arguments.to_vec();
        let kind = if is_omit(value) {
            ValueKind::Undefined
        } else {
            value.kind()
        };
        match (kind, method) {
            // Undefined and `omit` are empty in a loop.
            (ValueKind::Undefined, "items" | "keys" | "values") => return Ok(Value::from(Vec::<Value>::new())),
            (ValueKind::Undefined, "get") => return Ok(arguments.get(1).cloned().unwrap_or(Value::from(()))),
            (ValueKind::Undefined, _) => return Err(Flaw::HoldsUndefined.into()),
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
    if value.kind() == ValueKind::String {
        return Ok(value.clone());
    }
    let text = to_text(value).map_err(Flaw::in_argument)?;
    Ok(text.into())
}

fn text_first(_: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    if let Some(input) = arguments.first_mut() {
        *input = as_text(input)?;
    }
    Ok(())
}

fn text_then_printable(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    text_first(state, arguments)?;
    printable(arguments)
}

fn data_first(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    if let Some(input) = arguments.first_mut() {
        *input = from_json(data(state, input)?);
    }
    Ok(())
}

fn map_first(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    let Some(map) = arguments.first_mut() else {
        return Ok(());
    };
    if map.is_undefined() || is_omit(map) {
        *map = from_json(serde_json::Map::new().into());
    }
    state.consume_fuel(map.len().unwrap_or(0) as u64)
}

/// The first argument after the input, given by position or by this name.
fn width(arguments: &[Value], name: &str) -> Option<u64> {
    let given = arguments.get(1)?;
    let width = if given.is_kwargs() {
        dig(given, name)
    } else {
        given.clone()
    };
    u64::try_from(width).ok()
}

fn indentable(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    text_first(state, arguments)?;
    let lines = arguments
        .first()
        .and_then(Value::as_str)
        .map_or(0, |text| text.lines().count());
    let width = width(arguments, "width").unwrap_or(4);
    state.consume_fuel(width.saturating_mul(lines as u64 + 1) / 64)
}

fn modest_indent(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    match width(arguments, "indent") {
        Some(17..) => Err(fault("the indent is at most 16")),
        _ => data_first(state, arguments),
    }
}

/// At least as much as `pattern.format(...)` will write: each field may be padded, or hold the longest text.
fn formatted_bytes(pattern: &str, arguments: &[Value]) -> u64 {
    let longest = longest_text(arguments) as u64;
    let mut bytes: u64 = 0;
    for after_brace in pattern.split('{').skip(1) {
        let field = after_brace.split('}').next().unwrap_or_default();
        let numbers = field
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok());
        let padding = numbers.fold(0, u64::saturating_add);
        bytes = bytes.saturating_add(longest).saturating_add(padding);
    }
    bytes
}

/// Among the arguments, given by position or by name.
fn longest_text(arguments: &[Value]) -> usize {
    let mut values = arguments.to_vec();
    for named in arguments.iter().filter(|argument| argument.is_kwargs()) {
        let names = named.try_iter().into_iter().flatten();
        values.extend(names.filter_map(|name| named.get_item(&name).ok()));
    }
    values.iter().filter_map(Value::as_str).map(str::len).max().unwrap_or(0)
}

/// Numbers stay numbers, for `%d`.
fn printable(arguments: &mut [Value]) -> Result<(), Error> {
    for argument in arguments {
        if matches!(argument.kind(), ValueKind::Undefined | ValueKind::Bool) {
            *argument = as_text(argument)?;
        }
    }
    Ok(())
}

fn joinable(state: &State<'_, '_>, arguments: &mut [Value]) -> Result<(), Error> {
    let attribute = match &*arguments {
        [.., last] if last.is_kwargs() => last.get_attr("attribute")?,
        [_, _, attribute] => attribute.clone(),
        _ => Value::UNDEFINED,
    };
    let Some(list) = arguments.first_mut() else {
        return Ok(());
    };
    if list.is_undefined() {
        return Err(Flaw::HoldsUndefined.into());
    }
    state.consume_fuel(list.len().unwrap_or(0) as u64)?;
    let mut items = Vec::new();
    for item in list.try_iter()?.filter(|item| !is_omit(item)) {
        match attribute.as_str() {
            Some(path) => {
                as_text(&dig(&item, path))?;
                items.push(item);
            }
            None => items.push(as_text(&item)?),
        }
    }
    *list = items.into();
    Ok(())
}
