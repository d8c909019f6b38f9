//! The container image, unpacked and run as a container runtime would run it.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command},
};

use aws_lc_rs::digest::{SHA256, digest};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    fixture::{PAGE, PLANE, install, note, notes, wait_page},
    pods::{Endpoint, list, project, text},
};
use crate::support::{Output, eventually, repository};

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

/// Answers every request with the JSON string `polled`. Gives its port.
fn serve_json() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n\"polled\"")
                .ok();
        }
    });
    port
}

struct Container(Child);

impl Drop for Container {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs root; .ci/check-image runs it"]
fn the_image_runs_the_deployment_read_only_as_its_user_with_the_in_cluster_account() {
    let work = TempDir::new().unwrap();
    let (archive, root, log) = (
        work.path().join("image.tar"),
        work.path().join("root"),
        work.path().join("log"),
    );
    build_image(&[archive.to_str().unwrap()]).success();
    let config = unpack(&archive, &root);
    fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(!root.join("bin").exists() && !root.join("usr/bin").exists());
    let dockerfile = fs::read_to_string(repository().join("Dockerfile")).unwrap();
    let user = text(&config["User"]);
    assert!(dockerfile.contains(&format!("USER {user}\nENTRYPOINT {}\n", config["Entrypoint"])));

    let (t, rules) = (PLANE.test(), notes());
    let mut installed = install(&t, &rules, &[]);
    let context = &installed.deployment["spec"]["template"]["spec"]["securityContext"];
    assert_eq!(user, format!("{}:{}", context["runAsUser"], context["runAsGroup"]));
    installed.volume = root.join(&installed.mount_path()[1..]);
    installed.sync();
    let account = [
        ("token", installed.token.clone()),
        ("ca.crt", fs::read_to_string(t.plane.sandbox().ca_file()).unwrap()),
        ("namespace", installed.home.namespace.clone()),
    ];
    let account = BTreeMap::from(account.map(|(key, text)| (key.to_owned(), text)));
    project(&root.join("var/run/secrets/kubernetes.io/serviceaccount"), &account);

    let enter = r#"mount --bind -o ro "$1" "$1" && exec setpriv --no-new-privs chroot --userspec="$0" --groups= "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", enter, user]).arg(&root);
    command
        .args(list(&config["Entrypoint"]).iter().map(text))
        .args(installed.arguments());
    command
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    command.env(
        "KUBERNETES_SERVICE_PORT",
        t.plane.sandbox().url().rsplit(':').next().unwrap(),
    );
    let mut container = Container(command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
    let logged = || fs::read_to_string(&log).unwrap();
    eventually("the rule runs", || {
        assert!(container.0.try_wait().unwrap().is_none(), "{}", logged());
        logged().contains("rule running")
    });
    let process = |file| fs::read_to_string(format!("/proc/{}/{file}", container.0.id())).unwrap();
    assert!(process("status").contains("Uid:\t65532\t65532") && process("mountinfo").contains(" / ro,"));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(
            Endpoint::in_log(&logged())
                .get(text(&installed.container()[probe]["httpGet"]["path"]))
                .0,
            200
        );
    }

    t.create(note("a", "one"));
    wait_page(&t, "a", "one");
    // An `http` input needs the C library's resolver and the CA certificates.
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n").unwrap();
    let input = format!(
        "inputs: {{word: {{http: 'http://localhost:{}/'}}}}\nparams:",
        serve_json()
    );
    rules.edit("rules/note.yaml", "params:", &input);
    rules.edit(PAGE, "spec.text", "inputs.word");
    install(&t, &rules, &[]);
    installed.sync();
    wait_page(&t, "a", "polled");
    kill_process(Pid::from_child(&container.0), Signal::TERM).unwrap();
    eventually("it exits with 0", || {
        container.0.try_wait().unwrap().is_some_and(|status| status.success())
    });
    assert!(!logged().contains("WARN"), "{}", logged());
    installed.assert_never_forbidden();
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
