//! Schedules passes only when a [`Harness`] asks for them.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::{Scheduler, rollout::Rollout, work::Harness};
use crate::{
    cluster::{Signal, Task},
    engine::supervisor::{Binding, Obstacle},
};

/// So that a round ends even if its passes keep waking each other.
const MOST_PASSES: usize = 32;

pub struct Round {
    pub wake: Vec<Task>,
    /// Is told how many passes ran.
    pub done: oneshot::Sender<usize>,
}

impl Scheduler<'_> {
    pub async fn run_rounds(
        mut self,
        harness: Arc<dyn Harness>,
        mut inbox: mpsc::UnboundedReceiver<Signal>,
        mut bound: watch::Receiver<Vec<Arc<Binding>>>,
        mut rounds: mpsc::UnboundedReceiver<Round>,
    ) {
        self.harness = Some(harness);
        while let Some(Round { wake, done }) = rounds.recv().await {
            while self.is_starting() {
                self.take_event(&mut inbox, &mut bound).await;
            }
            let mut signals: Vec<Signal> = wake
                .into_iter()
                .map(|task| Signal::Wake { task, version: None })
                .collect();
            while let Ok(signal) = inbox.try_recv() {
                signals.push(signal);
            }
            // Which watch was the quickest must not decide which parent goes first.
            signals.sort_by_key(parent_of);
            for signal in signals {
                self.handle(signal);
            }

            let mut passes = 0;
            loop {
                self.steer_rollouts();
                if passes < MOST_PASSES {
                    let running = self.passes.len();
                    self.start_passes();
                    passes += self.passes.len() - running;
                }
                if self.passes.is_empty() && inbox.is_empty() && !self.is_starting() && !self.awaits_record() {
                    break;
                }
                self.take_event(&mut inbox, &mut bound).await;
            }
            done.send(passes).ok();
        }
    }

    fn awaits_record(&self) -> bool {
        let mut rollouts = self.rules.values().filter_map(|running| running.rollout.as_ref());
        rollouts.any(Rollout::awaits_record)
    }

    fn is_starting(&self) -> bool {
        let set = self.engine.rules.borrow();
        set.offers.keys().any(|name| {
            self.rules
                .get(name)
                .is_none_or(|rule| rule.obstacle == Some(Obstacle::Listing))
        })
    }
}

fn parent_of(signal: &Signal) -> Option<Arc<str>> {
    match signal {
        Signal::Wake { task, .. } | Signal::Status { task, .. } => Some(task.parent.clone()),
        Signal::Parent { parent, .. } => Some(parent.clone()),
        Signal::Health => None,
    }
}
