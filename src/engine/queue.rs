//! Which parent goes next.
//!
//! It guarantees that:
//!
//! - a parent has at most one pass at a time under each rule;
//! - no wake is lost: one that comes during a pass leads to another, unless it is the echo of that pass's own write;
//! - urgent work goes first and the rules take turns, yet no work starves;
//! - what it keeps for a parent is bounded, however many wakes come.
//!
//! It assumes that [`Queue::done`] is called once for each task that [`Queue::pop`] gave out.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use crate::cluster::{Task, Urgency};

/// One pass in this many is taken from the least urgent work, so that none starves.
const FAIRNESS: u64 = 8;

/// Beyond this many, a wake counts as news even if it is an echo, which costs one needless pass.
const MOST_POSSIBLE_ECHOES: usize = 4096;

enum Place {
    Waiting {
        urgency: Urgency,
        ticket: u64,
        since: Instant,
    },
    Running(Wakes),
}

/// The wakes that came during a pass.
#[derive(Default)]
struct Wakes {
    /// The most urgent of those that are surely no echo.
    news: Option<Urgency>,
    /// By the version that caused them.
    possible_echoes: HashMap<u64, Urgency>,
}

impl Wakes {
    fn add(&mut self, urgency: Urgency, version: Option<u64>) {
        if self.news.is_some_and(|news| news <= urgency) {
            return;
        }
        match version {
            Some(version) if self.possible_echoes.len() < MOST_POSSIBLE_ECHOES => {
                let known = self.possible_echoes.entry(version).or_insert(urgency);
                *known = urgency.min(*known);
            }
            _ => self.news = Some(urgency),
        }
    }

    fn most_urgent_news(mut self, own_versions: &[u64]) -> Option<Urgency> {
        for version in own_versions {
            self.possible_echoes.remove(version);
        }
        self.possible_echoes.into_values().chain(self.news).min()
    }
}

/// The tasks of one rule.
#[derive(Default)]
struct Lanes {
    /// For each urgency, by ticket.
    waiting: [BTreeMap<u64, Task>; 3],
    /// How many were waiting when that was last told.
    told: Option<usize>,
    running: usize,
    last_turn: u64,
}

impl Lanes {
    fn lane(&mut self, urgency: Urgency) -> &mut BTreeMap<u64, Task> {
        &mut self.waiting[urgency as usize]
    }

    fn can_start(&self, urgency: Urgency, rule_limit: usize) -> bool {
        self.running < rule_limit && !self.waiting[urgency as usize].is_empty()
    }
}

#[derive(Default)]
pub struct Queue {
    places: HashMap<Task, Place>,
    rules: BTreeMap<Arc<str>, Lanes>,
    timers: BTreeSet<(Instant, Task)>,
    timer_of: HashMap<Task, Instant>,
    /// Rises with each task that joins a lane.
    ticket: u64,
    /// Rises with each task that starts.
    turn: u64,
}

impl Queue {
    pub fn push(&mut self, task: Task, urgency: Urgency, version: Option<u64>) {
        let lanes = self.rules.entry(task.rule.clone()).or_default();
        let since = match self.places.get_mut(&task) {
            Some(Place::Running(wakes)) => {
                wakes.add(urgency, version);
                return;
            }
            Some(Place::Waiting { urgency: earlier, .. }) if *earlier <= urgency => return,
            Some(Place::Waiting {
                urgency: earlier,
                ticket,
                since,
            }) => {
                lanes.lane(*earlier).remove(ticket);
                *since
            }
            None => Instant::now(),
        };
        self.ticket += 1;
        lanes.lane(urgency).insert(self.ticket, task.clone());
        self.places.insert(
            task,
            Place::Waiting {
                urgency,
                ticket: self.ticket,
                since,
            },
        );
    }

    /// Sets the task's one timer.
    pub fn push_after(&mut self, task: Task, delay: Option<Duration>) {
        if let Some(old) = self.timer_of.remove(&task) {
            self.timers.remove(&(old, task.clone()));
        }
        if let Some(due) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            self.timer_of.insert(task.clone(), due);
            self.timers.insert((due, task));
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The next task and how long it waited. No rule gets more than `rule_limit` passes at once.
    pub fn pop(&mut self, rule_limit: usize) -> Option<(Task, Duration)> {
        self.fire_timers();
        let is_wanted = |urgency: &Urgency| self.rules.values().any(|lanes| lanes.can_start(*urgency, rule_limit));
        let urgency = self.order().into_iter().find(is_wanted)?;
        let able = self
            .rules
            .values_mut()
            .filter(|lanes| lanes.can_start(urgency, rule_limit));
        let lanes = able.min_by_key(|lanes| lanes.last_turn)?;
        let (_, task) = lanes.lane(urgency).pop_first()?;
        self.turn += 1;
        lanes.last_turn = self.turn;
        lanes.running += 1;
        let waited = match self.places.insert(task.clone(), Place::Running(Wakes::default())) {
            Some(Place::Waiting { since, .. }) => since.elapsed(),
            _ => Duration::ZERO,
        };
        Some((task, waited))
    }

    fn fire_timers(&mut self) {
        while self.next_timer().is_some_and(|due| due <= Instant::now())
            && let Some((_, task)) = self.timers.pop_first()
        {
            self.timer_of.remove(&task);
            self.push(task, Urgency::Event, None);
        }
    }

    /// In which order the lanes are served on this turn.
    fn order(&self) -> [Urgency; 3] {
        use Urgency::{Bulk, Edit, Event};
        if self.turn % FAIRNESS != FAIRNESS - 1 {
            [Edit, Event, Bulk]
        } else if (self.turn / FAIRNESS).is_multiple_of(2) {
            [Event, Bulk, Edit]
        } else {
            [Bulk, Edit, Event]
        }
    }

    /// Ends a pass, and queues the next if anything but its own writes happened meanwhile.
    pub fn done(&mut self, task: &Task, own_versions: &[u64]) {
        let Some(Place::Running(wakes)) = self.places.remove(task) else {
            return;
        };
        if let Some(lanes) = self.rules.get_mut(&task.rule) {
            lanes.running -= 1;
        }
        if let Some(urgency) = wakes.most_urgent_news(own_versions) {
            self.push(task.clone(), urgency, None);
        }
    }

    /// How many parents wait, for each rule where that has changed since the last call.
    pub fn changed_depths(&mut self) -> impl Iterator<Item = (&str, usize)> {
        self.rules.iter_mut().filter_map(|(rule, lanes)| {
            let depth = lanes.waiting.iter().map(BTreeMap::len).sum();
            if lanes.told == Some(depth) {
                return None;
            }
            lanes.told = Some(depth);
            Some((&**rule, depth))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(rule: &str, parent: &str) -> Task {
        Task {
            rule: rule.into(),
            parent: parent.into(),
        }
    }

    fn drain(queue: &mut Queue, rule_limit: usize) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(rule_limit))
            .map(|(task, _)| task.to_string())
            .collect()
    }

    #[test]
    fn edits_go_ahead_of_bulk_work_and_rules_take_turns() {
        let mut queue = Queue::default();
        for (rule, parent) in [
            ("a", "a1"),
            ("a", "a2"),
            ("a", "a3"),
            ("a", "a4"),
            ("b", "b1"),
            ("b", "b2"),
        ] {
            queue.push(task(rule, parent), Urgency::Bulk, None);
        }
        queue.push(task("a", "a4"), Urgency::Edit, None);
        assert_eq!(drain(&mut queue, 3), ["a4", "b1", "a1", "b2", "a2"]);
        assert_eq!(queue.changed_depths().collect::<Vec<_>>(), [("a", 1), ("b", 0)]);
        assert_eq!(queue.changed_depths().count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_timer_fires_once_at_the_time_that_was_set_last() {
        let mut queue = Queue::default();
        queue.push_after(task("a", "p"), Some(Duration::from_secs(1)));
        queue.push_after(task("a", "p"), Some(Duration::from_secs(5)));
        queue.push_after(task("a", "cancelled"), Some(Duration::from_secs(1)));
        queue.push_after(task("a", "cancelled"), None);
        tokio::time::advance(Duration::from_secs(4)).await;
        assert!(queue.pop(9).is_none());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(drain(&mut queue, 9), ["p"]);
        assert_eq!(queue.next_timer(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_becomes_more_urgent_runs_once_and_has_waited_from_the_start() {
        let mut queue = Queue::default();
        queue.push(task("a", "p"), Urgency::Bulk, None);
        tokio::time::advance(Duration::from_secs(3)).await;
        queue.push(task("a", "p"), Urgency::Edit, None);
        assert_eq!(queue.pop(9), Some((task("a", "p"), Duration::from_secs(3))));
        queue.done(&task("a", "p"), &[]);
        assert_eq!(queue.pop(9), None);
    }

    #[test]
    fn a_flood_of_wakes_takes_bounded_room_and_hides_no_news() {
        let mut wakes = Wakes::default();
        let own: Vec<u64> = (0..100_000).collect();
        for version in &own {
            wakes.add(Urgency::Event, Some(*version));
        }
        wakes.add(Urgency::Edit, Some(u64::MAX));
        assert_eq!(wakes.possible_echoes.len(), MOST_POSSIBLE_ECHOES);
        assert_eq!(wakes.most_urgent_news(&own), Some(Urgency::Edit));
    }

    #[test]
    fn bulk_work_is_not_starved() {
        let mut queue = Queue::default();
        queue.push(task("a", "bulk"), Urgency::Bulk, None);
        for n in 0..100 {
            queue.push(task("a", &n.to_string()), Urgency::Edit, None);
        }
        assert!(drain(&mut queue, 20).contains(&"bulk".to_owned()));
    }

    #[test]
    fn a_parent_runs_once_at_a_time_and_not_for_its_own_echo() {
        let (mut queue, parent) = (Queue::default(), task("a", "p"));
        queue.push(parent.clone(), Urgency::Edit, None);
        for (version, runs_again) in [(2, true), (1, false)] {
            assert_eq!(drain(&mut queue, 9), ["p"]);
            queue.push(parent.clone(), Urgency::Event, Some(version));
            assert!(queue.pop(9).is_none());
            queue.done(&parent, &[1]);
            assert_eq!(queue.places.contains_key(&parent), runs_again);
        }
    }
}
