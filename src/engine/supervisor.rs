//! Prepares the cluster for each version of the rules (CRDs, the ledger, watches) and hands them to the scheduler.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Engine,
    catalog::RuleSet,
    crds,
    ledger::{ChildKind, Entries, Entry, Ledger},
};
use crate::{
    cluster::{
        live::{Connection, RuleStores},
        store::{Health, Role},
        watches::{Query, Watched},
    },
    object::{
        json,
        marks::{LABEL, Seal},
    },
    pass::{Mode, Options},
    rule::Rule,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A rule with all that its passes need.
pub struct Binding {
    pub rule: Arc<Rule>,
    pub stores: RuleStores,
    /// The kinds that have left the rule. Their stores are the last of `stores.children`.
    pub departed: Vec<ChildKind>,
    pub options: Options,
    /// Cancelled as soon as this revision of the rule is no longer the bound one.
    pub is_replaced: CancellationToken,
}

impl Binding {
    /// Why its passes cannot run yet; empty while its watches are only listing.
    pub fn obstacle(&self) -> Option<String> {
        let current = self.stores.children.len() - self.departed.len();
        let children = self.stores.children.iter().enumerate().map(|(at, store)| match store.health() {
            // A child whose kind is missing fails by itself, and a departed kind holds up nothing.
            Health::Failed(error) if error.is_not_installed() || at >= current => Health::Ready,
            health => health,
        });
        std::iter::once(self.stores.parents.health()).chain(children).find_map(|health| match health {
            Health::Ready => None,
            Health::Listing => Some(String::new()),
            Health::Failed(error) => Some(error.message),
        })
    }

    fn departed_stores(&self) -> impl Iterator<Item = (&ChildKind, &Watched)> {
        self.departed.iter().rev().zip(self.stores.children.iter().rev())
    }
}

pub struct Supervisor<'a> {
    engine: &'a Engine,
    connection: &'a Connection,
    ledger: Ledger,
    bindings: BTreeMap<Arc<str>, Arc<Binding>>,
    /// The CRDs that need no further try.
    settled_crds: BTreeSet<u64>,
    /// So that a lasting problem is logged once.
    logged: BTreeSet<String>,
    is_starting: bool,
    generator_seats: Arc<Semaphore>,
}

impl<'a> Supervisor<'a> {
    pub fn new(engine: &'a Engine, connection: &'a Connection) -> Self {
        let ledger = Ledger::new(engine.api.clone(), &engine.share.home, &engine.share.object_name("ledger"));
        Self {
            engine,
            connection,
            ledger,
            bindings: BTreeMap::new(),
            settled_crds: BTreeSet::new(),
            logged: BTreeSet::new(),
            is_starting: true,
            generator_seats: Arc::new(Semaphore::new(engine.workers.div_ceil(2))),
        }
    }

    pub async fn run(mut self, bound: watch::Sender<Vec<Arc<Binding>>>) {
        let (mut rules, mut pause) = (self.engine.rules.clone(), Duration::ZERO);
        loop {
            let set = rules.borrow_and_update().clone();
            let mut is_done = self.install_crds(&set).await;
            let emptied = self.emptied_kinds();
            match self.ledger.update(|entries| record(entries, &set, &emptied)).await {
                Ok(entries) => {
                    self.bind(&set, &entries);
                    bound.send_replace(self.bindings.values().cloned().collect());
                    is_done &= self
                        .bindings
                        .values()
                        .all(|binding| binding.departed.is_empty() || binding.options.mode == Mode::Retired);
                }
                Err(error) => {
                    is_done = false;
                    if self.is_news(&error.message) {
                        tracing::error!(ledger = %self.ledger.key, %error, "cannot keep the ledger, so new rules and kinds wait");
                    }
                }
            }
            pause = (pause * 2).clamp(Duration::from_millis(250), LONGEST_PAUSE);
            tokio::select! {
                Ok(()) = rules.changed() => pause = Duration::ZERO,
                () = tokio::time::sleep(if is_done { Duration::from_secs(3600) } else { pause }) => {}
            }
        }
    }

    fn is_news(&mut self, message: &str) -> bool {
        self.logged.insert(message.to_owned())
    }

    /// True if no CRD needs another try.
    async fn install_crds(&mut self, set: &RuleSet) -> bool {
        let mut settled = BTreeSet::new();
        for crd in set.crds.iter().filter(|_| self.engine.installs_crds) {
            let id = json::fingerprint(crd);
            let installed =
                if self.settled_crds.contains(&id) { Ok(()) } else { crds::install(&self.engine.api, crd).await };
            match installed {
                Ok(()) => drop(settled.insert(id)),
                Err(error) if self.is_news(&format!("{id} {error}")) => {
                    tracing::error!(crd = json::text(&crd["metadata"]["name"]), %error, "cannot install the CRD");
                }
                Err(_) => {}
            }
        }
        self.settled_crds = settled;
        !self.engine.installs_crds || self.settled_crds.len() == set.crds.len()
    }

    /// The departed kinds of which nothing is left to prune.
    fn emptied_kinds(&mut self) -> Vec<(Arc<str>, ChildKind)> {
        let mut emptied = Vec::new();
        for binding in self.bindings.values().cloned().collect::<Vec<_>>() {
            let (name, current) = (&binding.rule.name, Entry::of(&binding.rule).children);
            let is_stray = |seal: Seal| {
                let is_at_home = seal.object.namespace == seal.parent.namespace || seal.object.namespace.is_empty();
                *seal.rule == **name
                    && !current.iter().any(|kept| seal.object.is_of(&kept.kind) && (kept.any_namespace || is_at_home))
            };
            for (departed, store) in binding.departed_stores() {
                let is_empty = match store.health() {
                    Health::Ready => !store.names().iter().filter_map(|name| Seal::of(&store.get(name)?)).any(is_stray),
                    Health::Failed(error) if error.is_not_installed() => true,
                    Health::Failed(error) if self.is_news(&format!("{name} {error}")) => {
                        tracing::warn!(rule = &**name, kind = %departed.kind, %error, "cannot prune a kind that left the rule");
                        false
                    }
                    _ => false,
                };
                // A pass of the rule's earlier version may still be making one.
                if is_empty && binding.options.hold_departed_until < Timestamp::now() {
                    emptied.push((name.clone(), departed.clone()));
                }
            }
        }
        emptied
    }

    fn bind(&mut self, set: &RuleSet, entries: &Entries) {
        let held = Timestamp::now().checked_add(self.engine.prune_delay).unwrap_or(Timestamp::MAX);
        let removed = self.bindings.values().filter(|old| !set.rules.iter().any(|rule| rule.name == old.rule.name));
        let has_finalizer = |old: &&Arc<Binding>| !old.options.former_finalizers.is_empty();
        for old in removed.clone().filter(|old| old.options.mode != Mode::Retired) {
            tracing::info!(rule = &*old.rule.name, "rule removed; its children stay");
        }
        let retired = removed.filter(has_finalizer).map(|old| (old.rule.clone(), Mode::Retired));
        let mut bindings = BTreeMap::new();
        for (rule, mode) in set.rules.iter().map(|rule| (rule.clone(), Mode::Normal)).chain(retired) {
            let entry = entries.get(&*rule.name).cloned().unwrap_or_default();
            let same = self
                .bindings
                .get(&rule.name)
                .filter(|old| old.rule.revision == rule.revision && old.options.mode == mode);
            let fresh = if self.is_starting { Timestamp::UNIX_EPOCH } else { held };
            let could_be_renamed = |(name, old): &(&String, &Entry)| {
                !set.known.contains(*name)
                    && old.parents.contains(&rule.parent)
                    && !old.children.is_empty()
                    && old.children.is_subset(&entry.children)
            };
            let options = Options {
                former_names: entries.iter().filter(could_be_renamed).map(|(name, _)| name.clone()).collect(),
                mode,
                known_rules: set.known.clone(),
                former_finalizers: entry.finalizers.iter().cloned().collect(),
                hold_deletions_until: same.map_or(fresh, |old| old.options.hold_deletions_until),
                hold_departed_until: same.map_or(held, |old| old.options.hold_departed_until),
                generator_seats: Some(self.generator_seats.clone()),
            };
            let current = Entry::of(&rule).children;
            let departed: Vec<ChildKind> = entry.children.difference(&current).cloned().collect();
            let share = &self.engine.share;
            let query = Query {
                kind: rule.parent.clone(),
                namespace: share.namespace.clone(),
                selector: share.selector.clone(),
            };
            let stores = RuleStores {
                parents: self.connection.watches.store(query, Role::Parents),
                children: current.iter().chain(&departed).map(|child| self.watch_children(child)).collect(),
            };
            let is_replaced = same.map(|old| old.is_replaced.clone()).unwrap_or_default();
            bindings.insert(rule.name.clone(), Arc::new(Binding { rule, stores, departed, options, is_replaced }));
        }
        for (name, old) in &self.bindings {
            if bindings.get(name).is_none_or(|new| new.is_replaced != old.is_replaced) {
                old.is_replaced.cancel();
            }
        }
        self.bindings = bindings;
        let was_removed =
            |(name, entry): &(&String, &Entry)| !set.known.contains(*name) && !entry.finalizers.is_empty();
        for (name, _) in entries.iter().filter(|_| self.is_starting).filter(was_removed) {
            tracing::warn!(
                rule = name,
                "this rule is gone, but parents may have its finalizer: free them with `operule release {name}`"
            );
        }
        self.is_starting = false;
    }

    fn watch_children(&self, child: &ChildKind) -> Watched {
        let namespace = if child.any_namespace { String::new() } else { self.engine.share.namespace.clone() };
        self.connection
            .watches
            .store(Query { kind: child.kind.clone(), namespace, selector: LABEL.to_owned() }, Role::Children)
    }
}

fn record(entries: &mut Entries, set: &RuleSet, emptied: &[(Arc<str>, ChildKind)]) {
    for (rule, kind) in emptied {
        entries.get_mut(&**rule).map(|entry| entry.children.remove(kind));
    }
    for rule in &set.rules {
        entries.entry(rule.name.to_string()).or_default().add(Entry::of(rule));
    }
}
