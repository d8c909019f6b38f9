//! `once`.

use crate::{
    support::{Mark, assert_has, helm::Ending, uid},
    *,
};

const RULE: &str = r#"
conditions: {Ready: auto}
children:
  migrate:
    apiVersion: batch/v1
    kind: Job
    once: "{{ spec.version }}"
    inline: |
      spec:
        ttlSecondsAfterFinished: 0
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: {{ spec.image | default("one") }} }]
  after: {apiVersion: v1, kind: ConfigMap, after: [migrate], inline: "data: {version: v{{ spec.version }} }"}"#;

fn jobs_made(t: &Test) -> usize {
    let writes = t.writes_since(Mark::START).into_iter();
    let is_create = |write: &support::Request| write.code == 201 && !write.uri.contains("dryRun");
    writes
        .filter(|write| write.resource == "jobs" && is_create(write))
        .count()
}

/// As its TTL does, with no moment in between for a pass.
fn finish_and_remove(t: &Test, ending: Ending) {
    t.finish_job("w", ending);
    t.delete("Job", "w");
}

#[track_caller]
fn wait_recorded(t: &Test) {
    t.wait_until("Widget", "w", |parent| {
        parent["metadata"]["annotations"].to_string().contains("started")
    });
}

#[test]
fn a_job_that_has_finished_and_is_gone_is_not_made_again_until_its_key_changes() {
    let (t, dir, mut operator) = start(RULE);
    t.create(widget("w", "{version: 1}"));
    wait_recorded(&t);
    finish_and_remove(&t, Ending::Complete);
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");
    t.patch("Widget", "w", "spec: {image: two}");
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
    dir.edit(RULE_FILE, "migrate", "renamed");
    t.wait_until("Widget", "w", |parent| {
        parent["metadata"]["annotations"]["r.record.operule.dev/renamed"].is_string()
    });
    assert_eq!(jobs_made(&t), 1);

    t.patch("Widget", "w", "spec: {version: 2}");
    let second = t.wait("Job", "w");
    assert_eq!(second["spec"]["template"]["spec"]["containers"][0]["image"], "two");
    assert_eq!(t.get("ConfigMap", "w")["data"]["version"], "v1");
    t.finish_job("w", Ending::Complete);
    t.wait_match("ConfigMap", "w", "data: {version: v2}");

    t.patch("Widget", "w", "spec: {version: 1}");
    t.wait_match("ConfigMap", "w", "data: {version: v1}");
    t.patch("Widget", "w", "spec: {version: 3}");
    t.wait_replaced(&second);
    t.settle();
    assert_eq!(jobs_made(&t), 3);
}

#[test]
fn a_failure_stays_one_and_a_job_that_is_removed_early_comes_back() {
    let (t, _dir, mut operator) = start(RULE);
    t.create(widget("w", "{version: 1}"));
    wait_recorded(&t);
    let first = t.get("Job", "w");
    t.delete("Job", "w");
    t.wait_replaced(&first);

    t.settle();
    finish_and_remove(&t, Ending::Failed);
    let is_reported = |parent: &Value| parent["status"].to_string().contains("failed and was removed");
    t.wait_until("Widget", "w", is_reported);
    operator.restart();
    t.settle();
    assert!(is_reported(&t.get("Widget", "w")));
    assert_eq!(jobs_made(&t), 2);
    assert_eq!(t.find("ConfigMap", "w"), None);
}

#[test]
fn a_job_that_went_while_no_operator_ran_is_reported_and_not_repeated() {
    let (t, _dir, mut operator) = start(RULE);
    t.create(widget("w", "{version: 1}"));
    wait_recorded(&t);
    operator.kill();
    finish_and_remove(&t, Ending::Complete);
    t.wait_gone("Job", "w");
    operator.restart();
    let parent = t.wait_until("Widget", "w", |it| {
        it["status"].to_string().contains("before its end was seen")
    });
    assert_has(&parent["status"].to_string(), &["change the value of `once`"]);
    t.settle();
    assert_eq!(jobs_made(&t), 1);
}

#[test]
fn a_restored_parent_keeps_its_runs_and_a_copy_under_another_name_has_none() {
    let (t, _dir, mut operator) = start(RULE);
    t.create(widget("w", "{version: 1}"));
    wait_recorded(&t);
    finish_and_remove(&t, Ending::Complete);
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");
    operator.kill();
    let mut saved = t.get("Widget", "w");
    t.lose(&[saved.clone(), t.get("ConfigMap", "w")]);
    t.restore(&saved);
    saved["metadata"]["name"] = "copy".into();
    t.restore(&saved);
    operator.restart();
    t.wait("ConfigMap", "w");
    t.wait("Job", "copy");
    t.settle();
    assert_eq!(t.names("Job"), ["copy"]);
}

#[test]
fn a_job_from_before_the_rule_had_once_counts_as_the_present_run() {
    let (t, dir, _operator) = start(&RULE.replace("once: \"{{ spec.version }}\"", "update: never"));
    t.create(widget("w", "{version: 1}"));
    let job = t.finish_job("w", Ending::Complete);
    dir.write(RULE_FILE, &rule("r", RULE));
    let marked = t.wait_until("Job", "w", |job| {
        job["metadata"]["annotations"]["operule.dev/once"].is_string()
    });
    assert_eq!(uid(&marked), uid(&job));
    t.patch("Widget", "w", "spec: {version: 2}");
    t.wait_replaced(&job);
}

#[test]
fn a_run_that_ends_after_its_value_has_gone_counts_and_a_replaced_parent_gets_its_record_back() {
    let (t, _dir, _operator) = start(RULE);
    t.create(widget("w", "{version: 1}"));
    wait_recorded(&t);
    finish_and_remove(&t, Ending::Complete);
    t.wait("ConfigMap", "w");
    t.patch("Widget", "w", "spec: {version: 2}");
    wait_recorded(&t);
    t.patch("Widget", "w", "spec: {version: 1}");
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True', observedGeneration: 3}");
    finish_and_remove(&t, Ending::Complete);
    t.settle();

    t.patch("Widget", "w", "{metadata: {annotations: null}, spec: {version: 2}}");
    t.wait_match("ConfigMap", "w", "data: {version: v2}");
    t.wait_until("Widget", "w", |parent| parent["metadata"]["annotations"].is_object());
    t.settle();
    assert_eq!(jobs_made(&t), 2);
}
