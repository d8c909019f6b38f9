//! Which parents move, and when.

use crate::{support::*, *};

#[test]
fn a_bad_revision_stops_at_the_canary_and_stays_undone_across_a_restart() {
    let (fleet, mut operator) = start(&["a", "b", "c"], CANARY_FIRST, "");
    fleet.save("bad", "");
    let failed = fleet.wait_status("{state: failed, parents: {total: 3, moved: 1, failed: 1}}");
    assert_has(failed["reason"].as_str().unwrap(), &["/a: ", "`failed`"]);
    fleet.rests_at("bad one one");
    assert_eq!(fleet.t.operule(&["rollout", "status", "r", "--wait"]).code, 1);
    fleet.t.wait_event(&fleet.records(), "RolloutFailed");
    assert_has(
        &operator.metrics(),
        &[r#"operule_rollout_state{rule="r",state="failed"} 1"#],
    );

    fleet.rollout("undo").success();
    fleet.rests_at("one one one");
    operator.restart();
    fleet.rests_at("one one one");
    fleet.wait_status(json!({"state": "undone", "stable": failed["stable"], "target": failed["target"]}));

    fleet.save("good", "");
    fleet.rests_at("good good good");
    fleet.wait_status("{state: complete, parents: {total: 3, moved: 3, failed: 0}}");
    fleet.t.operule(&["rollout", "status", "r", "--wait"]).success();
}

#[test]
fn steps_soak_wait_for_approval_and_keep_to_the_budget() {
    let policy =
        "{steps: [{selector: {ring: canary}, soak: 3s, approval: true}, {upTo: 80%, soak: 1h}], maxUnavailable: 2}";
    let (fleet, _operator) = start(&["a", "b", "c", "d", "e"], policy, "");
    fleet.save("two", "");
    fleet.rests_at("two one one one one");
    let ready_at = std::time::Instant::now();
    fleet.make_ready("a");
    fleet.wait_status("{state: paused}");
    assert!(ready_at.elapsed().as_secs() >= 3);
    fleet.rests_at("two one one one one");

    fleet.rollout("resume").success();
    fleet.rests_at("two two two one one");
    fleet.rollout("pause").success();
    fleet.t.wait_event(&fleet.records(), "paused: on request");
    fleet.make_ready("b");
    fleet.rests_at("two two two one one");
    fleet.rollout("resume").success();
    fleet.rests_at("two two two two one");
    ["c", "d"].iter().for_each(|name| fleet.make_ready(name));
    fleet.rests_at("two two two two one");

    fleet.rollout("promote").success();
    fleet.rests_at("two two two two two");
    fleet.wait_status("{state: progressing}");
    fleet.make_ready("e");
    fleet.wait_status("{state: complete}");
}

#[test]
fn a_missed_deadline_undoes_the_rollout_if_the_policy_says_so() {
    let (fleet, _operator) = start(&["a", "b"], "{deadline: 2s, onFailure: undo}", "");
    fleet.save("two", "");
    let undone = fleet.wait_status("{state: undone}");
    assert_has(undone["reason"].as_str().unwrap(), &["missed the deadline"]);
    fleet.rests_at("one one");
}

#[test]
fn parents_that_are_made_edited_paused_or_deleted_meanwhile_are_served() {
    let (fleet, _operator) = start(&["a", "b", "c", "d"], CANARY_FIRST, "");
    let t = &fleet.t;
    fleet.save("two", "");
    fleet.wait_editions("two one one one");
    t.create(widget("e", "{}"));
    t.patch("Widget", "b", "spec: {size: 5}");
    t.wait_match("ConfigMap", "b", "data: {edition: one, size: '5'}");
    t.patch("ConfigMap", "c", "data: {edition: meddled}");
    fleet.rests_at("two one one one one");
    t.patch("Widget", "c", "metadata: {annotations: {operule.dev/paused: 'true'}}");

    // Its share of the budget is free again.
    t.delete("Widget", "a");
    fleet.rests_at("two one one one");
    for (name, editions) in [("b", "two one two one"), ("d", "two one two two")] {
        fleet.make_ready(name);
        fleet.wait_editions(editions);
    }
    fleet.make_ready("e");
    fleet.wait_status("{state: complete}");
    fleet.rests_at("two one two two");
    t.patch("Widget", "c", "metadata: {annotations: {operule.dev/paused: null}}");
    fleet.wait_editions("two two two two");
}

#[test]
fn an_unready_parent_does_not_block_and_an_unchanged_one_costs_nothing() {
    let (fleet, _operator) = start(&["a", "b", "c"], CANARY_FIRST, "");
    let t = &fleet.t;
    t.patch("Widget", "a", "spec: {sick: true}");
    t.patch("Widget", "b", "spec: {pinned: one}");
    let mark = t.settle();
    fleet.save("good", "");
    fleet.wait_status("{state: complete}");
    fleet.rests_at("good one good");
    let writes = t.writes_since(mark);
    let count = |name: &str| writes.iter().filter(|write| write.name == name).count();
    assert_eq!((count("b"), count("c")), (0, 2), "{writes:#?}");
}

#[test]
fn a_status_from_before_the_move_does_not_count() {
    let web = |image: &str| {
        format!(
            "  web:\n    apiVersion: apps/v1\n    kind: Deployment\n    ready: live.status.readyReplicas | default(0) == 1\n    \
             inline: 'spec: {{selector: {{matchLabels: {{a: b}} }}, template: {{metadata: {{labels: {{a: b}} }}, \
             spec: {{containers: [{{name: a, image: {image}}}]}} }} }}'"
        )
    };
    let fleet = Fleet::new(PLANE.test(), &["a", "b"], CANARY_FIRST, &web("old"));
    let t = &fleet.t;
    let _operator = t.run(&fleet.flags());
    for name in ["a", "b"] {
        t.wait("Deployment", name);
        t.patch_status(
            "Deployment",
            name,
            "{observedGeneration: 1, replicas: 1, readyReplicas: 1}",
        );
    }
    fleet.wait_all_ready();
    fleet.save("good", &web("new"));
    fleet.rests_at("good one");
    t.patch_status("Deployment", "a", "{observedGeneration: 2}");
    fleet.wait_editions("good good");
}

#[test]
fn a_third_revision_mends_the_broken_parent_first() {
    let (fleet, mut operator) = start(&["a", "b", "c"], "{maxUnavailable: 1}", "");
    fleet.save("two", "");
    fleet.wait_editions("two one one");
    fleet.make_ready("a");
    fleet.rests_at("two two one");
    fleet.save("three", "");
    fleet.rests_at("two three one");
    operator.restart();
    fleet.rests_at("two three one");
    fleet.make_ready("b");
    fleet.rests_at("three three one");
    fleet.rollout("undo").success();
    fleet.rests_at("one one one");
}

#[test]
fn an_edited_mark_chooses_no_revision_outside_the_rollout() {
    let (fleet, _operator) = start(&["a", "b"], CANARY_FIRST, "");
    let first = fleet.wait_status("{}")["stable"].clone();
    fleet.save("good", "");
    fleet.wait_editions("good good");
    fleet.wait_status("{state: complete}");
    fleet.save("two", "");
    fleet.wait_editions("two good");
    let old = json!({"rollout": 2, "revision": first, "wasReady": true}).to_string();
    for mark in [&*old, "{", ""] {
        fleet.t.patch(
            "Widget",
            "b",
            json!({"metadata": {"annotations": {"rollout.operule.dev/r": mark}}}),
        );
        fleet.rests_at("two good");
    }
}

#[test]
fn a_policy_that_cannot_finish_or_be_read_is_an_error_at_its_line() {
    for (policy, words) in [
        ("{maxUnavailable: 0}", "no parent could be moved"),
        ("{maxUnavailable: 120%}", "neither a count nor a share"),
        ("{deadline: 0s}", "in no time"),
        ("{steps: [{soak: 1m}]}", "either `selector` or `upTo`"),
        ("{steps: [{upTo: 50%}, {upTo: 20%}]}", "already moved"),
        ("{steps: [{upTo: 1, soak: long}]}", "long"),
        (
            "{steps: [{selector: {ring: '{{ spec.ring }}'}}]}",
            "cannot be a template",
        ),
        ("{onFailure: retry}", "retry"),
    ] {
        let checked = RulesDir::new(&[(RULE_FILE, &fleet_rule("one", policy, ""))]).run(&["check"]);
        assert_eq!(checked.code, 1, "{policy}");
        assert_has(&(checked.stdout + &checked.stderr), &["rules/r.yaml:5", words]);
    }
}

#[test]
fn a_step_that_selects_nobody_still_soaks() {
    let (fleet, _operator) = start(&["a", "b"], "{steps: [{selector: {ring: typo}, soak: 1h}]}", "");
    fleet.save("good", "");
    fleet.wait_status("{state: progressing}");
    fleet.rests_at("one one");
    fleet.rollout("promote").success();
    fleet.wait_editions("good good");
}
