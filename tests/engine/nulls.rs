//! `keep_nulls`.

use crate::{support::assert_has, *};

const RELEASE: &str = r#"
let: {values: "{{ spec.values | keep_nulls }}"}
children:
  release:
    apiVersion: test.example/v1
    kind: Release
    inline: |
      metadata: {labels: {{ {"a": none} | keep_nulls }} }
      spec:
        values: {{ values }}
        plain: {{ spec.values }}
        parts: [{name: a, values: {{ values }} }]
  config:
    apiVersion: v1
    kind: ConfigMap
    inline: 'data: {a: b, c: {{ none | keep_nulls }} }'"#;

/// A kind whose `values` are open, as a Helm release's are.
fn release_crd() -> Value {
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let parts = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "values": open}},
    });
    let fields = json!({"values": open, "plain": open, "parts": parts, "note": {"type": "string"}});
    let mut crd = crd("Release", false);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    crd
}

fn start_with(body: &str, values: &Value) -> (Test, RulesDir, Operator) {
    PLANE.install_crd(release_crd());
    let started = start(body);
    started.0.create(widget("w", json!({"values": values})));
    started
}

#[track_caller]
fn wait_values(t: &Test, values: &Value) -> Value {
    t.wait_until("Release", "w", |release| {
        release["spec"]["values"] == *values && release["spec"]["parts"][0]["values"] == *values
    })
}

fn set_values(t: &Test, values: &Value) {
    t.json_patch(
        "Widget",
        "w",
        json!([{"op": "replace", "path": "/spec/values", "value": values}]),
    );
}

#[test]
fn kept_nulls_reach_the_child_follow_the_parent_and_settle() {
    let values = json!({"limits": null, "probe": {"path": null, "port": 1}, "list": [{"a": null}]});
    let (t, dir, mut operator) = start_with(RELEASE, &values);
    let release = wait_values(&t, &values);
    assert_eq!(release["spec"]["plain"], json!({"probe": {"port": 1}, "list": [{}]}));
    assert_eq!(t.wait("ConfigMap", "w")["data"], json!({"a": "b"}));
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);

    for values in [
        json!({"limits": {"cpu": 1}, "probe": null, "list": null}),
        json!({"limits": null, "probe": 1}),
        json!({"limits": null, "probe": null}),
        json!({"probe": null}),
    ] {
        set_values(&t, &values);
        wait_values(&t, &values);
    }
    dir.edit(
        RULE_FILE,
        "spec.values | keep_nulls",
        "spec.values | merge({'size': 1})",
    );
    wait_values(&t, &json!({"size": 1}));
    t.assert_silent_since(t.settle());
}

#[test]
fn a_kept_null_that_someone_fills_or_removes_is_set_back() {
    let values = json!({"limits": null, "size": 1});
    let (t, dir, mut operator) = start_with(RELEASE, &values);
    wait_values(&t, &values);
    for edit in [
        "[{op: remove, path: /spec/values/limits}]",
        "[{op: replace, path: /spec/values/limits, value: 3}]",
        "[{op: replace, path: /spec/values/limits, value: {cpu: 1}}]",
        "[{op: replace, path: /spec/parts/0/values/limits, value: {cpu: 1}}]",
    ] {
        t.json_patch("Release", "w", edit);
        wait_values(&t, &values);
    }
    t.assert_silent_since(t.settle());
    set_values(&t, &json!({"size": 2}));
    wait_values(&t, &json!({"size": 2}));
    set_values(&t, &values);
    wait_values(&t, &values);

    operator.kill();
    let release = "apiVersion: test.example/v1, kind: Release, metadata: {name: w}";
    t.apply_as(
        "other",
        format!("{{{release}, spec: {{values: {{limits: {{cpu: 2}}}}}}}}"),
    );
    let diff = t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace]);
    assert_has(&diff.stdout, &["+    limits: null", "-      cpu: 2"]);
    operator.restart();
    wait_values(&t, &values);
}

#[test]
fn a_null_that_the_schema_does_not_allow_is_reported_with_its_field() {
    let body = RELEASE.replace("plain: {{ spec.values }}", "note: {{ none | keep_nulls }}");
    let (t, _dir, _operator) = start_with(&body, &json!({"size": 1}));
    t.wait_event(&t.get("Widget", "w"), "spec.note");
}

#[test]
fn render_shows_the_nulls() {
    let dir = directory(RELEASE);
    let parent = widget("w", "values: {limits: null}");
    dir.write("parent.json", &parent.to_string());
    let rendered = dir.run(&["render", "-f", dir.file("parent.json").to_str().unwrap(), "-o", "json"]);
    assert_eq!(rendered.json()["items"][0]["spec"]["values"], json!({"limits": null}));
}

#[test]
fn a_scenario_in_memory_sees_the_nulls_and_their_repair() {
    let dir = directory(RELEASE);
    dir.write(
        "crds/r.json",
        &json!({"apiVersion": "v1", "kind": "List", "items": [crd("Widget", true), release_crd()]}).to_string(),
    );
    let scenario = r"
name: nulls
steps:
  - apply: {apiVersion: test.example/v1, kind: Widget, metadata: {name: w}, spec: {values: {limits: null, size: 1}}}
    expect: {Release/w: {spec: {values: {$exactly: {limits: null, size: 1}}}}}
  - patch: {Release/w: {spec: {values: {limits: null}}}}
    writes: update Release/w
    expect: {Release/w: {spec: {values: {$exactly: {limits: null, size: 1}}}}}
  - restart: true
    writes: none
";
    dir.write("tests/rules/r/nulls.yaml", scenario);
    dir.run(&["test"]).success();
}
