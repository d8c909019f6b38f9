//! `status`, `explain` and `diff`.

use crate::{support::*, *};

/// In an empty folder.
fn without_checkout(t: &Test, args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    Output::of(
        operule_command()
            .current_dir(&folder)
            .args(args)
            .arg("--kubeconfig")
            .arg(&t.kubeconfig),
    )
}

#[test]
fn status_and_explain_need_no_checkout_and_show_each_parent_at_its_own_revision() {
    let (fleet, _operator) = start(&["a", "b"], CANARY_FIRST, "");
    let t = &fleet.t;
    assert_has(
        &without_checkout(t, &["status"]).success().stdout,
        &["RULE", "complete"],
    );
    fleet.save("bad", "");
    let rollout = fleet.wait_status("{state: failed}");
    fleet.dir.write("rules/new.yaml", &rule("new", "children: {a: {}}"));
    let mark = t.settle();

    let status = without_checkout(t, &["status", "-o", "json"]);
    assert_eq!(status.code, 1);
    assert_match(
        &serde_json::from_str(&status.stdout).unwrap(),
        "{rules: [{name: new, loaded: false}, {name: r, rollout: {state: failed}, parents: {ready: 1, error: 1}}],
          unready: [{object: {name: a}, state: error}]}",
    );
    assert_has(
        &without_checkout(t, &["status"]).stdout,
        &["1/2 moved", "rules/new.yaml:5", "/a  r", "`failed`"],
    );

    let unmoved = without_checkout(t, &["explain", "configmaps/b", "-o", "json"]).json();
    assert_match(
        &unmoved,
        json!({"parents": [{"object": {"name": "b"}, "state": "ready", "revision": rollout["stable"]}]}),
    );
    let moved = without_checkout(t, &["explain", "widget/a"]);
    assert_eq!(moved.code, 1);
    assert_has(&moved.stdout, &["moved to revision", "failed"]);
    assert!(t.writes_since(mark).iter().all(|write| write.dry_run));
}

#[test]
fn explain_goes_down_through_children_that_are_parents() {
    let fleet = Fleet::new(
        PLANE.test(),
        &["a"],
        "",
        "  cell: {apiVersion: test.example/v1, kind: Cell, inline: '{}'}",
    );
    let inner = rule(
        "inner",
        "children: {leaf: {apiVersion: v1, kind: ServiceAccount, inline: '{}'}}",
    );
    fleet.dir.write("rules/inner.yaml", &inner.replace("Widget", "Cell"));
    let _operator = fleet.t.run(&fleet.flags());
    fleet.t.wait("ServiceAccount", "a");
    let explained = without_checkout(&fleet.t, &["explain", "widget/a", "-o", "json"]).json();
    assert_match(
        &explained,
        "parents: [{rule: r, depth: 0}, {rule: inner, depth: 1, children: [{id: leaf}]}]",
    );
}

#[test]
fn diff_prints_the_plan_by_step() {
    let policy = "{steps: [{selector: {ring: canary}, soak: 10m}, {upTo: 50%, approval: true}]}";
    let (fleet, mut operator) = start(&["a", "b", "c", "d"], policy, "");
    fleet.t.patch("Widget", "d", "spec: {pinned: one}");
    fleet.t.settle();
    operator.kill();
    fleet.save("two", "");
    let namespace = &*fleet.t.namespace;
    let diff = fleet.t.operule(&["diff", "--dir", fleet.dir.path(), "-n", namespace]);
    assert_has(
        &diff.stdout.replace(&format!("{namespace}/"), ""),
        &[
            "step 1, by selector: 1 parent (a), then a soak of 10m",
            "step 2, up to 50%: 1 parent (b), then approval",
            "the rest: 1 parent (c)",
            "1 parent would not change",
        ],
    );
}

#[test]
fn a_command_must_say_which_of_two_operators_it_means() {
    let (fleet, _first) = start(&[], "", "");
    let t = &fleet.t;
    let _second = t.run(&[&fleet.flags()[..], &["--name", "other"]].concat());
    let unclear = fleet.rollout("status");
    assert_eq!(unclear.code, 2);
    assert_has(&unclear.stderr, &["several operators", "other-rollouts"]);
    t.operule(&["rollout", "status", "r", "--name", "other"]).success();
    assert_has(
        &t.operule(&["rollout", "pause", "r", "--name", "other"]).stderr,
        &["is complete"],
    );
    assert_has(
        &t.operule(&["rollout", "pause", "nope", "--name", "other"]).stderr,
        &["no operator runs"],
    );
}
