//! Deletes the objects that no child names any more. When in doubt, they stay, and the report says why.

use super::{
    Pass,
    delete::{Deleter, Removal, Stopped},
    wish::{self, Adoption},
};
use crate::{
    object::{Object, marks::Sealed},
    plan::prune::{self, Candidate, Superseded},
    rule::Child,
};

pub async fn run(pass: &mut Pass<'_>) {
    let rule = pass.job.rule;
    let mut predecessors = Vec::new();
    for (at, child) in rule.children.iter().enumerate() {
        // With no successor, `adopt` is not enough: only what names us as its owner goes.
        let has_successor = pass.eval.outcomes()[at]
            .instances
            .iter()
            .any(|instance| instance.live.is_some());
        let adoption = if has_successor {
            Adoption::AsTheRuleSays
        } else {
            Adoption::Never
        };
        for object in superseded(pass, child, adoption).await {
            predecessors.push(Superseded {
                child: &child.id,
                object,
            });
        }
    }
    let is_ours = |sealed: &&Sealed| *sealed.seal.rule == *rule.name && sealed.is_bound();
    let ours: Vec<&Sealed> = pass.family.own.iter().filter(is_ours).collect();
    let candidates = prune::candidates(pass.eval.outcomes(), &ours, &predecessors);
    if !candidates.is_empty() {
        remove_all(pass, candidates).await;
    }
}

async fn remove_all(pass: &mut Pass<'_>, candidates: Vec<Candidate>) {
    let options = pass.job.options;
    let family = pass.family.own.clone();
    let mut deleter = Deleter::new(&family);
    for Candidate {
        object,
        cause,
        keep,
        mut doubt,
        has_departed,
    } in candidates
    {
        if has_departed && doubt.is_none() {
            doubt = prune::doubt_about_move(&object, &pass.job.rule.heirs, &family);
        }
        let child = object.seal().and_then(|seal| pass.job.rule.child_of(seal));
        let keep = keep.max(child.and_then(|child| child.keep_of(&object.kind(), &object)));
        let not_before = if has_departed {
            options.hold_departed_until
        } else {
            options.hold_deletions_until
        };
        match deleter
            .remove(
                pass,
                &object,
                Removal {
                    cause,
                    keep,
                    doubt,
                    not_before,
                },
            )
            .await
        {
            Ok(_) => {}
            Err(Stopped::Kept(kept)) => pass.ending.kept.push((object.key(), kept)),
            Err(Stopped::Halted(halt)) => pass.report_failure("delete", &object, halt),
        }
    }
}

/// The unmarked objects of the child's `supersedes` input that it could take over.
pub async fn superseded<'a>(pass: &mut Pass<'a>, child: &'a Child, adoption: Adoption) -> Vec<Object> {
    let Some(input) = child.supersedes else {
        return Vec::new();
    };
    let objects = pass.eval.input_objects(input).unwrap_or_default().iter();
    let parent_uid = pass.parent().uid();
    let unmarked: Vec<Object> = objects
        .filter(|object| object.seal().is_none() && object.uid() != parent_uid)
        .cloned()
        .collect();
    let mut found = Vec::new();
    for object in unmarked {
        let Some(item) = pass.eval.item_at(child, &object) else {
            continue;
        };
        if matches!(wish::foreign_because(pass, &item, adoption, &object).await, Ok(None)) {
            found.push(object);
        }
    }
    found
}
