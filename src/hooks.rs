//! Small functions for what templates cannot do.

mod curve;
pub mod ownership;
mod password;
pub mod recreate;
mod tls;

use std::{collections::BTreeMap, fmt, sync::Arc, time::SystemTime};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

/// The values of a generator, by their key in the Secret or ConfigMap.
pub type Generated = BTreeMap<String, String>;

/// Makes values, such as keys and passwords, that are stored once and then kept.
///
/// A rule names a generator in a child's `generate` list. `arguments` is that entry without `hook`, with its templates
/// filled in. An error is shown to the user, so it must not quote a secret.
pub trait Generator: Send + Sync + 'static {
    /// The names of the arguments that it takes. A rule that gives another does not load.
    fn arguments(&self) -> &[&str];

    /// The keys that it fills. Called on every pass, so it must be quick.
    fn keys(&self, arguments: &Json) -> Result<Vec<String>, String>;

    /// Makes a value for each key. Called on a thread that may block, when a key is missing or due for renewal.
    fn generate(&self, arguments: &Json, now: SystemTime) -> Result<Generated, String>;

    /// When the `current` values are to be made again. By default, never.
    fn renew_at(&self, arguments: &Json, current: &Generated) -> Option<SystemTime> {
        let _ = (arguments, current);
        None
    }
}

/// The generators that rules can name. The default holds `self-signed-tls`, `curve-cert` and `password`.
#[derive(Clone)]
pub struct Generators(BTreeMap<String, Arc<dyn Generator>>);

impl Generators {
    /// Adds a generator, in place of any of the same name.
    #[must_use]
    pub fn with(mut self, name: &str, generator: impl Generator) -> Self {
        self.0.insert(name.to_owned(), Arc::new(generator));
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<dyn Generator>> {
        self.0.get(name).cloned()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

impl Default for Generators {
    fn default() -> Self {
        Self(BTreeMap::new())
            .with("self-signed-tls", tls::SelfSignedTls)
            .with("curve-cert", curve::CurveCert)
            .with("password", password::Password)
    }
}

impl fmt::Debug for Generators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

fn read_arguments<T: DeserializeOwned>(arguments: &Json) -> Result<T, String> {
    serde_path_to_error::deserialize(arguments).map_err(|error| error.to_string().trim_start_matches(".: ").to_owned())
}

fn random_bytes<const N: usize>() -> Result<[u8; N], String> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system has no source of randomness")?;
    Ok(bytes)
}
