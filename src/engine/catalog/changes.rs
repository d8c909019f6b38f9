//! Says when files may have changed.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;
use walkdir::WalkDir;

/// A save is several events; this much quiet ends it.
const QUIET: Duration = Duration::from_millis(20);
/// So that a busy file beside the rules cannot hold a reload off.
const MOST_WAITS_FOR_QUIET: usize = 25;
/// Network file systems send no events.
const RESCAN: Duration = Duration::from_secs(10);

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
            let is_only_read = event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_)));
            if !is_only_read {
                notifier.notify_one();
            }
        });
        if let Err(error) = &watcher {
            tracing::warn!(%error, "cannot watch files; looking every {RESCAN:?} instead");
        }
        let mut changes = Self {
            root: root.to_owned(),
            paths,
            changed,
            watcher: watcher.ok(),
        };
        changes.watch();
        changes
    }

    /// Watches folders and not files, since editors and the kubelet replace files; and anew after each change, since a
    /// checkout replaces folders.
    fn watch(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let mut folders = BTreeSet::new();
        folders.extend(self.root.canonicalize());
        for entry in self
            .paths
            .iter()
            .flat_map(|path| WalkDir::new(path).follow_links(true))
            .flatten()
        {
            let path = entry.path();
            if entry.file_type().is_dir() {
                folders.extend(path.canonicalize());
                continue;
            }
            folders.extend(path.with_file_name(".").canonicalize());
            // A link's target changes where it really is.
            if let Ok(target) = path.canonicalize() {
                folders.extend(target.parent().map(Path::to_owned));
            }
        }
        for folder in folders {
            watcher.watch(&folder, RecursiveMode::NonRecursive).ok();
        }
    }

    pub async fn next(&mut self) {
        tokio::time::timeout(RESCAN, self.changed.notified()).await.ok();
        for _ in 0..MOST_WAITS_FOR_QUIET {
            if tokio::time::timeout(QUIET, self.changed.notified()).await.is_err() {
                break;
            }
        }
        self.watch();
    }
}
