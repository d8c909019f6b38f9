//! A request that failed.

use serde_json::Value as Json;

use crate::object::{Kind, json};

/// `message` may quote the data that was sent: for a Secret, show only [`ApiError::without_data`].
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if no reply came.
    pub code: u16,
    pub message: String,
    pub causes: Vec<Cause>,
    /// Whether the reply names an object. A 404 that does not is about the kind or the subresource.
    pub names_object: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl ApiError {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), names_object: code != 0, causes: Vec::new() }
    }

    pub fn not_installed(kind: &Kind) -> Self {
        Self { code: 404, message: format!("the kind {kind} is not installed"), ..Self::default() }
    }

    /// From an error below HTTP, whose innermost cause says most.
    pub fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |error| (*error).source()).last();
        Self::new(0, innermost.unwrap_or(error).to_string())
    }

    pub fn from_status(code: u16, status: &Json) -> Self {
        let text = |value: &Json| json::text(value).to_owned();
        let cause = |cause: &Json| Cause {
            reason: text(&cause["reason"]),
            field: text(&cause["field"]),
            message: text(&cause["message"]),
        };
        Self {
            code,
            message: status["message"]
                .as_str()
                .map_or_else(|| format!("the API server answered {code}"), str::to_owned),
            causes: json::items(&status["details"]["causes"]).iter().map(cause).collect(),
            names_object: status["details"]["name"].is_string(),
        }
    }

    pub fn is_not_installed(&self) -> bool {
        self.code == 404 && !self.names_object
    }

    pub fn is_gone(&self) -> bool {
        self.code == 404 && self.names_object
    }

    /// The write's guard held it back: the object has changed, gone or been replaced.
    pub fn is_stale(&self) -> bool {
        self.code == 409 || (self.code == 422 && self.causes.iter().any(|cause| cause.field == "metadata.uid"))
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    }

    pub fn forbidden_fields(&self) -> impl Iterator<Item = &str> {
        self.causes.iter().filter(|cause| cause.reason == "FieldValueForbidden").map(|cause| cause.field.as_str())
    }

    pub fn duplicate_fields(&self) -> impl Iterator<Item = &str> {
        self.causes.iter().filter(|cause| cause.reason == "FieldValueDuplicate").map(|cause| cause.field.as_str())
    }

    pub fn is_about_immutable_field(&self) -> bool {
        let phrases = ["immutable", "may not change", "updates to statefulset spec", "cannot change"];
        self.code == 422 && phrases.iter().any(|phrase| self.message.contains(phrase))
    }

    /// Only the code and the fields, unless the refusal is of a kind that quotes nothing.
    pub fn without_data(&self) -> String {
        let is_rbac = self.code == 403 && self.message.contains(" cannot ") && self.message.contains(" in API group ");
        if matches!(self.code, 0 | 404) || is_rbac || self.is_namespace_terminating() {
            return self.message.clone();
        }
        let fields: Vec<&str> =
            self.causes.iter().map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
        let fields = if fields.is_empty() { String::new() } else { format!(" at {}", fields.join(", ")) };
        format!("refused with {}{fields}; the server's words are withheld, as they may quote secret data", self.code)
    }
}
