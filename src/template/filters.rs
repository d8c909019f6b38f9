//! The filters that Operule adds to minijinja's. No error here quotes its input, which may be a Secret's data.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Rest, ValueKind},
};
use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use serde_json::Value as Json;

use super::{
    Scope,
    attributes::dig,
    budget::{TEXT_BYTES, cost},
    convert::{from_json, is_omit, omit, timestamp, to_json, to_text},
    fault,
    flaw::Flaw,
};
use crate::{
    diagnostic::{Diagnostic, Source},
    object::{duration, json, nulls, path::JsonPath, quantity},
    schema::{self, FindingKind, Release},
    yaml,
};

const CACHED_REGEXES: usize = 64;
const LONGEST_LABEL: usize = 63;

/// For suggestions.
pub const NAMES: &str = "optional keep_nulls required fail merge from_yaml from_json to_yaml to_json b64encode b64decode sha256 \
    jsonpath matches regex_replace shell_quote quantity dns_label unique_by condition add_duration reached known_fields \
    lower upper title capitalize replace length count dictsort items reverse trim join split lines default round abs \
    int float attr first last min max sort list string bool batch slice sum indent select reject selectattr rejectattr \
    map groupby unique chain zip format tojson urlencode";

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter(
        "optional",
        |value: &Value| if is_blank(value) { omit() } else { value.clone() },
    );
    environment.add_filter("keep_nulls", keep_nulls);
    environment.add_filter("required", required);
    environment.add_filter("fail", fail);
    environment.add_function("fail", fail);
    environment.add_filter("merge", merge);
    environment.add_function("merge", merge);
    environment.add_filter("from_yaml", from_yaml);
    environment.add_filter("from_json", parse_json);
    environment.add_filter("to_yaml", to_yaml);
    environment.add_filter("to_json", |state: &State<'_, '_>, value: &Value| {
        data(state, value).map(|v| v.to_string())
    });
    environment.add_filter("b64encode", b64encode);
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("sha256", sha256);
    environment.add_filter("jsonpath", jsonpath);
    environment.add_filter("matches", matches);
    environment.add_test("matches", matches);
    environment.add_filter("regex_replace", regex_replace);
    environment.add_filter("shell_quote", shell_quote);
    environment.add_filter("quantity", to_quantity);
    environment.add_test("quantity", |value: &Value| to_quantity(value).is_ok());
    environment.add_filter("dns_label", dns_label);
    environment.add_filter("unique_by", unique_by);
    environment.add_filter("condition", condition);
    environment.add_filter("add_duration", add_duration);
    environment.add_filter("known_fields", known_fields);
}

pub fn text(value: &Value) -> Result<String, Error> {
    Ok(to_text(value).map_err(Flaw::in_argument)?)
}

/// A filter's input or argument as JSON, in which `omit` is null.
pub fn data(state: &State<'_, '_>, value: &Value) -> Result<Json, Error> {
    let mut data = marked_data(state, value)?;
    nulls::unmark_all(&mut data);
    Ok(data)
}

/// The same, with the marks of `keep_nulls` still in it.
pub fn marked_data(state: &State<'_, '_>, value: &Value) -> Result<Json, Error> {
    let scope = Scope::of(state)?;
    let data = to_json(value, scope.budget()).map_err(Flaw::in_argument)?;
    Ok(data.unwrap_or_default())
}

fn keep_nulls(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    if value.is_undefined() || is_omit(value) {
        return Ok(value.clone());
    }
    let mut data = marked_data(state, value)?;
    nulls::mark_all(&mut data);
    Ok(from_json(data))
}

fn is_blank(value: &Value) -> bool {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => true,
        ValueKind::String | ValueKind::Seq | ValueKind::Map => !value.is_true(),
        ValueKind::Iterable => value.try_iter().is_ok_and(|mut items| items.next().is_none()),
        _ => is_omit(value),
    }
}

fn required(value: &Value, message: Option<&Value>) -> Result<Value, Error> {
    let is_missing = value.is_undefined() || value.is_none() || value.as_str() == Some("") || is_omit(value);
    if !is_missing {
        return Ok(value.clone());
    }
    match message {
        Some(message) => fail(message),
        None => Err(Flaw::Required.into()),
    }
}

fn fail(message: &Value) -> Result<Value, Error> {
    let message = text(message)?;
    if message.is_empty() {
        return Err(Flaw::EmptyRefusal.into());
    }
    Err(super::Error::Refused(Diagnostic::new(message)).into())
}

pub fn merge(state: &State<'_, '_>, maps: Rest<Value>) -> Result<Value, Error> {
    fn deep(base: &mut Json, over: Json) {
        match (base, over) {
            (Json::Object(base), Json::Object(over)) => {
                for (key, value) in over {
                    deep(base.entry(key).or_insert(Json::Null), value);
                }
            }
            (base, over) => *base = over,
        }
    }
    let mut merged = Json::from(serde_json::Map::new());
    for map in maps.iter().filter(|map| !map.is_undefined()) {
        match marked_data(state, map)? {
            null if null.is_null() || nulls::is_mark(&null) => {}
            map @ Json::Object(_) => deep(&mut merged, map),
            _ => return Err(fault("`merge` takes maps")),
        }
    }
    Ok(from_json(merged))
}

fn from_yaml(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    let text = text(value)?;
    state.consume_fuel(text.len() as u64 / 4)?;
    let read = yaml::from_str(&text).map_err(|error| {
        let (line, _) = Source::new("", &*text).place(error.range.clone()).position();
        fault(format!("line {line} of the text: {}", error.without_data()))
    })?;
    // With aliases, a short text can be a large value.
    state.consume_fuel(cost(&read))?;
    Ok(from_json(read))
}

fn parse_json(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    let text = text(value)?;
    state.consume_fuel(text.len() as u64 / 16)?;
    serde_json::from_str(&text)
        .map(from_json)
        .map_err(|error| fault(format!("not valid JSON: {error}")))
}

fn to_yaml(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    let value = data(state, value)?;
    state.consume_fuel(value.to_string().len() as u64 / 2)?;
    Ok(yaml::to_string(&value))
}

pub fn b64encode(value: &Value) -> Result<String, Error> {
    Ok(BASE64_STANDARD.encode(text(value)?))
}

pub fn b64decode(value: &Value) -> Result<String, Error> {
    let encoded: String = text(value)?.split_ascii_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| fault("not valid base64"))?;
    String::from_utf8(bytes).map_err(|_| fault("the decoded bytes are not UTF-8 text"))
}

/// Of a string's bytes, or of any other value's JSON.
pub fn sha256(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    let value = data(state, value)?;
    let text = json::scalar_text(&value).unwrap_or_else(|| value.to_string());
    Ok(json::sha256(text.as_bytes()))
}

fn jsonpath(state: &State<'_, '_>, value: &Value, path: &str) -> Result<Value, Error> {
    let path = JsonPath::parse(path).map_err(fault)?;
    state.consume_fuel(100)?;
    let root = if value.is_undefined() {
        Json::Null
    } else {
        data(state, value)?
    };
    let found = path.query(&root);
    for value in &found {
        state.consume_fuel(cost(value))?;
    }
    Ok(from_json(found.into_iter().cloned().collect()))
}

pub fn regex(state: &State<'_, '_>, pattern: &str) -> Result<Regex, Error> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = COMPILED.lock().get(pattern) {
        return Ok(regex.clone());
    }
    state.consume_fuel(5_000)?;
    let regex = RegexBuilder::new(pattern)
        .size_limit(1 << 20)
        .build()
        .map_err(|error| {
            fault(format!(
                "bad regular expression: {}",
                error.to_string().lines().last().unwrap_or_default()
            ))
        })?;
    let mut compiled = COMPILED.lock();
    if compiled.len() >= CACHED_REGEXES {
        compiled.clear();
    }
    compiled.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

fn matches(state: &State<'_, '_>, value: &Value, pattern: &str) -> Result<bool, Error> {
    let regex = regex(state, pattern)?;
    Ok(!value.is_undefined() && regex.is_match(&text(value)?))
}

fn regex_replace(state: &State<'_, '_>, value: &Value, pattern: &str, with: &Value) -> Result<String, Error> {
    let input = text(value)?;
    let replacement = text(with)?;
    let groups = replacement.matches('$').count();
    let mut replaced = String::new();
    let mut copied = 0;
    for captures in regex(state, pattern)?.captures_iter(&input) {
        let found = captures.get_match();
        state.consume_fuel(4 + (groups * found.len() + replacement.len()) as u64 / 64)?;
        replaced.push_str(&input[copied..found.start()]);
        captures.expand(&replacement, &mut replaced);
        copied = found.end();
        if replaced.len() > TEXT_BYTES {
            return Err(Flaw::TooLarge.into());
        }
    }
    Ok(replaced + &input[copied..])
}

fn shell_quote(value: &Value) -> Result<String, Error> {
    let word = text(value)?;
    if word.contains('\0') {
        return Err(fault("a shell word cannot hold a NUL character"));
    }
    let is_plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_@%+:,./-".contains(c));
    Ok(if is_plain {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    })
}

fn to_quantity(value: &Value) -> Result<Value, Error> {
    let number = quantity::parse(&text(value)?).and_then(json::number);
    number
        .map(from_json)
        .ok_or_else(|| fault("not a quantity such as 500m or 1Gi"))
}

fn dns_label(value: &Value, length: Option<usize>) -> Result<String, Error> {
    const HASH: usize = 8;
    let text = text(value)?;
    let length = length.unwrap_or(LONGEST_LABEL).clamp(HASH + 2, LONGEST_LABEL);
    let label: String = text
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        })
        .collect();
    let label = label.trim_matches('-');
    if (1..=length).contains(&label.len()) {
        return Ok(label.to_owned());
    }
    // The hash keeps apart the texts that differ only in what is cut off.
    let hash = json::sha256(text.as_bytes());
    let head = label[..label.len().min(length - HASH - 1)].trim_end_matches('-');
    let shortened = format!("{head}-{}", &hash[..HASH]);
    Ok(shortened.trim_start_matches('-').to_owned())
}

fn unique_by(
    state: &State<'_, '_>,
    list: &Value,
    key: &str,
    keep: Option<&str>,
    named: Kwargs,
) -> Result<Value, Error> {
    let keep_last = match keep.or(named.get::<Option<&str>>("keep")?) {
        None | Some("first") => false,
        Some("last") => true,
        Some(_) => return Err(fault("`keep` is \"first\" or \"last\"")),
    };
    named.assert_all_used()?;
    state.consume_fuel(list.len().unwrap_or(0) as u64)?;
    let mut items: Vec<Value> = list.try_iter()?.collect();
    if keep_last {
        items.reverse();
    }
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for item in items {
        if seen.insert(data(state, &dig(&item, key))?) {
            kept.push(item);
        }
    }
    if keep_last {
        kept.reverse();
    }
    Ok(kept.into())
}

/// Of an object, or of its status.
fn condition(state: &State<'_, '_>, object: &Value, kind: &str) -> Result<Value, Error> {
    let lists = [dig(object, "status.conditions"), dig(object, "conditions")];
    state.consume_fuel(lists.iter().filter_map(Value::len).sum::<usize>() as u64)?;
    let mut conditions = lists.iter().filter_map(|list| list.try_iter().ok()).flatten();
    Ok(conditions
        .find(|condition| dig(condition, "type").as_str() == Some(kind))
        .unwrap_or_default())
}

fn add_duration(time: &Value, span: &Value) -> Result<String, Error> {
    let time = timestamp(time)?;
    let span = text(span)?;
    let sum = match span.strip_prefix('-') {
        Some(length) => time.checked_sub(duration::parse(length).map_err(fault)?),
        None => time.checked_add(duration::parse(&span).map_err(fault)?),
    };
    sum.map(json::time).map_err(|_| fault("the time is out of range"))
}

/// Drops the fields that a built-in kind lacks and refuses values of the wrong type, as a typed client would. The
/// template chooses the release of Kubernetes, so that no upgrade of Operule changes a render.
fn known_fields(
    state: &State<'_, '_>,
    object: &Value,
    api_version: &str,
    kind: &str,
    named: Kwargs,
) -> Result<Value, Error> {
    let release = match named.get::<Option<&str>>("kubernetes")? {
        Some(text) => text
            .parse()
            .map_err(|error: String| fault(format!("`kubernetes`: {error}")))?,
        None => Release::BASELINE,
    };
    let is_lenient = named.get::<Option<bool>>("lenient")?.unwrap_or_default();
    named.assert_all_used()?;
    let builtin = schema::builtin(api_version, kind).ok_or_else(|| fault("not a built-in kind"))?;
    let mut object = data(state, object)?;
    state.consume_fuel(10_000)?;
    let shape = builtin.schema_as_of(release);
    if is_lenient {
        schema::coerce(&mut object, &shape);
    }
    schema::prune(&mut object, &shape);
    let findings = schema::validate_structure(&object, &shape);
    match findings.iter().find(|finding| finding.kind == FindingKind::WrongType) {
        Some(finding) if !object.is_null() => Err(fault(finding.to_string())),
        _ => Ok(from_json(object)),
    }
}
