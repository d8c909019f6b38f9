//! One test's three namespaces, and what the tests expect in them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::runner::Runner;
use crate::support::{Doc, Operator, Plane, Test, bundle_crds, condition};

pub const KIND: &str = "VirtualDC";
pub const NAME: &str = "test-vdc";
pub const FINALIZER: &str = "nyamber.cybozu.io/finalizer";
pub const TEMPLATE_NAME: &str = "nyamber-pod-template";
pub const TAKEN: &str = "Resource with same name already exists in another namespace";
pub const BOOTSTRAP: &str = "neco_bootstrap:/scripts/neco-bootstrap";
pub const APPS_BOOTSTRAP: &str = "neco_apps_bootstrap:/scripts/neco-apps-bootstrap";
pub const TEMPLATE: &str = "
apiVersion: v1
kind: Pod
metadata:
  labels: {testlabel: test}
  annotations: {testannotation: test}
spec:
  containers:
    - {name: ubuntu, image: 'nyamber-runner:envtest'}
";

pub static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    Plane::start(
        &bundle_crds("virtualdc", &["virtualdc/crd.yaml"]),
        &["garbagecollector"],
    )
});

#[derive(Clone)]
pub struct Site {
    /// Where the parents are.
    pub tenant: Test,
    /// Where their Pods and Services go.
    pub runners: Test,
    /// Where the pod template is.
    pub admin: Test,
}

impl Site {
    pub fn new() -> Site {
        let site = Site::without_template();
        site.set_template(TEMPLATE);
        site
    }

    pub fn without_template() -> Site {
        let tenant = PLANE.test();
        let beside = |suffix| tenant.in_new_namespace(&format!("{}-{suffix}", tenant.namespace));
        Site {
            runners: beside("runners"),
            admin: beside("admin"),
            tenant,
        }
    }

    pub fn set_template(&self, text: &str) {
        self.set_template_data(json!({"pod-template": text}));
    }

    pub fn set_template_data(&self, data: Value) {
        self.admin
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": TEMPLATE_NAME}, "data": data}));
    }

    pub fn run(&self) -> Operator {
        self.run_with(&[])
    }

    pub fn run_with(&self, flags: &[&str]) -> Operator {
        self.run_for(&[&["--namespace", &self.tenant.namespace], flags].concat())
    }

    /// Runs with the parent's Service standing for `runner`.
    pub fn run_polling(&self, runner: &Runner) -> Operator {
        self.run_with(&["--connect-to", &self.route(runner)])
    }

    /// Runs for the parents that `flags` select.
    pub fn run_for(&self, flags: &[&str]) -> Operator {
        let pods = format!("virtualdc.podNamespace={}", self.runners.namespace);
        let template = format!("virtualdc.templateNamespace={}", self.admin.namespace);
        let common = [
            "--rule",
            "virtualdc",
            "--set",
            &pods,
            "--set",
            &template,
            "--set",
            "virtualdc.pollInterval=200ms",
        ];
        self.tenant.spawn(&[&common, flags].concat()).running()
    }

    pub fn host(&self) -> String {
        format!("{NAME}.{}", self.runners.namespace)
    }

    pub fn route(&self, runner: &Runner) -> String {
        format!("{}={}", self.host(), runner.address())
    }

    pub fn create(&self, spec: impl Doc) -> Value {
        self.tenant.create(parent(NAME, spec))
    }

    pub fn parent(&self) -> Value {
        self.tenant.get(KIND, NAME)
    }

    /// Waits for a condition of the parent, and gives the parent.
    #[track_caller]
    pub fn expect(&self, kind: &str, status: bool, reason: &str, message: &str) -> Value {
        let status = if status { "True" } else { "False" };
        self.tenant.wait_condition(
            KIND,
            NAME,
            json!({"type": kind, "status": status, "reason": reason, "message": message}),
        )
    }

    /// Waits for a false condition whose message has `text`, and gives the parent.
    #[track_caller]
    pub fn expect_error(&self, name: &str, kind: &str, reason: &str, text: &str) -> Value {
        self.tenant.wait_until(KIND, name, |parent| {
            let found = condition(parent, kind);
            found["status"] == "False" && found["reason"] == reason && found["message"].as_str().unwrap().contains(text)
        })
    }

    /// Waits until the parent reports both children, and gives the Pod and the Service.
    #[track_caller]
    pub fn expect_children(&self) -> (Value, Value) {
        self.expect("PodCreated", true, "OK", "");
        self.expect("ServiceCreated", true, "OK", "");
        (self.runners.get("Pod", NAME), self.runners.get("Service", NAME))
    }

    #[track_caller]
    pub fn assert_no_children(&self) {
        assert_eq!(
            [self.runners.names("Pod"), self.runners.names("Service")].concat(),
            [""; 0]
        );
    }

    /// Asserts that nobody has written to `object`, which is in the runner namespace.
    #[track_caller]
    pub fn assert_untouched(&self, object: &Value) {
        assert_eq!(
            &self
                .runners
                .get(object["kind"].as_str().unwrap(), crate::support::name(object)),
            object
        );
    }

    /// Gives the Pod these true conditions, as a scheduler and a kubelet would.
    pub fn set_pod_conditions(&self, kinds: &[&str]) -> Value {
        let conditions: Vec<Value> = kinds
            .iter()
            .map(|kind| json!({"type": kind, "status": "True"}))
            .collect();
        self.runners
            .patch_status("Pod", NAME, json!({"conditions": conditions}))
    }

    pub fn owner_labels(&self) -> Value {
        json!({"nyamber.cybozu.io/owner-namespace": self.tenant.namespace, "nyamber.cybozu.io/owner": NAME})
    }

    /// The Pod of a parent with no spec, from [`TEMPLATE`].
    pub fn plain_pod(&self) -> Value {
        let mut labels = self.owner_labels();
        labels["testlabel"] = "test".into();
        labels["app.kubernetes.io/name"] = "nyamber".into();
        labels["app.kubernetes.io/component"] = "runner".into();
        labels["app.kubernetes.io/instance"] = NAME.into();
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": NAME, "labels": labels, "annotations": {"testannotation": "test"}},
            "spec": {"containers": [{
                "name": "ubuntu",
                "image": "nyamber-runner:envtest",
                "env": [{"name": "NECO_BRANCH", "value": "main"}, {"name": "NECO_APPS_BRANCH", "value": "main"}],
                "args": [BOOTSTRAP, APPS_BOOTSTRAP],
            }]},
        })
    }

    pub fn plain_service(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": NAME, "labels": self.owner_labels()},
            "spec": {
                "selector": self.owner_labels(),
                "ports": [{"name": "status", "protocol": "TCP", "port": 80, "targetPort": 8080}],
            },
        })
    }
}

/// A VirtualDC, with no `spec` at all if that is null.
pub fn parent(name: &str, spec: impl Doc) -> Value {
    let mut parent = json!({"apiVersion": "nyamber.cybozu.io/v1beta1", "kind": KIND, "metadata": {"name": name}});
    let spec = spec.value();
    if !spec.is_null() {
        parent["spec"] = spec;
    }
    parent
}

/// The object's labels without the engine's marks.
pub fn own_labels(object: &Value) -> Value {
    let mut labels = object["metadata"]["labels"].as_object().unwrap().clone();
    labels.retain(|key, _| !key.starts_with("operule.dev/"));
    labels.into()
}

pub fn condition_types(parent: &Value) -> Vec<&str> {
    let conditions = parent["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .map(|condition| condition["type"].as_str().unwrap())
        .collect()
}

pub fn container(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}
