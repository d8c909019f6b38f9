//! The example of docs/rolling-out.md.

use std::{fs, process::Stdio};

use crate::support::*;

const EXAMPLE: &str = "examples/rollout";

#[test]
fn its_scenario_passes_in_memory_and_on_a_control_plane() {
    operule(&["check", "--dir", EXAMPLE]).success();
    operule(&["test", "--dir", EXAMPLE]).success();
    operule(&["test", "--sandbox", "--dir", EXAMPLE]).success();
}

struct Dev(std::process::Child);

impl Drop for Dev {
    fn drop(&mut self) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::TERM).ok();
        self.0.wait().ok();
    }
}

#[test]
fn under_dev_it_fails_halts_and_is_undone() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let files = ["rules/shop.yaml", "examples/shop/shops.yaml"].map(|file| (file, read(&format!("{EXAMPLE}/{file}"))));
    assert!(files[0].1.contains(&blocks("docs/rolling-out.md", "yaml")[0]));
    let dir = RulesDir::new(&files.each_ref().map(|(file, text)| (*file, &**text)));
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut command = operule_command();
    command
        .args(["dev", "--dir", dir.path()])
        .stdout(output.reopen().unwrap())
        .stderr(Stdio::inherit());
    let _dev = Dev(command.spawn().unwrap());
    let shown = || fs::read_to_string(output.path()).unwrap();
    eventually("the control plane is up", || shown().contains("export KUBECONFIG='"));
    let kubeconfig = shown().split('\'').nth(1).unwrap().to_owned();
    let run = |args: &[&str]| operule(&[args, &["--kubeconfig", &kubeconfig]].concat());
    let all_are_ready = || run(&["status", "-o", "json"]).stdout.contains(r#""ready": 5"#);
    eventually("all are ready", all_are_ready);

    dir.edit("rules/shop.yaml", "default: shop:1", "default: shop:typo");
    eventually("it halts", || shown().contains("1/5 moved  failed: default/amsterdam"));
    run(&["rollout", "undo", "shop"]).success();
    eventually("it is undone", || shown().contains("undone: on request"));
    eventually("all are ready again", all_are_ready);

    dir.edit("rules/shop.yaml", "default: shop:typo", "default: shop:2");
    eventually("the mended one begins", || {
        run(&["rollout", "status", "shop"]).stdout.contains("progressing")
    });
    run(&["rollout", "status", "shop", "--wait", "--timeout", "2m"]).success();
}
