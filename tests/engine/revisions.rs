//! A rule, its parameters and its CRDs change together or not at all, and a half-saved file changes nothing.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::symlink,
    time::{Duration, Instant},
};

use crate::{support::*, *};

const CRD: &str = "CustomResourceDefinition";
const CRD_FILE: &str = "crds/kinds.json";
const VALUES: &str = "values.yaml";
const WAITS: &str = "the reload waits for the prune delay";
const KEEPS_RUNNING: &str = "the last good version keeps running";
const NO_DELAY: &str = "--prune-delay=0s";
const LISTEN: &str = "--listen=127.0.0.1:0";
const DATABASE: &str = r#"
params: {tier: {default: dev}}
children: {db: {apiVersion: v1, kind: ConfigMap, name: "{{ params.tier }}-db", inline: "{}"}}"#;

/// A rule whose child exists while `spec.FIELD` is true. Each test has a group of its own, since CRDs are shared.
fn switch_rule(name: &str, api_version: &str, field: &str) -> String {
    format!(
        "apiVersion: operule.dev/v1
kind: Rule
metadata: {{name: {name}}}
children:
  data: {{apiVersion: v1, kind: ConfigMap, name: '{{{{ meta.name }}}}-{name}', when: spec.{field}, inline: '{{}}'}}
parent:
  apiVersion: {api_version}
  kind: Switch
"
    )
}

fn with_short_schema(api_version: &str, field: &str) -> String {
    switch_rule("r", api_version, field) + &format!("  schema: {{spec: {{{field}: boolean}}}}\n")
}

fn switch_crd(group: &str, fields: &[&str]) -> Value {
    let fields: Value = fields
        .iter()
        .map(|field| (*field, json!({"type": "boolean"})))
        .collect();
    let mut crd = crd("Switch", true);
    crd["metadata"]["name"] = json!(format!("switches.{group}"));
    crd["spec"]["group"] = json!(group);
    crd["spec"]["names"]["plural"] = json!("switches");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": {"type": "object", "properties": fields}});
    crd
}

/// Creates a parent, and returns the child that the rule `r` gives it.
fn switch_on(t: &Test, group: &str, name: &str) -> Value {
    let api_version = format!("{group}/v1");
    t.create(json!({"apiVersion": api_version, "kind": "Switch", "metadata": {"name": name}, "spec": {"kept": true}}));
    t.wait("ConfigMap", &format!("{name}-r"))
}

/// The lines of the metrics that start with `operule_` and then `series`.
fn metric(operator: &Operator, series: &str) -> String {
    let log = operator.log();
    let address = log.split_once("listening address=").unwrap().1.lines().next().unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(
        stream,
        "GET /metrics HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
        .lines()
        .filter_map(|line| line.strip_prefix("operule_")?.strip_prefix(series))
        .collect()
}

fn wait_errors(t: &Test, operator: &Operator, count: usize) {
    t.eventually(&format!("{count} errors are counted"), || {
        metric(operator, "load_errors ") == count.to_string()
    });
}

fn spawn(t: &Test, dir: &RulesDir, flags: &[&str]) -> Operator {
    t.spawn(&[&["--dir", dir.path(), "--namespace", &t.namespace], flags].concat())
}

fn run_with_values(t: &Test, dir: &RulesDir, values: &str) -> Operator {
    dir.write(VALUES, values);
    t.run_dir(dir, &[NO_DELAY, LISTEN, "--values", dir.file(VALUES).to_str().unwrap()])
}

#[test]
fn a_rule_whose_crd_is_refused_stays_at_its_last_good_version_and_is_tried_again() {
    let t = PLANE.test();
    let dir = RulesDir::new(&[(RULE_FILE, &with_short_schema("refused.example/v1", "kept"))]);
    let flags = ["--install-crds", NO_DELAY, LISTEN];
    let mut operator = t.run_dir(&dir, &flags);
    let child = switch_on(&t, "refused.example", "a");
    let revision = metric(&operator, "rule_info");

    dir.write(RULE_FILE, &with_short_schema("refused.example/v1", "renamed"));
    operator.wait_log("`spec.kept` is dropped");
    t.settle();
    assert_untouched(&t, &child);
    switch_on(&t, "refused.example", "b");
    wait_errors(&t, &operator, 1);
    assert_eq!(metric(&operator, "rule_info"), revision);
    assert_eq!(operator.log().matches("`spec.kept` is dropped").count(), 1);

    dir.write(RULE_FILE, &with_short_schema("refused.example/v2", "kept"));
    operator.wait_log("version v1 is no longer served");
    switch_on(&t, "refused.example", "c");

    operator.terminate();
    let operator = spawn(&t, &dir, &flags);
    operator.wait_log("the last good version keeps running");
    operator.wait_log("rule running");
    wait_errors(&t, &operator, 1);
    assert_eq!(metric(&operator, "rule_info"), revision);
    assert_untouched(&t, &child);

    // Now it is the server that refuses, since objects were stored as v1.
    for name in ["a", "b", "c"] {
        t.delete("Switch.refused.example", name);
    }
    operator.wait_log("storedVersions");
    t.delete(CRD, "switches.refused.example");
    wait_errors(&t, &operator, 0);
    assert_ne!(metric(&operator, "rule_info"), revision);
}

#[test]
fn a_rule_waits_at_its_old_parent_version_until_the_new_one_is_served() {
    let t = PLANE.test();
    let mut crd = switch_crd("served.example", &["kept"]);
    PLANE.install_crd(&crd);
    let dir = RulesDir::new(&[(RULE_FILE, &switch_rule("r", "served.example/v1", "kept"))]);
    let operator = t.run_dir(&dir, &[NO_DELAY]);
    dir.edit(RULE_FILE, "served.example/v1", "served.example/v2");
    operator.wait_log("is not installed");
    let child = switch_on(&t, "served.example", "a");

    let mut second = crd["spec"]["versions"][0].clone();
    second["name"] = json!("v2");
    second["storage"] = json!(false);
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    PLANE.install_crd(&crd);
    operator.wait_log_count("rule running", 2);
    t.settle();
    assert_eq!(uid(&t.get("ConfigMap", "a-r")), uid(&child));
}

#[test]
fn no_crd_is_installed_ahead_of_a_version_that_does_not_run() {
    let t = PLANE.test();
    let crds = |fields: &[&str], other: &Value| format!("{}\n---\n{other}\n", switch_crd("ahead.example", fields));
    let mut other = switch_crd("zz-ahead.example", &[]);
    let dir = RulesDir::new(&[
        (RULE_FILE, &switch_rule("r", "ahead.example/v1", "kept")),
        (
            "rules/s.yaml",
            &(switch_rule("s", "ahead.example/v1", "kept") + "status: {a: 1, b: 2}\n"),
        ),
        ("crds/r.yaml", &crds(&["kept"], &other)),
    ]);
    let operator = t.run_dir(&dir, &["--install-crds", "--prune-delay=1h"]);
    switch_on(&t, "ahead.example", "a");
    let has_field = || {
        t.get(CRD, "switches.ahead.example")["spec"]
            .to_string()
            .contains("added")
    };
    let assert_stays = || {
        t.settle();
        assert!(!has_field(), "{}", operator.log());
    };

    // One of the two rules that share it is broken, and then held back.
    dir.edit("rules/s.yaml", "status:", "statos:");
    operator.wait_log(KEEPS_RUNNING);
    dir.write("crds/r.yaml", &crds(&["kept", "added"], &other));
    assert_stays();
    operator.wait_log("shares the CRD switches.ahead.example with the rule `s`");
    dir.edit("rules/s.yaml", "statos: {a: 1, b: 2}", "status: {a: 1}");
    operator.wait_log(WAITS);
    assert_stays();

    // The server refuses another CRD of the rule.
    other["spec"]["names"]["shortNames"] = json!(["Not A Name"]);
    dir.write("crds/r.yaml", &crds(&["kept", "added"], &other));
    dir.edit("rules/s.yaml", "{a: 1}", "{a: 1, b: 2}");
    operator.wait_log("cannot install the CRD switches.zz-ahead.example");
    assert_stays();

    dir.edit("crds/r.yaml", "Not A Name", "zzsw");
    t.eventually("the CRD has the field", has_field);
}

#[test]
fn no_crd_is_installed_while_the_ledger_cannot_be_written() {
    let t = PLANE.test();
    let dir = RulesDir::new(&[(RULE_FILE, &with_short_schema("ledger.example/v1", "kept"))]);
    let operator = t.run_dir(&dir, &["--install-crds", NO_DELAY]);
    let ledger = t.select("ConfigMap", "operule.dev/ledger").remove(0);
    t.patch("ConfigMap", name(&ledger), "immutable: true");
    let grown = dir
        .read(RULE_FILE)
        .replace("kept: boolean", "kept: boolean, added: string");
    dir.write(
        RULE_FILE,
        &grown.replace(
            "children:",
            "children:\n  key: {apiVersion: v1, kind: Secret, inline: '{}'}",
        ),
    );
    operator.wait_log("cannot keep the ledger");
    let has_field = || {
        t.get(CRD, "switches.ledger.example")["spec"]
            .to_string()
            .contains("added")
    };
    assert!(!has_field());
    switch_on(&t, "ledger.example", "a");

    t.delete("ConfigMap", name(&ledger));
    t.wait("Secret", "a");
    assert!(has_field());
}

#[test]
fn a_rule_never_runs_without_the_schema_of_a_file_that_does_not_load() {
    let t = PLANE.test();
    // A predecessor's CRD, which lacks a field of the directory's.
    PLANE.install_crd(switch_crd("schema.example", &["kept"]));
    let whole = switch_crd("schema.example", &["kept", "added"]);
    let dir = RulesDir::new(&[
        (RULE_FILE, &switch_rule("r", "schema.example/v1", "kept")),
        (CRD_FILE, &whole.to_string()),
    ]);
    let flags = ["--install-crds", NO_DELAY, LISTEN];
    let mut operator = t.run_dir(&dir, &flags);
    switch_on(&t, "schema.example", "a");
    let revision = metric(&operator, "rule_info");

    let mut half = whole.clone();
    half["spec"]["versions"] = json!([]);
    for (text, error) in [
        ("", "holds no CRD"),
        ("{\"kind", "not valid"),
        (&half.to_string(), "is not complete"),
    ] {
        dir.write(CRD_FILE, text);
        operator.wait_log(error);
        t.settle();
        assert_eq!(metric(&operator, "rule_info"), revision, "{error}");
    }
    operator.terminate();
    let operator = spawn(&t, &dir, &flags);
    operator.wait_log("crds/kinds.json does not load, and may hold the schema");
    operator.wait_log("rule running");
    t.assert_silent_since(t.settle());
    assert_eq!(metric(&operator, "rule_info"), revision);
    dir.write(CRD_FILE, &whole.to_string());
    switch_on(&t, "schema.example", "b");
}

#[test]
fn a_bad_values_file_changes_nothing() {
    let t = PLANE.test();
    let dir = directory(DATABASE);
    let operator = run_with_values(&t, &dir, "r: {tier: prod}");
    t.create(widget("w", "{}"));
    t.wait("ConfigMap", "prod-db");
    let mark = t.settle();
    for (text, error) in [
        ("rr: {tier: prod}", "names no rule"),
        ("r: {teir: prod}", "names no parameter"),
        ("r: {tier: pr", "not valid YAML"),
        ("", "holds no values"),
    ] {
        dir.write(VALUES, text);
        operator.wait_log(error);
        t.assert_silent_since(mark);
        wait_errors(&t, &operator, 1);
    }
    dir.remove(VALUES);
    operator.wait_log("No such file");
    t.assert_silent_since(mark);

    dir.write(VALUES, "{}");
    t.wait("ConfigMap", "dev-db");
    wait_errors(&t, &operator, 0);
}

#[test]
fn values_that_a_rule_left_behind_hold_up_only_its_new_name() {
    let t = PLANE.test();
    let dir = directory(DATABASE);
    dir.write("rules/s.yaml", &rule("s", "status: {s: 1}"));
    let operator = run_with_values(&t, &dir, "r: {tier: prod}");
    t.create(widget("w", "{}"));
    let child = t.wait("ConfigMap", "prod-db");

    dir.edit(RULE_FILE, "name: r}", "name: renamed}");
    operator.wait_log("names no rule");
    dir.edit("rules/s.yaml", "s: 1", "s: 2");
    t.wait_match("Widget", "w", "status: {s: 2}");
    t.settle();
    assert_untouched(&t, &child);
    assert!(!operator.log().contains("rule removed"));

    dir.remove(RULE_FILE);
    operator.wait_log("rule removed");
    dir.edit("rules/s.yaml", "s: 2", "s: 3");
    t.wait_match("Widget", "w", "status: {s: 3}");
    assert_untouched(&t, &child);
}

#[test]
fn what_cannot_be_read_is_not_taken_for_removed() {
    let t = PLANE.test();
    let dir = RulesDir::new(&[
        ("team/r.yaml", &rule("r", DATABASE)),
        ("file.yaml", &rule("s", "status: {s: 1}")),
    ]);
    fs::create_dir(dir.file("rules")).unwrap();
    symlink("../team", dir.file("rules/team")).unwrap();
    symlink("../file.yaml", dir.file("rules/s.yaml")).unwrap();
    let operator = t.run_dir(&dir, &[NO_DELAY]);
    for (path, error) in [
        ("team", "cannot read rules/team: No such file"),
        ("file.yaml", "cannot read rules/s.yaml: No such file"),
        ("rules", "there is no rules/ folder"),
    ] {
        fs::rename(dir.file(path), dir.file("away")).unwrap();
        operator.wait_log(error);
        let parent = format!("without-{path}");
        t.create(widget(&parent, "{}"));
        t.wait_match("Widget", &parent, "status: {s: 1}");
        fs::rename(dir.file("away"), dir.file(path)).unwrap();
    }
    t.wait("ConfigMap", "dev-db");
    assert!(!operator.log().contains("rule removed"));
}

#[test]
#[cfg(target_os = "linux")]
fn at_the_limit_of_open_files_no_rule_is_taken_for_removed() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let t = PLANE.test();
    let dir = directory(DATABASE);
    let operator = t.run_dir(&dir, &[NO_DELAY]);
    let pid = Pid::from_raw(operator.id().try_into().unwrap());
    let usual = prlimit(
        pid,
        Resource::Nofile,
        Rlimit {
            current: Some(3),
            ..getrlimit(Resource::Nofile)
        },
    )
    .unwrap();
    dir.write("rules/s.yaml", &rule("s", "status: {s: 1}"));
    t.eventually("it has tried to read the folder", || {
        assert!(!operator.log().contains("rule removed"));
        operator.log().contains(KEEPS_RUNNING)
    });
    operator.wait_log("cannot read rules: Too many open files");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    t.create(widget("w", "{}"));
    t.wait("ConfigMap", "dev-db");
    t.wait_match("Widget", "w", "status: {s: 1}");
    assert!(!operator.log().contains("rule removed"));
}

const WEB: &str = "children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    template: web.yaml.j2
    createOnly: [$.spec.replicas]
  key:
    apiVersion: v1
    kind: Secret
    inline: 'stringData: {user: admin}'
    generate: [{hook: password}]";
const WEB_FILE: &str = "templates/web.yaml.j2";
const WEB_TEMPLATE: &str = "spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:1.25
          env: [{name: MODE, value: fast}]
";

fn start_web(prune_delay: &str) -> (Test, RulesDir, Operator) {
    let t = PLANE.test();
    let dir = directory(&format!("{WEB}\n---\n{}", rule("s", "status: {s: 1}")));
    dir.write(WEB_FILE, WEB_TEMPLATE);
    let operator = t.run_dir(&dir, &["--prune-delay", prune_delay]);
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    t.wait_match("Widget", "w", "status: {s: 1}");
    t.patch("Deployment", "w", "spec: {replicas: 7}");
    (t, dir, operator)
}

#[test]
fn a_half_saved_file_changes_nothing_and_an_addition_acts_at_once() {
    let (t, dir, operator) = start_web("1h");
    let mark = t.settle();
    for (file, cut_before, lost) in [
        (WEB_FILE, "          env", "containers.env"),
        (WEB_FILE, "5\n", "containers.env"),
        (RULE_FILE, "---", "the whole rule"),
        (RULE_FILE, "    generate", "`children.key.generate`"),
        (RULE_FILE, "    createOnly", "`children.key`"),
    ] {
        let whole = dir.read(file);
        dir.write(file, &whole[..whole.find(cut_before).unwrap()]);
        t.assert_silent_since(mark);
        operator.wait_log(lost);
        dir.write(file, &whole);
    }
    t.assert_silent_since(mark);
    assert_eq!(operator.log().matches("rule running").count(), 2);
    assert!(!operator.log().contains("rule removed"));

    dir.edit(RULE_FILE, "user: admin", "user: root, host: db");
    t.wait_match("Secret", "w", "data: {user: cm9vdA==, host: ZGI=}");
}

#[test]
fn a_half_saved_file_that_then_breaks_never_runs() {
    let (t, dir, operator) = start_web("4s");
    let mark = t.settle();
    let whole = dir.read(RULE_FILE);
    dir.write(RULE_FILE, &whole[..whole.find("    generate").unwrap()]);
    operator.wait_log(WAITS);
    dir.write(RULE_FILE, &whole[..whole.find("password").unwrap()]);
    operator.wait_log("not valid YAML");
    std::thread::sleep(Duration::from_secs(4));
    t.assert_silent_since(mark);
    assert!(!operator.log().contains("rule removed"));
}

#[test]
fn a_file_that_is_half_saved_as_the_operator_starts_changes_nothing() {
    let (t, dir, mut operator) = start_web("1h");
    t.settle();
    t.assert_silent();
    operator.terminate();
    let mark = t.settle();
    dir.write(WEB_FILE, &WEB_TEMPLATE[..WEB_TEMPLATE.find("          env").unwrap()]);
    let operator = spawn(&t, &dir, &["--prune-delay=1h"]);
    t.eventually("it has looked at the rule", || {
        operator.log().contains("rule=r") || operator.log().contains("rule=\"r\"")
    });
    t.assert_silent_since(mark);
    operator.wait_log("only just saved");
}

#[test]
fn a_child_that_was_taken_away_is_deleted_after_one_delay() {
    let (t, dir, _operator) = start_web("8s");
    let whole = dir.read(RULE_FILE);
    let saved = Instant::now();
    dir.edit(
        RULE_FILE,
        &whole[whole.find("  key:").unwrap()..whole.find("---").unwrap()],
        "",
    );
    t.wait_gone("Secret", "w");
    assert!((8..16).contains(&saved.elapsed().as_secs()), "{:?}", saved.elapsed());
}
