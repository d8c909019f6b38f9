//! Warns of children that become parents of their own kind, in one rule or through several.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    iter::repeat,
    sync::Arc,
};

use crate::{diagnostic::Diagnostic, object::Kind, plan::nesting::MAX_DEPTH, rule::Rule};

/// A kind's group and name. One object is served in all versions, so those make no difference.
type GroupKind<'a> = (&'a str, &'a str);

/// For each parent kind, the kinds of its children.
type Graph<'a> = HashMap<GroupKind<'a>, Vec<GroupKind<'a>>>;

fn group_kind(kind: &Kind) -> GroupKind<'_> {
    (kind.group(), &kind.kind)
}

pub fn warnings(rules: &[Arc<Rule>]) -> Vec<Diagnostic> {
    let mut graph = Graph::new();
    for rule in rules {
        graph
            .entry(group_kind(&rule.parent))
            .or_default()
            .extend(rule.child_kinds().into_iter().map(group_kind));
    }
    let mut warnings = Vec::new();
    for rule in rules {
        // Its children are its parents only if they are given the labels for that.
        if rule.selector.required_keys().next().is_some() {
            continue;
        }
        let parent = group_kind(&rule.parent);
        let mut circles = HashMap::new();
        let children = rule.children.iter();
        for (child, (position, kind)) in children.flat_map(|child| repeat(child).zip(child.kinds.iter().enumerate())) {
            let kind = group_kind(kind);
            let Some(way_back) = circles
                .entry(kind)
                .or_insert_with(|| shortest_way(&graph, kind, parent))
            else {
                continue;
            };
            let message = if kind == parent {
                format!("`{}` has its parent's kind, so it can be a parent too", child.id)
            } else {
                format!(
                    "`{}` leads back to its parent's kind: {} -> {}",
                    child.id,
                    rule.parent.kind,
                    way_back.join(" -> ")
                )
            };
            let help = format!("nesting stops at depth {MAX_DEPTH}; give the rule a `when` that such a child fails");
            warnings.push(
                rule.document
                    .place(&child.kind_path(position))
                    .error(message)
                    .help(help),
            );
        }
    }
    warnings
}

/// The names of the kinds from `start` to `goal`, both included.
fn shortest_way<'a>(graph: &Graph<'a>, start: GroupKind<'a>, goal: GroupKind<'a>) -> Option<Vec<&'a str>> {
    let mut reached_from = HashMap::from([(start, None)]);
    let mut pending = VecDeque::from([start]);
    while let Some(kind) = pending.pop_front() {
        if kind == goal {
            let backwards = std::iter::successors(Some(kind), |kind| *reached_from.get(kind)?);
            let mut names: Vec<&str> = backwards.map(|(_, name)| name).collect();
            names.reverse();
            return Some(names);
        }
        for next in graph.get(&kind).into_iter().flatten() {
            if let Entry::Vacant(entry) = reached_from.entry(*next) {
                entry.insert(Some(kind));
                pending.push_back(*next);
            }
        }
    }
    None
}
