//! A real Kubernetes control plane on loopback that leaves nothing behind.

mod audit;
mod binaries;
mod credentials;
mod download;
mod error;
pub(crate) mod helm;
mod install;
pub mod node;
mod prefix;
mod process;
mod servers;

use std::path::{Path, PathBuf};

pub use audit::Request;
pub use error::Error;

use audit::AuditLog;
use credentials::Credentials;
use process::Server;
use servers::Launcher;

/// The controllers of kube-controller-manager that are of use without nodes.
pub const CONTROLLERS: &[&str] = &[
    "garbagecollector",
    "namespace",
    "serviceaccount",
    "deployment",
    "replicaset",
    "replicationcontroller",
    "statefulset",
    "daemonset",
    "job",
    "cronjob",
    "disruption",
    "ttl-after-finished",
    "resourcequota",
    "clusterrole-aggregation",
    // Admission gives claims and volumes a finalizer that only these two remove.
    "pvc-protection",
    "pv-protection",
];

/// How the API server is set up.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keep the audit log that [`Sandbox::requests_by`] reads.
    pub audit: bool,
    /// Admission plugins to enable beside the default ones.
    pub admission_plugins: Vec<String>,
}

/// A running control plane, which ends when it is dropped or when this process ends in any way.
///
/// It is tied to no thread and no runtime.
pub struct Sandbox {
    // Fields drop in this order, and the launcher's directory waits for every server to end.
    controller_manager: tokio::sync::Mutex<Option<Server>>,
    api_server: tokio::sync::Mutex<Option<Server>>,
    etcd: tokio::sync::Mutex<Server>,
    launcher: Launcher,
    port: u16,
    kubeconfig: PathBuf,
    audit: Option<parking_lot::Mutex<AuditLog>>,
}

impl Sandbox {
    /// Starts etcd and the API server, installing them first if need be, and waits until they are ready.
    pub async fn start(options: Options) -> Result<Sandbox, Error> {
        let launcher = Launcher::new(install::find_or_install().await?, options)?;
        let etcd = launcher.etcd().await?;
        let api_server = launcher.api_server(etcd.port(), None).await?;
        let port = api_server.port();
        Ok(Sandbox {
            controller_manager: None.into(),
            api_server: Some(api_server).into(),
            etcd: etcd.into(),
            port,
            kubeconfig: launcher.credentials.admin_kubeconfig(&servers::url(port))?,
            audit: launcher.audit_log().map(|path| AuditLog::new(path).into()),
            launcher,
        })
    }

    /// Starts kube-controller-manager with these controllers, in place of any that run already.
    ///
    /// Install CRDs first: the garbage collector looks for new kinds only every 30 seconds.
    pub async fn start_controllers(&self, controllers: &[&str]) -> Result<(), Error> {
        let mut running = self.controller_manager.lock().await;
        *running = None;
        if !controllers.is_empty() {
            *running = Some(self.launcher.controller_manager(self.port, controllers).await?);
        }
        Ok(())
    }

    /// Kills the API server and starts it again, on the same port and with the same data.
    pub async fn restart_api_server(&self) -> Result<(), Error> {
        let mut running = self.api_server.lock().await;
        *running = None;
        let etcd_port = self.etcd.lock().await.port();
        *running = Some(self.launcher.api_server(etcd_port, Some(self.port)).await?);
        Ok(())
    }

    /// Saves a snapshot of etcd, in place of any earlier one. Needs `etcdctl` beside `etcd`.
    pub async fn back_up_etcd(&self) -> Result<(), Error> {
        let etcd = self.etcd.lock().await;
        self.launcher.save_snapshot(etcd.port()).await
    }

    /// Kills the API server and etcd, and starts them again with what [`Sandbox::back_up_etcd`] saved. Revisions go back.
    pub async fn restore_etcd(&self) -> Result<(), Error> {
        let mut api_server = self.api_server.lock().await;
        let mut etcd = self.etcd.lock().await;
        *api_server = None;
        *etcd = self.launcher.restored_etcd().await?;
        *api_server = Some(self.launcher.api_server(etcd.port(), Some(self.port)).await?);
        Ok(())
    }

    /// The kubeconfig of the user `admin`, who may do everything.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig that impersonates `user`, with `namespace` as its context's namespace.
    pub fn kubeconfig_as(&self, user: &str, groups: &[&str], namespace: &str) -> Result<PathBuf, Error> {
        self.credentials()
            .impersonating_kubeconfig(&self.url(), user, groups, namespace)
    }

    /// A new client for `admin` that belongs to the calling runtime and uses no proxy.
    pub async fn client(&self) -> Result<kube::Client, Error> {
        // Loading the kubeconfig would read the proxy variables.
        let mut config = kube::Config::new(
            self.url()
                .parse::<http::Uri>()
                .map_err(|error| Error::Client(error.into()))?,
        );
        config.root_cert = Some(vec![self.credentials().ca_der.clone()]);
        config.auth_info.token = Some(self.token().into());
        kube::Client::try_from(config).map_err(|error| Error::Client(error.into()))
    }

    /// The API server's address, such as `https://127.0.0.1:23456`.
    pub fn url(&self) -> String {
        servers::url(self.port)
    }

    /// The PEM file of the authority that signed the API server's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.credentials().ca_file.clone()
    }

    /// The bearer token of `admin`.
    pub fn token(&self) -> &str {
        &self.credentials().admin_token
    }

    /// The kubectl that was found or installed with the servers.
    pub fn kubectl(&self) -> Option<PathBuf> {
        self.launcher.binaries.kubectl.clone()
    }

    /// Every request so far that was made as `user`, oldest first. Needs [`Options::audit`].
    pub fn requests_by(&self, user: &str) -> Result<Vec<Request>, Error> {
        self.audit.as_ref().ok_or(Error::AuditOff)?.lock().requests_by(user)
    }

    fn credentials(&self) -> &Credentials {
        &self.launcher.credentials
    }
}
