//! A fresh control plane for one run, and the requests that the benchmark itself sends to it.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use operule::sandbox::{Options, Sandbox};
use serde_json::Value as Json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::Result;

/// As many as each operator has workers.
const AT_ONCE: usize = 16;
const DEADLINE: Duration = Duration::from_secs(600);

pub struct Cluster {
    pub sandbox: Sandbox,
    client: kube::Client,
}

/// A request that is ready to send.
pub struct Call(Request<Body>);

impl Call {
    fn new(method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Self> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        Ok(Self(request.body(body.into())?))
    }

    pub fn get(path: &str) -> Result<Self> {
        Ok(Self(Request::get(path).body(Body::empty())?))
    }

    pub fn post(path: &str, object: &Json) -> Result<Self> {
        Self::new(Method::POST, path, "application/json", serde_json::to_vec(object)?)
    }

    pub fn patch(path: &str, patch: &Json) -> Result<Self> {
        Self::new(
            Method::PATCH,
            path,
            "application/merge-patch+json",
            serde_json::to_vec(patch)?,
        )
    }
}

/// What the API server has done since it started.
pub struct Usage {
    pub cpu_seconds: f64,
    pub writes: f64,
    pub gets: f64,
}

/// The events of a watch as text, each with the time of its arrival.
pub struct Watch {
    events: mpsc::UnboundedReceiver<(Instant, String)>,
    _reader: AbortOnDropHandle<Result>,
}

impl Watch {
    /// The time of the first event that `is_last` accepts.
    pub async fn until(&mut self, mut is_last: impl FnMut(&str) -> bool) -> Result<Instant> {
        loop {
            let (time, event) = tokio::time::timeout(DEADLINE, self.events.recv())
                .await?
                .ok_or("a watch ended")?;
            if is_last(&event) {
                return Ok(time);
            }
        }
    }
}

impl Cluster {
    /// An audit log tells who sent what, but slows the API server.
    pub async fn start(audit: bool) -> Result<Self> {
        let sandbox = Sandbox::start(Options {
            audit,
            ..Options::default()
        })
        .await?;
        Ok(Self {
            client: sandbox.client().await?,
            sandbox,
        })
    }

    pub async fn send(&self, Call(request): Call) -> Result<Vec<u8>> {
        let (path, response) = (request.uri().clone(), self.client.send(request).await?);
        let (status, body) = (response.status(), response.into_body().collect_bytes().await?);
        match status.is_success() {
            true => Ok(body.into()),
            false => Err(format!("{path}: {status}: {}", String::from_utf8_lossy(&body)).into()),
        }
    }

    /// Sends the calls of each series in order, and several series at once.
    pub async fn send_all(&self, series: impl IntoIterator<Item = Vec<Call>>) -> Result {
        let send = |calls: Vec<Call>| async move {
            for call in calls {
                self.send(call).await?;
            }
            Ok(())
        };
        futures::stream::iter(series)
            .map(send)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// Waits until its objects can be listed at `path`.
    pub async fn install_crd(&self, yaml: &str, path: &str) -> Result {
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        self.send(Call::post(crds, &serde_saphyr::from_str(yaml)?)?).await?;
        until(Duration::from_millis(50), async || Ok(self.list(path).await.is_ok())).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Json>> {
        let mut list: Json = serde_json::from_slice(&self.send(Call::get(path)?).await?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Watches from now on.
    pub async fn watch(&self, path: &str) -> Result<Watch> {
        let list: Json = serde_json::from_slice(&self.send(Call::get(&format!("{path}?limit=1"))?).await?)?;
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .ok_or("a list has no version")?;
        let Call(request) = Call::get(&format!("{path}?watch=true&resourceVersion={version}"))?;
        let (mut body, (sender, events)) = (self.client.send(request).await?.into_body(), mpsc::unbounded_channel());
        let reader = tokio::spawn(async move {
            let mut line = Vec::new();
            while let Some(frame) = body.frame().await {
                for part in frame?
                    .into_data()
                    .unwrap_or_default()
                    .split_inclusive(|byte| *byte == b'\n')
                {
                    line.extend_from_slice(part);
                    if line.ends_with(b"\n") {
                        sender.send((Instant::now(), String::from_utf8(std::mem::take(&mut line))?))?;
                    }
                }
            }
            Ok(())
        });
        Ok(Watch {
            events,
            _reader: AbortOnDropHandle::new(reader),
        })
    }

    /// By the API server's own metrics, counting the requests for `resources`.
    pub async fn usage(&self, resources: &[&str]) -> Result<Usage> {
        let metrics = String::from_utf8(self.send(Call::get("/metrics")?).await?)?;
        let requests = |verbs: &[&str]| {
            let has = |line: &str, label: &str, values: &[&str]| {
                values
                    .iter()
                    .any(|value| line.contains(&format!(",{label}=\"{value}\"")))
            };
            sum(&metrics, "apiserver_request_total", |line| {
                has(line, "resource", resources) && has(line, "verb", verbs)
            })
        };
        Ok(Usage {
            cpu_seconds: sum(&metrics, "process_cpu_seconds_total", |_| true),
            writes: requests(&["POST", "PUT", "PATCH", "APPLY", "DELETE"]),
            gets: requests(&["GET"]),
        })
    }
}

/// The total of those series of a Prometheus metric that `counts`.
pub fn sum(metrics: &str, name: &str, counts: impl Fn(&str) -> bool) -> f64 {
    let series = metrics
        .lines()
        .filter_map(|line| line.strip_prefix(name))
        .filter(|line| line.starts_with(['{', ' ']));
    series
        .filter(|line| counts(line))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}

/// Asks `is_met` again at each `interval`.
pub async fn until(interval: Duration, mut is_met: impl AsyncFnMut() -> Result<bool>) -> Result {
    let started = Instant::now();
    while !is_met().await? {
        if started.elapsed() > DEADLINE {
            return Err("gave up waiting".into());
        }
        tokio::time::sleep(interval).await;
    }
    Ok(())
}
