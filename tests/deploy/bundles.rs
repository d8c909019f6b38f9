//! The shipped bundles, under the generated account alone.

use serde_json::{Value, json};

use super::{
    fixture::strict_plane,
    pods::{Installed, kubectl, pipe, text},
};
use crate::support::{CONTROLLERS, Test, name, read_yaml, repository, uid};

const CHILD_KINDS: [&str; 7] = [
    "Pod",
    "Service",
    "Secret",
    "ConfigMap",
    "StatefulSet",
    "PodDisruptionBudget",
    "Job",
];

fn children(t: &Test) -> Vec<Value> {
    CHILD_KINDS
        .iter()
        .flat_map(|kind| t.everywhere().select(kind, "operule.dev/parent"))
        .collect()
}

/// Deploys all four bundles to a new cluster, and makes their examples in the namespace `cf`.
fn deploy(flags: &[&str]) -> (Test, Installed, Vec<Value>) {
    let t = strict_plane(&[], &[]).with_node().test_in("cf");
    let bundles = ["lemming", "virtualdc", "appworkload", "minicluster"];
    let rules = bundles.map(|bundle| format!("--rule={bundle}"));
    let flags: Vec<&str> = rules.iter().map(String::as_str).chain(flags.iter().copied()).collect();
    // kubectl may not know the kind of this one fixed object until the second time.
    let (_, first) = pipe(&t, &flags, &["apply", "--server-side"]);
    assert!(
        first
            .stderr
            .lines()
            .all(|line| line.contains("RunnerInfo") || line.contains("CRDs")),
        "{first:?}"
    );
    kubectl(&t, &["wait", "--for=condition=Established", "crd", "--all"]).success();
    let installed = Installed::new(&t, &flags);
    t.plane.start_controllers(CONTROLLERS);
    let files = bundles
        .iter()
        .flat_map(|bundle| repository().join("examples").join(bundle).read_dir().unwrap());
    let create = |mut example: Value| {
        example["metadata"]["namespace"] = "cf".into();
        t.create(example)
    };
    let parents = files
        .flat_map(|file| read_yaml(file.unwrap().path()))
        .map(create)
        .collect();
    (t, installed, parents)
}

fn live_and_die(t: &Test, installed: &Installed, parents: &[Value]) {
    let pod = installed.start();
    t.eventually("every parent has children", || {
        let children = children(t);
        let has = |parent| {
            children
                .iter()
                .any(|child| child["metadata"]["labels"]["operule.dev/parent"] == uid(parent))
        };
        parents.iter().all(has)
    });
    t.wait_match("Lemming", "router", "status: {phase: Running}");
    t.wait_condition("VirtualDC", "nightly", "{type: PodAvailable, status: 'True'}");
    t.wait_condition("RunnerInfo", "statefulset-runner", "{type: Ready, status: 'True'}");
    t.wait_match("AppWorkload", "bakery-web", "status: {actualInstances: 3}");
    t.eventually("the Job's pods are labelled", || {
        t.select("Pod", "job-index,hpa-selector=hello").len() == 2
    });

    let router = t.get("Pod", "router");
    t.patch("Lemming", "router", "spec: {image: example.com/other}");
    t.wait_replaced(&router);
    t.patch("AppWorkload", "bakery-web", "spec: {instances: 1}");
    t.eventually("the budget is pruned", || t.list("PodDisruptionBudget").is_empty());
    t.patch("MiniCluster", "hello", "spec: {size: 9}");
    t.wait_match("MiniCluster", "hello", "spec: {size: 4}");
    t.patch("MiniCluster", "hello", "spec: {cleanup: true}");
    t.patch_status(
        "Pod",
        name(&t.select("Pod", "job-index=0,hpa-selector=hello")[0]),
        "phase: Succeeded",
    );
    t.wait_gone("MiniCluster", "hello");

    let rest = || parents.iter().filter(|parent| name(parent) != "hello");
    rest().for_each(|parent| t.delete(text(&parent["kind"]), name(parent)));
    rest().for_each(|parent| t.wait_gone(text(&parent["kind"]), name(parent)));
    t.eventually("the children are gone", || children(t).is_empty());
    assert_eq!(pod.endpoint.metric("load_errors"), 0.0);
    installed.assert_never_forbidden();
}

#[test]
fn all_bundles_work_under_the_generated_account_which_can_touch_nothing_else() {
    let (t, installed, parents) = deploy(&[]);
    live_and_die(&t, &installed, &parents);
    for (verb, resource) in [
        ("get", "deployments.apps"),
        ("list", "nodes."),
        ("create", "clusterrolebindings.rbac.authorization.k8s.io"),
        ("patch", "customresourcedefinitions.apiextensions.k8s.io"),
        ("delete", "lemmings.lemming.openconfig.net"),
        ("update", "leases.coordination.k8s.io"),
    ] {
        assert!(
            !installed.may(verb, resource, "operule-system"),
            "it may {verb} {resource}"
        );
    }
    // The pods were admitted at this level.
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    t.wait_match("Namespace", "operule-system", json!({"metadata": {"labels": labels}}));
    installed
        .home
        .wait_match("Deployment", "operule", "status: {availableReplicas: 2}");
    installed
        .home
        .wait_match("PodDisruptionBudget", "operule", "status: {disruptionsAllowed: 1}");
}

#[test]
fn all_bundles_work_in_one_namespace_with_no_right_to_write_in_others() {
    let (t, installed, parents) = deploy(&["--watch-namespace=cf"]);
    live_and_die(&t, &installed, &parents);
    assert!(installed.may("create", "pods.", "nyamber-runner"));
    for (verb, resource) in [
        ("create", "pods."),
        ("list", "secrets."),
        ("list", "virtualdcs.nyamber.cybozu.io"),
    ] {
        assert!(!installed.may(verb, resource, "default"), "it may {verb} {resource}");
    }
}
