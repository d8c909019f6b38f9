//! Installs the servers and kubectl into the user's cache.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Error, binaries::Binaries, download::Releases};

const DEFAULT_VERSION: &str = "1.34.3";

/// Written last. Conda prefixes cannot be moved, so this file, not a rename, is what completes an install.
const COMPLETE: &str = "complete";

/// The programs in `KUBEBUILDER_ASSETS` or on `PATH`, or else those in the cache.
pub(super) async fn find_or_install() -> Result<Binaries, Error> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let directories: Vec<_> = assets.into_iter().chain(env::split_paths(&path)).collect();
    match Binaries::find(&directories) {
        Some(binaries) => Ok(binaries),
        None => Installer::from_env()?.cached_or_install().await,
    }
}

pub(super) struct Installer {
    cache: PathBuf,
    version: String,
    /// The programs to try that install conda packages.
    package_managers: Vec<PathBuf>,
    releases: Releases,
}

impl Installer {
    pub(super) fn from_env() -> Result<Installer, Error> {
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .or_else(|| {
                env::home_dir()
                    .filter(|home| home.is_absolute())
                    .map(|home| home.join(".cache"))
            })
            .ok_or_else(|| Error::NotInstalled(vec!["neither XDG_CACHE_HOME nor HOME is an absolute path".into()]))?;
        Ok(Installer {
            cache: cache.join("operule"),
            version: parse_version(
                &env::var_os("OPERULE_KUBERNETES_VERSION")
                    .unwrap_or_default()
                    .to_string_lossy(),
            )?,
            package_managers: ["micromamba", "mamba", "conda"].iter().flat_map(which::which).collect(),
            releases: Releases::official(),
        })
    }

    pub(super) async fn cached_or_install(&self) -> Result<Binaries, Error> {
        if let Some(binaries) = self.cached() {
            return Ok(binaries);
        }
        let lock = self.lock().await?;
        if let Some(binaries) = self.cached() {
            return Ok(binaries);
        }
        tracing::info!(
            "installing Kubernetes {} and etcd into {}",
            self.version,
            self.prefix().display()
        );
        let mut failures = Vec::new();
        for manager in &self.package_managers {
            match self.attempt(self.install_from_conda_forge(manager, &lock)).await {
                Ok(binaries) => return Ok(binaries),
                Err(error) => failures.push(error.to_string()),
            }
        }
        if self.package_managers.is_empty() {
            failures.push("none of micromamba, mamba and conda is on PATH".into());
        }
        self.attempt(self.releases.download(&self.version, &self.bin()))
            .await
            .map_err(|error| {
                failures.push(error.to_string());
                Error::NotInstalled(failures)
            })
    }

    fn prefix(&self) -> PathBuf {
        self.cache.join(format!(
            "kubernetes-{}-{}-{}",
            self.version,
            env::consts::OS,
            env::consts::ARCH
        ))
    }

    fn bin(&self) -> PathBuf {
        self.prefix().join("bin")
    }

    fn cached(&self) -> Option<Binaries> {
        if !self.prefix().join(COMPLETE).exists() {
            return None;
        }
        Binaries::find(&[self.bin()])
    }

    /// Waits until no one else is installing. The lock lasts while the file is open.
    async fn lock(&self) -> Result<File, Error> {
        fs::create_dir_all(&self.cache).map_err(Error::io("create", &self.cache))?;
        let path = self.cache.join("install.lock");
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .map_err(Error::io("open", &path))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path)(error)),
            }
        }
    }

    /// Runs one way of installing from a clean slate, and marks the result complete or removes it.
    async fn attempt(&self, install: impl Future<Output = Result<(), Error>>) -> Result<Binaries, Error> {
        self.remove()?;
        let outcome = install.await.and_then(|()| {
            let binaries = Binaries::find(&[self.bin()])
                .ok_or_else(|| Error::io("find the servers in", &self.bin())(ErrorKind::NotFound.into()))?;
            let marker = self.prefix().join(COMPLETE);
            File::create(&marker).map_err(Error::io("create", &marker))?;
            Ok(binaries)
        });
        if outcome.is_err() {
            self.remove()?;
        }
        outcome
    }

    fn remove(&self) -> Result<(), Error> {
        let prefix = self.prefix();
        let unless_absent = |outcome: std::io::Result<()>| match outcome {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("remove", &prefix)(error)),
            _ => Ok(()),
        };
        unless_absent(fs::remove_file(prefix.join(COMPLETE)))?;
        unless_absent(fs::remove_dir_all(&prefix))
    }

    async fn install_from_conda_forge(&self, manager: &Path, lock: &File) -> Result<(), Error> {
        let output = tokio::process::Command::new(manager)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(self.prefix())
            .args(["kubernetes-server", "kubernetes-client"].map(|package| format!("{package}=={}", self.version)))
            .arg("etcd")
            // The lock file is empty. As its input, it stays locked for as long as the manager outlives us.
            .stdin(
                lock.try_clone()
                    .map_err(Error::io("pass the install lock to", manager))?,
            )
            .kill_on_drop(true)
            .output()
            .await
            .map_err(Error::io("run", manager))?;
        if output.status.success() {
            return Ok(());
        }
        let log = [output.stdout, output.stderr].concat();
        Err(Error::program(
            &manager.to_string_lossy(),
            format!("failed ({})", output.status),
            &log,
        ))
    }
}

/// The version becomes part of a path, of URLs and of package names, so only `X.Y.Z` will do.
fn parse_version(text: &str) -> Result<String, Error> {
    if text.is_empty() {
        return Ok(DEFAULT_VERSION.into());
    }
    let version = text.strip_prefix('v').unwrap_or(text);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if version.split('.').count() == 3 && version.split('.').all(is_number) {
        Ok(version.into())
    } else {
        Err(Error::Version(text.into()))
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
