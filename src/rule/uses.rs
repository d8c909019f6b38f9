//! Follows a rule's templates through `let`, `render` and `include` to the names that they read.

use std::collections::{HashMap, HashSet};

use super::Rule;
use crate::template::{Link, PieceId, Reference};

/// A reference, in the piece that holds it.
pub struct Use<'a> {
    pub piece: PieceId,
    pub reference: &'a Reference,
    /// It was reached through a `let`, which sees no `item` or `live`.
    pub is_in_let: bool,
}

pub struct Uses<'a> {
    rule: &'a Rule,
    /// The names that each template file is given by any of its callers.
    arguments: HashMap<PieceId, HashSet<&'a str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Follow {
    Templates,
    TemplatesAndLets,
}

impl<'a> Uses<'a> {
    pub fn new(rule: &'a Rule) -> Self {
        let library = &rule.library;
        let mut arguments: HashMap<PieceId, HashSet<&str>> = HashMap::new();
        for dependency in library.usages().flat_map(|usage| &usage.dependencies) {
            if let Some(id) = library.file(&dependency.name) {
                arguments
                    .entry(id)
                    .or_default()
                    .extend(dependency.arguments.iter().map(String::as_str));
            }
        }
        // An included template also sees what the one that includes it was given.
        let mut pending: Vec<PieceId> = arguments.keys().copied().collect();
        while let Some(outer) = pending.pop() {
            let given = arguments.get(&outer).cloned().unwrap_or_default();
            let spliced = library
                .usage(outer)
                .dependencies
                .iter()
                .filter(|used| used.link == Link::Splice);
            for inner in spliced.filter_map(|used| library.file(&used.name)) {
                let seen = arguments.entry(inner).or_default();
                if !given.is_subset(seen) {
                    seen.extend(&given);
                    pending.push(inner);
                }
            }
        }
        Self { rule, arguments }
    }

    /// Every reference that `roots` can reach.
    pub fn reachable(&self, roots: impl IntoIterator<Item = PieceId>) -> Vec<Use<'a>> {
        self.walk(roots, Follow::TemplatesAndLets)
    }

    /// The same, without looking into any `let`.
    pub fn direct(&self, roots: impl IntoIterator<Item = PieceId>) -> Vec<Use<'a>> {
        self.walk(roots, Follow::Templates)
    }

    fn walk(&self, roots: impl IntoIterator<Item = PieceId>, follow: Follow) -> Vec<Use<'a>> {
        let library = &self.rule.library;
        let mut pending: Vec<(PieceId, bool)> = roots.into_iter().map(|piece| (piece, false)).collect();
        let mut seen = HashSet::new();
        let mut followed_lets = HashSet::new();
        let mut found = Vec::new();
        while let Some((piece, is_in_let)) = pending.pop() {
            if !seen.insert((piece, is_in_let)) {
                continue;
            }
            let usage = library.usage(piece);
            for file in usage.dependencies.iter().filter_map(|used| library.file(&used.name)) {
                pending.push((file, is_in_let));
            }
            for reference in &usage.references {
                let name = reference.name();
                if self.is_argument(piece, name) {
                    continue;
                }
                if follow == Follow::TemplatesAndLets
                    && let Some(value) = self.rule.lets.get(name)
                    && followed_lets.insert(name)
                {
                    pending.extend(value.pieces().into_iter().map(|piece| (piece, true)));
                }
                found.push(Use {
                    piece,
                    reference,
                    is_in_let,
                });
            }
        }
        found
    }

    fn is_argument(&self, piece: PieceId, name: &str) -> bool {
        self.arguments
            .get(&piece)
            .is_some_and(|arguments| arguments.contains(name))
    }

    /// The `let` values that read themselves, at any remove.
    pub fn circular_lets(&self) -> Vec<&'a str> {
        let lets = &self.rule.lets;
        let mut reads: Vec<HashSet<usize>> = Vec::new();
        let mut readers: Vec<Vec<usize>> = vec![Vec::new(); lets.len()];
        for (reader, value) in lets.values().enumerate() {
            let uses = self.direct(value.pieces());
            let read: HashSet<usize> = uses
                .iter()
                .filter_map(|used| lets.get_index_of(used.reference.name()))
                .collect();
            for other in &read {
                readers[*other].push(reader);
            }
            reads.push(read);
        }
        // Strike out each that reads only what is struck out. In a sound rule that leaves nothing to search.
        let mut struck: Vec<usize> = (0..lets.len()).filter(|at| reads[*at].is_empty()).collect();
        while let Some(sound) = struck.pop() {
            for reader in &readers[sound] {
                reads[*reader].remove(&sound);
                if reads[*reader].is_empty() {
                    struck.push(*reader);
                }
            }
        }
        let names = lets.keys().enumerate();
        names
            .filter(|(at, _)| leads_back(*at, &reads))
            .map(|(_, name)| name.as_str())
            .collect()
    }
}

fn leads_back(start: usize, edges: &[HashSet<usize>]) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![start];
    while let Some(at) = pending.pop() {
        if edges[at].contains(&start) {
            return true;
        }
        for next in &edges[at] {
            if seen.insert(*next) {
                pending.push(*next);
            }
        }
    }
    false
}
