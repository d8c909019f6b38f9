//! The examples of the README and of the how-to guides that have no test binary of their own.

use std::{env, path::Path, process::Command};

use serde_json::json;

use crate::support::*;

/// Whether `output` has each line of `shown`, whatever the spacing. A line that ends in `...` is cut short.
fn shows(output: &str, shown: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = squeeze(output);
    shown
        .lines()
        .all(|line| output.contains(&squeeze(line.trim_end_matches("..."))))
}

#[track_caller]
fn assert_shows(output: &str, shown: &str) {
    assert!(
        shows(output, shown),
        "the page shows:\n{shown}\nand this came:\n{output}"
    );
}

/// Runs a page's commands in `directory`, as the administrator of `plane`.
fn type_in(plane: &Plane, directory: &RulesDir, script: &str) -> Output {
    let kubectl = plane
        .sandbox()
        .kubectl()
        .or_else(|| which::which("kubectl").ok())
        .unwrap();
    let programs = [Path::new(env!("CARGO_BIN_EXE_operule")), &kubectl];
    let mut path = Vec::from_iter(programs.map(|program| program.parent().unwrap().to_owned()));
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    let mut shell = Command::new("sh");
    for (removed, _) in operule_command().get_envs() {
        shell.env_remove(removed);
    }
    shell
        .args(["-ec", script])
        .current_dir(directory.path())
        .env("PATH", env::join_paths(path).unwrap())
        .env("KUBECONFIG", plane.sandbox().kubeconfig())
        .env("KUBECACHEDIR", directory.file(".kube"));
    Output::of(&mut shell)
}

#[test]
fn dev_prints_what_the_readme_shows() {
    let site = "{apiVersion: example.com/v1, kind: Site, metadata: {name: blog}, spec: {image: nginx}}";
    let directory = RulesDir::new(&[
        ("rules/site.yaml", &blocks("README.md", "yaml")[0]),
        ("examples/site/blog.yaml", site),
    ]);
    let output = directory.run(&["dev", "--once"]).success();
    assert_shows(&output.stdout, &blocks("README.md", "text")[0]);
}

#[test]
fn the_backup_guides_claim_survives() {
    let files = blocks("docs/backup.md", "yaml");
    let directory = RulesDir::new(&[
        ("rules/database.yaml", &files[0]),
        ("tests/rules/database/keep.yaml", &files[1]),
    ]);
    assert_has(&directory.run(&["test"]).success().stdout, &["1 passed"]);
}

#[test]
fn a_stuck_parent_is_found_explained_and_freed() {
    const GUIDE: &str = "docs/troubleshooting.md";
    let [make_trouble, status, explain, mend] = &blocks(GUIDE, "sh")[..] else {
        unreachable!("the guide has another number of commands")
    };
    let shown = blocks(GUIDE, "text");
    let rules = RulesDir::new(&[("rules/blog.yaml", &blocks(GUIDE, "yaml")[0])]);
    let plane = Plane::start(&[], &[]);
    let t = plane.test_in("default");
    let _operator = t.spawn(&["--dir", rules.path(), "--install-crds"]).running();
    let no_checkout = RulesDir::new(&[]);
    let run = |script: &str| type_in(&plane, &no_checkout, script);

    run(make_trouble).success();
    t.wait_condition("Blog", "news", "{type: Ready, reason: Conflict}");
    assert_shows(&run(status).stdout, &shown[0]);
    assert_shows(&run(explain).stdout, &shown[1]);
    assert_has(&run("kubectl describe blog/news").stdout, &["already exists"]);
    assert_shows(&run(mend).success().stdout, &shown[2]);
}

const GUESTBOOK_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: guestbooks.example.com}
spec:
  group: example.com
  names: {kind: Guestbook, plural: guestbooks}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, required: [image], properties: {image: {type: string}}}
            status: {type: object, properties: {readyReplicas: {type: integer}}}
";

/// Stores a Guestbook, and what its hand-written operator made for it.
fn play_the_old_operator(t: &Test) {
    let parent = t.create(
        "{apiVersion: example.com/v1, kind: Guestbook, spec: {image: 'guestbook:3'},
          metadata: {name: party, finalizers: [example.com/guestbook]}}",
    );
    let mut deployment = yaml(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {name: party-web}
spec:
  selector: {matchLabels: {guestbook: party}}
  template:
    metadata: {labels: {guestbook: party}}
    spec:
      containers: [{name: web, image: 'guestbook:3', args: [--log=json], envFrom: [{secretRef: {name: party-login}}]}]
",
    );
    deployment["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "example.com/v1", "kind": "Guestbook", "name": "party", "uid": uid(&parent), "controller": true}
    ]);
    t.create_as("guestbook-operator", deployment);
    t.create_as(
        "guestbook-operator",
        "{apiVersion: v1, kind: Secret, stringData: {password: older},
          metadata: {name: party-login, labels: {app.kubernetes.io/managed-by: guestbook-operator}}}",
    );
}

#[test]
fn an_operator_is_taken_over_in_place_and_can_have_its_objects_back() {
    const GUIDE: &str = "docs/taking-over.md";
    let [copy_the_crd, compare] = &blocks(GUIDE, "sh")[..] else {
        unreachable!("the guide has another number of commands")
    };
    let [rule, lost_argument] = &blocks(GUIDE, "yaml")[..] else {
        unreachable!("the guide has another number of examples")
    };
    let plane = Plane::start(&[yaml(GUESTBOOK_CRD)], &[]);
    let t = plane.test_in("default");
    play_the_old_operator(&t);
    let deployment = t.get("Deployment", "party-web");
    let secret = t.get("Secret", "party-login");
    let directory = RulesDir::new(&[]);
    let run = |script: &str| type_in(&plane, &directory, script);

    run(copy_the_crd).success();
    directory.write("rules/guestbook.yaml", rule);
    assert_shows(&run(compare).stdout, &blocks(GUIDE, "text")[0]);
    let indented = format!("{lost_argument}                envFrom:");
    directory.edit("rules/guestbook.yaml", "envFrom:", &indented);
    let compared = run(compare).stdout;
    assert!(compared.contains("would be adopted") && !compared.contains("restart"));
    run("operule manifests --no-crds --image operule").success();

    let mut operator = t.run_dir(&directory, &[]);
    t.wait_match("Guestbook", "party", "status: {readyReplicas: 0}");
    assert_has(&run("operule diff").success().stdout, &["Nothing would change"]);

    assert_eq!(operator.terminate(), 0);
    let unchanged = json!({"metadata": {"uid": uid(&deployment)}, "spec": deployment["spec"]});
    assert_match(&t.get("Deployment", "party-web"), unchanged);
    assert_eq!(t.get("Secret", "party-login")["data"], secret["data"]);
    let finalizers = &t.get("Guestbook", "party")["metadata"]["finalizers"];
    assert_eq!(*finalizers, json!(["example.com/guestbook"]));
}
