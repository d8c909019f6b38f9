//! The revisions in the cluster.

use crate::{support::*, *};

fn secret_of(fleet: &Fleet, revision: &Value) -> Value {
    let mut stored = fleet.stored().into_iter();
    stored
        .find(|secret| name(secret).ends_with(revision.as_str().unwrap()))
        .unwrap()
}

#[test]
fn the_last_good_version_survives_a_restart_until_its_file_is_removed() {
    let (fleet, mut operator) = start(&["a"], "", "");
    let t = &fleet.t;
    fleet.dir.write(RULE_FILE, "children: [");
    operator.restart();
    t.create(widget("b", "{}"));
    fleet.wait_editions("one one");
    let status = t.operule(&["status"]);
    assert_eq!(status.code, 1);
    assert_has(&status.stdout, &["error: rule r: rules/r.yaml:"]);

    fleet.dir.remove(RULE_FILE);
    operator.wait_log("rule removed");
    t.eventually("the record says so", || {
        t.operule(&["rollout", "status", "r"])
            .stdout
            .contains("has been removed")
    });
    assert_eq!(fleet.stored().len(), 1);
}

#[test]
fn release_deletes_the_revisions_of_a_rule_only_once_it_is_removed() {
    let (fleet, operator) = start(&[], "", "");
    let t = &fleet.t;
    fleet.dir.write("rules/brief.yaml", &rule("brief", "status: {}"));
    let status = || t.operule(&["rollout", "status", "brief"]);
    t.eventually("it runs", || status().code == 0);
    t.operule(&["release", "brief"]).success();
    assert_eq!(fleet.stored().len(), 2);

    fleet.dir.remove("rules/brief.yaml");
    operator.wait_log("rule removed");
    t.eventually("the record says so", || status().stdout.contains("has been removed"));
    t.operule(&["release", "brief"]).success();
    assert_eq!(fleet.stored().len(), 1);
    assert_has(&status().stderr, &["no operator runs a rule `brief`"]);
}

#[test]
fn a_rule_without_a_policy_can_be_undone_and_keeps_ten_revisions() {
    let (fleet, _operator) = start(&["a", "b"], "", "");
    assert_has(&fleet.rollout("undo").stderr, &["no earlier revision"]);
    for edition in 2..=12 {
        fleet.save(&format!("e{edition}"), "");
        fleet.wait_editions(&format!("e{edition} e{edition}"));
    }
    assert_eq!(fleet.stored().len(), 10);
    fleet.rollout("undo").success();
    fleet.rests_at("e11 e11");
    let history = fleet.rollout("history").json();
    assert_match(&history["revisions"][0], "{role: undone, copy: is stored}");
    assert_match(&history["revisions"][1], "{role: stable}");
    assert_eq!(history["revisions"].as_array().unwrap().len(), 10);
    fleet.rollout("resume").success();
    fleet.rests_at("e12 e12");
}

#[test]
fn a_damaged_or_missing_revision_is_reported_and_its_parents_are_left_as_they_are() {
    for (is_deleted, words) in [(false, "is damaged"), (true, "is missing")] {
        let (fleet, mut operator) = start(&["a", "b"], CANARY_FIRST, "");
        let t = &fleet.t;
        fleet.save("two", "");
        fleet.wait_editions("two one");
        let stable = secret_of(&fleet, &fleet.wait_status("{}")["stable"]);
        operator.kill();
        t.patch("Secret", name(&stable), "data: {revision: AAAA}");
        if is_deleted {
            t.delete("Secret", name(&stable));
        }
        fleet.make_ready("a");
        t.patch("Widget", "b", "spec: {size: 2}");
        operator.restart();
        assert_has(
            fleet.wait_status("{state: paused}")["error"].as_str().unwrap(),
            &[words],
        );
        fleet.rests_at("two one");
        assert_match(&t.get("ConfigMap", "b"), "data: {size: '1'}");
        assert_has(&fleet.rollout("undo").stderr, &["cannot go back", words]);

        t.lose(std::slice::from_ref(&stable));
        t.restore(&stable);
        t.wait_match("ConfigMap", "b", "data: {edition: one, size: '2'}");
        fleet.rollout("resume").success();
        fleet.wait_editions("two two");
    }
}

#[test]
fn a_rule_that_is_renamed_during_its_rollout_moves_no_parent_until_it_is_resumed() {
    let (fleet, _operator) = start(&["a", "b"], CANARY_FIRST, "");
    let rollout = |command| fleet.t.operule(&["rollout", command, "heir"]).stdout;
    fleet.save("two", "");
    fleet.wait_editions("two one");
    let renamed = fleet.dir.read(RULE_FILE).replace("name: r}", "name: heir}");
    fleet.dir.write(RULE_FILE, &renamed);
    fleet.t.eventually("it runs", || !rollout("status").is_empty());
    fleet.rests_at("two one");
    assert_has(&rollout("status"), &["paused", "renamed"]);

    fleet.make_ready("a");
    rollout("resume");
    fleet.wait_editions("two two");
}

#[test]
fn what_is_deleted_under_a_running_operator_is_put_back() {
    let (fleet, mut operator) = start(&["a", "b"], CANARY_FIRST, "");
    fleet.t.lose(&fleet.stored());
    fleet.save("bad", "");
    let failed = fleet.wait_status("{state: failed}");
    fleet.t.delete("ConfigMap", name(&fleet.records()));
    fleet.wait_status(json!({"state": "failed", "stable": failed["stable"]}));
    fleet.t.lose(&fleet.stored());
    fleet.t.eventually("both are stored", || fleet.stored().len() == 2);
    operator.restart();
    fleet.rollout("undo").success();
    fleet.rests_at("one one");
}

#[test]
fn a_revision_may_be_larger_than_an_object_and_its_parameters_are_only_in_secrets() {
    let fleet = Fleet::new(PLANE.test(), &["a"], "", "params: {token: {}}");
    let t = &fleet.t;
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..20_000)
        .map(|_| {
            format!(
                "# {:032x}{:032x}{:032x}\n",
                random.u128(..),
                random.u128(..),
                random.u128(..)
            )
        })
        .collect();
    fleet.dir.write(RULE_FILE, &(fleet.dir.read(RULE_FILE) + &noise));
    fleet.dir.write("values.yaml", "r: {token: hush-hush}");
    let values = format!("--values={}", fleet.dir.file("values.yaml").display());
    let mut operator = t.run(&[&fleet.flags()[..], &[&values]].concat());
    assert!(fleet.stored().len() > 1);
    fleet.dir.write("values.yaml", "r: {token: hush-hush, hush-hush: 1}");
    operator.restart();
    t.create(widget("b", "{}"));
    fleet.wait_editions("one one");
    assert_has(fleet.wait_status("{}")["error"].as_str().unwrap(), &["values.yaml:1"]);
    assert!(!json!(t.select("ConfigMap", "")).to_string().contains("hush"));
}

/// The fixture's names are fixed, so it has a namespace of its own.
#[test]
fn the_record_mark_and_archives_of_v1_keep_their_meaning() {
    let fleet = Fleet::new(PLANE.test_in("pinned"), &[], CANARY_FIRST, "");
    for object in read_yaml("tests/fixtures/pinned/rollout.yaml") {
        fleet.t.create(object);
    }
    fleet.dir.write(RULE_FILE, "");
    let _operator = fleet.t.run(&fleet.flags());
    fleet.rests_at("bad one");
    fleet.wait_status("{state: failed, parents: {total: 2, moved: 1}}");
}
