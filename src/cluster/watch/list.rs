//! The lists that a watch starts from.

use std::time::Duration;

use http::Method;
use serde_json::Value as Json;

use super::{Detail, Query, Sink, Watch, revision};
use crate::{
    cluster::{
        ApiError, Result,
        api::{self, JSON},
        encoded::Encoded,
    },
    object::{Resource, json},
    schema,
};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// With no more objects of a kind than this, a list from etcd is quick enough.
const MOST_FROM_ETCD: u64 = 1000;
const SLOW_LIST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Source {
    Etcd,
    /// The API server's, which may be behind.
    Cache,
}

impl<S: Sink> Watch<S> {
    /// A long list costs the API server several times as much from etcd as from its cache.
    pub(super) async fn first_list(&self, resource: &Resource) -> Result<String> {
        if let Some(proof) = self.sink.proof() {
            let head = self.head(resource).await?;
            let current = revision(json::text(&head["resourceVersion"]));
            let count = head["remainingItemCount"].as_u64().unwrap_or(0).saturating_add(1);
            if current > 0 && count > MOST_FROM_ETCD {
                proof.owe(current);
                let listed = self.list(resource, Source::Cache).await?;
                // After a restore of etcd, a cache can be ahead of it.
                if revision(&listed) <= revision(&self.current_version(resource).await?) {
                    return Ok(listed);
                }
            }
        }
        self.list(resource, Source::Etcd).await
    }

    /// Returns the version to watch from.
    pub(super) async fn list(&self, resource: &Resource, source: Source) -> Result<String> {
        if S::DETAIL == Detail::Changes {
            return self.current_version(resource).await;
        }
        let Query {
            kind,
            namespaces,
            selector,
        } = &self.query;
        let take = |text: &str| {
            self.sink.listed(&Encoded::new(text)?);
            Some(())
        };
        let accept = if S::DETAIL == Detail::Objects {
            JSON
        } else {
            METADATA_LIST
        };
        self.sink.begin_list();
        let list = async {
            match source {
                Source::Etcd => self.api.list_each_as(accept, kind, namespaces, selector, take).await,
                Source::Cache => self.api.list_from_cache(kind, namespaces, selector, take).await,
            }
        };
        let version = tokio::select! {
            listed = list => listed?,
            Some(cause) = self.why_list_hangs(resource) => return Err(cause),
        };
        if let (Source::Etcd, Some(proof)) = (source, self.sink.proof()) {
            proof.owe_at_most(revision(&version));
        }
        Ok(version)
    }

    /// While a conversion webhook is down, the API server answers a list with a selector by "try again", for ever. A plain
    /// list gives the cause.
    async fn why_list_hangs(&self, resource: &Resource) -> Option<ApiError> {
        if schema::is_builtin_group(self.query.kind.group()) {
            return None;
        }
        tokio::time::sleep(SLOW_LIST).await;
        let error = self.current_version(resource).await.err()?;
        (error.code == 500).then_some(error)
    }

    /// The `metadata` of a list of the kind from etcd, whatever the labels.
    async fn head(&self, resource: &Resource) -> Result<Json> {
        let url = api::url(resource, self.query.namespaces.segment(), "", "", &[("limit", "1")]);
        let mut list: Json = self.api.request(Method::GET, &url, METADATA_LIST, None).await?;
        Ok(json::remove(&mut list, &["metadata"]).unwrap_or_default())
    }

    pub(super) async fn current_version(&self, resource: &Resource) -> Result<String> {
        Ok(json::text(&self.head(resource).await?["resourceVersion"]).to_owned())
    }
}
