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
