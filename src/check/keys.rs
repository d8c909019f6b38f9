//! Warns of unquoted keys that YAML reads as something else, such as `y`, which becomes `true`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::{
    diagnostic::{Diagnostic, Place},
    object::json,
    rule::{Child, Rule},
    yaml::{Content, Document, Node, Scalar},
};

/// What looks like an unquoted key in the text of a template.
static KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?m)(?:^[ -]*|[{,] *)([\w.+]+) *:(?: |$)").ok());

pub fn in_document(document: &Document) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let mut pending: Vec<&Node> = vec![&document.node];
    while let Some(node) = pending.pop() {
        if let Content::List(items) = &node.content {
            pending.extend(items.iter());
        }
        for (key, value) in node.entries() {
            pending.push(value);
            if let Some(scalar) = key.scalar()
                && let Some(read) = scalar.misread_key()
            {
                warnings.push(warning(&document.source.place(key.range.clone()), &scalar.text, &read));
            }
        }
    }
    warnings
}

/// A template is no YAML until it is rendered, so its text is searched, for keys that `body` shows to have been misread.
pub fn in_templates(rule: &Rule, child: &Child, body: &Json) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let (Some(key), Some(piece)) = (&*KEY, child.body) else {
        return warnings;
    };
    let files = rule
        .library
        .sources()
        .filter(|file| file.name.contains(".yaml.") || file.name.contains(".yml."));
    let files = files.map(|file| file.place(0..file.text.len()));
    for text in files.chain([rule.library.place(piece).clone()]) {
        let found = key.captures_iter(&text.source.text[text.range.clone()]);
        for written in found.filter_map(|found| found.get(1)) {
            let scalar = Scalar {
                text: written.as_str().into(),
                plain: true,
            };
            if let Some(read) = scalar.misread_key().filter(|read| has_key(body, read)) {
                let start = text.range.start + written.start();
                warnings.push(warning(
                    &text.source.place(start..start + written.len()),
                    &scalar.text,
                    &read,
                ));
            }
        }
    }
    warnings
}

/// At any depth.
pub fn has_key(value: &Json, key: &str) -> bool {
    let mut inner = json::entries(value).map(|(_, value)| value).chain(json::items(value));
    value.get(key).is_some() || inner.any(|value| has_key(value, key))
}

fn warning(place: &Place, written: &str, read: &str) -> Diagnostic {
    let warning = place.error(format!("YAML reads the key `{written}` as `{read}`"));
    warning.help(format!("put it in quotes: \"{written}\""))
}
