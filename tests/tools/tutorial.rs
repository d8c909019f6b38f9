//! Follows docs/tutorial.md word for word.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;

/// Whether `output` has the lines of `shown` in order, whatever the spacing. `...` stands for anything.
fn shows(output: &str, shown: &str) -> bool {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = output.lines().map(squeeze);
    shown.lines().filter(|line| *line != "...").all(|line| {
        let parts: Vec<String> = line.split("...").map(|part| regex::escape(&squeeze(part))).collect();
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        lines.any(|line| pattern.is_match(&line))
    })
}

/// A reader with an installed binary and an empty folder.
struct Reader {
    home: TempDir,
    /// The `export` line, once it has been pasted.
    pasted: String,
    first_terminal: Option<Child>,
}

impl Reader {
    fn new() -> Self {
        let reader = Self {
            home: TempDir::new().unwrap(),
            pasted: String::new(),
            first_terminal: None,
        };
        let kubectl = which::which("kubectl").unwrap_or_else(|_| Plane::start(&[], &[]).sandbox().kubectl().unwrap());
        ["bin", "empty"]
            .iter()
            .for_each(|folder| fs::create_dir(reader.path(folder)).unwrap());
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_operule"), reader.path("bin/operule")).unwrap();
        std::os::unix::fs::symlink(kubectl, reader.path("bin/kubectl")).unwrap();
        reader
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn shell(&self, script: &str) -> Command {
        let path = env::var_os("PATH").unwrap();
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("exec 2>&1\n{}\n{script}", self.pasted)])
            .current_dir(self.path("empty"));
        for (removed, _) in operule_command().get_envs() {
            shell.env_remove(removed);
        }
        shell.env(
            "PATH",
            env::join_paths([self.path("bin")].into_iter().chain(env::split_paths(&path))).unwrap(),
        );
        shell
            .env("KUBECONFIG", self.path("no-cluster"))
            .env("KUBECACHEDIR", self.path("cache"))
            .stdin(Stdio::null());
        shell
    }

    fn leave_running(&mut self, command: &str, shown: &str) {
        let (log, mut shell) = (self.path("log"), self.shell(&format!("exec {command}")));
        let child = self
            .first_terminal
            .insert(shell.stdout(fs::File::create(&log).unwrap()).spawn().unwrap());
        let output = || fs::read_to_string(&log).unwrap();
        eventually("`operule dev` shows what the tutorial says", || {
            assert!(child.try_wait().unwrap().is_none(), "it has ended:\n{}", output());
            shows(&output(), shown)
        });
        self.pasted = output()
            .lines()
            .find(|line| line.contains("export KUBECONFIG="))
            .unwrap()
            .to_owned();
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(child) = &mut self.first_terminal {
            child.kill().ok();
            child.wait().ok();
        }
    }
}

#[test]
fn the_tutorial_works_word_for_word_in_an_empty_folder() {
    let (mut reader, blocks) = (Reader::new(), blocks("tutorial.md"));
    for (at, (label, script)) in blocks.iter().enumerate().filter(|(_, (label, _))| label != "text") {
        let shown = blocks
            .get(at + 1)
            .filter(|(label, _)| label == "text")
            .map_or("", |(_, text)| text);
        let code = match label.as_str() {
            "sh" => 0,
            "sh fails" => 1,
            _ => panic!("a `{label}` block cannot be followed"),
        };
        if script == "operule dev\n" {
            reader.leave_running(script, shown);
            continue;
        }
        let output = Output::of(&mut reader.shell(script));
        assert!(
            output.code == code && shows(&output.stdout, shown),
            "{script}\nexit {}\n{}",
            output.code,
            output.stdout
        );
    }
    let kubeconfig = Output::of(&mut reader.shell("printf %s \"$KUBECONFIG\"")).stdout;
    assert!(Path::new(&kubeconfig).exists());
    let dev = reader.first_terminal.as_mut().unwrap();
    kill_process(Pid::from_child(dev), Signal::INT).unwrap();
    assert!(dev.wait().unwrap().success());
    eventually("the control plane is gone", || !Path::new(&kubeconfig).exists());
}
