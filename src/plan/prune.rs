//! Which objects no child names any more, and what is still in doubt about each.
//!
//! **Guarantee.** An object that some child names is never a candidate. A candidate has no doubt only if no child whose
//! names are unknown could mean it, and whatever may be its successor exists.
//!
//! **Assumes** that there is an outcome for every child of the rule. [`super::deletion`] has the last word.

use std::collections::{HashMap, HashSet};

use super::{
    State,
    deletion::{Cause, Kept},
    outcome::{Instance, Outcome},
};
use crate::object::{
    Key, Kind, Object,
    marks::{Keep, Sealed},
};

#[derive(Debug)]
pub struct Candidate {
    pub object: Object,
    pub cause: Cause,
    /// What the rule says of it.
    pub keep: Option<Keep>,
    pub doubt: Option<Kept>,
    /// The rule has no child of its id and kind.
    pub has_departed: bool,
}

/// A predecessor's object, and the id of the child that supersedes it.
pub struct Superseded<'a> {
    pub child: &'a str,
    pub object: Object,
}

/// `ours` are the objects that this rule's seal still binds.
pub fn candidates(outcomes: &[Outcome<'_>], ours: &[&Sealed], superseded: &[Superseded<'_>]) -> Vec<Candidate> {
    let named: HashSet<&Key> = outcomes.iter().flat_map(Outcome::keys).collect();
    let sealed = ours
        .iter()
        .map(|sealed| (sealed.seal.id.as_str(), &sealed.object, Origin::Sealed));
    let unmarked = superseded
        .iter()
        .map(|old| (old.child, &old.object, Origin::Superseded));
    // Working a doubt out takes a look at every object, so it is done once for each child and kind.
    let mut doubts = HashMap::new();
    let mut found = Vec::new();
    for (id, object, origin) in sealed.chain(unmarked) {
        let key = object.key();
        if named.contains(&key) || object.is_terminating() {
            continue;
        }
        let position = outcomes.iter().position(|outcome| outcome.id == id);
        let child = position.map(|at| &outcomes[at]);
        let doubt = doubts.entry((id, object.kind())).or_insert_with(|| {
            unknown_names(outcomes, ours, &key).or_else(|| match position {
                Some(at) => doubt_about_child(outcomes, at),
                None => doubt_about_departed(outcomes, &key),
            })
        });
        found.push(Candidate {
            object: object.clone(),
            cause: cause(id, child, origin),
            keep: child.and_then(|child| child.policy.keep),
            doubt: doubt.clone(),
            has_departed: !child.is_some_and(|child| child.may_name(&key)),
        });
    }
    found
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Sealed,
    Superseded,
}

fn cause(id: &str, outcome: Option<&Outcome<'_>>, origin: Origin) -> Cause {
    let child = id.to_owned();
    match outcome {
        Some(outcome) if outcome.instances.is_empty() && !outcome.is_list => Cause::Unwanted { child },
        _ if origin == Origin::Superseded => Cause::Superseded { child },
        None => Cause::LeftRule { child },
        Some(outcome) if outcome.is_list => Cause::ItemGone { child },
        Some(_) => Cause::Renamed { child },
    }
}

/// A child of this kind whose name is unknown may be this very object, unless it waits with objects of its own.
fn unknown_names(outcomes: &[Outcome<'_>], ours: &[&Sealed], key: &Key) -> Option<Kept> {
    let may_be_it = |outcome: &&Outcome<'_>| {
        let waits_with_its_own = !outcome.is_open && ours.iter().any(|sealed| sealed.seal.id == outcome.id);
        outcome.may_name(key) && !outcome.knows_all_names() && !waits_with_its_own
    };
    outcomes.iter().find(may_be_it).map(|outcome| Kept::NamesUnknown {
        child: outcome.id.to_owned(),
    })
}

fn doubt_about_child(outcomes: &[Outcome<'_>], position: usize) -> Option<Kept> {
    let outcome = &outcomes[position];
    let child = outcome.id.to_owned();
    if !outcome.is_open {
        return Some(Kept::Waiting { child });
    }
    if !outcome.knows_all_names() {
        return Some(Kept::NamesUnknown { child });
    }
    // Any of the child's objects may be the successor of the one that is to go.
    if !outcome.instances.iter().all(|instance| instance.is_written) {
        return Some(Kept::NotWritten { child });
    }
    if outcome.is_list || outcome.instances.is_empty() {
        return None;
    }
    // Those that come after a renamed child may still refer to its old object.
    let followers = outcomes.iter().filter(|other| other.needs.contains(&position));
    std::iter::once(outcome).chain(followers).find_map(unfinished)
}

/// Any child may have taken the place of one that has left the rule.
fn doubt_about_departed(outcomes: &[Outcome<'_>], key: &Key) -> Option<Kept> {
    outcomes.iter().find_map(|outcome| {
        let child = outcome.id.to_owned();
        if !outcome.is_open {
            return Some(Kept::Waiting { child });
        }
        // A held child holds up no other kind, but is no successor yet.
        let is_unmade = |instance: &Instance| instance.state() == State::Held && instance.live.is_none();
        if outcome.may_name(key) && outcome.policy.cleanup.is_none() && outcome.instances.iter().any(is_unmade) {
            return Some(Kept::NotWritten { child });
        }
        unfinished(outcome)
    })
}

/// Another rule's child that holds data, for the same parents.
#[derive(Debug)]
pub struct Heir {
    pub rule: String,
    pub child: String,
    pub kind: Kind,
}

/// An object whose child has left the rule may be meant for an heir of its kind that has no object yet. `family` are the
/// parent's objects under every rule.
pub fn doubt_about_move(object: &Object, heirs: &[Heir], family: &[Sealed]) -> Option<Kept> {
    let has_object = |heir: &Heir| {
        family
            .iter()
            .any(|it| it.seal.rule == heir.rule && it.seal.id == heir.child)
    };
    let heir = heirs
        .iter()
        .find(|heir| object.key().is_of(&heir.kind) && !has_object(heir))?;
    Some(Kept::MayHaveMoved {
        rule: heir.rule.clone(),
    })
}

fn unfinished(outcome: &Outcome<'_>) -> Option<Kept> {
    let is_finished =
        |instance: &Instance| instance.state().is_done() || (instance.state() == State::Pending && instance.is_written);
    if outcome.instances.iter().all(is_finished) {
        return None;
    }
    Some(Kept::NotWritten {
        child: outcome.id.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use serde_json::json;

    use super::*;
    use crate::{
        object::{Kind, marks::Seal},
        plan::{outcome::Verdict, policy::Policy},
    };

    static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::new("v1", "ConfigMap"));
    static POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);

    fn old(id: &str) -> Sealed {
        let object = Object::new(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "old"}}));
        let seal = Seal {
            rule: "r".into(),
            id: id.into(),
            parent: KIND.key("", "parent"),
            parent_uid: "1".into(),
            object: object.key(),
            owner_uid: None,
            keep: None,
        };
        Sealed { seal, object }
    }

    fn items(instances: &[(&str, State, bool)]) -> Outcome<'static> {
        let instance = |(name, state, is_written): &(&str, State, bool)| Instance {
            is_written: *is_written,
            ..Instance::new(Some(KIND.key("", name)), Verdict::new(*state, ""))
        };
        let instances = instances.iter().map(instance).collect();
        Outcome {
            id: "c",
            kinds: std::slice::from_ref(&KIND),
            policy: &POLICY,
            is_list: true,
            needs: Vec::new(),
            instances,
            is_open: true,
        }
    }

    fn doubts(outcome: Outcome<'_>, id: &str) -> Vec<Option<Kept>> {
        candidates(&[outcome], &[&old(id)], &[])
            .into_iter()
            .map(|candidate| candidate.doubt)
            .collect()
    }

    #[test]
    fn an_object_that_a_child_names_is_no_candidate_whatever_its_id() {
        assert_eq!(doubts(items(&[("old", State::Invalid, false)]), "renamed"), []);
    }

    #[test]
    fn an_item_stays_until_every_possible_successor_exists() {
        for state in [State::Invalid, State::Failed, State::Conflict, State::Held] {
            let outcome = items(&[("a", State::Ready, true), ("b", state, false)]);
            assert_eq!(
                doubts(outcome, "c"),
                [Some(Kept::NotWritten { child: "c".into() })],
                "{state}"
            );
        }
    }

    #[test]
    fn a_job_that_failed_holds_up_only_what_has_left_the_rule() {
        let failed = || items(&[("a", State::Failed, true)]);
        assert_eq!(doubts(failed(), "c"), [None]);
        assert_eq!(
            doubts(failed(), "departed"),
            [Some(Kept::NotWritten { child: "c".into() })]
        );
    }
}
