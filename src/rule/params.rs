//! A rule's parameters, from their defaults and the administrator's settings.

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
        let parts = argument.split_once('=').and_then(|(target, text)| Some((target.split_once('.')?, text)));
        let ((rule, name), text) = parts.ok_or("expected RULE.NAME=VALUE")?;
        let value = yaml::from_str(text).ok().filter(|value| !value.is_null()).unwrap_or_else(|| text.into());
        Ok(Self { rule: rule.into(), name: name.into(), text: Some(text.into()), value, place: None })
    }
}

impl Setting {
    /// The settings in a document of the form `{RULE: {NAME: VALUE}}`.
    pub fn read(document: &Document) -> Result<Vec<Self>, Diagnostic> {
        let misshapen =
            |path: &[&str]| document.place(path).error("expected a map").help("write `RULE: {NAME: VALUE}`");
        let mut settings = Vec::new();
        for (rule, values) in document.value.as_object().ok_or_else(|| misshapen(&[]))? {
            for (name, value) in values.as_object().ok_or_else(|| misshapen(&[rule]))? {
                let scalar = document.node.find(&[rule, name]).1.scalar().filter(|_| !value.is_null());
                let (text, place) = (scalar.map(|text| text.text.to_string()), Some(document.key_place(&[rule, name])));
                settings.push(Self { rule: rule.clone(), name: name.clone(), text, value: value.clone(), place });
            }
        }
        Ok(settings)
    }

    pub fn error(&self, cause: &str) -> Diagnostic {
        let message = format!("the setting `{}.{}` {cause}", self.rule, self.name);
        Diagnostic { place: self.place.clone(), ..Diagnostic::new(message) }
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
    let settings: Vec<&Setting> = settings.iter().filter(|setting| setting.rule == rule).collect();
    for unknown in settings.iter().filter(|setting| !params.contains_key(&setting.name)) {
        errors.push(unknown.error("names no parameter").suggest(&unknown.name, params.keys()));
    }
    let resolve_one = |name: &str, param: &Param| {
        let here = document.key_place(&["params", name]);
        let Some(setting) = settings.iter().rfind(|setting| setting.name == name) else {
            let purpose = param.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            let missing = here.error(format!("the parameter `{name}` has no value{purpose}"));
            let default =
                param.default.clone().ok_or_else(|| missing.help(format!("use --set {rule}.{name}=VALUE")))?;
            return check_enum(param, default, || here.error(format!("the default of `{name}` is not in its enum")));
        };
        let model = param.default.as_ref().or(param.allowed.as_ref().and_then(|allowed| allowed.first()));
        let value = match (model, &setting.text) {
            (Some(Json::String(_)), Some(text)) => text.as_str().into(),
            _ => setting.value.clone(),
        };
        match model.map(type_name).filter(|wanted| *wanted != type_name(&value)) {
            Some(wanted) => Err(setting.error(&format!("must be {wanted}"))),
            None => check_enum(param, value, || setting.error("is not an allowed value")),
        }
    };
    let resolved = params.iter().map(|(name, param)| (name.clone(), resolve_one(name, param)));
    resolved.map(|(name, value)| (name, value.map_err(|error| errors.push(error)).unwrap_or_default())).collect()
}

fn check_enum(param: &Param, value: Json, error: impl Fn() -> Diagnostic) -> Result<Json, Diagnostic> {
    match &param.allowed {
        Some(allowed) if !allowed.contains(&value) => {
            Err(error().suggest(json::text(&value), allowed.iter().filter_map(json::scalar_text)))
        }
        _ => Ok(value),
    }
}
