//! A control plane for each profile, and the workloads that the cases start from.

use std::sync::{
    LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};

use crate::support::{Doc, Mark, Operator, Plane, Test, bundle_crds, condition, name, yaml};

pub const WORKLOAD: &str = "AppWorkload";
pub const SET: &str = "StatefulSet";
pub const BUDGET: &str = "PodDisruptionBudget";
pub const FINALIZER: &str = "appWorkload.korifi.cloudfoundry.org";
pub const HOLD: &str = "metadata: {finalizers: [example.com/hold]}";

pub const WEB_SET: &str = "3c9d1f60-8a2b-4c7e-b5d4-0e6f7a8b9c21-cf--6f44c29ae0";
pub const BOUND_SET: &str = "6d5c4b3a-2918-4776-8554-433221100fed-0a1-24fd0340ed";

const CONTROLLERS: &[&str] = &["statefulset", "garbagecollector", "disruption", "namespace"];

static PLANE_2023: LazyLock<Plane> = LazyLock::new(|| {
    let mut crds = bundle_crds("appworkload", &["appworkload/crd.yaml"]);
    crds.retain(|crd| crd["spec"]["names"]["kind"] == WORKLOAD);
    Plane::start(&crds, CONTROLLERS)
});

static PLANE_CURRENT: LazyLock<Plane> = LazyLock::new(|| {
    let crds = bundle_crds(
        "appworkload",
        &["appworkload/crd-current.yaml", "appworkload/crd-runnerinfo.yaml"],
    );
    Plane::start(&crds, CONTROLLERS)
});

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Of2023,
    Current,
}

impl Profile {
    pub fn plane(self) -> &'static Plane {
        match self {
            Profile::Of2023 => &PLANE_2023,
            Profile::Current => &PLANE_CURRENT,
        }
    }

    /// A test in a new namespace, in which [`web`] gets the name [`WEB_SET`].
    pub fn test(self) -> Test {
        self.test_under("cf-space")
    }

    pub fn test_under(self, prefix: &str) -> Test {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        self.plane()
            .test_in(&format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn run(self, t: &Test) -> Operator {
        match self {
            Profile::Of2023 => t.run(&["--rule", "appworkload", "--set", "appworkload.profile=2023"]),
            Profile::Current => t.run(&["--rule", "appworkload"]),
        }
    }

    pub fn start(self) -> (Test, Operator) {
        let t = self.test();
        let operator = self.run(&t);
        (t, operator)
    }
}

/// Makes a test for each profile out of a function that takes one.
macro_rules! in_both_profiles {
    ($($claim:ident),+ $(,)?) => {$(
        mod $claim {
            #[test]
            fn in_2023() {
                super::$claim(super::Profile::Of2023);
            }

            #[test]
            fn in_current() {
                super::$claim(super::Profile::Current);
            }
        }
    )+};
}
pub(crate) use in_both_profiles;

/// A label or annotation of Korifi's.
pub fn key(name: &str) -> String {
    format!("korifi.cloudfoundry.org/{name}")
}

/// `object` after a JSON merge patch.
pub fn with(mut object: Value, patch: impl Doc) -> Value {
    let patch = patch.value();
    let (Some(fields), Some(changes)) = (object.as_object_mut(), patch.as_object()) else {
        return patch;
    };
    for (field, change) in changes {
        let old = fields.remove(field).unwrap_or_default();
        if !change.is_null() {
            fields.insert(field.clone(), with(old, change));
        }
    }
    object
}

fn workload(name: &str, spec: &str) -> Value {
    json!({
        "apiVersion": "korifi.cloudfoundry.org/v1alpha1",
        "kind": WORKLOAD,
        "metadata": {"name": name, "labels": {"team": "not-copied"}},
        "spec": with(yaml(spec), "runnerName: statefulset-runner"),
    })
}

/// One instance, with ids that need sanitising.
pub fn worker() -> Value {
    let spec = "
        GUID: guid_1234
        appGUID: premium_app_guid_1234
        version: version_1234
        processType: worker
        image: registry.example.com/worker
        imagePullSecrets: [{name: registry}]
        command: [/bin/sh, -c, 'exec work --port $PORT']
        ports: [8888, 9999]
        startupProbe: {httpGet: {path: /up, port: 8888}, failureThreshold: 20}
        livenessProbe: {httpGet: {path: /up, port: 8888}, periodSeconds: 15}
        resources:
          requests: {cpu: 5m, memory: 1024Mi}
          limits: {ephemeral-storage: 2048Mi, memory: 1024Mi}";
    workload("worker", spec)
}

/// The name of [`worker`]'s StatefulSet in the test's namespace.
pub fn worker_set(t: &Test) -> String {
    worker_set_ending(t, "34f869d015")
}

pub fn worker_set_ending(t: &Test, hash: &str) -> String {
    format!("premium-app-guid-1234-{}-{hash}", t.namespace)
}

/// Five instances.
pub fn web() -> Value {
    let spec = "
        GUID: cf-proc-7b1e4c52-0d3a-4f6e-9a81-2c5d8e9f0a13
        appGUID: 3c9d1f60-8a2b-4c7e-b5d4-0e6f7a8b9c21
        version: '1'
        processType: web
        instances: 5
        image: registry.example.com/web
        ports: [8080]
        env: [{name: PORT, value: '8080'}, {name: EMPTY, value: ''}]
        livenessProbe: {tcpSocket: {port: 8080}}
        resources: {requests: {cpu: 1000m, memory: 1024Mi}}";
    workload("web", spec)
}

/// Two instances with a service binding, after a rolling deploy. In a namespace `0a1…` it gets [`BOUND_SET`].
pub fn bound() -> Value {
    let spec = "
        GUID: 9e8d7c6b-5a49-4382-a170-f1e2d3c4b5a6
        appGUID: 6d5c4b3a-2918-4776-8554-433221100fed
        version: '3'
        processType: web
        instances: 2
        image: registry.example.com/bound
        command: [serve]
        ports: [8080]
        env: [{name: b-second, value: b}, {name: c-third, value: c}, {name: a-first, value: a}]
        services: [{guid: unused, name: binding-name, secret: service-secret}]
        startupProbe: {httpGet: {path: /up, port: 8080}}
        livenessProbe: {httpGet: {path: /up, port: 8080}, periodSeconds: 15}
        resources: {limits: {memory: 256Mi}}";
    with(
        workload("bound", spec),
        json!({"metadata": {"annotations": {key("last-stop-app-rev"): "2"}}}),
    )
}

/// Waits for what Korifi takes as ready: a true `Ready` condition of the workload's own generation.
#[track_caller]
pub fn wait_ready(t: &Test, workload: &str) -> Value {
    t.wait_until(WORKLOAD, workload, |workload| {
        let ready = condition(workload, "Ready");
        ready["status"] == "True" && ready["observedGeneration"] == workload["metadata"]["generation"]
    })
}

/// Waits for a false `Ready` condition of the workload's own generation, whose message has `text`.
#[track_caller]
pub fn wait_problem(t: &Test, workload: &str, text: &str) -> Value {
    t.wait_until(WORKLOAD, workload, |workload| {
        let ready = condition(workload, "Ready");
        (ready["status"] == "False" && ready["reason"] == "Unknown")
            && ready["observedGeneration"] == workload["metadata"]["generation"]
            && ready["message"].as_str().unwrap().contains(text)
    })
}

/// Creates the workload, and waits until it is ready.
#[track_caller]
pub fn create_ready(t: &Test, workload: Value) -> Value {
    wait_ready(t, name(&t.create(workload)))
}

/// Waits until the StatefulSet controller has made and counted this many pods.
#[track_caller]
pub fn wait_pods(t: &Test, set: &str, count: usize) -> Value {
    t.wait_until(SET, set, |set| {
        set["status"]["replicas"] == count && set["status"]["observedGeneration"] == set["metadata"]["generation"]
    })
}

pub fn container(set: &Value) -> &Value {
    &set["spec"]["template"]["spec"]["containers"][0]
}

pub fn env_names(set: &Value) -> Vec<&str> {
    container(set)["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(|variable| variable["name"].as_str().unwrap())
        .collect()
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Asserts that the test's operators have not so much as tried to delete anything.
#[track_caller]
pub fn assert_nothing_deleted(t: &Test) {
    let writes = t.writes_since(Mark::START);
    assert!(!writes.iter().any(|write| write.verb == "delete"), "{writes:#?}");
}
