//! A folder in the user's cache that programs are installed into, whole or not at all.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use super::Error;

/// Written last. Conda prefixes cannot be moved, so this file, not a rename, is what completes an install.
pub(super) const COMPLETE: &str = "complete";

pub(super) const NO_CACHE: &str = "neither XDG_CACHE_HOME nor HOME is an absolute path";

pub(super) fn cache() -> Option<PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".cache"));
    let cache = given.into_iter().chain(usual).find(|path| path.is_absolute())?;
    Some(cache.join("operule"))
}

/// The programs on PATH that install conda packages.
pub(super) fn package_managers() -> Vec<PathBuf> {
    ["micromamba", "mamba", "conda"].iter().flat_map(which::which).collect()
}

pub(super) struct Prefix<'a> {
    cache: &'a Path,
    pub(super) path: PathBuf,
    /// The programs that it has in `bin` once it is complete.
    programs: &'a [&'a str],
}

impl<'a> Prefix<'a> {
    pub(super) fn new(cache: &'a Path, name: &str, version: &str, programs: &'a [&'a str]) -> Self {
        let path = cache.join(format!("{name}-{version}-{}-{}", env::consts::OS, env::consts::ARCH));
        Self { cache, path, programs }
    }

    pub(super) fn bin(&self) -> PathBuf {
        self.path.join("bin")
    }

    fn has_programs(&self) -> bool {
        self.programs
            .iter()
            .all(|program| which::which(self.bin().join(program)).is_ok())
    }

    pub(super) fn is_complete(&self) -> bool {
        self.path.join(COMPLETE).exists() && self.has_programs()
    }

    /// Installs `packages` from conda-forge with the first of `managers` that can, or else runs `download`. An error has
    /// the cause for each way that was tried.
    pub(super) async fn install(
        &self,
        managers: &[PathBuf],
        packages: &[String],
        download: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Vec<String>> {
        if self.is_complete() {
            return Ok(());
        }
        let lock = self.lock().await.map_err(|error| vec![error.to_string()])?;
        if self.is_complete() {
            return Ok(());
        }
        tracing::info!("installing {} into {}", self.programs.join(", "), self.path.display());
        let mut failures = Vec::new();
        for manager in managers {
            match self.attempt(self.create(manager, packages, &lock)).await {
                Ok(()) => return Ok(()),
                Err(error) => failures.push(error.to_string()),
            }
        }
        if managers.is_empty() {
            failures.push("none of micromamba, mamba and conda is on PATH".into());
        }
        self.attempt(download).await.map_err(|error| {
            failures.push(error.to_string());
            failures
        })
    }

    /// Waits until no one else is installing. The lock lasts while the file is open.
    async fn lock(&self) -> Result<File, Error> {
        fs::create_dir_all(self.cache).map_err(Error::io("create", self.cache))?;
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
    async fn attempt(&self, install: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        self.remove()?;
        let outcome = install.await.and_then(|()| {
            if !self.has_programs() {
                return Err(Error::io("find the programs in", &self.bin())(
                    ErrorKind::NotFound.into(),
                ));
            }
            let marker = self.path.join(COMPLETE);
            File::create(&marker).map_err(Error::io("create", &marker))?;
            Ok(())
        });
        if outcome.is_err() {
            self.remove()?;
        }
        outcome
    }

    fn remove(&self) -> Result<(), Error> {
        let prefix = &self.path;
        let unless_absent = |outcome: std::io::Result<()>| match outcome {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("remove", prefix)(error)),
            _ => Ok(()),
        };
        unless_absent(fs::remove_file(prefix.join(COMPLETE)))?;
        unless_absent(fs::remove_dir_all(prefix))
    }

    async fn create(&self, manager: &Path, packages: &[String], lock: &File) -> Result<(), Error> {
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
            .arg(&self.path)
            .args(packages)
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
