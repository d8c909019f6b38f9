//! Replacing the original operator under a running MiniCluster.

use serde_json::{Value, json};

use super::cluster::{KIND, PLANE, manifest};
use crate::support::{Test, assert_match, condition, name, uid, yaml, yaml_documents};

/// Children as a typed client makes them. They differ from a fresh render as the original's may: other scripts, maps in
/// another order, and a pull secret twice.
const CHILDREN: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: demo-entrypoint}
data: {wait-0: old runner, flux-view: old init, curve.cert: "curve\n    secret-key = \"old\"\n"}
---
apiVersion: v1
kind: Pod
metadata: {name: demo-services, labels: {job-name: demo, job-index: services}}
spec: {hostname: demo-services, subdomain: demo, containers: [{name: db, image: redis, stdin: true, tty: true}]}
---
apiVersion: v1
kind: Service
metadata: {name: demo}
spec: {clusterIP: None, selector: {job-name: demo}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80, targetPort: 80}], selector: {app.kubernetes.io/name: demo}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: demo}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 100
  activeDeadlineSeconds: 31500000
  template:
    metadata: {name: demo, labels: {app: flux-operator, app.kubernetes.io/name: demo, hpa-selector: demo}}
    spec:
      subdomain: demo
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      imagePullSecrets: [{name: registry}, {name: registry}]
      initContainers: [{name: flux-view, image: view, command: [/bin/bash, /flux_operator/flux-init.sh], resources: {}}]
      containers:
        - name: demo
          image: ubuntu:noble
          command: [/bin/bash, /flux_operator/wait-0.sh]
          env: [{name: B, value: b}, {name: A, value: a}]
          lifecycle: {}
          securityContext: {}
          volumeMounts: [{name: demo-entrypoint, mountPath: /flux_operator/, readOnly: true}]
        - {name: web, image: nginx, ports: [{containerPort: 80}]}
      volumes: [{name: demo-entrypoint, configMap: {name: demo-entrypoint}}]
"#;

const SPEC: &str = "
    maxSize: 4
    services: [{name: db, image: redis}]
    containers:
      - {image: 'ubuntu:noble', runFlux: true, environment: {A: a, B: b}, imagePullSecret: registry}
      - {name: web, image: nginx, noWrapEntrypoint: true, ports: [80], imagePullSecret: registry}";

const SINCE: &str = "2026-01-01T00:00:00Z";

/// A MiniCluster of two pods as the original runs it. Gives the children, the Job last.
fn run_original(t: &Test) -> Vec<Value> {
    let parent = t.create(manifest("demo", SPEC));
    let owner = json!({
        "apiVersion": parent["apiVersion"], "kind": KIND, "name": "demo", "uid": uid(&parent),
        "controller": true, "blockOwnerDeletion": true,
    });
    let create = |mut child: Value| {
        child["metadata"]["ownerReferences"] = json!([owner]);
        t.create_as("manager", child)
    };
    let originals: Vec<Value> = yaml_documents(CHILDREN).into_iter().map(create).collect();
    let conditions = [
        "JobRequested",
        "JobWaitingForResources",
        "JobRunning",
        "JobMiniClusterReady",
        "JobFinished",
    ]
    .map(|kind| {
        let status = if kind == "JobMiniClusterReady" { "True" } else { "False" };
        json!({"type": kind, "reason": kind, "message": kind, "status": status, "lastTransitionTime": SINCE})
    });
    let status =
        json!({"size": 0, "maximumSize": 4, "selector": "hpa-selector=demo", "jobid": "", "conditions": conditions});
    t.patch_status(KIND, "demo", status);
    t.eventually("the Job has its pods", || t.list("Pod").len() == 3);
    originals
}

#[test]
fn the_originals_objects_are_adopted_unchanged_and_can_be_resized() {
    let t = PLANE.test();
    let originals = run_original(&t);
    let pods = t.names("Pod");

    let mut operator = t.run(&["--rule", "minicluster"]);
    t.wait_size("demo", 2);
    t.wait_pod("demo", 1);
    t.settle();
    for original in &originals {
        let now = t.get(original["kind"].as_str().unwrap(), name(original));
        assert_eq!(
            (uid(&now), &now["spec"], &now["data"]),
            (uid(original), &original["spec"], &original["data"])
        );
        assert!(now["metadata"]["labels"]["operule.dev/parent"].is_string(), "{now:#}");
        if let Some(labels) = original["metadata"].get("labels") {
            assert_match(&now["metadata"]["labels"], labels);
        }
    }
    assert_eq!(t.names("Pod"), pods);
    let parent = t.get(KIND, "demo");
    assert_match(
        condition(&parent, "JobMiniClusterReady"),
        json!({"status": "True", "lastTransitionTime": SINCE}),
    );
    assert_eq!(condition(&parent, "Stalled"), &Value::Null);

    t.scale("demo", 3);
    t.wait_size("demo", 3);
    t.wait_pod("demo", 2);
    let (job, original) = (t.get("Job", "demo"), originals.last().unwrap());
    assert_eq!(
        (uid(&job), &job["spec"]["template"]),
        (uid(original), &original["spec"]["template"])
    );
    assert_eq!(t.entrypoints("demo"), originals[0]["data"]);
    let settled = t.settle();
    operator.restart();
    t.assert_silent_since(settled);
}

#[test]
fn a_size_that_the_original_ignored_is_corrected_once_the_job_is_adopted() {
    for (spec, size) in [("size: 9", 4), ("size: 0", 2), ("{size: 1, minSize: 2}", 2)] {
        let t = PLANE.test();
        let job = run_original(&t).pop().unwrap();
        let pods = t.names("Pod");
        t.patch(KIND, "demo", json!({"spec": yaml(spec)}));
        let _operator = t.run(&["--rule", "minicluster"]);
        let parent = t.wait_size("demo", size);
        assert_eq!(condition(&parent, "Stalled"), &Value::Null, "{spec}");
        let adopted = t.get("Job", "demo");
        assert_eq!(uid(&adopted), uid(&job));
        assert_eq!(adopted["spec"]["template"], job["spec"]["template"]);
        assert!(pods.iter().all(|pod| t.find("Pod", pod).is_some()));
    }
}

#[test]
fn diff_says_that_a_lowered_max_size_costs_pods() {
    let t = PLANE.test();
    run_original(&t);
    t.patch(KIND, "demo", "spec: {maxSize: 1}");
    let diff = t.operule(&["diff", "--rule", "minicluster", "-n", &t.namespace]).stdout;
    assert!(
        diff.contains("demo would lose pods, because `parallelism` goes from 2 to 1"),
        "{diff}"
    );
}

#[test]
fn someone_elses_job_does_not_excuse_a_size_out_of_range() {
    let t = PLANE.test();
    let job = t.create(yaml_documents(CHILDREN).pop().unwrap());
    t.create(manifest("demo", "{size: 9, maxSize: 4}"));
    let _operator = t.run(&["--rule", "minicluster"]);
    assert_match(&t.wait_stalled("demo", "maxSize"), "spec: {size: 9}");
    assert_eq!(t.get("Job", "demo")["spec"], job["spec"]);
    assert!(t.children().is_empty());
}
