//! A kind with live parents and a claim goes through every change, however its CRD gets to the cluster.

use crate::*;

const FIRST_SCHEMA: &str = "\
spec:
  image: string | required=true
  size: integer | default=1
  storageClass: string | immutable=true
  history: integer
status:
  step: integer";

/// Each child would be restarted or deleted if a template lost sight of a value.
const FIRST_BODY: &str = r#"
children:
  claim:
    apiVersion: v1
    kind: PersistentVolumeClaim
    when: spec.storageClass is defined
    keep: never
    inline: |
      spec:
        storageClassName: {{ spec.storageClass }}
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        replicas: {{ spec.size }}
        selector: {matchLabels: {tenant: {{ meta.name }} }}
        template:
          metadata: {labels: {tenant: {{ meta.name }} }}
          spec: {containers: [{name: web, image: {{ spec.image }} }]}
status:
  step: 0
"#;

const OLD_SPEC: &str = "{image: web, size: 3, storageClass: fast, history: 7}";

/// The edits of each step, as old and new text.
const STEPS: &[&[(&str, &str)]] = &[
    &[
        ("/v1alpha1", "/v1"),
        ("  schema:\n", "  schema:\n    alsoServes: [v1alpha1]\n"),
    ],
    &[
        (
            "size: integer | default=1",
            "replicas: integer | default=1 renamedFrom=size",
        ),
        ("spec.size", "spec.replicas"),
    ],
    &[
        (
            "storageClass: string | immutable=true",
            "storage: {class: string | immutable=true renamedFrom=storageClass}",
        ),
        ("spec.storageClass", "spec.storage.class"),
    ],
    &[("history: integer", "history: integer | removed=true")],
    &[
        ("      image:", "      maxReplicas: integer | default=10\n      image:"),
        (
            "    status:\n",
            "    validations: [{rule: self.replicas <= self.maxReplicas, message: too many}]\n    status:\n",
        ),
    ],
    &[("    alsoServes: [v1alpha1]\n", "")],
];

#[derive(Clone, Copy, PartialEq)]
enum Crd {
    InstalledByTheOperator,
    AppliedFirst,
    AppliedLast,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Reload,
    Restart,
}

#[test]
fn with_install_crds() {
    live_through(Crd::InstalledByTheOperator, Arrival::Reload);
}

#[test]
fn with_install_crds_and_a_restart_at_each_step() {
    live_through(Crd::InstalledByTheOperator, Arrival::Restart);
}

#[test]
fn with_the_crd_applied_before_the_rule() {
    live_through(Crd::AppliedFirst, Arrival::Reload);
}

#[test]
fn with_the_crd_applied_before_the_rule_and_a_restart_at_each_step() {
    live_through(Crd::AppliedFirst, Arrival::Restart);
}

#[test]
fn with_the_crd_applied_after_the_rule() {
    live_through(Crd::AppliedLast, Arrival::Reload);
}

fn live_through(crd: Crd, arrival: Arrival) {
    let running = directory("Tenant", "v1alpha1", FIRST_SCHEMA, FIRST_BODY);
    let next = RulesDir::new(&[(RULE_FILE, &running.read(RULE_FILE))]);
    let t = Plane::start(&[crd_of(&next)], &["garbagecollector", "pvc-protection"]).test();
    let mut flags = vec!["--prune-delay", "0s"];
    if crd == Crd::InstalledByTheOperator {
        flags.push("--install-crds");
    }
    let mut operator = t.run_dir(&running, &flags);
    t.apply(parent("Tenant", "v1alpha1", "a", OLD_SPEC));
    t.apply(parent("Tenant", "v1alpha1", "plain", "{image: web}"));
    wait_step(&t, "v1alpha1", 0);
    let before = children(&t);
    assert_eq!(before.len(), 3);

    for (step, edits) in (1..).zip(STEPS) {
        let is_last = step == STEPS.len();
        if is_last {
            t.operule(&["migrate", "r", "--dir", running.path()]).success();
        }
        for (old, new) in *edits {
            next.edit(RULE_FILE, old, new);
        }
        next.edit(RULE_FILE, &format!("step: {}", step - 1), &format!("step: {step}"));
        if arrival == Arrival::Restart {
            operator.kill();
        }
        if crd == Crd::AppliedFirst {
            install(&t, &next);
            t.settle();
        }
        running.write(RULE_FILE, &next.read(RULE_FILE));
        if arrival == Arrival::Restart {
            operator.restart();
        }
        if crd == Crd::AppliedLast {
            match step {
                1 => operator.wait_log("this version cannot run"),
                _ => wait_step(&t, "v1", step),
            }
            t.settle();
            install(&t, &next);
        }
        wait_step(&t, "v1", step);
        if !is_last {
            t.apply(parent("Tenant", "v1alpha1", "a", OLD_SPEC));
        }
        t.settle();
        assert_eq!(children(&t), before, "step {step}\n{}", t.logs());
    }
    let deletions = t.writes_since(Mark::START).into_iter().filter(|it| it.verb == "delete");
    assert_eq!(deletions.count(), 0);
    check_the_last_shape(&t);
}

fn check_the_last_shape(t: &Test) {
    let old_version = t.try_create(parent("Tenant", "v1alpha1", "late", OLD_SPEC));
    assert_eq!(old_version.unwrap_err().code, 404);
    let too_many = t.try_create(parent("Tenant", "v1", "late", "{image: web, size: 11}"));
    assert_has(&too_many.unwrap_err().message, &["too many"]);

    // The old names outlive the old version, and the manifest moves to the new ones with no effect.
    let before = children(t);
    let stored = t.apply(parent("Tenant", "v1", "a", OLD_SPEC));
    assert_match(
        &stored["spec"],
        "{size: 3, replicas: null, history: 7, maxReplicas: 10}",
    );
    let stored = t.apply(parent(
        "Tenant",
        "v1",
        "a",
        "{image: web, replicas: 3, storage: {class: fast}}",
    ));
    assert_match(&stored["spec"], "{size: null, storageClass: null, history: null}");
    t.settle();
    assert_eq!(children(t), before);

    let owner = "metadata: {ownerReferences: [{apiVersion: tenant.example/v1}]}";
    t.wait_match("PersistentVolumeClaim", "a", owner);
    t.plane.start_controllers(&["garbagecollector", "pvc-protection"]);
    let path = parent_path(t, "Tenant", "v1", "a");
    t.plane.request("DELETE", &path, None).unwrap();
    t.wait_gone("Deployment", "a");
}

#[track_caller]
fn wait_step(t: &Test, version: &str, step: usize) {
    for name in ["a", "plain"] {
        t.eventually(&format!("{name} is at step {step}"), || {
            let parent = t.plane.request("GET", &parent_path(t, "Tenant", version, name), None);
            parent.is_ok_and(|parent| parent["status"]["step"] == step)
        });
    }
}

fn children(t: &Test) -> Vec<Value> {
    let all = [t.list("PersistentVolumeClaim"), t.list("Deployment")].concat();
    let outline = |child: &Value| json!([uid(child), child["metadata"]["deletionTimestamp"], child["spec"]]);
    all.iter().map(outline).collect()
}
