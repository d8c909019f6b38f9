//! Rules that change while the operator runs, or while it is stopped.

use std::{
    fs,
    os::unix::fs::symlink,
    process::Command,
    time::{Duration, Instant},
};

use crate::{support::*, *};

const TEMPLATED: &str = "children: {a: {apiVersion: v1, kind: ConfigMap, template: a.yaml.j2}}";
const TWO: &str = "children:\n  a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}\n  b: {apiVersion: v1, kind: Secret, inline: '{}'}";
const FINALIZED: &str =
    "children: {a: {apiVersion: v1, kind: ConfigMap, namespace: '{{ meta.namespace }}', inline: '{}'}}";

fn body(value: &str) -> String {
    format!("data: {{k: {value}}}")
}

#[test]
fn every_way_of_saving_is_picked_up() {
    let (t, dir) = (PLANE.test(), directory(TEMPLATED));
    let git = |args: &[&str]| {
        let identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-C",
            dir.path(),
        ];
        Output::of(
            Command::new("git")
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .args(identity)
                .args(args),
        )
        .success();
    };
    dir.write("templates/a.yaml.j2", &body("committed"));
    [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "start"]]
        .into_iter()
        .for_each(git);
    let _operator = t.run_dir(&dir, &[]);
    t.create(widget("w", "{}"));
    let child = t.wait("ConfigMap", "w");
    // Well within the interval at which the directory is read again anyway.
    let is_picked_up = |value: &str| {
        let saved = Instant::now();
        t.wait_match(
            "ConfigMap",
            "w",
            json!({"data": {"k": value}, "metadata": {"uid": uid(&child)}}),
        );
        assert!(saved.elapsed() < Duration::from_secs(8), "{value}");
    };
    fs::write(dir.file("templates/a.yaml.j2"), body("in-place")).unwrap();
    is_picked_up("in-place");
    dir.write("templates/a.yaml.j2", &body("renamed"));
    is_picked_up("renamed");
    fs::remove_dir_all(dir.file("templates")).unwrap();
    git(&["checkout", "."]);
    is_picked_up("committed");
    for version in ["kubelet-1", "kubelet-2"] {
        dir.write(&format!("templates/..{version}/a.yaml.j2"), &body(version));
        for (link, target) in [
            ("..data", format!("..{version}")),
            ("a.yaml.j2", "..data/a.yaml.j2".to_owned()),
        ] {
            if fs::read_link(dir.file("templates").join(link)).ok() != Some(target.clone().into()) {
                symlink(target, dir.file("templates/..data_tmp")).unwrap();
                fs::rename(dir.file("templates/..data_tmp"), dir.file("templates").join(link)).unwrap();
            }
        }
        is_picked_up(version);
    }
}

#[test]
fn a_reload_runs_only_the_rules_affected_and_writes_only_what_changed() {
    let (t, dir, operator) = start(TWO);
    dir.write("rules/s.yaml", &rule("s", "status: {s: 1}"));
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {s: 1}");
    let mark = t.settle();
    dir.edit("rules/s.yaml", "{s: 1}", "{s: '{{ 2 - 1 }}'}");
    operator.wait_log_count("rule running rule=s", 2);
    t.assert_silent_since(mark);
    assert_eq!(operator.log().matches("rule running rule=r").count(), 1);
}

#[test]
fn a_bad_edit_is_reported_once_and_changes_nothing() {
    let (t, dir, mut operator) = start(TWO);
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    let (whole, mark) = (dir.read(RULE_FILE), t.settle());
    for (text, error) in [
        ("", "holds no rule"),
        (&whole[..whole.len() - 9], "not valid YAML"),
        (&whole.replace("inline", "inlin"), "rules/r.yaml:6"),
    ] {
        dir.write(RULE_FILE, text);
        operator.wait_log(error);
    }
    t.assert_silent_since(mark);
    dir.write("rules/s.yaml", &rule("s", "status: {s: 1}"));
    t.create(widget("later", "{}"));
    t.wait("Secret", "later");
    t.wait_match("Widget", "later", "status: {s: 1}");
    assert_eq!(operator.log().matches("holds no rule").count(), 1);
    assert_eq!(operator.log().matches("not valid YAML").count(), 1);
    operator.restart();
    operator.wait_log("did you mean `inline`?");
    t.settle();
    assert_no_delete(&t);
}

#[test]
fn a_file_written_in_two_halves_deletes_nothing() {
    let (t, dir) = (PLANE.test(), directory(TWO));
    let operator = t.run_dir(&dir, &["--prune-delay", "1h"]);
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    let whole = dir.read(RULE_FILE);
    let mark = t.settle();
    fs::write(dir.file(RULE_FILE), &whole[..whole.find("  b:").unwrap()]).unwrap();
    operator.wait_log("it takes away `children.b` of the rule");
    t.assert_silent_since(mark);
    fs::write(dir.file(RULE_FILE), whole).unwrap();
    t.assert_silent_since(mark);
    assert_eq!(operator.log().matches("rule running").count(), 1);
    assert_no_delete(&t);
}

#[test]
fn a_kind_that_left_the_rule_is_pruned_also_after_a_restart_and_then_struck_off() {
    for while_stopped in [false, true] {
        let (t, dir, mut operator) = start(TWO);
        t.create(widget("w", "{}"));
        t.wait("Secret", "w");
        if while_stopped {
            operator.terminate();
        }
        dir.write(RULE_FILE, &rule("r", &TWO[..TWO.find("  b:").unwrap()]));
        if while_stopped {
            operator.restart();
        }
        t.wait_gone("Secret", "w");
        t.eventually("the ledger forgets the kind", || {
            !t.select("ConfigMap", "operule.dev/ledger")[0]["data"]
                .to_string()
                .contains("Secret")
        });
        t.get("ConfigMap", "w");
    }
}

#[test]
fn renaming_an_id_or_the_rule_or_changing_a_version_keeps_the_object() {
    let (t, dir, _operator) = start(
        r#"
children:
  a:
    apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    namespace: "{{ meta.namespace }}"
    inline: "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}""#,
    );
    t.create(widget("w", "{}"));
    let child = t.wait("HorizontalPodAutoscaler", "w");
    for (old, new, shown) in [
        ("  a:", "  b:", r#"id\":\"b"#),
        ("name: r}", "name: s}", r#"rule\":\"s"#),
        ("autoscaling/v1", "autoscaling/v2", r#"v2","fieldsType"#),
    ] {
        dir.edit(RULE_FILE, old, new);
        let now = t.wait_until("HorizontalPodAutoscaler", "w", |now| {
            now["metadata"].to_string().contains(shown)
        });
        assert_eq!(uid(&now), uid(&child));
    }
    t.wait_match("Widget", "w", "metadata: {finalizers: [operule.dev/s]}");
    t.eventually("the old version is struck off", || {
        !t.select("ConfigMap", "operule.dev/ledger")[0]["data"]["s"]
            .to_string()
            .contains("autoscaling/v1")
    });
    assert_no_delete(&t);
}

#[test]
fn a_removed_rule_deletes_nothing_and_still_sees_its_parents_off() {
    let (t, dir, operator) = start(FINALIZED);
    t.create(widget("w", "{}"));
    let child = t.wait("ConfigMap", "w");
    dir.remove(RULE_FILE);
    operator.wait_log("rule removed");
    t.create(widget("later", "{}"));
    t.assert_silent();
    assert_untouched(&t, &child);
    t.delete("Widget", "w");
    t.wait_gone("Widget", "w");
}

#[test]
fn release_frees_the_parents_of_a_rule_that_was_removed_while_stopped() {
    let (t, dir) = (PLANE.test(), RulesDir::new(&[(RULE_FILE, &rule("retired", FINALIZED))]));
    let mut operator = t.run_dir(&dir, &[]);
    t.create(widget("stays", "{}"));
    t.create(widget("goes", "{}"));
    let child = t.wait("ConfigMap", "stays");
    t.wait("ConfigMap", "goes");
    operator.terminate();
    dir.write(RULE_FILE, &rule("other", ""));
    t.delete("Widget", "goes");
    operator.restart();
    operator.wait_log("operule release retired");
    assert!(
        t.operule(&["release", "retired", "--dry-run"])
            .success()
            .stdout
            .contains("2 parents would be")
    );
    t.get("Widget", "goes");
    t.operule(&["release", "retired"]).success();
    t.wait_gone("Widget", "goes");
    assert_match(&t.get("Widget", "stays"), "metadata: {finalizers: null}");
    assert_untouched(&t, &child);
    assert_eq!(t.operule(&["release", "retired"]).code, 1);
}

#[test]
fn a_rule_that_is_renamed_badly_keeps_running_and_a_broken_neighbour_keeps_no_rule_alive() {
    let (t, dir, operator) = start(TWO);
    dir.write("next/renamed.yaml", &rule("renamed", "wen: true"));
    fs::rename(dir.file("rules"), dir.file("former")).unwrap();
    fs::rename(dir.file("next"), dir.file("rules")).unwrap();
    operator.wait_log("the last good version keeps running");
    dir.write("rules/s.yaml", &rule("s", "status: {s: 1}"));
    operator.wait_log("rule running rule=s");
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    dir.remove("rules/s.yaml");
    operator.wait_log("rule removed");
}

#[test]
fn a_replica_whose_only_rule_is_broken_waits_for_the_fix() {
    let (t, dir) = (PLANE.test(), directory("wen: true"));
    let operator = t.spawn(&["--dir", dir.path(), "--namespace", &t.namespace, "--leader-elect"]);
    operator.wait_log("leading");
    dir.write(RULE_FILE, &rule("r", TWO));
    operator.wait_log("rule running");
}
