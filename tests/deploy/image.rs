//! The archive that `scripts/build-image` writes. `.ci/check-node` runs it under a real kubelet.

use std::{fs, io::Read, path::Path, process::Command};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::pods::text;
use crate::support::{Output, repository};

fn build_image(args: &[&str]) -> Output {
    let mut command = Command::new(repository().join("scripts/build-image"));
    Output::of(command.args(["--binary", env!("CARGO_BIN_EXE_operule")]).args(args))
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

/// Unpacks the image into `root`, checking every digest, and gives its settings.
fn unpack(archive: &Path, root: &Path) -> Value {
    let layout = TempDir::new().unwrap();
    tar::Archive::new(fs::File::open(archive).unwrap())
        .unpack(&layout)
        .unwrap();
    let blob = |descriptor: &Value| {
        let bytes = fs::read(
            layout
                .path()
                .join("blobs")
                .join(text(&descriptor["digest"]).replace(':', "/")),
        )
        .unwrap();
        assert_eq!(
            json!([digest_of(&bytes), bytes.len()]),
            json!([descriptor["digest"], descriptor["size"]])
        );
        bytes
    };
    let parse = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap();
    let manifest = parse(blob(
        &parse(fs::read(layout.path().join("index.json")).unwrap())["manifests"][0],
    ));
    let (config, mut layer) = (parse(blob(&manifest["config"])), Vec::new());
    flate2::read::GzDecoder::new(&*blob(&manifest["layers"][0]))
        .read_to_end(&mut layer)
        .unwrap();
    assert_eq!(config["rootfs"]["diff_ids"], json!([digest_of(&layer)]));
    tar::Archive::new(&*layer).unpack(root).unwrap();
    config["config"].clone()
}

/// Builds an image around a stand-in, as packing the real binary is slow. Gives the entry in the archive's index.
fn build_small(work: &Path, flags: &[&str]) -> Value {
    let binary = work.join("operule");
    // Written by another process, so that no child of this one inherits the open file and makes it busy.
    let write = r#"printf '#!/bin/sh\necho operule 1.2.3\n' >"$0" && chmod +x "$0""#;
    Output::of(Command::new("sh").args(["-c", write]).arg(&binary)).success();
    let archive = work.join("image.tar");
    let own = ["--binary", binary.to_str().unwrap(), archive.to_str().unwrap()];
    build_image(&[&own, flags].concat()).success();
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--to-stdout", "--file"]).arg(&archive);
    Output::of(tar.arg("index.json")).json()["manifests"][0].clone()
}

#[test]
fn the_image_has_no_shell_and_a_numeric_user_as_in_the_dockerfile() {
    let work = TempDir::new().unwrap();
    build_small(work.path(), &[]);
    let root = work.path().join("root");
    let config = unpack(&work.path().join("image.tar"), &root);
    assert!(!root.join("bin").exists() && !root.join("usr/bin").exists());
    assert_eq!(config["User"], "65532:65532");
    let dockerfile = fs::read_to_string(repository().join("Dockerfile")).unwrap();
    assert!(dockerfile.contains(&format!("USER 65532:65532\nENTRYPOINT {}\n", config["Entrypoint"])));
}

#[test]
fn containerd_is_given_the_name_that_a_kubelet_asks_for() {
    let work = TempDir::new().unwrap();
    let name = |flags: &[&str]| build_small(work.path(), flags)["annotations"]["io.containerd.image.name"].clone();
    assert_eq!(name(&[]), "docker.io/library/operule:1.2.3");
    for (tag, full) in [
        ("team/operule:1", "docker.io/team/operule:1"),
        ("docker.io/operule:1", "docker.io/library/operule:1"),
        ("localhost/operule:1", "localhost/operule:1"),
        ("registry:5000/operule:1", "registry:5000/operule:1"),
        ("example.com/team/operule:1", "example.com/team/operule:1"),
    ] {
        assert_eq!(name(&["--tag", tag]), full);
    }
}

#[test]
fn the_image_script_refuses_wrong_calls() {
    for args in [
        &[][..],
        &["--tag"],
        &["--tag", "a\"b:1", "a.tar"],
        &["a.tar", "--root", "a"],
        &["--push"],
    ] {
        assert_eq!(build_image(args).code, 2, "{args:?}");
    }
    assert!(build_image(&["--root", "."]).stderr.contains("exists already"));
}

#[test]
fn helm_is_in_the_image_only_if_it_is_asked_for() {
    let work = TempDir::new().unwrap();
    let program = which::which("true").unwrap();
    for (flags, has_helm) in [(&["--helm", program.to_str().unwrap()][..], true), (&[], false)] {
        build_small(work.path(), flags);
        let root = TempDir::new().unwrap();
        unpack(&work.path().join("image.tar"), root.path());
        assert_eq!(which::which(root.path().join("usr/local/bin/helm")).is_ok(), has_helm);
    }
}
