//! How each server is started, and how to tell that it is ready.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    ops::Range,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    Error, Options, audit,
    binaries::{API_SERVER, Binaries, CONTROLLER_MANAGER, ETCD},
    credentials::{
        ACCOUNT_PUBLIC_KEY, ACCOUNT_SIGNING_KEY, AUTHORITY, CONTROLLER_KUBECONFIG, Credentials, SERVING_CERTIFICATE,
        SERVING_KEY, TOKENS,
    },
    process::{Directory, Server},
};

/// Below the ports that systems give to outgoing connections, one of which could take ours during a restart.
const PORTS: Range<u16> = 15_000..30_000;
const PORT_ATTEMPTS: usize = 8;
const START_TIMEOUT: Duration = Duration::from_secs(120);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

const AUDIT_POLICY: &str = "audit-policy.json";
const AUDIT_LOG: &str = "audit.log";
const ETCDCTL: &str = "etcdctl";
const SNAPSHOT: &str = "etcd-snapshot.db";

/// What a new etcd starts with.
#[derive(Clone, Copy, PartialEq)]
enum Data {
    Nothing,
    Snapshot,
}

pub(super) fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

/// Starts servers in one directory. They run inside it, so their flags name its files by relative paths.
pub(super) struct Launcher {
    pub(super) binaries: Binaries,
    pub(super) credentials: Credentials,
    options: Options,
    directory: Directory,
}

impl Launcher {
    pub(super) fn new(binaries: Binaries, options: Options) -> Result<Launcher, Error> {
        let directory = Directory::create()?;
        let credentials = Credentials::generate(directory.path())?;
        if options.audit {
            let policy = directory.path().join(AUDIT_POLICY);
            fs::write(&policy, audit::policy().to_string()).map_err(Error::io("write", &policy))?;
        }
        Ok(Launcher {
            binaries,
            credentials,
            options,
            directory,
        })
    }

    pub(super) fn audit_log(&self) -> Option<PathBuf> {
        self.options.audit.then(|| self.directory.path().join(AUDIT_LOG))
    }

    pub(super) async fn etcd(&self) -> Result<Server, Error> {
        self.etcd_with(Data::Nothing).await
    }

    pub(super) async fn restored_etcd(&self) -> Result<Server, Error> {
        self.etcd_with(Data::Snapshot).await
    }

    pub(super) async fn save_snapshot(&self, etcd_port: u16) -> Result<(), Error> {
        self.snapshot("save", &[format!("--endpoints=http://127.0.0.1:{etcd_port}")])
            .await
    }

    /// Runs `etcdctl snapshot` to its end.
    async fn snapshot(&self, command: &str, flags: &[String]) -> Result<(), Error> {
        let mut args = vec!["snapshot".to_owned(), command.to_owned(), SNAPSHOT.to_owned()];
        args.extend_from_slice(flags);
        let mut process = self
            .directory
            .spawn(ETCDCTL, &self.binaries.etcd.with_file_name(ETCDCTL), &args, 0)?;
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            match process.exit_status()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(process.failure(format!("failed ({status})"))),
                None => tokio::time::sleep(PROBE_INTERVAL).await,
            }
        }
        Err(process.failure(format!("had not ended after {} s", START_TIMEOUT.as_secs())))
    }

    async fn etcd_with(&self, data: Data) -> Result<Server, Error> {
        retry_if_port_taken(|| async {
            let port = free_port()?;
            let clients = format!("http://127.0.0.1:{port}");
            let peers = format!("http://127.0.0.1:{}", free_port()?);
            let member = format!("sandbox-{:016x}", fastrand::u64(..));
            let mut args = vec![
                format!("--name={member}"),
                format!("--data-dir=etcd-{member}"),
                format!("--initial-advertise-peer-urls={peers}"),
                format!("--initial-cluster={member}={peers}"),
            ];
            if data == Data::Snapshot {
                self.snapshot("restore", &args).await?;
            }
            args.extend([
                format!("--listen-client-urls={clients}"),
                format!("--advertise-client-urls={clients}"),
                format!("--listen-peer-urls={peers}"),
                "--unsafe-no-fsync".into(),
            ]);
            let server = self.directory.spawn(ETCD, &self.binaries.etcd, &args, port)?;
            // etcd answers once it holds both ports; the name shows that it is not another sandbox's etcd.
            self.until_ready(server, &[format!("{peers}/members")], |body| body.contains(&member))
                .await
        })
        .await
    }

    /// Starts the API server on `port`, or else on any free one.
    pub(super) async fn api_server(&self, etcd_port: u16, port: Option<u16>) -> Result<Server, Error> {
        retry_if_port_taken(|| async {
            let port = port.map_or_else(free_port, Ok)?;
            let args = self.api_server_args(etcd_port, port);
            let server = self
                .directory
                .spawn(API_SERVER, &self.binaries.api_server, &args, port)?;
            let probes = ["readyz", "api/v1/namespaces/default"].map(|path| format!("{}/{path}", url(port)));
            self.until_ready(server, &probes, |_| true).await
        })
        .await
    }

    fn api_server_args(&self, etcd_port: u16, port: u16) -> Vec<String> {
        let mut args = serving_args(port);
        args.extend([
            format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
            "--advertise-address=127.0.0.1".into(),
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none".into(),
            format!("--token-auth-file={TOKENS}"),
            format!("--client-ca-file={AUTHORITY}"),
            "--authorization-mode=RBAC".into(),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            format!("--service-account-key-file={ACCOUNT_PUBLIC_KEY}"),
            format!("--service-account-signing-key-file={ACCOUNT_SIGNING_KEY}"),
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            "--allow-privileged".into(),
        ]);
        let plugins = &self.options.admission_plugins;
        args.extend(
            plugins
                .iter()
                .map(|plugin| format!("--enable-admission-plugins={plugin}")),
        );
        if !plugins.iter().any(|plugin| plugin == "ServiceAccount") {
            args.push("--disable-admission-plugins=ServiceAccount".into());
        }
        if self.options.audit {
            args.extend([
                format!("--audit-policy-file={AUDIT_POLICY}"),
                format!("--audit-log-path={AUDIT_LOG}"),
                "--audit-log-mode=blocking".into(),
                // In megabytes. The log must never rotate under its reader, and 0 can mean 100.
                "--audit-log-maxsize=1000000".into(),
            ]);
        }
        args
    }

    pub(super) async fn controller_manager(&self, api_port: u16, controllers: &[&str]) -> Result<Server, Error> {
        self.credentials.controller_kubeconfig(&url(api_port))?;
        let controllers = controllers.join(",");
        retry_if_port_taken(|| async {
            let port = free_port()?;
            let mut args = serving_args(port);
            args.extend([
                format!("--kubeconfig={CONTROLLER_KUBECONFIG}"),
                format!("--controllers={controllers}"),
                "--leader-elect=false".into(),
                "--kube-api-qps=1000".into(),
                "--kube-api-burst=2000".into(),
                // Else it creates the default one, under /usr.
                "--flex-volume-plugin-dir=volume-plugins".into(),
            ]);
            let server = self
                .directory
                .spawn(CONTROLLER_MANAGER, &self.binaries.controller_manager, &args, port)?;
            // The only check is `ping` until the controllers have started and added theirs.
            let started = |body: &str| body.lines().any(|line| line.starts_with("[+]") && line != "[+]ping ok");
            self.until_ready(server, &[format!("{}/healthz?verbose", url(port))], started)
                .await
        })
        .await
    }

    /// Waits until each of `urls` has answered with success and a body that `is_ready` accepts.
    async fn until_ready(
        &self,
        mut server: Server,
        urls: &[String],
        is_ready: impl Fn(&str) -> bool,
    ) -> Result<Server, Error> {
        let client = self.probe_client().map_err(|error| Error::Client(error.into()))?;
        let deadline = Instant::now() + START_TIMEOUT;
        for url in urls {
            while !self.probe(&client, url).await.is_ok_and(|body| is_ready(&body)) {
                if let Some(status) = server.exit_status()? {
                    return Err(server.failure(format!("ended while starting ({status})")));
                }
                if Instant::now() > deadline {
                    return Err(server.failure(format!("was not ready after {} s", START_TIMEOUT.as_secs())));
                }
                tokio::time::sleep(PROBE_INTERVAL).await;
            }
        }
        Ok(server)
    }

    /// A client that trusts only this sandbox, and so cannot take another's server for ours.
    fn probe_client(&self) -> reqwest::Result<reqwest::Client> {
        let authority = reqwest::Certificate::from_der(&self.credentials.ca_der)?;
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        builder.tls_certs_only([authority]).timeout(PROBE_TIMEOUT).build()
    }

    async fn probe(&self, client: &reqwest::Client, url: &str) -> reqwest::Result<String> {
        let mut request = client.get(url);
        if url.starts_with("https:") {
            // This user's requests stay out of the audit log.
            request = request.bearer_auth(&self.credentials.controller_token);
        }
        request.send().await?.error_for_status()?.text().await
    }
}

fn serving_args(port: u16) -> Vec<String> {
    vec![
        "--bind-address=127.0.0.1".into(),
        format!("--secure-port={port}"),
        format!("--tls-cert-file={SERVING_CERTIFICATE}"),
        format!("--tls-private-key-file={SERVING_KEY}"),
    ]
}

/// A port that is free now. Another process may still take it before the server does.
fn free_port() -> Result<u16, Error> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    (0..100)
        .find_map(|_| bind(fastrand::u16(PORTS)).ok())
        .map_or_else(|| bind(0), Ok)
        .and_then(|listener| Ok(listener.local_addr()?.port()))
        .map_err(|cause| Error::Io {
            action: "find a free port on 127.0.0.1".into(),
            cause,
        })
}

async fn retry_if_port_taken<F: Future<Output = Result<Server, Error>>>(
    start: impl Fn() -> F,
) -> Result<Server, Error> {
    for _ in 1..PORT_ATTEMPTS {
        match start().await {
            Err(Error::Program { log, .. }) if log.contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_server_whose_port_was_taken_is_started_again() {
        let launcher = Launcher::new(
            crate::sandbox::install::find_or_install().await.unwrap(),
            Options::default(),
        )
        .unwrap();
        let holder = launcher.etcd().await.unwrap();
        let attempts = AtomicUsize::new(0);
        let server = retry_if_port_taken(|| async {
            if attempts.fetch_add(1, Ordering::Relaxed) > 0 {
                return launcher.etcd().await;
            }
            let args = launcher.api_server_args(holder.port(), holder.port());
            let server = launcher
                .directory
                .spawn(API_SERVER, &launcher.binaries.api_server, &args, holder.port())?;
            launcher.until_ready(server, &[url(holder.port())], |_| true).await
        })
        .await
        .unwrap();
        assert_eq!(attempts.load(Ordering::Relaxed), 2);
        assert_ne!(server.port(), holder.port());
    }
}
