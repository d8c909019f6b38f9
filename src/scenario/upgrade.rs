//! Changing the CRDs under a scenario, for the step `useRules`.

use serde_json::{Value as Json, json};

use crate::{
    cluster::{ApiError, memory::InMemory},
    directory::Directory,
    engine::crds::{self, Survey},
    object::{Object, crd::Crd},
};

/// Why a directory's CRDs are not in place.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `run --install-crds` would refuse it too.
    #[error("cannot install the CRD {name}: {error}")]
    Refused { name: String, error: crds::Error },
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Migration(#[from] crate::engine::migration::Error),
    #[error(transparent)]
    Sandbox(#[from] crate::sandbox::Error),
}

impl Error {
    pub(super) fn refused(error: crds::Error, crd: &Json, directory: &Directory) -> Self {
        Self::Refused {
            name: Crd::new(crd).name().to_owned(),
            error: error.placed(crd, &directory.crd_files()),
        }
    }
}

/// The same cluster with the CRDs of `next`. An older version counts as migrated, as it would be on a control plane.
pub(super) fn in_memory(memory: &InMemory, next: &Directory) -> Result<InMemory, Error> {
    for wanted in next.needed_crds() {
        let name = Crd::new(wanted).name();
        let Some(live) = memory.crds().iter().find(|crd| Crd::new(crd).name() == name) else {
            continue;
        };
        let mut objects: Vec<Object> = memory.state().objects.values().cloned().collect();
        objects.retain(|object| Crd::new(live).defines(&object.kind()));
        let stored = Crd::new(live).stored_version().map(|version| version.name());
        let mut live = live.clone();
        live["status"] = json!({"storedVersions": [stored]});
        let obstacles = Survey::of_update(&live, wanted).among(&objects);
        if !obstacles.is_empty() {
            return Err(Error::refused(crds::Error::Breaking(obstacles), wanted, next));
        }
    }
    Ok(memory.moved_under(next.known_crds()))
}
