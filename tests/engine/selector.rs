//! `parent.selector`.

use crate::{
    support::{Mark, Propagation, assert_has},
    *,
};

const CHILDREN: &str = r#"
children:
  near: {apiVersion: v1, kind: ConfigMap, inline: "data: {size: '{{ spec.size | default(1) }}'}"}
  far: {apiVersion: v1, kind: Secret, namespace: "{{ spec.to }}", inline: "{}"}"#;

fn selecting(name: &str, selector: &str, body: &str) -> String {
    rule(name, body).replace("kind: Widget}", &format!("kind: Widget, selector: {selector}}}"))
}

/// The widgets' namespace, and the one of their far children.
struct Shop {
    t: Test,
    far: Test,
    dir: RulesDir,
}

impl Shop {
    /// Runs the rule `r` for the team `red`.
    fn start(body: &str) -> (Self, Operator) {
        let t = PLANE.test();
        let far = t.in_namespace(&PLANE.test().namespace);
        let dir = RulesDir::new(&[(RULE_FILE, &selecting("r", "{team: red}", body))]);
        let operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
        (Self { t, far, dir }, operator)
    }

    fn widget(&self, name: &str, team: &str) -> Value {
        let mut parent = widget(name, json!({"to": self.far.namespace}));
        parent["metadata"]["labels"] = json!({"team": team});
        parent
    }

    /// Returns its far child.
    fn add_served(&self, name: &str) -> Value {
        self.t.create(self.widget(name, "red"));
        self.far.wait("Secret", name)
    }

    fn unlabel(&self, name: &str) {
        self.t.patch("Widget", name, "metadata: {labels: null}");
    }

    fn operule(&self, args: &[&str]) -> String {
        self.t.operule(&[args, &["--dir", self.dir.path()]].concat()).stdout
    }
}

#[test]
fn a_parent_that_stops_matching_keeps_its_children_and_is_served_again_when_it_matches() {
    let (shop, mut operator) = Shop::start(CHILDREN);
    let t = &shop.t;
    let other = t.create(shop.widget("other", "blue"));
    let secret = shop.add_served("w");
    let mark = t.settle();
    shop.unlabel("w");
    t.patch("Widget", "w", "spec: {size: 2}");
    operator.wait_log("no longer selected");
    operator.restart();
    t.assert_silent_since(mark);
    assert_untouched(t, &other);
    assert_untouched(&shop.far, &secret);
    assert!(!t.logs().contains("orphan"));

    let in_namespace = ["-n", &t.namespace];
    assert_eq!(
        shop.operule(&[&["orphans", "--delete"], &in_namespace[..]].concat()),
        "0 orphans deleted, 0 left\n"
    );
    assert_has(
        &shop.operule(&[&["diff"], &in_namespace[..]].concat()),
        &["Nothing would change"],
    );
    assert_has(&shop.operule(&["explain", "widget/w"]), &["`parent.selector`"]);

    t.patch("Widget", "w", "metadata: {labels: {team: red}}");
    t.wait_match("ConfigMap", "w", "data: {size: '2'}");
    let status: Value = serde_json::from_str(&shop.operule(&["status", "-o", "json"])).unwrap();
    support::assert_match(&status["rules"][0]["parents"], "{ready: 1, skipped: 0}");
    assert_no_delete(t);
}

#[test]
fn a_parent_that_no_longer_matches_is_seen_off_when_it_is_deleted() {
    let cleanup =
        "\n  last: {apiVersion: v1, kind: ConfigMap, name: '{{ meta.name }}-last', cleanup: {}, inline: '{}'}";
    let (shop, mut operator) = Shop::start(&format!("{CHILDREN}{cleanup}"));
    let t = &shop.t;
    let assert_seen_off = |name: &str| {
        t.wait_gone("Widget", name);
        assert_eq!(shop.far.find("Secret", name), None);
        let last = format!("{name}-last");
        t.wait_gone("ConfigMap", &last);
        assert!(t.writes_since(Mark::START).iter().any(|write| write.name == last));
    };
    for name in ["running", "down", "edited"] {
        shop.add_served(name);
    }
    shop.unlabel("running");
    t.settle();
    t.delete("Widget", "running");
    assert_seen_off("running");

    operator.kill();
    shop.unlabel("down");
    t.delete("Widget", "down");
    shop.dir.edit(RULE_FILE, "team: red", "team: green");
    operator.restart();
    assert_seen_off("down");
    t.settle();
    shop.far.get("Secret", "edited");
    t.delete("Widget", "edited");
    assert_seen_off("edited");
}

#[test]
fn a_finalizer_goes_even_if_no_child_and_no_rule_is_left() {
    let (shop, mut operator) = Shop::start("finalizer: test.example/done");
    let t = &shop.t;
    for name in ["a", "b"] {
        t.create(shop.widget(name, "red"));
        t.wait_match("Widget", name, "metadata: {finalizers: [test.example/done]}");
        shop.unlabel(name);
    }
    shop.dir.edit(RULE_FILE, "finalizer: test.example/done", "");
    operator.restart();
    t.delete("Widget", "a");
    t.wait_gone("Widget", "a");

    shop.dir.write("rules/other.yaml", &rule("other", ""));
    shop.dir.remove(RULE_FILE);
    operator.wait_log("rule removed");
    t.delete("Widget", "b");
    t.wait_gone("Widget", "b");
}

#[test]
fn a_predecessors_finalizer_is_removed_only_from_parents_that_the_rule_has_served() {
    let (shop, _operator) = Shop::start(&format!("finalizer: test.example/done{CHILDREN}"));
    let t = &shop.t;
    for (name, team) in [("theirs", "blue"), ("ours", "red")] {
        let mut parent = shop.widget(name, team);
        parent["metadata"]["finalizers"] = json!(["test.example/done"]);
        t.create(parent);
    }
    shop.far.wait("Secret", "ours");
    shop.far
        .patch("Secret", "ours", "metadata: {finalizers: [test.example/hold]}");
    shop.unlabel("ours");
    t.delete("Widget", "theirs");
    t.delete("Widget", "ours");
    t.wait_match("Widget", "ours", "metadata: {annotations: {operule.dev/served-by: r}}");
    shop.far.patch("Secret", "ours", "metadata: {finalizers: null}");
    t.wait_gone("Widget", "ours");
    t.settle();
    assert_eq!(
        t.get("Widget", "theirs")["metadata"]["finalizers"],
        json!(["test.example/done"])
    );
    t.patch("Widget", "theirs", "metadata: {finalizers: null}");
}

#[test]
fn keep_and_cascade_orphan_hold_for_a_parent_that_no_longer_matches() {
    let (shop, _operator) = Shop::start(CHILDREN);
    let t = &shop.t;
    for name in ["kept", "loose"] {
        shop.add_served(name);
        shop.unlabel(name);
    }
    t.settle();
    shop.dir
        .edit(RULE_FILE, "kind: ConfigMap,", "kind: ConfigMap, keep: always,");
    for name in ["kept", "loose"] {
        t.wait_match("ConfigMap", name, "metadata: {ownerReferences: null}");
    }
    t.delete("Widget", "kept");
    t.delete_with("Widget", "loose", Propagation::Orphan);
    t.wait_gone("Widget", "kept");
    t.wait_gone("Widget", "loose");
    t.settle();
    t.get("ConfigMap", "kept");
    assert_eq!(shop.far.names("Secret"), ["loose"]);
}

#[test]
fn two_rules_on_secrets_each_watch_and_serve_their_own() {
    let on_secrets = |name: &str, selector: &str| {
        let body = format!(
            "params: {{team: {{default: {name}}}}}\n\
             children: {{copy: {{apiVersion: v1, kind: ConfigMap, name: '{{{{ meta.name }}}}-{name}', inline: '{{}}'}}}}"
        );
        selecting(name, selector, &body).replace("test.example/v1, kind: Widget", "v1, kind: Secret")
    };
    let blue =
        "{matchExpressions: [{key: team, operator: In, values: [blue, navy]}, {key: old, operator: DoesNotExist}]}";
    let dir = RulesDir::new(&[
        ("rules/red.yaml", &on_secrets("red", "{team: '{{ params.team }}'}")),
        ("rules/blue.yaml", &on_secrets("blue", blue)),
    ]);
    let t = PLANE.test();
    let _operator = t.run_dir(&dir, &[]);
    for (name, labels) in [
        ("a", "team: red"),
        ("b", "team: navy"),
        ("c", "team: blue, old: x"),
        ("d", ""),
    ] {
        t.create(format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: {{{labels}}}}}}}"
        ));
    }
    t.wait("ConfigMap", "a-red");
    t.wait("ConfigMap", "b-blue");
    t.patch("Secret", "a", "metadata: {labels: {team: blue}}");
    t.wait("ConfigMap", "a-blue");
    t.settle();
    let copies = t.select("ConfigMap", "operule.dev/parent");
    assert_eq!(
        Vec::from_iter(copies.iter().map(support::name)),
        ["a-blue", "a-red", "b-blue"]
    );

    let mut lists = t.requests_since(Mark::START);
    lists.retain(|request| request.resource == "secrets" && request.verb == "list");
    // A list of one only asks for the current revision.
    lists.retain(|request| !request.uri.split(['?', '&']).any(|part| part == "limit=1"));
    assert!(
        lists.len() >= 2 && lists.iter().all(|list| list.uri.contains("labelSelector=team")),
        "{lists:#?}"
    );
}

#[test]
fn the_commands_without_an_operator_know_the_selector() {
    let dir = RulesDir::new(&[(RULE_FILE, &selecting("r", "{team: red}", CHILDREN))]);
    dir.write("crds/r.json", &crd("Widget", true).to_string());
    let mut served = widget("served", "to: default");
    served["metadata"]["labels"] = json!({"team": "red"});
    dir.write("examples/r/served.json", &served.to_string());
    dir.write("examples/r/other.json", &widget("other", "{}").to_string());
    dir.write(
        "tests/rules/r/selector.yaml",
        r"
name: selector
steps:
  - apply: examples/r
    present: Secret/served
    absent: ConfigMap/other
  - patch: {Widget/served: {metadata: {labels: null}, spec: {size: 2}}}
    writes: none
  - delete: Widget/served
    absent: [Widget/served, Secret/served]
",
    );
    dir.run(&["check"]).success();
    dir.run(&["test"]).success();
    dir.run(&["test", "--sandbox"]).success();
    let rendered = dir.run(&["render", "-f", dir.file("examples/r/other.json").to_str().unwrap()]);
    assert_has(&rendered.stderr, &["`parent.selector`"]);
    assert_eq!(rendered.stdout, "");

    for (selector, words) in [
        ("team=red", "a selector must be a map"),
        ("{team: 'red,blue'}", "is not a label's value"),
        ("{team: '{{ spec.team }}'}", "can use only `params`"),
        (
            "{matchExpressions: [{key: team, operator: In}]}",
            "need a list of `values`",
        ),
    ] {
        dir.write(RULE_FILE, &selecting("r", selector, CHILDREN));
        assert_has(&dir.run(&["check"]).stdout, &[words]);
    }
}
