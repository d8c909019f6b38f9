//! Plain requests to the API server, and discovery.
//!
//! They go through kube's connection but not its typed calls, which log the server's refusals, Secret data included.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Method, Request, Response, header};
use kube::client::Body;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json, value::RawValue};

use super::{ApiError, Change, Result, Write, encoded};
use crate::{
    object::{Key, Kind, Object, Resource, json, marks::SEAL},
    plan::post,
    schema,
};

pub const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
/// kube retries some answers for minutes, and has no read timeout.
const DEADLINE: Duration = Duration::from_secs(30);
const PAGE: &str = "500";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// When a kind was looked up, and what was found.
type Discovered = HashMap<Kind, (Instant, Option<Resource>)>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    discovered: Arc<Mutex<Discovered>>,
}

/// The path of a collection or of one object. Empty parts are left out.
pub fn url(resource: &Resource, namespace: &str, name: &str, subresource: &str, query: &[(&str, &str)]) -> String {
    let namespace = if resource.namespaced && !namespace.is_empty() { ["namespaces", namespace] } else { ["", ""] };
    let segments = namespace.into_iter().chain([&resource.plural, name, subresource]).filter(|part| !part.is_empty());
    let path: String = segments.map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED))).collect();
    let pairs = query.iter().filter(|(_, value)| !value.is_empty());
    let query: Vec<String> =
        pairs.map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, ESCAPED))).collect();
    format!("{}{path}{}{}", root(&resource.kind), if query.is_empty() { "" } else { "?" }, query.join("&"))
}

fn root(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version)
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovered: Arc::default() }
    }

    /// The reply, once its headers say that all is well. `content` is the body and its type.
    pub async fn open(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<Response<Body>> {
        let request = Request::builder().method(method).uri(url).header(header::ACCEPT, accept);
        let request = match content {
            Some((kind, body)) => {
                let text = serde_json::to_string(body).unwrap_or_default();
                let text = if kind == APPLY { json::escape_for_yaml(text) } else { text };
                request.header(header::CONTENT_TYPE, kind).body(Body::from(text.into_bytes()))
            }
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| ApiError::transport(&error))?;
        let response = within_deadline(self.client.send(request)).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let body = within_deadline(response.into_body().collect_bytes()).await?;
        Err(ApiError::from_status(code, &serde_json::from_slice(&body).unwrap_or_default()))
    }

    async fn request_text(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<String> {
        let body = within_deadline(self.open(method, url, accept, content).await?.into_body().collect_bytes()).await?;
        String::from_utf8(body.into()).map_err(|_| unreadable())
    }

    pub async fn request<T: serde::de::DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content: Option<(&str, &Json)>,
    ) -> Result<T> {
        json::parse(&self.request_text(method, url, accept, content).await?).ok_or_else(unreadable)
    }

    pub async fn get_json(&self, url: &str) -> Result<Json> {
        self.request(Method::GET, url, JSON, None).await
    }

    pub async fn resource(&self, kind: &Kind) -> Result<Resource> {
        let known = self.discovered.lock().get(kind).cloned();
        match known {
            Some((_, Some(resource))) => Ok(resource),
            Some((asked, None)) if asked.elapsed() < Duration::from_millis(100) => Err(ApiError::not_installed(kind)),
            _ => self.discover(kind).await,
        }
    }

    /// Asks about one kind's group and version only, so that cost does not follow the number of CRDs.
    pub async fn discover(&self, kind: &Kind) -> Result<Resource> {
        let list = match self.get_json(&root(kind)).await {
            Err(error) if error.code == 404 => Json::Null,
            list => list?,
        };
        let listed = json::items(&list["resources"]);
        let entry =
            listed.iter().find(|entry| entry["kind"] == *kind.kind && !json::text(&entry["name"]).contains('/'));
        let mut resource = entry.map(|entry| {
            let plural = json::text(&entry["name"]).to_owned();
            let has_status = listed.iter().any(|other| other["name"] == format!("{plural}/status"));
            Resource {
                kind: kind.clone(),
                plural,
                namespaced: entry["namespaced"] == true,
                has_status,
                has_conditions: false,
            }
        });
        if let Some(resource) =
            resource.as_mut().filter(|resource| resource.has_status && !schema::is_builtin_group(kind.group()))
        {
            resource.has_conditions = self.has_conditions(kind).await;
        }
        self.discovered.lock().insert(kind.clone(), (Instant::now(), resource.clone()));
        resource.ok_or_else(|| ApiError::not_installed(kind))
    }

    /// From OpenAPI, which needs no right to read CRDs. A kind too new to be there is taken to have conditions: waiting
    /// for a child is safer than running ahead of it.
    async fn has_conditions(&self, kind: &Kind) -> bool {
        #[derive(serde::Deserialize)]
        struct Node<T> {
            properties: Option<T>,
            #[serde(default, rename = "x-kubernetes-group-version-kind")]
            kinds: Vec<HashMap<String, String>>,
        }
        #[derive(serde::Deserialize)]
        struct Fields {
            status: Option<Node<HashMap<String, IgnoredAny>>>,
        }
        #[derive(serde::Deserialize)]
        struct Components {
            schemas: HashMap<String, Node<Fields>>,
        }
        #[derive(serde::Deserialize)]
        struct OpenApi {
            components: Components,
        }
        for _ in 0..5 {
            let document =
                self.request::<OpenApi>(Method::GET, &format!("/openapi/v3{}", root(kind)), JSON, None).await;
            let mut schemas = document.into_iter().flat_map(|document| document.components.schemas.into_values());
            if let Some(schema) =
                schemas.find(|schema| schema.kinds.iter().any(|listed| listed.get("kind") == Some(&kind.kind)))
            {
                let status = schema.properties.and_then(|fields| fields.status?.properties);
                return status.is_some_and(|fields| fields.contains_key("conditions"));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        true
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        match self.get_json(&url(&self.resource(kind).await?, &key.namespace, &key.name, "", &[])).await {
            Err(error) if error.is_gone() => Ok(None),
            object => object.map(|object| Some(Object::new(object))),
        }
    }

    /// Gives `each` the text of the current objects page by page, and returns the list's version.
    pub async fn list_each(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &str,
        mut each: impl FnMut(&str) -> Option<()>,
    ) -> Result<String> {
        let (resource, mut token) = (self.resource(kind).await?, String::new());
        loop {
            let query = [("labelSelector", selector), ("limit", PAGE), ("continue", &token)];
            let text = self.request_text(Method::GET, &url(&resource, namespace, "", "", &query), JSON, None).await?;
            let page: Page = json::parse(&text).ok_or_else(unreadable)?;
            for item in page.items.unwrap_or_default() {
                each(&encoded::with_kind(item.get(), kind)).ok_or_else(unreadable)?;
            }
            token = json::text(&page.metadata["continue"]).to_owned();
            if token.is_empty() {
                return Ok(json::text(&page.metadata["resourceVersion"]).to_owned());
            }
        }
    }

    pub async fn list(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let keep = |text: &str| json::parse(text).map(|object| objects.push(Object::new(object)));
        self.list_each(kind, namespace, selector, keep).await?;
        Ok(objects)
    }

    /// The object afterwards; `None` if it is gone.
    pub async fn write(&self, write: &Write<'_>) -> Result<Option<Object>> {
        Ok(self.write_with_text(write).await?.map(|(object, _)| object))
    }

    pub(super) async fn write_with_text(&self, write: &Write<'_>) -> Result<Option<(Object, String)>> {
        let text = self.send(write).await?;
        let reply = Object::new(json::parse(&text).ok_or_else(unreadable)?);
        // A delete answers with a Status, with the object as it last was, or with one that is still terminating.
        let lingers = reply.is_terminating()
            && (reply.finalizers().next().is_some() || reply["metadata"]["deletionGracePeriodSeconds"] != 0);
        Ok(Some((reply, text)).filter(|_| lingers || !matches!(write.change, Change::Delete { .. })))
    }

    async fn send(&self, write: &Write<'_>) -> Result<String> {
        let (resource, Key { namespace, name, .. }) = (self.resource(write.kind).await?, write.key);
        let mut built;
        let (method, content_type, subresource, body) = match &write.change {
            Change::Create(body) => {
                // Only a pass takes a POST's fields over before it applies, so only children are posted.
                if !write.dry_run
                    && body["metadata"]["annotations"][SEAL].is_string()
                    && let Some(body) = post::body(write.kind, body)
                {
                    let query = [("fieldManager", write.manager), ("fieldValidation", "Strict")];
                    let url = url(&resource, namespace, "", "", &query);
                    match self.request_text(Method::POST, &url, JSON, Some((JSON, &body))).await {
                        // A POST is judged before its name is looked at, so only the apply can tell if that is taken.
                        Err(error) if matches!(error.code, 400 | 403 | 422) => {}
                        reply => return reply,
                    }
                }
                // No stored object has this version, so the apply can only create.
                built = body.clone();
                *json::slot(&mut built, &["metadata", "resourceVersion"]) = "1".into();
                (Method::PATCH, APPLY, "", &built)
            }
            Change::Post(body) => (Method::POST, JSON, "", body),
            Change::Apply(body) => (Method::PATCH, APPLY, "", body),
            Change::Merge(body) => (Method::PATCH, MERGE, "", body),
            Change::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", "", body),
            Change::Replace(body) => (Method::PUT, JSON, "", body),
            Change::ApplyStatus(body) => (Method::PATCH, APPLY, "status", body),
            Change::MergeStatus(body) => (Method::PATCH, MERGE, "status", body),
            Change::Delete { guard, foreground } => {
                let policy = if *foreground { "Foreground" } else { "Background" };
                let dry_run = write.dry_run.then_some(["All"]);
                built = json!({"preconditions": guard["metadata"], "propagationPolicy": policy, "dryRun": dry_run});
                (Method::DELETE, JSON, "", &built)
            }
        };
        let query = [
            ("fieldManager", if method == Method::DELETE { "" } else { write.manager }),
            ("force", if content_type == APPLY { "true" } else { "" }),
            ("dryRun", if write.dry_run { "All" } else { "" }),
        ];
        let url = url(&resource, namespace, if method == Method::POST { "" } else { name }, subresource, &query);
        self.request_text(method, &url, JSON, Some((content_type, body))).await
    }
}

/// Items stay text, so that a page never stands in memory as a tree.
#[derive(serde::Deserialize)]
struct Page<'a> {
    metadata: Json,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

fn unreadable() -> ApiError {
    ApiError::new(0, "the reply is not the JSON that was asked for")
}

async fn within_deadline<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(reply) => reply.map_err(|error| ApiError::transport(&error)),
        Err(_) => Err(ApiError::new(0, format!("the API server did not answer within {} s", DEADLINE.as_secs()))),
    }
}
