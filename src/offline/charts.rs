//! A chart's objects with no cluster: all that an install and later upgrades would make.

use std::{collections::HashSet, sync::Arc};

use crate::{
    cluster::memory::InMemory,
    eval::{Eval, Expansion, KindScope},
    helm,
    object::Kind,
    plan::outcome::Instance,
    rule::{ChartUse, Child},
};

pub fn expand<'r>(
    eval: &mut Eval<'r>,
    child: &'r Child,
    chart: &ChartUse,
    is_served: impl Fn(&Kind) -> bool,
    cluster: &InMemory,
) -> Expansion<'r> {
    let mut capabilities = cluster.defined_apis();
    for kind in child.kinds.iter().filter(|kind| is_served(kind)) {
        capabilities.add(kind);
    }
    let capabilities = Arc::new(capabilities);
    let kind_scopes = |kind: &Kind| Ok(KindScope::from(&cluster.describe(kind)));

    let mut expansion = Vec::new();
    for release in eval.releases(child, chart) {
        let items = release.and_then(|release| {
            let answer = helm::wait_for(release.order(capabilities.clone()).render());
            let manifest = eval.take_answer(child, answer)?;
            let items = eval.release_items(child, &release, &manifest, &kind_scopes)?;
            // Hooks for different events may share a name.
            let mut hooks = HashSet::new();
            let mut distinct = Vec::new();
            for (item, rendered) in items.into_iter().zip(&manifest.objects) {
                if rendered.hook.is_none() || hooks.insert(rendered.object.key()) {
                    distinct.push(item);
                }
            }
            Ok(distinct)
        });
        expansion.extend(items.unwrap_or_else(|verdict| vec![Err(Instance::new(None, verdict))]));
    }
    expansion
}
