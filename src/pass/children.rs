//! One child's turn: whether it may go on, which objects it stands for, and what became of them.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::{ChildReport, Halt, Mode, Pass, Problem, converge::Target, report::Rendered};
use crate::{
    object::{Key, Object},
    plan::State,
    rule::Child,
    template::{Error, Scope, Value, from_json, from_shared},
};

const MAX_ITEMS: usize = 10_000;

/// One object of a child.
pub struct Instance {
    /// `None` if its name could not be worked out.
    pub key: Option<Key>,
    pub state: State,
    pub message: String,
    /// Ours, or a stranger's that is used.
    pub live: Option<Object>,
    pub is_ours: bool,
    pub rendered: Option<Rendered>,
}

impl Instance {
    pub fn new(key: Option<Key>, (state, message): (State, String)) -> Self {
        Self { key, state, message, live: None, is_ours: false, rendered: None }
    }
}

pub struct Turn {
    /// What the rule wants; none if the child is unwanted.
    pub instances: Vec<Instance>,
    /// Whether what it waits for let it go on.
    pub is_open: bool,
}

impl Turn {
    pub fn state(&self) -> State {
        self.worst().map_or(State::Unwanted, |instance| instance.state)
    }

    pub fn worst(&self) -> Option<&Instance> {
        self.instances.iter().min_by_key(|instance| instance.state)
    }

    pub fn knows_all_names(&self) -> bool {
        self.instances.iter().all(|instance| instance.key.is_some())
    }

    pub fn live(&self) -> Option<&Object> {
        self.instances.first()?.live.as_ref()
    }

    pub fn into_reports(mut self, child: &Child) -> impl Iterator<Item = ChildReport> {
        if self.instances.is_empty() {
            self.instances.push(Instance::new(None, (State::Unwanted, String::new())));
        }
        self.instances.into_iter().map(|Instance { key, state, message, rendered, .. }| ChildReport {
            id: child.id.clone(),
            key,
            state,
            message,
            rendered,
        })
    }
}

pub fn show(live: Option<&Object>) -> Value {
    live.map(|live| from_shared(live.shared())).unwrap_or_default()
}

/// An object that a child stands for, with the scope that holds its `item`.
pub type Named = Result<(Key, Scope), Halt>;

impl<'a> Pass<'a> {
    /// The objects sealed with this child's id, by our rule or by the name that it had before.
    pub(super) fn sealed_as(&self, child: &'a Child) -> impl Iterator<Item = &Object> {
        let is_ours = |rule: &String| *rule == *self.rule.name || !self.options.known_rules.contains(rule);
        let ours = self
            .sealed
            .iter()
            .filter(move |(seal, _)| seal.id == child.id && seal.object.is_of(&child.kind) && is_ours(&seal.rule));
        ours.map(|(_, object)| object)
    }

    fn cached(&self, child: &'a Child) -> Value {
        match child.each {
            Some(_) => self.sealed_as(child).map(|object| show(Some(object))).collect::<Vec<_>>().into(),
            None => show(self.sealed_as(child).max_by_key(|object| object.created())),
        }
    }

    pub(super) fn show_cached_children(&mut self) {
        self.children = self.rule.children.iter().map(|child| (child.id.as_str(), self.cached(child))).collect();
        self.show_children();
    }

    fn show_children(&self) {
        let existing = self.children.iter().filter(|(_, value)| !value.is_undefined());
        self.scope.set("children", Value::from_pairs(existing.map(|(id, value)| (*id, value.clone()))));
    }

    /// The child as templates see it after its turn. An error hides no object, or it could prune what is made from it.
    fn after_turn(&self, child: &'a Child, turn: &Turn) -> Value {
        if child.each.is_none() {
            let is_torn_down = self.parent.is_terminating() && turn.instances.is_empty();
            return if turn.live().is_some() || is_torn_down { show(turn.live()) } else { self.cached(child) };
        }
        if !turn.knows_all_names() {
            return self.cached(child);
        }
        let (sealed, mut seen) = (self.sealed_by_key(child), HashSet::new());
        let distinct = turn.instances.iter().filter(|instance| seen.insert(&instance.key));
        let existing = distinct
            .filter_map(|instance| instance.live.as_ref().or_else(|| sealed.get(instance.key.as_ref()?).copied()));
        existing.map(|live| show(Some(live))).collect::<Vec<_>>().into()
    }

    fn sealed_by_key(&self, child: &'a Child) -> HashMap<Key, &Object> {
        self.sealed_as(child).map(|object| (object.key(), object)).collect()
    }

    /// Shows the turn to the templates that follow, and reports its error.
    pub(super) fn end_turn(&mut self, turn: Turn) {
        let Some(child) = self.rule.children.get(self.turns.len()) else { return };
        let shown = self.after_turn(child, &turn);
        self.children.insert(&child.id, shown);
        self.show_children();
        if let Some(worst) = turn.worst().filter(|worst| worst.state.is_error()) {
            let reason = match worst.state {
                State::Invalid => "Invalid",
                State::Failed => "Failed",
                _ => "Conflict",
            };
            self.raise_problem(Problem { reason, child: Some(child.id.clone()), message: worst.message.clone() });
        }
        self.turns.push(turn);
        let outcome = |turn: &Turn| json!({"state": turn.state().as_str(), "message": turn.worst().map_or("", |worst| &worst.message)});
        let outcomes =
            self.rule.children.iter().zip(&self.turns).map(|(child, turn)| (child.id.clone(), outcome(turn)));
        self.scope.set("outcome", from_json(outcomes.collect()));
    }

    /// What the child waits for, if anything.
    fn gate(&self, child: &Child, is_wanted: bool) -> Option<String> {
        let waiting =
            |at: usize| format!("waiting for {}, which is {}", self.rule.children[at].id, self.turns[at].state());
        let unmet = child.after.iter().copied().find(|at| match self.options.mode {
            Mode::Render => false,
            Mode::Preview => self.turns[*at].state() < State::Pending,
            _ => !self.turns[*at].state().is_done(),
        });
        let owner = child.owner.filter(|at| {
            let is_there = self.turns[*at].live().is_some_and(|owner| !owner.is_terminating());
            self.turns[*at].state() <= State::Waiting || (is_wanted && !is_there)
        });
        unmet.or(owner).map(waiting)
    }

    /// The objects that the child stands for now.
    pub(super) async fn name_all(&self, child: &Child) -> Vec<Named> {
        let scopes = match child.each.map(|each| (each, self.scope.items(each))) {
            None => vec![self.scope.clone()],
            Some((_, Ok(items))) if items.len() <= MAX_ITEMS => {
                items.into_iter().map(|item| self.scope.with("item", item)).collect()
            }
            Some((each, Ok(_))) => {
                let error = self.rule.library.place(each).error(format!("`each` gives more than {MAX_ITEMS} items"));
                return vec![Err(Error::from(error).into())];
            }
            Some((_, Err(error))) => return vec![Err(error.into())],
        };
        let mut named = Vec::new();
        for scope in scopes {
            named.extend(self.name_one(child, &scope).await.map(|key| key.map(|key| (key, scope))).transpose());
            tokio::task::consume_budget().await;
        }
        named
    }

    async fn name_one(&self, child: &Child, scope: &Scope) -> Result<Option<Key>, Halt> {
        let is_wanted = |scope: &Scope| child.when.map_or(Ok(true), |when| scope.is_true(when));
        if !child.when_reads_live && !is_wanted(scope)? {
            return Ok(None);
        }
        let is_namespaced = self.cluster.resource(&child.kind).await?.namespaced;
        let place = || self.rule.document.key_place(&["children", &child.id]);
        let namespace = crate::eval::names::namespace(
            child.namespace.as_ref(),
            &child.kind,
            is_namespaced,
            &self.parent,
            scope,
            place,
        )?;
        let key = child.kind.key(&namespace, &crate::eval::names::name(child.name.as_ref(), &self.parent, scope)?);
        let is_unwanted = child.when_reads_live && !is_wanted(&scope.with("live", show(self.sealed_at(&key))))?;
        Ok(Some(key).filter(|_| !is_unwanted))
    }

    fn sealed_at(&self, key: &Key) -> Option<&Object> {
        self.sealed.iter().find(|(seal, _)| seal.object == *key).map(|(_, object)| object)
    }

    /// `blocked` says why no child may be touched in this pass.
    pub(super) async fn take_turn(&mut self, child: &'a Child, blocked: Option<&str>) -> Turn {
        let is_due =
            child.policy.cleanup.is_some() == self.parent.is_terminating() || self.options.mode == Mode::Render;
        let named = if is_due { self.name_all(child).await } else { Vec::new() };
        if let Some(reason) = blocked.map(str::to_owned).or_else(|| self.gate(child, !named.is_empty())) {
            return self.wait(child, named, &reason, blocked.is_some());
        }
        let mut claims: HashMap<Key, usize> = HashMap::new();
        let earlier = self.turns.iter().flat_map(|turn| &turn.instances).filter_map(|instance| instance.key.as_ref());
        for key in earlier.filter(|key| key.is_of(&child.kind)).chain(named.iter().flatten().map(|(key, _)| key)) {
            *claims.entry(key.clone()).or_default() += 1;
        }
        let owner = child.owner.and_then(|at| self.turns[at].live().cloned());
        let mut instances = Vec::new();
        for named in named {
            instances.push(match named {
                Ok((key, _)) if claims.get(&key) > Some(&1) || key == self.parent.key() => {
                    let error =
                        self.rule.document.key_place(&["children", &child.id]).error(format!("{key} is named twice"));
                    let outcome = self.stop(Error::from(error.help("give each child a name of its own")).into(), false);
                    Instance::new(Some(key), outcome)
                }
                Ok((key, scope)) => self.converge(&Target { child, key, scope, owner: owner.as_ref() }).await,
                Err(halt) => Instance::new(None, self.stop(halt, false)),
            });
            // Lets other parents run while one with many children is checked.
            tokio::task::consume_budget().await;
        }
        Turn { instances, is_open: true }
    }

    /// Claims the child's names, so that nothing at them is pruned, and touches nothing.
    fn wait(&self, child: &'a Child, named: Vec<Named>, reason: &str, is_blocked: bool) -> Turn {
        let sealed = self.sealed_by_key(child);
        let waiting = |key: Option<Key>| {
            let live = key.as_ref().and_then(|key| sealed.get(key)).map(|object| (*object).clone());
            Instance { is_ours: live.is_some(), live, ..Instance::new(key, (State::Waiting, reason.to_owned())) }
        };
        let mut instances: Vec<Instance> =
            named.into_iter().map(|named| waiting(named.ok().map(|(key, _)| key))).collect();
        if instances.is_empty() && (is_blocked || (!sealed.is_empty() && child.policy.keep.is_none())) {
            instances.push(waiting(None));
        }
        Turn { instances, is_open: false }
    }
}
