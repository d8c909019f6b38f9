//! One pass over one parent: the only place where the steps of `plan` are put in order.

mod children;
mod converge;
mod finalizer;
mod generators;
mod inputs;
mod memory;
mod parent;
mod prune;
mod replace;
mod report;
mod teardown;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Semaphore;

use self::children::Turn;
pub use self::{
    memory::Memory,
    prune::sweep,
    report::{ChildReport, Problem, Report},
};
use crate::{
    cluster::{ApiError, Change, Cluster, Write},
    object::{
        Key, Kind, Object, json,
        marks::{MANAGER, Seal},
    },
    plan::{State, redact::Redactor},
    rule::Rule,
    template::{self, Scope, Value, from_json, from_shared},
};

pub const PAUSED: &str = "operule.dev/paused";
const MAX_MESSAGE_BYTES: usize = 2_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Normal,
    /// The rule was removed, and only sees its terminating parents off.
    Retired,
    /// To see all that would change: a pending child holds up no other, and no status is written.
    Preview,
    /// Every child is rendered into the report. `after` is ignored, and any object at a child's name counts as ours.
    Render,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub mode: Mode,
    /// The rules whose seals are respected. Those of any other rule were left by a rename, and are taken over.
    pub known_rules: Arc<BTreeSet<String>>,
    /// The finalizers that the rule has had.
    pub former_finalizers: Vec<String>,
    /// Removed rules that this one may be the new name of: all that they could have sealed, it can see.
    pub former_names: Vec<String>,
    /// Until then nothing is deleted, in case the rule's files are only half saved.
    pub hold_deletions_until: Timestamp,
    /// The same, for children whose id is not in the rule.
    pub hold_departed_until: Timestamp,
    /// How many passes may wait for a generator at once; any number if `None`.
    pub generator_seats: Option<Arc<Semaphore>>,
}

/// Why a step stopped short.
enum Halt {
    /// What it was planned against has changed.
    Stale,
    Template(template::Error),
    Refused(ApiError),
}

impl From<template::Error> for Halt {
    fn from(error: template::Error) -> Self {
        Self::Template(error)
    }
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

struct Pass<'a> {
    rule: &'a Rule,
    cluster: &'a dyn Cluster,
    options: &'a Options,
    memory: &'a mut Memory,
    now: Timestamp,
    parent: Object,
    scope: Scope,
    /// What was sealed for this parent, by any rule, when the pass began.
    sealed: Vec<(Seal, Object)>,
    /// One for each child that has had its turn.
    turns: Vec<Turn>,
    children: BTreeMap<&'a str, Value>,
    inputs: BTreeMap<String, Result<Value, template::Error>>,
    /// The objects behind each input that could be read, by its position.
    input_objects: BTreeMap<usize, Vec<Object>>,
    /// False for a terminating parent that the rule would not have acted for.
    may_adopt: bool,
    has_given_up_turn: bool,
    /// What templates see as `problem`.
    problem: Option<Problem>,
    redactor: Redactor,
    report: Report,
}

pub async fn run(rule: &Rule, parent: Object, cluster: &dyn Cluster, options: &Options, memory: &mut Memory) -> Report {
    let now = cluster.now();
    memory.begin(parent.uid(), now);
    let sealed = cluster.sealed(&parent.key()).into_iter().filter_map(|object| Some((Seal::of(&object)?, object)));
    let (sealed, leftovers): (Vec<_>, Vec<_>) = sealed.partition(|(seal, _)| seal.parent_uid == parent.uid());
    let mut pass = Pass {
        scope: Scope::new(rule.library.clone(), rule.lets.clone(), now),
        sealed,
        report: Report { has_leftovers: !leftovers.is_empty(), ..Report::new(parent.clone()) },
        turns: Vec::new(),
        children: BTreeMap::new(),
        inputs: BTreeMap::new(),
        input_objects: BTreeMap::new(),
        may_adopt: true,
        has_given_up_turn: false,
        problem: None,
        redactor: Redactor::default(),
        rule,
        cluster,
        options,
        memory,
        now,
        parent,
    };
    pass.open_scope();
    let ended = if pass.parent.is_terminating() { pass.tear_down().await } else { pass.reconcile().await };
    if let Err(halt) = ended {
        pass.note(halt, "ParentFailed");
    }
    pass.finish()
}

impl Pass<'_> {
    async fn reconcile(&mut self) -> Result<(), Halt> {
        let rule = self.rule;
        if self.options.mode == Mode::Retired {
            return self.skip("its rule was removed");
        }
        if self.parent.annotation(PAUSED) == Some("true") && self.options.mode != Mode::Render {
            return self.skip("it is paused");
        }
        if rule.reads.inputs_in_when {
            self.read_inputs(false).await;
        }
        if !rule.when.map_or(Ok(true), |when| self.scope.is_true(when))? {
            return self.skip("it fails the rule's `when`");
        }
        let blocked = match self.add_finalizer().await {
            Err(Halt::Stale) => return Err(Halt::Stale),
            Err(halt) => Some(self.stop(halt, false).1),
            Ok(()) => None,
        };
        if !rule.reads.inputs_in_when {
            self.read_inputs(false).await;
        }
        let blocked = blocked.map(|message| self.raise("Failed", message)).or_else(|| self.validate());
        for child in &rule.children {
            let turn = self.take_turn(child, blocked.as_deref()).await;
            self.end_turn(turn);
        }
        if blocked.is_none() {
            self.prune().await;
            self.drop_inherited_finalizers().await?;
        }
        self.conclude().await
    }

    /// The steps that also run after errors.
    async fn conclude(&mut self) -> Result<(), Halt> {
        // A runaway child must not keep its parent from saying so.
        self.scope.refill_budget();
        self.read_inputs(true).await;
        if self.options.mode == Mode::Render {
            self.check_parent_templates();
            return Ok(());
        }
        if !self.parent.is_terminating() {
            self.patch_all().await?;
        }
        match if self.options.mode == Mode::Preview { Ok(()) } else { self.write_status().await } {
            Err(Halt::Stale) => return Err(Halt::Stale),
            Err(halt) => self.note(halt, "StatusFailed"),
            Ok(()) => {}
        }
        self.delete_if_due().await
    }

    fn skip(&mut self, reason: &'static str) -> Result<(), Halt> {
        self.report.skipped = Some(reason);
        Ok(())
    }

    fn open_scope(&mut self) {
        self.scope.set("params", from_shared(self.rule.params.clone()));
        self.scope.set("outcome", from_json(json!({})));
        self.scope.set_fallible("inputs", BTreeMap::new());
        self.set_parent(self.parent.clone());
        self.sealed.iter().for_each(|(_, object)| self.redactor.note(object));
        self.show_cached_children();
    }

    fn set_parent(&mut self, parent: Object) {
        let whole = from_shared(parent.shared());
        for (name, field) in [("meta", "metadata"), ("spec", "spec"), ("status", "status")] {
            let part = whole.get_attr(field).ok().filter(|part| !part.is_undefined() && !part.is_none());
            self.scope.set(name, part.unwrap_or_else(|| from_json(json!({}))));
        }
        self.scope.set("parent", whole);
        self.scope.set("deleting", parent.is_terminating().into());
        self.redactor.note(&parent);
        self.parent = parent;
    }

    /// The message of the first test that fails, or why one cannot be made.
    fn failed_test(&self) -> Option<Result<String, template::Error>> {
        self.rule.validate.iter().find_map(|check| match self.scope.is_true(check.test) {
            Ok(true) => None,
            Ok(false) => Some(check.message.text(&self.scope).map(Option::unwrap_or_default)),
            Err(error) => Some(Err(error)),
        })
    }

    /// Why no child may be touched, if that is so.
    fn validate(&mut self) -> Option<String> {
        Some(match self.failed_test()? {
            Ok(message) => self.raise("Invalid", self.clean(&message)),
            Err(error) => match self.stop(error.into(), false) {
                (State::Waiting, message) => message,
                (_, message) => self.raise("Invalid", message),
            },
        })
    }

    /// Makes a message fit for logs, Events and status.
    fn clean(&self, message: &str) -> String {
        let message = self.redactor.redact(message);
        match message.len() > MAX_MESSAGE_BYTES {
            true => format!("{}...", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]),
            false => message,
        }
    }

    /// The state and message for a step that stopped, with a retry where one could help.
    fn stop(&mut self, halt: Halt, is_sensitive: bool) -> (State, String) {
        self.report.retry |= !matches!(halt, Halt::Template(_));
        let (state, message) = match halt {
            Halt::Stale => (State::Waiting, "it keeps changing under us".to_owned()),
            Halt::Template(error @ template::Error::Unavailable(_)) => (State::Waiting, error.to_string()),
            Halt::Template(error) => {
                let message = error.to_string();
                if self.options.mode == Mode::Render {
                    self.report.errors.push(error);
                }
                (State::Invalid, message)
            }
            Halt::Refused(error) if is_sensitive => (State::Failed, error.without_data()),
            Halt::Refused(error) => (State::Failed, error.message),
        };
        (state, self.clean(&message))
    }

    /// Reports an error that templates also see, if it is the first, as `problem`.
    fn raise(&mut self, reason: &'static str, message: String) -> String {
        let problem = Problem { reason, child: None, message: message.clone() };
        self.raise_problem(problem);
        message
    }

    fn raise_problem(&mut self, problem: Problem) {
        if self.problem.is_none() {
            self.scope.set("problem", problem.message.as_str().into());
            self.problem = Some(problem.clone());
        }
        self.report.problems.push(problem);
    }

    /// Reports a step that stopped, where templates can no longer react to it.
    fn note(&mut self, halt: Halt, reason: &'static str) {
        if matches!(halt, Halt::Stale) {
            return self.report.again = true;
        }
        match self.stop(halt, self.rule.parent.is_secret()) {
            (State::Waiting, message) => self.report.notes.push(message),
            (_, message) => self.report.problems.push(Problem { reason, child: None, message }),
        }
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.report.wake_at = Some(self.report.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether a deletion must wait for `until`; if so, the parent is woken then.
    fn holds_deletion(&mut self, until: Timestamp) -> bool {
        if until > self.now {
            self.wake_at(until);
        }
        until > self.now
    }

    async fn send(&mut self, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, Halt> {
        self.send_as(MANAGER, kind, key, change).await
    }

    async fn send_as(&mut self, manager: &str, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, Halt> {
        let (verb, is_create) = (change.verb(), matches!(change, Change::Create(_)));
        let reply = self.cluster.write(Write { kind, key, change, manager, dry_run: false }).await;
        let reply =
            reply.map_err(|error| match error.is_stale() || (error.is_gone() && !is_create && verb != "status") {
                true => Halt::Stale,
                false => Halt::Refused(error),
            })?;
        self.report.writes.push((verb, key.clone()));
        self.report.versions.extend(reply.as_ref().map(Object::version_id));
        let is_input = self.rule.inputs.iter().filter_map(|input| input.kind()).any(|kind| key.is_of(kind));
        self.report.again |= self.rule.reads.own_writes || is_input;
        Ok(reply)
    }

    /// Sends a write that leaves the object there.
    async fn update(&mut self, live: &Object, change: Change) -> Result<Object, Halt> {
        self.send(&live.kind(), &live.key(), change).await?.ok_or(Halt::Stale)
    }

    /// Deletes this very version of this object, and returns it as it now looks.
    async fn delete(&mut self, live: &Object, foreground: bool) -> Result<Object, Halt> {
        let change = Change::Delete { guard: crate::plan::decide::guard(live), foreground };
        let reply = self.send(&live.kind(), &live.key(), change).await?;
        Ok(reply.unwrap_or_else(|| live.clone().into_terminating(self.now)))
    }

    fn finish(mut self) -> Report {
        self.scope.wake_at().into_iter().for_each(|time| self.wake_at(time));
        let ours = self.turns.iter().flat_map(|turn| &turn.instances).filter(|instance| instance.is_ours);
        // An object whose adoption the API server refused has not become ours.
        let was_marked = |live: &&Object| {
            self.memory.owned(live.uid()) || Seal::of(live).is_some_and(|seal| seal.parent_uid == self.parent.uid())
        };
        let marked = ours.filter_map(|instance| instance.live.as_ref()).filter(was_marked);
        self.memory.end(marked.map(|live| json::fingerprint(&live.uid())).collect());
        let reports = self.rule.children.iter().zip(self.turns).flat_map(|(child, turn)| turn.into_reports(child));
        Report { children: reports.collect(), parent: self.parent, ..self.report }
    }
}
