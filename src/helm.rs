//! Helm charts: reading one, and rendering it with the real `helm template`.
//!
//! **Guarantee.** A render follows from the [`Order`] alone. Helm sees only the chart's own files and the order, and a
//! chart that gives different output twice gives none.

mod archive;
mod capabilities;
mod chart;
mod confine;
pub mod folder;
mod hook;
mod manifest;
mod process;
pub mod program;
#[cfg(test)]
mod tests;
mod traits;

use std::sync::{Arc, LazyLock};

use prometheus_client::metrics::counter::Counter;
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

pub use self::{
    capabilities::Capabilities,
    chart::{Chart, Packed},
    hook::{Event, Hook, Moment},
    manifest::{Manifest, items_of},
    traits::Quirk,
};
use crate::object::{Object, canonical, json};

/// The annotation by which a chart says that an object outlives its release.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// What `helm install` puts on each object of a release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";

const LONGEST_RELEASE_NAME: usize = 53;
const RUNS_AT_ONCE: usize = 4;
pub const MOST_MEMORY_OF_ALL_RUNS: u64 = RUNS_AT_ONCE as u64 * process::MOST_MEMORY_BYTES;

/// Of all charts together. Each chart has a smaller share of its own, so one that hangs cannot take them all.
static RUNS: Semaphore = Semaphore::const_new(RUNS_AT_ONCE);

/// How often this process has started Helm.
pub static RUN_COUNT: LazyLock<Counter> = LazyLock::new(Counter::default);

/// All that a render depends on.
#[derive(Clone)]
pub struct Order {
    pub chart: Arc<Chart>,
    pub release: String,
    pub namespace: String,
    pub values: Json,
    pub capabilities: Arc<Capabilities>,
}

/// The message may quote values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    pub help: Option<&'static str>,
    /// The same order may work later.
    pub is_passing: bool,
}

pub type Answer = Result<Arc<Manifest>, Failure>;

impl Failure {
    fn lasting(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: None,
            is_passing: false,
        }
    }

    fn passing(message: impl Into<String>) -> Self {
        Self {
            is_passing: true,
            ..Self::lasting(message)
        }
    }

    fn help(self, help: &'static str) -> Self {
        Self {
            help: Some(help),
            ..self
        }
    }
}

/// For an object that was Helm's and is now adopted.
pub fn takeover_warning(object: &Object) -> Option<String> {
    let release = object.annotation(RELEASE_NAME).filter(|name| is_release_name(name))?;
    Some(format!(
        "`helm uninstall {release}` would delete the objects that are taken over from that release; \
         delete Helm's record of it instead, which is the Secrets labelled owner=helm,name={release}"
    ))
}

/// Whether Helm takes this as the name of a release.
pub fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.chars().all(is_allowed) && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= LONGEST_RELEASE_NAME && name.split('.').all(is_label)
}

impl Order {
    /// Two orders with one digest give the same render. It is stored, so it is the same in every release.
    pub fn digest(&self) -> String {
        let values = canonical::text(&self.values);
        let capabilities = self.capabilities.seen_by(&self.chart.traits, &values);
        let parts = json!([self.chart.digest, self.release, self.namespace, values, capabilities]);
        json::sha256(canonical::text(&parts).as_bytes())
    }

    /// Whether a render would start at once.
    pub fn has_a_free_run(&self) -> bool {
        self.chart.runs.available_permits() > 0 && RUNS.available_permits() > 0
    }

    pub async fn render(&self) -> Answer {
        let digest = self.digest();
        if let Some(manifest) = self.chart.recall(&digest) {
            return Ok(manifest);
        }
        let (manifest, difference) = self.compare_runs().await?;
        if let Some(difference) = difference {
            return Err(difference);
        }
        let manifest = Arc::new(manifest);
        self.chart.remember(digest, manifest.clone());
        Ok(manifest)
    }

    /// Runs Helm twice, and returns the first output and how the second differs.
    pub async fn compare_runs(&self) -> Result<(Manifest, Option<Failure>), Failure> {
        let program = program::find().await.map_err(Failure::passing)?;
        let _share = self.chart.runs.acquire().await;
        let _run = RUNS.acquire().await;
        let workplace = process::Workplace::new(&self.chart).await?;
        let first = Manifest::read(workplace.template(&program, self).await?).await?;
        let second = Manifest::read(workplace.template(&program, self).await?).await?;
        let difference = first.check_same_as(&second).err();
        Ok((first, difference))
    }
}

/// For the commands that are synchronous. Their thread may belong to a runtime, so this takes one of its own.
pub fn wait_for<T: Send>(render: impl Future<Output = Result<T, Failure>> + Send) -> Result<T, Failure> {
    let wait = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::passing(format!("cannot start Helm: {error}")))?;
        runtime.block_on(render)
    };
    let rendered = std::thread::scope(|scope| scope.spawn(wait).join());
    rendered.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
