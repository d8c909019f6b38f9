//! A YAML tree that keeps positions and quoting.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::Scalar;

#[derive(Debug, Clone)]
pub struct Node {
    pub content: Content,
    pub range: Range<usize>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Scalar),
    List(Arc<[Node]>),
    Map(Arc<Map>),
}

#[derive(Debug)]
pub struct Map {
    /// In file order, with `<<` as a key like any other.
    pub written: Box<[(Node, Node)]>,
    /// Made at the first look-up, so that finding every key of a large map takes linear time.
    by_key: OnceLock<HashMap<Arc<str>, (Node, Node)>>,
}

/// A map of up to this many entries is searched, which takes no memory.
const SMALL_MAP: usize = 16;

impl Map {
    pub(super) fn new(written: Box<[(Node, Node)]>) -> Self {
        Self {
            written,
            by_key: OnceLock::new(),
        }
    }

    fn entries(&self) -> Vec<(&Node, &Node)> {
        let mut entries = Vec::new();
        for (key, value) in &self.written {
            match &value.content {
                Content::Map(map) if key.is_merge_key() => entries.extend(map.entries()),
                Content::List(maps) if key.is_merge_key() => entries.extend(maps.iter().flat_map(Node::entries)),
                _ => entries.push((key, value)),
            }
        }
        entries
    }

    /// The last entry with this key, as it is written or else as it is read.
    fn get(&self, name: &str) -> Option<(&Node, &Node)> {
        let is_small = self.written.len() <= SMALL_MAP && !self.written.iter().any(|(key, _)| key.is_merge_key());
        let (key, value) = if is_small {
            let last =
                |is_it: &dyn Fn(&Scalar) -> bool| self.written.iter().rfind(|(key, _)| key.scalar().is_some_and(is_it));
            last(&|key| &*key.text == name).or_else(|| last(&|key| key.misread_key().as_deref() == Some(name)))?
        } else {
            self.by_key.get_or_init(|| self.index()).get(name)?
        };
        Some((key, value))
    }

    fn index(&self) -> HashMap<Arc<str>, (Node, Node)> {
        let mut index = HashMap::new();
        for (key, value) in self.entries() {
            if let Some(name) = key.scalar() {
                if let Some(read) = name.misread_key() {
                    index.entry(read.into()).or_insert((key.clone(), value.clone()));
                }
                index.insert(name.text.clone(), (key.clone(), value.clone()));
            }
        }
        index
    }
}

impl Node {
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn is_merge_key(&self) -> bool {
        self.scalar()
            .is_some_and(|scalar| scalar.plain && &*scalar.text == "<<")
    }

    /// A map's entries in file order, with those of merged maps in place of `<<`.
    pub fn entries(&self) -> Vec<(&Node, &Node)> {
        match &self.content {
            Content::Map(map) => map.entries(),
            _ => Vec::new(),
        }
    }

    /// The key and value at `path`, or as far along it as exists. A list item is its own key.
    pub fn find<S: AsRef<str>>(&self, path: &[S]) -> (&Node, &Node) {
        let mut key = self;
        let mut value = self;
        for step in path {
            let Some(entry) = value.entry(step.as_ref()) else { break };
            (key, value) = entry;
        }
        (key, value)
    }

    fn entry(&self, step: &str) -> Option<(&Node, &Node)> {
        match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => {
                let item = items.get(step.parse::<usize>().ok()?)?;
                Some((item, item))
            }
            Content::Map(map) => map.get(step),
        }
    }
}
