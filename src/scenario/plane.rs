//! The control plane of `operule test --sandbox`, and its CRDs.

use std::time::{Duration, Instant};

use serde_json::Value as Json;

use super::upgrade::Error;
use crate::{
    cluster::{ApiError, api::Api},
    directory::Directory,
    engine::{
        crds::{self, Installation},
        migration::Migration,
        stand_ins,
    },
    object::{Kind, crd::Crd},
    sandbox::{self, Sandbox},
};

/// Only those that delete. The others would write the status that a scenario sets itself.
const CONTROLLERS: &[&str] = &["garbagecollector", "namespace", "pvc-protection", "pv-protection"];
const CRD_DEADLINE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);
/// An API server takes up a changed schema a moment after it has stored it, and gives no sign of that.
const SCHEMA_LAG: Duration = Duration::from_millis(500);

pub struct ControlPlane {
    sandbox: Sandbox,
    pub(super) api: Api,
}

impl ControlPlane {
    /// With the CRDs of these directories.
    pub async fn start(directories: &[&Directory]) -> Result<Self, Error> {
        let sandbox = Sandbox::start(sandbox::Options::default()).await?;
        let api = Api::new(sandbox.client().await?);
        let plane = Self { sandbox, api };
        plane.install(directories).await?;
        Ok(plane)
    }

    /// Changes the CRDs to those of `next`, or none of them.
    pub(super) async fn upgrade(&self, next: &Directory) -> Result<(), Error> {
        let mut has_changed = false;
        for crd in next.needed_crds() {
            self.migrate_ahead_of(crd).await?;
            let tried = Installation::tried(&self.api, crd).await;
            let installation = tried.map_err(|error| Error::refused(error, crd, next))?;
            has_changed |= installation.written().is_some();
        }
        if has_changed || !next.foreign_crds().is_empty() {
            self.install(&[next]).await?;
            tokio::time::sleep(SCHEMA_LAG).await;
        }
        Ok(())
    }

    async fn install(&self, directories: &[&Directory]) -> Result<(), Error> {
        let mut done: Vec<Json> = Vec::new();
        for directory in directories {
            let mut wanted: Vec<Json> = directory.needed_crds().into_iter().cloned().collect();
            for crd in directory.foreign_crds() {
                wanted.extend(stand_ins::installable(&self.api, crd).await);
            }
            for crd in wanted {
                if !done.contains(&crd) {
                    let installed = crds::install(&self.api, &crd).await;
                    installed.map_err(|error| Error::refused(error, &crd, directory))?;
                    done.push(crd);
                }
            }
        }
        let kinds: Vec<Kind> = done.iter().flat_map(crds::kinds).collect();
        for kind in &kinds {
            self.wait_until_served(kind).await?;
        }
        // Afresh, since a running garbage collector looks for new kinds and versions only every 30 seconds.
        Ok(self.sandbox.start_controllers(CONTROLLERS).await?)
    }

    /// Does what `operule migrate` does, if `wanted` drops a version that is older than the stored one.
    async fn migrate_ahead_of(&self, wanted: &Json) -> Result<(), Error> {
        let key = crds::kind().key("", Crd::new(wanted).name());
        let Some(live) = self.api.get(&crds::kind(), &key).await? else {
            return Ok(());
        };
        let Some(stored) = Crd::new(&live).stored_version().map(|version| version.kind()) else {
            return Ok(());
        };
        let is_dropped = |kind: Kind| kind != stored && !crds::kinds(wanted).any(|kept| kept == kind);
        if crds::kinds(&live).any(is_dropped) {
            Migration::of(&self.api, &stored).await?.run(&mut ()).await?;
        }
        Ok(())
    }

    async fn wait_until_served(&self, kind: &Kind) -> Result<(), ApiError> {
        let started = Instant::now();
        while let Err(error) = self.api.discover(kind).await {
            if started.elapsed() > CRD_DEADLINE {
                return Err(error);
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}
