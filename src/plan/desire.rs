//! What a child should be: its identity, its body and the hash of that.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value as Json, json};

use super::generate::Values;
use crate::{
    diagnostic::Place,
    hooks::{ownership, recreate},
    object::{Key, Kind, Object, is_valid_name, json, path},
    rule::{Child, Update},
    template::{Error, Scope, ValueTemplate, from_json},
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

/// The namespace that a child or input names, or else the parent's. Empty for a cluster-scoped kind.
pub fn namespace(
    template: Option<&ValueTemplate>,
    kind: &Kind,
    is_namespaced: bool,
    parent: &Object,
    scope: &Scope,
    place: impl Fn() -> Place,
) -> Result<String, Error> {
    let given = template.map(|template| template.text(scope)).transpose()?.flatten();
    let fault = |message: String| template.map_or_else(&place, |template| template.place.clone()).error(message);
    match (given, is_namespaced) {
        (None, false) => Ok(String::new()),
        (Some(_), false) => Err(fault(format!("a {} has no namespace", kind.kind)).help("remove `namespace`").into()),
        (Some(given), true) if is_valid_name(&given) => Ok(given),
        (Some(given), true) => Err(fault(format!("{given:?} is not a namespace's name")).into()),
        (None, true) if parent.namespace().is_empty() => {
            Err(fault("the parent has no namespace to pass on".to_owned()).help("give `namespace`").into())
        }
        (None, true) => Ok(parent.namespace().to_owned()),
    }
}

/// The name that a child or input gives, or else the parent's.
pub fn name(template: Option<&ValueTemplate>, parent: &Object, scope: &Scope) -> Result<String, Error> {
    let Some(template) = template else { return Ok(parent.name().to_owned()) };
    match template.text(scope)? {
        Some(name) if is_valid_name(&name) => Ok(name),
        Some(name) => Err(template.place.error(format!("{name:.80?} is not an object's name")).into()),
        None => Ok(parent.name().to_owned()),
    }
}

pub struct Desired {
    /// The render, without marks or generated values.
    pub body: Json,
    /// The generated values that the template does not give itself, as they are sent.
    pub generated: Vec<(String, Json)>,
    /// Whether one of those was just made.
    pub has_new_values: bool,
    /// Of all that we keep up to date; under `recreate`, then a dot and the hash of what needs a new object.
    pub hash: String,
}

impl Desired {
    /// The whole object.
    pub fn with_generated(&self) -> Json {
        let mut body = self.body.clone();
        self.generated.iter().for_each(|(key, value)| json::slot(&mut body, &["data", key]).clone_from(value));
        body
    }
}

pub fn desire(child: &Child, key: &Key, scope: &Scope, values: &Values) -> Result<Desired, Error> {
    let mut body = json!({});
    if let Some(piece) = child.body {
        let scope = scope.with("generated", from_json(values.for_templates()));
        let fault = |path: &[&str], message: String| {
            let path: Vec<String> = path.iter().map(|step| (*step).to_owned()).collect();
            Error::from(scope.locate(piece, &path).error(message))
        };
        body = scope
            .json(piece)?
            .filter(Json::is_object)
            .ok_or_else(|| fault(&[], "the template gives no object".into()))?;
        normalise(&mut body, &child.kind, key).map_err(|(path, message)| fault(&path, message))?;
    }
    json::merge_patch(&mut body, &identity(&child.kind, key));
    let is_given = |key: &str| body["data"].get(key).is_some() || body["binaryData"].get(key).is_some();
    let wanted = || values.iter().filter(|value| !is_given(&value.key));
    Ok(Desired {
        generated: wanted().map(|value| (value.key.clone(), value.stored.clone().into())).collect(),
        has_new_values: wanted().any(|value| value.is_new),
        hash: hash(child, &body),
        body,
    })
}

pub fn identity(kind: &Kind, key: &Key) -> Json {
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": key.name}});
    if !key.namespace.is_empty() {
        object["metadata"]["namespace"] = key.namespace.as_str().into();
    }
    object
}

/// The path of a field in a body, and what is wrong with it.
type Fault = (Vec<&'static str>, String);

fn normalise(body: &mut Json, kind: &Kind, key: &Key) -> Result<(), Fault> {
    json::drop_nulls(body);
    if body.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
        return Err((vec!["metadata"], "`metadata` must be a map".to_owned()));
    }
    let fixed: [(&[&str], &str); 4] = [
        (&["apiVersion"], &kind.api_version),
        (&["kind"], &kind.kind),
        (&["metadata", "name"], &key.name),
        (&["metadata", "namespace"], &key.namespace),
    ];
    for (path, wanted) in fixed {
        if json::remove(body, path).is_some_and(|given| json::scalar_text(&given).as_deref() != Some(wanted)) {
            return Err((path.to_vec(), format!("`{}` contradicts the rule, which gives {wanted:?}", path.join("."))));
        }
    }
    json::remove(body, &["status"]);
    SERVER_FIELDS.iter().for_each(|field| drop(json::remove(body, &["metadata", field])));
    for field in ["labels", "annotations"] {
        let mut texts = take_texts(body, &["metadata", field])?;
        texts.retain(|(key, _)| {
            ![ownership::LABEL, ownership::SEAL, ownership::HASH, ownership::FIELDS].contains(&key.as_str())
        });
        texts.into_iter().for_each(|(key, text)| *json::slot(body, &["metadata", field, &key]) = text.into());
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
    let Some(map) = json::remove(body, path) else { return Ok(Vec::new()) };
    let texts = json::entries(&map).map(|(key, value)| Some((key.clone(), json::scalar_text(value)?)));
    let texts = texts.collect::<Option<_>>().filter(|_| map.is_object());
    texts.ok_or_else(|| (path.to_vec(), format!("`{}` must be a map of text values", path.join("."))))
}

/// Stored on children, so the same render must give the same hash in every release.
fn hash(child: &Child, body: &Json) -> String {
    let digest = |value: &Json| json::sha256(&serde_json::to_vec(value).unwrap_or_default())[..24].to_owned();
    let in_place = || -> Json {
        let found = path::locate(&child.in_place, body);
        found
            .iter()
            .filter_map(|location| Some(json!([path::describe(location), path::get(body, location)?])))
            .collect()
    };
    let mut managed = Cow::Borrowed(body);
    if !child.create_only.is_empty() {
        path::cut(&child.create_only, managed.to_mut());
    }
    match child.update {
        Update::Apply => digest(&managed),
        Update::Never => digest(&in_place()),
        Update::Recreate => {
            let fixed = recreate::fixed_part(&managed, &[&child.in_place]);
            format!("{}.{}", digest(&json!([managed["metadata"], in_place()])), digest(&fixed))
        }
    }
}
