//! `operule run`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use clap::Args;
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Failure, Outcome,
    connect::{ClusterArgs, Connected},
    output::{self, TextOrJson},
};
use crate::{
    cluster::{
        api::{self, Fence},
        background,
        polls::{Fetcher, Route},
    },
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::{
        Engine, Share,
        catalog::{Catalog, Complain},
        lease::Lease,
        metrics::Metrics,
        records::{self, RecordBook},
        reserved::Reserved,
        server,
    },
    object::duration,
};

#[derive(Args)]
pub struct Run {
    /// Install the rules' CRDs, and update those that Operule installed
    #[arg(long)]
    install_crds: bool,
    /// Create the objects in this file whenever they are missing
    #[arg(long, value_name = "FILE")]
    create_missing: Option<PathBuf>,
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// Serve /healthz, /readyz and /metrics on this address
    #[arg(long, value_name = "ADDR:PORT", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The log format
    #[arg(long, value_enum, default_value_t)]
    log_format: TextOrJson,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Which parents are this operator's.
#[derive(Args)]
pub struct ShareArgs {
    /// Handle only the parents in this namespace
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// Handle only the parents with these labels, such as `tier=gold,env!=test`
    #[arg(long, short = 'l')]
    pub selector: Option<String>,
    /// The name of this installation. It is the prefix of the names of its Lease, ConfigMaps and Secrets
    #[arg(long, default_value = "operule")]
    pub name: String,
}

impl ShareArgs {
    pub fn share(&self, home: &str) -> Share {
        Share {
            name: self.name.clone(),
            home: home.to_owned(),
            namespaces: self.namespace.as_deref().unwrap_or_default().into(),
            selector: self.selector.clone().unwrap_or_default(),
        }
    }
}

#[derive(Args)]
pub struct EngineArgs {
    #[command(flatten)]
    share: ShareArgs,
    /// How long to wait after a reload before deleting or replacing anything [default: 10s; 1s on a local control
    /// plane]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    prune_delay: Option<Duration>,
    /// How long a restored parent waits for its claims and generated values before it gets new ones
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    restore_wait: Duration,
    /// Send `http` inputs for HOST, or for `*`, to this address; repeatable
    #[arg(long, value_name = "HOST=ADDR:PORT")]
    connect_to: Vec<Route>,
    /// Poll only the hosts that --connect-to names
    #[arg(long)]
    only_connect_to: bool,
    /// How many parents to reconcile at the same time
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// How long a watch may be silent before it is opened again
    #[arg(long, value_name = "DURATION", default_value = "100s", value_parser = duration::parse)]
    watch_timeout: Duration,
    /// How often to repeat the Event for a problem that persists. Keep it below the cluster's event TTL
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::parse)]
    event_renewal: Duration,
}

impl EngineArgs {
    /// The engine, and the task that feeds it rules. `is_local` is for a throw-away control plane.
    pub fn engine(
        self,
        loader: Loader,
        directory: Directory,
        cluster: Connected,
        complain: Complain,
        is_local: bool,
    ) -> (Engine, AbortOnDropHandle<()>) {
        let metrics = Arc::new(Metrics::default());
        let catalog = Catalog::new(loader, directory, complain, metrics.clone());
        let engine = Engine {
            api: cluster.api,
            share: self.share.share(&cluster.namespace),
            rules: catalog.subscribe(),
            prune_delay: self
                .prune_delay
                .unwrap_or(Duration::from_secs(if is_local { 1 } else { 10 })),
            restore_wait: self.restore_wait,
            installs_crds: false,
            fixed_objects: None,
            workers: self.workers.into(),
            spare_threads: None,
            event_renewal: self.event_renewal.max(Duration::from_secs(1)),
            watch_patience: self.watch_timeout.max(Duration::from_secs(1)),
            fetcher: Arc::new(Fetcher::new(self.connect_to, self.only_connect_to || is_local)),
            metrics,
            observer: None,
            records: tokio::sync::watch::Sender::default(),
        };
        (engine, background::spawn("the reloader", catalog.follow()))
    }
}

/// `:8080` is every interface.
fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let host = if text.starts_with(':') { "[::]" } else { "" };
    format!("{host}{}", text.replace("localhost", "127.0.0.1"))
        .parse()
        .map_err(|_| "expected an address such as 127.0.0.1:8080")
}

/// Loads a directory in which at least one rule is good.
pub fn load_some(loader: &Loader) -> Result<Directory, Failure> {
    let directory = super::load(loader)?;
    if directory.rules.is_empty() {
        Err(none_loaded(&directory))
    } else {
        Ok(directory)
    }
}

fn none_loaded(directory: &Directory) -> Failure {
    let none = Diagnostic::new("no rule loaded").help("fix the errors above, or add a rule file to rules/");
    Failure::Errors(directory.errors().cloned().chain([none]).collect())
}

/// Whether the cluster has the last good version of a rule that is broken here.
async fn has_stored_rule(directory: &Directory, share: &ShareArgs, cluster: Option<&Connected>) -> bool {
    let Some(Connected { api, namespace }) = cluster else {
        return false;
    };
    let name = share.share(namespace).object_name(records::PURPOSE);
    let records = RecordBook::new(api.clone(), namespace, &name).read().await;
    records.unwrap_or_default().iter().any(|(rule, record)| {
        let scope = record.scope.as_ref().filter(|_| !record.is_removed);
        scope.is_some_and(|scope| directory.broken.iter().any(|broken| broken.holds(rule, &scope.file)))
    })
}

/// Is cancelled by SIGTERM or Ctrl-C.
pub fn stop_signal() -> Result<CancellationToken, Failure> {
    let listen = |kind| signal(kind).map_err(|error| Failure::new(format!("cannot listen for signals: {error}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        signalled.cancel();
    });
    Ok(stop)
}

impl Run {
    /// The engine runs on one thread of its own, and takes this runtime's for a backlog.
    pub async fn execute(self, loader: Loader) -> Outcome {
        let spare_threads = Handle::current();
        let operate = move || super::run_to_end(1, self.operate(loader, spare_threads));
        let ended = tokio::task::spawn_blocking(operate).await;
        ended.unwrap_or_else(|_| Err(super::bug()))
    }

    async fn operate(self, loader: Loader, spare_threads: Handle) -> Outcome {
        output::start_logging(self.log_format, "info");
        let stop = stop_signal()?;
        // A deployed replica that exited would only crash again; one that stays shows the error and takes the fix.
        let directory = super::load(&loader)?;
        let needs_stored_rule = directory.rules.is_empty() && !self.leader_elect;
        if needs_stored_rule && directory.broken.is_empty() {
            return Err(none_loaded(&directory));
        }
        let Some(cluster) = stop.run_until_cancelled(self.cluster.connect()).await else {
            return Ok(());
        };
        if needs_stored_rule && !has_stored_rule(&directory, &self.engine.share, cluster.as_ref().ok()).await {
            return Err(none_loaded(&directory));
        }
        let complain: Complain = match self.log_format {
            TextOrJson::Text => Box::new(output::complain),
            TextOrJson::Json => Box::new(|error| tracing::error!(%error, "cannot load")),
        };
        let (mut engine, _reloading) = self.engine.engine(loader, directory, cluster?, complain, false);
        engine.spare_threads = Some(spare_threads);
        engine.installs_crds = self.install_crds;
        engine.fixed_objects = self.create_missing;
        let reserved = Reserved::start().map_err(|error| Failure::new(format!("cannot start a thread: {error}")))?;
        let _serving = match self.listen {
            Some(address) => Some(listen(address, &engine, &reserved, &stop)?),
            None => None,
        };
        if self.leader_elect {
            lead(engine, &reserved, &stop).await;
        } else {
            // With a Lease, its renewals show when connections have died.
            let _probing = reserved.spawn("the probe", api::probe(engine.api.clone()));
            engine.metrics.set_leader(true);
            engine.run(&stop).await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn listen(
    address: SocketAddr,
    engine: &Engine,
    reserved: &Reserved,
    stop: &CancellationToken,
) -> Result<AbortOnDropHandle<()>, Failure> {
    let listener = reserved.within(|| server::bind(address));
    let listener = listener.map_err(|error| Failure::new(format!("cannot listen on {address}: {error}")))?;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), "listening");
    Ok(reserved.spawn(
        "the HTTP server",
        server::serve(listener, engine.metrics.clone(), stop.clone()),
    ))
}

/// Runs the engine whenever this process holds the Lease.
async fn lead(mut engine: Engine, reserved: &Reserved, stop: &CancellationToken) {
    let fence = Fence::default();
    engine.api = engine.api.behind(fence.clone());
    let lease = Lease::new(
        &engine.api,
        fence,
        &engine.share.home,
        &engine.share.object_name("leader"),
    );
    let (announcer, mut terms) = mpsc::unbounded_channel();
    tracing::info!("waiting for the Lease");
    let election = reserved.spawn("the Lease", lease.run(announcer));
    while let Some(Some(term)) = stop.run_until_cancelled(terms.recv()).await {
        tracing::info!("leading");
        engine.metrics.set_leader(true);
        tokio::select! {
            biased;
            () = term.lost.cancelled() => tracing::warn!("lost the Lease; writes have stopped"),
            () = engine.run(stop) => {}
        }
        engine.metrics.set_leader(false);
    }
    // The election ends when no one listens, and gives the Lease up first.
    drop(terms);
    election.await.ok();
}
