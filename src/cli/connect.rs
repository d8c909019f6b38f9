//! Reaches a cluster.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use clap::Args;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::{
    cluster::{ApiError, api::Api},
    diagnostic::Diagnostic,
};

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, the pod's service account, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

pub struct Connected {
    pub api: Api,
    /// The pod's namespace, or the context's.
    pub namespace: String,
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl ClusterArgs {
    async fn config(&self) -> Result<Config, String> {
        let is_chosen = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if !is_chosen && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                return Config::incluster().map_err(|error| error.to_string());
            }
            None => Kubeconfig::read(),
        };
        // A parse error quotes the file, credentials and all.
        let first_line =
            |error: kube::config::KubeconfigError| error.to_string().lines().next().unwrap_or_default().to_owned();
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Config::from_custom_kubeconfig(kubeconfig.map_err(first_line)?, &options)
            .await
            .map_err(first_line)
    }

    pub async fn connect(&self) -> Result<Connected, Diagnostic> {
        let unknown = |cause| {
            Diagnostic::new(format!("no cluster to use: {cause}")).help("give --kubeconfig, or try `operule dev`")
        };
        let mut config = self.config().await.map_err(unknown)?;
        if is_loopback(&config.cluster_url) {
            config.proxy_url = None;
        }
        config.connect_timeout = Some(Duration::from_secs(10));
        let url = config.cluster_url.to_string();
        let namespace = config.default_namespace.clone();
        let unreachable = |error: ApiError| {
            let message = format!("cannot reach the cluster at {}: {error}", url.trim_end_matches('/'));
            Diagnostic::new(message).help("check --kubeconfig and --context")
        };
        let api = Api::connecting(move || {
            kube::Client::try_from(config.clone()).map_err(|error| ApiError::transport(&error))
        });
        api.get_json("/api").await.map_err(unreachable)?;
        Ok(Connected { api, namespace })
    }
}
