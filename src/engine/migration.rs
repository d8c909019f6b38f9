//! Stores every object of a custom kind in its CRD's stored version, so that older versions can be dropped.
//!
//! **Guarantee.** `storedVersions` is trimmed only after each object has been written, or has gone, under one unchanged
//! CRD. A write names no field of the object, so none changes. Nothing is kept between runs, so one may stop anywhere.
//! Only one page of names is held at a time.
//!
//! **Assumes** that every API server follows a change of the CRD within [`SETTLING`].

#[cfg(test)]
mod tests;

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::crds::{self, Obstacle, Survey};
use crate::{
    cluster::{
        ApiError, Change, Namespaces, Write,
        api::{Api, JSON},
    },
    object::{Key, Kind, Object, crd::Crd, json},
    plan::{decide, versions},
    schema,
};

const MANAGER: &str = "operule-migrate";
const WRITES_AT_ONCE: usize = 8;
/// For an object that keeps changing.
const MOST_TRIES: usize = 5;
/// An API server itself gives the requests under an old CRD this long to end.
const SETTLING: Duration = Duration::from_secs(5);
const DISCOVERY_TRIES: usize = 100;
const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0} is not defined by a CRD, so there is nothing to migrate")]
    NotCustom(Kind),
    #[error("the CRD {0} does not serve the version that it stores")]
    StoredNotServed(String),
    #[error("the stored version lacks what an older one holds: {}", crds::listed(.0))]
    WouldLose(Vec<Obstacle>),
    #[error("the API server does not store {0} yet; try again")]
    NotStoring(Kind),
    #[error("the CRD {0} has changed meanwhile, so `storedVersions` stays as it is; try again")]
    CrdChanged(String),
    #[error("not every object could be written, so `storedVersions` stays as it is")]
    Incomplete,
}

/// Is told of a migration as it goes.
pub trait Progress: Send {
    fn listed(&mut self, _object: &Object) {}
    fn refused(&mut self, _key: &Key, _error: &ApiError) {}
    /// After each page, with the number of objects so far, and of those to come if the API server tells it.
    fn advanced(&mut self, _done: usize, _left: Option<u64>) {}
}

impl Progress for () {}

pub struct Migration<'a> {
    api: &'a Api,
    /// As it was at the start.
    crd: Object,
    /// In the stored version.
    kind: Kind,
}

impl<'a> Migration<'a> {
    /// `kind` is any served version. Writes nothing.
    pub async fn of(api: &'a Api, kind: &Kind) -> Result<Self, Error> {
        let not_custom = || Error::NotCustom(kind.clone());
        let name = format!("{}.{}", api.resource(kind).await?.plural, kind.group());
        let key = crds::kind().key("", name.trim_end_matches('.'));
        let crd = api.get(&crds::kind(), &key).await?.ok_or_else(not_custom)?;
        let stored = Crd::new(&crd).stored_version().ok_or_else(not_custom)?.kind();
        if !crds::kinds(&crd).any(|served| served == stored) {
            return Err(Error::StoredNotServed(name));
        }
        Ok(Self { api, crd, kind: stored })
    }

    /// The kind, in the stored version.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn crd(&self) -> Crd<'_> {
        Crd::new(&self.crd)
    }

    /// The other versions that objects may still be stored in.
    pub fn old_versions(&self) -> Vec<&str> {
        let mut versions = self.crd().stored_versions();
        versions.retain(|version| *version != self.kind.version());
        versions
    }

    /// Lists the objects as [`run`](Self::run) does, and writes nothing. Returns their number.
    pub async fn dry_run(&self, progress: &mut impl Progress) -> Result<usize, Error> {
        self.check_nothing_is_lost().await?;
        self.visit(progress, |_| None).await
    }

    /// Returns the number of objects.
    pub async fn run(&self, progress: &mut impl Progress) -> Result<usize, Error> {
        if self.old_versions().is_empty() {
            return self.visit(progress, |object| self.move_managers(object)).await;
        }
        self.check_nothing_is_lost().await?;
        self.wait_until_storing().await?;
        let count = self.visit(progress, |object| Some(self.rewrite(object))).await?;
        self.trim().await?;
        Ok(count)
    }

    /// Without a webhook, a write prunes the fields that only the old version's schema has.
    async fn check_nothing_is_lost(&self) -> Result<(), Error> {
        let crd = self.crd();
        let Some(stored) = crd.stored_version().filter(|_| !crd.has_webhook()) else {
            return Ok(());
        };
        let old_versions = self.old_versions();
        let old = crd.versions().filter(|version| old_versions.contains(&version.name()));
        let breakages = old.flat_map(|old| schema::changes_between(old, stored)).collect();
        let obstacles = Survey::of(breakages).run(self.api, &self.crd).await?;
        if obstacles.is_empty() {
            Ok(())
        } else {
            Err(Error::WouldLose(obstacles))
        }
    }

    /// A server that has yet to follow the CRD would store each object in the old version again.
    async fn wait_until_storing(&self) -> Result<(), Error> {
        tokio::time::sleep(time_to_settle(&self.crd, Timestamp::now())).await;
        let wanted = storage_hash(&self.kind);
        for _ in 0..DISCOVERY_TRIES {
            let list = self.api.get_json(&format!("/apis/{}", self.kind.api_version)).await?;
            let mut resources = json::items(&list["resources"]).iter();
            let resource = resources.find(|resource| resource["name"] == self.crd().plural());
            // A server may be set up to tell no hash.
            if resource.is_some_and(|it| it["storageVersionHash"].as_str().is_none_or(|hash| hash == wanted)) {
                return Ok(());
            }
            tokio::time::sleep(DISCOVERY_PAUSE).await;
        }
        Err(Error::NotStoring(self.kind.clone()))
    }

    /// Sends each object the patch that `patch_for` gives it.
    async fn visit(
        &self,
        progress: &mut impl Progress,
        patch_for: impl Fn(&Object) -> Option<Json> + Sync,
    ) -> Result<usize, Error> {
        let mut token = String::new();
        let mut done = 0;
        let mut is_complete = true;
        loop {
            let mut patches = Vec::new();
            let look = |text: &str| {
                let object = Object::new(json::parse(text)?);
                progress.listed(&object);
                patches.extend(patch_for(&object).map(|patch| (object.key(), patch)));
                done += 1;
                Some(())
            };
            let page = match self
                .api
                .list_page(JSON, &self.kind, &Namespaces::All, "", &token, look)
                .await
            {
                Ok(page) => page,
                // The rest of a newer list will do, since whatever was written meanwhile is in the stored version.
                Err(ApiError { resume: Some(next), .. }) if *next != *token => {
                    token = next.into();
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let writes = patches.into_iter().map(|(key, patch)| self.send(key, patch));
            let mut refusals = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
            while let Some(outcome) = refusals.next().await {
                let Err((key, error)) = outcome else { continue };
                // These would be the same for every object.
                if matches!(error.code, 0 | 401) || error.is_not_installed() {
                    return Err(error.into());
                }
                progress.refused(&key, &error);
                is_complete = false;
            }
            progress.advanced(done, page["remainingItemCount"].as_u64());
            token = json::text(&page["continue"]).to_owned();
            if token.is_empty() {
                return if is_complete { Ok(done) } else { Err(Error::Incomplete) };
            }
        }
    }

    /// The API server stores an object anew even for an empty patch, if its stored form would differ.
    fn rewrite(&self, object: &Object) -> Json {
        self.move_managers(object).unwrap_or_else(|| json!({}))
    }

    fn move_managers(&self, object: &Object) -> Option<Json> {
        let crd = self.crd();
        // Behind a webhook another version's fields may differ, so its entries stay while the server can read them.
        let is_old = |api_version: &str| {
            !crd.has_webhook() || crd.version_of(&Kind::new(api_version, &self.kind.kind)).is_none()
        };
        let mut patch = versions::move_managers(object, is_old)?;
        json::merge_patch(&mut patch, &decide::guard(object));
        Some(patch)
    }

    async fn send(&self, key: Key, mut patch: Json) -> Result<(), (Key, ApiError)> {
        let mut tries = 0;
        loop {
            tries += 1;
            let write = Write {
                kind: &self.kind,
                key: &key,
                change: Change::Merge(patch),
                manager: MANAGER,
                dry_run: false,
            };
            match self.api.write(&write).await {
                Ok(_) => return Ok(()),
                Err(error) if error.is_gone() => return Ok(()),
                Err(error) if error.is_stale() && tries < MOST_TRIES => {}
                Err(error) => return Err((key, error)),
            }
            patch = match self.api.get(&self.kind, &key).await {
                Ok(Some(current)) => self.rewrite(&current),
                Ok(None) => return Ok(()),
                Err(error) => return Err((key, error)),
            };
        }
    }

    async fn trim(&self) -> Result<(), Error> {
        let changed = || Error::CrdChanged(self.crd.name().to_owned());
        let key = self.crd.key();
        let current = self.api.get(&crds::kind(), &key).await?.ok_or_else(changed)?;
        if current.uid() != self.crd.uid() || current.generation() != self.crd.generation() {
            return Err(changed());
        }
        let mut patch = decide::guard(&current);
        patch["status"] = json!({"storedVersions": [self.kind.version()]});
        let write = Write {
            kind: &crds::kind(),
            key: &key,
            change: Change::MergeStatus(patch),
            manager: MANAGER,
            dry_run: false,
        };
        match self.api.write(&write).await {
            Ok(_) => Ok(()),
            Err(error) if error.is_stale() => Err(changed()),
            Err(error) => Err(error.into()),
        }
    }
}

/// What is left of [`SETTLING`] since the CRD was last written; all of it if that is not known.
fn time_to_settle(crd: &Object, now: Timestamp) -> Duration {
    let entries = crd.managed_fields().iter();
    let times = entries.filter_map(|entry| json::text(&entry["time"]).parse::<Timestamp>().ok());
    let age = times.max().map(|last| now.duration_since(last));
    SETTLING.saturating_sub(age.and_then(|age| age.try_into().ok()).unwrap_or_default())
}

/// How discovery names the version that a kind is stored in.
fn storage_hash(kind: &Kind) -> String {
    let hash = digest(&SHA256, format!("{}/{}", kind.api_version, kind.kind).as_bytes());
    BASE64_STANDARD.encode(&hash.as_ref()[..8])
}
