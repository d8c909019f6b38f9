//! An HTTP server on loopback that stands for the runner in a Pod.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    runtime::Runtime,
    task::JoinHandle,
};

use crate::support::eventually;

const JOB_NAMES: [&str; 3] = ["neco_bootstrap", "neco_apps_bootstrap", "user_defined_command"];

/// The body that gives the first jobs these states.
pub fn jobs(states: &[&str]) -> String {
    let job = |(name, state)| json!({"name": name, "status": state, "startTime": "2030-01-31T12:00:00Z"});
    json!({"jobs": JOB_NAMES.iter().zip(states).map(job).collect::<Vec<Value>>()}).to_string()
}

/// What `/status` answers. Any other path says that all jobs are complete.
#[derive(Clone, Default)]
pub struct Reply {
    bytes: String,
    /// After the bytes, wait for the client to hang up.
    stalls: bool,
}

impl Reply {
    pub fn ok(body: &str) -> Reply {
        Reply::with_head("200 OK", body)
    }

    /// `head` is the status, and any headers after it.
    pub fn with_head(head: &str, body: &str) -> Reply {
        let length = body.len();
        let bytes = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
        Reply { bytes, stalls: false }
    }

    /// Sends just these bytes, and hangs up.
    pub fn raw(bytes: &str) -> Reply {
        Reply {
            bytes: bytes.into(),
            stalls: false,
        }
    }

    pub fn then_stall(self) -> Reply {
        Reply { stalls: true, ..self }
    }
}

#[derive(Default)]
struct State {
    reply: Reply,
    requests: Vec<String>,
    stalled: usize,
}

pub struct Runner {
    state: Arc<Mutex<State>>,
    /// Bound and never listening: it keeps the port ours while connections are refused.
    reservation: TcpSocket,
    listener: Option<JoinHandle<()>>,
    runtime: Runtime,
}

impl Runner {
    pub fn start(reply: Reply) -> Runner {
        let mut runner = Runner {
            state: Arc::new(Mutex::new(State {
                reply,
                ..State::default()
            })),
            reservation: bind((Ipv4Addr::LOCALHOST, 0).into()),
            listener: None,
            runtime: tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()
                .unwrap(),
        };
        runner.listen();
        runner
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    pub fn listen(&mut self) {
        let _context = self.runtime.enter();
        let (listener, state) = (bind(self.address()).listen(16).unwrap(), self.state.clone());
        self.listener = Some(tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, state.clone()));
            }
        }));
    }

    pub fn refuse_connections(&mut self) {
        let listener = self.listener.take().unwrap();
        listener.abort();
        assert!(self.runtime.block_on(listener).unwrap_err().is_cancelled());
    }

    pub fn answer(&self, reply: Reply) {
        self.state.lock().reply = reply;
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }

    /// How many clients are waiting for the rest of a reply.
    pub fn stalled(&self) -> usize {
        self.state.lock().stalled
    }

    #[track_caller]
    pub fn wait_requests(&self, more: usize) {
        let wanted = self.requests().len() + more;
        eventually("the runner is polled", || self.requests().len() >= wanted);
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn answer(stream: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let reply = {
        let mut state = state.lock();
        state.requests.push(head.clone());
        if head.starts_with("GET /status ") {
            state.reply.clone()
        } else {
            Reply::ok(&jobs(&["Completed"]))
        }
    };
    stream.write_all(reply.bytes.as_bytes()).await?;
    if reply.stalls {
        state.lock().stalled += 1;
        let hung_up = stream.read_to_end(&mut Vec::new()).await;
        state.lock().stalled -= 1;
        hung_up?;
    }
    Ok(())
}
