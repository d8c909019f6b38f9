//! Installs from releases that the tests serve on loopback.

use std::{collections::HashMap, fs, sync::Arc};

use http_body_util::Full;
use hyper::body::Bytes;
use parking_lot::Mutex;

use super::{
    super::download::{ETCD_VERSION, architecture},
    *,
};

type Files = HashMap<String, Vec<u8>>;

fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}

fn kubernetes_path(name: &str) -> String {
    format!("/kubernetes/v1.2.3/bin/linux/{}/{name}", architecture().unwrap())
}

fn etcd_archive() -> String {
    format!("etcd-v{ETCD_VERSION}-linux-{}.tar.gz", architecture().unwrap())
}

fn etcd_path(name: &str) -> String {
    format!("/etcd/v{ETCD_VERSION}/{name}")
}

/// Both releases, in which each program's content is its name.
fn release_files() -> Files {
    let mut files = Files::new();
    for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        files.insert(kubernetes_path(name), name.into());
        files.insert(
            kubernetes_path(&format!("{name}.sha256")),
            sha256(name.as_bytes()).into(),
        );
    }
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive
            .append_data(&mut header, format!("etcd-release/{name}"), name.as_bytes())
            .unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let sums = format!(
        "{}  another.zip\n{}  {}\n",
        sha256(b"another"),
        sha256(&archive),
        etcd_archive()
    );
    files.insert(etcd_path("SHA256SUMS"), sums.into());
    files.insert(etcd_path(&etcd_archive()), archive);
    files
}

/// Serves `files`, and records the paths asked for.
async fn serve(files: Files) -> (Releases, Arc<Mutex<Vec<String>>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = asked.clone();
    let service = hyper::service::service_fn(move |request: http::Request<_>| {
        record.lock().push(request.uri().path().to_owned());
        let file = files.get(request.uri().path()).cloned();
        let response = http::Response::builder().status(if file.is_some() { 200 } else { 404 });
        std::future::ready(response.body(Full::new(Bytes::from(file.unwrap_or_default()))))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = hyper_util::rt::TokioIo::new(stream);
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service.clone()));
        }
    });
    (
        Releases {
            kubernetes_url: format!("{url}/kubernetes"),
            etcd_url: format!("{url}/etcd"),
            use_proxy: false,
        },
        asked,
    )
}

fn installer(cache: &tempfile::TempDir, releases: Releases) -> Installer {
    Installer {
        cache: cache.path().into(),
        version: "1.2.3".into(),
        package_managers: vec![],
        releases,
    }
}

fn assert_installed(binaries: Binaries) {
    for path in [
        binaries.etcd,
        binaries.api_server,
        binaries.controller_manager,
        binaries.kubectl.unwrap(),
    ] {
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            path.file_name().unwrap().to_str().unwrap()
        );
    }
}

/// The error of an install that must fail and leave nothing.
async fn refusal(files: Files) -> String {
    let cache = tempfile::tempdir().unwrap();
    let installer = installer(&cache, serve(files).await.0);
    let error = installer.cached_or_install().await.unwrap_err();
    assert!(!installer.prefix().path.exists());
    error.to_string()
}

#[tokio::test]
async fn installs_at_the_same_time_download_each_file_once() {
    let cache = tempfile::tempdir().unwrap();
    let (releases, asked) = serve(release_files()).await;
    let installer = installer(&cache, releases);
    for outcome in futures::future::join_all((0..4).map(|_| installer.cached_or_install())).await {
        assert_installed(outcome.unwrap());
    }
    assert_eq!(asked.lock().len(), release_files().len());
}

#[tokio::test]
async fn a_half_finished_install_is_replaced() {
    let cache = tempfile::tempdir().unwrap();
    let installer = installer(&cache, serve(release_files()).await.0);
    fs::write(installer.cached_or_install().await.unwrap().etcd, "et").unwrap();
    fs::remove_file(installer.prefix().path.join(prefix::COMPLETE)).unwrap();
    assert_installed(installer.cached_or_install().await.unwrap());
}

#[tokio::test]
async fn a_failing_package_manager_gives_way_to_the_download() {
    let cache = tempfile::tempdir().unwrap();
    let mut installer = installer(&cache, serve(release_files()).await.0);
    installer.package_managers = vec![which::which("false").unwrap()];
    assert_installed(installer.cached_or_install().await.unwrap());
}

#[tokio::test]
async fn a_file_with_the_wrong_checksum_is_refused() {
    for path in [kubernetes_path("kubectl"), etcd_path(&etcd_archive())] {
        let mut files = release_files();
        files.insert(path.clone(), "altered".into());
        let error = refusal(files).await;
        assert!(
            error.contains(&format!("{path}: its SHA-256 checksum is {}", sha256(b"altered"))),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_file_without_a_published_checksum_is_refused() {
    let mut files = release_files();
    files.insert(etcd_path("SHA256SUMS"), "<html>".into());
    let error = refusal(files).await;
    assert!(error.contains("holds no SHA-256 checksum"), "{error}");
}

#[tokio::test]
async fn a_missing_file_is_named_along_with_what_to_install() {
    let mut files = release_files();
    files.remove(&kubernetes_path("kubectl"));
    let error = refusal(files).await;
    for part in [&kubernetes_path("kubectl"), "404", "micromamba", "KUBEBUILDER_ASSETS"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn only_full_versions_are_accepted() {
    assert_eq!(parse_version("").unwrap(), DEFAULT_VERSION);
    assert_eq!(parse_version("v1.33.10").unwrap(), "1.33.10");
    for text in ["1.34", "latest", "1.34.", "1.34.3/..", "1.34.3 x", "1.2.3.4"] {
        assert!(matches!(parse_version(text), Err(Error::Version(_))), "{text}");
    }
}

#[tokio::test]
#[ignore = "installs from conda-forge into the user's cache; needs micromamba, mamba or conda"]
async fn conda_forge_has_the_version_to_install() {
    let installer = Installer {
        releases: serve(Files::new()).await.0,
        ..Installer::from_env().unwrap()
    };
    let binaries = installer.cached_or_install().await.unwrap();
    let output = std::process::Command::new(&binaries.api_server)
        .arg("--version")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains(&installer.version),
        "{output:?}"
    );
    assert!(binaries.kubectl.is_some());
    assert!(installer.prefix().is_complete());
}
