//! The bundles' CRDs, and how they compare with those of the original operators.

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::{Value, json};

use super::read_yaml;

/// Names a folder with the original operators' CRDs and examples.
const UPSTREAM: &str = "OPERULE_UPSTREAM";

/// What is compared of each field, beside its parts and `required`.
const KEYWORDS: &[&str] = &[
    "type",
    "format",
    "default",
    "enum",
    "nullable",
    "x-kubernetes-int-or-string",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
];

/// A path in the upstream folder. Tests that call this are `#[ignore]`d.
pub fn upstream(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(UPSTREAM).unwrap_or_else(|| panic!("this test needs {UPSTREAM}"))).join(path)
}

/// The CRDs in `crds/BUNDLE.yaml` or, if `OPERULE_UPSTREAM` is set, those in these files of that folder.
pub fn bundle_crds(bundle: &str, upstream_files: &[&str]) -> Vec<Value> {
    if std::env::var_os(UPSTREAM).is_none() {
        return read_yaml(format!("crds/{bundle}.yaml"));
    }
    upstream_files
        .iter()
        .flat_map(|file| read_yaml(upstream(file)))
        .collect()
}

#[track_caller]
pub fn assert_same_crd(ours: &Value, theirs: &Value) {
    let differences = crd_differences(ours, theirs);
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.join("\n")
    );
}

/// Each difference in names, scope, versions, subresources, columns and fields, as `PATH: ours X, theirs Y`.
pub fn crd_differences(ours: &Value, theirs: &Value) -> Vec<String> {
    let mut differences = Vec::new();
    compare("", &outline(ours), &outline(theirs), &mut differences);
    differences
}

fn compare(path: &str, ours: &Value, theirs: &Value, differences: &mut Vec<String>) {
    if let (Some(left), Some(right)) = (ours.as_object(), theirs.as_object()) {
        for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
            compare(&format!("{path}.{key}"), &ours[key], &theirs[key], differences);
        }
    } else if ours != theirs {
        differences.push(format!(
            "{path}: ours {:.200}, theirs {:.200}",
            ours.to_string(),
            theirs.to_string()
        ));
    }
}

/// The parts of a CRD that are compared, with the API server's defaults filled in.
fn outline(crd: &Value) -> Value {
    let spec = &crd["spec"];
    let mut names = spec["names"].clone();
    let kind = spec["names"]["kind"].as_str().unwrap();
    for (key, default) in [("listKind", format!("{kind}List")), ("singular", kind.to_lowercase())] {
        names.as_object_mut().unwrap().entry(key).or_insert(default.into());
    }
    let mut outline = json!({"name": super::name(crd), "group": spec["group"], "scope": spec["scope"], "names": names});
    for version in spec["versions"].as_array().unwrap() {
        let columns = version["additionalPrinterColumns"].as_array().into_iter().flatten();
        let columns = columns.map(|column| json!(["name", "type", "jsonPath", "priority"].map(|key| &column[key])));
        outline[version["name"].as_str().unwrap()] = json!({
            "served": version["served"],
            "storage": version["storage"],
            "subresources": version.get("subresources").unwrap_or(&json!({})),
            "columns": columns.collect::<Vec<_>>(),
            "schema": field_outline(&version["schema"]["openAPIV3Schema"]),
        });
    }
    outline
}

fn field_outline(schema: &Value) -> Value {
    let required = schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let mut outline = json!({"(required)": required.collect::<BTreeSet<_>>()});
    for keyword in KEYWORDS {
        outline[format!("({keyword})")] = schema[keyword].clone();
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        outline[name] = field_outline(field);
    }
    for (part, label) in [("items", "[]"), ("additionalProperties", "*")] {
        outline[label] = if schema[part].is_object() {
            field_outline(&schema[part])
        } else {
            schema[part].clone()
        };
    }
    outline
}
