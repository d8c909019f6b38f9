//! The type of an unquoted scalar, by the YAML 1.1 rules that kubectl follows.

use std::sync::Arc;

use serde_json::Value as Json;

use super::Error;
use crate::object::json::{number, scalar_text};

#[derive(Debug, Clone)]
pub struct Scalar {
    pub text: Arc<str>,
    /// Unquoted, so its type follows from its text.
    pub plain: bool,
}

impl Scalar {
    /// Whether nothing was written, as after `key:`.
    pub fn is_absent(&self) -> bool {
        self.plain && self.text.is_empty()
    }

    /// The key that this becomes, if that is another, as `n` becomes `false`.
    pub(crate) fn misread_key(&self) -> Option<String> {
        let read = scalar_text(&resolve(self, &(0..0)).ok()?)?;
        (read != *self.text).then_some(read)
    }
}

pub fn resolve(scalar: &Scalar, range: &std::ops::Range<usize>) -> Result<Json, Error> {
    let text: &str = &scalar.text;
    if !scalar.plain {
        return Ok(text.into());
    }
    let is_infinite = matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF");
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if is_infinite || matches!(text, ".nan" | ".NaN" | ".NAN") => {
            return Err(Error::new(range, "this number has no JSON form").help("quote it if it is text"));
        }
        _ if text.starts_with("._") => text.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            integer(&digits)
                .or_else(|| float(&digits))
                .unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    // Rust would take a second sign here.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        return i64::try_from(-i128::from(magnitude)).ok().map(Json::from);
    }
    Some(magnitude.into())
}

fn float(text: &str) -> Option<Json> {
    let is_decimal = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    if !is_decimal {
        return None;
    }
    number(text.parse().ok()?)
}
