//! The connections to the API server, and what is done when they die without a word.
//!
//! A proxy or NAT that forgets its connections swallows what is sent on them, while it serves new ones. Nothing tells
//! that from a quiet watch, so something that is asked regularly has to notice: the Lease or, without one, [`probe`].

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Api,
    login::{Credential, Identity, Login},
};
use crate::cluster::Result;

const PROBE_EVERY: Duration = Duration::from_secs(5);
/// After this long without an answer, a second probe is sent on another connection.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
/// How much later than the second probe the first may be answered, on a server that is merely slow.
const PROBE_GRACE: Duration = Duration::from_secs(1);

/// Makes a client with no connections yet, which shows this certificate if one is given.
pub type Connect = Arc<dyn Fn(Option<&Identity>) -> Result<kube::Client> + Send + Sync>;

#[derive(Default)]
struct Pool {
    /// Made on first use, so that its tasks belong to the runtime that uses it.
    client: Option<kube::Client>,
    /// The certificate that `client` was given.
    identity: Option<Identity>,
    abandoned: CancellationToken,
}

pub struct Connections {
    login: Option<Arc<Login>>,
    connect: Connect,
    pool: Mutex<Pool>,
}

impl Connections {
    pub fn new(login: Option<Arc<Login>>, connect: Connect) -> Self {
        Self {
            login,
            connect,
            pool: Mutex::default(),
        }
    }

    /// To the same server, sharing only the credentials.
    pub fn separate(&self) -> Self {
        Self::new(self.login.clone(), self.connect.clone())
    }

    /// An empty one where the client has all the credentials in it.
    pub(super) async fn credential(&self, refused: Option<&Arc<Credential>>) -> Result<Arc<Credential>> {
        match &self.login {
            Some(login) => login.credential(refused).await,
            None => Ok(Arc::default()),
        }
    }

    /// A certificate is shown when a connection is made, so a new one takes a new client.
    pub fn client(&self, identity: Option<&Identity>) -> Result<kube::Client> {
        let mut pool = self.pool.lock();
        if let Some(client) = &pool.client
            && pool.identity.as_ref() == identity
        {
            return Ok(client.clone());
        }
        let client = (self.connect)(identity)?;
        pool.identity = identity.cloned();
        Ok(pool.client.insert(client).clone())
    }

    /// Is cancelled when the connections that are open now are abandoned.
    pub fn abandoned(&self) -> CancellationToken {
        self.pool.lock().abandoned.clone()
    }

    /// Later requests use new connections. Those in flight go on.
    pub fn close_idle(&self) {
        self.pool.lock().client = None;
    }

    /// Later requests use new connections, and those in flight fail at once.
    pub fn abandon(&self) {
        let old = std::mem::take(&mut *self.pool.lock());
        old.abandoned.cancel();
    }
}

/// Runs until it is dropped, and makes `api` reconnect whenever an old connection is silent while a new one answers.
pub async fn probe(api: Api) {
    let prober = api.separate();
    // Any outcome but silence will do: a connection that breaks says so itself.
    let ask = || prober.get_json("/version");
    let is_answer = |reply: Result<_>| reply.err().is_none_or(|refusal| refusal.code != 0);
    loop {
        let second_opinion = async {
            sleep(PROBE_PATIENCE).await;
            while !timeout(PROBE_PATIENCE, ask()).await.is_ok_and(is_answer) {
                sleep(PROBE_GRACE).await;
            }
            sleep(PROBE_GRACE).await;
        };
        tokio::select! {
            biased;
            _ = ask() => {}
            () = second_opinion => {
                tracing::warn!("connections to the API server have gone silent; opening new ones");
                api.reconnect();
            }
        }
        sleep(PROBE_EVERY).await;
    }
}
