use proptest::{option, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{
    object::json::slot,
    schema::{History, ShortSchema, admit, apply_defaults},
    testing, yaml,
};

fn short(text: &str) -> ShortSchema {
    serde_json::from_value(yaml::from_str(text).unwrap()).unwrap()
}

fn define(text: &str) -> (History, Value) {
    let mut definition = short(text).define("example.com/v1", "Tenant").unwrap();
    let schema = definition.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    (definition.history, schema)
}

const TENANT: &str = r#"
types:
  Port: {number: integer, legacy: string | removed=true}
spec:
  replicas: integer | default=1 renamedFrom=size,count
  storage:
    class: string | renamedFrom=disk.class
    size: string | default=1Gi
  history: integer | default=3 immutable=true removed=true
  ports: "[]Port"
"#;

#[test]
fn templates_see_the_new_value_else_the_newest_old_one_else_the_default() {
    let (history, _) = define(TENANT);
    for (written, replicas) in [
        (json!({"replicas": 0, "size": 5, "count": 6}), 0),
        (json!({"size": 5, "count": 6}), 5),
        (json!({"count": 6}), 6),
        (json!({}), 1),
    ] {
        let mut object = json!({"spec": written});
        history.update(&mut object);
        assert_eq!(
            object["spec"],
            json!({"replicas": replicas, "storage": {"size": "1Gi"}})
        );
    }
}

#[test]
fn old_and_removed_fields_are_listed_and_hidden() {
    let (history, _) = define(TENANT);
    let mut object =
        json!({"spec": {"disk": {"class": "fast"}, "history": 2, "ports": [{"number": 1, "legacy": "a"}]}});
    let outdated: Vec<String> = history.outdated_in(&object).iter().map(ToString::to_string).collect();
    assert_eq!(
        outdated,
        [
            "`spec.disk.class` is now `spec.storage.class`",
            "`spec.history` was removed",
            "`spec.ports.*.legacy` was removed"
        ]
    );
    history.update(&mut object);
    assert_eq!(
        object["spec"],
        json!({"replicas": 1, "storage": {"class": "fast", "size": "1Gi"}, "ports": [{"number": 1}]})
    );
}

#[test]
fn the_crd_accepts_every_name_and_defaults_none_of_them() {
    let (_, schema) = define(TENANT);
    let fields = &schema["properties"]["spec"]["properties"];
    assert_eq!(fields["replicas"], json!({"type": "integer"}));
    assert_eq!(
        fields["size"],
        json!({"type": "integer", "description": "Deprecated. Use spec.replicas instead."})
    );
    assert_eq!(
        fields["history"],
        json!({"type": "integer", "description": "Removed. It is accepted and ignored."})
    );
    assert_eq!(fields["disk"]["properties"]["class"]["type"], "string");
    assert_eq!(fields["ports"]["items"]["properties"]["legacy"]["type"], "string");
}

#[test]
fn renames_that_cannot_work_are_placed_and_explained() {
    for (schema, wanted) in [
        (
            "spec: {a: string | renamedFrom=b, b: string | renamedFrom=a}",
            "spec.a: the renames go in a circle: `spec.a` <- `spec.b` <- `spec.a`",
        ),
        (
            "spec: {a: string | renamedFrom=a}",
            "spec.a: the renames go in a circle",
        ),
        (
            "spec: {a: string | renamedFrom=b, b: string}",
            "spec.a: `spec.b` is still a field",
        ),
        (
            "spec: {c: string | renamedFrom=b, b: string | renamedFrom=a}",
            "write `renamedFrom=b,a`",
        ),
        (
            "spec: {a: string | renamedFrom=b, b: integer | removed=true}",
            "spec.a: `spec.b` is an integer, and `spec.a` is a string",
        ),
        (
            "spec: {image: {name: string | renamedFrom=image}}",
            "spec.image.name: `spec.image` is a map, and `spec.image.name` is a string",
        ),
        (
            "spec: {a: string | renamedFrom=b.c, b: string}",
            "`spec.b` is a string, so it cannot hold `spec.b.c`",
        ),
        (
            "spec: {a: string | renamedFrom=c, b: string | renamedFrom=c}",
            "`spec.c` is also the old name of `spec.b`",
        ),
        (
            "{types: {T: {a: string | renamedFrom=x}}, spec: {t: T | renamedFrom=u}}",
            "types.T.a: `spec.t.a` is inside `spec.t`",
        ),
        (
            "{types: {T: {a: string | renamedFrom=x}}, spec: {t: '[]T'}}",
            "spec.t: `T` has `renamedFrom` in it",
        ),
        (
            r#"{types: {T: {a: string | renamedFrom=x}}, spec: {t: 'T | default={"a": "b"}'}}"#,
            "would hide the old value of `spec.t.a`",
        ),
        (
            "{types: {T: {a: string | renamedFrom=x}}, spec: {t: T | immutable=true}}",
            "spec.t: `spec.t` holds a renamed field, so it cannot be immutable",
        ),
        (
            "{spec: {a: string | renamedFrom=x}, validations: [{rule: self == oldSelf}]}",
            "validations.0: the rule uses all of `spec`",
        ),
        (
            "{spec: {a: string | renamedFrom=x}, validations: [{rule: has(self.x)}]}",
            "validations.0.rule: the rule reads `x`",
        ),
        ("status: {a: string | renamedFrom=x}", "only a field inside `spec`"),
        ("spec: {a: string | renamedFrom=x..y}", "must be a path in `spec`"),
        (
            "spec: {a: string | renamedFrom=x removed=true}",
            "a removed field cannot",
        ),
    ] {
        let findings = short(schema).define("example.com/v1", "Tenant").err().unwrap();
        let said: Vec<String> = findings.iter().map(ToString::to_string).collect();
        assert!(said.iter().any(|said| said.contains(wanted)), "{schema}: {said:?}");
    }
}

/// Every place that a rule can have, around renamed fields of every sort. `@` stands where `renamedFrom` goes.
const RULED: &str = r#"
types:
  Limits: {low: integer | default=1 immutable=true, high: 'integer | validation="self >= oldSelf"'}
  Storage: {class: integer | required=true immutable=true @disk.class, size: integer | default=2, zone: integer}
spec:
  replicas: integer | default=1 validation="self < 3" @size
  limits: Limits | @bounds
  storage: 'Storage | required=false validation="self.size >= self.class && (!has(self.zone) || self.zone > 0)"'
validations:
  - rule: "!has(self.limits.high) || self.replicas <= self.limits.high"
  - rule: "self.?storage.?class.orValue(1) <= self.replicas + self.limits.low"
  - rule: "has(self.storage) || self.replicas >= oldSelf.replicas"
"#;

fn with_renames(is_renamed: bool) -> String {
    let marker = regex::Regex::new(r"@(\S+?)(,| |\n)").unwrap();
    let replacement = if is_renamed { "renamedFrom=$1$2" } else { "$2" };
    marker.replace_all(RULED, replacement).into_owned()
}

/// A manifest that uses any mixture of old and new names.
fn manifest() -> impl Strategy<Value = Value> {
    let paths = [
        "replicas",
        "size",
        "limits.low",
        "limits.high",
        "bounds.low",
        "bounds.high",
        "storage.class",
        "disk.class",
        "storage.size",
        "storage.zone",
    ];
    let value = option::weighted(0.3, select(&[0, 1, 1, 2, 2, 3][..]));
    proptest::collection::vec(value, paths.len()).prop_map(move |values| {
        let mut object = json!({"spec": {}});
        for (path, value) in paths.iter().zip(values) {
            if let Some(value) = value {
                *slot(&mut object["spec"], &path.split('.').collect::<Vec<_>>()) = json!(value);
            }
        }
        object
    })
}

fn is_admitted(object: &Value, old: Option<&Value>, schema: &Value) -> bool {
    let stored = |object: &Value| {
        let mut object = object.clone();
        apply_defaults(&mut object, schema);
        object
    };
    let admission = admit(&stored(object), old.map(stored).as_ref(), schema);
    assert_eq!(admission.unchecked, []);
    admission.refusals.is_empty()
}

#[test]
fn a_manifest_with_old_names_is_judged_as_if_it_had_the_new_ones() {
    let (history, renamed) = define(&with_renames(true));
    let (_, plain) = define(&with_renames(false));
    let updated = |object: &Value| {
        let mut object = object.clone();
        history.update(&mut object);
        object
    };
    proptest!(testing::config(600), |(first in manifest(), second in manifest())| {
        // A value that the new name overrides must still fit its own field.
        let overrides = |spec: &Value, new: &str, old: &str| spec.get(new).is_some() && spec.get(old).is_some();
        let is_plain = |spec: &Value| !overrides(spec, "replicas", "size");
        prop_assume!(is_plain(&first["spec"]) && is_plain(&second["spec"]));

        let is_created = is_admitted(&first, None, &renamed);
        prop_assert_eq!(is_created, is_admitted(&updated(&first), None, &plain));
        if is_created {
            let wanted = is_admitted(&updated(&second), Some(&updated(&first)), &plain);
            prop_assert_eq!(is_admitted(&second, Some(&first), &renamed), wanted);
            prop_assert!(is_admitted(&updated(&first), Some(&first), &renamed), "moving to the new names");
        }
    });
}
