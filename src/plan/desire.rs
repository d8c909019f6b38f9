//! What a child should be: its identity, its body and the hash of that.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value as Json, json};

use super::{hash::RenderHash, managers, policy::Policy};
use crate::{
    object::{Key, Kind, Object, fields, json, marks, nulls},
    schema,
};

/// Fields that a body may carry over from another object, and that only the API server sets.
const SERVER_FIELDS: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
    "generateName",
];

/// One key of a Secret or ConfigMap that a generator fills.
pub struct GeneratedValue {
    pub key: String,
    pub text: String,
    /// As it stands in `data`, which for a Secret is base64.
    pub stored: String,
    pub is_new: bool,
}

pub struct Desired {
    /// The render, without marks or generated values.
    pub body: Json,
    /// The generated values that the template does not give itself, as they are sent.
    pub generated: Vec<(String, Json)>,
    /// Whether one of those was just made.
    pub has_new_values: bool,
    pub hash: RenderHash,
}

impl Desired {
    /// From what the child's template gave.
    pub fn new(
        policy: &Policy,
        kind: &Kind,
        key: &Key,
        mut body: Json,
        values: &[GeneratedValue],
    ) -> Result<Self, Fault> {
        if !body.is_object() {
            return Err(Fault {
                path: Vec::new(),
                message: "the template gives no object".to_owned(),
            });
        }
        normalise(&mut body, kind, key)?;
        json::merge_patch(&mut body, &identity(kind, key));
        let is_given = |key: &str| body["data"].get(key).is_some() || body["binaryData"].get(key).is_some();
        let wanted = || values.iter().filter(|value| !is_given(&value.key));
        Ok(Self {
            generated: wanted()
                .map(|value| (value.key.clone(), value.stored.clone().into()))
                .collect(),
            has_new_values: wanted().any(|value| value.is_new),
            hash: RenderHash::of(policy, &body),
            body,
        })
    }

    /// Keeps the values in `live` that a generator once made and that the rule no longer asks for, as after a typo.
    pub fn keep_former_values(&mut self, live: &Object) {
        self.keep_values(live, |desired, key| desired.was_generated(key, live));
    }

    /// The same where `live` does not say which keys those are, and a generator has left the rule: all of ours stay.
    pub fn keep_unmarked_values(&mut self, live: &Object) {
        if live.annotation(marks::GENERATED).is_none() && (self.has_new_values || self.generated.is_empty()) {
            self.keep_values(live, |_, key| is_our_key(key, live));
        }
    }

    fn keep_values(&mut self, live: &Object, was_generated: impl Fn(&Self, &str) -> bool) {
        let is_former = |key: &String| {
            let is_rendered = self.body["data"].get(key).is_some() || self.body["binaryData"].get(key).is_some();
            !is_rendered && !self.generated.iter().any(|(generated, _)| generated == key) && was_generated(self, key)
        };
        let former = json::entries(&live["data"]).filter(|(key, _)| is_former(key));
        let former: Vec<_> = former.map(|(key, value)| (key.clone(), value.clone())).collect();
        self.generated.extend(former);
    }

    fn was_generated(&self, key: &str, live: &Object) -> bool {
        if live.annotation(marks::GENERATED).is_some() {
            return marks::generated_keys(live).any(|generated| generated == key);
        }
        // Release 0.1 noted no keys. While the render is the same, a key of ours that it lacks was generated.
        self.has_new_values && live.annotation(marks::HASH) == Some(&self.hash) && is_our_key(key, live)
    }

    /// Notes in `body` which of its keys are generated.
    pub fn mark_generated(&self, body: &mut Json) {
        let keys: BTreeSet<&str> = self.generated.iter().map(|(key, _)| key.as_str()).collect();
        if !keys.is_empty() {
            *json::slot(body, &["metadata", "annotations", marks::GENERATED]) = Vec::from_iter(keys).join(",").into();
        }
    }

    /// The whole object.
    pub fn with_generated(&self) -> Json {
        let mut body = self.body.clone();
        self.put_generated(&mut body);
        body
    }

    pub fn put_generated(&self, body: &mut Json) {
        for (key, value) in &self.generated {
            json::slot(body, &["data", key]).clone_from(value);
        }
    }
}

fn is_our_key(key: &str, live: &Object) -> bool {
    fields::field(&managers::given_set(live), "data").is_some_and(|set| fields::field(set, key).is_some())
}

/// Takes out of a template's `body` the keys whose values in `live` were generated, so that those are not overwritten.
pub fn leave_generated_keys(body: &mut Json, live: &Object) {
    for key in marks::generated_keys(live) {
        if live["data"].get(key).is_some() {
            json::remove(body, &["data", key]);
            json::remove(body, &["stringData", key]);
        }
    }
}

/// Gives `body` the labels and annotations of `defaults` that it does not mention, even as null.
pub fn add_default_metadata(body: &mut Json, defaults: &Json) {
    for (field, map) in json::entries(defaults) {
        // What is no map is left to be reported.
        let steps = [&body["metadata"], &body["metadata"][field]];
        if !body.is_object() || steps.iter().any(|step| !step.is_object() && !step.is_null()) {
            continue;
        }
        for (key, value) in json::entries(map) {
            if body["metadata"][field].get(key).is_none() {
                json::slot(body, &["metadata", field, key]).clone_from(value);
            }
        }
    }
}

pub fn identity(kind: &Kind, key: &Key) -> Json {
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": key.name}});
    if !key.namespace.is_empty() {
        object["metadata"]["namespace"] = key.namespace.as_str().into();
    }
    object
}

/// The path of a field in a body, and what is wrong with it.
pub struct Fault {
    pub path: Vec<&'static str>,
    pub message: String,
}

/// Only a custom kind can store a null, and not in the fields that all kinds share.
fn settle_nulls(body: &mut Json, kind: &Kind) {
    let is_builtin = schema::builtin(&kind.api_version, &kind.kind).is_some();
    for (field, value) in body.as_object_mut().into_iter().flatten() {
        if is_builtin || matches!(field.as_str(), "apiVersion" | "kind" | "metadata") {
            nulls::unmark_all(value);
        }
    }
    nulls::keep_marked(body);
}

fn normalise(body: &mut Json, kind: &Kind, key: &Key) -> Result<(), Fault> {
    settle_nulls(body, kind);
    if body.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
        return Err(Fault {
            path: vec!["metadata"],
            message: "`metadata` must be a map".to_owned(),
        });
    }
    let fixed: [(&[&str], &str); 4] = [
        (&["apiVersion"], &kind.api_version),
        (&["kind"], &kind.kind),
        (&["metadata", "name"], &key.name),
        (&["metadata", "namespace"], &key.namespace),
    ];
    for (path, wanted) in fixed {
        if json::remove(body, path).is_some_and(|given| json::scalar_text(&given).as_deref() != Some(wanted)) {
            let message = format!("`{}` contradicts the rule, which gives {wanted:?}", path.join("."));
            return Err(Fault {
                path: path.to_vec(),
                message,
            });
        }
    }
    json::remove(body, &["status"]);
    for field in SERVER_FIELDS {
        json::remove(body, &["metadata", field]);
    }
    for field in ["labels", "annotations"] {
        for (key, text) in take_texts(body, &["metadata", field])? {
            let is_mark = key == marks::LABEL || marks::ANNOTATIONS.contains(&key.as_str());
            if !is_mark {
                *json::slot(body, &["metadata", field, &key]) = text.into();
            }
        }
    }
    if kind.is_secret() {
        // The server keeps no `stringData`, so a key dropped from it would stay, and changes would go unseen.
        for (key, text) in take_texts(body, &["stringData"])? {
            *json::slot(body, &["data", &key]) = BASE64_STANDARD.encode(text).into();
        }
    }
    Ok(())
}

fn take_texts(body: &mut Json, path: &[&'static str]) -> Result<Vec<(String, String)>, Fault> {
    let Some(map) = json::remove(body, path) else {
        return Ok(Vec::new());
    };
    let fault = || Fault {
        path: path.to_vec(),
        message: format!("`{}` must be a map of text values", path.join(".")),
    };
    let Json::Object(map) = map else { return Err(fault()) };
    let mut texts = Vec::new();
    for (key, value) in map {
        texts.push((key, json::scalar_text(&value).ok_or_else(fault)?));
    }
    Ok(texts)
}
