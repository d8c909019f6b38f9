//! A rule's parameters, from their defaults and the administrator's settings.

use std::{collections::HashMap, mem::discriminant};

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::format::Param;
use crate::{
    diagnostic::{Diagnostic, Place},
    object::json,
    yaml::{self, Document},
};

/// One value from `--set` or `--values`.
#[derive(Debug, Clone)]
pub struct Setting {
    pub rule: String,
    pub name: String,
    /// As it was written, if it is a scalar, for a parameter that is a string.
    text: Option<String>,
    value: Json,
    place: Option<Place>,
}

impl std::str::FromStr for Setting {
    type Err = &'static str;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected RULE.NAME=VALUE";
        let (target, text) = argument.split_once('=').ok_or(FORM)?;
        let (rule, name) = target.split_once('.').ok_or(FORM)?;
        let value = yaml::from_str(text)
            .ok()
            .filter(|value| !value.is_null())
            .unwrap_or_else(|| text.into());
        Ok(Self {
            rule: rule.into(),
            name: name.into(),
            text: Some(text.into()),
            value,
            place: None,
        })
    }
}

impl Setting {
    /// For a value that already has its parameter's type.
    pub fn exact(rule: &str, name: &str, value: Json) -> Self {
        Self {
            rule: rule.to_owned(),
            name: name.to_owned(),
            text: None,
            value,
            place: None,
        }
    }

    /// The settings in a document of the form `{RULE: {NAME: VALUE}}`.
    pub fn read(document: &Document) -> Result<Vec<Self>, Diagnostic> {
        let misshapen = |path: &[&str]| {
            document
                .place(path)
                .error("expected a map")
                .help("write `RULE: {NAME: VALUE}`")
        };
        let mut settings = Vec::new();
        for (rule, values) in document.value.as_object().ok_or_else(|| misshapen(&[]))? {
            for (name, value) in values.as_object().ok_or_else(|| misshapen(&[rule]))? {
                let (_, node) = document.node.find(&[rule, name]);
                let text = match node.scalar() {
                    Some(scalar) if !value.is_null() => Some(scalar.text.to_string()),
                    _ => None,
                };
                let place = Some(document.key_place(&[rule, name]));
                settings.push(Self {
                    rule: rule.clone(),
                    name: name.clone(),
                    text,
                    value: value.clone(),
                    place,
                });
            }
        }
        Ok(settings)
    }

    pub fn error(&self, cause: &str) -> Diagnostic {
        let message = format!("the setting `{}.{}` {cause}", self.rule, self.name);
        Diagnostic {
            place: self.place.clone(),
            ..Diagnostic::new(message)
        }
    }
}

fn type_name(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "true or false",
        Json::Number(_) => "a number",
        Json::String(_) => "text",
        Json::Array(_) => "a list, such as [a, b]",
        Json::Object(_) => "a map, such as {a: b}",
    }
}

pub fn resolve(
    rule: &str,
    params: &IndexMap<String, Param>,
    settings: &[Setting],
    document: &Document,
    errors: &mut Vec<Diagnostic>,
) -> Json {
    let mut latest: HashMap<&str, &Setting> = HashMap::new();
    for setting in settings.iter().filter(|setting| setting.rule == rule) {
        if !params.contains_key(&setting.name) {
            errors.push(
                setting
                    .error("names no parameter")
                    .suggest(&setting.name, params.keys()),
            );
        }
        latest.insert(&setting.name, setting);
    }
    let mut values = serde_json::Map::new();
    for (name, param) in params {
        let value = match latest.get(name.as_str()) {
            Some(setting) => set_value(param, setting),
            None => default_value(param, rule, name, &document.key_place(&["params", name])),
        };
        let value = value.unwrap_or_else(|error| {
            errors.push(error);
            Json::Null
        });
        values.insert(name.clone(), value);
    }
    values.into()
}

fn default_value(param: &Param, rule: &str, name: &str, place: &Place) -> Result<Json, Diagnostic> {
    let Some(default) = param.default.clone() else {
        let purpose = param
            .description
            .as_ref()
            .map(|text| format!(": {text}"))
            .unwrap_or_default();
        let error = place.error(format!("the parameter `{name}` has no value{purpose}"));
        return Err(error.help(format!("use --set {rule}.{name}=VALUE")));
    };
    check_enum(param, default, || {
        place.error(format!("the default of `{name}` is not in its enum"))
    })
}

/// The type is that of the default, or else of the first allowed value.
fn set_value(param: &Param, setting: &Setting) -> Result<Json, Diagnostic> {
    let model = param.default.as_ref().or_else(|| param.allowed.as_ref()?.first());
    let value = match (model, &setting.text) {
        (Some(Json::String(_)), Some(text)) => text.as_str().into(),
        _ => setting.value.clone(),
    };
    if let Some(model) = model
        && discriminant(model) != discriminant(&value)
    {
        return Err(setting.error(&format!("must be {}", type_name(model))));
    }
    check_enum(param, value, || setting.error("is not an allowed value"))
}

fn check_enum(param: &Param, value: Json, error: impl Fn() -> Diagnostic) -> Result<Json, Diagnostic> {
    match &param.allowed {
        Some(allowed) if !allowed.contains(&value) => {
            Err(error().suggest(json::text(&value), allowed.iter().filter_map(json::scalar_text)))
        }
        _ => Ok(value),
    }
}
