//! Sees a terminating parent off: its clean-ups run, its children go, dependents first, and then the finalizer.

use std::collections::{BTreeMap, HashSet};

use super::{
    Pass, Skip, cleanup, conclude, inputs, kinds, prune, unlisted,
    wish::{self, Adoption},
};
use crate::{
    eval::{Eval, Item, Phase},
    object::{
        Key, Object,
        marks::{self, Keep, Sealed},
    },
    plan::{
        State,
        deletion::{self, Case, Deletion, Sheltered},
        outcome::{Instance, Outcome, Verdict},
        problem::Reason,
        teardown,
    },
    rule::{Child, default_finalizer},
    sync::Halt,
};

pub async fn run(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let inherited = inherited_names(pass);
    let mut finalizers = pass.job.finalizers();
    finalizers.extend(inherited.iter().map(|name| default_finalizer(name)));
    if !pass
        .parent()
        .finalizers()
        .any(|given| finalizers.iter().any(|ours| ours == given))
    {
        return pass.skip(Skip::Terminating);
    }
    let rule = pass.job.rule;
    let is_ours = |sealed: &&Sealed| *sealed.seal.rule == *rule.name || inherited.contains(&&sealed.seal.rule);
    let ours: Vec<Sealed> = pass.family.own.iter().filter(is_ours).cloned().collect();

    if !rule.selects(pass.parent()) && !shows_our_work(pass, &inherited) {
        if ours.is_empty() {
            return pass.skip(Skip::NotSelected);
        }
        // Its children are the only sign, and they are about to go.
        pass.writer.note_served().await?;
    }
    if teardown::is_orphaning(pass.parent(), &pass.family.own) || pass.job.cluster.was_being_orphaned(pass.parent()) {
        cut_loose(pass, &ours).await?;
    } else if !remove_children(pass, &ours).await {
        return conclude::run(pass).await;
    } else {
        match pass.job.cluster.has_unseen_children(pass.parent()).await {
            Ok(false) => {}
            Ok(true) => {
                pass.ending.next.retry = true;
                return Ok(());
            }
            Err(error) => {
                pass.report_halt(Reason::Failed, error.into());
                return conclude::run(pass).await;
            }
        }
    }
    pass.writer.remove_finalizers(&finalizers).await
}

/// Whether the parent itself shows that this rule has served it. A finalizer that the rule names does not: on a parent
/// that it never selected, that one is a predecessor's or another rule's.
fn shows_our_work(pass: &Pass<'_>, inherited: &[&String]) -> bool {
    let parent = pass.parent();
    let shows = |rule: &str| {
        let manager = marks::rule_manager(rule);
        parent.finalizers().any(|given| given == default_finalizer(rule))
            || parent.managed_fields().iter().any(|entry| entry["manager"] == manager)
            || parent.annotation(marks::SERVED_BY) == Some(rule)
    };
    shows(&pass.job.rule.name) || inherited.iter().any(|name| shows(name))
}

/// The former names of this rule that no one else sees off, and whose objects it knows.
fn inherited_names<'a>(pass: &Pass<'a>) -> Vec<&'a String> {
    let job = pass.job;
    let is_known = |sealed: &Sealed| sealed.seal.keep.is_some() || job.rule.child_of(&sealed.seal).is_some();
    let is_inherited = |name: &&String| {
        let mut theirs = pass.family.own.iter().filter(|sealed| sealed.seal.rule == **name);
        !job.options.retired_rules.contains(*name) && theirs.all(is_known)
    };
    job.options.former_names.iter().filter(is_inherited).collect()
}

/// `--cascade=orphan` keeps every child, also those that the garbage collector does not know of.
async fn cut_loose(pass: &mut Pass<'_>, ours: &[Sealed]) -> Result<(), Halt> {
    pass.writer.note_orphaning().await?;
    for sealed in ours {
        pass.writer.merge(&sealed.object, marks::unmark()).await?;
    }
    Ok(())
}

/// What is still to be deleted.
#[derive(Default)]
struct Remaining {
    /// By the position of their child; those that have left the rule under `None`.
    deletions: BTreeMap<Option<usize>, Vec<Deletion>>,
    /// The parent's own namespace or CRD. It cannot go before the parent, so it is deleted last and not waited for.
    containers: Vec<Deletion>,
    sheltered: Sheltered,
}

/// Returns whether nothing is left.
async fn remove_children(pass: &mut Pass<'_>, ours: &[Sealed]) -> bool {
    let rule = pass.job.rule;
    kinds::look_up(pass).await;
    inputs::ask_served(pass).await;
    inputs::read(pass, Phase::BeforeChildren).await;
    // Otherwise deleting a parent would reach what `when` and `validate` keep its author from.
    let refusal = pass.eval.refusal();
    let is_admitted = rule.selects(pass.parent()) && refusal.is_none() && pass.eval.passes_when() == Ok(true);
    let adoption = if is_admitted {
        Adoption::AsTheRuleSays
    } else {
        Adoption::Never
    };

    let mut remaining = Remaining {
        sheltered: Sheltered::among(&pass.family.own),
        ..Remaining::default()
    };
    let bound: Vec<&Sealed> = ours.iter().filter(|sealed| sealed.is_bound()).collect();
    for Sealed { seal, object } in teardown::tied_to_parent(&bound) {
        let position = rule.children.iter().position(|child| child.is_named_by(seal));
        if position.is_none_or(|at| rule.children[at].policy.cleanup.is_none()) {
            remaining.add(pass, position, object);
        }
    }
    let sealed_keys: HashSet<&Key> = ours.iter().map(|sealed| &sealed.seal.object).collect();
    let mut is_cleaning = false;
    for (at, child) in rule.children.iter().enumerate() {
        let outcome = match child.policy.cleanup {
            Some(timeout) => cleanup::take_turn(pass, child, timeout, refusal.as_deref(), adoption).await,
            None => {
                let (unmarked, failures) = find_unmarked(pass, child, adoption, &sealed_keys).await;
                for object in &unmarked {
                    remaining.add(pass, Some(at), object);
                }
                remaining.outcome(child, at, failures)
            }
        };
        is_cleaning |= child.policy.cleanup.is_some() && !outcome.state().is_done();
        pass.eval.observe(child, outcome);
    }
    !is_cleaning && remaining.delete_due(pass).await
}

impl Remaining {
    fn add(&mut self, pass: &mut Pass<'_>, position: Option<usize>, object: &Object) {
        let keep = position.and_then(|at| pass.job.rule.children[at].keep_of(&object.kind(), object));
        match deletion::decide(
            object,
            Case::Teardown {
                parent: pass.parent(),
                keep,
            },
            &self.sheltered,
        ) {
            Ok(deletion) if deletion::contains(object, pass.parent()) => self.containers.push(deletion),
            Ok(deletion) => self.deletions.entry(position).or_default().push(deletion),
            Err(kept) => pass.ending.kept.push((object.key(), kept)),
        }
    }

    fn outcome<'a>(&self, child: &'a Child, position: usize, mut instances: Vec<Instance>) -> Outcome<'a> {
        let mut objects: Vec<&Object> = self
            .deletions
            .get(&Some(position))
            .into_iter()
            .flatten()
            .map(Deletion::object)
            .collect();
        objects.sort_by_cached_key(|object| object.key());
        let going = |object: &Object| Instance::existing(object.clone(), Verdict::new(State::Pending, "being deleted"));
        instances.extend(objects.into_iter().map(going));
        Eval::outcome(child, instances)
    }

    /// Returns whether nothing is left.
    async fn delete_due(mut self, pass: &mut Pass<'_>) -> bool {
        let outcomes = pass.eval.outcomes();
        let has_gone = |outcome: &Outcome<'_>| outcome.policy.cleanup.is_some() || outcome.instances.is_empty();
        if self.deletions.is_empty() && outcomes.iter().all(has_gone) {
            return delete_all(pass, self.containers).await;
        }
        let positions = std::iter::once(None).chain(teardown::due(outcomes).into_iter().map(Some));
        let due = positions
            .filter_map(|position| self.deletions.remove(&position))
            .flatten()
            .collect();
        delete_all(pass, due).await;
        false
    }
}

/// Returns whether all of them are going.
async fn delete_all(pass: &mut Pass<'_>, deletions: Vec<Deletion>) -> bool {
    let mut are_going = true;
    for deletion in deletions
        .into_iter()
        .filter(|deletion| !deletion.object().is_terminating())
    {
        // An earlier version of the rule may not have had a `keep` that the new one has.
        if pass.job.options.is_replaced.is_cancelled() {
            pass.ending.next.again = true;
            return false;
        }
        let object = deletion.object().clone();
        let deleted = match unlisted::allows_deleting(pass.job, &object) {
            Ok(()) => pass.writer.delete(deletion).await,
            Err(error) => Err(error.into()),
        };
        match deleted {
            Ok(_) => pass.ending.next.again = true,
            Err(halt) => {
                pass.report_failure("delete", &object, halt);
                are_going = false;
            }
        }
    }
    are_going
}

/// A predecessor's objects that the child would take over, and an instance for each name that could not be looked at.
async fn find_unmarked<'a>(
    pass: &mut Pass<'a>,
    child: &'a Child,
    adoption: Adoption,
    sealed_keys: &HashSet<&Key>,
) -> (Vec<Object>, Vec<Instance>) {
    let mut found = BTreeMap::new();
    let mut failures = Vec::new();
    if child.policy.keep == Some(Keep::Always) {
        return (Vec::new(), failures);
    }
    let expansion = kinds::expand(pass, child);
    // The garbage collector may not reach what this child has made, and it cannot be seen.
    let is_wanted = !expansion.is_empty() || child.chart().is_some() || child.policy.keep.is_some();
    for kind in &child.kinds {
        if let Err(error) = pass.job.cluster.lists(kind)
            && (is_wanted || unlisted::may_have_left(pass, child, kind).await)
        {
            failures.push(Instance::new(None, pass.verdict(error.into())));
        }
    }
    for item in expansion
        .into_iter()
        .flatten()
        .filter(|item| !sealed_keys.contains(&item.target.key) && item.target.policy.keep != Some(Keep::Always))
    {
        match look_at(pass, &item, adoption).await {
            Ok(object) => found.extend(object.map(|object| (object.key(), object))),
            Err(Halt::Refused(error)) if !error.is_not_installed() => {
                failures.push(Instance::new(Some(item.target.key), pass.verdict(error.into())));
            }
            Err(_) => {}
        }
    }
    found.extend(
        prune::superseded(pass, child, adoption)
            .await
            .into_iter()
            .map(|object| (object.key(), object)),
    );
    (found.into_values().collect(), failures)
}

async fn look_at<'a>(pass: &mut Pass<'a>, item: &Item<'a>, adoption: Adoption) -> Result<Option<Object>, Halt> {
    let Some(live) = pass.job.cluster.read(item.target.kind, &item.target.key).await? else {
        return Ok(None);
    };
    let is_ours = wish::foreign_because(pass, item, adoption, &live).await?.is_none();
    Ok(is_ours.then_some(live))
}
