//! `migrate`, and what `diff` and `explain` show ahead of a change.

use std::{process::Stdio, time::Instant};

use crate::*;

const OLD: &str = "spec: {size: integer, history: integer}";
const NEW: &str = "\
alsoServes: [v1]
spec:
  replicas: integer | default=1 renamedFrom=size
  history: integer | removed=true
  limit: integer | default=5
validations: [{rule: self.replicas <= self.limit, message: over the limit}]";

fn body(values: &str) -> String {
    format!("children:\n  data:\n    apiVersion: v1\n    kind: ConfigMap\n    inline: |\n      data: {{{values}}}")
}

fn stored_versions(t: &Test, kind: &str) -> Value {
    live_crd(t, kind)["status"]["storedVersions"].take()
}

#[test]
fn migrate_changes_no_spec_and_lists_the_parents_that_need_attention() {
    let t = PLANE.test();
    install(&t, &directory("Move", "v1", OLD, ""));
    let specs = [("big", "{size: 9}"), ("clean", "{}"), ("keen", "{history: 1}")];
    let before = specs.map(|(name, spec)| t.apply(parent("Move", "v1", name, spec)));
    let dir = directory("Move", "v2", NEW, "");
    let migrate = |flags: &[&str]| t.operule(&[&["migrate", "r", "--dir", dir.path()], flags].concat());
    assert_has(&migrate(&[]).stderr, &["deploy these rules first"]);

    install(&t, &dir);
    let mark = t.mark();
    let listed = migrate(&["--dry-run"]).success().stdout;
    t.assert_silent_since(mark);
    let remarks = [
        "/big uses an old field: `spec.size` is now `spec.replicas`",
        "/big breaks the schema",
        "over the limit",
        "/keen uses an old field: `spec.history` was removed",
    ];
    assert_has(&listed, &remarks);
    assert!(!listed.contains("clean"), "{listed}");

    assert_has(&migrate(&[]).success().stdout, &["3 Moves now stored as v2"]);
    assert_eq!(stored_versions(&t, "Move"), json!(["v2"]));
    for old in &before {
        assert_match(&t.get("Move", name(old))["spec"], &old["spec"]);
    }
    let mark = t.settle();
    assert_has(&migrate(&[]).success().stdout, &["already stored as v2"]);
    t.assert_silent_since(mark);
}

#[test]
fn diff_and_explain_go_by_the_schema_on_disk() {
    let t = PLANE.test();
    let old = directory("Preview", "v1", OLD, &body("size: \"{{ spec.size }}\""));
    let mut operator = t.run_dir(&old, &["--install-crds"]);
    t.create(parent("Preview", "v1", "a", "{size: 9}"));
    t.wait("ConfigMap", "a");
    t.settle();
    operator.kill();

    let values = "size: \"{{ spec.replicas }}\", limit: \"{{ spec.limit }}\"";
    let new = directory("Preview", "v2", NEW, &body(values));
    let diff = t.operule(&["diff", "--dir", new.path()]);
    let shown = [
        "CustomResourceDefinition previews.preview.example (updated)",
        "+  limit: \"5\"",
        "   size: \"9\"",
        "/a breaks the schema",
    ];
    assert_has(&diff.stdout, &shown);
    let explained = t.operule(&["explain", "preview/a", "--dir", new.path()]);
    assert_has(
        &explained.stderr,
        &["`spec.size` is now `spec.replicas`", "over the limit"],
    );
    assert_eq!(stored_versions(&t, "Preview"), json!(["v1"]));
}

#[test]
fn a_migration_that_is_stopped_trims_nothing_and_can_be_run_again() {
    let (t, dir) = outdated_parents(600);
    let mut first = start_migration(&t, &dir);
    t.eventually("it writes", || !t.writes_since(Mark::START).is_empty());
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(stored_versions(&t, "Many"), json!(["v1", "v2"]));

    let output = t.operule(&["migrate", "r", "--dir", dir.path()]).success();
    assert_has(&output.stderr, &["to go"]);
    assert_has(&output.stdout, &["600 Manies"]);
    assert_eq!(stored_versions(&t, "Many"), json!(["v2"]));
}

#[test]
#[ignore = "takes minutes"]
fn memory_does_not_follow_the_number_of_parents() {
    let [few, many] = [1000, 10_000].map(|count| {
        let (t, dir) = outdated_parents(count);
        let started = Instant::now();
        let mut migration = start_migration(&t, &dir);
        let mut peak = 0;
        while migration.try_wait().unwrap().is_none() {
            peak = peak.max(peak_kib(migration.id()).unwrap_or_default());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        assert_eq!(stored_versions(&t, "Many"), json!(["v2"]));
        println!("{count} parents: {peak} KiB, {:?}", started.elapsed());
        peak
    });
    assert!(many < few + few / 5, "{few} KiB, and then {many} KiB");
}

/// On a plane of their own, stored as v1 under a CRD that has moved on to v2.
fn outdated_parents(count: usize) -> (Test, RulesDir) {
    let schema = "plural: manys\nspec: {size: integer}";
    let t = Plane::start(&[crd_of(&directory("Many", "v1", schema, ""))], &[]).test();
    for index in 0..count {
        t.create(parent("Many", "v1", &format!("p{index}"), "{size: 1}"));
    }
    let dir = directory("Many", "v2", &format!("alsoServes: [v1]\n{schema}"), "");
    install(&t, &dir);
    (t, dir)
}

fn start_migration(t: &Test, dir: &RulesDir) -> std::process::Child {
    let mut command = operule_command();
    command
        .args(["migrate", "r", "--dir", dir.path(), "--kubeconfig"])
        .arg(&t.kubeconfig);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn peak_kib(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()
}
