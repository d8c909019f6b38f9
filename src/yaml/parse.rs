//! Builds the tree from the parser's events.
//!
//! With its aliases expanded, no tree is deeper than `MAX_DEPTH` or much larger than its text, so whatever walks one
//! may recurse.

use std::{collections::HashMap, ops::Range, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScanError, Span};

use super::{Content, Error, Node, Scalar, tree::Map};
use crate::diagnostic::line_around;

const MAX_DEPTH: usize = 100;
/// What aliases may add to a text, in bytes, with `NODE_WEIGHT` for each value.
const MAX_ALIASED: usize = 16 << 20;
const NODE_WEIGHT: usize = 64;
/// Comes with text that was copied from a web page.
const NO_BREAK_SPACE: char = '\u{a0}';

/// A finished node, with the size and depth that it has once its aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: usize,
    depth: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    collection: Collection,
    anchor: usize,
    start: usize,
    /// Of a map: keys and values in turn.
    items: Vec<Measured>,
}

enum Collection {
    List,
    Map,
}

/// The parser's anchor id for a node that has none.
const NO_ANCHOR: usize = 0;

impl Open {
    fn new(collection: Collection, anchor: usize, start: usize) -> Self {
        Self {
            collection,
            anchor,
            start,
            items: Vec::new(),
        }
    }

    fn close(self, end: usize) -> Measured {
        let weight = NODE_WEIGHT + self.items.iter().map(|item| item.weight).sum::<usize>();
        let depth = 1 + self.items.iter().map(|item| item.depth).max().unwrap_or(0);
        let mut nodes = self.items.into_iter().map(|item| item.node);
        let content = match self.collection {
            Collection::List => Content::List(nodes.collect()),
            Collection::Map => {
                let pairs = std::iter::from_fn(|| nodes.next().zip(nodes.next()));
                Content::Map(Arc::new(Map::new(pairs.collect())))
            }
        };
        Measured {
            node: Node {
                content,
                range: self.start..end,
            },
            weight,
            depth,
        }
    }
}

/// The root of each document that is not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    let mut roots = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Measured> = HashMap::new();
    let mut aliased = 0;
    let mut indentation_checked_to = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(text, &error))?;
        let range = bytes(&span);
        let (anchor, done) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                if style.is_plain() && value.starts_with(NO_BREAK_SPACE) && range.start >= indentation_checked_to {
                    if let Some(error) = bad_indentation(text, range.start) {
                        return Err(error);
                    }
                    indentation_checked_to = line_around(text, range.start).end;
                }
                let is_binary = tag
                    .as_ref()
                    .is_some_and(|tag| tag.parts() == ("tag:yaml.org,2002:", "binary"));
                let value = if is_binary {
                    binary(&value, &range)?.into()
                } else {
                    value
                };
                let typed_by_tag = tag.map(|tag| tag.core_suffix().is_some_and(|suffix| suffix != "str"));
                let text = if style.is_omitted() { "" } else { &value };
                let scalar = Scalar {
                    text: text.into(),
                    plain: typed_by_tag.unwrap_or(style.is_plain()),
                };
                let node = Node {
                    content: Content::Scalar(scalar),
                    range: range.clone(),
                };
                (
                    anchor_id,
                    Measured {
                        node,
                        weight: NODE_WEIGHT + value.len(),
                        depth: 0,
                    },
                )
            }
            Event::Alias { anchor_id, .. } => {
                let target = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| Error::new(&range, "this alias holds itself"))?;
                aliased += target.weight;
                if aliased > MAX_ALIASED {
                    return Err(Error::new(&range, "aliases expand to more than 16 MiB").help("repeat less"));
                }
                (NO_ANCHOR, target.clone())
            }
            Event::SequenceStart { anchor_id, .. } => {
                open.push(Open::new(Collection::List, anchor_id, range.start));
                continue;
            }
            Event::MappingStart { anchor_id, .. } => {
                open.push(Open::new(Collection::Map, anchor_id, range.start));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(ended) = open.pop() else { continue };
                (ended.anchor, ended.close(range.end))
            }
            _ => continue,
        };
        if done.depth + open.len() > MAX_DEPTH {
            return Err(too_deep(&range));
        }
        if anchor != NO_ANCHOR {
            anchors.insert(anchor, done.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(done),
            None if done.node.scalar().is_some_and(Scalar::is_absent) => {}
            None => roots.push(done.node),
        }
    }
    Ok(roots)
}

fn binary(encoded: &str, range: &Range<usize>) -> Result<String, Error> {
    let decoded = BASE64_STANDARD
        .decode(encoded.split_ascii_whitespace().collect::<String>())
        .ok();
    decoded.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        Error::new(range, "this `!!binary` value is not the base64 of a text").help("remove the tag to keep it encoded")
    })
}

fn bytes(span: &Span) -> Range<usize> {
    span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0)
}

fn bad_indentation(text: &str, at: usize) -> Option<Error> {
    let line = &text[line_around(text, at)];
    let indentation = &line[..line.len() - line.trim_start().len()];
    let character = if indentation.contains('\t') {
        "tab"
    } else if indentation.contains(NO_BREAK_SPACE) {
        "no-break space"
    } else {
        return None;
    };
    let error = Error::new(&(at..at), format!("this line is indented with a {character}"));
    Some(error.help("YAML is indented with spaces"))
}

fn syntax_error(text: &str, error: &ScanError) -> Error {
    let at = error.marker().byte_offset().unwrap_or(0);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(&(at..at));
    }
    if let Some(error) = bad_indentation(text, at) {
        return error;
    }
    // A tab that follows a plain scalar is reported where that scalar starts.
    if matches!(error.kind(), ErrorKind::TabInPlainScalar) {
        let mut next_lines = text
            .match_indices('\n')
            .map(|(end, _)| end + 1)
            .skip_while(|start| *start <= at);
        if let Some(error) = next_lines.find_map(|start| bad_indentation(text, start)) {
            return error;
        }
    }
    // The parser stops some way after these, so they are looked for in all that it has read.
    let read = &text[..line_around(text, at).end];
    if read.starts_with("```") {
        return Error::new(&(0..0), "this is a Markdown fence").help("remove it, and the one at the end");
    }
    if let Some(at) = read.find(":\u{a0}") {
        return Error::new(&(at..at), "a no-break space follows this key").help("replace it with a plain space");
    }
    Error::new(&(at..at), format!("not valid YAML: {}", error.info())).help("check the indentation and quotes")
}

fn too_deep(range: &Range<usize>) -> Error {
    Error::new(range, format!("values are nested more than {MAX_DEPTH} deep"))
}
