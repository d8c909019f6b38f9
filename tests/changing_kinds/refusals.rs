//! What `--install-crds` drops, and what it refuses.

use crate::*;

const FLAGS: &[&str] = &["--install-crds", "--prune-delay", "0s"];
const BODY: &str = "children: {data: {apiVersion: v1, kind: ConfigMap, inline: 'data: {by: first}'}}";

#[test]
fn a_field_may_go_once_no_object_sets_it() {
    let t = PLANE.test();
    let dir = directory("Field", "v1", "spec:\n  a: string\n  b: string", BODY);
    let operator = t.run_dir(&dir, FLAGS);
    t.create(parent("Field", "v1", "user", "{b: x}"));
    t.create(parent("Field", "v1", "other", "{a: x}"));

    let without_b = rule("Field", "v1", "spec:\n  a: string", &BODY.replace("first", "second"));
    dir.write(RULE_FILE, &without_b);
    operator.wait_log("this version cannot run");
    let in_the_way = format!("would lose data of Field {}/user", t.namespace);
    assert_has(&operator.log(), &["`spec.b` is dropped", &in_the_way, "removed=true"]);
    t.create(parent("Field", "v1", "late", "{}"));
    t.wait_match("ConfigMap", "late", "data: {by: first}");
    assert_eq!(t.get("Field", "user")["spec"]["b"], "x");

    t.patch("Field", "user", "spec: {b: null}");
    t.wait_match("ConfigMap", "late", "data: {by: second}");
    assert!(!live_crd(&t, "Field")["spec"].to_string().contains("\"b\""));
}

#[test]
fn a_version_may_go_once_it_is_migrated() {
    let t = PLANE.test();
    let dir = directory("Edition", "v1", "spec: {a: string}", BODY);
    let operator = t.run_dir(&dir, FLAGS);
    t.create(parent("Edition", "v1", "a", "{}"));

    let second = BODY.replace("first", "second");
    dir.write(RULE_FILE, &rule("Edition", "v2", "spec: {a: string}", &second));
    operator.wait_log("this version cannot run");
    assert_has(&operator.log(), &["alsoServes: [v1]", &format!("{}/a", t.namespace)]);
    dir.edit(RULE_FILE, "  schema:\n", "  schema:\n    alsoServes: [v1]\n");
    t.wait_match("ConfigMap", "a", "data: {by: second}");

    dir.edit(RULE_FILE, "    alsoServes: [v1]\n", "");
    operator.wait_log_count("this version cannot run", 2);
    t.operule(&["migrate", "r", "--dir", dir.path()]).success();
    t.eventually("the old version is gone", || {
        live_crd(&t, "Edition")["spec"]["versions"].as_array().unwrap().len() == 1
    });
}

#[test]
fn a_costly_rule_is_named_with_its_line_and_the_markers_that_bound_it() {
    let t = PLANE.test();
    let schema = "spec: {hosts: '[]string'}\nvalidations:\n  - rule: has(self.hosts)\n  \
                  - rule: self.hosts.all(host, host.matches('^[a-z]+$'))";
    let dir = directory("Cost", "v1", schema, "");
    let operator = t.spawn(&[FLAGS, &["--dir", dir.path()]].concat());
    operator.wait_log("estimated cost is too high");
    let markers = "maxItems on `spec.hosts`, maxLength on `spec.hosts[*]`";
    assert_has(&operator.log(), &["rules/r.yaml:11", markers]);
}

const RENAMED: &str = "spec:\n  volume: string | default=main renamedFrom=vol";

/// The change is refused while a parent has `spec`, and goes through once that has taken `mending`.
fn is_refused_until_mended(kind: &str, next_schema: &str, spec: &str, mending: &str) {
    let t = PLANE.test();
    let dir = directory(kind, "v1", RENAMED, BODY);
    let next = directory(kind, "v1", next_schema, &BODY.replace("first", "second"));
    let against = next.run(&["check", "--against", dir.path()]);
    assert_eq!(against.code, 1);
    assert_has(&against.stdout, &["`spec.volume` was read from"]);

    let operator = t.run_dir(&dir, FLAGS);
    t.create(parent(kind, "v1", "a", spec));
    dir.write(RULE_FILE, &next.read(RULE_FILE));
    operator.wait_log(&format!("would lose data of {kind} {}/a", t.namespace));
    t.wait_match("ConfigMap", "a", "data: {by: first}");
    t.patch(kind, "a", mending);
    t.wait_match("ConfigMap", "a", "data: {by: second}");
}

#[test]
fn an_old_name_cannot_be_cut_off_from_its_successor() {
    let schema = "spec:\n  volume: string | default=main\n  vol: string | removed=true";
    is_refused_until_mended("Cut", schema, "{vol: x}", "spec: {volume: x}");
}

#[test]
fn a_rename_cannot_be_reversed_over_a_stale_value() {
    let schema = "spec:\n  vol: string | default=main renamedFrom=volume";
    is_refused_until_mended("Reversal", schema, "{vol: stale, volume: x}", "spec: {vol: null}");
}

#[test]
fn a_default_that_no_object_stores_cannot_change_under_them() {
    is_refused_until_mended(
        "Fallback",
        &RENAMED.replace("main", "other"),
        "{}",
        "spec: {volume: main}",
    );
}

#[test]
fn the_history_on_a_crd_keeps_its_form() {
    let crd = crd_of(&directory(
        "Thing",
        "v1",
        &format!("{RENAMED}\n  gone: string | removed=true"),
        "",
    ));
    let pinned = read_yaml("tests/fixtures/pinned/history.yaml").remove(0);
    assert_eq!(
        crd["metadata"]["annotations"]["operule.dev/history"],
        pinned["operule.dev/history"]
    );
}

#[test]
fn a_field_that_was_set_through_an_older_version_is_missed_when_kubectl_drops_it() {
    let t = PLANE.test();
    let body = "children: {data: {apiVersion: v1, kind: ConfigMap, name: '{{ spec.volume }}', inline: '{}'}}";
    let dir = directory("Hidden", "v2", &format!("alsoServes: [v1]\n{RENAMED}"), body);
    install(&t, &dir);
    let operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.apply(parent("Hidden", "v1", "a", "{vol: x}"));
    let data = t.wait("ConfigMap", "x");
    t.settle();

    dir.write(
        "next/rules/r.yaml",
        &dir.read(RULE_FILE).replace(" renamedFrom=vol", ""),
    );
    t.plane
        .install_crd(&dir.run(&["crds", "--dir", "next", "-o", "json"]).json()["items"][0]);
    operator.wait_log("the parent sets `spec.vol`");
    t.settle();
    assert_eq!(uid(&t.get("ConfigMap", "x")), uid(&data));
}
