//! Runs `check` and the scenarios of a rules directory from a Rust test.

use std::{fmt, path::PathBuf};

use crate::{
    check,
    diagnostic::{Colour, Diagnostic},
    directory::{Directory, Loader},
    hooks::Hooks,
    scenario::{self, Verdict},
    template::STACK_BYTES,
};

/// A rules directory with the hooks that it needs, for `cargo test`. Nothing here needs a cluster.
///
/// ```no_run
/// # fn main() -> Result<(), operule::Failure> {
/// let rules = operule::Rules::new(env!("CARGO_MANIFEST_DIR"), operule::Hooks::default());
/// assert_eq!(rules.check()?, Vec::<String>::new());
/// rules.test()?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Rules {
    directory: PathBuf,
    hooks: Hooks,
    settings: Vec<String>,
}

/// What `operule check` or `operule test` would have printed. `Debug` shows that too, so a failing test is readable.
#[derive(Clone)]
pub struct Failure(String);

impl Rules {
    /// `directory` is the one that holds `rules/`.
    pub fn new(directory: impl Into<PathBuf>, hooks: Hooks) -> Self {
        Self {
            directory: directory.into(),
            hooks,
            settings: Vec::new(),
        }
    }

    /// Sets a parameter, as `--set RULE.NAME=VALUE` does.
    #[must_use]
    pub fn set(mut self, setting: &str) -> Self {
        self.settings.push(setting.to_owned());
        self
    }

    /// Does what `operule check` does, and returns the warnings.
    pub fn check(&self) -> Result<Vec<String>, Failure> {
        block_on(async || {
            let (loader, directory) = self.load()?;
            let findings = check::run(&loader, &directory);
            if !findings.errors.is_empty() {
                return Err(Failure::of(&findings.errors));
            }
            Ok(findings.warnings.iter().map(ToString::to_string).collect())
        })
    }

    /// Runs the scenarios in memory, as `operule test` does, and returns how many passed. At least one must.
    /// CEL rules that only a cluster can check are named on standard error.
    pub fn test(&self) -> Result<usize, Failure> {
        block_on(async || {
            let (loader, directory) = self.load()?;
            let scenarios = scenario::find(&loader, &directory, &[]).map_err(|errors| Failure::of(&errors))?;
            let mut passed = 0;
            let mut failures = String::new();
            for scenario in &scenarios {
                let outcome = scenario.run(None).await;
                for unchecked in &outcome.unchecked {
                    eprintln!("note: {}: {unchecked}", scenario.name);
                }
                match outcome.verdict {
                    Verdict::Passed => passed += 1,
                    Verdict::Skipped => {}
                    Verdict::Failed { faults, remarks } => {
                        failures += &format!("{}: {}\n", scenario.file(), scenario.name);
                        failures.extend(faults.iter().map(|fault| fault.error.pretty(Colour::Off) + &fault.diff));
                        failures.extend(remarks.iter().map(|remark| format!("note: {remark}\n")));
                    }
                }
            }
            if !failures.is_empty() {
                return Err(Failure(failures));
            }
            if passed == 0 {
                return Err(Failure("every scenario needs `operule test --sandbox`".to_owned()));
            }
            Ok(passed)
        })
    }

    fn load(&self) -> Result<(Loader, Directory), Failure> {
        let mut settings = Vec::new();
        for setting in &self.settings {
            settings.push(
                setting
                    .parse()
                    .map_err(|cause| Failure(format!("`{setting}`: {cause}")))?,
            );
        }
        let loader = Loader {
            root: self.directory.clone(),
            only: Vec::new(),
            settings,
            values_files: Vec::new(),
            generators: self.hooks.clone(),
        };
        let directory = loader.load().map_err(|error| Failure::of(&[error]))?;
        if !directory.strays.is_empty() {
            return Err(Failure::of(&directory.strays));
        }
        Ok((loader, directory))
    }
}

/// On a thread of its own: templates need a larger stack than a test has, and the test may have a runtime already.
fn block_on<T: Send>(work: impl AsyncFnOnce() -> Result<T, Failure> + Send) -> Result<T, Failure> {
    let cannot_start = |error: std::io::Error| Failure(format!("cannot start: {error}"));
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).thread_stack_size(STACK_BYTES).enable_all();
        runtime.build().map_err(cannot_start)?.block_on(work())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, run);
        thread
            .map_err(cannot_start)?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Failure {
    fn of(errors: &[Diagnostic]) -> Self {
        Self(errors.iter().map(|error| error.pretty(Colour::Off)).collect())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}
