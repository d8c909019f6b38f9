//! One run of `helm template`, with no environment and with limits on its time, memory and output.

use std::{
    fs, io,
    path::Path,
    process::Stdio,
    sync::{Arc, LazyLock},
    time::Duration,
};

use regex::Regex;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

use super::{Chart, Failure, Order, RUN_COUNT};
use crate::object::json;

const TIME_LIMIT: Duration = Duration::from_secs(15);
const MOST_OUTPUT_BYTES: u64 = 16 << 20;
pub const MOST_MEMORY_BYTES: u64 = 512 << 20;
/// Passes go first when the CPU is scarce.
const NICENESS: i32 = 5;
const CHART_FOLDER: &str = "chart";

/// How Go's YAML parser quotes the start of a value. A secret that is cut short would not be recognised as one.
static QUOTED_START: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"`[^`]*\.\.\.`").ok());

/// A folder that holds the chart and nothing else. Values never touch the disk.
pub struct Workplace(TempDir);

impl Workplace {
    pub async fn new(chart: &Arc<Chart>) -> Result<Self, Failure> {
        let chart = chart.clone();
        let written = tokio::task::spawn_blocking(move || Self::write(&chart)).await;
        written.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Failure::passing(format!(
                "cannot write the chart to a temporary folder: {}",
                error.kind()
            ))
            .help("give the operator a writable /tmp, or set TMPDIR")
        })
    }

    fn write(chart: &Chart) -> io::Result<Self> {
        let folder = TempDir::with_prefix("operule-helm-")?;
        for (name, contents) in &chart.files {
            let path = folder.path().join(CHART_FOLDER).join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, contents)?;
        }
        Ok(Self(folder))
    }

    pub async fn template(&self, program: &Path, order: &Order) -> Result<String, Failure> {
        let not_run = |error: io::Error| Failure::passing(format!("cannot run {}: {error}", program.display()));
        let mut helm = Running(self.command(program, order).spawn().map_err(not_run)?);
        RUN_COUNT.inc();
        // Helm waits for its values, so the limits are in place before it renders.
        helm.limit().map_err(not_run)?;
        let values = json::escape_for_yaml(order.values.to_string());
        let Ok(ended) = tokio::time::timeout(TIME_LIMIT, helm.finish(values)).await else {
            let failure = Failure::passing(format!("Helm did not finish within {} s", TIME_LIMIT.as_secs()));
            return Err(failure.help("look for a loop in the chart that its values make long"));
        };
        ended
    }

    fn command(&self, program: &Path, order: &Order) -> Command {
        let capabilities = &order.capabilities;
        let mut command = Command::new(program);
        command
            .args(["template", "--skip-tests", "--values=-"])
            .arg(format!("--namespace={}", order.namespace));
        if !capabilities.version.is_empty() {
            command.arg(format!("--kube-version={}", capabilities.version));
        }
        command
            .args(capabilities.apis.iter().map(|api| format!("--api-versions={api}")))
            .args(["--", &order.release, &format!("./{CHART_FOLDER}")])
            .current_dir(self.0.path())
            .env_clear()
            // Otherwise Helm looks the user's home up, and finds a kubeconfig and plugins there.
            .env("HOME", self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        command
    }
}

/// Ends with all that it has started when it is dropped.
struct Running(Child);

impl Running {
    /// `None` once it has ended.
    fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.0.id()?.try_into().ok()?)
    }

    fn limit(&self) -> io::Result<()> {
        let Some(pid) = self.pid() else { return Ok(()) };
        // It fails if the operator itself is nicer still.
        rustix::process::setpriority_pgrp(Some(pid), NICENESS).ok();
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Resource, Rlimit, prlimit};
            // The limit on CPU time ends a run that outlives the operator.
            for (resource, most) in [
                (Resource::Data, MOST_MEMORY_BYTES),
                (Resource::Cpu, 4 * TIME_LIMIT.as_secs()),
            ] {
                let limit = Rlimit {
                    current: Some(most),
                    maximum: Some(most),
                };
                prlimit(Some(pid), resource, limit)?;
            }
        }
        Ok(())
    }

    async fn finish(&mut self, values: String) -> Result<String, Failure> {
        let stdin = self.0.stdin.take();
        let send = async {
            if let Some(mut stdin) = stdin {
                // If Helm has stopped reading, its own error says why.
                stdin.write_all(values.as_bytes()).await.ok();
            }
            Ok(())
        };
        let ((), output, errors) = tokio::try_join!(send, read(self.0.stdout.take()), read(self.0.stderr.take()))?;
        let status = self.0.wait().await;
        let status = status.map_err(|error| Failure::passing(format!("cannot wait for Helm: {error}")))?;
        if status.success() {
            return Ok(output);
        }
        if errors.contains("out of memory") || errors.contains("cannot allocate memory") {
            let failure = Failure::lasting(format!("Helm needs more than {} MiB", MOST_MEMORY_BYTES >> 20));
            return Err(failure.help("look for a list or a text in the chart that its values make long"));
        }
        Err(match complaint(&errors) {
            Some(complaint) => Failure::lasting(format!("Helm says: {complaint}")),
            None => Failure::passing(format!("Helm ended with {status}")),
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(pid) = self.pid() {
            rustix::process::kill_process_group(pid, Signal::KILL).ok();
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let read = pipe.take(MOST_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await;
        read.map_err(|error| Failure::passing(format!("cannot read Helm's output: {error}")))?;
    }
    if bytes.len() as u64 > MOST_OUTPUT_BYTES {
        let failure = Failure::lasting(format!("Helm wrote more than {} MiB", MOST_OUTPUT_BYTES >> 20));
        return Err(failure.help("look for a loop in the chart that its values make long"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Helm's error, without its warnings, which print whole tables of values, and without advice on its flags.
fn complaint(errors: &str) -> Option<String> {
    let start = if errors.starts_with("Error: ") {
        0
    } else {
        errors.find("\nError: ")? + 1
    };
    let error = errors[start..].trim_start_matches("Error: ");
    let error = error.split("Use --debug flag").next()?.trim();
    Some(QUOTED_START.as_ref()?.replace_all(error, "a value").into_owned())
}
