//! The shipped bundles, under the generated account alone.

use serde_json::{Value, json};

use super::{
    fixture::strict_plane,
    health::flux_health,
    pods::{Installed, kubectl, text},
};
use crate::support::{CONTROLLERS, Test, name, operule, read_yaml, repository, uid};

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
    let installed = Installed::new(&t, &flags);
    kubectl(&t, &["wait", "--for=condition=Established", "crd", "--all"]).success();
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

    for (kind, name) in [("Lemming", "router"), ("MiniCluster", "hello")] {
        t.wait_until(kind, name, |parent| flux_health(parent) == "Healthy");
    }
    assert_eq!(flux_health(&t.get("VirtualDC", "nightly")), "Progressing");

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
fn all_bundles_work_in_one_namespace_with_roles_alone() {
    let (t, installed, parents) = deploy(&["--watch-namespace=cf"]);
    live_and_die(&t, &installed, &parents);
    assert!(installed.may("create", "pods.", "nyamber-runner"));
    assert!(t.select("ClusterRole", "app.kubernetes.io/name=operule").is_empty());
    for (verb, resource) in [
        ("create", "pods."),
        ("list", "pods."),
        ("list", "secrets."),
        ("list", "virtualdcs.nyamber.cybozu.io"),
    ] {
        assert!(!installed.may(verb, resource, "default"), "it may {verb} {resource}");
    }
}

#[test]
fn the_shipped_directory_gives_no_warning() {
    let printed = operule(&["manifests", "--image=example.com/operule:1"]).success();
    assert_eq!(printed.stderr, "");
}

#[test]
fn one_apply_does_for_an_empty_cluster_and_fixed_objects_follow_their_namespace() {
    let t = strict_plane(&[], &[]).test();
    let installed = Installed::new(&t, &[]);
    let pod = installed.start();
    pod.process.wait_log("cannot create a fixed object yet");

    let root = t.in_new_namespace("cf");
    root.wait_condition("RunnerInfo", "statefulset-runner", "{type: Ready, status: 'True'}");
    let propagates = "cloudfoundry.org/propagate-service-account";
    root.wait("ServiceAccount", "korifi-app");
    let edit = json!({"metadata": {"annotations": {propagates: "false"}}});
    let edited = root.patch("ServiceAccount", "korifi-app", edit);

    root.delete("RunnerInfo", "statefulset-runner");
    root.wait("RunnerInfo", "statefulset-runner");
    assert_eq!(root.get("ServiceAccount", "korifi-app"), edited);
    assert!(!installed.may("create", "serviceaccounts.", "cf"));
    installed.assert_never_forbidden();
}
