//! A revision as it is stored: its files and the parameters that were set. Its form never changes.

mod shelf;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io::{BufReader, Read},
    path::PathBuf,
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::shelf::Shelf;
use super::revision::Revision;
use crate::{
    cluster::ApiError,
    diagnostic::Source,
    directory::{Directory, Loader, Sources},
    hooks::Generators,
    pass::Staging,
    plan::rollout::{Phase, Record},
    rule::{Rule, Setting},
};

const MOST_UNPACKED_BYTES: u64 = 1 << 30;

#[derive(Debug, Clone, PartialEq)]
pub struct Archive {
    pub rule: String,
    pub revision: String,
    files: Vec<Arc<Source>>,
    params: BTreeMap<String, Json>,
}

/// What is compressed.
#[derive(Serialize, Deserialize)]
struct Contents<Text: Ord> {
    rule: Text,
    revision: Text,
    files: BTreeMap<Text, Text>,
    params: BTreeMap<String, Json>,
}

/// Why a stored revision cannot be used. It reads as the end of a sentence about that revision.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is missing")]
    Missing,
    #[error("is damaged")]
    Damaged,
    #[error("does not load: {0}")]
    Unloadable(String),
    #[error("cannot be read: {0}")]
    Api(#[from] ApiError),
}

impl Archive {
    pub fn of(revision: &Revision) -> Self {
        let rule = &revision.rule;
        let settings = revision.settings.iter();
        Self {
            rule: rule.name.to_string(),
            revision: rule.revision.clone(),
            files: revision.sources.clone(),
            params: settings.map(|name| (name.clone(), rule.params[name].clone())).collect(),
        }
    }

    fn pack(&self) -> Vec<u8> {
        let contents = Contents {
            rule: &*self.rule,
            revision: &*self.revision,
            files: self.files.iter().map(|file| (&*file.name, &*file.text)).collect(),
            params: self.params.clone(),
        };
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        serde_json::to_writer(&mut encoder, &contents).ok();
        encoder.finish().unwrap_or_default()
    }

    fn unpack(bytes: &[u8]) -> Result<Self, Error> {
        let text = BufReader::new(GzDecoder::new(bytes).take(MOST_UNPACKED_BYTES));
        let contents: Contents<String> = serde_json::from_reader(text).map_err(|_| Error::Damaged)?;
        let files = contents.files.into_iter();
        Ok(Self {
            rule: contents.rule,
            revision: contents.revision,
            files: files.map(|(name, text)| Source::new(name, text)).collect(),
            params: contents.params,
        })
    }

    /// A directory that has only this rule.
    pub fn open(&self, generators: &Generators) -> Result<Directory, Error> {
        let params = self.params.iter();
        let settings = params.map(|(name, value)| Setting::exact(&self.rule, name, value.clone()));
        let loader = Loader {
            root: PathBuf::new(),
            only: vec![self.rule.clone()],
            settings: settings.collect(),
            values_files: Vec::new(),
            generators: generators.clone(),
        };
        let compiled = loader.compile(Sources::of(self.files.iter().cloned()));
        let mut directory = compiled.map_err(|error| Error::Unloadable(error.to_string()))?;
        directory.rules.retain(|rule| *rule.name == *self.rule);
        let Some(rule) = directory.rules.first_mut().and_then(Arc::get_mut) else {
            let mut broken = directory.broken.iter();
            let own = broken.find(|broken| broken.rule.as_ref() == Some(&self.rule));
            let error = own.and_then(|broken| broken.errors.first());
            return Err(error.map_or(Error::Damaged, |error| Error::Unloadable(error.to_string())));
        };
        // Another release may count other things into a revision's name.
        rule.revision.clone_from(&self.revision);
        Ok(directory)
    }

    pub fn to_revision(&self, generators: &Generators) -> Result<Revision, Error> {
        Revision::all(&self.open(generators)?).pop().ok_or(Error::Damaged)
    }

    /// The rule, for running under the CRDs of `target`.
    pub fn under(&self, target: &Rule, generators: &Generators) -> Result<Arc<Rule>, Error> {
        let rule = self.open(generators)?.rules.pop();
        let mut rule = rule.and_then(Arc::into_inner).ok_or(Error::Damaged)?;
        rule.run_under(target);
        Ok(Arc::new(rule))
    }
}

/// The revisions beside its target that a record needs.
pub fn earlier_revisions(record: &Record) -> Vec<&str> {
    if record.state == Phase::Complete {
        return Vec::new();
    }
    let all = std::iter::once(&record.stable).chain(&record.superseded);
    all.map(String::as_str).collect()
}

/// `earlier` has those of [`earlier_revisions`] that can be used. `None` once the rollout is complete.
pub fn staging(record: &Record, target: &Arc<Rule>, earlier: &BTreeMap<String, Arc<Rule>>) -> Option<Arc<Staging>> {
    if record.state == Phase::Complete {
        return None;
    }
    let superseded = record.superseded.iter();
    Some(Arc::new(Staging {
        number: record.number,
        stable: earlier.get(&record.stable).cloned(),
        target: target.clone(),
        superseded: superseded.map(|id| (id.clone(), earlier.get(id).cloned())).collect(),
        is_undone: record.state == Phase::Undone,
        may_have_leftovers: record.has_given_up_a_revision(),
    }))
}
