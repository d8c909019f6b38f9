//! Gives each running rule the watches and options that its passes need.
//!
//! A kind stays watched for as long as the ledger lists it, so that children of a kind that left the rule are still
//! pruned. A removed rule that may have put finalizers on its parents stays bound, as retired, to see them off.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    Offers,
    hold::after,
    stage::{Stage, Stages},
};
use crate::{
    cluster::{
        ApiError,
        live::{Connection, RuleStores},
        store::{Health, Role},
        watches::{Query, Watched},
    },
    engine::{
        Engine,
        ledger::{ChildKind, Entries, Entry},
    },
    object::{
        Kind,
        crd::Crd,
        marks::{LABEL, Seal},
        selector::Selector,
    },
    pass::{Mode, Options},
    plan::conditions,
    rule::Rule,
};

/// A rule with all that its passes need.
#[derive(Clone)]
pub struct Binding {
    pub rule: Arc<Rule>,
    /// What its watch of parents is filtered by. During a rollout it covers all revisions.
    pub selector: Selector,
    pub stores: RuleStores,
    /// The kinds that have left the rule. Their stores are the last of `stores.children`.
    pub departed: Vec<ChildKind>,
    pub options: Options,
    pub stage: Option<Stage>,
    /// The kinds of children of all its revisions.
    kinds: BTreeSet<ChildKind>,
    /// Its CRD is being changed.
    is_suspended: bool,
    tenure: Tenure,
}

/// Why a rule's passes cannot run yet.
#[derive(PartialEq)]
pub enum Obstacle {
    /// Its watches have not finished their first list.
    Listing,
    Failed(ApiError),
}

/// What stays the same for as long as one revision is bound.
#[derive(Clone, Copy)]
struct Tenure {
    /// The rule was removed, and only sees its terminating parents off.
    is_retired: bool,
    bound_at: Timestamp,
    hold_deletions_until: Timestamp,
    hold_departed_until: Timestamp,
}

impl Binding {
    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.is_suspended {
            return Some(Obstacle::Listing);
        }
        // A kind of child that cannot be listed holds up only the parents that want it.
        let is_listing = |store: &Watched| store.health() == Health::Listing;
        for store in self.stores.of_parents() {
            match store.health() {
                Health::Failed(error) => return Some(Obstacle::Failed(error)),
                Health::Listing => return Some(Obstacle::Listing),
                Health::Ready => {}
            }
        }
        self.stores.children.iter().any(is_listing).then_some(Obstacle::Listing)
    }

    /// Whether each parent has the same revision in both.
    pub fn has_revisions_of(&self, other: &Self) -> bool {
        self.runs(&other.rule, other.stage.as_ref())
    }

    fn runs(&self, rule: &Rule, stage: Option<&Stage>) -> bool {
        let staging = |stage: Option<&Stage>| stage.map(|stage| Arc::as_ptr(&stage.staging));
        self.rule.revision == rule.revision && staging(self.stage.as_ref()) == staging(stage)
    }

    /// Why each kind of the rule's children cannot be listed, unless it is only not installed.
    pub fn unlisted_kinds(&self) -> Vec<ApiError> {
        let current = self.stores.current_children;
        let failure = |store: &Watched| match store.health() {
            Health::Failed(error) if !error.is_not_installed() => Some(error),
            _ => None,
        };
        self.stores.children.iter().take(current).filter_map(failure).collect()
    }

    fn departed_stores(&self) -> impl Iterator<Item = (&ChildKind, &Watched)> {
        self.departed.iter().rev().zip(self.stores.children.iter().rev())
    }

    /// A kind that was once watched in all namespaces stays so for as long as the operator has the right.
    fn keeps_watching(&self, departed: &ChildKind, store: &Watched) -> bool {
        departed.is_narrowed_in(&self.kinds) && store.health() == Health::Ready
    }

    /// Whether `store` holds a child of this rule that no watch of the rule's present kinds would see.
    fn has_leftovers(&self, store: &Watched) -> bool {
        let is_leftover = |seal: Seal| {
            let is_at_home = seal.object.namespace == seal.parent.namespace || seal.object.namespace.is_empty();
            let is_in_reach = |kept: &ChildKind| match &kept.namespace {
                Some(namespace) => *namespace == seal.object.namespace,
                None => kept.any_namespace || is_at_home,
            };
            let is_seen = |kept: &ChildKind| seal.object.is_of(&kept.kind) && is_in_reach(kept);
            *seal.rule == *self.rule.name && !self.kinds.iter().any(is_seen)
        };
        store
            .names()
            .iter()
            .filter_map(|name| Seal::of(&store.get(name)?))
            .any(is_leftover)
    }
}

pub struct Binder<'a> {
    engine: &'a Engine,
    connection: &'a Connection,
    bindings: BTreeMap<Arc<str>, Arc<Binding>>,
    /// The departed kinds that cannot be listed and have been reported, each with its rule.
    reported: BTreeSet<(Arc<str>, ChildKind)>,
    is_starting: bool,
    generator_seats: Arc<Semaphore>,
}

impl<'a> Binder<'a> {
    pub fn new(engine: &'a Engine, connection: &'a Connection) -> Self {
        Self {
            engine,
            connection,
            bindings: BTreeMap::new(),
            reported: BTreeSet::new(),
            is_starting: true,
            generator_seats: Arc::new(Semaphore::new(engine.workers.div_ceil(2))),
        }
    }

    pub fn bindings(&self) -> Vec<Arc<Binding>> {
        self.bindings.values().cloned().collect()
    }

    /// Stops the rule's passes until it is bound again.
    pub fn suspend(&mut self, rule: &str) {
        if let Some(binding) = self.bindings.get_mut(rule) {
            Arc::make_mut(binding).is_suspended = true;
        }
    }

    /// Whether a running rule has a kind that is yet to be struck off the ledger.
    pub fn has_departed_kinds(&self) -> bool {
        let mut running = self.bindings.values().filter(|binding| !binding.tenure.is_retired);
        running.any(|binding| {
            let mut stores = binding.departed_stores();
            stores.any(|(departed, store)| !binding.keeps_watching(departed, store))
        })
    }

    /// The departed kinds of which nothing is left to prune, each with its rule.
    pub fn emptied_kinds(&mut self) -> Vec<(Arc<str>, ChildKind)> {
        let mut emptied = Vec::new();
        for (name, binding) in &self.bindings {
            // Until then, a pass of the rule's earlier version may still be making one.
            let is_settled = after(binding.tenure.bound_at, self.engine.prune_delay) < Timestamp::now();
            for (departed, store) in binding.departed_stores() {
                let is_empty = match store.health() {
                    Health::Ready if binding.keeps_watching(departed, store) => false,
                    Health::Ready => {
                        store.proof.demand();
                        store.proof.is_given() && !binding.has_leftovers(store)
                    }
                    Health::Listing => false,
                    Health::Failed(error) if error.is_not_installed() => true,
                    // The right to look everywhere went with the need for it, and will not come back.
                    Health::Failed(error) if error.code == 403 && departed.is_narrowed_in(&binding.kinds) => {
                        if self.reported.insert((name.clone(), departed.clone())) {
                            tracing::info!(rule = &**name, kind = %departed.kind, "any children outside the rule's namespaces stay");
                        }
                        true
                    }
                    Health::Failed(error) => {
                        if self.reported.insert((name.clone(), departed.clone())) {
                            tracing::warn!(rule = &**name, kind = %departed.kind, %error, "cannot prune a kind that left the rule");
                        }
                        false
                    }
                };
                if is_empty && is_settled {
                    emptied.push((name.clone(), departed.clone()));
                }
            }
        }
        emptied
    }

    /// `known` are the names of the rules whose seals are respected.
    pub fn bind(&mut self, running: &Offers, stages: &Stages, known: &Arc<BTreeSet<String>>, entries: &Entries) {
        let mut bindings = BTreeMap::new();
        let is_retired = |(name, old): &(&Arc<str>, &Arc<Binding>)| {
            !running.contains_key(*name) && !old.options.former_finalizers.is_empty()
        };
        let shared = Options {
            removed_rules: Arc::new(entries.keys().filter(|name| !known.contains(*name)).cloned().collect()),
            retired_rules: Arc::new(
                self.bindings
                    .iter()
                    .filter(is_retired)
                    .map(|(name, _)| name.to_string())
                    .collect(),
            ),
            restore_wait: self.engine.restore_wait,
            generator_seats: Some(self.generator_seats.clone()),
            ..Options::default()
        };
        for (name, offer) in running {
            let rule = &offer.revision.rule;
            let old = self.bindings.get(name);
            let stage = stages.get(name);
            let (tenure, is_replaced) = match old.filter(|old| !old.tenure.is_retired) {
                Some(old) if old.runs(rule, stage) => (old.tenure, old.options.is_replaced.clone()),
                Some(old) if old.rule.revision == rule.revision => {
                    let bound_at = Timestamp::now();
                    (Tenure { bound_at, ..old.tenure }, CancellationToken::new())
                }
                _ => (self.new_tenure(offer.seen), CancellationToken::new()),
            };
            let binding = self.binding(rule, stage, tenure, is_replaced, &shared, entries);
            bindings.insert(name.clone(), binding);
        }
        for (name, old) in self.bindings.iter().filter(|(name, _)| !running.contains_key(*name)) {
            let (tenure, is_replaced) = if old.tenure.is_retired {
                (old.tenure, old.options.is_replaced.clone())
            } else {
                tracing::info!(rule = &**name, "rule removed; its children stay");
                (
                    Tenure {
                        is_retired: true,
                        ..self.new_tenure(Timestamp::now())
                    },
                    CancellationToken::new(),
                )
            };
            if !old.options.former_finalizers.is_empty() {
                let stage = old.stage.clone().map(|stage| Stage {
                    is_stored: false,
                    ..stage
                });
                let binding = self.binding(&old.rule, stage.as_ref(), tenure, is_replaced, &shared, entries);
                bindings.insert(name.clone(), binding);
            }
        }
        for (name, old) in &self.bindings {
            if bindings
                .get(name)
                .is_none_or(|new| new.options.is_replaced != old.options.is_replaced)
            {
                old.options.is_replaced.cancel();
            }
        }
        self.bindings = bindings;
        if self.is_starting {
            warn_of_removed_rules(known, entries);
        }
        self.is_starting = false;
    }

    /// Deletions wait from when the files were `seen`, so a revision that was held back does not wait twice.
    fn new_tenure(&self, seen: Timestamp) -> Tenure {
        let now = Timestamp::now();
        let delay = self.engine.prune_delay;
        let (hold_deletions_until, hold_departed_until) = if self.is_starting {
            (Timestamp::UNIX_EPOCH, after(now, delay))
        } else {
            (after(seen, delay), after(seen, delay))
        };
        Tenure {
            is_retired: false,
            bound_at: now,
            hold_deletions_until,
            hold_departed_until,
        }
    }

    fn binding(
        &self,
        rule: &Arc<Rule>,
        stage: Option<&Stage>,
        tenure: Tenure,
        is_replaced: CancellationToken,
        shared: &Options,
        entries: &Entries,
    ) -> Arc<Binding> {
        let entry = entries.get(&*rule.name).cloned().unwrap_or_default();
        let revisions: Vec<&Rule> = match stage {
            Some(stage) => stage.staging.revisions().collect(),
            None => vec![rule],
        };
        let current = Entry::of_all(revisions.iter().copied(), &self.engine.share.namespaces).children;
        let departed: Vec<ChildKind> = entry.children.difference(&current).cloned().collect();
        let selector = stage.map_or_else(|| rule.selector.clone(), |stage| stage.staging.selector());
        let former_names = former_names(rule, &entry, &shared.removed_rules, entries);
        let has_finalizers = |entry: &Entry| !entry.finalizers.is_empty();
        let may_block_deletion = has_finalizers(&entry)
            || has_finalizers(&Entry::of(rule))
            || former_names
                .iter()
                .filter_map(|name| entries.get(name))
                .any(has_finalizers);
        let watches = &self.connection.watches;
        let stores = RuleStores {
            parents: watches.store(self.parents_query(rule, &selector), Role::Parents),
            terminating: (may_block_deletion && !selector.is_empty())
                .then(|| watches.terminating(self.parents_query(rule, &Selector::default()))),
            children: current
                .iter()
                .chain(&departed)
                .map(|child| self.watch_children(child))
                .collect(),
            current_children: current.len(),
            fixed_namespaces: revisions.into_iter().flat_map(Rule::fixed_namespaces).collect(),
        };
        let options = Options {
            mode: if tenure.is_retired { Mode::Retired } else { Mode::Normal },
            former_names,
            former_finalizers: entry.finalizers.iter().cloned().collect(),
            former_conditions: former_conditions(rule, &entry, &shared.removed_rules, entries),
            former_versions: former_versions(rule, &entry),
            hold_deletions_until: tenure.hold_deletions_until,
            hold_departed_until: tenure.hold_departed_until,
            is_replaced,
            staging: stage.map(|stage| stage.staging.clone()),
            ..shared.clone()
        };
        Arc::new(Binding {
            rule: rule.clone(),
            selector,
            stores,
            departed,
            options,
            stage: stage.cloned(),
            kinds: current,
            is_suspended: false,
            tenure,
        })
    }

    fn parents_query(&self, rule: &Rule, selector: &Selector) -> Query {
        let share = &self.engine.share;
        Query {
            kind: rule.parent.clone(),
            namespaces: share.namespaces.clone(),
            selector: selector.text_within(&share.selector),
        }
    }

    fn watch_children(&self, child: &ChildKind) -> Watched {
        let query = Query {
            kind: child.kind.clone(),
            namespaces: child.reach(&self.engine.share.namespaces),
            selector: LABEL.to_owned(),
        };
        self.connection.watches.store(query, Role::Children)
    }
}

/// The removed rules that `rule` may be the new name of: all that they could have sealed, it can see.
fn former_names(rule: &Rule, entry: &Entry, removed: &BTreeSet<String>, entries: &Entries) -> Vec<String> {
    let mut names = Vec::new();
    for (name, old) in entries {
        let is_seen = |child: &ChildKind| entry.children.contains(child) || child.is_narrowed_in(&entry.children);
        let is_covered = !old.children.is_empty() && old.children.iter().all(is_seen);
        let has_same_parent = old
            .parents
            .iter()
            .any(|kind| kind.is(rule.parent.group(), &rule.parent.kind));
        if removed.contains(name) && has_same_parent && is_covered {
            names.push(name.clone());
        }
    }
    names
}

/// Without those that another rule now writes to the same parents.
fn former_conditions(rule: &Rule, entry: &Entry, removed: &BTreeSet<String>, entries: &Entries) -> conditions::Former {
    let mut former = conditions::Former::new();
    for (kind, second) in &entry.former_conditions {
        let writes_it = |(name, other): (&String, &Entry)| {
            !removed.contains(name) && other.parents.contains(&rule.parent) && other.conditions.contains(kind)
        };
        if !entries.iter().any(writes_it)
            && let Ok(left) = Timestamp::from_second(*second)
        {
            former.insert(kind.clone(), left);
        }
    }
    former
}

/// Only a short schema is known to have had the same fields in each of its versions.
fn former_versions(rule: &Rule, entry: &Entry) -> Vec<String> {
    let Some(crd) = rule.crd.as_ref().map(Crd::new) else {
        return Vec::new();
    };
    let is_former = |kind: &&Kind| crd.defines(kind) && crd.version_of(kind).is_none();
    let former = entry.parents.iter().filter(is_former);
    former.map(|kind| kind.api_version.clone()).collect()
}

fn warn_of_removed_rules(known: &BTreeSet<String>, entries: &Entries) {
    for (name, entry) in entries {
        if !known.contains(name) && !entry.finalizers.is_empty() {
            tracing::warn!(
                rule = name,
                "this rule is gone, but parents may have its finalizer: free them with `operule release {name}`"
            );
        }
    }
}
