//! Runs a kubeconfig's `exec` credential plugin. No message quotes its arguments or output, which may hold credentials.
//!
//! kube can do this too, but it runs the plugin three times for each client, and renews only tokens that have an expiry.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::{Credential, Identity, bearer};
use crate::{object::json, yaml};

/// Long enough for a person to log in through a browser.
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(config: &ExecConfig) -> Result<Credential, String> {
    let program = config
        .command
        .as_deref()
        .ok_or("the kubeconfig's `exec` has no `command`")?;
    let outcome = output_of(program, config).await.and_then(|output| read(&output));
    outcome.map_err(|cause| format!("the credential plugin `{program}` {cause}"))
}

async fn output_of(program: &str, config: &ExecConfig) -> Result<String, String> {
    let is_interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    if config.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
        return Err("has `interactiveMode: Always`, and standard input is not a terminal".to_owned());
    }
    let mut request =
        json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &config.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }

    let mut command = Command::new(program);
    command.args(config.args.iter().flatten());
    for variable in config.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    let child = command
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| not_started(&error, config))?;
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output())
        .await
        .map_err(|_| format!("did not end within {} s", PATIENCE.as_secs()))?
        .map_err(|error| format!("cannot be read: {error}"))?;
    if !output.status.success() {
        return Err(format!("failed ({})", output.status));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn not_started(error: &io::Error, config: &ExecConfig) -> String {
    if error.kind() != io::ErrorKind::NotFound {
        return format!("cannot be run: {error}");
    }
    let hint = config
        .install_hint
        .as_deref()
        .unwrap_or("install it, or add its folder to PATH");
    let words: Vec<&str> = hint
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    format!("was not found: {}", words.join(" "))
}

fn read(output: &str) -> Result<Credential, String> {
    let reply: Json = json::parse(output)
        .or_else(|| yaml::from_str(output).ok())
        .unwrap_or_default();
    let status = reply["status"]
        .as_object()
        .ok_or("printed no ExecCredential with a `status`")?;
    let field = |name: &str| status.get(name).and_then(Json::as_str).filter(|text| !text.is_empty());
    let identity = match (field("clientCertificateData"), field("clientKeyData")) {
        (Some(certificate), Some(key)) => Some(Identity {
            certificate: certificate.to_owned(),
            key: key.to_owned(),
        }),
        (None, None) => None,
        _ => return Err("gave only one of a certificate and its key".to_owned()),
    };
    let authorization = field("token")
        .map(bearer)
        .transpose()
        .map_err(|cause| format!("gave a bad token: {cause}"))?;
    if authorization.is_none() && identity.is_none() {
        return Err("gave neither a token nor a certificate".to_owned());
    }
    let expires = field("expirationTimestamp").map(str::parse).transpose();
    Ok(Credential {
        authorization,
        identity,
        expires: expires.map_err(|_| "gave an `expirationTimestamp` that is no RFC 3339 time")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_may_be_json_or_yaml_and_may_hold_both_kinds_of_credential() {
        let both = read(r#"{"status": {"token": "a", "clientCertificateData": "b", "clientKeyData": "c"}}"#).unwrap();
        assert!(both.authorization.is_some() && both.identity.is_some() && !both.has_expired());
        assert!(
            read("status:\n  token: a\n  expirationTimestamp: 2001-01-01T00:00:00Z\n")
                .unwrap()
                .has_expired()
        );
    }

    #[test]
    fn bad_output_is_described_and_never_quoted() {
        for (output, cause) in [
            ("hunter2", "printed no ExecCredential"),
            ("{\"status\": {\"token\": \"hunter2\"", "printed no ExecCredential"),
            ("status: {token: ''}", "neither a token nor a certificate"),
            ("status: {clientKeyData: hunter2}", "only one of"),
            ("status: {token: \"hunter2\\nb\"}", "line break"),
            ("status: {token: a, expirationTimestamp: hunter2}", "no RFC 3339 time"),
        ] {
            let error = read(output).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
