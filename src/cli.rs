//! The command line, with one file for each command.

mod check;
mod completions;
mod connect;
mod crds;
mod dev;
mod diff;
mod explain;
mod init;
mod installed;
mod manifests;
mod migrate;
mod orphans;
mod output;
mod preview;
mod progress;
mod release;
mod remarks;
mod render;
mod rollout;
mod run;
mod schema;
mod schemas;
mod screen;
mod status;
mod test;
mod tree;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};

use crate::{
    Generators,
    cluster::ApiError,
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    helm,
    rule::Setting,
    sandbox,
    template::STACK_BYTES,
};

/// The API server is the limit long before these are busy, and each has a heap of its own.
const MAX_THREADS: usize = 4;

/// A generic Kubernetes operator that you configure with rule files and templates
#[derive(Parser)]
#[command(name = "operule", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Rules")]
    rules: RuleArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator, reloading rules as they change
    Run(run::Run),
    /// Run the rules and their examples on a temporary local control plane
    Dev(dev::Dev),
    /// Print the objects that the rules would create for parents in files, without a cluster
    Render(render::Render),
    /// Run the scenarios in tests/rules/
    Test(test::Test),
    /// Create a rules directory from a starter rule, a shipped bundle or a Helm chart
    Init(init::Init),
    /// Print the JSON Schema of rule files, or of scenarios
    Schema(schema::Schema),
    /// Download the schemas of other projects' kinds into schemas/
    Schemas(schemas::Schemas),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Find mistakes in the rules and templates, without a cluster
    Check(check::Check),
    /// Show what the rules on disk would change in the cluster
    Diff(diff::Diff),
    /// Show the state of each child of a parent, and the reason for it
    Explain(explain::Explain),
    /// List the rules that run in a cluster, and the parents that are not ready
    Status(status::Status),
    /// Follow, pause, resume, promote or undo the rollout of a rule
    Rollout(rollout::Rollout),
    /// Print the CRDs of the rules
    Crds(crds::Crds),
    /// Remove a rule's finalizer from its parents, without touching their children
    Release(release::Release),
    /// List, delete or reclaim the children whose parent no longer exists
    Orphans(orphans::Orphans),
    /// Store a rule's parents in the current version, and list those that use old fields
    Migrate(migrate::Migrate),
    /// Print everything that deploys these rules to a cluster
    Manifests(manifests::Manifests),
}

#[derive(Args)]
struct RuleArgs {
    /// The rules directory, which contains rules/
    #[arg(long, global = true, default_value = ".")]
    dir: PathBuf,
    /// Use only this rule or bundle (a file or folder in rules/); repeatable
    #[arg(long = "rule", global = true, value_name = "NAME")]
    only: Vec<String>,
    /// Set a parameter; repeatable
    #[arg(long = "set", global = true, value_name = "RULE.NAME=VALUE")]
    settings: Vec<Setting>,
    /// Read parameters from a YAML file of the form `RULE: {NAME: VALUE}`; repeatable
    #[arg(long, global = true, value_name = "FILE")]
    values: Vec<PathBuf>,
}

/// Why a command did not succeed.
enum Failure {
    /// Exit 1. Empty if the findings were already printed.
    Errors(Vec<Diagnostic>),
    /// Exit 2: the call itself was wrong.
    Usage(Vec<Diagnostic>),
}

type Outcome = Result<(), Failure>;

impl Failure {
    fn new(message: impl Into<String>) -> Self {
        Diagnostic::new(message).into()
    }

    /// For a command that has printed what it found.
    fn unless(is_well: bool) -> Outcome {
        if is_well { Ok(()) } else { Err(Self::Errors(Vec::new())) }
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self::Errors(vec![error])
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::new(error.message)
    }
}

impl From<sandbox::Error> for Failure {
    fn from(error: sandbox::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Loads the directory; rules that are broken are for the caller to report.
fn load(loader: &Loader) -> Result<Directory, Failure> {
    let directory = loader.load()?;
    if directory.strays.is_empty() {
        Ok(directory)
    } else {
        Err(Failure::Usage(directory.strays))
    }
}

/// Loads a directory in which every rule must be good.
fn load_all(loader: &Loader) -> Result<Directory, Failure> {
    let directory = load(loader)?;
    let errors: Vec<Diagnostic> = directory.errors().cloned().collect();
    if errors.is_empty() {
        Ok(directory)
    } else {
        Err(Failure::Errors(errors))
    }
}

/// Loads the rules that `--against` names. They get those of the parameters that they have.
fn load_earlier(loader: &Loader, root: &Path) -> Result<(Loader, Directory), Failure> {
    let about = |error: &Diagnostic| error.clone().about(format!("--against {}", root.display()));
    let unloaded = |error| Failure::Usage(vec![about(&error)]);
    let earlier = loader.for_version_at(root.to_owned()).map_err(unloaded)?;
    let directory = earlier.load().map_err(unloaded)?;
    let errors: Vec<Diagnostic> = directory.errors().map(about).collect();
    if errors.is_empty() {
        Ok((earlier, directory))
    } else {
        Err(Failure::Errors(errors))
    }
}

/// Runs `command` on a worker thread, whose stack is large enough for templates.
fn run_to_end(threads: usize, command: impl Future<Output = Outcome> + Send + 'static) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(|error| Failure::new(format!("cannot start: {error}")))?;
    let joined = runtime.block_on(runtime.spawn(command));
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    // The supervisor and the scheduler run in this task, so a panic in either ends here.
    joined.unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Failure {
    Failure::new("a bug in Operule; please report it")
}

/// Runs the `operule` command with this process's arguments. Rules may name any of `generators`.
pub fn main(generators: Generators) -> ExitCode {
    let Cli { command, rules } = Cli::parse();
    let loader = Loader {
        root: rules.dir,
        only: rules.only,
        settings: rules.settings,
        values_files: rules.values,
        generators,
    };
    helm::program::fall_back_on(match command {
        Command::Run(_) => || Box::pin(async { sandbox::helm::cached() }),
        _ => || Box::pin(sandbox::helm::cached_or_install()),
    });
    let execute = async move {
        match command {
            Command::Run(command) => command.execute(loader).await,
            Command::Dev(command) => command.execute(loader).await,
            Command::Render(command) => command.execute(&loader),
            Command::Test(command) => command.execute(&loader).await,
            Command::Init(command) => command.execute(&loader.root),
            Command::Schema(command) => command.execute(),
            Command::Schemas(command) => command.execute(&loader).await,
            Command::Completions(command) => command.execute(),
            Command::Check(command) => command.execute(&loader),
            Command::Diff(command) => command.execute(&loader).await,
            Command::Explain(command) => command.execute(&loader).await,
            Command::Status(command) => command.execute(&loader).await,
            Command::Rollout(command) => command.execute(&loader).await,
            Command::Crds(command) => command.execute(&loader),
            Command::Release(command) => command.execute(&loader).await,
            Command::Orphans(command) => command.execute(&loader).await,
            Command::Migrate(command) => command.execute(&loader).await,
            Command::Manifests(command) => command.execute(&loader),
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (code, errors) = match run_to_end(cores.min(MAX_THREADS), execute) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Errors(errors)) => (1, errors),
        Err(Failure::Usage(errors)) => (2, errors),
    };
    for error in &errors {
        output::complain(error);
    }
    ExitCode::from(code)
}
