//! Which parent goes next: one pass per parent at a time, urgent work first, and the rules in turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use crate::cluster::{Task, Urgency};

/// One pass in this many is taken from the least urgent work, so that none starves.
const FAIRNESS: u64 = 8;

enum Place {
    Waiting(Urgency, Instant),
    /// With the wakes that came meanwhile, each with the version that caused it.
    Running(Vec<(Urgency, Option<u64>)>),
}

#[derive(Default)]
struct Lanes {
    /// By urgency. A task that became more urgent leaves a stale entry behind.
    by_urgency: [VecDeque<Task>; 3],
    waiting: usize,
    /// `waiting` as it was last told.
    told: Option<usize>,
    running: usize,
    last_turn: u64,
}

#[derive(Default)]
pub struct Queue {
    places: HashMap<Task, Place>,
    rules: BTreeMap<Arc<str>, Lanes>,
    timers: BTreeSet<(Instant, Task)>,
    timer_of: HashMap<Task, Instant>,
    turn: u64,
}

impl Queue {
    pub fn push(&mut self, task: Task, urgency: Urgency, version: Option<u64>) {
        let since = match self.places.get_mut(&task) {
            Some(Place::Running(wakes)) => return wakes.push((urgency, version)),
            Some(Place::Waiting(earlier, _)) if *earlier <= urgency => return,
            Some(Place::Waiting(_, since)) => Some(*since),
            None => None,
        };
        let lanes = self.rules.entry(task.rule.clone()).or_default();
        lanes.waiting += usize::from(since.is_none());
        lanes.by_urgency[urgency as usize].push_back(task.clone());
        self.places.insert(task, Place::Waiting(urgency, since.unwrap_or_else(Instant::now)));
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
        while let Some((_, task)) = self.timers.first().filter(|(due, _)| *due <= Instant::now()).cloned() {
            self.push_after(task.clone(), None);
            self.push(task, Urgency::Event, None);
        }
        loop {
            let mut order = [Urgency::Edit, Urgency::Event, Urgency::Bulk];
            if self.turn % FAIRNESS == FAIRNESS - 1 {
                order.rotate_left(1 + (self.turn / FAIRNESS % 2) as usize);
            }
            let is_ready = |lanes: &Lanes, urgency: Urgency| {
                lanes.running < rule_limit && !lanes.by_urgency[urgency as usize].is_empty()
            };
            let urgency =
                order.into_iter().find(|urgency| self.rules.values().any(|lanes| is_ready(lanes, *urgency)))?;
            let lanes =
                self.rules.values_mut().filter(|lanes| is_ready(lanes, urgency)).min_by_key(|lanes| lanes.last_turn)?;
            let task = lanes.by_urgency[urgency as usize].pop_front()?;
            if let Some(&Place::Waiting(current, since)) = self.places.get(&task)
                && current == urgency
            {
                self.turn += 1;
                (lanes.waiting, lanes.running, lanes.last_turn) = (lanes.waiting - 1, lanes.running + 1, self.turn);
                self.places.insert(task.clone(), Place::Running(Vec::new()));
                return Some((task, since.elapsed()));
            }
        }
    }

    /// Ends a pass, and queues the next if anything but its own writes happened meanwhile.
    pub fn done(&mut self, task: &Task, own_versions: &[u64]) {
        let Some(Place::Running(wakes)) = self.places.remove(task) else { return };
        if let Some(lanes) = self.rules.get_mut(&task.rule) {
            lanes.running -= 1;
        }
        let news =
            wakes.into_iter().filter(|(_, version)| !version.is_some_and(|version| own_versions.contains(&version)));
        if let Some(urgency) = news.map(|(urgency, _)| urgency).min() {
            self.push(task.clone(), urgency, None);
        }
    }

    /// How many parents wait, for each rule where that has changed since the last call.
    pub fn changed_depths(&mut self) -> impl Iterator<Item = (&str, usize)> {
        self.rules.iter_mut().filter_map(|(rule, lanes)| {
            (lanes.told.replace(lanes.waiting) != Some(lanes.waiting)).then_some((&**rule, lanes.waiting))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(rule: &str, parent: &str) -> Task {
        Task { rule: rule.into(), parent: parent.into() }
    }

    fn drain(queue: &mut Queue, rule_limit: usize) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(rule_limit)).map(|(task, _)| task.to_string()).collect()
    }

    #[test]
    fn edits_go_ahead_of_bulk_work_and_rules_take_turns() {
        let mut queue = Queue::default();
        for (rule, parent) in [("a", "a1"), ("a", "a2"), ("a", "a3"), ("a", "a4"), ("b", "b1"), ("b", "b2")] {
            queue.push(task(rule, parent), Urgency::Bulk, None);
        }
        queue.push(task("a", "a4"), Urgency::Edit, None);
        assert_eq!(drain(&mut queue, 3), ["a4", "b1", "a1", "b2", "a2"]);
        assert_eq!(queue.changed_depths().collect::<Vec<_>>(), [("a", 1), ("b", 0)]);
        assert_eq!(queue.changed_depths().count(), 0);
    }

    #[test]
    fn bulk_work_is_not_starved() {
        let mut queue = Queue::default();
        queue.push(task("a", "bulk"), Urgency::Bulk, None);
        (0..100).for_each(|n| queue.push(task("a", &n.to_string()), Urgency::Edit, None));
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
