//! A fleet of model parents goes through generated rollouts.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::{
    object::{Kind, selector::Selector},
    testing,
};

fn arrival(revision: &str, steps: Option<usize>) -> Arrival<'_> {
    Arrival {
        revision,
        steps,
        scope: Scope {
            parent_selector: None,
            file: String::new(),
            parent: Kind::new("test.example/v1", "Widget"),
            namespace: String::new(),
            selector: String::new(),
        },
        time: Timestamp::UNIX_EPOCH,
        is_known_to_be_new: false,
    }
}

/// What the cluster holds of one parent.
#[derive(Debug, Clone)]
struct Parent {
    step: usize,
    is_changed: bool,
    was_ready: bool,
    is_paused: bool,
    is_marked: bool,
    has_recovered: bool,
}

#[derive(Debug, Clone)]
enum Event {
    /// Of the parent at this place, counted round.
    Pass(usize),
    Recover(usize),
    Delete(usize),
    Create,
    Decide,
    /// The proposal that is on its way is stored.
    Store,
    Wait(i64),
    Crash,
    Order(Command),
}

struct Fleet {
    policy: Arc<Policy>,
    record: Record,
    census: Census,
    parents: BTreeMap<Arc<str>, Parent>,
    proposal: Option<Proposal>,
    now: Timestamp,
    /// The most parents that there have been.
    largest: usize,
}

impl Fleet {
    fn new(policy: Policy, parents: Vec<Parent>) -> Self {
        let mut record = Record::default();
        record.arrive(arrival("old", None));
        record.arrive(arrival("new", Some(policy.steps.len())));
        let mut named = BTreeMap::new();
        for (at, mut parent) in parents.into_iter().enumerate() {
            let is_selector = |step: &Step| matches!(step.reach, Reach::Selector(_));
            if !policy.steps.get(parent.step).is_some_and(is_selector) {
                parent.step = policy.steps.len();
            }
            named.insert(Arc::from(format!("p{at}")), parent);
        }
        let policy = Arc::new(policy);
        Self {
            census: Census::new(policy.clone(), named.keys().cloned()),
            largest: named.len(),
            policy,
            record,
            parents: named,
            proposal: None,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    fn name(&self, at: usize) -> Option<Arc<str>> {
        self.parents.keys().cycle().nth(at).cloned()
    }

    fn pass(&mut self, name: &Arc<str>) {
        let parent = self.parents.get_mut(name).unwrap();
        parent.is_marked |= !parent.is_paused && self.census.grant(name, &self.record).is_some();
        let health = |is_ready| {
            if is_ready {
                Health::Ready
            } else {
                Health::Pending(String::new())
            }
        };
        let place = match parent {
            Parent { is_paused: true, .. } => Place::Excused,
            Parent {
                is_marked: true,
                was_ready: true,
                ..
            } => Place::Moved(health(parent.has_recovered)),
            Parent { is_marked: true, .. } => Place::Uncounted,
            Parent { is_changed: false, .. } => Place::Unchanged,
            _ => Place::Waiting {
                step: parent.step,
                health: health(parent.was_ready),
            },
        };
        self.census.observe(
            name,
            Standing {
                place,
                superseded: None,
            },
            &self.record,
            self.now,
        );
    }

    fn take(&mut self, event: &Event) {
        if !self.record.is_under_way() {
            return;
        }
        match *event {
            Event::Pass(at) => self.name(at).iter().for_each(|name| self.pass(name)),
            Event::Recover(at) => {
                let parent = self.name(at).and_then(|name| self.parents.get_mut(&name));
                parent
                    .into_iter()
                    .for_each(|parent| parent.has_recovered = parent.is_marked);
            }
            Event::Delete(at) => {
                if let Some(name) = self.name(at) {
                    self.parents.remove(&name);
                    self.census.forget(&name);
                }
            }
            Event::Create => {
                self.largest += 1;
                let name: Arc<str> = format!("p{}", self.largest).into();
                self.parents.insert(name.clone(), changed(self.policy.steps.len()));
                self.pass(&name);
            }
            Event::Decide => {
                let decision = self.census.decide(&self.record, self.now);
                assert!(decision.moves.is_empty() || self.record.state == Phase::Progressing);
                self.proposal = decision.proposal.or(self.proposal.take());
            }
            Event::Store => self.proposal.take().iter().for_each(|it| self.record.follow(it)),
            Event::Wait(seconds) => self.now += SignedDuration::from_secs(seconds),
            Event::Crash => {
                self.census = Census::new(self.policy.clone(), self.parents.keys().cloned());
                self.proposal = None;
            }
            Event::Order(command) => _ = self.record.obey(command),
        }
    }

    fn check(&self) {
        let tested = || self.parents.values().filter(|it| it.is_marked && it.was_ready);
        let unavailable = tested().filter(|parent| !parent.has_recovered).count();
        assert!(
            unavailable <= self.policy.budget(self.largest),
            "the budget is exceeded"
        );
        assert!(
            self.parents
                .values()
                .all(|it| !it.is_marked || (it.is_changed && !it.is_paused))
        );
        let quota = (0..=self.record.step)
            .map(|step| self.policy.quota(step, self.largest))
            .max();
        let ahead = tested().filter(|parent| parent.step > self.record.step).count();
        assert!(Some(ahead) <= quota, "parents are moved before their step");
    }

    /// Every parent gets a pass, and the moved ones recover if `is_good`.
    fn round(&mut self, is_good: bool) {
        for at in 0..self.parents.len() {
            if is_good {
                self.take(&Event::Recover(at));
            }
            self.take(&Event::Pass(at));
            self.check();
        }
        for event in [Event::Decide, Event::Store, Event::Wait(20)] {
            self.take(&event);
        }
    }
}

fn changed(step: usize) -> Parent {
    Parent {
        step,
        is_changed: true,
        was_ready: true,
        is_paused: false,
        is_marked: false,
        has_recovered: false,
    }
}

fn parent() -> impl Strategy<Value = Parent> {
    let usually = || prop::bool::weighted(0.85);
    (0..6_usize, usually(), usually(), usually()).prop_map(|(step, is_changed, was_ready, is_served)| Parent {
        is_changed,
        was_ready,
        is_paused: !is_served,
        ..changed(step)
    })
}

fn policy() -> impl Strategy<Value = Policy> {
    let amount = || {
        prop_oneof![
            (1..5_usize).prop_map(Amount::Count),
            (1..=100_usize).prop_map(Amount::Percent)
        ]
    };
    let selector = Reach::Selector(Selector::parse(&serde_json::json!({"a": "b"})).unwrap());
    let reach = prop_oneof![Just(selector), amount().prop_map(Reach::UpTo)];
    let step = (reach, 0..40_u64, any::<bool>()).prop_map(|(reach, soak, needs_approval)| Step {
        reach,
        soak: Duration::from_secs(soak),
        needs_approval,
    });
    (vec(step, 0..4), amount(), any::<bool>()).prop_map(|(steps, max_unavailable, undoes)| Policy {
        steps,
        max_unavailable,
        deadline: Duration::from_secs(100),
        on_failure: if undoes { OnFailure::Undo } else { OnFailure::Pause },
    })
}

fn event() -> impl Strategy<Value = Event> {
    let at = || 0..12_usize;
    prop_oneof![
        30 => at().prop_map(Event::Pass),
        10 => at().prop_map(Event::Recover),
        1 => at().prop_map(Event::Delete),
        1 => Just(Event::Create),
        12 => Just(Event::Decide),
        8 => Just(Event::Store),
        3 => (1..15_i64).prop_map(Event::Wait),
        1 => Just(Event::Crash),
        2 => prop::sample::select(&[Command::Pause, Command::Resume, Command::Resume, Command::Promote][..]).prop_map(Event::Order),
    ]
}

proptest! {
    #![proptest_config(testing::config(500))]

    #[test]
    fn no_history_exceeds_the_budget_and_a_good_revision_still_arrives(
        policy in policy(), parents in vec(parent(), 0..9), events in vec(event(), 0..300),
    ) {
        let mut fleet = Fleet::new(Policy { on_failure: OnFailure::Pause, ..policy }, parents);
        for event in &events {
            fleet.take(event);
            fleet.check();
        }
        for _ in 0..80 {
            fleet.take(&Event::Order(Command::Resume));
            fleet.round(true);
        }
        prop_assert_eq!((fleet.record.state, &*fleet.record.stable), (Phase::Complete, "new"));
    }

    #[test]
    fn a_bad_revision_stops_within_one_budget_however_often_the_operator_crashes(
        policy in policy(), mut parents in vec(parent(), 0..9), crashes in vec(any::<bool>(), 12),
    ) {
        parents.push(changed(9));
        let end = if policy.on_failure == OnFailure::Undo { Phase::Undone } else { Phase::Failed };
        let mut fleet = Fleet::new(policy, parents);
        for has_crashed in crashes.into_iter().chain([false; 20]) {
            if has_crashed {
                fleet.take(&Event::Crash);
            }
            if fleet.record.state == Phase::Paused {
                fleet.take(&Event::Order(Command::Resume));
            }
            fleet.round(false);
        }
        prop_assert_eq!((fleet.record.state, &*fleet.record.stable), (end, "old"));
    }

    #[test]
    fn the_forecast_moves_each_changed_parent_once(policy in policy(), parents in vec(parent(), 0..9)) {
        let fleet = Fleet::new(policy, parents);
        let steps = fleet.parents.iter().map(|(name, it)| (name.clone(), it.is_changed.then_some(it.step)));
        let mut moved = forecast(&fleet.policy, &steps.collect()).concat();
        moved.sort();
        let changed = fleet.parents.iter().filter(|(_, parent)| parent.is_changed);
        prop_assert_eq!(moved, Vec::from_iter(changed.map(|(name, _)| name.clone())));
    }

    #[test]
    fn a_record_lists_every_revision_in_use_and_few_others(changes in vec((0..25_u8, any::<bool>(), 0..8_usize), 1..60)) {
        let mut record = Record::default();
        for (revision, is_staged, command) in changes {
            record.arrive(arrival(&revision.to_string(), is_staged.then_some(1)));
            if let Some(command) = [Command::Pause, Command::Resume, Command::Promote, Command::Undo].get(command) {
                record.obey(*command).ok();
            }
            let listed = Vec::from_iter(record.history.iter().map(|entry| &entry.revision));
            for revision in record.superseded.iter().chain([&record.stable, &record.target]) {
                prop_assert!(listed.contains(&revision), "{record:?}");
            }
            prop_assert!(listed.iter().filter(|revision| !record.is_in_use(revision)).count() <= 10);
            prop_assert_eq!(record.stable == record.target, record.state == Phase::Complete);
        }
    }
}

#[test]
fn an_undone_revision_stays_undone_until_the_files_change_or_it_is_resumed() {
    let mut record = Record::default();
    record.arrive(arrival("a", None));
    assert!(record.obey(Command::Undo).is_err());
    record.arrive(arrival("b", None));
    record.obey(Command::Undo).unwrap();
    record.arrive(arrival("b", None));
    assert_eq!((record.state, &*record.stable), (Phase::Undone, "a"));

    let mut resumed = record.clone();
    resumed.obey(Command::Resume).unwrap();
    assert_eq!((resumed.state, &*resumed.stable), (Phase::Complete, "b"));
    record.arrive(arrival("c", None));
    assert_eq!(record.undo_goal(), Some("a"));
}

#[test]
fn a_proposal_is_void_once_the_record_has_moved_on() {
    let policy = Policy {
        steps: Vec::new(),
        max_unavailable: Amount::Count(1),
        deadline: Duration::MAX,
        on_failure: OnFailure::Pause,
    };
    let mut fleet = Fleet::new(policy, Vec::new());
    for event in [Event::Decide, Event::Order(Command::Pause), Event::Store] {
        fleet.take(&event);
    }
    assert_eq!(fleet.record.state, Phase::Paused);
}

#[test]
fn a_scope_with_a_rules_selector_keeps_its_stored_form() {
    let text = include_str!("../../../tests/fixtures/pinned/scope.json");
    let pinned: serde_json::Value = serde_json::from_str(text).unwrap();
    let scope: Scope = serde_json::from_value(pinned.clone()).unwrap();
    assert_eq!(scope.parent_selector.as_deref(), Some("tier=gold,team=red"));
    assert_eq!(serde_json::to_value(scope).unwrap(), pinned);
}
