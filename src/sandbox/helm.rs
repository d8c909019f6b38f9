//! Installs Helm into the user's cache.

use std::{
    env::consts::{ARCH, OS},
    fs,
    path::{Path, PathBuf},
};

use super::{
    Error, download,
    prefix::{self, Prefix},
};
use crate::helm::program::MISSING;

const VERSION: &str = "4.2.0";
const HELM: &str = "helm";
const RELEASES: &str = "https://get.helm.sh";

fn prefix(cache: &Path) -> Prefix<'_> {
    Prefix::new(cache, HELM, VERSION, &[HELM])
}

/// For the operator, which downloads nothing.
pub fn cached() -> Result<PathBuf, String> {
    let cache = prefix::cache().ok_or(MISSING)?;
    let prefix = prefix(&cache);
    if !prefix.is_complete() {
        return Err(MISSING.to_owned());
    }
    Ok(prefix.bin().join(HELM))
}

pub async fn cached_or_install() -> Result<PathBuf, String> {
    let not_installed = |causes: &str| format!("there is no `helm` on PATH, and it could not be installed: {causes}");
    let cache = prefix::cache().ok_or_else(|| not_installed(prefix::NO_CACHE))?;
    let prefix = prefix(&cache);
    let bin = prefix.bin();
    let managers = prefix::package_managers();
    let packages = [format!("kubernetes-helm=={VERSION}")];
    let installed = prefix.install(&managers, &packages, download(&bin)).await;
    installed.map_err(|causes| not_installed(&causes.join("; ")))?;
    Ok(bin.join(HELM))
}

async fn download(bin: &Path) -> Result<(), Error> {
    let platform = match (OS, ARCH) {
        ("macos", "aarch64") => "darwin-arm64".to_owned(),
        ("macos", _) => "darwin-amd64".to_owned(),
        _ => format!("{OS}-{}", download::architecture().unwrap_or(ARCH)),
    };
    let url = format!("{RELEASES}/helm-v{VERSION}-{platform}.tar.gz");
    let client = download::client(true).map_err(download::failed(&url))?;
    fs::create_dir_all(bin).map_err(Error::io("create", bin))?;
    download::fetch_program(&client, &url, &format!("{url}.sha256sum"), &bin.join(HELM)).await
}
