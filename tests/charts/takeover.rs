//! Taking over what a real `helm install` has made.

use crate::*;

const ADOPT: &str = r#"
childDefaults:
  adopt: live.metadata.annotations["meta.helm.sh/release-name"] | default("") == meta.name"#;

#[test]
fn a_live_release_is_taken_over_with_no_restart_and_no_hook_and_its_record_retired() {
    let t = PLANE.test();
    let hooks = hooks::jobs(&[("migrate", "pre-install,pre-upgrade", 0, "before-hook-creation")]);
    let dir = chart_directory(RULE, &[("hooks.yaml", &hooks)]);
    let chart = dir.file("charts/app");
    std::thread::scope(|scope| {
        scope.spawn(|| t.finish_job("migrate", Ending::Complete));
        t.helm(&["install", "w", chart.to_str().unwrap(), "--set", "image=theirs"]);
    });
    let before = [t.get("Deployment", "w"), t.get("Service", "w"), t.get("Job", "migrate")];

    let operator = run(&t, &dir);
    t.create(widget("w", "{image: theirs}"));
    wait_problem(&t, "w", "Conflict", "`adopt`");
    let adopting = chart_directory(&format!("{RULE}{ADOPT}"), &[("hooks.yaml", &hooks)]);
    let diff = t.operule(&["diff", "--dir", adopting.path(), "--namespace", &t.namespace]);
    assert_has(
        &diff.stdout,
        &["1 Deployment would be adopted", "`helm uninstall w` would delete"],
    );

    dir.write(RULE_FILE, &adopting.read(RULE_FILE));
    let parent = wait_ready(&t, "w");
    t.wait_event(&parent, "`helm uninstall w` would delete");
    operator.wait_log("owner=helm,name=w");
    for record in t.select("Secret", "owner=helm,name=w") {
        t.delete("Secret", support::name(&record));
    }
    assert_eq!(t.helm(&["list", "--short"]).stdout, "");
    t.settle();
    assert_eq!(births_and_deaths(&t, Mark::START), [""; 0]);
    for object in &before {
        let now = t.current(object);
        assert_eq!(uid(&now), uid(object));
        assert_eq!(now["spec"], object["spec"]);
    }

    // Helm's fields are ours to drop now, and its hook's Job ours to replace.
    t.json_patch("Widget", "w", "[{op: add, path: /spec/limits, value: {cpu: null}}]");
    t.wait_replaced(&before[2]);
    t.finish_job("migrate", Ending::Complete);
    t.wait_until("Deployment", "w", |deployment| {
        deployment["spec"]["template"]["spec"]["containers"][0]["resources"] == json!({"limits": {"memory": "1Gi"}})
    });
}

#[test]
fn a_takeover_with_other_values_is_an_upgrade() {
    let t = PLANE.test();
    let hooks = hooks::jobs(&[("first", "pre-install", 0, ""), ("migrate", "pre-upgrade", 0, "")]);
    let dir = chart_directory(&format!("{RULE}{ADOPT}"), &[("hooks.yaml", &hooks)]);
    t.helm(&["install", "w", dir.file("charts/app").to_str().unwrap(), "--no-hooks"]);
    let _operator = run(&t, &dir);
    t.create(widget("w", "{image: two}"));
    t.finish_job("migrate", Ending::Complete);
    wait_ready(&t, "w");
    t.settle();
    assert_eq!(births_and_deaths(&t, Mark::START), ["+jobs/migrate"]);
    assert_eq!(image_of(&t.get("Deployment", "w")), "two");
}

#[test]
fn a_release_goes_back_to_helm_and_is_then_no_orphan_to_delete() {
    let (t, dir, _operator) = start(RULE, &[]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    t.delete_with("Widget", "w", support::Propagation::Orphan);
    t.wait_gone("Widget", "w");
    let before = t.get("Deployment", "w");
    let chart = dir.file("charts/app");
    t.helm(&[
        "install",
        "w",
        chart.to_str().unwrap(),
        "--take-ownership",
        "--force-conflicts",
    ]);
    assert_eq!(t.get("Deployment", "w")["spec"], before["spec"]);

    let output = t.operule(&["orphans", "--delete", "--dir", dir.path(), "--namespace", &t.namespace]);
    assert_has(
        &(output.stdout + &output.stderr),
        &["a Helm release, which may be in use"],
    );
    t.helm(&[
        "upgrade",
        "w",
        chart.to_str().unwrap(),
        "--set",
        "image=two",
        "--force-conflicts",
    ]);
    assert_eq!(uid(&t.get("Deployment", "w")), uid(&before));
}

#[test]
fn a_release_whose_objects_are_all_kept_is_not_taken_for_a_new_one() {
    let t = PLANE.test();
    let hooks = hooks::jobs(&[("first", "pre-install", 0, "")]);
    let dir = chart_directory(&format!("{RULE}\n    keep: always{ADOPT}"), &[("hooks.yaml", &hooks)]);
    t.helm(&["install", "w", dir.file("charts/app").to_str().unwrap(), "--no-hooks"]);
    t.delete("Service", "w");
    let _operator = run(&t, &dir);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    t.settle();
    assert_eq!(births_and_deaths(&t, Mark::START), ["+services/w"]);
}
