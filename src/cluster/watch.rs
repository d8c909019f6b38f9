//! The list-and-watch loop.
//!
//! kube's `watcher` does not tell the version of a list, which read-your-writes needs, cannot start without listing,
//! and keeps to the resource that it was given, so it would miss a kind that is installed or changed later.

use std::{sync::Arc, time::Duration};

use http::Method;
use http_body_util::BodyExt;
use serde_json::{Value as Json, value::RawValue};
use tokio::{sync::watch, time::Instant};

use super::{
    ApiError, Result,
    api::{self, Api, JSON},
    encoded::Encoded,
};
use crate::object::{Kind, json};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A watch that breaks this often with no progress in between is reported.
const QUIET_INTERRUPTIONS: u32 = 5;

#[derive(Debug, Clone, PartialEq)]
pub enum Health {
    Listing,
    Ready,
    /// The kind is not installed, or may not be listed.
    Failed(ApiError),
}

/// Waits a little for a watch that has only just started.
pub async fn until_listed(health: &watch::Sender<Health>, kind: &Kind) -> Result<()> {
    let mut health = health.subscribe();
    tokio::time::timeout(Duration::from_secs(5), health.wait_for(|health| *health != Health::Listing)).await.ok();
    match &*health.borrow() {
        Health::Ready => Ok(()),
        Health::Listing => Err(ApiError::new(0, format!("the watch of {kind} has not listed yet"))),
        Health::Failed(error) => Err(error.clone()),
    }
}

/// What a watch feeds.
pub trait Sink: Send + Sync + 'static {
    /// Whether it keeps the objects. If not, it gets only their metadata, and only from now on.
    const KEEPS_OBJECTS: bool;

    fn begin_list(&self) {}
    fn listed(&self, _object: &Encoded<'_>) {}
    fn end_list(&self, revision: u64);
    fn changed(&self, object: &Encoded<'_>);
    fn deleted(&self, object: &Encoded<'_>);
    fn failed(&self, error: ApiError);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
    pub selector: String,
}

/// Runs until it is dropped. A watch that is silent for `patience` is taken for stalled, and opened again.
pub async fn run<S: Sink>(api: Api, query: Query, sink: Arc<S>, patience: Duration) {
    let (mut version, mut pause, mut is_unsure) = (None, Duration::from_millis(50), false);
    let mut interruptions = 0_u32;
    loop {
        let (started, from) = (Instant::now(), version.clone());
        let ended = list_and_watch(&api, &query, &*sink, &mut version, is_unsure, patience).await;
        // A CRD that is changed or removed ends its watches early.
        is_unsure = started.elapsed() < patience;
        if ended.is_ok() || version != from {
            interruptions = 0;
        }
        match ended {
            Ok(()) => {}
            Err(error) if error.code == 410 || error.message.contains("Too large resource version") => version = None,
            // What was seen so far still holds, and the watch resumes from there.
            Err(error) if version.is_some() && !matches!(error.code, 401 | 403 | 404) => {
                interruptions = interruptions.saturating_add(1);
                if interruptions == QUIET_INTERRUPTIONS {
                    tracing::warn!(kind = %query.kind, %error, "cannot resume a watch, so changes are seen late");
                } else {
                    tracing::debug!(kind = %query.kind, %error, "watch interrupted");
                }
            }
            Err(error) => {
                version = None;
                sink.failed(if error.code == 404 { ApiError::not_installed(&query.kind) } else { error });
            }
        }
        pause =
            if started.elapsed() > LONGEST_PAUSE { Duration::from_millis(50) } else { (pause * 2).min(LONGEST_PAUSE) };
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

async fn list_and_watch<S: Sink>(
    api: &Api,
    query: &Query,
    sink: &S,
    version: &mut Option<String>,
    rediscover: bool,
    patience: Duration,
) -> Result<()> {
    let resource = if rediscover { api.discover(&query.kind).await? } else { api.resource(&query.kind).await? };
    let url = |pairs: &[(&str, &str)]| api::url(&resource, &query.namespace, "", "", pairs);
    let must_list = version.is_none();
    let from = match version.clone() {
        Some(from) => from,
        None if S::KEEPS_OBJECTS => {
            sink.begin_list();
            api.list_each(&query.kind, &query.namespace, &query.selector, |text| {
                Encoded::new(text).map(|object| sink.listed(&object))
            })
            .await?
        }
        None => {
            let list: Json = api.request(Method::GET, &url(&[("limit", "1")]), METADATA_LIST, None).await?;
            json::text(&list["metadata"]["resourceVersion"]).to_owned()
        }
    };
    let seconds = (patience.as_secs() * 3 + fastrand::u64(..=patience.as_secs())).to_string();
    let pairs = [("watch", "true"), ("allowWatchBookmarks", "true"), ("timeoutSeconds", &seconds)];
    let url = url(&[&pairs[..], &[("labelSelector", &query.selector), ("resourceVersion", &from)]].concat());
    let mut body = api.open(Method::GET, &url, if S::KEEPS_OBJECTS { JSON } else { METADATA }, None).await?.into_body();
    if must_list {
        sink.end_list(from.parse().unwrap_or(0));
        *version = Some(from);
    }
    let mut line = Vec::new();
    while let Ok(Some(frame)) = tokio::time::timeout(patience, body.frame()).await {
        let bytes = frame.map_err(|error| ApiError::transport(&error))?.into_data().unwrap_or_default();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(part);
            if line.ends_with(b"\n") {
                *version = Some(deliver(&std::mem::take(&mut line), sink)?);
            }
        }
    }
    Ok(())
}

#[derive(serde::Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

/// Returns the version to resume from.
fn deliver(line: &[u8], sink: &impl Sink) -> Result<String> {
    // Listing again reports an object that cannot be read; resuming would stall on it in silence.
    let unreadable = || ApiError::new(410, "a watch event is not JSON");
    let event: Event<'_> = str::from_utf8(line).ok().and_then(json::parse).ok_or_else(unreadable)?;
    let object = Encoded::new(event.object.get()).ok_or_else(unreadable)?;
    match event.r#type {
        "ADDED" | "MODIFIED" => sink.changed(&object),
        "DELETED" => sink.deleted(&object),
        "BOOKMARK" => {}
        _ => {
            let status: Json = json::parse(event.object.get()).unwrap_or_default();
            let code = status["code"].as_u64().and_then(|code| code.try_into().ok());
            return Err(ApiError::from_status(code.unwrap_or(500), &status));
        }
    }
    Ok(object.metadata.resource_version.into_owned())
}
