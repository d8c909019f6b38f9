//! The one spelling of a JSON value that stored hashes are made from.
//!
//! A changed hash replaces objects, so this text must be the same in every release, whatever the version or features
//! of the JSON crate. It has no spaces; keys are ordered by their bytes; only quotes, backslashes and the characters
//! below U+0020 are escaped; and a float has the fewest digits that identify it.

use serde_json::{Number, Value as Json};

pub fn text(value: &Json) -> String {
    let mut out = String::new();
    write_value(value, &mut out);
    out
}

fn write_value(value: &Json, out: &mut String) {
    match value {
        Json::Null => out.push_str("null"),
        Json::Bool(true) => out.push_str("true"),
        Json::Bool(false) => out.push_str("false"),
        Json::Number(number) => out.push_str(&number_text(number)),
        Json::String(text) => write_string(text, out),
        Json::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_value(item, out);
            }
            out.push(']');
        }
        Json::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| key.as_bytes());
            out.push('{');
            for (index, (key, value)) in entries.into_iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_string(key, out);
                out.push(':');
                write_value(value, out);
            }
            out.push('}');
        }
    }
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    let is_plain = text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
    if is_plain {
        out.push_str(text);
    } else {
        write_escaped(text, out);
    }
    out.push('"');
}

fn write_escaped(text: &str, out: &mut String) {
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\u{8}' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\u{c}' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            '\0'..='\u{1f}' => out.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => out.push(character),
        }
    }
}

fn number_text(number: &Number) -> String {
    if let Some(integer) = number.as_i64() {
        return integer.to_string();
    }
    if let Some(integer) = number.as_u64() {
        return integer.to_string();
    }
    let float = number.as_f64().unwrap_or_default();
    let sign = if float.is_sign_negative() { "-" } else { "" };
    format!("{sign}{}", float_text(float.abs()))
}

/// Plain from 0.00001 to below 1e+16, always with a point; otherwise with an exponent.
fn float_text(float: f64) -> String {
    let scientific = shortest_scientific(float);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let digits = mantissa.replace('.', "");
    let places = exponent.unsigned_abs() as usize;
    match exponent {
        -5..0 => format!("0.{}{digits}", "0".repeat(places - 1)),
        0..16 => {
            let padded = format!("{digits:0<width$}", width = places + 2);
            let (whole, fraction) = padded.split_at(places + 1);
            format!("{whole}.{fraction}")
        }
        _ => format!("{mantissa}e{exponent:+}"),
    }
}

/// Such as `1.25e-7`. Of two spellings that are equally short and near, the even one.
fn shortest_scientific(float: f64) -> String {
    let shortest = format!("{float:e}");
    let decimals = shortest.find('e').unwrap_or_default().saturating_sub("1.".len());
    let rounded_to_even = format!("{float:.decimals$e}");
    if rounded_to_even.parse() == Ok(float) {
        rounded_to_even
    } else {
        shortest
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing;

    #[test]
    fn the_spelling_of_numbers_is_pinned() {
        let integers = json!([0, -1, i64::MIN, u64::MAX]);
        assert_eq!(text(&integers), "[0,-1,-9223372036854775808,18446744073709551615]");
        let plain = json!([0.0, -0.0, 0.5, -12.25, 100.0, 1e-5, 1e15]);
        assert_eq!(text(&plain), "[0.0,-0.0,0.5,-12.25,100.0,0.00001,1000000000000000.0]");
        let scientific = json!([1e-6, 1e16, 1.5e300, 5e-324, 1.0 / 33_554_432.0]);
        assert_eq!(text(&scientific), "[1e-6,1e+16,1.5e+300,5e-324,2.9802322387695312e-8]");
    }

    #[test]
    fn the_spelling_of_strings_and_the_order_of_keys_are_pinned() {
        let value = json!({"é": null, "a": [true, {}], "B": "\"\\/\u{8}\t\n\u{c}\r\u{1f}\u{7f}\u{2028}😀"});
        let expected = "{\"B\":\"\\\"\\\\/\\b\\t\\n\\f\\r\\u001f\u{7f}\u{2028}😀\",\"a\":[true,{}],\"é\":null}";
        assert_eq!(text(&value), expected);
    }

    proptest! {
        #![proptest_config(testing::config(500))]

        #[test]
        fn the_text_reads_back_as_the_value(value in testing::json()) {
            prop_assert_eq!(serde_json::from_str::<Json>(&text(&value)).unwrap(), value);
        }

        #[test]
        fn a_float_reads_back_exactly(float in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
            prop_assert_eq!(text(&json!(float)).parse(), Ok(float));
        }
    }
}
