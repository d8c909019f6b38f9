//! The credentials that requests carry, renewed as client-go renews them.
//!
//! They are fetched when they are first needed, when they expire, and after the API server has refused them. One fetch
//! runs at a time, and all requests that waited for it share its outcome. It goes on if they give up, so that a slow
//! plugin still gets to finish.

mod plugin;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::ExecConfig;
use tokio::{sync::Mutex, time::Instant};

use crate::cluster::ApiError;

const REREAD_TOKEN_AFTER: SignedDuration = SignedDuration::from_secs(50);

/// Where credentials come from.
pub enum Source {
    /// The file wins if it can be read.
    Token {
        inline: Option<String>,
        file: Option<PathBuf>,
    },
    Plugin(Box<ExecConfig>),
}

/// A client certificate and its key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

#[derive(Default)]
pub(super) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    expires: Option<Timestamp>,
}

impl Credential {
    pub fn is_same(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.identity == other.identity
    }

    fn has_expired(&self) -> bool {
        self.expires.is_some_and(|time| time <= Timestamp::now())
    }
}

#[derive(Default)]
struct State {
    good: Option<Arc<Credential>>,
    /// When the last fetch ended, and how.
    last_fetch: Option<(Instant, Result<Arc<Credential>, ApiError>)>,
}

pub struct Login {
    source: Arc<Source>,
    state: Arc<Mutex<State>>,
}

impl Login {
    pub fn new(source: Source) -> Self {
        Self {
            source: Arc::new(source),
            state: Arc::default(),
        }
    }

    /// The current credential, or a new one if that has expired or is the `refused` one.
    pub(super) async fn credential(&self, refused: Option<&Arc<Credential>>) -> Result<Arc<Credential>, ApiError> {
        let asked = Instant::now();
        let mut state = self.state.clone().lock_owned().await;
        if let Some(good) = &state.good
            && !good.has_expired()
            && !refused.is_some_and(|refused| Arc::ptr_eq(refused, good))
        {
            return Ok(good.clone());
        }
        if let Some((ended, outcome)) = &state.last_fetch
            && *ended > asked
        {
            return outcome.clone();
        }
        let source = self.source.clone();
        let fetch = tokio::spawn(async move {
            let outcome = match source.fetch(state.good.as_deref()).await {
                Ok(credential) => Ok(state.good.insert(Arc::new(credential)).clone()),
                Err(cause) => Err(ApiError::new(0, cause)),
            };
            state.last_fetch = Some((Instant::now(), outcome.clone()));
            outcome
        });
        fetch.await.map_err(|error| ApiError::transport(&error))?
    }
}

impl Source {
    async fn fetch(&self, earlier: Option<&Credential>) -> Result<Credential, String> {
        let (inline, file) = match self {
            Self::Plugin(config) => return plugin::run(config).await,
            Self::Token { inline, file } => (inline, file),
        };
        let inline = inline.as_deref().map(bearer).transpose()?;
        let Some(file) = file else {
            return Ok(Credential {
                authorization: inline,
                ..Credential::default()
            });
        };
        let authorization = match read_token(file).await {
            Ok(token) => token,
            // The file may be in the middle of a change, or have been removed after the start to hide it.
            Err(cause) => earlier
                .and_then(|earlier| earlier.authorization.clone())
                .or(inline)
                .ok_or(cause)?,
        };
        Ok(Credential {
            authorization: Some(authorization),
            identity: None,
            expires: Timestamp::now().checked_add(REREAD_TOKEN_AFTER).ok(),
        })
    }
}

async fn read_token(file: &Path) -> Result<HeaderValue, String> {
    let unusable = |cause: String| format!("cannot use the token file {}: {cause}", file.display());
    let text = tokio::fs::read_to_string(file)
        .await
        .map_err(|error| unusable(error.to_string()))?;
    bearer(text.trim_start_matches('\u{feff}')).map_err(unusable)
}

fn bearer(token: &str) -> Result<HeaderValue, String> {
    let token = token.trim();
    if token.is_empty() {
        return Err("the token is empty".to_owned());
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| "the token has a line break or another control character in it")?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_file_is_read_again_after_a_refusal_and_its_last_token_outlives_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("token");
        let login = Login::new(Source::Token {
            inline: None,
            file: Some(file.clone()),
        });
        let missing = login.credential(None).await.err().unwrap();
        assert!(missing.message.contains("cannot use the token file"), "{missing}");

        std::fs::write(&file, "one\r\n").unwrap();
        let first = login.credential(None).await.unwrap();
        std::fs::write(&file, "two").unwrap();
        assert_eq!(
            login.credential(None).await.unwrap().authorization.as_ref().unwrap(),
            "Bearer one"
        );
        let second = login.credential(Some(&first)).await.unwrap();
        assert_eq!(second.authorization.as_ref().unwrap(), "Bearer two");

        std::fs::remove_file(&file).unwrap();
        assert!(login.credential(Some(&second)).await.unwrap().is_same(&second));
    }

    #[tokio::test]
    async fn requests_that_wait_together_share_one_run_of_a_plugin_even_if_the_first_gives_up() {
        let folder = tempfile::tempdir().unwrap();
        let runs = folder.path().join("runs");
        let script = r#"echo run >> "$0"; sleep 0.2; exit 3"#;
        let config = serde_json::json!({"command": "sh", "args": ["-c", script, runs], "interactiveMode": "Never"});
        let login = Login::new(Source::Plugin(serde_json::from_value(config).unwrap()));
        assert!(futures::FutureExt::now_or_never(login.credential(None)).is_none());
        for outcome in futures::future::join_all((0..5).map(|_| login.credential(None))).await {
            assert!(outcome.err().unwrap().message.contains("exit status: 3"));
        }
        assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\n");
    }
}
