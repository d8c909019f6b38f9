//! The real Helm, and what its hooks need from a cluster with no node.

use std::{env, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use super::{Output, RulesDir, Test, widgets};

/// The one that the operator finds: on PATH, or else where `operule render` has installed it.
pub static HELM: LazyLock<PathBuf> = LazyLock::new(|| {
    let rule = widgets::rule("r", "children: {app: {chart: app, kinds: [v1/ConfigMap]}}");
    let directory = RulesDir::new(&[
        (widgets::RULE_FILE, &rule),
        ("charts/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("charts/app/templates/empty.yaml", ""),
        ("w.json", &widgets::widget("w", "{}").to_string()),
    ]);
    directory.run(&["render", "-f", "w.json"]).success();
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let installed = || {
        let prefixes = cache.join("operule").read_dir().unwrap();
        let programs = prefixes.map(|prefix| prefix.unwrap().path().join("bin/helm"));
        programs.filter(|program| program.exists()).max().unwrap()
    };
    which::which("helm").unwrap_or_else(|_| installed())
});

impl Test {
    /// Runs Helm in this namespace, as the cluster's administrator and with no settings of the developer's.
    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(&*HELM);
        command.env_clear().env("HOME", home.path()).args(args);
        command.arg("--kubeconfig").arg(self.plane.sandbox().kubeconfig());
        Output::of(command.args(["--namespace", &self.namespace])).success()
    }

    /// Ends a Job as its controller would, and returns it.
    #[track_caller]
    pub fn finish_job(&self, name: &str, ending: Ending) -> Value {
        self.wait("Job", name);
        let time = "2030-01-01T00:00:00Z";
        let conditions = |kinds: [&str; 2]| {
            kinds.map(|kind| json!({"type": kind, "status": "True", "reason": "Test", "message": "as the test says"}))
        };
        let status = match ending {
            Ending::Complete => json!({
                "startTime": time, "completionTime": time, "succeeded": 1,
                "conditions": conditions(["SuccessCriteriaMet", "Complete"]),
            }),
            Ending::Failed => {
                json!({"startTime": time, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"])})
            }
        };
        self.patch_status("Job", name, status)
    }
}

#[derive(Clone, Copy)]
pub enum Ending {
    Complete,
    Failed,
}
