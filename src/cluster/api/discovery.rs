//! What the API server says of each kind.
//!
//! Only a kind's own group and version are asked about, so that cost does not follow the number of CRDs, and an
//! aggregated API that is down affects only its own kinds. For those, the first caller waits at most [`DEADLINE`].
//! Later ones get the remembered error at once, while the question is asked again behind them, ever less often.

use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::{Instant, timeout};

use super::{Api, root};
use crate::{
    backoff::Backoff,
    cluster::{ApiError, ErrorKind, Result, background},
    object::{Kind, Resource, json},
    schema,
};

const DEADLINE: Duration = Duration::from_secs(5);
const RETRIES: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
/// How long "not installed" is believed.
const ABSENCE: Duration = Duration::from_millis(100);

pub enum Answer {
    Served(Resource),
    NotInstalled {
        at: Instant,
    },
    Failed {
        error: ApiError,
        earlier_failures: u32,
        retry_at: Instant,
    },
}

/// What is done about a custom kind's schema, whose OpenAPI document can be large.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schema {
    Reuse,
    ReadAgain,
}

impl Api {
    /// From memory where possible.
    pub async fn resource(&self, kind: &Kind) -> Result<Resource> {
        match self.remembered(kind) {
            Some(answer) => answer,
            None => self.look_up(kind, Schema::Reuse).await,
        }
    }

    /// From the API server.
    pub async fn discover(&self, kind: &Kind) -> Result<Resource> {
        self.look_up(kind, Schema::ReadAgain).await
    }

    /// `kind` if it is served, or else another version of it that is.
    pub async fn served_version(&self, kind: &Kind) -> Result<Kind> {
        let absence = match self.resource(kind).await {
            Ok(_) => return Ok(kind.clone()),
            Err(error) if error.is_not_installed() && !kind.group().is_empty() => error,
            Err(error) => return Err(error),
        };
        let group = match self.get_json(&format!("/apis/{}", kind.group())).await {
            Err(error) if error.code == 404 => return Err(absence),
            group => group?,
        };
        for version in json::items(&group["versions"]) {
            let other = Kind::new(json::text(&version["groupVersion"]), &kind.kind);
            match self.resource(&other).await {
                Err(error) if error.is_not_installed() => {}
                found => return found.map(|_| other),
            }
        }
        Err(absence)
    }

    fn remembered(&self, kind: &Kind) -> Option<Result<Resource>> {
        match self.discovered.lock().get_mut(kind)? {
            Answer::Served(resource) => Some(Ok(resource.clone())),
            Answer::NotInstalled { at } if at.elapsed() < ABSENCE => Some(Err(ApiError::not_installed(kind))),
            Answer::NotInstalled { .. } => None,
            Answer::Failed { error, retry_at, .. } => {
                if *retry_at <= Instant::now() {
                    *retry_at = Instant::now() + DEADLINE + RETRIES.first;
                    self.look_up_later(kind.clone());
                }
                Some(Err(error.clone()))
            }
        }
    }

    fn look_up_later(&self, kind: Kind) {
        let api = self.clone();
        tokio::spawn(background::exit_on_panic("discovery", async move {
            api.look_up(&kind, Schema::Reuse).await.ok();
        }));
    }

    pub(in crate::cluster) async fn look_up(&self, kind: &Kind, schema: Schema) -> Result<Resource> {
        let reply = timeout(DEADLINE, self.get_json(&root(kind))).await;
        let list = match reply.unwrap_or_else(|_| Err(ApiError::timed_out(DEADLINE))) {
            Ok(list) => list,
            Err(error) if error.code == 404 => Json::Null,
            Err(error) => return Err(self.note_failure(kind, error)),
        };
        let Some(resource) = find(kind, json::items(&list["resources"])) else {
            self.discovered
                .lock()
                .insert(kind.clone(), Answer::NotInstalled { at: Instant::now() });
            return Err(ApiError::not_installed(kind));
        };
        let is_known = schema == Schema::Reuse && has_conditions(self.discovered.lock().get(kind)).is_some();
        let found = if !resource.has_status || schema::is_builtin_group(kind.group()) {
            Some(false)
        } else if is_known {
            None
        } else {
            self.read_has_conditions(kind).await
        };
        Ok(self.note_served(resource, found))
    }

    /// A kind that OpenAPI does not show is taken to have conditions: waiting for a child is safer than running ahead.
    fn note_served(&self, mut resource: Resource, found_conditions: Option<bool>) -> Resource {
        let mut discovered = self.discovered.lock();
        let known = has_conditions(discovered.get(&resource.kind));
        resource.has_conditions = found_conditions.or(known).unwrap_or(true);
        discovered.insert(resource.kind.clone(), Answer::Served(resource.clone()));
        if known.is_some_and(|known| known != resource.has_conditions) {
            self.corrections.send(resource.kind.clone()).ok();
        }
        resource
    }

    /// Returns the error to pass on.
    fn note_failure(&self, kind: &Kind, cause: ApiError) -> ApiError {
        // These are failures of the whole server, and say nothing of the kind.
        if cause.kind == ErrorKind::Disconnected || schema::is_builtin_group(kind.group()) {
            return cause;
        }
        let error = ApiError::undiscovered(kind, &cause);
        let mut discovered = self.discovered.lock();
        let earlier_failures = match discovered.get(kind) {
            Some(Answer::Failed { earlier_failures, .. }) => earlier_failures.saturating_add(1),
            _ => 0,
        };
        let retry_at = Instant::now() + RETRIES.pause(earlier_failures);
        discovered.insert(
            kind.clone(),
            Answer::Failed {
                error: error.clone(),
                earlier_failures,
                retry_at,
            },
        );
        error
    }
}

fn has_conditions(answer: Option<&Answer>) -> Option<bool> {
    match answer {
        Some(Answer::Served(resource)) if resource.has_status => Some(resource.has_conditions),
        _ => None,
    }
}

fn find(kind: &Kind, resources: &[Json]) -> Option<Resource> {
    let is_subresource = |entry: &Json| json::text(&entry["name"]).contains('/');
    let entry = resources
        .iter()
        .find(|entry| entry["kind"] == *kind.kind && !is_subresource(entry))?;
    let plural = json::text(&entry["name"]).to_owned();
    let status = format!("{plural}/status");
    Some(Resource {
        kind: kind.clone(),
        plural,
        namespaced: entry["namespaced"] == true,
        has_status: resources.iter().any(|other| other["name"] == status),
        has_conditions: false,
    })
}
