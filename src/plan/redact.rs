//! Keeps Secret data out of the messages of a pass.
//!
//! A noted value is masked wherever a message has it whole, as one of its lines, in base64 or escaped. A value that a
//! template has changed in another way is not recognised. The time for a message follows its length, and hardly the
//! number of values.

use std::{collections::BTreeSet, mem::take, ops::Bound};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::object::{Object, json};

pub const MASK: &str = "[redacted]";
/// Shorter values would match ordinary words.
const SHORTEST: usize = 4;
/// The lines of a file are often ordinary words themselves, such as `metadata`.
const SHORTEST_LINE: usize = 10;
/// A longer value is looked for in pieces, which bounds the work at each place in a message.
const LONGEST: usize = 128;
/// A piece ends between two characters.
const SHORTEST_PIECE: usize = LONGEST - 3;

/// The secret values that a pass has seen.
#[derive(Default)]
pub struct Redactor(Mutex<Known>);

/// Most passes have no message, so a value is spelt out only once one comes.
#[derive(Default)]
struct Known {
    new_secrets: Vec<Object>,
    new_texts: Vec<String>,
    /// In base64.
    spelt: BTreeSet<String>,
    forms: BTreeSet<String>,
    /// Texts that only a long message can hold, and that are costly to spell, such as a whole certificate.
    long_texts: Vec<String>,
}

impl Known {
    fn spell_out(&mut self, message: &str) {
        for secret in take(&mut self.new_secrets) {
            for (_, encoded) in json::entries(&secret["data"]) {
                self.add_value(json::text(encoded));
            }
        }
        for text in take(&mut self.new_texts) {
            self.add_value(&BASE64_STANDARD.encode(text));
        }
        if message.len() >= SHORTEST_PIECE {
            for text in take(&mut self.long_texts) {
                self.add_spellings(&text);
            }
        }
    }

    fn add_value(&mut self, encoded: &str) {
        if !self.spelt.insert(encoded.to_owned()) {
            return;
        }
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        for form in lines.chain([&*text, text.trim(), encoded]) {
            if form.len() > LONGEST {
                self.long_texts.push(form.to_owned());
            } else {
                self.add_spellings(form);
            }
        }
    }

    fn add_spellings(&mut self, text: &str) {
        let is_never_escaped = |byte: u8| matches!(byte, b' '..=b'~') && !br#""\<>&"#.contains(&byte);
        if text.bytes().all(is_never_escaped) {
            return self.add_form(text);
        }
        for form in spellings(text) {
            self.add_form(&form);
        }
    }

    fn add_form(&mut self, form: &str) {
        if form.len() < SHORTEST {
            return;
        }
        let mut rest = form;
        while rest.len() > LONGEST {
            let (piece, tail) = rest.split_at(rest.floor_char_boundary(LONGEST));
            self.forms.insert(piece.to_owned());
            rest = tail;
        }
        // The last piece overlaps the one before, so that it is too long to match by chance.
        let start = form.ceil_char_boundary(form.len().saturating_sub(LONGEST));
        self.forms.insert(form[start..].to_owned());
    }

    /// The length of the longest form that `text` starts with.
    fn longest_at_start(&self, text: &str) -> Option<usize> {
        let mut text = &text[..text.floor_char_boundary(LONGEST)];
        while text.len() >= SHORTEST {
            // A form that starts the text is this one, or starts this one too.
            let nearest = self
                .forms
                .range::<str, _>((Bound::Unbounded, Bound::Included(text)))
                .next_back()?;
            if text.starts_with(nearest) {
                return Some(nearest.len());
            }
            let common = text
                .bytes()
                .zip(nearest.bytes())
                .take_while(|(left, right)| left == right)
                .count();
            text = &text[..text.floor_char_boundary(common)];
        }
        None
    }
}

impl Redactor {
    /// Notes `object` if it is a Secret.
    pub fn note(&mut self, object: &Object) {
        if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
            self.0.get_mut().new_secrets.push(object.clone());
        }
    }

    pub fn note_text(&mut self, text: &str) {
        self.0.get_mut().new_texts.push(text.to_owned());
    }

    /// Masks each value, as it is, in base64, escaped and line by line.
    pub fn redact(&self, message: &str) -> String {
        let mut known = self.0.lock();
        known.spell_out(message);
        let mut redacted = String::with_capacity(message.len());
        // Matches that touch or overlap share one mask.
        let mut masked_until = None;
        for (position, character) in message.char_indices() {
            if let Some(length) = known.longest_at_start(&message[position..]) {
                if masked_until < Some(position) {
                    redacted.push_str(MASK);
                }
                masked_until = masked_until.max(Some(position + length));
            }
            if masked_until <= Some(position) {
                redacted.push(character);
            }
        }
        redacted
    }
}

/// As it is, and as the API server and our own messages write it between quotes.
fn spellings(text: &str) -> [String; 5] {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let json = unquoted(Json::from(text).to_string());
    let go_json = json
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026");
    [
        text.to_owned(),
        json,
        go_json,
        text.chars().map(go_escape).collect(),
        unquoted(format!("{text:?}")),
    ]
}

/// As Go's `%q` does.
fn go_escape(c: char) -> String {
    let code = u32::from(c);
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        '\u{7}' => "\\a".to_owned(),
        '\u{8}' => "\\b".to_owned(),
        '\u{b}' => "\\v".to_owned(),
        '\u{c}' => "\\f".to_owned(),
        _ if c.is_ascii_control() => format!("\\x{code:02x}"),
        _ if !c.is_ascii() && (c.is_control() || c.is_whitespace() || c == '\u{feff}') => format!("\\u{code:04x}"),
        _ => c.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_a_value_is_masked() {
        let mut redactor = Redactor::default();
        let stored = BASE64_STANDARD.encode("canary\"1\nsecond line");
        redactor.note(&Object::new(
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": stored}}),
        ));
        let message = format!("a {stored} b canary\\\"1\\nsecond line c second line d");
        assert_eq!(redactor.redact(&message), "a [redacted] b [redacted] c [redacted] d");
        redactor.note_text("hunter2\n");
        assert_eq!(redactor.redact("\"hunter2\""), "\"[redacted]\"");
    }

    #[test]
    fn a_value_is_masked_as_go_escapes_it() {
        let mut redactor = Redactor::default();
        assert_eq!(redactor.redact("canary"), "canary");
        redactor.note_text("canary<&\u{1}");
        assert_eq!(
            redactor.redact(r"canary\u003c\u0026\u0001 canary<&\x01"),
            "[redacted] [redacted]"
        );
    }

    #[test]
    fn long_and_overlapping_values_leave_nothing_behind() {
        let mut redactor = Redactor::default();
        let long: String = (0..500).map(|number| format!("é{number}")).collect();
        for value in [long.as_str(), "abcd", "abcdzz", "cdefgh"] {
            redactor.note_text(value);
        }
        assert_eq!(
            redactor.redact(&format!("<{long}> abcdefgh abcdzzz abc")),
            "<[redacted]> [redacted] [redacted]z abc"
        );
    }
}
