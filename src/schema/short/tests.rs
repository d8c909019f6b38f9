use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::{
    schema::{apply_defaults, sample, validate},
    testing,
};

fn crd(schema: Value) -> Result<Value, Vec<Finding>> {
    serde_json::from_value::<ShortSchema>(schema)
        .unwrap()
        .crd("example.com/v1", "Website")
}

fn version(schema: Value) -> Value {
    crd(schema).unwrap()["spec"]["versions"][0].take()
}

fn root(schema: Value) -> Value {
    version(schema)["schema"]["openAPIV3Schema"].take()
}

fn mistakes(schema: Value) -> Vec<String> {
    crd(schema).unwrap_err().iter().map(Finding::to_string).collect()
}

#[test]
fn a_kind_gets_its_names_status_and_standard_columns() {
    let crd = crd(json!({"shortNames": ["web"], "status": {"available": "integer"}})).unwrap();
    assert_eq!(crd["metadata"]["name"], "websites.example.com");
    assert_eq!(crd["spec"]["scope"], "Namespaced");
    assert_eq!(crd["spec"]["names"]["shortNames"], json!(["web"]));
    let version = &crd["spec"]["versions"][0];
    assert_eq!(version["subresources"], json!({"status": {}}));
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    assert_eq!(
        node::field_names(status),
        ["available", "conditions", "observedGeneration"]
    );
    let columns = version["additionalPrinterColumns"].as_array().unwrap();
    assert_eq!(
        columns.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["Ready", "Reason", "Message", "Age"]
    );
}

#[test]
fn markers_are_read_by_the_type_of_their_field() {
    for (text, expected) in [
        (
            "string | default=2 minLength=1",
            json!({"type": "string", "default": "2", "minLength": 1}),
        ),
        (
            "string | enum=\"a, b\" description='A b'",
            json!({"type": "string", "enum": ["a", "b"], "description": "A b"}),
        ),
        (
            "integer | enum=1,2 default=\"2\"",
            json!({"type": "integer", "enum": [1, 2], "default": 2}),
        ),
        (
            "float | minimum=-0.5 maximum=1",
            json!({"type": "number", "minimum": -0.5, "maximum": 1}),
        ),
        (
            "[]boolean | maxItems=2",
            json!({"type": "array", "items": {"type": "boolean"}, "maxItems": 2}),
        ),
        (
            "object | default={\"a\": 1}",
            json!({"type": "object", node::PRESERVE_UNKNOWN: true, "default": {"a": 1}}),
        ),
    ] {
        assert_eq!(
            root(json!({"spec": {"a": text}}))["properties"]["spec"]["properties"]["a"],
            expected,
            "{text}"
        );
    }
}

#[test]
fn required_fields_and_defaults_reach_up_through_objects_only() {
    let types = json!({"Login": {"user": "string | required=true"}});
    let optional = root(json!({"types": types, "spec": {
        "a": {"b": {"size": "integer | default=2"}},
        "list": "[]Login",
        "login": "Login | required=false",
        "selector": "core/v1.SecretKeySelector",
    }}));
    let mut object = json!({});
    apply_defaults(&mut object, &optional);
    assert_eq!(object, json!({"spec": {"a": {"b": {"size": 2}}}}));
    assert_eq!(validate(&object, &optional), []);

    let required = root(json!({"types": types, "spec": {"a": {"login": "Login"}}, "status": {"login": "Login"}}));
    assert_eq!(required["required"], json!(["spec"]));
    assert_eq!(required["properties"]["spec"]["required"], json!(["a"]));
    assert_eq!(required["properties"]["status"].get("required"), None);
}

#[test]
fn an_immutable_field_can_neither_change_nor_go() {
    let root = root(json!({"spec": {"a-b": {"namespace": "string | immutable=true"}}}));
    let field = &root["properties"]["spec"]["properties"]["a-b"]["properties"]["namespace"];
    assert_eq!(field["x-kubernetes-validations"][0]["rule"], "self == oldSelf");
    assert_eq!(
        root["x-kubernetes-validations"][0]["rule"],
        "!oldSelf.?spec.?a__dash__b.?__namespace__.hasValue() || self.?spec.?a__dash__b.?__namespace__.hasValue()"
    );
}

#[test]
fn all_mistakes_are_reported_once_and_in_place() {
    let schema = json!({
        "plural": "Sites",
        "types": {"A": {"b": "[]B"}, "B": {"a": "A"}, "Id": "string | immutable=true"},
        "spec": {
            "a": "A",
            "b": "int",
            "c": "[]EnvVar",
            "d": "string | requierd=true minimum=1",
            "e": "integer | default=0 minimum=1",
            "f": "core/v1.EnvVar | default={\"name\": \"a\", \"valeu\": \"b\"}",
            "g": "[]Id",
            "h": 2,
            "i": "string | pattern=(",
        },
        "status": {"conditions": "[]object", "url": "string | required=true"},
        "columns": [{"name": "A", "path": "spec.a"}, {"name": "URL", "path": "status.uri"}],
    });
    let expected = [
        "plural: `Sites` cannot be a plural",
        "types.B.a: type `A` contains itself: A -> B -> A",
        "spec.b: unknown type `int` (did you mean `integer`?)",
        "spec.c: unknown type `EnvVar` (did you mean `core/v1.EnvVar`?)",
        "spec.d: unknown marker `requierd` (did you mean `required`?)",
        "spec.d: `minimum` is for numbers, and this field is a string",
        "spec.e: the default does not fit: must be at least 1",
        "spec.f: the default does not fit: valeu: unknown field `valeu` (did you mean `value`?)",
        "spec.g: `Id` has `immutable=true` in it",
        "spec.h: expected a type or a map of fields",
        "spec.i: `pattern` must be a regular expression (its parentheses do not match)",
        "status.url: a status field cannot be required",
        "status.conditions: `conditions` is always added",
        "columns.1.path: `status` has no field `uri` (did you mean `url`?)",
    ];
    let found = mistakes(schema);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn groups_that_the_api_server_refuses_are_mistakes() {
    let schema: ShortSchema = serde_json::from_value(json!({})).unwrap();
    for api_version in [
        "v1",
        "apps/v1",
        "mine/v1",
        "mine.k8s.io/v1",
        "Example.com/v1",
        "example.com/1",
    ] {
        assert_eq!(
            schema.crd(api_version, "Website").unwrap_err().len(),
            1,
            "{api_version}"
        );
    }
}

#[test]
fn columns_and_scale_are_checked_against_the_fields() {
    let mut schema = json!({
        "spec": {"replicas": "integer"},
        "status": {"replicas": "integer", "since": "meta/v1.Time"},
        "columns": [
            {"name": "Ready", "path": "$.status.replicas"},
            {"name": "Since", "path": "status.since", "wide": true},
            {"name": "App", "path": r".metadata.labels.app\.kubernetes\.io/name"},
        ],
        "scale": {"spec": "spec.replicas", "status": ".status.replicas"},
    });
    let version = version(schema.clone());
    let columns = &version["additionalPrinterColumns"];
    assert_eq!(
        columns[0],
        json!({"name": "Ready", "jsonPath": ".status.replicas", "type": "integer"})
    );
    assert_eq!(
        columns[1],
        json!({"name": "Since", "jsonPath": ".status.since", "type": "date", "priority": 1})
    );
    assert_eq!(columns[3]["name"], "Reason");
    assert_eq!(version["subresources"]["scale"]["specReplicasPath"], ".spec.replicas");

    schema["scale"] = json!({"spec": "status.replicas", "status": "status.since"});
    assert_eq!(
        mistakes(schema),
        [
            "scale.spec: must be a dotted path below `spec`",
            "scale.status: `status.since` is a string, not an integer"
        ]
    );
}

#[test]
fn types_that_multiply_or_chain_without_end_are_refused() {
    for uses in [1, 2] {
        for step in [-1, 1] {
            let level = |n: i32| match n {
                0 | 200 => json!("string"),
                _ => (0..uses)
                    .map(|key| (key.to_string(), json!(format!("T{:03}", n + step))))
                    .collect(),
            };
            let types: Value = (0..=200).map(|n| (format!("T{n:03}"), level(n))).collect();
            assert!(mistakes(json!({"types": types}))[0].contains("deep"));
        }
    }
}

const STARTS: &[&str] = &[
    "",
    "string |",
    "integer | ",
    "[]T|",
    "map[string]float|",
    "object |",
    "intstr.IntOrString | ",
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "[]", "map[string]", "string", "T", "|", " ", " ", "=", "\"", "'", "\\", "[", "]", "{", "}", ",", ":", "é", "𝄞",
    "\n", "\0", "1", "-", "1e999", "true", "null", " default=", " enum=", " pattern=", " minimum=",
    " maxLength=", " minItems=", " required=", " immutable=", ".", "$", "spec",
];

proptest! {
    #![proptest_config(testing::config(5000))]

    #[test]
    fn garbage_gives_findings_or_a_schema_that_takes_its_own_defaults(
        start in select(STARTS),
        pieces in vec(select(PIECES), 0..7),
        is_also_a_column in proptest::bool::weighted(0.25),
    ) {
        let tail = pieces.concat();
        let text = format!("{start}{tail}");
        let columns = if is_also_a_column { json!([{"name": "A", "path": tail}]) } else { json!([]) };
        match crd(json!({"types": {"T": "string"}, "spec": {"a": text}, "columns": columns})) {
            Ok(crd) => {
                let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
                let mut object = json!({});
                apply_defaults(&mut object, root);
                prop_assert_eq!(validate(&object, root).is_empty(), root.get("required").is_none());
                prop_assert!(sample(root)["spec"].get("a").is_some());
            }
            Err(findings) => prop_assert!(findings.iter().all(|finding| finding.path.len() >= 2)),
        }
    }
}

#[test]
fn editors_get_a_description_of_every_field() {
    let schema = schemars::schema_for!(ShortSchema).to_value();
    assert_eq!(node::field_names(&schema).len(), 11);
    assert!(node::properties(&schema).all(|(_, field)| field["description"].is_string()));
}
