//! An `each` with so many items that its objects are written side by side.

use crate::*;

const RULE: &str = r#"
conditions: {Ready: auto}
status: {names: "{{ children.copies | map(attribute='metadata.name') | join(' ') }}"}
children:
  copies:
    apiVersion: v1
    kind: ConfigMap
    each: range(spec.count) | reverse
    name: c{{ item }}
    inline: "data: {text: {{ spec.text }}{{ item }} }""#;

#[test]
fn each_object_is_treated_as_it_would_be_alone_and_the_list_keeps_its_order() {
    let (t, _dir, mut operator) = start(RULE);
    let strangers = t.create(config_map("c7"));
    t.create(widget("w", "{count: 60, text: a}"));
    t.wait_condition("Widget", "w", "{type: Ready, reason: Conflict}");
    assert_untouched(&t, &strangers);
    t.delete("ConfigMap", "c7");
    let names = Vec::from_iter((0..60).rev().map(|number| format!("c{number}")));
    t.wait_match("Widget", "w", json!({"status": {"names": names.join(" ")}}));

    // An object that has lost its marks is known by the memory of the last pass.
    t.patch(
        "ConfigMap",
        "c9",
        "metadata: {labels: null, annotations: null, ownerReferences: null}",
    );
    t.patch("Widget", "w", "spec: {count: 40, text: b}");
    t.wait_gone("ConfigMap", "c40");
    t.settle();
    let copies = t.select("ConfigMap", "operule.dev/parent");
    assert_eq!(copies.len(), 40);
    for copy in &copies {
        assert_eq!(copy["data"]["text"], support::name(copy).replace('c', "b"));
    }
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);

    t.eventually("a fight over one object is slowed", || {
        t.patch("ConfigMap", "c3", "data: {text: mine}");
        operator.log().contains("repairs are slowed")
    });
}
