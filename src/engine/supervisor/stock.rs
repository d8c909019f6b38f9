//! The archives of the revisions that are in use. One that is at hand here is stored again if its Secret is lost.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    cluster::ApiError,
    engine::{
        archive::{self, Archive, Shelf},
        records::Records,
        revision::Revision,
    },
};

pub struct Stock {
    shelf: Shelf,
    /// By rule and revision.
    held: BTreeMap<(String, String), Held>,
}

struct Held {
    archive: Arc<Archive>,
    /// How the last try to store it ended.
    stored: Option<Result<(), ApiError>>,
}

impl Stock {
    pub fn new(shelf: Shelf) -> Self {
        Self {
            shelf,
            held: BTreeMap::new(),
        }
    }

    pub fn hold(&mut self, revision: &Revision) {
        let key = (revision.rule.name.to_string(), revision.rule.revision.clone());
        self.held.entry(key).or_insert_with(|| Held {
            archive: Arc::new(Archive::of(revision)),
            stored: None,
        });
    }

    /// Makes sure that the cluster has this revision, if it is at hand.
    pub async fn store(&mut self, rule: &str, revision: &str) -> Result<(), ApiError> {
        let Some(held) = self.held.get_mut(&(rule.to_owned(), revision.to_owned())) else {
            return Ok(());
        };
        let stored = self.shelf.store(&held.archive).await;
        if let Err(error) = &stored
            && held.stored.as_ref() != Some(&stored)
        {
            tracing::warn!(rule, revision, %error, "cannot store this revision, so a restart would lose it");
        }
        held.stored = Some(stored.clone());
        stored
    }

    /// Makes the stored revisions of these rules count as [unstored](Self::unstored).
    pub fn doubt(&mut self, is_meant: impl Fn(&str) -> bool) {
        for ((rule, _), held) in &mut self.held {
            held.stored.take_if(|stored| stored.is_ok() && is_meant(rule));
        }
    }

    /// The rules and revisions that are not stored, and for which that is worth a try.
    pub fn unstored(&self) -> Vec<(String, String)> {
        let is_due = |held: &Held| match &held.stored {
            None => true,
            Some(Ok(())) => false,
            Some(Err(error)) => error.code != 403,
        };
        let due = self.held.iter().filter(|(_, held)| is_due(held));
        due.map(|(key, _)| key.clone()).collect()
    }

    pub async fn fetch(&mut self, rule: &str, revision: &str) -> Result<Arc<Archive>, archive::Error> {
        let key = (rule.to_owned(), revision.to_owned());
        if let Some(held) = self.held.get(&key) {
            return Ok(held.archive.clone());
        }
        if revision.is_empty() {
            return Err(archive::Error::Missing);
        }
        let archive = Arc::new(self.shelf.fetch(rule, revision).await?);
        let held = Held {
            archive: archive.clone(),
            stored: Some(Ok(())),
        };
        self.held.insert(key, held);
        Ok(archive)
    }

    /// Lets go of the revisions that are out of use.
    pub fn follow(&mut self, records: &Records) {
        let is_in_use = |rule: &str, revision: &str| records.get(rule).is_some_and(|record| record.is_in_use(revision));
        self.held.retain(|(rule, revision), _| is_in_use(rule, revision));
    }

    /// Deletes the revisions that have dropped out of their rule's history.
    pub async fn discard_old(&self, before: &Records, after: &Records) {
        for (rule, after) in after {
            for entry in before.get(rule).into_iter().flat_map(|before| &before.history) {
                let is_listed = after.history.iter().any(|kept| kept.revision == entry.revision);
                if !is_listed && let Err(error) = self.shelf.discard(rule, &entry.revision).await {
                    tracing::warn!(rule, revision = entry.revision, %error, "cannot delete an old revision");
                }
            }
        }
    }
}
