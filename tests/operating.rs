//! The operator among its neighbours: kubeconfigs, proxies, log collectors and Prometheus.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

#[path = "operating/certificates.rs"]
mod certificates;
#[path = "operating/kubeconfigs.rs"]
mod kubeconfigs;
#[path = "operating/logs.rs"]
mod logs;
#[path = "operating/monitoring.rs"]
mod monitoring;
#[path = "operating/plugins.rs"]
mod plugins;
#[path = "operating/proxies.rs"]
mod proxies;

use std::{fs, process::Command, sync::LazyLock};

use serde_json::{Value, json};
use support::{
    widgets::{crd, directory, widget},
    *,
};

static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start(&[crd("Widget", true)], &[]));

const ONE_CHILD: &str = "children: {a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}";

/// A rules directory that also holds a kubeconfig, and the files that go with that.
struct Setup {
    dir: RulesDir,
    kubeconfig: String,
}

impl Setup {
    /// `cluster` is laid over the settings that reach the plane.
    fn new(cluster: Value, user: Value) -> Setup {
        let dir = directory(ONE_CHILD);
        let kubeconfig = format!("{}/kubeconfig", dir.path());
        let mut settings = json!({"server": PLANE.sandbox().url(), "certificate-authority": PLANE.sandbox().ca_file()});
        settings
            .as_object_mut()
            .unwrap()
            .extend(cluster.as_object().unwrap().clone());
        let content = json!({
            "clusters": [{"name": "c", "cluster": settings}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        });
        dir.write("kubeconfig", &content.to_string());
        Setup { dir, kubeconfig }
    }

    fn of_admin(cluster: Value) -> Setup {
        Setup::new(cluster, json!({"token": PLANE.sandbox().token()}))
    }

    /// A command that only reads the cluster.
    fn command(&self) -> Command {
        let mut command = operule_command();
        command.args(["diff", "--dir", self.dir.path(), "--namespace", "default"]);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    #[track_caller]
    fn works(&self) {
        Output::of(&mut self.command()).success();
    }

    /// Returns all that it printed.
    #[track_caller]
    fn fails_with(&self, parts: &[&str]) -> String {
        let output = Output::of(&mut self.command());
        assert_ne!(output.code, 0);
        assert_has(&output.stderr, parts);
        output.stderr
    }

    fn run(&self, t: &Test) -> Operator {
        t.run_dir(&self.dir, &["--kubeconfig", &self.kubeconfig])
    }
}

#[track_caller]
fn assert_serves(t: &Test, name: &str) {
    t.create(widget(name, "{}"));
    t.wait("ConfigMap", name);
}
