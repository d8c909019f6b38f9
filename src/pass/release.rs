//! The turn of a `chart` child.
//!
//! **Guarantee.** Helm is not run for a release that its record shows to be settled. A change is recorded before its
//! first hook starts, and each stage before the next, so that a crash repeats no hook and skips none.

mod stage;
mod survey;

use std::collections::HashSet;

use super::{Pass, batch::Batch, instances, kinds, once, wish::Adoption};
use crate::{
    eval::{Expansion, Release},
    helm::Manifest,
    object::{Key, Object},
    plan::{
        State,
        outcome::{Instance, Outcome, Verdict},
        record::Record,
        release::{Progress, Settled, Stage},
    },
    rule::{ChartUse, Child},
};

struct Turn<'p, 'a> {
    pass: &'p mut Pass<'a>,
    child: &'a Child,
    batch: Batch<'a>,
    record: Record,
}

pub async fn take_turn<'a>(
    pass: &mut Pass<'a>,
    child: &'a Child,
    chart: &ChartUse,
    blocked: Option<&str>,
) -> Outcome<'a> {
    let releases = pass.eval.releases(child, chart);
    // Only a render tells the names, and a child that must wait is not worth one.
    let unnamed = releases.iter().map(|release| match release {
        Ok(_) => Instance::new(None, waiting("")),
        Err(verdict) => Instance::new(None, verdict.clone()),
    });
    let gate = pass.job.options.gate;
    if let Err(outcome) = pass.eval.admit(child, unnamed.map(Err).collect(), gate, blocked) {
        return outcome;
    }

    let mut turn = Turn {
        batch: Batch::new(pass, Adoption::AsTheRuleSays),
        record: once::record(pass, child),
        pass,
        child,
    };
    if releases.iter().all(Result::is_ok) {
        let is_wanted = |id: &String| releases.iter().flatten().any(|release| release.id == *id);
        turn.record.releases.retain(|id, _| is_wanted(id));
    }
    for release in releases {
        let served = match release {
            Ok(release) => turn.serve(&release).await,
            Err(verdict) => Err(verdict),
        };
        turn.batch
            .instances
            .extend(served.err().map(|verdict| Instance::new(None, verdict)));
    }
    turn.claim_while_waiting();
    let Turn { batch, record, .. } = turn;
    once::store_or_report(pass, child, &record).await;
    batch.finish(pass, child).await
}

fn waiting(message: &str) -> Verdict {
    Verdict::new(State::Waiting, message)
}

impl<'a> Turn<'_, 'a> {
    /// An `Err` is the state of the objects that the release has not named.
    async fn serve(&mut self, release: &Release) -> Result<(), Verdict> {
        let cluster = self.pass.job.cluster;
        let capabilities = cluster.capabilities().await;
        let order = release.order(capabilities.map_err(|error| self.pass.verdict(error.into()))?);
        let inputs = release.inputs(&order);
        if self.recognise(release, &inputs) {
            return Ok(());
        }

        let answer = cluster.render_chart(&order).await;
        let answer = answer.ok_or_else(|| waiting("waiting for its turn at Helm"))?;
        let manifest = self.pass.eval.take_answer(self.child, answer)?;
        let mut progress = match self.record.releases.get(&release.id) {
            Some(progress) => progress.clone().toward(&manifest),
            None => self.survey(release, &manifest).await?,
        };
        let start = self.batch.instances.len();
        loop {
            let items = self.items(release, &manifest)?;
            if progress.stage != Stage::Done || self.was_under_way(release) {
                self.store(release, &progress).await?;
            }
            self.batch.truncate(start);
            let written = self.write_stage(items, &manifest, &mut progress).await;
            if progress.stage == Stage::Done {
                let objects = &self.batch.instances[start..];
                progress.settled = settled(&inputs, objects, written.leftovers);
            } else if written.is_complete {
                progress.advance(&manifest);
                continue;
            }
            self.record.releases.insert(release.id.clone(), progress);
            return Ok(());
        }
    }

    fn items(&mut self, release: &Release, manifest: &Manifest) -> Result<Expansion<'a>, Verdict> {
        let known = &self.pass.kinds;
        let kind_scopes = |kind: &_| kinds::scope_of(known, kind);
        self.pass
            .eval
            .release_items(self.child, release, manifest, &kind_scopes)
    }

    /// While a render is awaited, what is there is not unwanted, and must not be reported as kept.
    fn claim_while_waiting(&mut self) {
        let instances = &mut self.batch.instances;
        let mut unnamed = instances.iter().filter(|instance| instance.key.is_none());
        let Some(awaited) = unnamed.find(|instance| instance.state() == State::Waiting) else {
            return;
        };
        let named: HashSet<&Key> = instances.iter().filter_map(|instance| instance.key.as_ref()).collect();
        let rest = self
            .pass
            .eval
            .existing(self.child)
            .filter(|live| !named.contains(&live.key()));
        let rest = Vec::from_iter(rest.map(|live| Instance::existing(live.clone(), awaited.verdict.clone())));
        instances.extend(rest);
    }

    fn was_under_way(&self, release: &Release) -> bool {
        let recorded = self.record.releases.get(&release.id);
        recorded.is_some_and(|progress| progress.stage != Stage::Done)
    }

    async fn store(&mut self, release: &Release, progress: &Progress) -> Result<(), Verdict> {
        self.record.releases.insert(release.id.clone(), progress.clone());
        let stored = once::store(self.pass, self.child, &self.record).await;
        stored.map_err(|halt| self.pass.verdict(halt))
    }

    /// Adds the release's objects as they are, if it is settled.
    fn recognise(&mut self, release: &Release, inputs: &str) -> bool {
        let progress = self.record.releases.get(&release.id);
        let Some(settled) = progress.and_then(|progress| progress.settled.as_ref()) else {
            return false;
        };
        let existing: Vec<Object> = self.pass.eval.existing(self.child).cloned().collect();
        let Some((objects, leftovers)) = settled.recognise(inputs, &existing) else {
            return false;
        };
        for live in objects {
            let verdict = match self.pass.eval.release_item(self.child, release, live) {
                Some(item) => instances::readiness(self.pass, &item, Some(live)),
                None => Verdict::new(State::Pending, "it cannot be seen"),
            };
            self.batch.instances.push(Instance::as_wanted(live.clone(), verdict));
        }
        self.batch.instances.extend(leftovers.into_iter().map(left_by_a_hook));
        true
    }
}

fn left_by_a_hook(live: &Object) -> Instance {
    Instance::as_wanted(live.clone(), Verdict::new(State::Ready, "a hook that has run"))
}

/// The last `leftovers` of the instances are what hooks have left.
fn settled(inputs: &str, instances: &[Instance], leftovers: usize) -> Option<Settled> {
    let as_wanted = |instance: &Instance| instance.is_written && instance.is_ours;
    if !instances.iter().all(as_wanted) {
        return None;
    }
    let objects = Vec::from_iter(instances.iter().filter_map(|instance| instance.live.as_ref()));
    let (objects, leftovers) = objects.split_at_checked(objects.len().checked_sub(leftovers)?)?;
    Some(Settled::new(inputs, objects, leftovers))
}
