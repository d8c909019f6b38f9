//! Keeps Secret data out of the messages of a pass.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as Json;

use crate::object::{Object, json};

pub const MASK: &str = "[redacted]";
/// Shorter values would match ordinary words.
const SHORTEST: usize = 4;
/// The lines of a file are often ordinary words themselves, such as `metadata`.
const SHORTEST_LINE: usize = 10;

/// The secret values that a pass has seen.
#[derive(Default)]
pub struct Redactor {
    secrets: Vec<Object>,
    texts: Vec<String>,
}

impl Redactor {
    /// Notes `object` if it is a Secret.
    pub fn note(&mut self, object: &Object) {
        if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
            self.secrets.push(object.clone());
        }
    }

    pub fn note_text(&mut self, text: &str) {
        self.texts.push(text.to_owned());
    }

    /// Masks each value, as it is, in base64, escaped and line by line.
    pub fn redact(&self, message: &str) -> String {
        let stored = self.secrets.iter().flat_map(|secret| json::entries(&secret["data"]));
        let decoded = stored.filter_map(|(_, value)| BASE64_STANDARD.decode(json::text(value)).ok());
        let mut forms = BTreeSet::new();
        for bytes in decoded.chain(self.texts.iter().map(|text| text.clone().into_bytes())) {
            let text = String::from_utf8_lossy(&bytes);
            let escaped = Json::from(&*text).to_string();
            forms.insert(text.trim().to_owned());
            forms.extend(text.lines().map(|line| line.trim().to_owned()).filter(|line| line.len() >= SHORTEST_LINE));
            forms.extend([BASE64_STANDARD.encode(&bytes), escaped[1..escaped.len() - 1].to_owned(), text.into_owned()]);
        }
        let mut forms: Vec<String> =
            forms.into_iter().filter(|form| form.len() >= SHORTEST && message.contains(form)).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.iter().fold(message.to_owned(), |message, form| message.replace(form, MASK))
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
}
