//! What is known of the children's kinds in one pass.

use super::{Pass, state::Kinds};
use crate::{
    eval::{Expansion, KindScope},
    object::Kind,
    plan::{State, outcome::Verdict},
    rule::Child,
};

/// A kind that cannot be listed holds up only the children of that kind, and only where they are wanted.
pub async fn look_up(pass: &mut Pass<'_>) {
    let cluster = pass.job.cluster;
    for child in &pass.job.rule.children {
        for kind in &child.kinds {
            let listed = cluster.lists(kind);
            if let Err(error) = &listed {
                pass.eval.hide(child, &error.message);
            }
            if !pass.kinds.contains_key(kind) {
                let resource = match listed {
                    Ok(()) => cluster.resource(kind).await,
                    Err(error) => Err(error),
                };
                pass.kinds.insert(kind, resource);
            }
        }
    }
}

pub fn scope_of(kinds: &Kinds<'_>, kind: &Kind) -> Result<KindScope, Verdict> {
    match kinds.get(kind) {
        Some(Ok(resource)) => Ok(KindScope::from(resource)),
        Some(Err(error)) => Err(Verdict::new(State::Failed, &error.message)),
        None => Ok(KindScope::Namespaced),
    }
}

pub fn expand<'a>(pass: &mut Pass<'a>, child: &'a Child) -> Expansion<'a> {
    pass.eval.expand(child, &|kind| scope_of(&pass.kinds, kind))
}
