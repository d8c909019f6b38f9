//! Reading YAML as kubectl does, and writing it so that kubectl reads it back.

mod build;
mod encoding;
mod parse;
mod scalar;
mod tree;

use std::{ops::Range, sync::Arc};

use serde_json::Value as Json;

pub use self::{
    build::{Scalars, build, build_leniently},
    encoding::{MAX_FILE_BYTES, decode},
    parse::parse,
    scalar::{Scalar, resolve},
    tree::{Content, Node},
};
use crate::{
    diagnostic::{Diagnostic, Place, Source},
    object::json,
};

/// A fault at a range of the parsed text.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    help: Option<&'static str>,
    pub range: Range<usize>,
}

#[derive(Debug, Clone, thiserror::Error)]
enum ErrorKind {
    #[error("the key `{0}` is given twice")]
    DuplicateKey(String),
    /// The message quotes nothing of the text.
    #[error("{0}")]
    Malformed(String),
}

impl Error {
    /// `message` must not quote the text, which may be secret.
    pub fn new(range: &Range<usize>, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Malformed(message.into()),
            help: None,
            range: range.clone(),
        }
    }

    fn duplicate_key(range: &Range<usize>, key: String) -> Self {
        Self {
            kind: ErrorKind::DuplicateKey(key),
            help: Some("remove one of them"),
            range: range.clone(),
        }
    }

    pub fn help(self, help: &'static str) -> Self {
        Self {
            help: Some(help),
            ..self
        }
    }

    /// The message, for a text that may be secret.
    pub fn without_data(&self) -> &str {
        match &self.kind {
            ErrorKind::DuplicateKey(_) => "a key is given twice",
            ErrorKind::Malformed(message) => message,
        }
    }

    pub fn at(self, place: &Place) -> Diagnostic {
        Diagnostic {
            help: self.help.map(str::to_owned),
            ..place.error(self.kind.to_string())
        }
    }
}

/// One YAML document of a file: its value, and where each part of it stands.
#[derive(Debug, Clone)]
pub struct Document {
    pub source: Arc<Source>,
    pub node: Node,
    pub value: Json,
}

impl Document {
    /// The value at `path`, or the nearest enclosing one that exists.
    pub fn place<S: AsRef<str>>(&self, path: &[S]) -> Place {
        let (_, value) = self.node.find(path);
        self.source.place(value.range.clone())
    }

    /// The key at `path`, or the nearest enclosing one that exists.
    pub fn key_place<S: AsRef<str>>(&self, path: &[S]) -> Place {
        let (key, _) = self.node.find(path);
        self.source.place(key.range.clone())
    }

    /// The items of a `kind: List`, or else the document itself.
    pub fn items(self) -> Vec<Document> {
        let is_list = json::text(&self.value["kind"]).ends_with("List") && self.value["items"].is_array();
        if !is_list {
            return vec![self];
        }
        let mut items = Vec::new();
        for (index, value) in json::items(&self.value["items"]).iter().enumerate() {
            let (_, node) = self.node.find(&["items", &index.to_string()]);
            items.push(Document {
                source: self.source.clone(),
                node: node.clone(),
                value: value.clone(),
            });
        }
        items
    }
}

/// The documents of a file; empty ones are skipped.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Document>, Diagnostic> {
    let located = |error| error_in_file(source, error);
    let mut documents = Vec::new();
    for node in parse(&source.text).map_err(located)? {
        let value = build(&node, &mut build::Literal).map_err(located)?.unwrap_or_default();
        if !value.is_null() {
            documents.push(Document {
                source: source.clone(),
                node,
                value,
            });
        }
    }
    Ok(documents)
}

/// The commonest cause in a rule file is a template that lacks its quotes, so that is looked for first.
fn error_in_file(source: &Arc<Source>, error: Error) -> Diagnostic {
    let place = source.place(error.range.clone());
    let has_bare_braces = place
        .line_text()
        .split_once("{{")
        .is_some_and(|(before, _)| !before.contains(['"', '\'', '#']));
    if !has_bare_braces {
        return error.at(&place);
    }
    let follows_bare_inline = source.text[..place.range.start]
        .lines()
        .any(|line| line.trim() == "inline:");
    let help = if follows_bare_inline {
        "start a body with `inline: |`"
    } else {
        "quote the value: \"{{ ... }}\""
    };
    place.error("YAML reads an unquoted `{{` as a map").help(help)
}

/// The value of a text that holds at most one document.
pub fn from_str(text: &str) -> Result<Json, Error> {
    match parse(text)?.as_slice() {
        [] => Ok(Json::Null),
        [node] => Ok(build(node, &mut build::Literal)?.unwrap_or_default()),
        [_, second, ..] => Err(Error::new(&second.range, "more than one YAML document")),
    }
}

pub fn to_string(value: &Json) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    // JSON is YAML too, so it stands in wherever the nicer form would not read back the same.
    serde_saphyr::to_string_with_options(value, options)
        .ok()
        .filter(|text| from_str(text).is_ok_and(|read| read == *value))
        .unwrap_or_else(|| json::escape_for_yaml(format!("{value:#}\n")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing;

    fn error(text: &str) -> String {
        documents(&Source::new("f.yaml", text)).unwrap_err().to_string()
    }

    #[test]
    fn plain_scalars_mean_what_they_mean_to_kubectl() {
        let read = from_str("[0644, 0o17, 0x1f, 1_000, 1e3, 089, .5, yes, Off, n, ~, 2024-01-01, 1:30, '1', !!str 2]");
        let wanted = json!([
            420,
            15,
            31,
            1000,
            1000,
            89,
            0.5,
            true,
            false,
            false,
            null,
            "2024-01-01",
            "1:30",
            "1",
            "2"
        ]);
        assert_eq!(read.unwrap(), wanted);
        assert_eq!(from_str("{on: 1, 010: 2}").unwrap(), json!({"true": 1, "8": 2}));
    }

    #[test]
    fn merges_yield_to_literal_keys_and_to_earlier_maps() {
        let read = from_str("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}").unwrap();
        assert_eq!(read["c"], json!({"x": 1, "w": 2, "z": 3}));
    }

    #[test]
    fn ambiguous_files_name_the_cause() {
        assert!(error("a: 1\nb: 2\na: 3\n").starts_with("f.yaml:3: the key `a` is given twice"));
        assert!(error("a:\n\tb: 1\n").contains("tab"));
        assert!(error("a: {{ x }}\n").contains("quote the value"));
        assert!(error("a: {{ x }}-b\n").contains("quote the value"));
        assert!(error("inline:\n  a: {{ x }}\n").contains("`inline: |`"));
        assert!(error("a: .inf\n").contains("JSON"));
    }

    #[test]
    fn the_error_for_a_secret_text_names_no_key() {
        assert_eq!(
            from_str("hunter2: 1\nhunter2: 2").unwrap_err().without_data(),
            "a key is given twice"
        );
    }

    #[test]
    fn every_key_of_a_large_map_is_found_and_the_last_of_merged_ones_wins() {
        let keys: String = (0..30_000).map(|n| format!("k{n}: {n}\n")).collect();
        let source = Source::new("f", format!("<<: {{k7: merged, other: merged}}\n{keys}"));
        let document = documents(&source).unwrap().remove(0);
        for n in 0..30_000 {
            assert_eq!(source.text[document.place(&[format!("k{n}")]).range], n.to_string());
        }
        assert_eq!(&source.text[document.place(&["other"]).range], "merged");
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        assert!(error(&format!("a0: &a0 x\n{}", levels.collect::<String>())).contains("aliases"));
        assert!(error(&format!("{}{}", "[".repeat(200), "]".repeat(200))).contains("nested"));
        let chain = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
        assert!(error(&format!("a0: &a0 x\n{}", chain.collect::<String>())).contains("nested"));
    }

    #[test]
    fn empty_documents_are_skipped_and_lists_are_opened() {
        let source = Source::new("f", "---\n# c\n---\nkind: List\nitems:\n- a: 1\n- a: 2\n---\n");
        let items: Vec<_> = documents(&source)
            .unwrap()
            .into_iter()
            .flat_map(Document::items)
            .collect();
        assert_eq!(
            items
                .iter()
                .map(|item| item.place(&["a"]).position().0)
                .collect::<Vec<_>>(),
            [6, 7]
        );
    }

    proptest! {
        #![proptest_config(testing::config(500))]

        #[test]
        fn what_is_written_reads_back_the_same(value in testing::json()) {
            let value = json!({"v": value});
            prop_assert_eq!(from_str(&to_string(&value)).unwrap(), value);
        }
    }

    #[test]
    fn text_that_would_read_as_another_type_is_quoted() {
        assert_eq!(to_string(&json!({"a": ["yes", "0644"]})), "a:\n- \"yes\"\n- \"0644\"\n");
    }
}
