//! The text of one field: `[]map[string]T | marker=value marker="a value"`.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::finding::Finding;

const DEEPEST_NESTING: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) struct FieldText<'a> {
    /// Outermost first.
    pub containers: Vec<Container>,
    pub type_name: &'a str,
    pub markers: Vec<Marker<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Container {
    List,
    Map,
}

#[derive(Debug, PartialEq)]
pub(super) struct Marker<'a> {
    pub name: &'a str,
    /// Without its quotes.
    pub value: String,
    pub quoted: bool,
}

pub(super) fn parse(text: &str) -> Result<FieldText<'_>, Finding> {
    let (mut type_name, markers) = text.split_once('|').unwrap_or((text, ""));
    let mut containers = Vec::new();
    loop {
        type_name = type_name.trim();
        let (container, rest) = match (type_name.strip_prefix("[]"), type_name.strip_prefix("map[string]")) {
            (Some(rest), _) => (Container::List, rest),
            (_, Some(rest)) => (Container::Map, rest),
            _ => break,
        };
        containers.push(container);
        type_name = rest;
    }
    let refuse = |message: &str, help: &str| Err(Finding::unplaced(message).help(help));
    if containers.len() > DEEPEST_NESTING {
        let message = format!("lists and maps nest more than {DEEPEST_NESTING} deep");
        return refuse(&message, "use `object` for free-form data");
    }
    if type_name.is_empty() {
        return refuse(
            "the type is missing",
            "write one such as `string`, `[]string` or `map[string]string`",
        );
    }
    if type_name.contains('=') {
        return refuse("markers must follow a `|`", "write it like `string | required=true`");
    }
    if type_name.contains(['[', ']']) {
        return refuse(
            &format!("`{type_name}` is not a type"),
            "a list is `[]T` and a map is `map[string]T`",
        );
    }
    Ok(FieldText {
        containers,
        type_name,
        markers: parse_markers(markers)?,
    })
}

fn parse_markers(mut text: &str) -> Result<Vec<Marker<'_>>, Finding> {
    let mut markers = Vec::new();
    let mut names = HashSet::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '|');
        if text.is_empty() {
            return Ok(markers);
        }
        let (name, rest) = split_before(text, |c| c == '=' || c.is_whitespace());
        let Some(rest) = rest.strip_prefix('=') else {
            return Err(Finding::unplaced(format!("marker `{name}` has no value"))
                .help("write `name=value`, such as `required=true`, and put a value with spaces in quotes"));
        };
        if !names.insert(name) {
            return Err(Finding::unplaced(format!("marker `{name}` is given twice")));
        }
        let (marker, rest) = parse_value(name, rest)?;
        if rest.starts_with(|c: char| !c.is_whitespace()) {
            return Err(Finding::unplaced(format!("text follows the value of `{name}`"))
                .help("separate markers with spaces, and write a quote inside quotes as `\\\"`"));
        }
        markers.push(marker);
        text = rest;
    }
}

/// The marker, and the text after its value.
fn parse_value<'a>(name: &'a str, text: &'a str) -> Result<(Marker<'a>, &'a str), Finding> {
    let (value, rest) = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let unclosed = || Finding::unplaced(format!("the value of `{name}` has no closing quote"));
            let (value, rest) = unquote(&text[1..], quote).ok_or_else(unclosed)?;
            return Ok((
                Marker {
                    name,
                    value,
                    quoted: true,
                },
                rest,
            ));
        }
        Some('[' | '{') if name == "default" => split_json(text).ok_or_else(|| {
            Finding::unplaced("the default is not valid JSON").help(r#"write it like `["a", "b"]` or `{"a": 1}`"#)
        })?,
        _ => split_before(text, char::is_whitespace),
    };
    if value.is_empty() {
        return Err(Finding::unplaced(format!("marker `{name}` has no value")).help("an empty string is `\"\"`"));
    }
    Ok((
        Marker {
            name,
            value: value.to_owned(),
            quoted: false,
        },
        rest,
    ))
}

fn split_before(text: &str, ends: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

fn split_json(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}

/// Reads up to the closing quote. A backslash escapes only that quote and itself, so patterns stay as written.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if chars.as_str().starts_with([quote, '\\']) => value.push(chars.next()?),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_hold_spaces_bars_quotes_and_json() {
        let text = r#" []map[string]T| description="a | \"b\"" pattern='^\d+$' | default=[{"a": "] b"}] minItems=1"#;
        let field = parse(text).unwrap();
        assert_eq!(
            (field.containers, field.type_name),
            (vec![Container::List, Container::Map], "T")
        );
        assert_eq!(
            field
                .markers
                .iter()
                .map(|marker| (marker.name, marker.value.as_str()))
                .collect::<Vec<_>>(),
            [
                ("description", r#"a | "b""#),
                ("pattern", r"^\d+$"),
                ("default", r#"[{"a": "] b"}]"#),
                ("minItems", "1")
            ]
        );
    }

    #[test]
    fn malformed_text_says_what_is_wrong() {
        for (text, message) in [
            ("[]", "the type is missing"),
            ("string[]", "`string[]` is not a type"),
            ("map[integer]string", "`map[integer]string` is not a type"),
            ("string required=true", "markers must follow a `|`"),
            ("string | required", "marker `required` has no value"),
            ("string | default= required=true", "marker `default` has no value"),
            ("string | default=a default=b", "marker `default` is given twice"),
            ("string | default=\"a", "the value of `default` has no closing quote"),
            ("string | default=\"a\",b", "text follows the value of `default`"),
            ("[]string | default=[a]", "the default is not valid JSON"),
        ] {
            assert_eq!(parse(text).unwrap_err().message, message, "{text}");
        }
    }
}
