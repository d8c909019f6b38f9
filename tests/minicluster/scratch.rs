//! Runs a pod's scripts under bash, with a scratch directory for their root and stand-ins for Flux.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{eventually, repository};

/// All that the scripts find on `PATH`, beside the stand-ins.
const PROGRAMS: &[&str] = &[
    "bash", "cat", "chmod", "chown", "cp", "id", "ln", "mkdir", "mktemp", "mv", "readlink", "rm", "tee", "touch",
];

/// The start of each absolute path that is not part of another path or of a URL.
static ABSOLUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)(^|[\s=>(]["']?|':|\}:|_set-)(/[a-z][a-z_/]*)"#).unwrap());

pub const CONFIG: &str = "/mnt/flux/config";
pub const COMPLETE: &str = "/mnt/flux/flux-operator-complete.txt";
pub const LEAD_COMPLETED: &str = "/flux_operator_pod/lead-completed";
pub const TERMINATION_LOG: &str = "/dev/termination-log";
/// The init container's own `/opt/software`, which the other containers do not see.
pub const IMAGE_SOFTWARE: &str = "/opt/image/software";
pub const IMAGE_VIEW: &str = "/opt/views/._view/a1b2";

pub struct Scratch {
    root: TempDir,
    /// The data of the entrypoint ConfigMap.
    data: Value,
}

/// A script that has been started. Whatever it leaves behind is killed, as it is when a container ends.
pub struct Container<'a> {
    pod: &'a Scratch,
    bash: Child,
}

/// One run of a script. Paths read as they would in the pod.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Each call of a stand-in, with its name first.
    pub calls: Vec<Vec<String>>,
}

impl Scratch {
    /// A pod whose init container has run.
    #[track_caller]
    pub fn new(data: Value) -> Scratch {
        let pod = Scratch::before_init(data);
        symlink(pod.path("/opt/software"), pod.path("/flux_operator_software")).unwrap();
        pod.write(LEAD_COMPLETED, "");
        pod.init().success();
        pod
    }

    /// The same for a Job that the original operator or release 0.1 made, which has fewer mounts.
    #[track_caller]
    pub fn of_older_job(data: Value) -> Scratch {
        let pod = Scratch::before_init(data);
        pod.init().success();
        pod
    }

    fn before_init(data: Value) -> Scratch {
        let pod = Scratch {
            root: tempfile::Builder::new().prefix("operule-pod-").tempdir().unwrap(),
            data,
        };
        for program in PROGRAMS {
            symlink(which::which(program).unwrap(), pod.new_path(&format!("/bin/{program}"))).unwrap();
        }
        pod.install("hostname", "/bin/hostname");
        pod.install("sleep", "/bin/sleep");
        pod.install("flux", &format!("{IMAGE_VIEW}/bin/flux"));
        for file in [
            "bin/python",
            "bin/python3",
            "bin/python3.12",
            "lib/python3.12/site-packages/flux.py",
        ] {
            pod.write(&format!("{IMAGE_VIEW}/{file}"), "");
        }
        pod.write(&format!("{IMAGE_SOFTWARE}/linux/libflux.so"), "library");
        fs::create_dir(pod.path("/opt/software")).unwrap();
        pod.write(TERMINATION_LOG, "");
        pod.write("/flux_operator/curve.cert", pod.data["curve.cert"].as_str().unwrap());
        pod.write("/work/input.txt", "");
        pod.write("/tmp/.keep", "");
        pod
    }

    /// Gives the pod the scripts of a ConfigMap that was made again.
    pub fn remount(&mut self, data: Value) {
        self.data = data;
    }

    pub fn init(&self) -> Run {
        let script = self.data["flux-view"].as_str().unwrap();
        self.shell(&script.replace("/opt/software", IMAGE_SOFTWARE), &[])
    }

    #[track_caller]
    pub fn lead(&self) -> Run {
        self.run("wait-0", "demo-0", &[]).success()
    }

    #[track_caller]
    pub fn worker(&self) -> Run {
        self.run("wait-0", "demo-1", &[]).success()
    }

    /// Runs the script under this key of the ConfigMap, in `/work` on the pod named `host`.
    pub fn run(&self, key: &str, host: &str, environment: &[(&str, &str)]) -> Run {
        self.start(key, host, environment).wait()
    }

    pub fn start(&self, key: &str, host: &str, environment: &[(&str, &str)]) -> Container<'_> {
        self.start_shell(
            self.data[key].as_str().unwrap(),
            &[&[("POD_NAME", host)], environment].concat(),
        )
    }

    /// Runs shell text, after moving every absolute path in it under the root.
    pub fn shell(&self, script: &str, environment: &[(&str, &str)]) -> Run {
        self.start_shell(script, environment).wait()
    }

    fn start_shell(&self, script: &str, environment: &[(&str, &str)]) -> Container<'_> {
        let script = ABSOLUTE.replace_all(script, |found: &regex::Captures<'_>| match &found[2] {
            "/dev/null" => found[0].to_owned(),
            path => format!("{}{}", &found[1], self.path(path).display()),
        });
        for top in ["/opt/", "/mnt/", "/tmp/", "/home/", "/flux_operator/", "/dev/term"] {
            let unmoved = script.replace(&format!("{}/", self.root.path().display()), "");
            assert!(
                !unmoved.contains(top),
                "a path under {top} would leave the scratch root:\n{script}"
            );
        }
        self.write("/script", &script);
        ["/calls", "/calls.starts", "/calls.sleeps"]
            .iter()
            .for_each(|log| self.write(log, ""));
        let mut bash = Command::new(self.path("/bin/bash"));
        bash.arg(self.path("/script"))
            .current_dir(self.path("/work"))
            .stdin(Stdio::null())
            .env_clear();
        bash.env("PATH", self.path("/bin"))
            .env("CALLS", self.path("/calls"))
            .env("TMPDIR", self.path("/tmp"));
        bash.envs(environment.iter().copied())
            .stdout(fs::File::create(self.path("/stdout")).unwrap())
            .stderr(fs::File::create(self.path("/stderr")).unwrap())
            .process_group(0);
        Container {
            pod: self,
            bash: bash.spawn().unwrap(),
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.as_in_pod(&fs::read_to_string(self.path(path)).unwrap())
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.new_path(path), text).unwrap();
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().permissions().mode() & 0o777
    }

    pub fn install(&self, stand_in: &str, path: &str) {
        symlink(
            repository().join("tests/minicluster/stand-ins").join(stand_in),
            self.new_path(path),
        )
        .unwrap();
    }

    pub fn hostlist(&self) -> String {
        self.read(&format!("{CONFIG}/etc/flux/system/hostlist"))
    }

    /// `broker.toml`, read by a TOML parser.
    #[track_caller]
    pub fn broker_config(&self) -> Value {
        toml::from_str(&self.read(&format!("{CONFIG}/etc/flux/config/broker.toml"))).unwrap()
    }

    fn new_path(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    fn as_in_pod(&self, text: &str) -> String {
        text.replace(self.root.path().to_str().unwrap(), "")
    }
}

impl Container<'_> {
    #[track_caller]
    pub fn wait_output(&self, text: &str) {
        eventually(text, || self.pod.read("/stdout").contains(text));
    }

    /// Signals the first process alone, as the kubelet does.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.bash), Signal::TERM).unwrap();
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        eventually("the script ends", || self.bash.try_wait().unwrap().is_some());
        let status = self.bash.wait().unwrap();
        let call = |call: &str| call.split_terminator('\0').map(str::to_owned).collect();
        Run {
            code: status
                .code()
                .expect("a container's first process never dies of a signal"),
            stdout: self.pod.read("/stdout"),
            stderr: self.pod.read("/stderr"),
            calls: self.pod.read("/calls").split_terminator("\x1e\0").map(call).collect(),
        }
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.bash), Signal::KILL).ok();
        self.bash.wait().ok();
    }
}

impl Run {
    /// Asserts exit code 0 and nothing on standard error.
    #[track_caller]
    pub fn success(self) -> Run {
        assert!(self.code == 0 && self.stderr.is_empty(), "{self:#?}");
        self
    }

    /// The last call, as one line.
    #[track_caller]
    pub fn launch(&self) -> String {
        self.calls.last().unwrap().join(" ")
    }

    /// The words of the last call that follow `word`.
    #[track_caller]
    pub fn words_after(&self, word: &str) -> &[String] {
        let call = self.calls.last().unwrap();
        &call[call
            .iter()
            .position(|found| found == word)
            .unwrap_or_else(|| panic!("no {word} in {call:?}"))
            + 1..]
    }

    /// What the broker was told to run, as one line.
    #[track_caller]
    pub fn workload(&self) -> String {
        self.words_after("-Slog-stderr-mode=local").join(" ")
    }

    /// The first two words of each call.
    pub fn steps(&self) -> Vec<String> {
        self.calls.iter().map(|call| call[..2].join(" ")).collect()
    }
}
