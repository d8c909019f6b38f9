//! An older revision of a rule, running under the CRDs of a newer one.

use super::Rule;
use crate::{object::Kind, schema::Rewind};

/// How one kind's objects must be changed for the older revision to see them as it used to.
pub struct Lens {
    /// The version that it was written for.
    pub api_version: String,
    pub rewind: Option<Rewind>,
}

impl Rule {
    /// Makes it read its parents in the version of `newer`, and see past what the schemas of that have changed.
    pub fn run_under(&mut self, newer: &Rule) {
        let parent = &newer.parent;
        let written_for = std::mem::replace(&mut self.parent, parent.clone());
        if let Some(schema) = self.schemas.get(&written_for) {
            self.schemas.insert(parent.clone(), schema.clone());
        }
        if let Some(history) = self.histories.get(&written_for) {
            self.histories.insert(parent.clone(), history.clone());
        }
        let kinds: Vec<Kind> = self.kinds().cloned().collect();
        for kind in kinds {
            let version = if kind == *parent { &written_for } else { &kind };
            let rewind = self.rewind(&kind, newer);
            if rewind.is_some() || *version != kind {
                let api_version = version.api_version.clone();
                self.lenses.insert(kind, Lens { api_version, rewind });
            }
        }
    }

    fn rewind(&self, kind: &Kind, newer: &Rule) -> Option<Rewind> {
        let own = self.schemas.get(kind)?;
        let (newer_kind, schema) = newer.schemas.iter().find(|(it, _)| it.is(kind.group(), &kind.kind))?;
        let older = self.histories.get(kind).map_or(own, |history| &history.current);
        (own != schema).then(|| Rewind {
            older: older.clone(),
            newer: schema.clone(),
            newer_history: newer.histories.get(newer_kind).cloned(),
        })
    }
}
