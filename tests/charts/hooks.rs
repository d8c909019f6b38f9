//! A chart's hooks.

use crate::*;

/// A Job for each of these events, weights and delete policies.
pub fn jobs(hooks: &[(&str, &str, i32, &str)]) -> String {
    let job = |(name, events, weight, policy): &(&str, &str, i32, &str)| {
        let metadata = json!({"name": name, "annotations": {
            "helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string(), "helm.sh/hook-delete-policy": policy,
        }});
        let pod = "{restartPolicy: Never, containers: [{name: main, image: {{ .Values.image }} }]}";
        format!("---\napiVersion: batch/v1\nkind: Job\nmetadata: {metadata}\nspec: {{template: {{spec: {pod} }} }}\n")
    };
    hooks.iter().map(job).collect()
}

const ACCOUNTS: &str = r#"apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleeting
  annotations: {helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-weight: "-9", helm.sh/hook-delete-policy: hook-succeeded}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: standing, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-8"}}
data: {image: {{ .Values.image }} }
"#;

#[test]
fn hooks_run_once_for_each_change_in_helms_order_across_restarts() {
    let hooks = jobs(&[
        ("a-late", "pre-install,pre-upgrade", 10, "before-hook-creation"),
        ("b-early", "pre-install", 2, "hook-succeeded"),
        ("post", "post-install,post-upgrade", 0, "before-hook-creation"),
        ("test-{{ randAlphaNum 5 | lower }}", "test", 0, ""),
        ("bye", "pre-delete,post-rollback", 0, ""),
    ]);
    let (t, _dir, mut operator) = start(RULE, &[("hooks.yaml", &hooks), ("accounts.yaml", ACCOUNTS)]);
    t.create(widget("w", "{}"));
    for (job, deployments) in [("b-early", 0), ("a-late", 0), ("post", 1)] {
        t.wait("Job", job);
        t.settle();
        operator.restart();
        assert_eq!(t.names("Deployment").len(), deployments);
        t.finish_job(job, Ending::Complete);
    }
    wait_ready(&t, "w");
    let installed = t.settle();
    let expected = "+serviceaccounts/fleeting +configmaps/standing +jobs/b-early +jobs/a-late +services/w +deployments/w \
        +jobs/post -jobs/b-early -serviceaccounts/fleeting";
    let mut told = births_and_deaths(&t, Mark::START);
    told[7..].sort();
    assert_eq!(told.join(" "), expected);

    t.delete("Job", "post");
    operator.restart();
    t.assert_silent_since(installed);
    assert_eq!(helm_runs(&operator), 0);

    let earlier = t.get("Job", "a-late");
    t.patch("Widget", "w", "spec: {image: two}");
    t.wait_replaced(&earlier);
    assert_eq!(image_of(&t.get("Deployment", "w")), "one");
    t.finish_job("a-late", Ending::Complete);
    t.finish_job("post", Ending::Complete);
    wait_ready(&t, "w");
    t.settle();
    let expected = "+serviceaccounts/fleeting -jobs/a-late +jobs/a-late +jobs/post -serviceaccounts/fleeting";
    assert_eq!(births_and_deaths(&t, installed).join(" "), expected);
    assert_eq!(image_of(&t.get("Deployment", "w")), "two");
    assert_eq!(t.get("ConfigMap", "standing")["data"]["image"], "one");
    assert_eq!(helm_runs(&operator), 2);
}

#[test]
fn a_failed_hook_stops_the_change_deletes_nothing_and_runs_again_with_the_next() {
    let hooks = jobs(&[("migrate", "pre-upgrade", 0, "hook-succeeded,hook-failed")]);
    let (t, _dir, _operator) = start(RULE, &[("hooks.yaml", &hooks)]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    let mark = t.settle();

    t.patch("Widget", "w", "spec: {image: two, service: false}");
    let failed = t.finish_job("migrate", Ending::Failed);
    wait_problem(&t, "w", "Failed", "Job migrate failed");
    t.settle();
    assert_eq!(births_and_deaths(&t, mark), ["+jobs/migrate"]);
    assert_eq!(image_of(&t.get("Deployment", "w")), "one");

    t.patch("Widget", "w", "spec: {image: three}");
    t.wait_replaced(&failed);
    t.finish_job("migrate", Ending::Complete);
    t.wait_gone("Service", "w");
    t.wait_gone("Job", "migrate");
    assert_eq!(image_of(&t.get("Deployment", "w")), "three");
}

#[test]
fn neither_a_repair_nor_a_lost_record_nor_a_value_that_renders_nothing_runs_a_hook() {
    let hooks = jobs(&[("setup", "pre-install,pre-upgrade,post-upgrade", 0, "hook-succeeded")]);
    let (t, _dir, mut operator) = start(RULE, &[("hooks.yaml", &hooks)]);
    t.create(widget("w", "{}"));
    t.finish_job("setup", Ending::Complete);
    t.wait_gone("Job", "setup");
    let mark = t.settle();

    t.patch("Widget", "w", "spec: {unread: 1}");
    wait_ready(&t, "w");
    operator.kill();
    t.patch("Widget", "w", "metadata: {annotations: null}");
    operator.restart();
    t.wait_until("Widget", "w", |parent| parent["metadata"]["annotations"].is_object());
    let service = t.get("Service", "w");
    t.delete("Service", "w");
    t.wait_replaced(&service);
    t.settle();
    assert_eq!(births_and_deaths(&t, mark), ["+services/w"]);
}
