//! How a rollout would go if every parent were ready, and became so again at once.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{Census, Command, Health, Phase, Place, Policy, Record, Standing};

/// The parents that each step would move; the last list is the rest. `parents` gives the step that selects each, or
/// `None` for one that would not change.
pub fn forecast(policy: &Arc<Policy>, parents: &BTreeMap<Arc<str>, Option<usize>>) -> Vec<Vec<Arc<str>>> {
    let mut record = Record {
        state: Phase::Progressing,
        ..Record::default()
    };
    let mut now = Timestamp::UNIX_EPOCH;
    let mut census = Census::new(policy.clone(), parents.keys().cloned());
    let standing = |place| Standing {
        place,
        superseded: None,
    };
    for (parent, step) in parents {
        let health = Health::Ready;
        let place = step.map_or(Place::Unchanged, |step| Place::Waiting { step, health });
        census.observe(parent, standing(place), &record, now);
    }

    let mut steps = vec![Vec::new(); policy.steps.len() + 1];
    while record.state == Phase::Progressing {
        let decision = census.decide(&record, now);
        if decision.moves.is_empty() {
            now = decision.wake_at.unwrap_or(now);
        }
        for parent in decision.moves {
            census.observe(&parent, standing(Place::Moved(Health::Ready)), &record, now);
            steps[record.step].push(parent);
        }
        if let Some(proposal) = decision.proposal {
            record.follow(&proposal);
        }
        if record.state == Phase::Paused {
            record.obey(Command::Resume).ok();
        }
    }
    steps
}
