//! Keeps archives in Secrets, since a parameter may be one.
//!
//! An archive that is too large for one Secret goes on in further ones. The first says how many there are and is written
//! last, so it is there only if the others are.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{Archive, Error};
use crate::{
    cluster::{ApiError, Change, Write, api::Api},
    object::{
        Key, Kind, Object, json,
        marks::{MANAGER, REVISION},
    },
    plan::{
        deletion::{self, Case, Sheltered},
        desire::identity,
    },
};

/// Well within a Secret's 1 MiB.
const PART_BYTES: usize = 700 << 10;
const DATA: &str = "revision";
const PARTS: &str = "operule.dev/parts";

#[derive(Clone)]
pub struct Shelf {
    api: Api,
    /// The ConfigMap of the records that list these revisions.
    records: Key,
}

fn kind() -> Kind {
    Kind::new("v1", "Secret")
}

fn count_parts(first: &Object) -> usize {
    first
        .annotation(PARTS)
        .and_then(|count| count.parse().ok())
        .unwrap_or(1)
}

impl Shelf {
    pub fn new(api: Api, records: Key) -> Self {
        Self { api, records }
    }

    fn key(&self, rule: &str, revision: &str, part: usize) -> Key {
        let mut name = format!("{}-{rule}-{revision}", self.records.name);
        if part > 0 {
            name += &format!("-{part}");
        }
        kind().key(&self.records.namespace, &name)
    }

    pub async fn fetch(&self, rule: &str, revision: &str) -> Result<Archive, Error> {
        let mut bytes = Vec::new();
        let mut parts = 1;
        let mut part = 0;
        while part < parts {
            let secret = self.api.get(&kind(), &self.key(rule, revision, part)).await?;
            let secret = secret.ok_or(Error::Missing)?;
            if part == 0 {
                parts = count_parts(&secret);
            }
            let decoded = STANDARD.decode_vec(json::text(&secret["data"][DATA]), &mut bytes);
            decoded.map_err(|_| Error::Damaged)?;
            part += 1;
        }
        let archive = Archive::unpack(&bytes)?;
        if archive.rule != rule || archive.revision != revision {
            return Err(Error::Damaged);
        }
        Ok(archive)
    }

    /// Writes nothing if a whole copy is there already.
    pub async fn store(&self, archive: &Archive) -> Result<(), ApiError> {
        match self.fetch(&archive.rule, &archive.revision).await {
            Ok(_) => return Ok(()),
            Err(Error::Api(error)) => return Err(error),
            Err(_) => {}
        }
        let bytes = archive.pack();
        let parts = bytes.chunks(PART_BYTES);
        let count = parts.len();
        for (part, bytes) in parts.enumerate().rev() {
            let key = self.key(&archive.rule, &archive.revision, part);
            let stored = self.put(&key, bytes, count).await;
            stored.map_err(|error| ApiError::new(error.code, error.without_data()))?;
        }
        Ok(())
    }

    async fn put(&self, key: &Key, bytes: &[u8], parts: usize) -> Result<(), ApiError> {
        let mut body = identity(&kind(), key);
        let contents = json!({
            "metadata": {"labels": {REVISION: "1"}, "annotations": {PARTS: parts.to_string()}},
            "type": REVISION,
            "data": {DATA: STANDARD.encode(bytes)},
        });
        json::merge_patch(&mut body, &contents);
        // A Secret's type cannot change, so this replaces no Secret of anyone else's.
        match self.write(key, Change::Post(body.clone())).await {
            Err(error) if error.code == 409 => self.write(key, Change::Replace(body)).await,
            written => written,
        }
    }

    pub async fn discard(&self, rule: &str, revision: &str) -> Result<(), ApiError> {
        let Some(first) = self.api.get(&kind(), &self.key(rule, revision, 0)).await? else {
            return Ok(());
        };
        for part in 0..count_parts(&first) {
            let key = self.key(rule, revision, part);
            let Some(secret) = self.api.get(&kind(), &key).await? else {
                break;
            };
            if let Ok(deletion) = deletion::decide(&secret, Case::OldRevision, &Sheltered::default()) {
                self.write(&key, Change::Delete(deletion)).await?;
            }
        }
        Ok(())
    }

    async fn write(&self, key: &Key, change: Change) -> Result<(), ApiError> {
        let write = Write {
            kind: &kind(),
            key,
            change,
            manager: MANAGER,
            dry_run: false,
        };
        self.api.write(&write).await.map(drop)
    }
}
