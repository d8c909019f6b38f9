//! The manifests under kustomize and under tools that prune, and the children of parents that such tools track.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{
    fixture::{PLANE, RULE, note, notes, strict_plane},
    pods::{Installed, kubectl, text},
};
use crate::support::{Plane, RulesDir, Test, assert_match, blocks, name, operule, repository, uid, yaml_documents};

const GUIDE: &str = "docs/gitops.md";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
const INSTANCE: &str = "app.kubernetes.io/instance";

pub static SHOPS: LazyLock<Plane> = LazyLock::new(|| {
    let manifests = operule(&["manifests", "--image=a", "-o=json", "--dir", &shops()]).json();
    Plane::start(&[manifests["items"][1].clone()], &[])
});

pub fn shops() -> String {
    repository().join("examples/rollout").display().to_string()
}

pub fn shop(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": name}, "spec": {}})
}

/// The arguments of the guide's first command that starts so, up to any `>`.
fn command(start: &str) -> Vec<String> {
    let commands = blocks(GUIDE, "sh").concat();
    let line = commands.lines().find(|line| line.starts_with(start)).unwrap();
    let words = line.split(' ').skip(1).take_while(|word| *word != ">");
    words.map(str::to_owned).collect()
}

fn outlasts_both_tools(object: &Value) -> bool {
    let annotations = &object["metadata"]["annotations"];
    let options: Vec<&str> = annotations[SYNC_OPTIONS].as_str().unwrap_or("").split(',').collect();
    let argo_keeps_it = options.contains(&"Prune=false") && options.contains(&"Delete=false");
    argo_keeps_it && annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
}

/// Gives what kustomize built.
fn follow_the_guide(t: &Test) -> Vec<Value> {
    let printed = operule(&Vec::from_iter(command("operule ").iter().map(String::as_str))).success();
    let folder = RulesDir::new(&[
        ("operule.yaml", &printed.stdout),
        ("kustomization.yaml", &blocks(GUIDE, "yaml")[0]),
    ]);
    let mut apply = command("kubectl ");
    *apply.last_mut().unwrap() = folder.path().to_owned();
    let applied = kubectl(t, &Vec::from_iter(apply.iter().map(String::as_str))).success();
    assert_eq!(applied.stderr, "");
    yaml_documents(&kubectl(t, &["kustomize", folder.path()]).success().stdout)
}

#[test]
fn the_guides_overlay_runs_in_an_empty_cluster_and_pruning_all_of_it_loses_nothing() {
    let t = strict_plane(&[], &[]).test();
    let objects = follow_the_guide(&t);
    kubectl(&t, &["wait", "--for=condition=Established", "crd", "--all"]).success();
    let installed = Installed::applied(&t, &objects);
    assert_eq!(installed.home.namespace, "shops-operator");
    assert_match(
        installed.container(),
        "{image: 'registry.example.com/operule:0.1.0', resources: {limits: {memory: 1Gi}}}",
    );
    let mut pod = installed.start();
    t.create(shop("a"));
    let child = t.wait("Pod", "a");
    let stored = || {
        let home = &installed.home;
        let mut stored = home.select("Secret", "operule.dev/revision");
        stored.extend(
            ["operule-ledger", "operule-rollouts"]
                .iter()
                .flat_map(|name| home.find("ConfigMap", name)),
        );
        stored
    };
    t.eventually("the ledger, the record and a revision are stored", || {
        stored().len() == 3
    });
    pod.process.terminate();
    installed.assert_never_forbidden();
    let before = stored();
    assert!(
        before
            .iter()
            .all(|object| object["metadata"]["labels"][INSTANCE].is_null())
    );

    for object in objects.iter().filter(|object| !outlasts_both_tools(object)) {
        installed.home.delete(text(&object["kind"]), name(object));
    }
    for (kind, name) in [
        ("Namespace", "shops-operator"),
        ("CustomResourceDefinition", "shops.example.com"),
    ] {
        assert!(t.get(kind, name)["metadata"]["deletionTimestamp"].is_null());
    }
    assert_eq!(stored(), before);

    let _pod = Installed::applied(&t, &follow_the_guide(&t)).start();
    t.patch_status(
        "Pod",
        "a",
        "{phase: Running, conditions: [{type: Ready, status: 'True'}]}",
    );
    t.wait_condition("Shop", "a", "{type: Ready, status: 'True'}");
    assert_eq!(uid(&t.get("Pod", "a")), uid(&child));
}

#[test]
fn the_shipped_manifests_are_stable_and_only_what_runs_the_operator_can_be_pruned() {
    let print = || operule(&["manifests", "--image=a"]).success().stdout;
    let printed = print();
    assert_eq!(printed, print());
    for object in yaml_documents(&printed) {
        let is_the_operators = object["metadata"]["labels"]["app.kubernetes.io/name"] == "operule";
        assert_ne!(outlasts_both_tools(&object), is_the_operators, "{}", object["metadata"]);
        if name(&object).starts_with("operule-rules-") {
            let annotations = json!({
                "kustomize.toolkit.fluxcd.io/substitute": "disabled",
                SYNC_OPTIONS: "ServerSideApply=true",
            });
            assert_eq!(object["metadata"]["annotations"], annotations);
        }
    }
}

#[test]
fn an_operator_that_installs_crds_leaves_a_printed_one_as_it_is() {
    let (t, rules) = (PLANE.test(), notes());
    let _operator = t.run_dir(&rules, &["--install-crds"]);
    assert!(outlasts_both_tools(
        &t.get("CustomResourceDefinition", "notes.example.com")
    ));
}

const COPYING_CHILDREN: &str = "\
children:
  kept:
    apiVersion: v1
    kind: ConfigMap
    keep: always
    inline: 'metadata: {labels: {{ meta.labels }}, annotations: {{ meta.annotations }} }'
  server:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      metadata: {labels: {{ meta.labels }}, annotations: {{ meta.annotations }} }
      spec:
        selector: {matchLabels: {{ meta.labels }} }
        template:
          metadata: {labels: {{ meta.labels }} }
          spec: {containers: [{name: server, image: server}]}
";

fn copying_rule(comment: &str) -> String {
    let (head, _) = RULE.split_once("children:").unwrap();
    format!("# {comment}\n{head}{COPYING_CHILDREN}")
}

fn tracked_note() -> Value {
    let mut note = note("a", "one");
    note["metadata"]["labels"] = json!({INSTANCE: "shop", FLUX_NAME: "apps", "team": "a"});
    note["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "shop:example.com/Note:a/a", "by": "b"});
    note
}

#[test]
fn children_do_not_inherit_tracking_marks() {
    let t = PLANE.test();
    let rules = RulesDir::new(&[("rules/note.yaml", &copying_rule(""))]);
    let _operator = t.run_dir(&rules, &[]);
    let labels = t.create(tracked_note())["metadata"]["labels"].clone();
    let annotations = json!({"argocd.argoproj.io/tracking-id": null, SYNC_OPTIONS: null, "by": "b"});
    let metadata =
        |instance| json!({"labels": {INSTANCE: instance, FLUX_NAME: null, "team": "a"}, "annotations": annotations});
    assert_match(&t.wait("ConfigMap", "a")["metadata"], metadata(None));
    let server = t.wait("Deployment", "a");
    assert_match(&server["metadata"], metadata(Some("shop")));
    assert_eq!(server["spec"]["selector"]["matchLabels"], labels);
    assert_eq!(server["spec"]["template"]["metadata"]["labels"], labels);
    t.assert_silent();
}

#[test]
fn a_child_that_has_a_tracking_label_keeps_it_and_argo_is_told_to_keep_the_child() {
    let t = PLANE.test();
    let rules = RulesDir::new(&[("rules/note.yaml", &copying_rule(&format!("{INSTANCE} {FLUX_NAME}")))]);
    let mut operator = t.run_dir(&rules, &[]);
    t.create(tracked_note());
    let expected = json!({"metadata": {
        "labels": {INSTANCE: "shop", FLUX_NAME: "apps"},
        "annotations": {SYNC_OPTIONS: "Prune=false,Delete=false"},
    }});
    let kept = t.wait_match("ConfigMap", "a", expected);
    let server = t.wait("Deployment", "a");

    operator.terminate();
    rules.write("rules/note.yaml", &copying_rule(""));
    let _operator = t.run_dir(&rules, &[]);
    t.patch("Note", "a", "spec: {text: two}");
    t.wait_match("Note", "a", "status: {observedGeneration: 2}");
    assert_eq!([t.get("ConfigMap", "a"), t.get("Deployment", "a")], [kept, server]);
}

#[test]
fn a_pod_gets_the_tracking_labels_by_which_its_service_selects() {
    let (head, _) = RULE.split_once("children:").unwrap();
    let children = "\
children:
  pod:
    apiVersion: v1
    kind: Pod
    update: recreate
    inline: '{metadata: {labels: {{ meta.labels }} }, spec: {containers: [{name: a, image: a}]} }'
  service:
    apiVersion: v1
    kind: Service
    inline: 'spec: {selector: {{ meta.labels }}, clusterIP: None}'
";
    let t = PLANE.test();
    let rules = RulesDir::new(&[("rules/note.yaml", &format!("{head}{children}"))]);
    let _operator = t.run_dir(&rules, &[]);
    t.create(tracked_note());
    let first = t.wait("Pod", "a");
    let selector = t.wait("Service", "a")["spec"]["selector"].clone();
    let pod = t.wait_match("Pod", "a", json!({"metadata": {"labels": selector}}));
    assert_eq!(uid(&pod), uid(&first));
}
