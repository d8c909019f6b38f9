//! What could go on for ever comes to an end: deletions, fights between installations, loops and recursion.

use crate::{support::*, *};

#[test]
fn owner_references_follow_the_parents_version() {
    let mut versioned = crd("Versioned", true);
    let mut alpha = versioned["spec"]["versions"][0].clone();
    (alpha["name"], alpha["storage"]) = ("v1alpha1".into(), false.into());
    versioned["spec"]["versions"].as_array_mut().unwrap().push(alpha);
    PLANE.install_crd(&versioned);
    let body = r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, update: never, inline: "{}"}
  b: {apiVersion: v1, kind: Secret, when: not spec.lean, keep: unwanted, inline: "{}"}"#;
    let text = rule("r", body).replace("v1, kind: Widget", "v1alpha1, kind: Versioned");
    let (t, dir) = (PLANE.test(), RulesDir::new(&[(RULE_FILE, &text)]));
    let _operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create("{apiVersion: test.example/v1, kind: Versioned, metadata: {name: v}, spec: {a: 1}}");
    t.wait_match(
        "Secret",
        "v",
        "metadata: {ownerReferences: [{apiVersion: test.example/v1alpha1}]}",
    );
    t.patch("Versioned", "v", "spec: {lean: true}");
    dir.edit(RULE_FILE, "v1alpha1", "v1");
    for kind in ["ConfigMap", "Secret"] {
        t.wait_match(
            kind,
            "v",
            "metadata: {ownerReferences: [{apiVersion: test.example/v1}]}",
        );
    }
    t.settle();
    t.assert_silent();
}

#[test]
fn two_installations_do_not_fight_over_a_name() {
    // With one name they share a ledger, and each takes the other's rule for one that it has lost.
    for second_name in ["second", "operule"] {
        let body =
            |by: &str| format!("children: {{a: {{apiVersion: v1, kind: ConfigMap, inline: 'data: {{by: {by}}}'}}}}");
        let (t, _dir, _first) = start(&body("r"));
        let parent = t.create(widget("w", "{}"));
        let held = t.wait("ConfigMap", "w");
        let other = RulesDir::new(&[("rules/s.yaml", &rule("s", &body("s")))]);
        let _second = t.run_dir(&other, &["--name", second_name]);
        t.wait_event(&parent, "belongs to the rule");
        t.settle();
        t.assert_silent();
        if second_name == "second" {
            assert_untouched(&t, &held);
        }
    }
}

#[test]
fn a_parent_that_has_adopted_its_own_namespace_can_be_deleted() {
    for deleted in ["Widget", "Namespace"] {
        let body = "children: {home: {apiVersion: v1, kind: Namespace, name: '{{ meta.namespace }}', adopt: true, inline: '{}'}}";
        let (t, _dir, _operator) = start(body);
        let parent = t.create(widget(&t.namespace, "{}"));
        t.wait_match(
            "Namespace",
            &t.namespace,
            json!({"metadata": {"labels": {"operule.dev/parent": uid(&parent)}}}),
        );
        t.delete(deleted, &t.namespace);
        t.wait_gone("Widget", &t.namespace);
        t.wait_gone("Namespace", &t.namespace);
    }
}

#[test]
fn a_rule_that_was_renamed_while_stopped_sees_paused_parents_and_kept_children_off() {
    let (t, dir, mut operator) = start(
        r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, namespace: "{{ spec.far }}", when: not spec.lean, keep: unwanted, inline: "{}"}"#,
    );
    let far = t.in_namespace(&PLANE.test().namespace);
    let changes = [
        ("paused", "metadata: {annotations: {operule.dev/paused: 'true'}}"),
        ("lean", "spec: {lean: true}"),
    ];
    for (name, change) in changes {
        t.create(widget(name, json!({"far": far.namespace})));
        far.wait("ConfigMap", name);
        t.patch("Widget", name, change);
    }
    operator.terminate();
    dir.edit(RULE_FILE, "name: r}", "name: s}");
    operator.restart();
    t.wait_match("Widget", "lean", "metadata: {finalizers: [operule.dev/s]}");
    for (name, _) in changes {
        t.delete("Widget", name);
        t.wait_gone("Widget", name);
        assert!(far.find("ConfigMap", name).is_none());
    }
}

#[test]
fn a_rule_that_makes_its_own_parents_stops_at_a_depth_of_ten() {
    let (t, _dir, operator) = start(
        "children: {a: {apiVersion: test.example/v1, kind: Widget, name: '{{ meta.name }}x', inline: 'spec: {{ spec }}'}}",
    );
    t.create(widget("w", "v: 1"));
    operator.wait_log("may nest 10 deep");
    t.patch("Widget", "w", "spec: {v: 2}");
    t.wait_match("Widget", "wxxxxxxxxxx", "spec: {v: 2}");
    t.settle();
    assert_eq!(t.names("Widget").len(), 11);
}

#[test]
fn a_loop_on_a_parent_is_slowed_and_reported() {
    for body in [
        "status: {count: '{{ status.count | default(0) + 1 }}'}",
        "patches: {p: {target: parent, merge: {spec: {count: '{{ spec.count | default(0) + 1 }}'}}}}",
    ] {
        let (t, dir, _operator) = start(body);
        // A second rule that answers the first keeps the queue from slowing either.
        dir.write(
            "rules/s.yaml",
            &rule("s", "status: {echo: '{{ status.count or spec.count or 0 }}'}"),
        );
        let parent = t.create(widget("w", "a: 1"));
        t.wait_event(&parent, "each write to the parent calls for another");
        t.settle();
    }
}
