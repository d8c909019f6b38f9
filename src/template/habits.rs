//! Warnings of templates that run, but not as someone who is used to Ansible or Helm would expect.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{Library, Mode, piece::Piece, rewrite::Tokens, usage::Suspect};
use crate::diagnostic::{Diagnostic, line_around};

#[expect(clippy::unwrap_used, reason = "the patterns are fixed, and tested")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// `\1` or `\g<1>`. In a Jinja string, a single backslash before a digit gives a control character.
static PYTHON_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[1-9]|\\g<|[\x01-\x08]"));
/// `$1_a` is the group that is named `1_a`.
static RUN_ON_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^$])(\$\$)*\$[0-9]+[A-Za-z_]"));
static BLOCK_SCALAR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|\s)[|>][-+0-9]*\s*( #.*)?$"));
static TAG_BEFORE_TEXT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^ +(\{% *(?:if|for|raw)\b[^%\n]*%\})(?:[^\s{]|\{\{)"));
static OTHER_BRANCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{%[-+]?\s*(else|elif)\b[^%]*%\}$"));

impl Library {
    /// `is_text` tells whether the field at a path from the scope is known to hold text.
    pub fn habits(&self, is_text: impl Fn(&[String]) -> bool) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for piece in &self.pieces {
            if let Ok(tokens) = Tokens::new(&piece.origin.text, self.environment.syntax().clone()) {
                warnings.extend(joined_lines(piece, &tokens));
                warnings.extend(lost_indentation(piece, &tokens));
            }
            for (suspect, range) in &piece.usage.suspects {
                let words = match suspect {
                    Suspect::BoolOfField(path) if !is_text(path) => None,
                    Suspect::BoolOfText | Suspect::BoolOfField(_) => Some(Words::new(
                        "`bool` is true for any text that is not empty, \"false\" too",
                        "use `to_bool`, which reads the text",
                    )),
                    Suspect::Replacement(text) => replacement(text),
                    Suspect::IndentedYaml(width) => indented_yaml(piece, range, *width),
                };
                warnings.extend(words.map(|words| piece.origin.locate(range).error(words.message).help(words.help)));
            }
        }
        warnings
    }
}

fn joined_lines(piece: &Piece, tokens: &Tokens<'_>) -> Vec<Diagnostic> {
    let text = &piece.origin.text;
    let mut warnings = Vec::new();
    for at in tokens.swallowed_line_breaks(text) {
        let line = line_around(text, at);
        let next = text[line_around(text, at + 1)].trim();
        // A comment that touches a value is there to take the line break away.
        let asks_for_it = ["{{-", "{%-"].iter().any(|opening| next.starts_with(opening))
            || (text[..at].ends_with("#}") && text[line.clone()].contains("}}{#"));
        if piece.mode == Mode::Url || next.is_empty() || asks_for_it || OTHER_BRANCH.is_match(&text[line.clone()]) {
            continue;
        }
        let (opening, closing) = if text[..at].ends_with("#}") {
            ("{#", "#}")
        } else {
            ("{%", "%}")
        };
        let tag = line.start + text[line].rfind(opening).unwrap_or(0)..at;
        let warning = piece
            .origin
            .locate(&tag)
            .error("a tag takes the line break after it away, so the next line is joined to this one");
        warnings.push(warning.help(format!(
            "end the tag with `+{closing}` to keep the line break, or with `-{closing}` to join the lines"
        )));
    }
    warnings
}

fn lost_indentation(piece: &Piece, tokens: &Tokens<'_>) -> Vec<Diagnostic> {
    if piece.mode != Mode::Yaml {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    for tag in TAG_BEFORE_TEXT
        .captures_iter(&piece.origin.text)
        .filter_map(|found| found.get(1))
    {
        if !tokens.is_text_at(tag.start()) {
            let warning = piece
                .origin
                .locate(&tag.range())
                .error("a tag takes the indentation before it away, so this line starts at the margin");
            warnings.push(warning.help("start the tag with `{%+`, or give it a line of its own"));
        }
    }
    warnings
}

struct Words {
    message: String,
    help: String,
}

impl Words {
    fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
        }
    }
}

fn replacement(text: &str) -> Option<Words> {
    if PYTHON_GROUP.is_match(text) {
        return Some(Words::new(
            "`regex_replace` does not read `\\1` as a group",
            "write `${1}`",
        ));
    }
    RUN_ON_GROUP.is_match(text).then(|| {
        Words::new(
            "`regex_replace` takes the letters after `$1` for part of a group's name, and writes nothing for it",
            "write `${1}`",
        )
    })
}

/// `range` is that of the filter.
fn indented_yaml(piece: &Piece, range: &Range<usize>, width: Option<usize>) -> Option<Words> {
    if piece.mode != Mode::Yaml {
        return None;
    }
    let text = &piece.origin.text;
    let line = line_around(text, range.start);
    let Some(margin) = margin_of_block(&text[..line.end]) else {
        return Some(Words::new(
            "`to_yaml | indent` gives one string here, not a list or a map",
            "leave both filters out: a value goes into the YAML as it is",
        ));
    };
    let line = &text[line];
    let needed = indentation(line).saturating_sub(margin);
    let is_wrong = line.trim_start().starts_with("{{") && width.is_some_and(|width| width != needed);
    is_wrong.then(|| {
        Words::new(
            "`indent` counts from the block's own margin here, so the lines after the first go too far or not far enough",
            match needed {
                0 => "leave `indent` out".to_owned(),
                _ => format!("write `indent({needed})`"),
            },
        )
    })
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The indentation of the block scalar that the last line of `text` is in, if it is in one.
fn margin_of_block(text: &str) -> Option<usize> {
    let is_printed = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("{%");
    let mut lines = text.lines().rev().filter(is_printed);
    let mut innermost = indentation(lines.next()?);
    let mut margin = None;
    // A block may hold what looks like another, so the outermost counts.
    for line in lines {
        if indentation(line) < innermost {
            if BLOCK_SCALAR.is_match(line) {
                margin = Some(innermost);
            }
            innermost = indentation(line);
        }
    }
    margin
}
