//! Installs the servers and kubectl into the user's cache.

use std::{env, io::ErrorKind, path::PathBuf};

use super::{
    Error,
    binaries::{API_SERVER, Binaries, CONTROLLER_MANAGER, ETCD},
    download::Releases,
    prefix::{self, Prefix},
};

const DEFAULT_VERSION: &str = "1.34.3";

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
        let version = env::var_os("OPERULE_KUBERNETES_VERSION").unwrap_or_default();
        Ok(Installer {
            cache: prefix::cache().ok_or_else(|| Error::NotInstalled(vec![prefix::NO_CACHE.into()]))?,
            version: parse_version(&version.to_string_lossy())?,
            package_managers: prefix::package_managers(),
            releases: Releases::official(),
        })
    }

    pub(super) async fn cached_or_install(&self) -> Result<Binaries, Error> {
        let prefix = self.prefix();
        let bin = prefix.bin();
        let version = &self.version;
        let packages = [
            format!("kubernetes-server=={version}"),
            format!("kubernetes-client=={version}"),
            "etcd".to_owned(),
        ];
        let installed = prefix.install(&self.package_managers, &packages, self.releases.download(version, &bin));
        installed.await.map_err(Error::NotInstalled)?;
        let found = Binaries::find(std::slice::from_ref(&bin));
        found.ok_or_else(|| Error::io("find the servers in", &bin)(ErrorKind::NotFound.into()))
    }

    fn prefix(&self) -> Prefix<'_> {
        let programs = &[ETCD, API_SERVER, CONTROLLER_MANAGER];
        Prefix::new(&self.cache, "kubernetes", &self.version, programs)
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
