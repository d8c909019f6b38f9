//! `each` on an input and on an entry of `validate`.

use crate::{support::assert_has, *};

#[test]
fn a_named_input_gives_the_objects_that_exist_in_the_order_of_its_items() {
    let (t, dir, mut operator) = start(
        r#"
inputs:
  sources: {each: spec.names, when: item != "skipped", apiVersion: v1, kind: ConfigMap, name: "{{ item }}"}
  unread: {each: spec.names, when: spec.isOn, apiVersion: v1, kind: ConfigMap, name: "{{ item }}"}
patches: {greet: {target: inputs.sources, merge: {data: {hello: "{{ meta.name }}"}}}}
status:
  found: "{{ inputs.sources | map(attribute='metadata.name') | join(',') }}"
  isRead: "{{ inputs.unread is defined }}""#,
    );
    for name in ["a", "c", "skipped"] {
        t.create(config_map(name));
    }
    t.create(widget("w", "names: [c, b, skipped, a, c]"));
    t.wait_match("Widget", "w", "status: {found: 'c,a,c', isRead: false}");
    t.create(config_map("b"));
    t.wait_match("Widget", "w", "status: {found: 'c,b,a,c'}");
    t.wait_match("ConfigMap", "b", "data: {hello: w}");
    t.delete("ConfigMap", "c");
    t.wait_match("Widget", "w", "status: {found: 'b,a'}");

    dir.edit(RULE_FILE, r#"when: item != "skipped", "#, "");
    t.wait_match("Widget", "w", "status: {found: 'b,skipped,a'}");
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
    t.patch("Widget", "w", "spec: {names: null}");
    t.wait_match("Widget", "w", "status: {found: ''}");
}

#[test]
fn a_list_input_gives_one_list_for_each_item() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {teams: {each: spec.teams, apiVersion: v1, kind: ConfigMap, selector: {team: "{{ item }}"}}}
status: {sizes: "{{ inputs.teams | map('length') | list }}"}"#,
    );
    t.create(widget("w", "teams: [red, blue]"));
    t.wait_match("Widget", "w", "status: {sizes: [0, 0]}");
    for name in ["a", "b"] {
        t.create(config_map(name));
        t.patch("ConfigMap", name, "metadata: {labels: {team: blue}}");
    }
    t.wait_match("Widget", "w", "status: {sizes: [0, 2]}");
}

#[test]
fn an_item_that_cannot_be_read_keeps_the_children_of_all() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {sources: {each: spec.from, apiVersion: v1, kind: ConfigMap, selector: {}, namespace: "{{ item }}"}}
children: {copy: {apiVersion: v1, kind: Secret, when: inputs.sources | length > 0, inline: "{}"}}"#,
    );
    let parent = t.create(widget("w", json!({"from": [t.namespace]})));
    t.wait("Secret", "w");
    t.patch("Widget", "w", "spec: {from: ['*']}");
    t.wait_event(&parent, "only the rule or its parameters");
    t.patch("Widget", "w", json!({"spec": {"from": vec!["a"; 1_001]}}));
    t.wait_event(&parent, "`each` gives 1001 items, and this input may have 1000");
    assert_no_delete(&t);
}

const PORTS: &str = r#"
validate:
  - {each: spec.ports, test: item.value > 1023, message: "{{ item.key }} is a privileged port"}
children: {config: {apiVersion: v1, kind: ConfigMap, inline: "{}"}}
status: {problem: "{{ problem | default('none') }}"}"#;

#[test]
fn validate_reports_every_item_that_fails() {
    let (t, _dir, _operator) = start(PORTS);
    t.create(widget("w", "ports: {dns: 53, web: 8080, ssh: 22}"));
    t.wait_match(
        "Widget",
        "w",
        "status: {problem: dns is a privileged port; ssh is a privileged port}",
    );
    assert_eq!(t.find("ConfigMap", "w"), None);

    let many: Value = (100..300).map(|port| (format!("p{port}"), json!(port))).collect();
    t.patch("Widget", "w", json!({"spec": {"ports": many}}));
    t.wait_until("Widget", "w", |widget| {
        let problem = widget["status"]["problem"].as_str().unwrap();
        problem.ends_with(&format!("; and {} more", 202 - problem.matches("privileged").count()))
    });
    t.patch("Widget", "w", "spec: {ports: null}");
    t.wait("ConfigMap", "w");
}

#[test]
fn item_is_known_only_under_an_each() {
    let unknown = [
        PORTS.replace("each: spec.ports, ", ""),
        PORTS.replace("each: spec.ports", "each: item"),
        "inputs: {a: {apiVersion: v1, kind: Secret, name: '{{ item }}'}}".to_owned(),
    ];
    for body in unknown {
        assert_has(
            &directory(&body).run(&["check"]).stdout,
            &["`item` is not in scope here"],
        );
    }
}
