//! The objects of one child as they are written, one after the other.

use super::{
    Mode, Pass, generators, instances, wide,
    wish::{self, Adoption},
};
use crate::{
    eval::{Eval, Expansion, Item},
    helm,
    object::Object,
    plan::{
        State,
        outcome::{Instance, Outcome},
    },
    rule::Child,
    sync::{Converged, Step},
};

pub struct Batch<'a> {
    adoption: Adoption,
    generators: generators::Queue<'a>,
    pub instances: Vec<Instance>,
    /// The positions of the instances that only a new object can bring up to date.
    outdated: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(pass: &Pass<'a>, adoption: Adoption) -> Self {
        let options = pass.job.options;
        let generators = match options.mode {
            Mode::Trial => generators::Queue::closed(),
            _ => generators::Queue::new(options.generator_seats.as_deref()),
        };
        Self {
            adoption,
            generators,
            instances: Vec::new(),
            outdated: Vec::new(),
        }
    }

    pub async fn write(&mut self, pass: &mut Pass<'a>, named: Result<Item<'a>, Instance>) {
        let instance = match named {
            Ok(item) => self.converge(pass, &item).await,
            Err(instance) => {
                pass.ending.next.retry |= instance.state() == State::Failed;
                instance
            }
        };
        self.instances.push(instance);
        // Lets other parents run while one with many children is checked.
        tokio::task::consume_budget().await;
    }

    pub async fn write_side_by_side(&mut self, pass: &mut Pass<'a>, expansion: Expansion<'a>) {
        let items = Vec::from_iter(expansion.iter().flatten());
        let mut results = wide::converge(pass, &items, self.adoption).await.into_iter();
        for named in expansion {
            if let Ok(item) = &named
                && let Some(converged) = results.next()
            {
                let instance = self.instance(pass, item, converged);
                self.instances.push(instance);
            } else {
                self.write(pass, named).await;
            }
        }
    }

    /// The instance is to be added next.
    pub async fn converge(&mut self, pass: &mut Pass<'a>, item: &Item<'a>) -> Instance {
        let converged = wish::converge(pass, item, self.adoption, &mut self.generators).await;
        self.instance(pass, item, converged)
    }

    fn instance(&mut self, pass: &mut Pass<'a>, item: &Item<'a>, converged: Converged) -> Instance {
        if matches!(converged.step, Ok(Step::MustBeReplaced)) {
            self.outdated.push(self.instances.len());
        }
        if let (Ok(Step::Written), Some(live)) = (&converged.step, &converged.live) {
            note_takeover(pass, live);
        }
        instances::instance(pass, item, converged.step, converged.live)
    }

    /// Forgets all but the first instances.
    pub fn truncate(&mut self, length: usize) {
        self.instances.truncate(length);
        self.outdated.retain(|at| *at < length);
    }

    pub async fn finish(self, pass: &mut Pass<'a>, child: &'a Child) -> Outcome<'a> {
        let mut outcome = Eval::outcome(child, self.instances);
        instances::replace(pass, &mut outcome, &self.outdated).await;
        outcome
    }
}

fn note_takeover(pass: &mut Pass<'_>, live: &Object) {
    let Some(warning) = helm::takeover_warning(live) else {
        return;
    };
    if !pass.family.own.iter().any(|sealed| sealed.object.uid() == live.uid()) {
        pass.ending.takeovers.insert(warning);
    }
}
