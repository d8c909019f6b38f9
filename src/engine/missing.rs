//! Creates fixed objects that kubectl could not apply with the rest, since their CRD or namespace comes later.
//!
//! An object that exists is never changed or deleted.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde_json::Value as Json;

use crate::{
    backoff::Backoff,
    cluster::{
        ApiError, Change, Write,
        api::{Api, only_creating},
    },
    diagnostic::Source,
    object::{Object, marks::MANAGER},
    yaml::{self, Document},
};

const ROUNDS: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(30),
};

/// Never ends. The file is read anew in each round, and a lasting problem is logged once.
pub async fn keep_creating(api: &Api, file: &Path) {
    let mut reported = BTreeMap::new();
    let mut round = 0_u32;
    loop {
        let problems = create_all(api, file).await;
        for (object, cause) in &problems {
            if reported.get(object) != Some(cause) {
                tracing::warn!(object, cause, "cannot create a fixed object yet");
            }
        }
        reported = problems;
        tokio::time::sleep(ROUNDS.pause(round)).await;
        round = round.saturating_add(1);
    }
}

/// The problems, by what each is about.
async fn create_all(api: &Api, file: &Path) -> BTreeMap<String, String> {
    let objects = match read(file).await {
        Ok(objects) => objects,
        Err(cause) => return [(file.display().to_string(), cause)].into(),
    };
    let mut problems = BTreeMap::new();
    for object in objects.into_iter().map(Object::new) {
        if let Err(error) = create(api, &object).await {
            let cause = if object.kind().is_secret() {
                error.without_data()
            } else {
                error.to_string()
            };
            problems.insert(object.key().to_string(), cause);
        }
    }
    problems
}

async fn read(file: &Path) -> Result<Vec<Json>, String> {
    let text = tokio::fs::read_to_string(file)
        .await
        .map_err(|error| error.to_string())?;
    let source = Source::new(file.display().to_string(), text);
    let documents = yaml::documents(&source).map_err(|error| error.to_string())?;
    let objects = documents.into_iter().flat_map(Document::items);
    Ok(objects.map(|object| object.value).collect())
}

async fn create(api: &Api, object: &Object) -> Result<(), ApiError> {
    let kind = object.kind();
    let key = object.key();
    if api.get(&kind, &key).await?.is_some() {
        return Ok(());
    }
    // Unlike a POST, an apply can be allowed for one name alone.
    api.write(&Write {
        kind: &kind,
        key: &key,
        change: Change::Apply(only_creating(object)),
        manager: MANAGER,
        dry_run: false,
    })
    .await?;
    tracing::info!(object = %key, "fixed object created");
    Ok(())
}
