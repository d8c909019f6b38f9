//! What the API server says of each kind.
//!
//! Only a kind's own group and version are asked about, so that cost does not follow the number of CRDs, and an
//! aggregated API that is down affects only its own kinds. For those, the first caller waits at most [`DEADLINE`].
//! Later ones get the remembered error at once, while the question is asked again behind them, ever less often.

use std::{collections::HashMap, time::Duration};

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value as Json;
use tokio::time::{Instant, sleep, timeout};

use super::{Api, JSON, root};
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
const OPENAPI_DEADLINE: Duration = Duration::from_secs(10);
/// A new CRD reaches OpenAPI a moment after discovery.
const OPENAPI_TRIES: usize = 5;
const OPENAPI_PAUSE: Duration = Duration::from_millis(100);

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
        let Some(mut resource) = find(kind, json::items(&list["resources"])) else {
            self.discovered
                .lock()
                .insert(kind.clone(), Answer::NotInstalled { at: Instant::now() });
            return Err(ApiError::not_installed(kind));
        };
        if resource.has_status && !schema::is_builtin_group(kind.group()) {
            resource.has_conditions = self.has_conditions(kind, schema).await;
        }
        self.discovered
            .lock()
            .insert(kind.clone(), Answer::Served(resource.clone()));
        Ok(resource)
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

    /// A kind that OpenAPI does not show is taken to have conditions: waiting for a child is safer than running ahead.
    async fn has_conditions(&self, kind: &Kind, schema: Schema) -> bool {
        let known = match self.discovered.lock().get(kind) {
            Some(Answer::Served(resource)) if resource.has_status => Some(resource.has_conditions),
            _ => None,
        };
        if schema == Schema::Reuse
            && let Some(known) = known
        {
            return known;
        }
        let found = timeout(OPENAPI_DEADLINE, self.read_has_conditions(kind)).await;
        found.ok().flatten().or(known).unwrap_or(true)
    }

    /// From OpenAPI, which needs no right to read CRDs.
    async fn read_has_conditions(&self, kind: &Kind) -> Option<bool> {
        let url = format!("/openapi/v3{}", root(kind));
        for _ in 0..OPENAPI_TRIES {
            if let Ok(document) = self.request::<OpenApi>(Method::GET, &url, JSON, None).await
                && let Some(has_conditions) = document.has_conditions(kind)
            {
                return Some(has_conditions);
            }
            sleep(OPENAPI_PAUSE).await;
        }
        None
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

/// The little of an OpenAPI document that is read; the rest never becomes a tree.
#[derive(Deserialize)]
struct OpenApi {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: HashMap<String, Node<Fields>>,
}

#[derive(Deserialize)]
struct Node<T> {
    properties: Option<T>,
    #[serde(default, rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Fields {
    status: Option<Node<HashMap<String, IgnoredAny>>>,
}

impl OpenApi {
    /// `None` if the kind is not in it.
    fn has_conditions(self, kind: &Kind) -> Option<bool> {
        let is_wanted = |node: &Node<Fields>| node.kinds.iter().any(|listed| listed.get("kind") == Some(&kind.kind));
        let schema = self.components.schemas.into_values().find(is_wanted)?;
        let status = schema.properties.and_then(|fields| fields.status?.properties);
        Some(status.is_some_and(|fields| fields.contains_key("conditions")))
    }
}
