//! Finds the objects that a change of their CRD would harm.

use std::fmt;

use serde_json::Value as Json;

use crate::{
    cluster::{ApiError, Namespaces, Result, api::Api},
    diagnostic::Diagnostic,
    directory::Origin,
    object::{Key, Object, crd::Crd, json},
    schema::{self, Breakage, BreakageKind},
};

/// More objects than this are only counted.
const MOST_NAMED: usize = 5;

/// A breaking change, with the objects that stand in its way.
#[derive(Debug, Clone)]
pub struct Obstacle {
    breakage: Breakage,
    /// The same, with its line and its remedy.
    finding: Diagnostic,
    named: Vec<Key>,
    count: usize,
}

/// An obstacle stays the same while objects come and go, so that it is reported once.
impl PartialEq for Obstacle {
    fn eq(&self, other: &Self) -> bool {
        self.breakage == other.breakage
    }
}

impl Eq for Obstacle {}

impl Obstacle {
    fn new(breakage: Breakage) -> Self {
        Self {
            finding: Diagnostic::new(breakage.to_string()).help(breakage.remedy()),
            breakage,
            named: Vec::new(),
            count: 0,
        }
    }

    pub(super) fn place_in(&mut self, origin: &Origin) {
        self.finding = origin.explain(&self.breakage);
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut objects = self.named.iter().map(Key::to_string).collect::<Vec<_>>().join(", ");
        if self.count > self.named.len() {
            objects += &format!(" and {} more", self.count - self.named.len());
        }
        let because = match self.breakage.kind {
            BreakageKind::Unserved => format!("it is in `storedVersions`, and may hold {objects}"),
            BreakageKind::Identity { .. } => format!("the kind has objects: {objects}"),
            _ => format!("that would lose data of {objects}"),
        };
        let mut finding = self.finding.clone();
        finding.message += &format!(", but {because}");
        finding.fmt(f)
    }
}

/// Counts the objects that each of some breaking changes would harm.
pub struct Survey(Vec<Obstacle>);

impl Survey {
    /// Of the changes from the CRD in the cluster to `wanted`. No object is stored in a version that has left
    /// `storedVersions`, so that one may go.
    pub fn of_update(live: &Json, wanted: &Json) -> Self {
        let stored = Crd::new(live).stored_versions();
        let mut breakages = schema::breaking_changes(live, wanted);
        breakages.retain(|it| it.kind != BreakageKind::Unserved || stored.contains(&it.version.version()));
        Self::of(breakages)
    }

    pub fn of(breakages: Vec<Breakage>) -> Self {
        let harmful = breakages.into_iter().filter(Breakage::can_lose_data);
        Self(harmful.map(Obstacle::new).collect())
    }

    /// Looks at every object of the cluster, one at a time. Fails unless it has seen them all.
    pub async fn run(mut self, api: &Api, live: &Json) -> Result<Vec<Obstacle>> {
        let mut versions: Vec<_> = self.0.iter().map(|it| it.breakage.version.clone()).collect();
        versions.sort();
        versions.dedup();
        for version in versions {
            // A stored version need not be served. Its objects are then read as they are through another.
            let served: Vec<_> = Crd::new(live).served_versions().map(|it| it.kind()).collect();
            let listed = if served.contains(&version) {
                &version
            } else {
                served.first().ok_or_else(|| ApiError::not_installed(&version))?
            };
            let look = |text: &str| {
                let object = Object::new(json::parse(text)?);
                for obstacle in self.0.iter_mut().filter(|it| it.breakage.version == version) {
                    note(obstacle, &object);
                }
                Some(())
            };
            api.list_each(listed, &Namespaces::All, "", look).await?;
        }
        Ok(self.finish())
    }

    /// The same, where the objects of the kind are at hand.
    pub fn among(mut self, objects: &[Object]) -> Vec<Obstacle> {
        for obstacle in &mut self.0 {
            for object in objects {
                note(obstacle, object);
            }
        }
        self.finish()
    }

    fn finish(mut self) -> Vec<Obstacle> {
        self.0.retain(|obstacle| obstacle.count > 0);
        self.0
    }
}

fn note(obstacle: &mut Obstacle, object: &Object) {
    if obstacle.breakage.loses_data_of(object) {
        obstacle.count += 1;
        if obstacle.named.len() < MOST_NAMED {
            obstacle.named.push(object.key());
        }
    }
}
