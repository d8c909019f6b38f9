//! The `charts/` folder. Each chart counts as one file, whose text is the chart [packed](Packed).

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::Path,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use super::files::{CHARTS, Contents, Snapshot, is_hidden, unreadable};
use crate::{
    diagnostic::{Diagnostic, Source},
    helm::{self, Packed},
};

/// What `helm package` puts after a chart's name.
static VERSION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"-v?[0-9]+\.[0-9]+[^/]*\.tgz$").ok());

/// The name by which a rule asks for the chart in this file or folder.
pub fn name_of(file: &str) -> &str {
    let version = VERSION.as_ref().and_then(|version| version.find(file));
    version.map_or(file.trim_end_matches(".tgz"), |version| &file[..version.start()])
}

/// A chart is read only if one of the `rules` could name it, as a repository may keep others there for other tools.
fn read(root: &Path, rules: &[&str]) -> BTreeMap<String, Contents> {
    let mut charts = BTreeMap::new();
    if !rules.iter().any(|rule| rule.contains("chart")) {
        return charts;
    }
    let entries = std::fs::read_dir(root.join(CHARTS)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = match entries {
        Ok(entries) => entries,
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return charts,
        Err(cause) => return [(CHARTS.to_owned(), Err(unreadable(CHARTS, &cause)))].into(),
    };
    for entry in entries {
        let file = entry.file_name().to_string_lossy().into_owned();
        if is_hidden(&entry.path()) || (entry.path().is_file() && !file.ends_with(".tgz")) {
            continue;
        }
        let path = format!("{CHARTS}/{file}");
        let packed = if rules.iter().any(|rule| rule.contains(name_of(&file))) {
            helm::folder::read(&entry.path()).map_err(|cause| unreadable(&path, &cause))
        } else {
            Ok(Packed::Refused("is named by no rule".to_owned()))
        };
        charts.insert(path.clone(), packed.map(|packed| packed.into_source(&path)));
    }
    charts
}

impl Snapshot {
    pub(super) fn with_charts(mut self, root: &Path) -> Self {
        let rules = self.folder("rules").filter_map(|(_, rule)| rule.as_ref().ok());
        let charts = read(root, &Vec::from_iter(rules.map(|rule| rule.text.as_str())));
        self.0.extend(charts);
        self
    }

    /// Looks only among the charts that were read, so no name can leave `charts/`.
    pub fn chart(&self, name: &str) -> Result<Arc<Source>, Diagnostic> {
        let mut found = Vec::new();
        let mut known = Vec::new();
        for (path, contents) in self.folder(CHARTS) {
            let Some((_, file)) = path.split_once('/') else {
                return contents.clone();
            };
            if [file, file.trim_end_matches(".tgz"), name_of(file)].contains(&name) {
                found.push((path.as_str(), contents));
            }
            known.push(name_of(file));
        }
        match found[..] {
            [(_, contents)] => contents.clone(),
            [] => {
                let error = Diagnostic::new(format!("there is no charts/{name}/ and no charts/{name}-VERSION.tgz"));
                Err(if known.is_empty() {
                    error.help("put it there, as with `helm pull --destination charts`")
                } else {
                    error.suggest(name, known)
                })
            }
            _ => {
                let paths = Vec::from_iter(found.iter().map(|(path, _)| *path));
                let error = Diagnostic::new(format!("this could be {}", paths.join(" or ")));
                Err(error.help("keep one of them, or write the name with its version"))
            }
        }
    }
}
