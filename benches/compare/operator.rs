//! The contenders' processes, and what they cost.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::Duration,
};

use clap::ValueEnum;
use tempfile::NamedTempFile;

use crate::{Result, cluster, workload::Workload};

/// The unit of the times in /proc, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Operule,
    /// The Go program in benches/baseline
    Baseline,
    /// Only the writes, prepared beforehand
    Floor,
}

pub struct Programs {
    operule: PathBuf,
    baseline: PathBuf,
}

impl Programs {
    pub fn new(operule: PathBuf, builds_baseline: bool) -> Result<Self> {
        let baseline = Path::new(env!("CARGO_TARGET_TMPDIR")).join("baseline");
        let mut build = Command::new("go");
        build.env("CGO_ENABLED", "0");
        build.args([
            "build",
            "-C",
            concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline"),
            "-ldflags=-s -w",
            "-o",
        ]);
        if builds_baseline
            && !build
                .arg(&baseline)
                .status()
                .map_err(|error| format!("the baseline needs Go: {error}"))?
                .success()
        {
            return Err("the baseline does not build".into());
        }
        Ok(Self { operule, baseline })
    }

    /// Operule on the rules in `directory`.
    pub fn operule(&self, directory: &Path, kubeconfig: &Path) -> Command {
        let mut command = Command::new(&self.operule);
        command
            .arg("run")
            .arg("--dir")
            .arg(directory)
            .arg("--kubeconfig")
            .arg(kubeconfig);
        command
    }

    pub fn baseline(&self, workload: Workload, kubeconfig: &Path) -> Command {
        let mut command = Command::new(&self.baseline);
        command
            .args(["--operator", workload.name()])
            .arg("--kubeconfig")
            .arg(kubeconfig);
        command
    }
}

/// Is killed when dropped.
pub struct Operator {
    process: Child,
    _log: NamedTempFile,
}

impl Operator {
    pub fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let process = command.env_clear().stderr(File::create(&log)?).spawn()?;
        Ok(Self { process, _log: log })
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.process.id()))?)
    }

    /// User and system time, of all threads.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<std::result::Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    /// The most that was ever resident, the program's own pages included.
    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = self.read("status")?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .ok_or("the operator has ended")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    /// Waits until it has stopped using the CPU, so that work which trails the last write counts too.
    pub async fn until_quiet(&self) -> Result {
        let mut before = None;
        cluster::until(Duration::from_millis(300), async || {
            let now = Some(self.cpu_seconds()?);
            Ok(std::mem::replace(&mut before, now) == now)
        })
        .await
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
