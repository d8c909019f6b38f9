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

/// A filter or function of templates. A filter's input is its first argument.
type Function = Arc<dyn Fn(&[Json]) -> Result<Json, String> + Send + Sync>;

/// The Rust code that rules can name: generators, and filters and functions for templates.
///
/// The default holds the generators `self-signed-tls`, `curve-cert` and `password`.
#[derive(Clone)]
pub struct Hooks {
    generators: BTreeMap<String, Arc<dyn Generator>>,
    filters: BTreeMap<String, Function>,
    functions: BTreeMap<String, Function>,
}

/// Another name for [`Hooks`].
pub type Generators = Hooks;

impl Hooks {
    /// Adds a generator, in place of any of the same name.
    #[must_use]
    pub fn with(mut self, name: &str, generator: impl Generator) -> Self {
        self.generators.insert(name.to_owned(), Arc::new(generator));
        self
    }

    /// Adds a filter, in place of any of the same name: `{{ input | name(arguments) }}`.
    ///
    /// It runs at every render, so it must be quick, must not block, and must give the same result for the same
    /// values. It is never called with an undefined value. An error is shown to the user, so it must not quote a secret.
    #[must_use]
    pub fn with_filter(
        mut self,
        name: &str,
        filter: impl Fn(&Json, &[Json]) -> Result<Json, String> + Send + Sync + 'static,
    ) -> Self {
        let function = move |values: &[Json]| {
            let (input, arguments) = values.split_first().ok_or("a filter needs an input")?;
            filter(input, arguments)
        };
        self.filters.insert(name.to_owned(), Arc::new(function));
        self
    }

    /// Adds a function, in place of any of the same name: `{{ name(arguments) }}`.
    ///
    /// What [`with_filter`](Self::with_filter) asks of a filter holds for it too.
    #[must_use]
    pub fn with_function(
        mut self,
        name: &str,
        function: impl Fn(&[Json]) -> Result<Json, String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name.to_owned(), Arc::new(function));
        self
    }

    /// The generator of this name.
    pub(crate) fn get(&self, name: &str) -> Option<Arc<dyn Generator>> {
        self.generators.get(name).cloned()
    }

    /// The names of the generators.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.generators.keys()
    }

    pub(crate) fn filters(&self) -> impl Iterator<Item = (&str, Function)> {
        self.filters
            .iter()
            .map(|(name, filter)| (name.as_str(), filter.clone()))
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = (&str, Function)> {
        self.functions
            .iter()
            .map(|(name, function)| (name.as_str(), function.clone()))
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            generators: BTreeMap::new(),
            filters: BTreeMap::new(),
            functions: BTreeMap::new(),
        }
        .with("self-signed-tls", tls::SelfSignedTls)
        .with("curve-cert", curve::CurveCert)
        .with("password", password::Password)
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.names())
            .entries(self.filters.keys())
            .entries(self.functions.keys())
            .finish()
    }
}

fn read_arguments<T: DeserializeOwned>(arguments: &Json) -> Result<T, String> {
    serde_path_to_error::deserialize(arguments).map_err(|error| match error.path().iter().next() {
        Some(_) => error.to_string(),
        None => error.inner().to_string(),
    })
}

fn random_bytes<const N: usize>() -> Result<[u8; N], String> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system has no source of randomness")?;
    Ok(bytes)
}
