//! A YAML tree that keeps positions and quoting, built from the parser's events.

use std::{collections::HashMap, ops::Range, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_saphyr::granit_parser::{Event, Parser, ScanError, Span};

use super::Error;
use crate::diagnostic::line_around;

const MAX_DEPTH: usize = 100;
/// What aliases may add to a text, in bytes, with `NODE_WEIGHT` for each value.
const MAX_ALIASED: usize = 16 << 20;
const NODE_WEIGHT: usize = 64;
/// Comes with text that was copied from a web page.
const NO_BREAK_SPACE: char = '\u{a0}';

#[derive(Debug, Clone)]
pub struct Node {
    pub content: Content,
    pub range: Range<usize>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Scalar),
    List(Arc<[Node]>),
    Map(Arc<[(Node, Node)]>),
}

#[derive(Debug, Clone)]
pub struct Scalar {
    /// Empty and plain where nothing was written, as after `key:`.
    pub text: Arc<str>,
    /// Unquoted, so its type follows from its text.
    pub plain: bool,
}

impl Node {
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn is_merge_key(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.plain && &*scalar.text == "<<")
    }

    /// A map's entries in file order, with those of merged maps in place of `<<`.
    pub fn entries(&self) -> Vec<(&Node, &Node)> {
        let Content::Map(entries) = &self.content else { return Vec::new() };
        let mut found = Vec::new();
        for (key, value) in entries.iter() {
            match &value.content {
                Content::Map(_) if key.is_merge_key() => found.extend(value.entries()),
                Content::List(maps) if key.is_merge_key() => found.extend(maps.iter().flat_map(Node::entries)),
                _ => found.push((key, value)),
            }
        }
        found
    }

    /// The key and value at `path`, or as far along it as exists. A list item is its own key.
    pub fn find<S: AsRef<str>>(&self, path: &[S]) -> (&Node, &Node) {
        let mut found = (self, self);
        for step in path.iter().map(AsRef::as_ref) {
            let next = match &found.1.content {
                Content::List(items) => step.parse().ok().and_then(|at: usize| items.get(at)).map(|item| (item, item)),
                _ => found.1.entries().into_iter().rfind(|(key, _)| key.scalar().is_some_and(|key| &*key.text == step)),
            };
            let Some(next) = next else { break };
            found = next;
        }
        found
    }
}

/// A finished node, with the size and depth that it has once its aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: usize,
    depth: usize,
}

struct Open {
    anchor: usize,
    start: usize,
    items: Vec<Measured>,
}

impl Open {
    fn close(self, is_map: bool, end: usize) -> Measured {
        let weight = NODE_WEIGHT + self.items.iter().map(|item| item.weight).sum::<usize>();
        let depth = 1 + self.items.iter().map(|item| item.depth).max().unwrap_or(0);
        let mut nodes = self.items.into_iter().map(|item| item.node);
        let content = match is_map {
            true => Content::Map(std::iter::from_fn(|| nodes.next().zip(nodes.next())).collect()),
            false => Content::List(nodes.collect()),
        };
        Measured { node: Node { content, range: self.start..end }, weight, depth }
    }
}

/// The root of each document that is not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    let mut roots = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Measured> = HashMap::new();
    let mut aliased = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(text, &error))?;
        let range = bytes(&span);
        let (anchor, done) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                if style.is_plain() && value.starts_with(NO_BREAK_SPACE) {
                    bad_indentation(text, range.start).map_or(Ok(()), Err)?;
                }
                let is_binary = tag.as_ref().is_some_and(|tag| tag.parts() == ("tag:yaml.org,2002:", "binary"));
                let value = if is_binary { binary(&value, &range)?.into() } else { value };
                let typed_by_tag = tag.map(|tag| tag.core_suffix().is_some_and(|suffix| suffix != "str"));
                let text = if style.is_omitted() { "" } else { &value };
                let scalar = Scalar { text: text.into(), plain: typed_by_tag.unwrap_or(style.is_plain()) };
                let node = Node { content: Content::Scalar(scalar), range: range.clone() };
                (anchor_id, Measured { node, weight: NODE_WEIGHT + value.len(), depth: 0 })
            }
            Event::Alias { anchor_id, .. } => {
                let target = anchors.get(&anchor_id).ok_or_else(|| Error::new(&range, "this alias holds itself"))?;
                aliased += target.weight;
                if aliased > MAX_ALIASED {
                    return Err(Error::new(&range, "aliases expand to more than 16 MiB").help("repeat less"));
                }
                (0, target.clone())
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { anchor: anchor_id, start: range.start, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match open.pop() {
                Some(done) => (done.anchor, done.close(matches!(event, Event::MappingEnd { .. }), range.end)),
                None => continue,
            },
            _ => continue,
        };
        if done.depth + open.len() > MAX_DEPTH {
            return Err(too_deep(&range));
        }
        if anchor != 0 {
            anchors.insert(anchor, done.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(done),
            None if done.node.scalar().is_some_and(|scalar| scalar.plain && scalar.text.is_empty()) => {}
            None => roots.push(done.node),
        }
    }
    Ok(roots)
}

fn binary(encoded: &str, range: &Range<usize>) -> Result<String, Error> {
    let decoded = BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>()).ok();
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
    let (_, name) =
        [('\t', "tab"), (NO_BREAK_SPACE, "no-break space")].into_iter().find(|(c, _)| indentation.contains(*c))?;
    Some(Error::new(&(at..at), format!("this line is indented with a {name}")).help("YAML is indented with spaces"))
}

fn syntax_error(text: &str, error: &ScanError) -> Error {
    let at = error.marker().byte_offset().unwrap_or(0);
    if error.info().contains("recursion limit") {
        return too_deep(&(at..at));
    }
    // A tab that follows a plain scalar is reported where that scalar starts.
    let next_lines = text.match_indices('\n').map(|(end, _)| end + 1).skip_while(|start| *start <= at);
    let mut tabbed = next_lines.filter(|_| error.info().contains("found a tab"));
    let indented = bad_indentation(text, at).or_else(|| tabbed.find_map(|start| bad_indentation(text, start)));
    // The parser stops some way after these, so they are looked for in all that it has read.
    let read = &text[..line_around(text, at).end];
    let pasted = [
        (read.starts_with("```").then_some(0), "this is a Markdown fence", "remove it, and the one at the end"),
        (read.find(":\u{a0}"), "a no-break space follows this key", "replace it with a plain space"),
    ];
    let pasted = pasted.into_iter().find_map(|(at, cause, help)| Some(Error::new(&(at?..at?), cause).help(help)));
    indented.or(pasted).unwrap_or_else(|| {
        Error::new(&(at..at), format!("not valid YAML: {}", error.info())).help("check the indentation and quotes")
    })
}

fn too_deep(range: &Range<usize>) -> Error {
    Error::new(range, format!("values are nested more than {MAX_DEPTH} deep"))
}
