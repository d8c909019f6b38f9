//! Generated values outlive a change of their generator.

use crate::{support::*, *};

const GENERATED: &str = "operule.dev/generated";

const LOGIN: &str = r#"
children:
  login:
    apiVersion: v1
    kind: Secret
    inline: 'stringData: {user: "{{ spec.user }}", spare: a}'
    generate: [{hook: password, key: password}, {hook: password, key: token}]"#;

fn login() -> (Test, RulesDir, Operator, Value) {
    let (t, dir, operator) = start(LOGIN);
    t.create(widget("w", "{user: a}"));
    let data = t.wait("Secret", "w")["data"].take();
    (t, dir, operator, data)
}

fn mistype_and_mend(t: &Test, dir: &RulesDir, before: &Value) {
    dir.edit(RULE_FILE, "key: password", "key: passwrd");
    t.wait_until("Secret", "w", |secret| secret["data"]["passwrd"].is_string());
    dir.edit(RULE_FILE, "key: passwrd", "key: password");
    t.patch("Widget", "w", "spec: {user: b}");
    let after = t.wait_match("Secret", "w", "data: {user: Yg==}");
    assert_eq!(after["data"]["password"], before["password"]);
    t.settle();
}

#[test]
fn a_mistyped_key_loses_no_value() {
    let (t, dir, _operator, before) = login();
    mistype_and_mend(&t, &dir, &before);
}

#[test]
fn nor_does_it_in_an_object_whose_keys_were_never_noted() {
    let (t, dir, _operator, before) = login();
    t.patch("Secret", "w", json!({"metadata": {"annotations": {GENERATED: null}}}));
    t.assert_silent_since(t.settle());
    mistype_and_mend(&t, &dir, &before);
}

#[test]
fn a_value_stays_without_its_generator_until_a_person_removes_it() {
    let (t, dir, mut operator, before) = login();
    operator.kill();
    dir.edit(RULE_FILE, ", {hook: password, key: token}", "");
    dir.edit(RULE_FILE, ", spare: a", "");
    operator.restart();
    let after = t.wait_match("Secret", "w", "data: {spare: null}");
    assert_match(
        &after["data"],
        json!({"password": before["password"], "token": before["token"]}),
    );

    t.patch("Secret", "w", "data: {token: null}");
    t.patch("Widget", "w", "spec: {user: b}");
    let after = t.wait_match("Secret", "w", "data: {user: Yg==, token: null}");
    assert_eq!(after["metadata"]["annotations"][GENERATED], "password");
}

#[test]
fn a_let_follows_what_it_reads_through_other_lets_as_the_children_come() {
    let (t, _dir, _operator) = start(
        r#"
let:
  made: "{{ children | length }}"
  told: "{{ made }} {{ problem is defined }}"
children:
  a: {apiVersion: v1, kind: ConfigMap, name: a, update: never, inline: "data: {made: '{{ made }}', told: {{ told }} }"}
  b: {apiVersion: v1, kind: ConfigMap, name: b, update: never, inline: "data: {told: {{ told }} }"}
  bad: {apiVersion: v1, kind: ConfigMap, name: bad, inline: "data: {{ spec.absent }}"}
  c: {apiVersion: v1, kind: ConfigMap, name: c, update: never, inline: "data: {told: {{ told }} }"}"#,
    );
    t.create(widget("w", "{}"));
    let told = ["a", "b", "c"].map(|name| t.wait("ConfigMap", name)["data"]["told"].clone());
    assert_eq!(told, ["0 false", "1 false", "2 true"]);
}
