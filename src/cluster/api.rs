//! Plain requests to the API server.
//!
//! They go through kube's connection but not its typed calls, which log the server's refusals, Secret data included.

mod absence;
mod capabilities;
mod connections;
mod discovery;
mod fence;
mod lists;
pub mod login;
mod openapi;
mod pages;
mod warnings;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub(super) use self::discovery::Schema;
use self::{
    connections::Connections,
    discovery::Answer,
    login::{Credential, Identity, Login},
};
pub use self::{connections::probe, fence::Fence};
use super::{ApiError, Change, ErrorKind, Result, Write};
use crate::{
    object::{Key, Kind, Object, Resource, json, marks::SEAL},
    plan::{deletion::Propagation, post},
};

pub const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
/// kube retries some answers for minutes, and has no read timeout.
const DEADLINE: Duration = Duration::from_secs(30);
/// The API server would name a field manager after it, if a write named none.
pub(super) const USER_AGENT: &str = concat!("operule/", env!("CARGO_PKG_VERSION"));
const UNREAD_CORRECTIONS: usize = 16;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Cheap to clone.
#[derive(Clone)]
pub struct Api {
    connections: Arc<Connections>,
    discovered: Arc<Mutex<HashMap<Kind, Answer>>>,
    /// The kinds that OpenAPI is still being asked about.
    undescribed: Arc<Mutex<HashSet<Kind>>>,
    corrections: broadcast::Sender<Kind>,
    fence: Option<Fence>,
    warnings: Arc<warnings::Warnings>,
}

/// The path of a collection or of one object. Empty parts are left out.
pub fn url(resource: &Resource, namespace: &str, name: &str, subresource: &str, query: &[(&str, &str)]) -> String {
    let mut segments = Vec::new();
    if resource.namespaced && !namespace.is_empty() {
        segments.extend(["namespaces", namespace]);
    }
    segments.extend([resource.plural.as_str(), name, subresource]);

    let mut url = root(&resource.kind);
    for segment in segments.into_iter().filter(|segment| !segment.is_empty()) {
        url.push('/');
        url.extend(utf8_percent_encode(segment, ESCAPED));
    }
    let mut separator = '?';
    for (key, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
        url.push(separator);
        url.push_str(key);
        url.push('=');
        url.extend(utf8_percent_encode(value, ESCAPED));
        separator = '&';
    }
    url
}

fn root(kind: &Kind) -> String {
    let prefix = if kind.group().is_empty() { "api" } else { "apis" };
    format!("/{prefix}/{}", kind.api_version)
}

/// The body of a reply, as it arrives.
pub(super) struct Reply {
    body: Body,
    abandoned: CancellationToken,
}

impl Reply {
    /// `None` at the end.
    pub async fn chunk(&mut self, patience: Duration) -> Result<Option<hyper::body::Bytes>> {
        let frame = async { self.body.frame().await.transpose() };
        let frame = wait(frame, patience, &self.abandoned).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn text(self) -> Result<String> {
        let bytes = wait(self.body.collect_bytes(), DEADLINE, &self.abandoned).await?;
        String::from_utf8(bytes.into()).map_err(|_| ApiError::unreadable())
    }
}

async fn wait<T>(
    step: impl Future<Output = kube::Result<T>>,
    patience: Duration,
    abandoned: &CancellationToken,
) -> Result<T> {
    tokio::select! {
        biased;
        outcome = step => outcome.map_err(|error| ApiError::transport(&error)),
        () = abandoned.cancelled() => Err(ApiError::new(0, "the connection went silent, and was given up")),
        () = tokio::time::sleep(patience) => Err(ApiError::timed_out(patience)),
    }
}

impl Api {
    /// Keeps to this client's connections; see [`Api::connecting`] for one that can replace them.
    pub fn new(client: kube::Client) -> Self {
        Self::connecting(None, move |_| Ok(client.clone()))
    }

    /// Calls `connect` for the first request, and again whenever new connections are needed.
    pub fn connecting(
        login: Option<Login>,
        connect: impl Fn(Option<&Identity>) -> Result<kube::Client> + Send + Sync + 'static,
    ) -> Self {
        Self::over(Connections::new(login.map(Arc::new), Arc::new(connect)))
    }

    fn over(connections: Connections) -> Self {
        Self {
            connections: Arc::new(connections),
            discovered: Arc::default(),
            undescribed: Arc::default(),
            corrections: broadcast::Sender::new(UNREAD_CORRECTIONS),
            fence: None,
            warnings: Arc::default(),
        }
    }

    /// The same server and credentials, with connections of its own and no fence.
    pub fn separate(&self) -> Self {
        Self::over(self.connections.separate())
    }

    /// The same connections, which write only while `fence` is open.
    pub fn behind(&self, fence: Fence) -> Self {
        Self {
            fence: Some(fence),
            ..self.clone()
        }
    }

    /// Gives up every connection. Requests in flight fail, and watches resume.
    pub fn reconnect(&self) {
        self.connections.abandon();
    }

    /// The reply, once its headers say that all is well. `content` is the body and its type.
    pub(super) async fn open(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<Reply> {
        let request = || build_request(method.clone(), url, accept, content);
        let abandoned = self.connections.abandoned();
        let is_write = method != Method::GET;
        let exchange = self.exchange_logged_in(request, &abandoned);
        let response = match &self.fence {
            Some(fence) if is_write => fence.guard(exchange).await?,
            _ => exchange.await?,
        };
        self.warnings.log(url, response.headers());
        let status = response.status();
        let reply = Reply {
            body: response.into_body(),
            abandoned,
        };
        if status.is_success() {
            return Ok(reply);
        }
        let refusal = serde_json::from_str(&reply.text().await?).unwrap_or_default();
        Err(ApiError::from_status(status.as_u16(), &refusal))
    }

    /// A request that is refused with 401 was not carried out, so it is sent once more if there are new credentials.
    async fn exchange_logged_in(
        &self,
        request: impl Fn() -> Result<Request<Body>>,
        abandoned: &CancellationToken,
    ) -> Result<Response<Body>> {
        let credential = self.connections.credential(None).await?;
        let response = self.exchange(request()?, &credential, abandoned).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // The next client reads the kubeconfig's certificate files again, which may have been renewed.
        self.connections.close_idle();
        let renewed = self.connections.credential(Some(&credential)).await?;
        if renewed.is_same(&credential) {
            return Ok(response);
        }
        self.exchange(request()?, &renewed, abandoned).await
    }

    async fn exchange(
        &self,
        mut request: Request<Body>,
        credential: &Credential,
        abandoned: &CancellationToken,
    ) -> Result<Response<Body>> {
        if let Some(authorization) = &credential.authorization {
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, authorization.clone());
        }
        let client = self.connections.client(credential.identity.as_ref())?;
        let response = wait(client.send(request), DEADLINE, abandoned).await;
        if response.as_ref().is_err_and(|error| error.kind == ErrorKind::TimedOut) {
            // If that connection was dead, so may the idle ones be, and each would cost a request the same wait.
            self.connections.close_idle();
        }
        response
    }

    async fn request_text(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<String> {
        self.open(method, url, accept, content).await?.text().await
    }

    pub async fn request<T: serde::de::DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<T> {
        let text = self.request_text(method, url, accept, content).await?;
        json::parse(&text).ok_or_else(ApiError::unreadable)
    }

    pub async fn get_json(&self, url: &str) -> Result<Json> {
        self.request(Method::GET, url, JSON, None).await
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        let resource = self.resource(kind).await?;
        match self.get_json(&url(&resource, &key.namespace, &key.name, "", &[])).await {
            Ok(object) => Ok(Some(Object::new(object))),
            Err(error) if error.is_gone() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The object afterwards; `None` if it is gone.
    pub async fn write(&self, write: &Write<'_>) -> Result<Option<Object>> {
        Ok(self.write_with_text(write).await?.map(|(object, _)| object))
    }

    pub(super) async fn write_with_text(&self, write: &Write<'_>) -> Result<Option<(Object, String)>> {
        let text = self.send(write).await?;
        let reply = Object::new(json::parse(&text).ok_or_else(ApiError::unreadable)?);
        // A delete answers with a Status, with the object as it last was, or with one that is still terminating.
        if matches!(write.change, Change::Delete { .. }) && !lingers(&reply) {
            return Ok(None);
        }
        Ok(Some((reply, text)))
    }

    async fn send(&self, write: &Write<'_>) -> Result<String> {
        let resource = self.resource(write.kind).await?;
        let Key { namespace, name, .. } = write.key;
        let built;
        let (method, content_type, subresource, body) = match &write.change {
            Change::Create(body) => {
                if let Some(reply) = self.try_post(&resource, write, body).await {
                    return reply;
                }
                built = only_creating(body);
                (Method::PATCH, APPLY, "", &built)
            }
            Change::Post(body) => (Method::POST, JSON, "", body),
            Change::Apply(body) => (Method::PATCH, APPLY, "", body),
            Change::Merge(body) => (Method::PATCH, MERGE, "", body),
            Change::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", "", body),
            Change::Replace(body) => (Method::PUT, JSON, "", body),
            Change::ApplyStatus(body) => (Method::PATCH, APPLY, "status", body),
            Change::MergeStatus(body) => (Method::PATCH, MERGE, "status", body),
            Change::Delete(deletion) => {
                let policy = match deletion.propagation() {
                    Propagation::Foreground => "Foreground",
                    Propagation::Background => "Background",
                };
                let dry_run = write.dry_run.then_some(["All"]);
                built =
                    json!({"preconditions": deletion.preconditions(), "propagationPolicy": policy, "dryRun": dry_run});
                (Method::DELETE, JSON, "", &built)
            }
        };
        let mut query = Vec::new();
        if method != Method::DELETE {
            query.push(("fieldManager", write.manager));
        }
        if content_type == APPLY {
            query.push(("force", "true"));
        }
        if write.dry_run {
            query.push(("dryRun", "All"));
        }
        let name = if method == Method::POST { "" } else { name };
        let url = url(&resource, namespace, name, subresource, &query);
        self.request_text(method, &url, JSON, Some((content_type, body))).await
    }

    /// Creates by POST, which costs the server less. `None` if it has to be an apply.
    async fn try_post(&self, resource: &Resource, write: &Write<'_>, body: &Json) -> Option<Result<String>> {
        // Only a pass takes a POST's fields over before it applies, so only children are posted.
        let is_child = body["metadata"]["annotations"][SEAL].is_string();
        if write.dry_run || !is_child {
            return None;
        }
        let body = post::body(write.kind, body)?;
        let query = [("fieldManager", write.manager), ("fieldValidation", "Strict")];
        let url = url(resource, &write.key.namespace, "", "", &query);
        match self.request_text(Method::POST, &url, JSON, Some((JSON, &body))).await {
            // A POST is judged before its name is looked at, so only the apply can tell if that is taken.
            Err(error) if matches!(error.code, 400 | 403 | 422) => None,
            reply => Some(reply),
        }
    }
}

/// No stored object has this version, so an apply with it can only create.
pub fn only_creating(body: &Json) -> Json {
    let mut body = body.clone();
    *json::slot(&mut body, &["metadata", "resourceVersion"]) = "1".into();
    body
}

fn lingers(deleted: &Object) -> bool {
    let has_finalizer = deleted.finalizers().next().is_some();
    let has_grace_period = deleted["metadata"]["deletionGracePeriodSeconds"] != 0;
    deleted.is_terminating() && (has_finalizer || has_grace_period)
}

fn build_request(method: Method, url: &str, accept: &str, content: Option<(&str, &Json)>) -> Result<Request<Body>> {
    let mut request = Request::builder()
        .method(method)
        .uri(url)
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::ACCEPT, accept);
    let mut body = Body::empty();
    if let Some((content_type, content)) = content {
        let mut text = serde_json::to_string(content).unwrap_or_default();
        if content_type == APPLY {
            text = json::escape_for_yaml(text);
        }
        request = request.header(header::CONTENT_TYPE, content_type);
        body = Body::from(text.into_bytes());
    }
    request.body(body).map_err(|error| ApiError::transport(&error))
}
