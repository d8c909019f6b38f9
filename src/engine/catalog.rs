//! Follows the rules directory, and keeps the last good version of each rule.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{EventKind, RecursiveMode, Watcher};
use serde_json::Value as Json;
use tokio::sync::{Notify, watch};

use super::metrics::Metrics;
use crate::{
    diagnostic::Diagnostic,
    directory::{Broken, Directory, Loader, files::FOLDERS},
    rule::Rule,
};

/// A save is several events; this much quiet ends it.
const QUIET: Duration = Duration::from_millis(20);
/// Network file systems send no events.
const RESCAN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RuleSet {
    pub rules: Vec<Arc<Rule>>,
    /// The names of all rules that are written in the directory or still run.
    pub known: Arc<BTreeSet<String>>,
    pub crds: Vec<Json>,
}

/// Shows an error in the user's files.
pub type Complain = Box<dyn Fn(&Diagnostic) + Send + Sync>;

pub struct Catalog {
    loader: Arc<Loader>,
    current: watch::Sender<Arc<RuleSet>>,
    complain: Complain,
    /// So that each error is shown once.
    shown: Vec<Diagnostic>,
    broken_files: BTreeSet<String>,
    /// For each rule that runs in its last good version, the broken file that is taken to hold it.
    kept_for: HashMap<Arc<str>, String>,
    metrics: Arc<Metrics>,
}

impl Catalog {
    pub fn new(loader: Loader, directory: Directory, complain: Complain, metrics: Arc<Metrics>) -> Self {
        let mut catalog = Self {
            loader: Arc::new(loader),
            current: watch::Sender::default(),
            complain,
            shown: Vec::new(),
            broken_files: BTreeSet::new(),
            kept_for: HashMap::new(),
            metrics,
        };
        catalog.take(Ok(directory));
        catalog
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<RuleSet>> {
        self.current.subscribe()
    }

    /// Runs until it is dropped.
    pub async fn follow(mut self) {
        let mut folders: Vec<PathBuf> = FOLDERS.iter().map(|folder| self.loader.root.join(folder)).collect();
        folders.extend(self.loader.values_files.iter().cloned());
        let (mut changes, mut last) = (Changes::new(&self.loader.root, folders), None);
        loop {
            let (loader, before) = (self.loader.clone(), last.take());
            let reload = move || {
                let sources = loader.read();
                let loaded = (before.as_ref() != Some(&sources))
                    .then(|| sources.clone().and_then(|sources| loader.compile(sources)));
                (sources, loaded)
            };
            if let Ok((sources, loaded)) = tokio::task::spawn_blocking(reload).await {
                last = Some(sources);
                loaded.into_iter().for_each(|loaded| self.take(loaded));
            }
            changes.next().await;
        }
    }

    fn take(&mut self, loaded: Result<Directory, Diagnostic>) {
        let errors: Vec<Diagnostic> = match &loaded {
            Ok(directory) => directory.errors().chain(&directory.strays).cloned().collect(),
            Err(error) => vec![error.clone()],
        };
        let is_new = |error: &&Diagnostic| !self.shown.iter().any(|shown| shown.to_string() == error.to_string());
        let news = errors.iter().filter(is_new).inspect(|error| (self.complain)(error)).count();
        self.metrics.loaded(errors.len(), news > 0);
        self.shown = errors;
        let Ok(mut directory) = loaded else { return };
        let before = self.current.borrow().clone();
        let broken_before = std::mem::replace(
            &mut self.broken_files,
            directory.broken.iter().map(|broken| broken.file.clone()).collect(),
        );
        let kept_before = std::mem::take(&mut self.kept_for);
        for old in &before.rules {
            let is_it = |broken: &&Broken| broken.file == old.file() || broken.rule.as_deref() == Some(&old.name);
            // A file that broke just as the rule vanished may be that rule under another name.
            let may_hide_it = |broken: &&Broken| {
                let is_unknown = !before
                    .rules
                    .iter()
                    .any(|rule| broken.rule.as_deref() == Some(&rule.name) || broken.file == rule.file());
                let is_new = !broken_before.contains(&broken.file) || kept_before.get(&old.name) == Some(&broken.file);
                broken.file.starts_with("rules/") && is_unknown && is_new
            };
            let has_loaded = directory.rules.iter().any(|rule| rule.name == old.name);
            if let Some(broken) =
                directory.broken.iter().find(|broken| !has_loaded && (is_it(broken) || may_hide_it(broken)))
            {
                if news > 0 {
                    tracing::warn!(rule = &*old.name, "the last good version keeps running");
                }
                self.kept_for.insert(old.name.clone(), broken.file.clone());
                directory.names.insert(old.name.to_string());
                directory.rules.push(old.clone());
            }
        }
        directory.rules.sort_by(|a, b| a.name.cmp(&b.name));
        let crds = directory.needed_crds().into_iter().cloned().collect();
        let after = RuleSet { rules: directory.rules, known: Arc::new(directory.names), crds };
        let revisions =
            |set: &RuleSet| set.rules.iter().map(|rule| (rule.name.clone(), rule.revision.clone())).collect::<Vec<_>>();
        if revisions(&before) != revisions(&after) || before.known != after.known || before.crds != after.crds {
            self.metrics.rules_changed(&after.rules);
            self.current.send_replace(Arc::new(after));
        }
    }
}

/// Says when files may have changed.
pub struct Changes {
    root: PathBuf,
    paths: Vec<PathBuf>,
    changed: Arc<Notify>,
    watcher: Option<notify::RecommendedWatcher>,
}

impl Changes {
    /// `paths` are folders of `root`, or files anywhere.
    pub fn new(root: &Path, paths: Vec<PathBuf>) -> Self {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                notifier.notify_one();
            }
        });
        let watcher =
            watcher.inspect_err(|error| tracing::warn!(%error, "cannot watch files; looking every {RESCAN:?} instead"));
        let mut changes = Self { root: root.to_owned(), paths, changed, watcher: watcher.ok() };
        changes.watch();
        changes
    }

    /// Watches folders and not files, since editors and the kubelet replace files; and anew after each change, since a
    /// checkout replaces folders.
    fn watch(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let mut folders = BTreeSet::from([self.root.clone()]);
        for entry in self.paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_links(true)).flatten() {
            // A link's target changes where it really is.
            let places = [Some(entry.path().to_owned()), entry.path().canonicalize().ok()];
            let folder = |path: PathBuf| if entry.file_type().is_dir() { path } else { path.with_file_name(".") };
            folders.extend(places.into_iter().flatten().map(folder));
        }
        for folder in folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect::<BTreeSet<_>>() {
            watcher.watch(&folder, RecursiveMode::NonRecursive).ok();
        }
    }

    pub async fn next(&mut self) {
        tokio::time::timeout(RESCAN, self.changed.notified()).await.ok();
        // Bounded, so that a busy file beside the rules cannot hold a reload off.
        for _ in 0..25 {
            if tokio::time::timeout(QUIET, self.changed.notified()).await.is_err() {
                break;
            }
        }
        self.watch();
    }
}
