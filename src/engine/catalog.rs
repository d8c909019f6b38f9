//! Follows the rules directory, and offers a revision of each rule. The supervisor decides when one runs.
//!
//! A revision is offered only if all that it is made of could be read: the rule, its templates, its parameters and its
//! CRDs. While any of that is in doubt, the earlier offer stays, marked as withdrawn. A rule counts as removed only
//! while no broken or unreadable file may hold it. Each error is shown once, and counted for as long as it lasts.

mod changes;
mod doubts;
mod faults;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use jiff::Timestamp;
use tokio::sync::watch;

use self::doubts::Doubts;
pub use self::{changes::Changes, faults::Fault};
use super::{metrics::Metrics, revision::Revision};
use crate::{
    diagnostic::Diagnostic,
    directory::{
        Directory, Loader,
        files::{CHARTS, FOLDERS},
    },
    hooks::Generators,
    rule::Rule,
};

/// The latest revision of a rule that loaded.
#[derive(Clone)]
pub struct Offer {
    pub revision: Arc<Revision>,
    /// Since when the files have said this.
    pub seen: Timestamp,
    /// When they stopped saying it, or anything else that could run.
    pub withdrawn: Option<Timestamp>,
}

/// A rule that was offered once, and is no longer.
#[derive(Clone)]
pub struct Removal {
    pub file: String,
    /// `None` while a broken file may hold the rule again.
    pub since: Option<Timestamp>,
}

#[derive(Default)]
pub struct RuleSet {
    /// The rules of `offers`.
    pub rules: Vec<Arc<Rule>>,
    /// The names of all rules that are written in the directory or offered.
    pub known: Arc<BTreeSet<String>>,
    pub offers: BTreeMap<Arc<str>, Offer>,
    pub removals: BTreeMap<Arc<str>, Removal>,
    pub faults: Vec<Fault>,
    /// When the files were read; `None` if they cannot be.
    pub read_at: Option<Timestamp>,
    pub generators: Generators,
}

impl RuleSet {
    /// What keeps the files from giving this rule, which was last in `file`.
    pub fn fault_of(&self, rule: &str, file: &str) -> Option<&Fault> {
        if self.offers.get(rule).is_some_and(|offer| offer.withdrawn.is_none()) {
            return None;
        }
        self.faults.iter().find(|fault| fault.holds(rule, file))
    }

    fn has_same_rules(&self, other: &Self) -> bool {
        let is_in_other = |(name, offer): (&Arc<str>, &Offer)| {
            other
                .offers
                .get(name)
                .is_some_and(|twin| twin.revision.is_same(&offer.revision))
        };
        self.known == other.known && self.offers.len() == other.offers.len() && self.offers.iter().all(is_in_other)
    }

    /// What is left to offer when nothing can be read.
    fn all_withdrawn(&self, cause: &str, now: Timestamp) -> Self {
        let mut offers = self.offers.clone();
        for offer in offers.values_mut() {
            offer.withdrawn.get_or_insert(now);
        }
        let mut removals = self.removals.clone();
        for removal in removals.values_mut() {
            removal.since = None;
        }
        Self {
            rules: self.rules.clone(),
            known: self.known.clone(),
            offers,
            removals,
            faults: vec![Fault::of_everything(cause)],
            read_at: None,
            generators: self.generators.clone(),
        }
    }
}

/// Shows an error in the user's files.
pub type Complain = Box<dyn Fn(&Diagnostic) + Send + Sync>;

pub struct Catalog {
    loader: Arc<Loader>,
    current: watch::Sender<Arc<RuleSet>>,
    complain: Complain,
    /// The errors of the last load, so that each is shown once.
    shown: BTreeSet<String>,
    /// Those of the last load that could read the directory.
    doubts: Doubts,
    metrics: Arc<Metrics>,
}

impl Catalog {
    pub fn new(loader: Loader, directory: Directory, complain: Complain, metrics: Arc<Metrics>) -> Self {
        let saved = loader.last_saved(&directory).min(Timestamp::now());
        let mut catalog = Self {
            loader: Arc::new(loader),
            current: watch::Sender::default(),
            complain,
            shown: BTreeSet::new(),
            doubts: Doubts::default(),
            metrics,
        };
        catalog.take(Ok(directory), saved);
        catalog
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<RuleSet>> {
        self.current.subscribe()
    }

    /// Runs until it is dropped.
    pub async fn follow(mut self) {
        let mut paths: Vec<PathBuf> = FOLDERS.iter().map(|folder| self.loader.root.join(folder)).collect();
        paths.push(self.loader.root.join(CHARTS));
        paths.extend(self.loader.values_files.iter().cloned());
        let mut changes = Changes::new(&self.loader.root, paths);
        let mut last_read = None;
        loop {
            let loader = self.loader.clone();
            let before = last_read.take();
            let reload = move || {
                let sources = loader.read();
                if before.as_ref() == Some(&sources) {
                    return (sources, None);
                }
                let loaded = sources.clone().and_then(|sources| loader.compile(sources));
                (sources, Some(loaded))
            };
            let (sources, loaded) = match tokio::task::spawn_blocking(reload).await {
                Ok(reloaded) => reloaded,
                // Going on would leave the old rules running in silence.
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => return,
            };
            last_read = Some(sources);
            if let Some(loaded) = loaded {
                self.take(loaded, Timestamp::now());
            }
            changes.next().await;
        }
    }

    fn take(&mut self, loaded: Result<Directory, Diagnostic>, now: Timestamp) {
        let before = self.current.borrow().clone();
        let loaded = loaded.and_then(|directory| doubts::check_values(&directory, &before).map(|()| directory));
        let after = match &loaded {
            Ok(directory) if !doubts::has_misspelt_setting(directory, &before) => self.offer(directory, &before, now),
            Ok(_) => before.all_withdrawn("a setting names no rule", now),
            Err(_) => before.all_withdrawn("the rules or their values cannot be read; the log says why", now),
        };
        let errors: Vec<&Diagnostic> = match &loaded {
            Ok(directory) => {
                let unfinished = directory.unfinished.iter().flat_map(|file| &file.errors);
                directory.errors().chain(unfinished).chain(&directory.strays).collect()
            }
            Err(error) => vec![error],
        };
        if self.show(&errors) {
            for (name, offer) in &after.offers {
                if offer.withdrawn.is_some() {
                    tracing::warn!(rule = &**name, "the last good version keeps running");
                }
            }
        }
        if !before.has_same_rules(&after) {
            self.metrics.rules_changed(&after.rules);
        }
        self.current.send_replace(Arc::new(after));
    }

    /// True if any of the errors is new.
    fn show(&mut self, errors: &[&Diagnostic]) -> bool {
        let mut has_news = false;
        for error in errors {
            if !self.shown.contains(&error.to_string()) {
                (self.complain)(error);
                has_news = true;
            }
        }
        self.shown = errors.iter().map(ToString::to_string).collect();
        self.metrics.loaded(errors.len(), has_news);
        has_news
    }

    fn offer(&mut self, directory: &Directory, before: &RuleSet, now: Timestamp) -> RuleSet {
        let revisions = Revision::all(directory);
        let doubts = Doubts::find(directory, &revisions, before, &self.doubts);
        let mut offers = BTreeMap::new();
        for revision in revisions {
            let name = revision.rule.name.clone();
            let earlier = before.offers.get(&name);
            if let Some(doubt) = doubts.about(&name) {
                if earlier.is_none() && self.doubts.about(&name) != Some(doubt) {
                    tracing::warn!(rule = &*name, cause = %doubt, "this version cannot run yet");
                }
                continue;
            }
            let seen = match earlier {
                Some(earlier) if earlier.withdrawn.is_none() && earlier.revision.is_same(&revision) => earlier.seen,
                _ => now,
            };
            offers.insert(
                name,
                Offer {
                    revision: Arc::new(revision),
                    seen,
                    withdrawn: None,
                },
            );
        }
        let mut removals = before.removals.clone();
        for (name, earlier) in &before.offers {
            if doubts.about(name).is_some() {
                let withdrawn = earlier.withdrawn.or(Some(now));
                offers.insert(
                    name.clone(),
                    Offer {
                        withdrawn,
                        ..earlier.clone()
                    },
                );
            } else {
                removals.insert(
                    name.clone(),
                    Removal {
                        file: earlier.revision.rule.file().to_owned(),
                        since: None,
                    },
                );
            }
        }
        removals.retain(|name, _| !offers.contains_key(name));
        for (name, removal) in &mut removals {
            let may_be_back = directory.names.contains(&**name)
                || directory.broken.iter().any(|broken| broken.holds(name, &removal.file));
            removal.since = if may_be_back { None } else { removal.since.or(Some(now)) };
        }
        let faults = Fault::all(directory, &doubts);
        self.doubts = doubts;
        let mut known = directory.names.clone();
        known.extend(offers.keys().map(ToString::to_string));
        let rules = offers.values().map(|offer| offer.revision.rule.clone()).collect();
        RuleSet {
            rules,
            known: Arc::new(known),
            offers,
            removals,
            faults,
            read_at: Some(now),
            generators: self.loader.generators.clone(),
        }
    }
}
