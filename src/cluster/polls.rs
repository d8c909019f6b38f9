//! `http` inputs, polled beside the passes.

use std::{
    net::SocketAddr,
    str::FromStr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, Url, header::HOST, redirect::Policy};
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::{
    ApiError, Poll, Signal, Signals, Subscription, Task,
    watches::{Fed, Shared},
};

const MAX_REPLY_BYTES: usize = 1 << 20;
/// For each rule, so that one whose servers hang holds up no other.
const MAX_AT_ONCE: usize = 64;

/// `--connect-to HOST=ADDR:PORT`.
#[derive(Debug, Clone)]
pub struct Route {
    host: String,
    address: SocketAddr,
}

impl FromStr for Route {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('=')
            .and_then(|(host, address)| Some((host, address.parse().ok()?)));
        let (host, address) = parts.ok_or("expected HOST=ADDR:PORT, such as api.example=127.0.0.1:8080")?;
        Ok(Self {
            host: host.to_ascii_lowercase(),
            address,
        })
    }
}

/// Makes single requests.
#[derive(Default)]
pub struct Fetcher {
    routes: Vec<Route>,
    only_routed: bool,
    plain: OnceLock<Result<Client, String>>,
    secure: OnceLock<Result<Client, String>>,
}

/// Causes only: an error's own text would show the URL, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        "timed out".to_owned()
    } else {
        ApiError::transport(&error.without_url()).message
    }
}

fn build(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    configure(
        Client::builder()
            .user_agent(super::api::USER_AGENT)
            // A redirect could take the headers to another host.
            .redirect(Policy::none())
            .no_proxy()
            .pool_max_idle_per_host(0),
    )
    .build()
    .map_err(describe)
}

impl Fetcher {
    /// With `only_routed`, a host that has no route is not contacted.
    pub fn new(routes: Vec<Route>, only_routed: bool) -> Self {
        Self {
            routes,
            only_routed,
            ..Self::default()
        }
    }

    fn route(&self, host: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.host == host)
    }

    pub async fn fetch(&self, poll: &Poll) -> Result<Json, String> {
        let mut url = Url::parse(&poll.url).map_err(|cause| format!("not a URL: {cause}"))?;
        let (Some(host), "http" | "https") = (url.host_str(), url.scheme()) else {
            return Err("not an http or https URL".to_owned());
        };
        let host = host.to_owned();
        let authority = match url.port() {
            Some(port) => format!("{host}:{port}"),
            None => host.clone(),
        };
        let route = self
            .route(&authority)
            .or_else(|| self.route(&host))
            .or_else(|| self.route("*"));
        if route.is_none() && self.only_routed {
            return Err(format!("not polled, as no --connect-to names {host}"));
        }
        let is_plain = url.scheme() == "http";
        if let Some(Route { address, .. }) = route {
            url.set_port(Some(address.port())).ok();
            // Over TLS a name must stay, to be checked against the certificate.
            if is_plain || url.domain().is_none() {
                url.set_ip_host(address.ip()).ok();
            }
        }
        let client = if is_plain {
            self.plain
                .get_or_init(|| build(|client| client.tls_certs_only([])))
                .clone()?
        } else if let Some(route) = route {
            build(|client| client.resolve(&host, route.address))?
        } else {
            self.secure.get_or_init(|| build(|client| client)).clone()?
        };
        let request = client
            .get(url)
            .headers(poll.headers.iter().collect())
            .header(HOST, authority);
        let mut reply = request.timeout(poll.timeout).send().await.map_err(describe)?;
        if !reply.status().is_success() {
            return Err(format!("answered {}", reply.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err("the reply is larger than 1 MiB".to_owned());
            }
        }
        poll.format.read(&body)
    }
}

type Latest = Mutex<Result<Arc<Json>, String>>;

pub struct Polls {
    fetcher: Arc<Fetcher>,
    /// By rule.
    slots: Shared<Arc<str>, Semaphore>,
    signals: Signals,
    running: Shared<(Task, Poll), Fed<Latest>>,
}

impl Polls {
    pub fn new(fetcher: Arc<Fetcher>, signals: Signals) -> Self {
        Self {
            fetcher,
            slots: Shared::default(),
            signals,
            running: Shared::default(),
        }
    }

    /// The last good reply. The poll goes on while the subscription is held.
    pub fn latest(&self, task: &Task, poll: Poll) -> (Result<Arc<Json>, String>, Subscription) {
        let running = self.running.get((task.clone(), poll), |(task, poll)| {
            Fed::new(Mutex::new(Err("no reply yet".to_owned())), |latest| {
                self.repeat(task.clone(), poll.clone(), latest)
            })
        });
        let latest = running.lock().clone();
        (latest, Box::new(running))
    }

    fn repeat(&self, task: Task, poll: Poll, latest: Arc<Latest>) -> impl Future<Output = ()> + use<> {
        let fetcher = self.fetcher.clone();
        let slots = self.slots.get(task.rule.clone(), |_| Semaphore::new(MAX_AT_ONCE));
        let signals = self.signals.clone();
        async move {
            // Random first pauses spread the polls of parents that started together over the whole interval.
            let first =
                [poll.every.min(Duration::from_secs(1)), poll.every].map(|pause| pause.mul_f64(fastrand::f64()));
            let mut last_failure = None;
            for pause in first.into_iter().chain(std::iter::repeat(poll.every)) {
                tokio::time::sleep(pause).await;
                let _slot = slots.acquire().await;
                let reply = fetcher.fetch(&poll).await.map(Arc::new);
                if let Err(cause) = &reply
                    && last_failure.as_ref() != Some(cause)
                {
                    tracing::warn!(rule = &*task.rule, parent = %task, cause = &**cause, "poll failed");
                }
                last_failure = reply.as_ref().err().cloned();
                let mut latest = latest.lock();
                let would_lose_good_reply = reply.is_err() && latest.is_ok();
                if *latest != reply && !would_lose_good_reply {
                    *latest = reply;
                    signals
                        .send(Signal::Wake {
                            task: task.clone(),
                            version: None,
                        })
                        .ok();
                }
            }
        }
    }
}
