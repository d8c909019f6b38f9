//! The `operule` binary as a child process, and rules directories for it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Test, wait::retry};

const RULE_RUNNING: &str = "rule running";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The binary, to be run in the repository's root and out of reach of the developer's cluster and proxy.
/// `OPERULE_BINARY` names another build, to see a test fail without its fix.
pub fn operule_command() -> Command {
    let binary = std::env::var_os("OPERULE_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_operule").into());
    let mut command = Command::new(binary);
    command.current_dir(repository()).stdin(Stdio::null());
    for variable in [
        "KUBECONFIG",
        "KUBERNETES_SERVICE_HOST",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
        "NO_PROXY",
    ] {
        command.env_remove(variable).env_remove(variable.to_lowercase());
    }
    command
}

/// Runs a command that needs no cluster to its end.
pub fn operule(args: &[&str]) -> Output {
    Output::of(operule_command().args(args))
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Output {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Output {
            code: output
                .status
                .code()
                .unwrap_or_else(|| panic!("ended by a signal:\n{stderr}")),
            stdout,
            stderr,
        }
    }

    /// Asserts exit code 0.
    #[track_caller]
    pub fn success(self) -> Output {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// The standard output of a successful command, read as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success().stdout).unwrap()
    }
}

/// A scratch rules directory.
pub struct RulesDir(TempDir);

impl RulesDir {
    /// Makes one from `(path, text)` pairs.
    pub fn new(files: &[(&str, &str)]) -> RulesDir {
        let directory = RulesDir(tempfile::Builder::new().prefix("operule-rules-").tempdir().unwrap());
        files.iter().for_each(|(path, text)| directory.write(path, text));
        directory
    }

    /// Makes one with a copy of a shipped bundle's rule, templates and CRDs.
    pub fn of_bundle(bundle: &str) -> RulesDir {
        let directory = RulesDir::new(&[]);
        for part in [
            format!("rules/{bundle}.yaml"),
            format!("crds/{bundle}.yaml"),
            format!("templates/{bundle}"),
        ] {
            for entry in walkdir::WalkDir::new(repository().join(part)) {
                let path = entry.unwrap().into_path();
                if path.is_file() {
                    let relative = path.strip_prefix(repository()).unwrap().to_str().unwrap();
                    directory.write(relative, &fs::read_to_string(&path).unwrap());
                }
            }
        }
        directory
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn file(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.file(path)).unwrap()
    }

    /// Writes a file in one step, so that a reload never sees half of it.
    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.file(path).parent().unwrap()).unwrap();
        fs::write(self.file(".draft"), text).unwrap();
        fs::rename(self.file(".draft"), self.file(path)).unwrap();
    }

    /// Replaces `old`, which the file must have, by `new`.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} does not have {old:?}");
        self.write(path, &text.replace(old, new));
    }

    /// Runs a command that needs no cluster, in this directory.
    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(operule_command().current_dir(self.path()).args(args))
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.file(path)).unwrap();
    }
}

/// The standard error of one process.
#[derive(Clone)]
pub(super) struct Log(Arc<NamedTempFile>);

impl Log {
    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.0.path()).unwrap()).into_owned()
    }
}

impl Test {
    /// Runs the repository's rules for this namespace, and waits until each `--rule` (or else any rule) is running.
    #[track_caller]
    pub fn run(&self, flags: &[&str]) -> Operator {
        self.spawn(&[&["--namespace", &self.namespace], flags].concat())
            .running()
    }

    /// Like [`Test::run`], with the rules of `directory`.
    #[track_caller]
    pub fn run_dir(&self, directory: &RulesDir, flags: &[&str]) -> Operator {
        self.run(&[&["--dir", directory.path()], flags].concat())
    }

    /// Starts `operule run` without `--namespace`, and does not wait. A `--kubeconfig` replaces the test's.
    pub fn spawn(&self, flags: &[&str]) -> Operator {
        let args = self.with_kubeconfig(&[&["run", "--only-connect-to"], flags].concat());
        let (child, log) = self.start_process(&args);
        Operator {
            test: self.clone(),
            args,
            child,
            log,
        }
    }

    /// Runs a command that reaches the cluster to its end, as the operator's user.
    pub fn operule(&self, args: &[&str]) -> Output {
        Output::of(operule_command().args(self.with_kubeconfig(args)))
    }

    /// The logs of every operator that this test has started.
    pub fn logs(&self) -> String {
        self.logs
            .lock()
            .iter()
            .map(|log| format!("--- operator log ---\n{}", log.text()))
            .collect()
    }

    fn with_kubeconfig(&self, args: &[&str]) -> Vec<String> {
        let own = ["--kubeconfig", self.kubeconfig.to_str().unwrap()];
        let added: &[&str] = if args.contains(&"--kubeconfig") { &[] } else { &own };
        args.iter().chain(added).map(|arg| arg.to_string()).collect()
    }

    fn start_process(&self, args: &[String]) -> (Child, Log) {
        let log = Log(Arc::new(NamedTempFile::new().unwrap()));
        self.logs.lock().push(log.clone());
        (
            operule_command()
                .args(args)
                .stdout(Stdio::null())
                .stderr(log.0.reopen().unwrap())
                .spawn()
                .unwrap(),
            log,
        )
    }
}

/// A running `operule run`, which is killed when this is dropped.
#[must_use = "dropping it kills the operator"]
pub struct Operator {
    test: Test,
    args: Vec<String>,
    child: Child,
    log: Log,
}

impl Operator {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has logged since it was last started.
    pub fn log(&self) -> String {
        self.log.text()
    }

    #[track_caller]
    pub fn wait_log(&self, text: &str) {
        self.wait_log_count(text, 1);
    }

    /// Waits until the log has `text` at least `count` times.
    #[track_caller]
    pub fn wait_log_count(&self, text: &str, count: usize) {
        let complaint = || format!("the log does not have {text:?} {count} time(s)");
        retry(
            || {
                (self.log().matches(text).count() >= count)
                    .then_some(())
                    .ok_or_else(complaint)
            },
            || self.log(),
        );
    }

    /// Waits until each `--rule` (or else any rule) is running.
    #[track_caller]
    pub fn running(mut self) -> Operator {
        self.wait_running();
        self
    }

    /// What `/metrics` gives. It must have been started with `--listen`.
    pub fn metrics(&self) -> String {
        metrics(&self.log())
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may be another process's.
        assert!(self.is_alive(), "the operator has ended:\n{}", self.log());
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and gives the exit code.
    #[track_caller]
    pub fn terminate(&mut self) -> i32 {
        self.signal(Signal::TERM);
        self.wait_exit()
    }

    /// Waits until it ends by itself, and gives the exit code.
    #[track_caller]
    pub fn wait_exit(&mut self) -> i32 {
        let status = retry(
            || self.child.try_wait().unwrap().ok_or("the operator still runs".into()),
            || self.log.text(),
        );
        status
            .code()
            .unwrap_or_else(|| panic!("the operator ended with {status}:\n{}", self.log()))
    }

    /// Sends SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Kills it if it runs, starts it with the same flags and a new log, and waits until it is running.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        (self.child, self.log) = self.test.start_process(&self.args);
        self.wait_running();
    }

    #[track_caller]
    fn wait_running(&mut self) {
        let rules = self.args.iter().filter(|arg| *arg == "--rule").count().max(1);
        let test = self.test.clone();
        test.eventually("the rules are running", || {
            assert!(self.is_alive(), "the operator has ended:\n{}", self.log());
            self.log().matches(RULE_RUNNING).count() >= rules
        });
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What `/metrics` gives at the address in this log.
pub fn metrics(log: &str) -> String {
    let address = log
        .split("listening address=")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}
