//! No rollout, undo, schema change or restore loses data.

use crate::{support::*, *};

const CLAIM: &str = "PersistentVolumeClaim";
const ONE_THEN_ASK: &str = "{steps: [{upTo: 1, approval: true}]}";

fn claim(suffix: &str, mode: &str) -> String {
    format!(
        "  {suffix}: {{apiVersion: v1, kind: {CLAIM}, name: '{{{{ meta.name }}}}-{suffix}', ready: 'true', update: recreate, \
         inline: 'spec: {{accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}} }} }}'}}\n"
    )
}

fn keys(key: &str) -> String {
    format!("  keys: {{apiVersion: v1, kind: Secret, generate: [{{hook: password, key: {key}}}]}}\n")
}

fn holding_data() -> String {
    claim("data", "ReadWriteOnce") + &claim("logs", "ReadWriteOnce") + &keys("password")
}

fn data_of(t: &Test, name: &str) -> Value {
    let claims = ["data", "logs"].map(|suffix| t.find(CLAIM, &format!("{name}-{suffix}")).unwrap_or_default());
    let is_going = claims
        .iter()
        .any(|claim| claim["metadata"]["deletionTimestamp"].is_string());
    let secret = t.find("Secret", name).unwrap_or_default();
    json!([
        claims.map(|claim| claim["metadata"]["uid"].clone()),
        is_going,
        secret["data"]["password"]
    ])
}

#[test]
fn undo_brings_back_every_object_with_its_claims_and_generated_values() {
    let note = "  note: {apiVersion: v1, kind: ServiceAccount, inline: '{}'}\n";
    let (fleet, mut operator) = start(&["a", "b"], ONE_THEN_ASK, &(holding_data() + note));
    let t = &fleet.t;
    let before = data_of(t, "a");
    for lossy in [claim("data", "ReadWriteMany") + &keys("token"), String::new()] {
        fleet.save("good", &lossy);
        fleet.wait_status("{state: paused}");
        t.wait_gone("ServiceAccount", "a");
        operator.restart();
        fleet.rests_at("good one");
        assert_eq!(data_of(t, "a"), before);
        assert_has(
            &t.operule(&["explain", "widget/a", "--dir", fleet.dir.path()]).stdout,
            &["rollout"],
        );

        fleet.rollout("undo").success();
        t.wait("ServiceAccount", "a");
        fleet.rests_at("one one");
        assert_eq!(data_of(t, "a"), before);
    }

    fleet.rollout("resume").success();
    fleet.wait_status("{state: paused}");
    fleet.rollout("resume").success();
    fleet.wait_status("{state: complete}");
    t.wait_gone(CLAIM, "a-data");
    t.wait_gone("Secret", "b");
}

#[test]
fn a_parents_own_edit_still_deletes_and_what_the_target_made_outlives_an_undo() {
    let optional = claim("data", "ReadWriteOnce").replace("ready:", "when: spec.data | default(true), ready:");
    let (fleet, _operator) = start(&["a", "b"], ONE_THEN_ASK, &optional);
    let t = &fleet.t;
    fleet.save("good", &(optional.clone() + &claim("logs", "ReadWriteOnce")));
    fleet.wait_status("{state: paused}");
    for name in ["a", "b"] {
        t.patch("Widget", name, "spec: {data: false}");
        t.wait_gone(CLAIM, &format!("{name}-data"));
    }
    let made = t.get(CLAIM, "a-logs");
    fleet.rollout("undo").success();
    fleet.rests_at("one one");
    assert_eq!(t.current(&made), made);
}

#[test]
fn what_a_revision_that_was_given_up_made_stays_until_another_is_complete() {
    let (fleet, _operator) = start(&["a", "b"], ONE_THEN_ASK, "");
    let t = &fleet.t;
    let claims = || t.list(CLAIM);
    let reach_the_canary = |more: &str| {
        let before = fleet.wait_status("{}")["target"].clone();
        fleet.save("good", more);
        t.eventually("it is the target", || fleet.wait_status("{}")["target"] != before);
        fleet.wait_status("{state: paused}");
        t.settle();
    };
    reach_the_canary(&claim("second", "ReadWriteOnce"));
    reach_the_canary(&claim("third", "ReadWriteOnce"));
    assert_eq!(t.names(CLAIM), ["a-second", "a-third"]);
    assert!(t.writes_since(Mark::START).iter().all(|write| write.verb != "delete"));

    fleet.rollout("resume").success();
    fleet.wait_status("{state: complete}");
    t.wait_gone(CLAIM, "a-second");
    t.wait(CLAIM, "b-third");
    t.settle();
    let before = claims();
    fleet.rollout("undo").success();
    fleet.rests_at("one one");
    reach_the_canary("");
    assert_eq!(claims(), before);

    fleet.rollout("resume").success();
    t.eventually("they are pruned", || claims().is_empty());
}

#[test]
fn a_lost_record_lets_no_revision_past_its_policy() {
    for is_undone in [false, true] {
        let (fleet, mut operator) = start(&["a", "b"], ONE_THEN_ASK, &holding_data());
        let t = &fleet.t;
        let before = data_of(t, "a");
        if is_undone {
            fleet.save("good", "");
            fleet.wait_status("{state: paused}");
            fleet.rollout("undo").success();
        }
        fleet.rests_at("one one");
        operator.kill();
        t.delete("ConfigMap", name(&fleet.records()));
        fleet.save("good", "");
        operator.restart();
        assert_has(&fleet.wait_status("{}")["error"].to_string(), &["was lost"]);
        fleet.rests_at("one one");
        assert_eq!(data_of(t, "a"), before);

        fleet.rollout("resume").success();
        fleet.rests_at("good one");
    }
}

#[test]
fn a_new_default_version_and_name_do_not_reach_a_parent_before_it_is_moved() {
    let rule = |version: &str, schema: &str, size: &str| {
        format!(
            "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {{name: r}}\nrollout: {ONE_THEN_ASK}\n\
             parent: {{apiVersion: pots.example/{version}, kind: Pot, schema: {schema} }}\n\
             children: {{config: {{apiVersion: v1, kind: ConfigMap, \
             inline: \"data: {{edition: '{{{{ spec.colour | default('plain') }}}}-{{{{ spec.{size} }}}}'}}\"}} }}\n"
        )
    };
    let fleet = Fleet::new(PLANE.test(), &[], "", "");
    let t = &fleet.t;
    fleet
        .dir
        .write(RULE_FILE, &rule("v1", "{spec: {size: string, colour: string}}", "size"));
    let mut operator = t.run(&[&fleet.flags()[..], &["--install-crds"]].concat());
    for name in ["a", "b"] {
        t.create(
            json!({"apiVersion": "pots.example/v1", "kind": "Pot", "metadata": {"name": name}, "spec": {"size": "s"}}),
        );
    }
    fleet.rests_at("plain-s plain-s");
    // Its owner reference follows the parent's version.
    let marks = || t.get("ConfigMap", "b")["metadata"]["annotations"].clone();
    let unmoved = marks();

    let schema = "{alsoServes: [v1], spec: {volume: 'string | renamedFrom=size', colour: 'string | default=red'}}";
    fleet.dir.write(RULE_FILE, &rule("v2", schema, "volume"));
    fleet.wait_status("{state: paused}");
    operator.restart();
    fleet.rests_at("red-s plain-s");
    assert_eq!(marks(), unmoved);

    t.patch("Pot", "b", "spec: {size: null, volume: l}");
    fleet.wait_editions("red-s plain-l");
    fleet.rollout("undo").success();
    fleet.rests_at("plain-s plain-l");
}

#[test]
fn a_restore_in_the_middle_loses_nothing_whenever_the_records_come_back() {
    for records_come_first in [true, false] {
        let (fleet, mut operator) = start(&["a", "b"], ONE_THEN_ASK, &holding_data());
        let t = &fleet.t;
        fleet.save("good", "");
        fleet.wait_status("{state: paused}");
        fleet.rests_at("good one");
        operator.kill();
        let passwords = || ["a", "b"].map(|name| t.get("Secret", name)["data"].clone());
        let before = passwords();
        let own = [vec![fleet.records()], fleet.stored()].concat();
        let children = ["ConfigMap", "Secret", CLAIM].map(|kind| t.select(kind, "operule.dev/parent"));
        let theirs = [children.concat(), t.list("Widget")].concat();
        t.lose(&[&own[..], &theirs].concat());
        let restore = |saved: &Value| {
            t.lose(std::slice::from_ref(saved));
            t.restore(saved);
        };

        theirs.iter().for_each(restore);
        if records_come_first {
            own.iter().for_each(restore);
        }
        operator.restart();
        if !records_come_first {
            assert_has(
                fleet.wait_status("{state: paused}")["error"].as_str().unwrap(),
                &["was lost"],
            );
            fleet.rests_at("good one");
            operator.kill();
            own.iter().for_each(restore);
            operator.restart();
        }
        fleet.wait_status("{state: paused, error: null}");
        fleet.rests_at("good one");
        fleet.rollout("undo").success();
        fleet.rests_at("one one");
        fleet.wait_all_ready();
        assert_eq!(passwords(), before);
        assert!(t.writes_since(Mark::START).iter().all(|write| write.verb != "delete"));
    }
}

#[test]
fn a_stateful_set_that_takes_its_claims_along_holds_data() {
    let set = |id: &str, retention: &str| {
        format!(
            "  {id}: {{apiVersion: apps/v1, kind: StatefulSet, name: '{{{{ meta.name }}}}-{id}', ready: 'true', inline: 'spec: {{\
             persistentVolumeClaimRetentionPolicy: {{whenDeleted: {retention} }}, selector: {{matchLabels: {{a: b}} }}, \
             template: {{metadata: {{labels: {{a: b}} }}, spec: {{containers: [{{name: c, image: i}}]}} }} }}'}}\n"
        )
    };
    let (fleet, _operator) = start(
        &["a", "b"],
        ONE_THEN_ASK,
        &(set("db", "Delete") + &set("web", "Retain")),
    );
    let t = &fleet.t;
    let before = t.get("StatefulSet", "a-db");
    fleet.save("good", "");
    fleet.wait_status("{state: paused}");
    t.wait_gone("StatefulSet", "a-web");
    fleet.rests_at("good one");
    assert_eq!(t.current(&before)["metadata"]["uid"], before["metadata"]["uid"]);
}
