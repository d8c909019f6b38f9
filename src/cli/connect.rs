//! Reaches a cluster.

mod advice;
mod kubeconfig;

use std::{path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use clap::Args;
use kube::config::Config;

use crate::{
    cluster::{
        ApiError,
        api::{
            Api,
            login::{Identity, Login},
        },
    },
    diagnostic::Diagnostic,
};

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, the pod's service account, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

pub struct Connected {
    pub api: Api,
    /// The pod's namespace, or the context's.
    pub namespace: String,
}

impl ClusterArgs {
    async fn config(&self) -> Result<Config, String> {
        let mut files = match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None => kubeconfig::listed_files(),
        };
        if files.is_empty() {
            if self.context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
                return Config::incluster().map_err(|error| error.to_string());
            }
            let home = std::env::home_dir().ok_or("there is no home folder to hold .kube/config")?;
            files.push(home.join(".kube/config"));
        }
        kubeconfig::select(kubeconfig::read_all(&files)?, self.context.clone()).await
    }

    pub async fn connect(&self) -> Result<Connected, Diagnostic> {
        let unknown = |cause| {
            Diagnostic::new(format!("no cluster to use: {cause}")).help("give --kubeconfig, or try `operule dev`")
        };
        let mut config = self.config().await.map_err(unknown)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        let login = kubeconfig::take_login(&mut config.auth_info).map(Login::new);
        let namespace = config.default_namespace.clone();
        let proxy = config.proxy_url.clone();
        let route = route(&config);
        let api = Api::connecting(login, move |identity| client(config.clone(), identity));
        if let Err(error) = api.get_json("/api").await {
            let message = format!("cannot reach the cluster at {route}: {error}");
            return Err(Diagnostic::new(message).help(advice::on(&error, proxy.as_ref())));
        }
        Ok(Connected { api, namespace })
    }
}

/// The server's address, and the proxy's without its password.
fn route(config: &Config) -> String {
    let server = config.cluster_url.to_string();
    let server = server.trim_end_matches('/');
    match config.proxy_url.as_ref().and_then(http::Uri::authority) {
        Some(proxy) => {
            let address = proxy.as_str().rsplit('@').next().unwrap_or_default();
            format!("{server} through the proxy {address}")
        }
        None => server.to_owned(),
    }
}

fn client(mut config: Config, identity: Option<&Identity>) -> Result<kube::Client, ApiError> {
    if let Some(identity) = identity {
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&identity.certificate));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&identity.key).into());
    }
    kube::Client::try_from(config).map_err(|error| ApiError::new(0, error.to_string()))
}
