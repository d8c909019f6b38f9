//! An object whose child has left the rule stays while something may still take its place.

use crate::{support::*, *};

const CLAIM: &str = "apiVersion: v1, kind: PersistentVolumeClaim, \
                     inline: 'spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}'";

#[test]
fn a_claim_stays_while_its_successor_is_held() {
    let (t, dir, operator) = start(&format!("children: {{old: {{{CLAIM}}}}}"));
    t.create(widget("w", "{go: false}"));
    t.wait("PersistentVolumeClaim", "w");
    dir.edit(RULE_FILE, "old: {", "new: {name: next, createWhen: spec.go, ");
    operator.wait_log("not every object of the child `new` is written");
    assert_no_delete(&t);

    t.patch("Widget", "w", "spec: {go: true}");
    t.wait_until("PersistentVolumeClaim", "w", |claim| {
        claim["metadata"]["deletionTimestamp"].is_string()
    });
}

#[test]
fn a_child_moves_to_another_rule_with_its_data() {
    let children = format!("children: {{data: {{{CLAIM}, adopt: 'true'}}}}");
    let (t, dir, mut operator) = start(&children);
    t.create(widget("w", "{}"));
    let claim = t.wait("PersistentVolumeClaim", "w");
    operator.kill();
    dir.write("rules/heir.yaml", &rule("heir", &children));
    dir.write(RULE_FILE, &rule("r", ""));
    operator.restart();
    operator.wait_log("the rule heir may want it");

    t.patch(
        "PersistentVolumeClaim",
        "w",
        "metadata: {annotations: {operule.dev/seal: null}}",
    );
    let moved = t.wait_until("PersistentVolumeClaim", "w", |claim| {
        let seal = claim["metadata"]["annotations"]["operule.dev/seal"].as_str();
        seal.is_some_and(|seal| seal.contains("heir"))
    });
    assert_eq!(uid(&moved), uid(&claim));
    t.settle();
    assert_no_delete(&t);
}

/// A pass first judges the cached object and then starts to watch its name. The change falls in between for some.
#[test]
fn a_name_that_comes_free_while_it_is_judged_is_taken() {
    let child = "apiVersion: v1, kind: ConfigMap, inline: 'data: {}', keep: always, adopt: 'true'";
    let children = format!("children: {{data: {{{child}}}}}");
    let (t, dir, mut operator) = start(&children);
    let names: Vec<_> = (0..32).map(|number| format!("w{number}")).collect();
    for name in &names {
        t.create(widget(name, "{}"));
        t.wait("ConfigMap", name);
    }
    operator.kill();
    dir.write("rules/heir.yaml", &rule("heir", &children));
    dir.write(RULE_FILE, &rule("r", ""));
    let _operator = t.run_dir(&dir, &["--prune-delay=0s"]);
    std::thread::scope(|scope| {
        for name in &names {
            scope.spawn(|| t.patch("ConfigMap", name, "metadata: {annotations: {operule.dev/seal: null}}"));
        }
    });

    for name in &names {
        t.wait_until("ConfigMap", name, |moved| {
            let seal = moved["metadata"]["annotations"]["operule.dev/seal"].as_str();
            seal.is_some_and(|seal| seal.contains("heir"))
        });
    }
}
