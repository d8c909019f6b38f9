//! The rule files that rename fields. Other rules that read such a kind depend on them.

use std::sync::Arc;

use super::{files::Snapshot, parent_of};
use crate::{
    diagnostic::Source,
    object::Kind,
    rule::{self, Rule},
    schema::History,
    yaml::Document,
};

const MARKER: &str = "renamedFrom";

#[derive(Default)]
pub struct Renames {
    pub(super) histories: Vec<(Kind, Arc<History>)>,
    /// The file of each of `histories`.
    files: Vec<Arc<Source>>,
    /// The files that have the marker and do not load, each with its kind if that can be read.
    unread: Vec<(Arc<Source>, Option<Kind>)>,
}

impl Renames {
    /// `documents` are all the rules of `snapshot` that could be read as YAML.
    pub(super) fn find(documents: &[Document], snapshot: &Snapshot) -> Self {
        let mut renames = Self::default();
        for document in documents {
            let source = document.source.clone();
            if let Some(history) = rule::history_of(document) {
                renames.histories.push(history);
                renames.files.push(source);
            } else if document.value["parent"].to_string().contains(MARKER) {
                renames.unread.push((source, Some(parent_of(document))));
            }
        }
        for source in snapshot.folder("rules").filter_map(|(_, source)| source.as_ref().ok()) {
            let is_read = documents.iter().any(|document| document.source.name == source.name);
            if !is_read && source.text.contains(MARKER) {
                renames.unread.push((source.clone(), None));
            }
        }
        renames
    }

    /// The files whose renames `rule` sees.
    pub fn files_for<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Arc<Source>> {
        let is_seen = |defined: &Kind| rule.kinds().any(|kind| kind.is(defined.group(), &defined.kind));
        let all = self.histories.iter().zip(&self.files);
        all.filter(move |((kind, _), _)| is_seen(kind)).map(|(_, file)| file)
    }

    /// A broken file that may rename a field which `rule` reads. Without it, that field would seem not to be set.
    pub fn unread_file_for(&self, rule: &Rule) -> Option<&str> {
        let may_define = |(file, defined): &&(Arc<Source>, Option<Kind>)| {
            rule.kinds().any(|kind| match defined {
                Some(defined) => kind.is(defined.group(), &defined.kind),
                None => !kind.group().is_empty() && file.text.contains(kind.group()) && file.text.contains(&kind.kind),
            })
        };
        self.unread.iter().find(may_define).map(|(file, _)| &*file.name)
    }
}
