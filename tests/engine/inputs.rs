//! Inputs and patches.

use crate::*;

#[test]
fn an_object_input_wakes_its_parent_as_it_comes_changes_and_goes() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {source: {apiVersion: v1, kind: ConfigMap, name: "{{ spec.source }}"}}
status: {by: "{{ inputs.source.data.by | default('nobody') }}"}"#,
    );
    t.create(widget("w", "source: s"));
    t.wait_match("Widget", "w", "status: {by: nobody}");
    t.create(config_map("s"));
    t.wait_match("Widget", "w", "status: {by: stranger}");
    let mark = t.settle();
    t.create(config_map("unrelated"));
    t.patch("ConfigMap", "s", "data: {by: editor}");
    t.wait_match("Widget", "w", "status: {by: editor}");
    assert_eq!(
        t.gets_since(mark)
            .iter()
            .map(|get| get.name.as_str())
            .collect::<Vec<_>>(),
        ["s"]
    );
    t.delete("ConfigMap", "s");
    t.wait_match("Widget", "w", "status: {by: nobody}");
}

#[test]
fn a_list_input_follows_labels_and_its_objects_can_be_patched() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {members: {apiVersion: v1, kind: ConfigMap, selector: {team: "{{ meta.name }}"}}}
patches: {greet: {target: inputs.members, merge: {data: {hello: "{{ live.metadata.name }}"}}}}
status: {members: "{{ inputs.members | map(attribute='metadata.name') | list }}"}"#,
    );
    let elsewhere = PLANE.test();
    for (test, name) in [(&t, "b"), (&t, "a"), (&elsewhere, "c")] {
        test.create(config_map(name));
        test.patch("ConfigMap", name, "metadata: {labels: {team: w}}");
    }
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {members: [a, b]}");
    t.wait_match("ConfigMap", "b", "data: {hello: b, by: stranger}");
    t.patch("ConfigMap", "a", "metadata: {labels: {team: other}}");
    t.wait_match("Widget", "w", "status: {members: [b]}");
    t.settle();
    t.assert_silent();
}

#[test]
fn a_parents_author_cannot_widen_an_input_to_all_namespaces() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {all: {apiVersion: v1, kind: ConfigMap, selector: {a: b}, namespace: "{{ spec.from }}"}}
status: {count: "{{ inputs.all | length }}"}"#,
    );
    t.wait_event(&t.create(widget("w", "from: '*'")), "only the rule or its parameters");
}

#[test]
fn an_input_that_cannot_be_read_is_not_absent() {
    let (t, dir, _operator) = start(
        r#"
inputs: {source: {apiVersion: v1, kind: ConfigMap, name: s}}
children: {a: {apiVersion: v1, kind: Secret, when: inputs.source is defined, inline: "{}"}}
status: {found: "{{ inputs.source is defined }}", a: "{{ outcome.a.state }}"}"#,
    );
    t.create(config_map("s"));
    let parent = t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {found: true, a: ready}");
    dir.edit(RULE_FILE, "v1, kind: ConfigMap", "test.example/v1, kind: Absent");
    t.wait_event(&parent, "cannot read the input `source`");
    t.wait_match("Widget", "w", "status: {found: true, a: waiting}");
    assert_no_delete(&t);
}

#[test]
fn a_patch_corrects_the_parent_once() {
    let (t, _dir, _operator) = start(
        "patches: {cap: {target: parent, when: spec.size > 3, merge: {spec: {size: 3}}}}\nstatus: {size: '{{ spec.size }}'}",
    );
    t.create(widget("w", "size: 9"));
    t.wait_match(
        "Widget",
        "w",
        "{metadata: {generation: 2}, spec: {size: 3}, status: {size: 3}}",
    );
    t.assert_silent_since(t.settle());
}

#[test]
fn an_input_sees_what_its_own_rule_has_made() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {own: {apiVersion: v1, kind: ConfigMap, selector: {made: here}}}
children: {a: {apiVersion: v1, kind: ConfigMap, inline: "metadata: {labels: {made: here}}"}}
status: {seen: "{{ inputs.own | length }}"}"#,
    );
    t.create(widget("w", "{}"));
    t.wait_match("Widget", "w", "status: {seen: 1}");
}
