//! The marks that need no render: `keep` and owner references on children, and the finalizer on the parent.

use std::collections::HashMap;

use super::Pass;
use crate::{
    object::{
        Object,
        marks::{Keep, Marks, Seal, Sealed},
    },
    plan::{
        problem::{Problem, Reason},
        protect,
    },
    rule::default_finalizer,
    sync::Halt,
};

/// Brings the marks up to date that the garbage collector goes by, also on objects that no child names now.
pub async fn protect(pass: &mut Pass<'_>) {
    let mut stale = Vec::new();
    let family = &pass.family.own;
    let objects = family.iter().map(|sealed| &sealed.object).chain([pass.parent()]);
    let by_uid: HashMap<&str, &Object> = objects.map(|object| (object.uid(), object)).collect();
    for (at, sealed) in family.iter().enumerate() {
        if !pass.job.is_heir_to(&sealed.seal) || !sealed.is_bound() || sealed.object.is_terminating() {
            continue;
        }
        let keep = pass.job.rule.child_of(&sealed.seal).and_then(|child| child.policy.keep);
        let owner = sealed
            .seal
            .owner_uid
            .as_deref()
            .and_then(|uid| by_uid.get(uid).copied());
        stale.extend(protect::stronger_marks(sealed, keep, owner).map(|marks| (at, marks)));
    }
    for (at, marks) in stale {
        let object = pass.family.own[at].object.clone();
        match pass.writer.mark(&object, &marks).await {
            Ok(object) => {
                pass.family.own[at] = Sealed {
                    seal: marks.seal,
                    object,
                }
            }
            Err(halt) => pass.report_failure("mark", &object, halt),
        }
    }
}

/// Until this is done nobody can apply to the parent, so a paused one gets it too.
pub async fn leave_former_versions(pass: &mut Pass<'_>) {
    match pass.writer.leave_versions(&pass.job.options.former_versions).await {
        Ok(()) => pass.eval.follow_parent(&pass.writer.parent),
        Err(halt) => pass.report_halt(Reason::ParentFailed, halt),
    }
}

/// Takes over the kept objects that no child names now, from the rule's former name or from a restore. Any other such
/// object would be pruned as soon as it was ours, so it is left as it is.
pub async fn take_over_kept(pass: &mut Pass<'_>) {
    let rule = pass.job.rule;
    let parent = pass.parent().clone();
    let renamed = pass
        .family
        .own
        .iter()
        .filter(|sealed| *sealed.seal.rule != *rule.name && sealed.is_bound());
    let restored = pass
        .family
        .earlier
        .iter()
        .filter(|sealed| sealed.object.owners().is_empty());
    let mut taken = Vec::new();
    for Sealed { seal, object } in renamed.chain(restored) {
        let Some(at) = rule.children.iter().position(|child| child.is_named_by(seal)) else {
            continue;
        };
        let outcome = &pass.eval.outcomes()[at];
        let keep = outcome.policy.keep.max(seal.keep);
        let is_theirs = keep == Some(Keep::Always) && seal.parent_uid != parent.uid();
        if keep.is_none() || is_theirs || !pass.job.is_heir_to(seal) || pass.writer.memory.owned(object) {
            continue;
        }
        // One that a child names has had its turn, and one that this pass has written is no longer as it was found.
        let current = pass.job.cluster.labelled(&object.kind(), &seal.object);
        let is_unchanged = current.is_some_and(|current| current.version_id() == object.version_id());
        if outcome.is_open && !outcome.has_failed_write() && is_unchanged && !object.is_terminating() {
            let seal = Seal {
                rule: rule.name.to_string(),
                keep,
                ..seal.clone()
            };
            taken.push((object.clone(), protect::handed_to(&parent, &seal)));
        }
    }
    mark_all(pass, taken).await;
}

async fn mark_all(pass: &mut Pass<'_>, objects: Vec<(Object, Marks)>) {
    if objects.is_empty() {
        return;
    }
    if let Err(halt) = pass.writer.confirm_parent().await {
        return pass.report_halt(Reason::ParentFailed, halt);
    }
    for (object, marks) in objects {
        if let Err(halt) = pass.writer.mark(&object, &marks).await {
            pass.report_failure("mark", &object, halt);
        }
    }
}

/// Adds the finalizer if the rule needs one. Returns why it was refused, in which case no child may be made.
pub async fn add_finalizer(pass: &mut Pass<'_>) -> Result<Option<String>, Halt> {
    let rule = pass.job.rule;
    let is_parent_namespaced = !pass.parent().namespace().is_empty();
    let is_namespaced = |kind: &_| match pass.kinds.get(kind) {
        _ if *kind == rule.parent => Some(is_parent_namespaced),
        Some(Ok(resource)) => Some(resource.namespaced),
        _ => None,
    };
    let Some(name) = rule.needed_finalizer(is_namespaced) else {
        return Ok(None);
    };
    match pass.writer.add_finalizer(&name).await {
        Ok(()) => {
            pass.eval.follow_parent(&pass.writer.parent);
            Ok(None)
        }
        Err(Halt::Stale) => Err(Halt::Stale),
        Err(halt) => {
            let message = pass.verdict(halt).message;
            pass.eval.faults.report(Problem::new(Reason::Failed, &message));
            Ok(Some(message))
        }
    }
}

/// After a rename, drops the finalizer of the rule's old name once all that it sealed has been taken over.
pub async fn drop_inherited_finalizers(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let job = pass.job;
    let mut kinds = job.rule.children.iter().flat_map(|child| &child.kinds);
    if kinds.any(|kind| job.cluster.lists(kind).is_err()) {
        return Ok(());
    }
    for former in &job.options.former_names {
        let name = default_finalizer(former);
        if !pass.parent().finalizers().any(|given| given == name) || job.finalizers().contains(&name) {
            continue;
        }
        let mut seals = job
            .cluster
            .sealed(&pass.parent().key())
            .into_iter()
            .filter_map(|object| Seal::of(&object));
        if !seals.any(|seal| seal.rule == *former) {
            pass.writer.remove_finalizers(&[name]).await?;
        }
    }
    Ok(())
}
