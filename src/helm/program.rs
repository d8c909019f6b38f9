//! Where `helm` comes from.

use std::{path::PathBuf, sync::OnceLock};

use futures::future::BoxFuture;

/// Gives the program when PATH has none, or says why it cannot.
pub type Fallback = fn() -> BoxFuture<'static, Result<PathBuf, String>>;

static FALLBACK: OnceLock<Fallback> = OnceLock::new();

pub const MISSING: &str = "there is no `helm` on PATH; install Helm, or run an image that was built with it";

/// Is asked only once a chart is to be rendered.
pub fn fall_back_on(fallback: Fallback) {
    FALLBACK.set(fallback).ok();
}

pub(super) async fn find() -> Result<PathBuf, String> {
    if let Ok(program) = which::which("helm") {
        // It is run in another folder.
        return std::path::absolute(program).map_err(|error| format!("cannot find `helm`: {error}"));
    }
    match FALLBACK.get() {
        Some(fallback) => fallback().await,
        None => Err(MISSING.to_owned()),
    }
}
