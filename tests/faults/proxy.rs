//! A proxy on loopback between one test's operators and its API server, which misbehaves on request.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    SERVERS,
    support::{Operator, Test, read_yaml},
};

type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;
type Policy = Box<dyn FnMut(&Call) -> Fault + Send>;

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// For a POST, that of the object that it would make.
    pub path: String,
    pub query: String,
    pub at: Instant,
    /// The API server's answer, or 0 if it gave none.
    pub code: u16,
}

impl Call {
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    pub fn is_bookkeeping(&self) -> bool {
        self.path.contains("/events") || self.path.contains("operule-ledger") || self.path.contains("operule-rollouts")
    }

    /// It made a child.
    pub fn created(&self) -> bool {
        self.code == 201 && !self.query.contains("dryRun") && !self.is_bookkeeping()
    }
}

/// What becomes of a request.
#[derive(Clone)]
pub enum Fault {
    None,
    /// The proxy answers with this code. A 429 asks for a pause of a second.
    Refuse(u16),
    /// The connection is closed, and the API server hears nothing.
    Reset,
    /// It is carried out, and then the connection is closed.
    LoseReply,
    /// The proxy answers with this, and the API server hears nothing.
    Answer(Value),
    /// A watch opens, and says that its version is too old.
    Expire,
    /// A watch opens, and says nothing.
    Stall,
    /// No answer ever comes. The token is cancelled once the request has got as far as it will.
    Hold {
        is_carried_out: bool,
        reached: CancellationToken,
    },
}

struct Shared {
    server: String,
    http: reqwest::Client,
    policy: Mutex<Policy>,
    calls: Mutex<Vec<Call>>,
    watch_delay: Mutex<Duration>,
    /// Each is cancelled to strike the watches that are open, and then replaced.
    cut: Mutex<CancellationToken>,
    stall: Mutex<CancellationToken>,
    /// Likewise, for all connections.
    forget: Mutex<CancellationToken>,
}

pub struct Proxy {
    test: Test,
    shared: Arc<Shared>,
    kubeconfig: NamedTempFile,
    _stop: DropGuard,
}

impl Proxy {
    pub fn start(test: &Test) -> Proxy {
        let sandbox = test.plane.sandbox();
        let authority = reqwest::Certificate::from_pem(&std::fs::read(sandbox.ca_file()).unwrap()).unwrap();
        let shared = Arc::new(Shared {
            server: sandbox.url(),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([authority])
                .build()
                .unwrap(),
            policy: Mutex::new(Box::new(|_| Fault::None)),
            calls: Mutex::default(),
            watch_delay: Mutex::default(),
            cut: Mutex::default(),
            stall: Mutex::default(),
            forget: Mutex::default(),
        });
        let listener = SERVERS.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (mut config, kubeconfig) = (read_yaml(&test.kubeconfig).remove(0), NamedTempFile::new().unwrap());
        config["clusters"][0]["cluster"]["server"] = format!("http://{}", listener.local_addr().unwrap()).into();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let stop = CancellationToken::new();
        SERVERS.spawn(
            stop.clone()
                .run_until_cancelled_owned(serve(listener, shared.clone(), stop.clone())),
        );
        Proxy {
            test: test.clone(),
            shared,
            kubeconfig,
            _stop: stop.drop_guard(),
        }
    }

    /// Starts an operator for the test's namespace behind this proxy, and does not wait.
    pub fn spawn(&self, flags: &[&str]) -> Operator {
        let kubeconfig = self.kubeconfig.path().to_str().unwrap();
        self.test.spawn(
            &[
                &["--namespace", &self.test.namespace, "--kubeconfig", kubeconfig],
                flags,
            ]
            .concat(),
        )
    }

    /// Decides on each request from now on.
    pub fn set(&self, policy: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.shared.policy.lock() = Box::new(policy);
    }

    pub fn heal(&self) {
        self.set(|_| Fault::None);
    }

    pub fn delay_watches(&self, delay: Duration) {
        *self.shared.watch_delay.lock() = delay;
    }

    /// Resets the connections of the watches that are open.
    pub fn cut_watches(&self) {
        std::mem::take(&mut *self.shared.cut.lock()).cancel();
    }

    /// The watches that are open stay so, and deliver nothing more.
    pub fn stall_watches(&self) {
        std::mem::take(&mut *self.shared.stall.lock()).cancel();
    }

    /// The connections that are open stay so, and carry nothing more. New ones work.
    pub fn forget_connections(&self) {
        std::mem::take(&mut *self.shared.forget.lock()).cancel();
    }

    /// The requests so far that pass the test, oldest first.
    pub fn calls(&self, matches: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.shared
            .calls
            .lock()
            .iter()
            .filter(|call| matches(call))
            .cloned()
            .collect()
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>, stop: CancellationToken) {
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        let forgotten = shared.forget.lock().clone();
        let shared = shared.clone();
        // In a task of its own, a request that has begun is carried out even if its sender dies.
        let service = hyper::service::service_fn(move |request| {
            let handled = tokio::spawn(shared.clone().handle(request));
            async { handled.await? }
        });
        let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut connection = std::pin::pin!(connection);
            if forgotten.run_until_cancelled(&mut connection).await.is_none() {
                std::future::pending::<()>().await;
            }
        }));
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Reply> {
        let (cut, stall) = (self.cut.lock().clone(), self.stall.lock().clone());
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes());
        let (method, mut path) = (request.method().clone(), request.uri().path().to_owned());
        if method == Method::POST {
            let object: Value = serde_json::from_slice(request.body())?;
            path = format!("{path}/{}", object["metadata"]["name"].as_str().unwrap_or_default());
        }
        let query = request.uri().query().unwrap_or_default().to_owned();
        let call = Call {
            method,
            path,
            query,
            at: Instant::now(),
            code: 0,
        };
        let (fault, is_watch) = (self.policy.lock()(&call), call.is_watch());
        let position = {
            let mut calls = self.calls.lock();
            calls.push(call);
            calls.len() - 1
        };
        match fault {
            Fault::None if is_watch => Ok(self.clone().relay(self.forward(request, position).await?, cut, stall)),
            Fault::None => {
                let response = self.forward(request, position).await?;
                Ok(whole(
                    response.status().as_u16(),
                    response.bytes().await.map_err(io::Error::other)?,
                ))
            }
            Fault::Refuse(code) => Ok(whole(code, status(code).to_string().into())),
            Fault::Answer(body) => Ok(whole(200, body.to_string().into())),
            Fault::Reset => Err(io::ErrorKind::ConnectionReset.into()),
            Fault::LoseReply => self
                .forward(request, position)
                .await
                .and(Err(io::ErrorKind::ConnectionReset.into())),
            Fault::Expire => Ok(whole(
                200,
                format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into(),
            )),
            Fault::Stall => Ok(Response::new(
                StreamBody::new(futures::stream::pending()).boxed_unsync(),
            )),
            Fault::Hold {
                is_carried_out,
                reached,
            } => {
                if is_carried_out {
                    self.forward(request, position).await?;
                }
                reached.cancel();
                std::future::pending().await
            }
        }
    }

    async fn forward(&self, request: Request<Bytes>, position: usize) -> io::Result<reqwest::Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let request = self.http.request(head.method, format!("{}{}", self.server, head.uri));
        let response = request
            .headers(head.headers)
            .body(body)
            .send()
            .await
            .map_err(io::Error::other)?;
        self.calls.lock()[position].code = response.status().as_u16();
        Ok(response)
    }

    /// Passes a watch on, each part once it is old enough.
    fn relay(self: Arc<Self>, mut watch: reqwest::Response, cut: CancellationToken, stall: CancellationToken) -> Reply {
        let (status, (sender, parts)) = (watch.status(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            let pump = async {
                while let Ok(Some(part)) = watch.chunk().await {
                    sender
                        .send((Instant::now() + *self.watch_delay.lock(), Ok(Frame::data(part))))
                        .ok();
                }
            };
            tokio::select! {
                biased;
                () = cut.cancelled() => drop(sender.send((Instant::now(), Err(io::ErrorKind::ConnectionReset.into())))),
                () = stall.cancelled() => sender.closed().await,
                () = sender.closed() => {}
                () = pump => {}
            }
        });
        let parts = futures::stream::unfold(parts, |mut parts| async {
            let (due, part) = parts.recv().await?;
            tokio::time::sleep_until(due.into()).await;
            Some((part, parts))
        });
        Response::builder()
            .status(status)
            .body(StreamBody::new(parts).boxed_unsync())
            .unwrap()
    }
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": format!("the proxy says {code}")})
}

fn whole(code: u16, body: Bytes) -> Reply {
    let reply = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    let reply = if code == 429 {
        reply.header(header::RETRY_AFTER, "1")
    } else {
        reply
    };
    reply
        .body(Full::new(body).map_err(io::Error::other).boxed_unsync())
        .unwrap()
}
