//! Which objects each child stands for, whether it may go on, and how later templates see it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;

use super::{Eval, Item, KindScopes, names, view};
use crate::{
    object::{Key, Object, marks::Sealed},
    plan::{
        State,
        outcome::{Instance, Outcome, Verdict},
        problem::{Problem, Reason},
    },
    rule::{Child, Rule, Set},
    template::{Error, Scope, Trace, Value, from_json},
};

pub(super) const MAX_ITEMS: usize = 10_000;

/// What `after` asks of an earlier child.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Gate {
    #[default]
    Ready,
    /// To see all that would change in the end.
    Written,
    /// To see every child.
    Open,
}

/// The objects that a child stands for. An `Err` is one that ends before it is rendered.
pub type Expansion<'r> = Vec<Result<Item<'r>, Instance>>;

pub(super) struct Children<'r> {
    /// As they were when the pass began.
    existing: Vec<Sealed>,
    shown: BTreeMap<&'r str, Result<Value, Error>>,
    /// One for each child that has had its turn.
    outcomes: Vec<Outcome<'r>>,
    trace: Trace,
}

impl<'r> Children<'r> {
    pub fn new(rule: &'r Rule, existing: Vec<Sealed>, scope: &Scope) -> Self {
        let mut children = Self {
            existing,
            shown: BTreeMap::new(),
            outcomes: Vec::new(),
            trace: scope.trace().clone(),
        };
        children.shown = rule
            .children
            .iter()
            .map(|child| (&*child.id, Ok(children.as_found(rule, child))))
            .collect();
        children.show(scope);
        scope.set("outcome", from_json(json!({})));
        children
    }

    fn existing(&self, child: &Child) -> impl Iterator<Item = &Object> {
        let is_its = |sealed: &&Sealed| child.is_named_by(&sealed.seal);
        self.existing.iter().filter(is_its).map(|sealed| &sealed.object)
    }

    fn existing_by_key(&self, child: &Child) -> HashMap<Key, &Object> {
        self.existing(child).map(|object| (object.key(), object)).collect()
    }

    fn as_found(&self, rule: &Rule, child: &Child) -> Value {
        if child.is_list() {
            return self
                .existing(child)
                .map(|object| view::show(rule, &self.trace, Some(object)))
                .collect::<Vec<_>>()
                .into();
        }
        view::show(rule, &self.trace, self.newest(child))
    }

    fn newest(&self, child: &Child) -> Option<&Object> {
        self.existing(child).max_by_key(|object| object.created())
    }

    /// Then it need not be shown again, and the `let` values that read `children` still hold.
    fn is_as_found(&self, child: &Child, outcome: &Outcome<'_>) -> bool {
        match (self.newest(child), outcome.live()) {
            (Some(found), Some(live)) => !child.is_list() && found.is_same(live),
            (None, _) => outcome.instances.is_empty(),
            (Some(_), None) => false,
        }
    }

    /// An error hides no object, or it could prune what is made from it.
    fn after_turn(&self, rule: &Rule, child: &Child, outcome: &Outcome<'_>, parent: &Object) -> Value {
        if !child.is_list() {
            let is_torn_down = parent.is_terminating() && outcome.instances.is_empty();
            if outcome.live().is_none() && !is_torn_down {
                return self.as_found(rule, child);
            }
            return view::show(rule, &self.trace, outcome.live());
        }
        if !outcome.knows_all_names() {
            return self.as_found(rule, child);
        }
        let existing = self.existing_by_key(child);
        let mut seen = HashSet::new();
        let distinct = outcome.instances.iter().filter(|instance| seen.insert(&instance.key));
        let objects = distinct.filter_map(|instance| {
            instance
                .live
                .as_ref()
                .or_else(|| existing.get(instance.key.as_ref()?).copied())
        });
        objects
            .map(|object| view::show(rule, &self.trace, Some(object)))
            .collect::<Vec<_>>()
            .into()
    }

    fn show(&self, scope: &Scope) {
        let defined = self
            .shown
            .iter()
            .filter(|(_, value)| !value.as_ref().is_ok_and(Value::is_undefined));
        if self.shown.values().any(Result::is_err) {
            scope.set_fallible(
                "children",
                defined.map(|(id, value)| ((*id).to_owned(), value.clone())).collect(),
            );
        } else {
            scope.set(
                "children",
                Value::from_pairs(defined.filter_map(|(id, value)| Some((*id, value.clone().ok()?)))),
            );
        }
    }
}

impl<'r> Eval<'r> {
    /// One for each child that has had its turn.
    pub fn outcomes(&self) -> &[Outcome<'r>] {
        &self.children.outcomes
    }

    /// The child's objects as they were when the pass began.
    pub fn existing(&self, child: &Child) -> impl Iterator<Item = &Object> {
        self.children.existing(child)
    }

    /// For a child whose kind cannot be seen: whatever reads it waits, and does not take it for absent.
    pub fn hide(&mut self, child: &'r Child, cause: &str) {
        let error = Error::Unavailable(format!("cannot see the child `{}`: {cause}", child.id));
        self.children.shown.insert(&child.id, Err(error));
        self.children.show(&self.scope);
    }

    /// An outcome of the child, to be given to [`Eval::observe`].
    pub fn outcome(child: &'r Child, instances: Vec<Instance>) -> Outcome<'r> {
        Outcome {
            id: &child.id,
            kinds: &child.kinds,
            policy: &child.policy,
            is_list: child.is_list(),
            needs: child.needs().collect(),
            instances,
            is_open: true,
        }
    }

    /// The objects that the child stands for now. For a chart they come from [`Eval::releases`] instead.
    pub fn expand(&mut self, child: &'r Child, kind_scopes: KindScopes<'_>) -> Expansion<'r> {
        let scopes = match self.item_scopes(child) {
            Ok(scopes) => scopes,
            Err(error) => return vec![Err(self.unnamed(error))],
        };
        let mut live_at = HashMap::new();
        if child.when_reads_live {
            let existing = self.children.existing.iter();
            live_at.extend(existing.map(|sealed| (sealed.seal.object.clone(), sealed.object.clone())));
        }
        let mut expansion = Vec::new();
        for scope in scopes {
            let named = self.name_items(child, scope, kind_scopes);
            match named.and_then(|named| wanted_among(named, &live_at)) {
                Ok(named) => expansion.extend(named),
                Err(error) => expansion.push(Err(self.unnamed(error))),
            }
        }
        expansion
    }

    /// For what ends in an error before it has a name.
    fn unnamed(&mut self, error: Error) -> Instance {
        Instance::new(None, self.faults.verdict(error))
    }

    pub(super) fn item_scopes(&self, child: &Child) -> Result<Vec<Scope>, Error> {
        let Some(each) = child.each else {
            return Ok(vec![self.scope.clone()]);
        };
        let items = self.scope.items(each)?;
        if items.len() > MAX_ITEMS {
            let message = format!("`each` gives more than {MAX_ITEMS} items");
            return Err(self.rule.library.place(each).error(message).into());
        }
        Ok(items.into_iter().map(|item| self.scope.with("item", item)).collect())
    }

    /// The objects of one item of `each`.
    fn name_items(
        &mut self,
        child: &'r Child,
        scope: Scope,
        kind_scopes: KindScopes<'_>,
    ) -> Result<Expansion<'r>, Error> {
        if !child.when_reads_live && !child.when.map_or(Ok(true), |when| scope.is_true(when))? {
            return Ok(Vec::new());
        }
        if let Some(Set::Objects(template)) = &child.set {
            return self.fence(child, &scope, Self::documents(&scope, *template)?, kind_scopes);
        }
        let Some(kind) = child.only_kind() else {
            return Ok(Vec::new());
        };
        let kind_scope = match kind_scopes(kind) {
            Ok(kind_scope) => kind_scope,
            Err(verdict) => return Ok(vec![Err(Instance::new(None, verdict))]),
        };
        let place = || self.rule.document.key_place(&["children", &child.id]);
        let namespace = names::namespace(child.namespace.as_ref(), kind, kind_scope, &self.parent, &scope, place)?;
        let name = names::name(child.name.as_ref(), &self.parent, &scope)?;
        let key = kind.key(&namespace, &name);
        Ok(vec![Ok(Item::new(self, child, kind, key, scope)?)])
    }

    /// `live` as one of the child's objects, with no `item`.
    pub fn item_at(&self, child: &'r Child, live: &Object) -> Option<Item<'r>> {
        self.item_in(child, live, self.scope.clone())
    }

    pub(super) fn item_in(&self, child: &'r Child, live: &Object, scope: Scope) -> Option<Item<'r>> {
        let key = live.key();
        Some(Item::at(self, child, child.kind_of(&key)?, key, scope))
    }

    /// What the child waits for, if anything.
    fn waits_for(&self, child: &Child, gate: Gate, expansion: &Expansion<'_>) -> Option<String> {
        let outcomes = self.outcomes();
        let is_unmet = |earlier: &&Outcome<'_>| match gate {
            Gate::Ready => !earlier.state().is_done(),
            Gate::Written => earlier.state() < State::Pending,
            Gate::Open => false,
        };
        let is_missing = |owner: &&Outcome<'_>| {
            let is_there = owner.live().is_some_and(|owner| !owner.is_terminating());
            owner.state() <= State::Waiting || (!expansion.is_empty() && !is_there)
        };
        let unmet = child.after.iter().map(|at| &outcomes[*at]).find(is_unmet);
        let awaited = unmet.or_else(|| child.owner.map(|at| &outcomes[at]).filter(is_missing))?;
        Some(format!("waiting for {}, which is {}", awaited.id, awaited.state()))
    }

    /// The expansion, if the child may go on. If not, an outcome that claims its names, so that nothing at them is
    /// pruned. `blocked` says why no child may be touched.
    pub fn admit(
        &mut self,
        child: &'r Child,
        expansion: Expansion<'r>,
        gate: Gate,
        blocked: Option<&str>,
    ) -> Result<Expansion<'r>, Outcome<'r>> {
        let Some(reason) = blocked
            .map(str::to_owned)
            .or_else(|| self.waits_for(child, gate, &expansion))
        else {
            return Ok(self.refuse_repeats(child, expansion, &[]));
        };
        // What cannot be named while the child waits is not an error yet.
        let unnamed = expansion.iter().filter_map(|named| named.as_ref().err());
        self.faults
            .retract(unnamed.filter(|instance| instance.state() == State::Invalid).count());

        let verdict = Verdict::new(State::Waiting, reason);
        let existing = self.children.existing_by_key(child);
        let waiting = |key: Option<Key>| match key.as_ref().and_then(|key| existing.get(key)) {
            Some(live) => Instance::existing((*live).clone(), verdict.clone()),
            None => Instance::new(key, verdict.clone()),
        };
        let keys = expansion
            .into_iter()
            .map(|named| named.ok().map(|item| item.target.key));
        let mut instances: Vec<Instance> = keys.map(waiting).collect();
        let waits_to_prune = !existing.is_empty() && child.policy.keep.is_none();
        if instances.is_empty() && (blocked.is_some() || waits_to_prune) {
            instances.push(waiting(None));
        }
        Err(Outcome {
            is_open: false,
            ..Self::outcome(child, instances)
        })
    }

    /// `named` are the child's objects that have had their turn.
    pub fn refuse_repeats(&mut self, child: &Child, mut expansion: Expansion<'r>, named: &[Instance]) -> Expansion<'r> {
        let parent = self.parent.key();
        let earlier = self.outcomes().iter().flat_map(Outcome::keys);
        let earlier = earlier.filter(|key| child.kind_of(key).is_some());
        let earlier = earlier.chain(named.iter().filter_map(|instance| instance.key.as_ref()));
        let own = expansion.iter().flatten().map(|item| &item.target.key);
        let mut seen = HashSet::from([&parent]);
        let repeated: HashSet<Key> = earlier.chain(own).filter(|key| !seen.insert(key)).cloned().collect();
        for named in &mut expansion {
            let Some(key) = named.as_ref().ok().and_then(|item| repeated.get(&item.target.key)) else {
                continue;
            };
            let error = self
                .rule
                .document
                .key_place(&["children", &child.id])
                .error(format!("{key} is named twice"));
            let verdict = self
                .faults
                .verdict(error.help("give each child a name of its own").into());
            *named = Err(Instance::new(Some(key.clone()), verdict));
        }
        expansion
    }

    /// Ends a child's turn: shows the outcome to the templates that follow, and reports its error.
    pub fn observe(&mut self, child: &'r Child, outcome: Outcome<'r>) {
        let is_hidden = matches!(self.children.shown.get(&*child.id), Some(Err(_)));
        let should_be_absent = outcome.instances.is_empty() && child.policy.keep.is_none();
        let has_changed = if is_hidden {
            should_be_absent
        } else {
            !self.children.is_as_found(child, &outcome)
        };
        if has_changed {
            let shown = self.children.after_turn(self.rule, child, &outcome, &self.parent);
            self.children.shown.insert(&child.id, Ok(shown));
            self.children.show(&self.scope);
        }
        if let Some(worst) = outcome.worst()
            && let Some(reason) = Reason::of(worst.state())
        {
            self.faults
                .report(Problem::new(reason, &worst.verdict.message).of_child(&child.id));
        }
        if let Some(stalled) = outcome.instances.iter().find(|instance| instance.verdict.is_stalled) {
            let problem = Problem::new(Reason::Stalled, &stalled.verdict.message);
            self.faults.report(problem.of_child(&child.id));
        }
        self.children.outcomes.push(outcome);
        if self.rule.reads.outcome {
            self.show_outcomes();
        }
    }

    fn show_outcomes(&self) {
        let summary = |outcome: &Outcome<'_>| {
            let message = outcome.worst().map_or("", |worst| &worst.verdict.message);
            (
                outcome.id.to_owned(),
                json!({"state": outcome.state().as_str(), "message": message}),
            )
        };
        self.scope
            .set("outcome", from_json(self.outcomes().iter().map(summary).collect()));
    }

    /// The object of the child's `owner`.
    pub fn owner_of(&self, child: &Child) -> Option<&Outcome<'r>> {
        self.outcomes().get(child.owner?)
    }
}

/// Those for which a `when` that reads `live` is true.
fn wanted_among<'r>(named: Expansion<'r>, live_at: &HashMap<Key, Object>) -> Result<Expansion<'r>, Error> {
    let mut wanted = Vec::new();
    for named in named {
        let is_wanted = match &named {
            Ok(item) if item.child.when_reads_live => item.is_wanted(live_at.get(&item.target.key))?,
            _ => true,
        };
        if is_wanted {
            wanted.push(named);
        }
    }
    Ok(wanted)
}
