//! Reads kubeconfigs with kube, and mends what it reads otherwise than kubectl does.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use http::Uri;
use kube::config::{AuthInfo, Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde_json::{Value as Json, json};

use crate::cluster::api::login::Source;

const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const SOCKS_PORT: u16 = 1080;

/// The files that `KUBECONFIG` lists.
pub fn listed_files() -> Vec<PathBuf> {
    let paths = std::env::var_os("KUBECONFIG").unwrap_or_default();
    std::env::split_paths(&paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

/// Merges the files. Any may be absent, so long as one is there.
pub fn read_all(files: &[PathBuf]) -> Result<Kubeconfig, String> {
    let is_any_there = files.iter().any(|file| file.exists());
    let mut merged = Kubeconfig::default();
    for file in files {
        if file.exists() || !is_any_there {
            merged = merged.merge(read(file)?).map_err(describe)?;
        }
    }
    Ok(merged)
}

fn read(file: &Path) -> Result<Kubeconfig, String> {
    let kubeconfig = Kubeconfig::read_from(file).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => format!("cannot read {}: {cause}", file.display()),
        other => format!("{}: {}", file.display(), describe(other)),
    })?;
    let mut value = json!(kubeconfig);
    drop_blanks(&mut value);
    for (list, field) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        for entry in value[list].as_array_mut().into_iter().flatten() {
            drop_blanks(&mut entry[field]);
        }
    }
    serde_json::from_value(value).map_err(|_| format!("{} is not a kubeconfig", file.display()))
}

/// To kubectl an empty text is no value, and base64 may have line breaks.
fn drop_blanks(settings: &mut Json) {
    let Json::Object(settings) = settings else { return };
    settings.retain(|name, value| {
        let Json::String(text) = value else { return true };
        if name.ends_with("-data") {
            text.retain(|c| !c.is_ascii_whitespace());
        }
        // kube has put the kubeconfig's folder in front of an empty path.
        let was_empty_path = PATH_FIELDS.contains(&name.as_str()) && text.ends_with('/');
        // kube requires a context's `cluster`.
        name == "cluster" || !(text.is_empty() || was_empty_path)
    });
}

fn describe(error: KubeconfigError) -> String {
    let text = match &error {
        KubeconfigError::CurrentContextNotSet => "the kubeconfig has no `current-context`".to_owned(),
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context `{name}`"),
        KubeconfigError::LoadClusterOfContext(name) => format!("the kubeconfig has no cluster `{name}`"),
        KubeconfigError::ParseNoProxy(cause) => format!("{error}: {cause}"),
        _ => error.to_string(),
    };
    // A parse error goes on to quote the file, credentials and all.
    text.lines().next().unwrap_or_default().to_owned()
}

/// The settings of `context`, or of the current one.
pub async fn select(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config, String> {
    let context = context.or(kubeconfig.current_context.clone());
    let own_proxy = context.as_ref().and_then(|context| proxy_url_of(&kubeconfig, context));
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(describe)?;
    if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
        return Err("the kubeconfig's `server` does not start with https://".to_owned());
    }
    // `proxy-url` always counts. Only the environment's proxy gives way to `NO_PROXY` and to loopback.
    let proxy = match own_proxy {
        Some(url) => Some(url.parse().map_err(|_| "the kubeconfig's `proxy-url` is no URL")?),
        None if is_loopback(&config.cluster_url) => None,
        None => config.proxy_url.take(),
    };
    config.proxy_url = proxy.map(complete_proxy).transpose()?;
    Ok(config)
}

fn proxy_url_of(kubeconfig: &Kubeconfig, context: &str) -> Option<String> {
    let context = kubeconfig
        .contexts
        .iter()
        .find(|named| named.name == context)?
        .context
        .as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?;
    cluster.cluster.as_ref()?.proxy_url.clone()
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Fills in the scheme and the port as Go does.
fn complete_proxy(proxy: Uri) -> Result<Uri, String> {
    let authority = proxy.authority().map_or("", |authority| authority.as_str());
    let url = match proxy.scheme_str() {
        None => format!("http://{authority}"),
        Some(scheme @ ("socks5" | "socks5h")) if proxy.port().is_none() => {
            format!("{scheme}://{authority}:{SOCKS_PORT}")
        }
        Some("http" | "https" | "socks5" | "socks5h") => return Ok(proxy),
        Some(other) => {
            return Err(format!(
                "the proxy's scheme is {other}, and must be http, https or socks5"
            ));
        }
    };
    url.parse().map_err(|_| "the proxy's address is no URL".to_owned())
}

/// Takes out of `user` the credentials that Operule renews by itself. kube is left with the others.
pub fn take_login(user: &mut AuthInfo) -> Option<Source> {
    // This is the one way to read a token that kube holds, short of another dependency.
    let written = json!(user);
    let mut inline = written["token"].as_str().map(str::to_owned);
    user.token = None;
    // kube would only send it as it is, and panic if it is no valid header.
    if let Some(token) = written["auth-provider"]["config"]["id-token"].as_str() {
        inline = Some(token.to_owned());
        user.auth_provider = None;
    }
    let file = user.token_file.take().map(PathBuf::from);
    let plugin = user.exec.take();
    if inline.is_some() || file.is_some() {
        return Some(Source::Token { inline, file });
    }
    // kubectl runs no plugin for a user who has other credentials.
    let others = [
        "username",
        "client-certificate",
        "client-certificate-data",
        "auth-provider",
    ];
    if others.iter().any(|name| written.get(name).is_some()) {
        return None;
    }
    Some(Source::Plugin(Box::new(plugin?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_gets_the_scheme_and_port_that_go_assumes() {
        let complete = |url| complete_proxy(Uri::from_static(url)).map(|url| url.to_string());
        assert_eq!(complete("proxy.example:3128").unwrap(), "http://proxy.example:3128/");
        assert_eq!(
            complete("socks5://proxy.example").unwrap(),
            "socks5://proxy.example:1080/"
        );
        assert_eq!(
            complete("socks5://proxy.example:9").unwrap(),
            "socks5://proxy.example:9/"
        );
        assert!(
            !complete("ftp://a:hunter2@proxy.example")
                .unwrap_err()
                .contains("hunter2")
        );
    }
}
