//! Puts the values that a render kept aside in place of their markers.

use std::{convert::Infallible, ops::Range, sync::Arc};

use minijinja::{Environment, State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::{
    Library, Mode,
    budget::Budget,
    convert::{flat_copy, is_omit, to_json, to_text},
    flaw::Flaw,
    mode::{CLOSE, OPEN},
    piece::Piece,
    rewrite::{COPY_FILTER, HOLE_FILTER, TEXT_FILTER},
};
use crate::{
    diagnostic::{Diagnostic, Place, line_around},
    yaml::{self, Node, Scalar},
};

const CACHED_TREES: usize = 32;
const CACHED_TREE_BYTES: usize = 64 << 10;
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A value that was kept aside.
#[derive(Clone)]
pub struct Hole {
    pub value: Value,
    /// The number of its `{{ }}`.
    pub site: usize,
}

/// A marker holds a position in this list.
#[derive(Default)]
pub struct Holes(Vec<Hole>);

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter(HOLE_FILTER, |state: &mut State<'_, '_>, value: &Value, site: usize| {
        let holes = &mut state.get_or_insert_extension_with(Holes::default).0;
        holes.push(Hole {
            value: value.clone(),
            site,
        });
        format!("{OPEN}{}{CLOSE}", holes.len() - 1)
    });
    environment.add_filter(COPY_FILTER, |state: &State<'_, '_>, value: &Value| {
        flat_copy(state, value, 0)
    });
    environment.add_filter(TEXT_FILTER, |value: &Value| -> Result<Value, minijinja::Error> {
        if value.as_str().is_some() {
            return Ok(value.clone());
        }
        Ok(to_text(value)?.into())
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
    fn hole(&self, text: &str) -> Option<&Hole> {
        let number = text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?;
        self.holes.0.get(number.parse::<usize>().ok()?)
    }

    /// `text` with each marker replaced by what `show` makes of its hole.
    fn replace<E>(&self, text: &str, show: impl Fn(&Hole) -> Result<String, E>) -> Result<String, E> {
        let mut replaced = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(OPEN) {
            let end = rest[start..]
                .find(CLOSE)
                .map_or(rest.len(), |at| start + at + CLOSE.len_utf8());
            match self.hole(&rest[start..end]) {
                Some(hole) => {
                    replaced.push_str(&rest[..start]);
                    replaced.push_str(&show(hole)?);
                }
                None => replaced.push_str(&rest[..end]),
            }
            rest = &rest[end..];
        }
        Ok(replaced + rest)
    }

    fn interpolate(&self, text: &str) -> Result<String, Diagnostic> {
        self.replace(text, |hole| {
            self.text_of(hole)
                .map_err(|flaw| self.piece.site_error(hole.site, &flaw))
        })
    }

    fn text_of(&self, hole: &Hole) -> Result<String, Flaw> {
        let text = to_text(&hole.value)?;
        self.budget.write(text.len())?;
        if self.piece.mode != Mode::Url || self.prints_a_parameter(hole.site) {
            return Ok(text);
        }
        if text == "." || text == ".." {
            return Err(Flaw::DotSegment);
        }
        Ok(utf8_percent_encode(&text, RESERVED_IN_URL).to_string())
    }

    fn json_of(&self, hole: &Hole) -> Result<Option<Json>, Diagnostic> {
        to_json(&hole.value, self.budget).map_err(|flaw| self.piece.site_error(hole.site, &flaw))
    }

    /// Whether a `{{ }}` prints a parameter, which may hold any part of a URL.
    fn prints_a_parameter(&self, site: usize) -> bool {
        let source = &self.piece.origin.text;
        let range = self.piece.rewritten.sites.get(site).cloned().unwrap_or_default();
        let Some(first) = self.piece.usage.references_in(&range).next() else {
            return false;
        };
        // A local variable may hold anything, so a template that has tags trusts only a bare parameter.
        let is_bare = source[range.clone()].trim().len() == first.range.len();
        if source.contains("{%") && !is_bare {
            return false;
        }
        self.library.reads_only_params(self.piece, &range)
    }

    /// The hole of an output that is one expression.
    pub fn lone_hole(&self) -> Option<&Hole> {
        if self.piece.mode != Mode::Scalar {
            return None;
        }
        // Line breaks around tags are layout, not text.
        let is_laid_out = self.piece.origin.text.contains('\n');
        self.hole(if is_laid_out { self.text.trim() } else { &self.text })
    }

    /// `None` if it is `omit`, or an empty YAML document.
    pub fn into_json(mut self) -> Result<Option<Json>, Diagnostic> {
        if let Some(hole) = self.lone_hole() {
            return self.json_of(hole);
        }
        match self.piece.mode {
            Mode::Text => Ok(Some(self.text.into())),
            Mode::Scalar | Mode::Url => Ok(Some(self.interpolate(&self.text)?.into())),
            Mode::Yaml => match self.build() {
                Ok(value) => Ok(value),
                Err(Fault::Hole(error)) => Err(error),
                Err(Fault::Yaml(error)) => {
                    let place = self.locate(error.range.start);
                    Err(error.at(&place))
                }
            },
        }
    }

    fn build(&mut self) -> Result<Option<Json>, Fault> {
        match self.tree()? {
            Some(tree) => yaml::build(&tree, self),
            None => Ok(None),
        }
    }

    fn tree(&self) -> Result<Option<Arc<Node>>, yaml::Error> {
        if let Some(tree) = self.piece.trees.lock().get(&self.text) {
            return Ok(Some(tree.clone()));
        }
        let mut roots = yaml::parse(&self.text)?.into_iter();
        let Some(tree) = roots.next().map(Arc::new) else {
            return Ok(None);
        };
        if let Some(second) = roots.next() {
            let error = yaml::Error::new(&second.range, "a template gives one YAML document");
            return Err(error.help("for several objects, name this template under `objects`"));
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

    /// The template line that wrote the key at `path` of the output.
    pub fn locate_path(&self, path: &[String]) -> Option<KeyPlace> {
        let tree = self.tree().ok()??;
        let (key, _) = tree.find(path);
        let place = self.locate(key.range.start);
        match (key.scalar(), path.last()) {
            (Some(written), Some(wanted)) if *written.text == **wanted => Some(KeyPlace::Exact(place)),
            _ => Some(KeyPlace::Enclosing(place)),
        }
    }

    /// A line of the output, with the tags put back in place of its markers.
    fn as_written(&self, line: &str) -> String {
        let Ok(line) = self.replace(line, |hole| {
            let range = self.piece.rewritten.tags.get(hole.site).cloned().unwrap_or_default();
            Ok::<_, Infallible>(self.piece.origin.text.get(range).unwrap_or_default().to_owned())
        });
        line
    }

    /// The template line that wrote the output at `offset`, or else the nearest before it that can be found.
    pub(super) fn locate(&self, offset: usize) -> Place {
        let origin = &self.piece.origin;
        let output = &self.text[..line_around(&self.text, offset).end];
        let lines = output.lines().rev().filter(|line| !line.trim().is_empty());
        let mut lines = lines.map(|line| self.as_written(line));
        while let Some(line) = lines.next() {
            let candidates = occurrences(&line, &origin.text);
            let Some(last) = candidates.last() else { continue };
            // A line that the template has several times is told by how often it was written before.
            let repeats = lines.filter(|earlier| *earlier == line).count();
            let found = *candidates.get(repeats).unwrap_or(last);
            let start = origin.text.len() - origin.text[found..].trim_start().len();
            return origin.locate(&(start..start + line.trim().len()));
        }
        origin.locate(&(0..0))
    }
}

pub enum KeyPlace {
    /// The key is written there.
    Exact(Place),
    /// The key came from inside the value that is written there.
    Enclosing(Place),
}

/// Where `source` has `line` as a whole line or, failing that, where it first has it as a part of one.
fn occurrences(line: &str, source: &str) -> Vec<usize> {
    let is_whole_line = |at: &usize| line_around(source, *at).len() <= line.len();
    let whole_lines: Vec<usize> = source
        .match_indices(line)
        .map(|(at, _)| at)
        .filter(is_whole_line)
        .collect();
    if !whole_lines.is_empty() {
        return whole_lines;
    }
    source.find(line.trim_start()).into_iter().collect()
}

impl yaml::Scalars for Output<'_> {
    type Error = Fault;
    const DEFERS_MERGES: bool = false;

    fn value(&mut self, scalar: &Scalar, range: &Range<usize>) -> Result<Option<Json>, Fault> {
        if let Some(hole) = self.hole(&scalar.text)
            && (scalar.plain || is_omit(&hole.value))
        {
            return self.json_of(hole).map_err(Fault::Hole);
        }
        if scalar.text.contains(OPEN) {
            let text = self.interpolate(&scalar.text).map_err(Fault::Hole)?;
            return Ok(Some(text.into()));
        }
        // A loop that produces no items leaves its key with nothing under it.
        if scalar.is_absent() {
            return Ok(None);
        }
        Ok(Some(yaml::resolve(scalar, range)?))
    }
}
