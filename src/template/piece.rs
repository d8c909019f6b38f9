//! One compiled template, and the way from its offsets back to the file it came from.

use std::{collections::HashMap, error::Error as _, ops::Range, sync::Arc};

use minijinja::{ErrorKind, machinery, syntax::SyntaxConfig};
use parking_lot::Mutex;

use super::{
    Error, budget,
    convert::{HOLDS_UNDEFINED, UNDEFINED},
    fill::MARKS,
    rewrite::{MAX_ELIFS, MAX_LINE_BYTES, MAX_TAGS, Rewritten, Tokens, overlong_line, rewrite},
    usage::{Usage, analyse},
};
use crate::{
    diagnostic::{Diagnostic, Place, line_around},
    yaml::Node,
};

/// What a template gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The value that its output spells in YAML.
    Yaml,
    /// Its output.
    Text,
    /// The value of its one expression, or else its output.
    Scalar,
    /// Its output, with all values but parameters percent-encoded.
    Url,
}

/// A template's text, and the file or the scalar in a file that it was written as.
#[derive(Debug)]
pub struct Origin {
    pub text: String,
    pub place: Place,
}

impl Origin {
    /// Quoting and indentation shift offsets, so within a scalar the text is looked up again.
    pub fn locate(&self, range: &Range<usize>) -> Place {
        let (file, whole) = (&self.place.source, &self.place.range);
        if file.text == self.text {
            return file.place(range.clone());
        }
        let line = line_around(&self.text, range.start);
        let exact = self.text.get(range.start..range.end.min(line.end).max(range.start)).unwrap_or_default();
        let needle = if exact.trim().is_empty() { self.text[line].trim() } else { exact.trim() };
        let before = self.text.match_indices(needle).take_while(|(at, _)| at + needle.len() <= range.start).count();
        match file.text[whole.clone()].match_indices(needle).nth(before).filter(|_| !needle.is_empty()) {
            Some((at, _)) => file.place(whole.start + at..whole.start + at + needle.len()),
            None => self.place.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Piece {
    /// Its name in the environment.
    pub name: String,
    pub mode: Mode,
    pub origin: Origin,
    pub usage: Usage,
    pub rewritten: Rewritten,
    /// Parsed outputs. They hold markers and no data, so parents share them.
    pub trees: Mutex<HashMap<String, Arc<Node>>>,
}

impl Piece {
    pub fn compile(name: String, mode: Mode, origin: Origin, syntax: &SyntaxConfig) -> Result<Self, Diagnostic> {
        let text = &origin.text;
        let refuse = |range: &Range<usize>, message: &str| origin.locate(range).error(message);
        let syntax_error = |error: minijinja::Error| {
            let message = format!("template syntax: {}", error.detail().unwrap_or("error"));
            let range = error.range().unwrap_or(0..0);
            refuse(&range, &message).help(match text[line_around(text, range.start)].contains('\u{a0}') {
                true => "this line has a no-break space; replace it with a plain one",
                false => "check the brackets, quotes and end tags",
            })
        };
        if let Some(at) = text.find(MARKS).filter(|_| mode != Mode::Text) {
            let error = refuse(&(at..at + 3), "U+E000 and U+E001 are reserved in templates");
            return Err(error.help("write it inside an expression, as {{ \"\\ue000\" }}"));
        }
        if let Some(at) = overlong_line(text) {
            let error = refuse(&(at..at), &format!("a line with a tag may have {MAX_LINE_BYTES} bytes"));
            return Err(error.help("put the long text in a template of its own, and `render` that"));
        }
        let tokens = Tokens::new(text, syntax.clone()).map_err(syntax_error)?;
        if let Some(range) = tokens.overlong_tag() {
            return Err(refuse(&range, "this expression is too long").help("split it with `set` or `let`"));
        }
        if let Some(range) = tokens.excess_tag() {
            let error = refuse(&range, &format!("a template may have {MAX_TAGS} tags, {MAX_ELIFS} of them `elif`"));
            return Err(error.help("split it with `render`, or look the value up in a map"));
        }
        if let Some(range) = tokens.false_comment() {
            let error = refuse(&range, "a comment starts with `{#` and a space");
            return Err(error.help("add the space or, for the text itself, write {{ \"{#\" }}"));
        }
        let usage = analyse(&machinery::parse(text, &name, syntax.clone()).map_err(syntax_error)?);
        if let Some((tag, range)) = usage.text_only_tags.first().filter(|_| mode != Mode::Text) {
            let error = refuse(range, &format!("`{tag}` works only in text templates"));
            return Err(error.help("put the shared part in a file and use {{ render(\"file.yaml.j2\") }}"));
        }
        if let Some(range) = usage.computed_names.first() {
            return Err(refuse(range, "a template must be named by a literal string").help("choose with `if`"));
        }
        let rewritten = rewrite(text, &tokens, &usage, mode != Mode::Text);
        drop(tokens);
        Ok(Self { name, mode, origin, usage, rewritten, trees: Mutex::default() })
    }

    /// Stands in for a piece that did not compile, so that the rest can still be checked.
    pub fn empty(name: String, mode: Mode, place: Place) -> Self {
        let origin = Origin { text: String::new(), place };
        Self { name, mode, origin, usage: Usage::default(), rewritten: Rewritten::default(), trees: Mutex::default() }
    }

    /// An error in the `{{ }}` numbered `site`. `cause` finishes a sentence about its expression.
    pub fn site_error(&self, site: usize, cause: &str) -> Diagnostic {
        let range = self.rewritten.sites.get(site).cloned().unwrap_or_default();
        let expression = self.origin.text.get(range.clone()).unwrap_or_default();
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let error = self.origin.locate(&range).error(format!("`{expression}` {cause}"));
        match cause.ends_with(UNDEFINED) || cause.ends_with(HOLDS_UNDEFINED) {
            true => error.help("use `default(...)` or `optional`, or test it with `is defined`"),
            false => error,
        }
    }

    /// The engine's error, in terms of the text as it was written.
    pub fn explain(&self, error: &minijinja::Error) -> Error {
        let range = error.range().unwrap_or(0..0);
        let range = self.rewritten.original(range.start)..self.rewritten.original(range.end);
        let place = self.origin.locate(&range);
        match std::iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref()) {
            Some(Error::Refused(refusal)) if refusal.place.is_none() => {
                return Error::Refused(place.error(&refusal.message));
            }
            Some(inner) => return Error::clone(inner),
            None => {}
        }
        let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        let site = self.rewritten.tags.iter().position(|tag| tag.contains(&range.start));
        let is_predicate = ["is ", "holds ", "has "].iter().any(|verb| detail.starts_with(verb));
        Error::Invalid(match (error.kind(), site) {
            (ErrorKind::OutOfFuel, _) => place.error(budget::out_of_fuel()).help("look for a runaway loop"),
            (_, Some(site)) if is_predicate => self.site_error(site, &detail),
            (_, Some(site)) => self.site_error(site, &format!("failed: {detail}")),
            (_, None) => {
                let line = self.origin.text[line_around(&self.origin.text, range.start)].trim();
                place.error(format!("in `{line}`: {}{detail}", if is_predicate { "a value " } else { "" }))
            }
        })
    }
}
