//! Makes sure that a kind is not served, since things are deleted on the strength of that.
//!
//! One discovery document that lacks a kind proves little. An API server that is starting fills its documents in one by
//! one, and an aggregated API or a proxy may answer anything. So the list of all groups has to agree, and the API server
//! must not say that it is unready.

use std::time::Duration;

use http::Method;
use serde::Deserialize;

use super::{Api, JSON, Schema};
use crate::{
    cluster::{ApiError, ErrorKind, Result},
    object::Kind,
};

/// Aggregated discovery, which is beta in Kubernetes 1.29.
pub(super) const ALL_GROUPS: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    metadata: Metadata,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct Version {
    version: String,
    freshness: Option<String>,
    #[serde(default)]
    resources: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    response_kind: Option<ResponseKind>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

impl Version {
    fn may_serve(&self, kind: &Kind) -> bool {
        let mut kinds = self.resources.iter().filter_map(|listed| listed.response_kind.as_ref());
        self.freshness.as_deref() == Some("Stale") || kinds.any(|listed| listed.kind == kind.kind)
    }
}

impl Api {
    /// Fails when it is not sure.
    pub async fn serves(&self, kind: &Kind) -> Result<bool> {
        if self.is_discovered(kind).await? {
            return Ok(true);
        }
        self.confirm_not_served(kind).await.map(|()| false)
    }

    /// By the document of the kind's own version alone.
    pub(in crate::cluster) async fn is_discovered(&self, kind: &Kind) -> Result<bool> {
        match self.look_up(kind, Schema::Reuse).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_not_installed() => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(in crate::cluster) async fn confirm_not_served(&self, kind: &Kind) -> Result<()> {
        let versions = self.possible_versions(kind).await?;
        if versions.iter().any(|version| version == kind.version()) {
            return Err(disagreement(kind));
        }
        Ok(())
    }

    /// For a kind that is not served. Its objects outlive a version, for as long as another is served.
    pub(in crate::cluster) async fn confirm_no_objects(&self, kind: &Kind) -> Result<()> {
        match self.possible_versions(kind).await?.first() {
            None => Ok(()),
            Some(version) if version == kind.version() => Err(disagreement(kind)),
            Some(version) => Err(ApiError {
                kind: ErrorKind::Undiscovered,
                ..ApiError::new(
                    0,
                    format!("the kind {kind} is not served, but its objects may still exist as version {version}"),
                )
            }),
        }
    }

    /// Without the right to ask, the list of all groups alone has to do.
    pub(super) async fn confirm_ready(&self) -> Result<()> {
        match self.open(Method::GET, "/readyz", JSON, None).await {
            Err(error) if !matches!(error.code, 401 | 403 | 404) => {
                Err(ApiError::new(error.code, "the API server is not ready"))
            }
            _ => Ok(()),
        }
    }

    /// The versions in which the list of all groups has the kind, or of which it is out of date.
    async fn possible_versions(&self, kind: &Kind) -> Result<Vec<String>> {
        let read = async {
            self.confirm_ready().await?;
            let url = if kind.group().is_empty() { "/api" } else { "/apis" };
            self.request::<Groups>(Method::GET, url, ALL_GROUPS, None).await
        };
        let groups = tokio::time::timeout(DEADLINE, read).await;
        let groups = groups.unwrap_or_else(|_| Err(ApiError::timed_out(DEADLINE)));
        let groups = groups.map_err(|cause| ApiError::undiscovered(kind, &cause))?.items;
        // Every cluster has some.
        if groups.is_empty() {
            return Err(disagreement(kind));
        }
        let of_its_group = groups.into_iter().filter(|group| group.metadata.name == kind.group());
        let versions = of_its_group.flat_map(|group| group.versions);
        Ok(versions
            .filter(|version| version.may_serve(kind))
            .map(|version| version.version)
            .collect())
    }
}

fn disagreement(kind: &Kind) -> ApiError {
    ApiError::undiscovered(kind, &ApiError::new(0, "the API server's answers are incomplete"))
}
