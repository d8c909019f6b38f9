//! What a chart's text shows of how it behaves, without a render.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

use super::archive::Files;

#[expect(clippy::unwrap_used, reason = "the patterns are fixed, and tested")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static API_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"([a-z0-9][a-z0-9.-]*)/v[0-9]"));
static WHOLE_API_LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.Capabilities\.APIVersions[ |)}]"));
static QUIRKS: LazyLock<[(Quirk, Regex); 4]> = LazyLock::new(|| {
    [
        (Quirk::Lookup, pattern(r#"[ ({]lookup +["$.(]"#)),
        (
            Quirk::UnrunHook,
            pattern(r#"helm\.sh/hook["']? *:.*(pre|post)-(delete|rollback)"#),
        ),
        (Quirk::History, pattern(r"\.Release\.(IsInstall|IsUpgrade|Revision)")),
        (
            Quirk::Clock,
            pattern(r"(\{\{-?|\(|:=) *now[ |)}]|\{\{[^/}][^}]* now *[|)}]"),
        ),
    ]
});

/// Something that a chart can do under `helm install`, and that works differently here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quirk {
    Lookup,
    Crds,
    UnrunHook,
    History,
    Clock,
}

/// What a text can learn of the cluster.
#[derive(Default)]
pub struct Curiosity {
    pub reads_capabilities: bool,
    pub reads_all_apis: bool,
    /// The API groups that it names.
    pub groups: BTreeSet<String>,
}

impl Curiosity {
    pub fn add(&mut self, text: &str) {
        self.reads_capabilities |= text.contains("Capabilities");
        self.reads_all_apis |= WHOLE_API_LIST.is_match(text);
        let groups = API_VERSION.captures_iter(text).filter_map(|found| found.get(1));
        self.groups.extend(groups.map(|group| group.as_str().to_owned()));
    }
}

#[derive(Default)]
pub struct Traits {
    pub(super) curiosity: Curiosity,
    /// Each with the first file that shows it.
    pub quirks: BTreeMap<Quirk, String>,
}

impl Traits {
    pub(super) fn of(files: &Files) -> Self {
        let mut traits = Self::default();
        for (path, contents) in files {
            let is_in = |folder: &str| Path::new(path).iter().any(|step| step == folder);
            if is_in("crds") && !is_in("templates") && !path.ends_with(".md") {
                traits.note(Quirk::Crds, path);
            } else if !path.ends_with(".md") && !path.ends_with("NOTES.txt") {
                traits.read(path, &String::from_utf8_lossy(contents), is_in("templates"));
            }
        }
        traits
    }

    fn read(&mut self, path: &str, text: &str, is_template: bool) {
        self.curiosity.add(text);
        for (quirk, pattern) in &*QUIRKS {
            if is_template && pattern.is_match(text) {
                self.note(*quirk, path);
            }
        }
    }

    fn note(&mut self, quirk: Quirk, path: &str) {
        self.quirks.entry(quirk).or_insert_with(|| path.to_owned());
    }
}
