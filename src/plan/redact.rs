//! Keeps Secret data out of the messages of a pass.

use std::{collections::BTreeSet, mem::take};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::object::{Object, json};

pub const MASK: &str = "[redacted]";
/// Shorter values would match ordinary words.
const SHORTEST: usize = 4;
/// The lines of a file are often ordinary words themselves, such as `metadata`.
const SHORTEST_LINE: usize = 10;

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
}

impl Known {
    fn spell_out(&mut self) {
        let (secrets, texts) = (take(&mut self.new_secrets), take(&mut self.new_texts));
        let stored = secrets.iter().flat_map(|secret| json::entries(&secret["data"]));
        let stored = stored.map(|(_, value)| json::text(value).to_owned());
        for encoded in stored.chain(texts.iter().map(|text| BASE64_STANDARD.encode(text))) {
            if self.spelt.insert(encoded.clone()) {
                let bytes = BASE64_STANDARD.decode(&encoded).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
                let forms = lines.chain([&*text, text.trim()]).flat_map(spellings).chain([encoded]);
                self.forms.extend(forms.filter(|form| form.len() >= SHORTEST));
            }
        }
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
        known.spell_out();
        let mut found: Vec<&String> = known.forms.iter().filter(|form| message.contains(*form)).collect();
        found.sort_by_key(|form| std::cmp::Reverse(form.len()));
        found.iter().fold(message.to_owned(), |message, form| message.replace(*form, MASK))
    }
}

/// As it is, and as the API server and our own messages write it between quotes.
fn spellings(text: &str) -> [String; 5] {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let json = unquoted(Json::from(text).to_string());
    let go_json = json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    [text.to_owned(), json, go_json, text.chars().map(go_escape).collect(), unquoted(format!("{text:?}"))]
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
        redactor.note(&Object::new(json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": stored}})));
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
        assert_eq!(redactor.redact(r"canary\u003c\u0026\u0001 canary<&\x01"), "[redacted] [redacted]");
    }
}
