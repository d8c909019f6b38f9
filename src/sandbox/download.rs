//! Downloads the official releases of Kubernetes, etcd and Helm, and checks them against their published SHA-256 sums.

use std::{
    env::consts::{ARCH, OS},
    error::Error as _,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use aws_lc_rs::digest::{Context, SHA256};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    Error,
    binaries::{API_SERVER, CONTROLLER_MANAGER, ETCD, KUBECTL},
};

pub(super) const ETCD_VERSION: &str = "3.6.5";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Where releases are published.
pub(super) struct Releases {
    pub(super) kubernetes_url: String,
    pub(super) etcd_url: String,
    /// Whether to go through the proxy that the environment names.
    pub(super) use_proxy: bool,
}

impl Releases {
    pub(super) fn official() -> Releases {
        Releases {
            kubernetes_url: "https://dl.k8s.io/release".into(),
            etcd_url: "https://github.com/etcd-io/etcd/releases/download".into(),
            use_proxy: true,
        }
    }

    /// Puts the servers and kubectl of this Kubernetes version, and etcd, into `bin`.
    pub(super) async fn download(&self, version: &str, bin: &Path) -> Result<(), Error> {
        let architecture = architecture().ok_or_else(|| Error::Download {
            url: self.kubernetes_url.clone(),
            cause: format!("Kubernetes publishes no servers for {OS} on {ARCH}"),
        })?;
        let client = client(self.use_proxy).map_err(failed(&self.kubernetes_url))?;
        fs::create_dir_all(bin).map_err(Error::io("create", bin))?;

        for name in [API_SERVER, CONTROLLER_MANAGER, KUBECTL] {
            let url = format!("{}/v{version}/bin/linux/{architecture}/{name}", self.kubernetes_url);
            let checksum = published_checksum(&client, &format!("{url}.sha256"), name).await?;
            let path = bin.join(name);
            fetch(&client, &url, &checksum, &path).await?;
            make_executable(&path).map_err(Error::io("set the mode of", &path))?;
        }

        let release = format!("{}/v{ETCD_VERSION}", self.etcd_url);
        let name = format!("etcd-v{ETCD_VERSION}-linux-{architecture}.tar.gz");
        let url = format!("{release}/{name}");
        fetch_program(&client, &url, &format!("{release}/SHA256SUMS"), &bin.join(ETCD)).await
    }
}

pub(super) fn client(use_proxy: bool) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .connect_timeout(STALL_TIMEOUT)
        .read_timeout(STALL_TIMEOUT);
    if use_proxy { builder } else { builder.no_proxy() }.build()
}

/// Takes the program that `target` names out of the archive at `url`.
pub(super) async fn fetch_program(
    client: &reqwest::Client,
    url: &str,
    checksums_url: &str,
    target: &Path,
) -> Result<(), Error> {
    let name = url.rsplit('/').next().unwrap_or_default();
    let checksum = published_checksum(client, checksums_url, name).await?;
    let archive = target.with_file_name(name);
    fetch(client, url, &checksum, &archive).await?;
    unpack_program(&archive, target).map_err(Error::io("unpack", &archive))?;
    fs::remove_file(&archive).map_err(Error::io("remove", &archive))
}

/// This machine's name in release files, if there are server releases for it.
pub(super) fn architecture() -> Option<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Some("amd64"),
        ("linux", "aarch64") => Some("arm64"),
        ("linux", "s390x") => Some("s390x"),
        ("linux", "powerpc64") if cfg!(target_endian = "little") => Some("ppc64le"),
        _ => None,
    }
}

async fn get(client: &reqwest::Client, url: &str) -> Result<reqwest::Response, Error> {
    client
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map_err(failed(url))
}

/// Reads a file that holds either a bare checksum or lines of `CHECKSUM NAME`.
async fn published_checksum(client: &reqwest::Client, url: &str, name: &str) -> Result<String, Error> {
    let text = get(client, url).await?.text().await.map_err(failed(url))?;
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let checksum = words.next().unwrap_or_default();
        let is_checksum = hex::decode(checksum).is_ok_and(|bytes| bytes.len() == 32);
        let is_for_name = words.next().is_none_or(|file| file.trim_start_matches('*') == name);
        if is_checksum && is_for_name {
            return Ok(checksum.to_lowercase());
        }
    }
    Err(Error::Download {
        url: url.into(),
        cause: format!("it holds no SHA-256 checksum for {name}"),
    })
}

async fn fetch(client: &reqwest::Client, url: &str, checksum: &str, path: &Path) -> Result<(), Error> {
    let mut response = get(client, url).await?;
    let mut file = File::create(path).map_err(Error::io("create", path))?;
    let mut digest = Context::new(&SHA256);
    let progress = progress_bar(path, response.content_length());
    while let Some(chunk) = response.chunk().await.map_err(failed(url))? {
        digest.update(&chunk);
        file.write_all(&chunk).map_err(Error::io("write", path))?;
        progress.inc(chunk.len() as u64);
    }
    let actual = hex::encode(digest.finish());
    if actual != checksum {
        let cause = format!("its SHA-256 checksum is {actual}, but the published one is {checksum}");
        return Err(Error::Download { url: url.into(), cause });
    }
    file.sync_all().map_err(Error::io("write", path))
}

/// indicatif draws on standard error, and only if that is a terminal.
fn progress_bar(path: &Path, length: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
    length
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
        .with_finish(ProgressFinish::AndClear)
}

/// Copies out the one file that we need, so that no path in the archive decides where anything is written.
fn unpack_program(archive: &Path, target: &Path) -> io::Result<()> {
    let name = target.file_name().unwrap_or_default();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(name) {
            let mut file = File::create(target)?;
            io::copy(&mut entry, &mut file)?;
            file.sync_all()?;
            return make_executable(target);
        }
    }
    Err(io::Error::other(format!("it holds no file named {}", name.display())))
}

fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// For `map_err`. reqwest keeps the useful part of an error, such as a failed name lookup, in its sources.
pub(super) fn failed(url: &str) -> impl Fn(reqwest::Error) -> Error {
    move |error| {
        let error = error.without_url();
        let sources = std::iter::successors(error.source(), |&source| source.source());
        let cause = sources.fold(error.to_string(), |text, source| format!("{text}: {source}"));
        Error::Download { url: url.into(), cause }
    }
}
