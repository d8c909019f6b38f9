use serde_json::json;

use super::*;
use crate::schema::ShortSchema;

fn crd(api_version: &str, schema: Value) -> Value {
    serde_json::from_value::<ShortSchema>(schema)
        .unwrap()
        .crd(api_version, "Thing")
        .unwrap()
}

fn between(old: Value, new: Value) -> Vec<Breakage> {
    breaking_changes(
        &crd("a.io/v1", json!({"spec": old})),
        &crd("a.io/v1", json!({"spec": new})),
    )
}

fn said(found: &[Breakage]) -> Vec<String> {
    found.iter().map(Breakage::to_string).collect()
}

#[test]
fn adding_fields_and_allowing_more_breaks_nothing() {
    let old = json!({
        "a": "string", "b": {"c": "string"}, "d": {"e": "string"}, "g": "integer | minimum=2 maximum=3",
        "h": "string | enum=\"a,b\" pattern=^a maxLength=3", "i": "integer", "j": "string | required=true",
    });
    let new = json!({
        "a": "string | default=x minLength=0", "b": "object", "d": "map[string]string", "f": "integer | maximum=1",
        "g": "number | minimum=1", "h": "string | enum=\"a,b,c\" maxLength=4", "i": "intstr.IntOrString", "j": "string",
    });
    assert_eq!(said(&between(old, new)), [""; 0]);
}

#[test]
fn dropped_and_retyped_fields_are_named() {
    let old = json!({"a": {"b": "string"}, "c": "[]string", "d": "map[string]string", "e": "object"});
    let new = json!({"c": "[]integer", "d": "map[string]boolean", "e": {"f": "string"}});
    assert_eq!(
        said(&between(old, new)),
        [
            "in v1, `spec.a` is dropped",
            "in v1, `spec.c[*]` changes from a string to an integer",
            "in v1, `spec.d.*` changes from a string to a boolean",
            "in v1, `spec.e.f` changes from any value to a string",
            "in v1, `spec.e` no longer keeps fields of any name",
        ]
    );
}

#[test]
fn only_an_object_that_would_lose_something_is_in_the_way() {
    let old = json!({"a": "boolean", "c": "[]number", "e": "object", "n": "integer"});
    let new = json!({"c": "[]integer", "e": {"f": "string"}, "n": "integer | maximum=1"});
    let found = between(old, new);
    let loses = |spec: Value| found.iter().any(|it| it.loses_data_of(&json!({"spec": spec})));
    assert!(!loses(json!({"a": null, "c": [1], "e": {"f": "x"}, "n": 5})));
    assert!(loses(json!({"a": false})));
    assert!(loses(json!({"c": [1, 1.5]})));
    assert!(loses(json!({"e": {"f": 1}})));
    assert!(loses(json!({"e": {"g": "x"}})));
}

#[test]
fn each_narrowing_is_named_and_loses_no_data() {
    let old = json!({
        "a": "integer | minimum=0", "b": "string | enum=\"x,y\"", "c": "string | pattern=^a", "d": "[]string",
        "e": "string", "f": "integer | default=1", "g": "string | required=true", "h": "string",
    });
    let new = json!({
        "a": "integer | minimum=1 maximum=5", "b": "string | enum=x", "c": "string | pattern=^b",
        "d": "[]string | minItems=1", "e": "string | required=true", "f": "integer | default=2",
        "g": "string | required=true immutable=true", "h": "string | enum=x",
    });
    let found = between(old, new);
    assert_eq!(
        said(&found),
        [
            "in v1, `spec.a` has minimum=1, and had 0",
            "in v1, `spec.a` gains maximum=5",
            "in v1, `spec.b` can no longer be `y`",
            "in v1, `spec.c` has pattern=\"^b\", and had \"^a\"",
            "in v1, `spec.d` gains minItems=1",
            "in v1, `spec.f` now defaults to 2, and did to 1",
            "in v1, `spec.g` must now pass `self == oldSelf`",
            "in v1, `spec.h` gains enum=[\"x\"]",
            "in v1, `spec.e` is now required",
        ]
    );
    assert!(!found.iter().any(Breakage::can_lose_data));
}

#[test]
fn a_list_that_must_now_be_unique_is_narrower() {
    let set = json!({"x-kubernetes-list-type": "set"});
    let keyed = |keys: &[&str]| json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys});
    let is_narrower = |old: &Value, new: &Value| !limits::tightened(old, new).is_empty();
    assert!(is_narrower(&json!({}), &set));
    assert!(is_narrower(&set, &keyed(&["a"])));
    assert!(is_narrower(&keyed(&["a", "b"]), &keyed(&["a"])));
    assert!(!is_narrower(&keyed(&["a"]), &keyed(&["a", "b"])));
    assert!(!is_narrower(&set, &json!({})));
}

#[test]
fn a_new_rule_is_only_doubtful_if_it_reads_a_new_field() {
    let old = json!({"properties": {"maximum": {}}});
    let is_guarded = |rule: &str| {
        let new = json!({"properties": {"maximum": {}, "max": {}}, "x-kubernetes-validations": [{"rule": rule}]});
        matches!(
            limits::tightened(&old, &new)[..],
            [BreakageKind::NewRule { is_guarded: true, .. }]
        )
    };
    assert!(is_guarded("!has(self.max) || self.maximum > 1"));
    assert!(!is_guarded("self.maximum > 1"));
}

#[test]
fn a_dropped_version_and_a_changed_identity_are_named() {
    let old = crd("a.io/v1", json!({"spec": {"a": "string"}}));
    let new = crd("a.io/v2", json!({"scope": "Cluster", "plural": "stuff"}));
    assert_eq!(
        said(&breaking_changes(&old, &new)),
        [
            "the scope changes from Namespaced to Cluster",
            "the plural changes from things to stuff",
            "version v1 is no longer served",
            "in v1, `spec.a` is dropped",
        ]
    );
}
