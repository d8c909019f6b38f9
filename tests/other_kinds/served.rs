//! `served`, as a kind comes, breaks and goes.

use crate::*;

const RULE: &str = r#"
conditions: {Ready: auto}
let: {optional: '{{ served("KIND.example/v1", "Extra") }}'}
children:
  with: {apiVersion: v1, kind: ConfigMap, name: with, when: optional, inline: "{}"}
  without: {apiVersion: v1, kind: ConfigMap, name: without, when: not optional, inline: "{}"}"#;

#[test]
fn a_parent_follows_a_kind_that_comes_and_goes_with_no_right_to_crds() {
    let t = without_rights(&PLANE.test());
    allow(&t, &["", "test.example"]);
    let dir = directory(&RULE.replace("KIND", "extra"));
    let _operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{}"));
    t.wait("ConfigMap", "without");

    PLANE.install_crd(foreign_crd("Extra"));
    t.wait("ConfigMap", "with");
    t.wait_gone("ConfigMap", "without");
    t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace]).success();

    t.delete("CustomResourceDefinition", "extras.extra.example");
    t.wait("ConfigMap", "without");
    t.wait_gone("ConfigMap", "with");
}

#[test]
fn nothing_is_pruned_for_a_kind_that_has_come_since_the_last_look() {
    let t = PLANE.test();
    let when = "spec.forced or served('late.example/v1', 'Late')";
    let dir = directory(&format!(
        "children: {{a: {{apiVersion: v1, kind: ConfigMap, when: \"{when}\", inline: '{{}}'}}}}"
    ));
    let operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{forced: true}"));
    let child = t.wait("ConfigMap", "w");
    PLANE.install_crd(foreign_crd("Late"));
    t.patch("Widget", "w", "spec: {forced: false}");
    operator.wait_log("is_served=true");
    t.settle();
    assert_eq!(uid(&t.get("ConfigMap", "w")), uid(&child));
}

#[test]
fn nothing_is_pruned_while_discovery_fails_even_across_a_restart() {
    let t = PLANE.test();
    let dir = directory(&RULE.replace("KIND", "down"));
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{}"));
    let without = t.wait("ConfigMap", "without");

    // As if it had been made while the API was up.
    operator.kill();
    dir.edit(
        RULE_FILE,
        "name: without, when: not optional",
        "name: without, when: optional",
    );
    dir.edit(
        RULE_FILE,
        "name: with, when: optional",
        "name: with, when: not optional",
    );
    t.create(json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example"},
        "spec": {
            "group": "down.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": t.namespace, "name": "absent"},
        },
    }));
    t.wait_condition("APIService", "v1.down.example", "{type: Available, status: 'False'}");
    operator.restart();
    wait_not_ready(&t, "w", "cannot tell whether down.example/v1 Extra is served");
    assert_eq!(t.get("ConfigMap", "without"), without);
    assert_eq!(t.find("ConfigMap", "with"), None);

    t.delete("APIService", "v1.down.example");
    t.wait_gone("ConfigMap", "without");
    wait_ready(&t, "w");
}

#[test]
fn the_arguments_are_fixed_text_and_the_name_stays_free_elsewhere() {
    for call in [
        "served(spec.api, 'A')",
        "served('a.example/v1')",
        "served('Cert', 'a.example/v1')",
        "served('a.example', 'Cert')",
        "served('a.example/v1/../x', 'Cert')",
    ] {
        let output = directory(&format!("when: {call}")).run(&["check"]);
        assert_eq!(output.code, 1, "{call}");
        assert_has(&output.stdout, &["both as fixed text", "rules/r.yaml:5"]);
    }
    directory("let: {served: 1}\nwhen: served > 0")
        .run(&["check"])
        .success();

    let slip = "children: {a: {apiVersion: a.example/v1, kind: Cert, inline: '{}', when: \"served('a.example/v1', 'Certs')\"}}";
    let output = directory(slip).run(&["check"]).success();
    assert_has(&output.stdout, &["did you mean `a.example/v1 Cert`"]);
}

#[test]
fn check_renders_both_branches_and_render_says_what_it_assumes() {
    let dir = directory(
        r#"
validate: [{test: 'served("a.example/v1", "Cert") or not spec.strict', message: install it}]
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      {% if served("a.example/v1", "Cert") %}
      dtaa: {}
      {% else %}
      immutabel: true
      {% endif %}"#,
    );
    dir.write("examples/r/w.yaml", &widget("w", "{}").to_string());
    dir.write("examples/r/strict.yaml", &widget("strict", "strict: true").to_string());
    assert_has(&dir.run(&["check"]).stdout, &["`dtaa`", "`immutabel`", "2 errors"]);

    let output = dir.run(&["render", "-f", "examples/r/w.yaml"]).success();
    assert_has(&output.stdout, &["immutabel"]);
    assert_has(&output.stderr, &["a.example/v1 Cert is taken not to be served"]);
}
