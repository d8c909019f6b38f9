//! Changes that reach running pods through their ConfigMaps.

use serde_json::json;

use super::fixture::{ACCOUNT_RULE, PAGE, PLANE, install, note, notes, wait_page};

#[test]
fn edited_and_added_files_and_parameters_reach_a_running_pod() {
    let (t, rules) = (PLANE.test(), notes());
    let installed = install(&t, &rules, &[]);
    let pod = installed.start();
    t.create(note("a", "one"));
    wait_page(&t, "a", "one");

    rules.write("templates/note/my dir/loud_é.j2", "{{ spec.text | upper }}");
    rules.edit(PAGE, "spec.text", "render(\"note/my dir/loud_é.j2\")");
    rules.write("rules/more/account.yaml", ACCOUNT_RULE);
    rules.write("values.yaml", "note: {prefix: 010}");
    let updated = install(&t, &rules, &["--values", rules.file("values.yaml").to_str().unwrap()]);
    assert_eq!(updated.deployment["metadata"]["generation"], 1);
    installed.sync();
    wait_page(&t, "a", "010ONE");
    t.wait("ServiceAccount", "a");
    assert_eq!(pod.endpoint.metric("reloads_total{result=\"ok\"}"), 2.0);
    installed.assert_never_forbidden();
}

#[test]
fn a_bad_rule_in_the_config_map_leaves_the_pod_ready_and_the_last_good_version_running() {
    let (t, rules) = (PLANE.test(), notes());
    let installed = install(&t, &rules, &[]);
    let pod = installed.start();
    let edit = |text: &str| {
        installed.home.patch(
            "ConfigMap",
            "operule-rules-0",
            json!({"data": {"0.rules__note.yaml": text}}),
        );
        installed.sync();
    };

    edit("children: [");
    pod.endpoint.wait_metric("load_errors", 1);
    assert_eq!(pod.endpoint.metric("reloads_total{result=\"error\"}"), 1.0);
    assert_eq!(["/readyz", "/healthz"].map(|path| pod.endpoint.get(path).0), [200, 200]);
    pod.process.wait_log("rules/note.yaml:1");
    t.create(note("a", "one"));
    wait_page(&t, "a", "one");

    edit(&rules.read("rules/note.yaml").replace("default: ''", "default: mended-"));
    wait_page(&t, "a", "mended-one");
    pod.endpoint.wait_metric("load_errors", 0);
}

#[test]
fn a_split_directory_changes_only_as_a_whole_and_stale_parts_bring_no_rule_back() {
    let (t, rules) = (PLANE.test(), notes());
    let padding = format!("# {}\n", "x".repeat(1000)).repeat(1100);
    rules.write("rules/z.yaml", &(padding + ACCOUNT_RULE));
    let installed = install(&t, &rules, &[]);
    let pod = installed.start();
    t.create(note("a", "one"));
    wait_page(&t, "a", "one");
    t.wait("ServiceAccount", "a");

    let old = installed.home.get("ConfigMap", "operule-rules-1");
    install(&t, &rules, &["--set=note.prefix=new-"]);
    let new = installed.home.get("ConfigMap", "operule-rules-1");
    installed.home.apply_as(
        "kubectl",
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operule-rules-1"}, "data": old["data"],
        }),
    );
    installed.sync();
    pod.process.wait_log("not all of one revision");
    t.create(note("b", "two"));
    wait_page(&t, "b", "two");
    t.wait("ServiceAccount", "b");
    installed.home.apply_as(
        "kubectl",
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operule-rules-1"}, "data": new["data"],
        }),
    );
    installed.sync();
    wait_page(&t, "b", "new-two");
    assert!(!pod.process.log().contains("rule removed"));

    rules.remove("rules/z.yaml");
    install(&t, &rules, &[]);
    installed.sync();
    assert!(installed.volume.join("1.rules__z.yaml").exists());
    wait_page(&t, "b", "two");
    assert_eq!(
        ["rule_info", "load_errors"].map(|series| pod.endpoint.metric(series)),
        [1.0, 0.0]
    );
}

#[test]
fn the_next_apply_replaces_an_emergency_edit() {
    let (t, rules) = (PLANE.test(), notes());
    let installed = install(&t, &rules, &[]);
    let applied = installed.home.get("ConfigMap", "operule-rules-0");
    let edit = json!({"data": {"0.rules__note.yaml": "edited"}});
    installed.home.patch("ConfigMap", "operule-rules-0", edit);
    install(&t, &rules, &[]);
    assert_eq!(
        installed.home.get("ConfigMap", "operule-rules-0")["data"],
        applied["data"]
    );
}
