//! Writes the objects of a wide `each` side by side.
//!
//! **Guarantee.** Each object is treated as if it had its turn alone, and the results come in the order of the items. What
//! could write to the parent, as a child that holds data does, is never written this way.

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use super::{
    Pass, generators,
    report::Next,
    wish::{self, Adoption, Wish},
};
use crate::{
    eval::{Expansion, Item},
    rule::Child,
    sync::{self, Converged, Memory, Writer},
};

/// With fewer items there is little to gain.
const FEWEST_ITEMS: usize = 32;
const AT_ONCE: usize = 16;

pub fn suits(child: &Child, expansion: &Expansion<'_>) -> bool {
    expansion.len() >= FEWEST_ITEMS && child.set.is_none() && !child.may_hold_data()
}

/// One result for each of `items`.
pub async fn converge<'a>(pass: &mut Pass<'a>, items: &[&Item<'a>], adoption: Adoption) -> Vec<Converged> {
    let may_exist = wish::may_exist(pass);
    let owner = items.first().and_then(|item| wish::own_owner(&pass.eval, item));
    let job = pass.job;
    let Writer { parent, now, .. } = &pass.writer;
    let whole = &*pass.writer.memory;
    let eval = &Mutex::new(&mut pass.eval);
    let owner = owner.as_ref();

    let converge_one = |at: usize| async move {
        let item = items[at];
        let mut memory: Memory = whole.part_for(&item.target.key);
        let mut writer = Writer {
            cluster: job.cluster,
            memory: &mut memory,
            rule: &job.rule.name,
            parent: parent.clone(),
            now: *now,
            restore_wait: job.options.restore_wait,
            writes: Vec::new(),
        };
        let mut wish = Wish {
            item,
            adoption,
            eval,
            generators: &mut generators::Queue::closed(),
            next: &mut Next::default(),
            now: *now,
        };
        let claimant = wish::claimant(job, parent, owner, item);
        let converged = sync::converge(&mut writer, &item.target, &claimant, may_exist, &mut wish).await;
        let writes = writer.writes;
        // Lets other parents run while many settled children are checked.
        tokio::task::consume_budget().await;
        (at, converged, writes, memory)
    };
    let all = futures::stream::iter(0..items.len()).map(|at| converge_one(at).boxed());
    let mut finished: Vec<_> = all.buffer_unordered(AT_ONCE).collect().await;

    finished.sort_by_key(|(at, ..)| *at);
    let mut results = Vec::new();
    for (at, converged, writes, memory) in finished {
        pass.writer.writes.extend(writes);
        pass.writer.memory.take_back(&items[at].target.key, memory);
        results.push(converged);
    }
    results
}
