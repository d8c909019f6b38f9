//! The parents of a rollout, indexed so that each question about them costs no scan.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Grant, Health};

#[derive(Debug, Clone)]
pub enum Seat {
    Unseen,
    Excused,
    Unchanged,
    /// It is ready, and waits for its step.
    Queued {
        step: usize,
        is_on_stable: bool,
    },
    /// It is not ready, and waits for its step.
    Idle {
        step: usize,
    },
    Broken,
    /// It was not ready, and is about to be moved.
    Granted,
    Uncounted,
    Unavailable(Box<Unavailable>),
    Ready,
}

/// It was ready, and is about to be moved or has not been ready since.
#[derive(Debug, Clone)]
pub struct Unavailable {
    pub since: Timestamp,
    /// When it becomes a failure.
    pub due: Timestamp,
    pub health: Health,
    /// Until it is marked.
    pub grant: Option<Grant>,
}

impl Seat {
    pub fn unavailable(&self) -> Option<&Unavailable> {
        match self {
            Self::Unavailable(unavailable) => Some(unavailable),
            _ => None,
        }
    }

    pub fn grant(&self) -> Option<Grant> {
        match self {
            Self::Granted => Some(Grant { was_ready: false }),
            _ => self.unavailable()?.grant,
        }
    }
}

#[derive(Default)]
pub struct Roll {
    seats: HashMap<Arc<str>, Seat>,
    queued: BTreeSet<(usize, bool, Arc<str>)>,
    idle: BTreeSet<(usize, Arc<str>)>,
    broken: BTreeSet<Arc<str>>,
    due: BTreeSet<(Timestamp, Arc<str>)>,
    tally: Tally,
    /// The earlier target of each parent that has one, and how many each of those serves.
    superseded: HashMap<Arc<str>, Arc<str>>,
    users: HashMap<Arc<str>, usize>,
}

#[derive(Default)]
struct Tally {
    unseen: usize,
    unchanged: usize,
    uncounted: usize,
    /// Of the unavailable ones.
    granted: usize,
    ready: usize,
}

impl Tally {
    fn of(&mut self, seat: &Seat) -> Option<&mut usize> {
        match seat {
            Seat::Unseen => Some(&mut self.unseen),
            Seat::Unchanged => Some(&mut self.unchanged),
            Seat::Uncounted => Some(&mut self.uncounted),
            Seat::Ready => Some(&mut self.ready),
            Seat::Unavailable(unavailable) if unavailable.grant.is_some() => Some(&mut self.granted),
            _ => None,
        }
    }
}

impl Roll {
    pub fn get(&self, parent: &str) -> Option<&Seat> {
        self.seats.get(parent)
    }

    pub fn seat(&mut self, parent: &Arc<str>, seat: Seat) {
        self.unseat(parent);
        let name = parent.clone();
        match &seat {
            Seat::Queued { step, is_on_stable } => self.queued.insert((*step, *is_on_stable, name)),
            Seat::Idle { step } => self.idle.insert((*step, name)),
            Seat::Broken => self.broken.insert(name),
            Seat::Unavailable(unavailable) => self.due.insert((unavailable.due, name)),
            _ => false,
        };
        if let Some(count) = self.tally.of(&seat) {
            *count += 1;
        }
        self.seats.insert(parent.clone(), seat);
    }

    fn unseat(&mut self, parent: &str) {
        let Some((name, seat)) = self.seats.remove_entry(parent) else {
            return;
        };
        match &seat {
            Seat::Queued { step, is_on_stable } => self.queued.remove(&(*step, *is_on_stable, name)),
            Seat::Idle { step } => self.idle.remove(&(*step, name)),
            Seat::Broken => self.broken.remove(&name),
            Seat::Unavailable(unavailable) => self.due.remove(&(unavailable.due, name)),
            _ => false,
        };
        if let Some(count) = self.tally.of(&seat) {
            *count -= 1;
        }
    }

    pub fn remove(&mut self, parent: &str) {
        self.unseat(parent);
        self.leave_superseded(parent);
    }

    pub fn set_superseded(&mut self, parent: &Arc<str>, revision: Option<Arc<str>>) {
        self.leave_superseded(parent);
        if let Some(revision) = revision {
            *self.users.entry(revision.clone()).or_default() += 1;
            self.superseded.insert(parent.clone(), revision);
        }
    }

    fn leave_superseded(&mut self, parent: &str) {
        if let Some(revision) = self.superseded.remove(parent)
            && let Some(users) = self.users.get_mut(&revision)
        {
            *users -= 1;
        }
    }

    pub fn uses(&self, revision: &str) -> bool {
        self.users.get(revision).is_some_and(|users| *users > 0)
    }

    pub fn len(&self) -> usize {
        self.seats.len()
    }

    pub fn has_seen_all(&self) -> bool {
        self.tally.unseen == 0
    }

    /// Whether no step has anything to try the revision on, now or later.
    pub fn changes_nobody(&self) -> bool {
        self.tally.unchanged == self.len()
    }

    pub fn unavailable_count(&self) -> usize {
        self.due.len()
    }

    pub fn granted_count(&self) -> usize {
        self.tally.granted
    }

    /// Those that were ready, and that the revision changes or is about to.
    pub fn tested_count(&self) -> usize {
        self.tally.ready + self.due.len()
    }

    pub fn moved_count(&self) -> usize {
        self.tested_count() - self.tally.granted + self.tally.unchanged + self.tally.uncounted
    }

    pub fn first_broken(&self) -> Option<Arc<str>> {
        self.broken.first().cloned()
    }

    /// The first of those that wait for this step or a later one, with its step.
    pub fn first_queued(&self, step: usize) -> Option<(usize, Arc<str>)> {
        let (step, _, parent) = self.queued.range((step, false, Arc::default())..).next()?;
        Some((*step, parent.clone()))
    }

    pub fn first_idle(&self) -> Option<(usize, Arc<str>)> {
        self.idle.first().cloned()
    }

    fn by_due(&self) -> impl Iterator<Item = (&Arc<str>, &Unavailable)> {
        let parents = self.due.iter().map(|(_, parent)| parent);
        parents.filter_map(|parent| Some((parent, self.seats.get(parent)?.unavailable()?)))
    }

    pub fn unavailable(&self) -> Vec<(Arc<str>, Unavailable)> {
        self.by_due().map(|(parent, it)| (parent.clone(), it.clone())).collect()
    }

    pub fn overdue(&self, now: Timestamp) -> impl Iterator<Item = (&Arc<str>, &Unavailable)> {
        self.by_due().take_while(move |(_, unavailable)| unavailable.due <= now)
    }

    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let later = self.due.range((now, Arc::default())..);
        later.map(|(due, _)| *due).find(|due| *due > now)
    }
}
