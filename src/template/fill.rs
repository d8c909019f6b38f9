//! Puts the values that a render kept aside in place of their markers.

use std::{ops::Range, sync::Arc};

use minijinja::{Environment, State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::{
    Library, Mode,
    budget::Budget,
    convert::{flat_copy, is_omit, to_json, to_text},
    fault,
    piece::Piece,
    rewrite::{COPY_FILTER, HOLE_FILTER, TEXT_FILTER},
};
use crate::{
    diagnostic::{Diagnostic, Place, line_around},
    yaml::{self, Node, Scalar},
};

const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';
pub const MARKS: [char; 2] = [OPEN, CLOSE];

const CACHED_TREES: usize = 32;
const CACHED_TREE_BYTES: usize = 64 << 10;
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The values kept aside, each with the number of its `{{ }}`.
#[derive(Default)]
pub struct Holes(Vec<(Value, usize)>);

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter(HOLE_FILTER, |state: &mut State<'_, '_>, value: &Value, site: usize| {
        let holes = &mut state.get_or_insert_extension_with(Holes::default).0;
        holes.push((value.clone(), site));
        format!("{OPEN}{}{CLOSE}", holes.len() - 1)
    });
    environment.add_filter(COPY_FILTER, |state: &State<'_, '_>, value: &Value| flat_copy(state, value, 0));
    environment.add_filter(TEXT_FILTER, |value: &Value| match value.as_str() {
        Some(_) => Ok(value.clone()),
        None => to_text(value).map(Value::from).map_err(fault),
    });
}

/// A render's output, which holds markers where the values go.
pub struct Output<'a> {
    pub library: &'a Library,
    pub piece: &'a Piece,
    pub text: String,
    pub holes: Holes,
    pub budget: &'a Budget,
}

pub enum Fault {
    Yaml(yaml::Error),
    Hole(Diagnostic),
}

impl From<yaml::Error> for Fault {
    fn from(error: yaml::Error) -> Self {
        Self::Yaml(error)
    }
}

impl Output<'_> {
    /// The hole, if `text` is one marker and nothing else.
    fn lone(&self, text: &str) -> Option<&(Value, usize)> {
        self.holes.0.get(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.parse::<usize>().ok()?)
    }

    /// `text` with each marker replaced by what `show` makes of its hole.
    fn replace<E>(&self, text: &str, show: impl Fn(&Value, usize) -> Result<String, E>) -> Result<String, E> {
        let (mut replaced, mut rest) = (String::new(), text);
        while let Some(start) = rest.find(OPEN) {
            let end = rest[start..].find(CLOSE).map_or(rest.len(), |at| start + at + CLOSE.len_utf8());
            match self.lone(&rest[start..end]) {
                Some((value, site)) => replaced.extend([&rest[..start], &show(value, *site)?]),
                None => replaced.push_str(&rest[..end]),
            }
            rest = &rest[end..];
        }
        Ok(replaced + rest)
    }

    fn interpolate(&self, text: &str) -> Result<String, Diagnostic> {
        self.replace(text, |value, site| {
            let fail = |cause: String| self.piece.site_error(site, &cause);
            let text = to_text(value).map_err(fail)?;
            self.budget.write(text.len()).map_err(|limit| fail(format!("is too large: {limit}")))?;
            match self.piece.mode == Mode::Url && !self.prints_a_parameter(site) {
                true if text == "." || text == ".." => Err(fail("is a dot segment, which no URL can hold".to_owned())),
                true => Ok(utf8_percent_encode(&text, RESERVED_IN_URL).to_string()),
                false => Ok(text),
            }
        })
    }

    /// Whether a `{{ }}` prints a parameter, which may hold any part of a URL.
    fn prints_a_parameter(&self, site: usize) -> bool {
        let source = &self.piece.origin.text;
        let range = self.piece.rewritten.sites.get(site).cloned().unwrap_or_default();
        let Some(first) = self.piece.usage.references_in(&range).next() else { return false };
        // A local variable may hold anything, so a template that has tags trusts only a bare parameter.
        let is_bare = source[range.clone()].trim().len() == first.range.len();
        if source.contains("{%") && !is_bare {
            return false;
        }
        self.library.reads_only_params(self.piece, &range)
    }

    /// The value of an output that is one expression, with the number of its `{{ }}`.
    pub fn lone_value(&self) -> Option<(Value, usize)> {
        // Line breaks around tags are layout, not text.
        let is_laid_out = self.piece.origin.text.contains('\n');
        let text = if is_laid_out { self.text.trim() } else { &self.text };
        self.lone(text).filter(|_| self.piece.mode == Mode::Scalar).cloned()
    }

    /// `None` if it is `omit`, or an empty YAML document.
    pub fn into_json(mut self) -> Result<Option<Json>, Diagnostic> {
        if let Some((value, site)) = self.lone_value() {
            return to_json(&value, self.budget).map_err(|cause| self.piece.site_error(site, &cause));
        }
        match self.piece.mode {
            Mode::Text => Ok(Some(self.text.into())),
            Mode::Scalar | Mode::Url => self.interpolate(&self.text).map(|text| Some(text.into())),
            Mode::Yaml => {
                let built = self.tree().map_err(Fault::Yaml).and_then(|tree| match tree {
                    Some(tree) => yaml::build(&tree, &mut self),
                    None => Ok(None),
                });
                built.map_err(|fault| match fault {
                    Fault::Hole(error) => error,
                    Fault::Yaml(error) => error.clone().at(&self.locate(error.range.start)),
                })
            }
        }
    }

    fn tree(&self) -> Result<Option<Arc<Node>>, yaml::Error> {
        if let Some(tree) = self.piece.trees.lock().get(&self.text) {
            return Ok(Some(tree.clone()));
        }
        let mut roots = yaml::parse(&self.text)?.into_iter();
        let Some(tree) = roots.next().map(Arc::new) else { return Ok(None) };
        if let Some(second) = roots.next() {
            let message = "a template gives one YAML document".to_owned();
            return Err(yaml::Error {
                message,
                help: Some("make each object a child, or use `each`"),
                range: second.range,
            });
        }
        if self.text.len() <= CACHED_TREE_BYTES {
            let mut trees = self.piece.trees.lock();
            if trees.len() >= CACHED_TREES {
                trees.clear();
            }
            trees.insert(self.text.clone(), tree.clone());
        }
        Ok(Some(tree))
    }

    /// The template line that wrote the key at `path` of the output, and whether that key is literally there.
    pub fn locate_path(&self, path: &[String]) -> Option<(Place, bool)> {
        let tree = self.tree().ok()??;
        let key = tree.find(path).0;
        Some((
            self.locate(key.range.start),
            key.scalar().is_some_and(|key| path.last().is_some_and(|last| **last == *key.text)),
        ))
    }

    /// The template line that wrote the output at `offset`, found by putting the tags back into the output's line.
    fn locate(&self, offset: usize) -> Place {
        let (source, tags) = (&self.piece.origin.text, &self.piece.rewritten.tags);
        let tag = |site: usize| tags.get(site).and_then(|tag| source.get(tag.clone())).unwrap_or_default();
        let as_written =
            |line: &str| self.replace(line, |_, site| Ok::<_, ()>(tag(site).to_owned())).unwrap_or_default();
        let lines_up_to_it = self.text[..line_around(&self.text, offset).end].lines().rev();
        let mut lines = lines_up_to_it.filter(|line| !line.trim().is_empty()).map(as_written);
        while let Some(line) = lines.next() {
            let is_whole_line = |at: &usize| source[line_around(source, *at)].len() <= line.len();
            let found: Vec<usize> = source.match_indices(&line).map(|(at, _)| at).filter(is_whole_line).collect();
            let found = if found.is_empty() { source.find(line.trim_start()).into_iter().collect() } else { found };
            if let Some(last) = found.last() {
                let at = *found.get(lines.filter(|earlier| *earlier == line).count()).unwrap_or(last);
                let at = at + source[at..].len() - source[at..].trim_start().len();
                return self.piece.origin.locate(&(at..at + line.trim().len()));
            }
        }
        self.piece.origin.locate(&(0..0))
    }
}

impl yaml::Scalars for Output<'_> {
    type Error = Fault;
    const DEFERS_MERGES: bool = false;

    fn value(&mut self, scalar: &Scalar, range: &Range<usize>) -> Result<Option<Json>, Fault> {
        match self.lone(&scalar.text) {
            Some((value, site)) if scalar.plain || is_omit(value) => {
                to_json(value, self.budget).map_err(|cause| Fault::Hole(self.piece.site_error(*site, &cause)))
            }
            _ if scalar.text.contains(OPEN) => Ok(Some(self.interpolate(&scalar.text).map_err(Fault::Hole)?.into())),
            // What a loop of no turns leaves behind.
            _ if scalar.plain && scalar.text.is_empty() => Ok(None),
            _ => Ok(Some(yaml::resolve(scalar, range)?)),
        }
    }
}
