//! What an administrator sees and does while the operator runs.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::{
    fixture::{ACCOUNT_RULE, PLANE, install, note, notes, wait_page},
    pods::{Installed, pipe},
};
use crate::support::{repository, uid};

#[test]
fn the_documented_metrics_follow_the_parents_and_every_log_line_is_json() {
    let t = PLANE.test();
    let installed = install(&t, &notes(), &[]);
    let mut pod = installed.start();
    let parents = |state| format!("parents{{rule=\"note\",state=\"{state}\"}}");
    t.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}");
    t.create(note("taken", "one"));
    t.create(note("a", "two"));
    pod.endpoint.wait_metric(&parents("ready"), 1);
    pod.endpoint.wait_metric(&parents("error"), 1);
    assert_eq!(pod.endpoint.metric("writes_total{rule=\"note\",verb=\"create\"}"), 1.0);
    assert!(pod.endpoint.metric("pass_errors_total{rule=\"note\"}") >= 1.0);
    t.delete("Note", "taken");
    pod.endpoint.wait_metric(&parents("error"), 0);
    pod.endpoint.wait_metric("queue_depth", 0);

    let metric = Regex::new(r"(operule_[a-z_]+?)(_total|_bucket|_sum|_count)?\b").unwrap();
    let names = |text: &str| BTreeSet::from_iter(metric.captures_iter(text).map(|found| found[1].to_owned()));
    let page = std::fs::read_to_string(repository().join("docs/operating.md")).unwrap();
    assert_eq!(names(&pod.endpoint.get("/metrics").1), names(&page));
    assert_eq!(pod.endpoint.get("/other").0, 404);

    assert_eq!(pod.process.terminate(), 0);
    let lines: Vec<Value> = pod
        .process
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "WARN" && line["rule"] == "note"),
        "{lines:?}"
    );
}

#[test]
fn a_paused_parent_is_left_alone_but_for_its_deletion() {
    let (t, rules) = (PLANE.test(), notes());
    rules.edit("rules/note.yaml", "params:", "finalizer: example.com/note\nparams:");
    let installed = install(&t, &rules, &[]);
    let pod = installed.start();
    let pause = |value: Value| {
        t.patch(
            "Note",
            "a",
            json!({"metadata": {"annotations": {"operule.dev/paused": value}}}),
        )
    };
    t.create(note("a", "one"));
    wait_page(&t, "a", "one");

    pause("true".into());
    pod.endpoint.wait_metric("parents{rule=\"note\",state=\"skipped\"}", 1);
    let mark = installed.home.settle();
    t.patch("Note", "a", "spec: {text: two}");
    t.delete("ConfigMap", "a");
    installed.home.assert_silent_since(mark);
    pause(Value::Null);
    wait_page(&t, "a", "two");

    pause("true".into());
    t.delete("Note", "a");
    t.wait_gone("Note", "a");
    assert_eq!(t.find("ConfigMap", "a"), None);
}

#[test]
fn a_missing_right_is_named_and_stops_only_its_rule() {
    let (t, rules) = (PLANE.test(), notes());
    rules.write("rules/account.yaml", ACCOUNT_RULE);
    let installed = install(&t, &rules, &[]);
    let role = format!("{}:operule:account", installed.home.namespace);
    let allow = |verbs: &[&str]| {
        t.patch(
            "Role",
            &role,
            json!({"rules": [{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": verbs}]}),
        )
    };
    allow(&["get"]);
    t.eventually("the right is gone", || {
        !installed.may("list", "serviceaccounts.", &t.namespace)
    });
    let pod = installed.start();
    let parent = t.create(note("a", "one"));
    wait_page(&t, "a", "one");
    let complaint = r#"cannot list resource \"serviceaccounts\""#;
    pod.process.wait_log(complaint);
    assert!(
        pod.process
            .log()
            .lines()
            .any(|line| line.contains(complaint) && line.contains(r#""rule":"account""#))
    );
    assert_eq!(pod.endpoint.metric("rule_running{rule=\"account\"}"), 1.0);
    assert_eq!(
        (
            pod.endpoint.metric("rule_running{rule=\"note\"}"),
            pod.endpoint.get("/readyz").0
        ),
        (1.0, 200)
    );

    allow(&["get", "list", "watch"]);
    let event = t.wait_event(&parent, r#"cannot patch resource "serviceaccounts""#);
    assert_eq!(event["source"]["component"], "operule/account");
    allow(&["get", "list", "watch", "create", "patch", "delete"]);
    t.wait("ServiceAccount", "a");
}

#[test]
fn a_rule_can_grant_the_rights_that_it_lists_under_rbac() {
    let (t, rules) = (PLANE.test(), notes());
    let role = "
  reader:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    inline: 'rules: [{apiGroups: [apps], resources: [deployments], verbs: [get]}]'
rbac:
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
";
    rules.write("rules/note.yaml", &(rules.read("rules/note.yaml") + role));
    let installed = install(&t, &rules, &[]);
    let _pod = installed.start();
    t.create(note("a", "one"));
    t.wait("Role", "a");
    installed.assert_never_forbidden();
}

#[test]
fn uninstalling_keeps_parents_and_children_and_reinstalling_changes_nothing() {
    let (t, rules) = (PLANE.test(), notes());
    let flags = [
        "--dir",
        rules.path(),
        "--namespace",
        &t.namespace,
        "--watch-namespace",
        &t.namespace,
        "--no-crds",
    ];
    let installed = Installed::new(&t, &flags);
    let mut pod = installed.start();
    t.create(note("a", "one"));
    let page = wait_page(&t, "a", "one");
    installed.home.settle();
    pod.process.terminate();

    pipe(
        &t,
        &[&flags[..], &["--no-install", "--no-namespace"]].concat(),
        &["delete"],
    )
    .1
    .success();
    assert_eq!(
        (t.names("Deployment"), t.names("Role"), t.names("Note")),
        (vec![], vec![], vec!["a".to_owned()])
    );
    let installed = Installed::new(&t, &flags);
    let mark = installed.home.mark();
    installed
        .start()
        .endpoint
        .wait_metric("parents{rule=\"note\",state=\"ready\"}", 1);
    installed.home.assert_silent_since(mark);
    assert_eq!(uid(&t.get("ConfigMap", "a")), uid(&page));
}
