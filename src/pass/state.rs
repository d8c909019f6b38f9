//! A pass under way, and the report that it ends in.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{ChildReport, Job, Next, Report, Skip, reads::ReadSet};
use crate::{
    cluster::ApiError,
    eval::Eval,
    object::{
        Key, Kind, Object, Resource,
        marks::{Keep, Sealed},
        touched::Touched,
    },
    plan::{
        State,
        deletion::Kept,
        leftovers::is_ownerless,
        outcome::Verdict,
        problem::{Problem, Reason},
    },
    sync::{Halt, Memory, Writer},
};

/// What the API server says of each kind of child, or why its objects cannot be seen.
pub type Kinds<'a> = HashMap<&'a Kind, Result<Resource, ApiError>>;

pub struct Pass<'a> {
    pub job: Job<'a>,
    pub eval: Eval<'a>,
    pub writer: Writer<'a>,
    pub family: Family,
    pub kinds: Kinds<'a>,
    /// Why no child may be touched.
    pub blocked: Option<String>,
    pub reads: ReadSet<'a>,
    pub ending: Ending,
}

/// The objects that are sealed for a parent of this name, by any rule.
pub struct Family {
    /// For this very parent.
    pub own: Vec<Sealed>,
    /// For an earlier one.
    pub earlier: Vec<Sealed>,
}

/// What the steps leave for the report.
#[derive(Default)]
pub struct Ending {
    pub skipped: Option<Skip>,
    pub kept: Vec<(Key, Kept)>,
    pub takeovers: BTreeSet<String>,
    pub next: Next,
}

impl<'a> Pass<'a> {
    pub fn begin(job: Job<'a>, parent: Object, memory: &'a mut Memory) -> Self {
        let now = job.cluster.now();
        memory.begin(&parent, now);
        let key = parent.key();
        let sealed = job.cluster.sealed(&key).into_iter().filter_map(Sealed::of);
        let sealed = sealed.filter(|sealed| sealed.seal.parent == key || sealed.seal.parent_uid == parent.uid());
        let (own, earlier): (Vec<_>, Vec<_>) = sealed.partition(|sealed| sealed.seal.parent_uid == parent.uid());

        // Templates see what a restore has brought back, although it is taken back only in its child's turn.
        let is_restored = |sealed: &&Sealed| {
            !parent.is_terminating() && is_ownerless(sealed) && sealed.seal.keep != Some(Keep::Always)
        };
        let existing = own.iter().chain(earlier.iter().filter(is_restored));
        let existing = existing
            .filter(|sealed| job.is_heir_to(&sealed.seal))
            .cloned()
            .collect();
        let mut eval = Eval::new(job.rule, &parent, existing, now);
        eval.shield = job.options.shield.as_ref();

        let restore_wait = job.options.restore_wait;
        let rule = &job.rule.name;
        let writer = Writer {
            cluster: job.cluster,
            memory,
            rule,
            parent,
            now,
            restore_wait,
            writes: Vec::new(),
        };
        Self {
            job,
            eval,
            writer,
            family: Family { own, earlier },
            kinds: HashMap::new(),
            blocked: None,
            reads: ReadSet::default(),
            ending: Ending::default(),
        }
    }

    pub fn parent(&self) -> &Object {
        &self.writer.parent
    }

    pub fn skip(&mut self, reason: Skip) -> Result<(), Halt> {
        self.ending.skipped = Some(reason);
        Ok(())
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        self.ending.next.wake_by(time);
    }

    /// The state in which a halt leaves the object that it was about, with a retry where one could help.
    pub fn verdict(&mut self, halt: Halt) -> Verdict {
        match halt {
            Halt::Rule(verdict) => verdict,
            Halt::Stale => {
                self.ending.next.retry = true;
                Verdict::new(State::Waiting, "it keeps changing under us")
            }
            Halt::Refused(error) => {
                self.ending.next.retry = true;
                Verdict::new(State::Failed, self.eval.faults.clean(&error.message))
            }
            Halt::Slowed { until, message } => {
                self.wake_at(until);
                Verdict::new(State::Pending, message)
            }
        }
    }

    /// Reports a step that stopped, and that is about no child.
    pub fn report_halt(&mut self, reason: Reason, halt: Halt) {
        match halt {
            Halt::Stale => self.ending.next.again = true,
            Halt::Slowed { until, message } => {
                self.wake_at(until);
                self.eval.faults.report(Problem::new(Reason::Fight, message));
            }
            halt => {
                let verdict = self.verdict(without_data(halt, self.job.rule.parent.is_secret()));
                self.eval.faults.report_verdict(reason, verdict);
            }
        }
    }

    /// Reports a write to an object that has no state of its own. `action` is as in "cannot delete".
    pub fn report_failure(&mut self, action: &str, object: &Object, halt: Halt) {
        if matches!(halt, Halt::Stale) {
            self.ending.next.again = true;
            return;
        }
        let verdict = self.verdict(without_data(halt, object.kind().is_secret()));
        let message = format!("cannot {action} {}: {}", object.key(), verdict.message);
        self.eval.faults.report(Problem::new(Reason::Failed, message));
    }

    pub fn end(mut self) -> Report {
        if let Some(time) = self.eval.wake_at() {
            self.wake_at(time);
        }
        self.ending.next.again |= self.wrote_what_it_reads();
        self.remember();
        Report {
            depends_on: self.depends_on(),
            skipped: self.ending.skipped,
            children: self.eval.outcomes().iter().flat_map(ChildReport::all).collect(),
            problems: self.eval.faults.problems,
            notes: self.eval.faults.notes,
            kept: self.ending.kept,
            takeovers: self.ending.takeovers,
            read: self.reads.keys,
            has_leftovers: !self.family.earlier.is_empty(),
            next: self.ending.next,
            parent: self.writer.parent,
            writes: self.writer.writes,
        }
    }

    fn depends_on(&self) -> Touched {
        // A rollout also asks another revision, and a patch is compared with whatever its target holds.
        let patches_inputs = self.job.rule.patches.iter().any(|patch| patch.input.is_some());
        let is_unfinished = self.ending.next.retry || self.ending.next.again || self.parent().is_terminating();
        if self.job.options.staging.is_some() || patches_inputs || is_unfinished {
            return Touched::EVERYTHING;
        }
        self.eval.status_read()
    }

    fn wrote_what_it_reads(&self) -> bool {
        let is_over = self.parent().is_terminating() && self.parent().finalizers().next().is_none();
        if is_over || self.writer.writes.is_empty() {
            return false;
        }
        let mut writes = self.writer.writes.iter();
        self.job.rule.reads.own_writes
            || writes.any(|written| self.reads.has_kind_of(&written.key))
            || self.eval.has_new_selector()
    }

    fn remember(&mut self) {
        let Writer {
            memory, parent, rule, ..
        } = &mut self.writer;
        let instances = self.eval.outcomes().iter().flat_map(|outcome| &outcome.instances);
        let named = instances
            .filter(|instance| instance.is_ours)
            .filter_map(|instance| instance.live.as_ref());
        let mut owned = Vec::new();
        let mut ownerless = Vec::new();
        for live in named {
            // An object whose adoption the API server refused has not become ours.
            let seal = live
                .seal()
                .filter(|seal| seal.parent_uid == parent.uid() && seal.rule == *rule);
            if seal.is_some() || memory.owned(live) {
                owned.push(live);
            }
            if seal.is_some_and(|seal| seal.owner_uid.is_none()) {
                ownerless.push(live);
            }
        }
        for Sealed { seal, object } in &self.family.own {
            if seal.rule != *rule && memory.owned(object) {
                owned.push(object);
            }
            if seal.owner_uid.is_none() {
                ownerless.push(object);
            }
        }
        let earlier = self.family.earlier.iter().map(|sealed| &sealed.object);
        ownerless.extend(earlier.filter(|object| memory.was_seen_with_parent(object)));
        memory.end(owned.into_iter());
        memory.set_seen_with_parent(ownerless.into_iter());
    }
}

/// Withholds the API server's words about an object that is sensitive.
pub fn without_data(halt: Halt, is_sensitive: bool) -> Halt {
    match halt {
        Halt::Refused(mut error) if is_sensitive => {
            error.message = error.without_data();
            Halt::Refused(error)
        }
        halt => halt,
    }
}
