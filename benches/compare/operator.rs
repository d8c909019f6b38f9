//! The contenders' processes, and what they cost.

use std::{
    env,
    fs::{self, File},
    net::TcpListener,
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
        // By these it finds Helm.
        let kept = env::vars_os().filter(|(name, _)| ["PATH", "HOME", "XDG_CACHE_HOME"].iter().any(|it| name == it));
        command.env_clear().envs(kept);
        command
            .arg("run")
            .arg("--dir")
            .arg(directory)
            .arg("--kubeconfig")
            .arg(kubeconfig);
        command
    }

    /// `check` does that for a directory with a chart.
    pub fn install_helm(&self, directory: &Path) -> Result {
        let checked = Command::new(&self.operule)
            .arg("check")
            .arg("--dir")
            .arg(directory)
            .output()?;
        if !checked.status.success() {
            return Err(String::from_utf8_lossy(&checked.stdout).into());
        }
        Ok(())
    }

    pub fn baseline(&self, workload: Workload, kubeconfig: &Path) -> Command {
        let mut command = Command::new(&self.baseline);
        command
            .env_clear()
            .args(["--operator", workload.name()])
            .arg("--kubeconfig")
            .arg(kubeconfig);
        command
    }
}

/// Where an operator is to serve its metrics.
pub struct Metrics {
    pub address: String,
    client: reqwest::Client,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        Ok(Self {
            address: TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string(),
            client: reqwest::Client::builder().no_proxy().build()?,
        })
    }

    /// The total of the series that `counts`, which is 0 until the operator listens.
    pub async fn sum(&self, name: &str, counts: impl Fn(&str) -> bool) -> Result<f64> {
        match self.client.get(format!("http://{}/metrics", self.address)).send().await {
            Ok(reply) => Ok(cluster::sum(&reply.text().await?, name, counts)),
            Err(_) => Ok(0.0),
        }
    }
}

/// Is killed when dropped.
pub struct Operator {
    process: Child,
    log: NamedTempFile,
}

impl Operator {
    pub fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let process = command.stderr(File::create(&log)?).spawn()?;
        Ok(Self { process, log })
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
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
