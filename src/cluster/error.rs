//! A request that failed. All reading of the API server's wording is done here.

use std::time::Duration;

use serde_json::Value as Json;

use crate::object::{Kind, json};

/// `message` may quote the data that was sent: for a Secret, show only [`ApiError::without_data`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// The HTTP status, or 0 if no reply came.
    pub code: u16,
    pub message: String,
    pub causes: Vec<Cause>,
    /// For a list that has expired: the token with which a newer one goes on at the same name.
    pub resume: Option<Box<str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The connection could not be made, or broke. A write may have been carried out all the same.
    Disconnected,
    /// No reply came in time. A write may have been carried out all the same.
    TimedOut,
    /// The reply is not the JSON that was asked for.
    Unreadable,
    /// The write was held back, since this process no longer holds the Lease.
    NotLeading,
    /// The watch that would have the answer has only just started.
    NotListed,
    /// The cluster does not serve the kind, or the subresource.
    NotInstalled,
    /// Discovery fails for the kind, as it does while an aggregated API is down.
    Undiscovered,
    /// There is no such object, or no such namespace for it.
    Gone,
    /// The API server cannot continue from the `resourceVersion` that it was given.
    Expired,
    /// Any other answer of the API server; `code` tells which.
    Refused,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl Cause {
    fn read(cause: &Json) -> Self {
        let text = |key: &str| json::text(&cause[key]).to_owned();
        Self {
            reason: text("reason"),
            field: text("field"),
            message: text("message"),
        }
    }
}

impl ApiError {
    /// What the API server would answer about one object; a `code` of 0 stands for no answer.
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let kind = match code {
            0 => ErrorKind::Disconnected,
            404 => ErrorKind::Gone,
            410 => ErrorKind::Expired,
            _ => ErrorKind::Refused,
        };
        Self {
            kind,
            code,
            message: message.into(),
            causes: Vec::new(),
            resume: None,
        }
    }

    fn unanswered(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            ..Self::new(0, message)
        }
    }

    pub fn not_installed(kind: &Kind) -> Self {
        Self {
            kind: ErrorKind::NotInstalled,
            ..Self::new(404, format!("the kind {kind} is not installed"))
        }
    }

    pub(super) fn undiscovered(kind: &Kind, cause: &Self) -> Self {
        let message = format!("the kind {kind} is unavailable, as its discovery fails: {cause}");
        Self {
            kind: ErrorKind::Undiscovered,
            ..Self::new(cause.code, message)
        }
    }

    pub(super) fn timed_out(after: Duration) -> Self {
        Self::unanswered(
            ErrorKind::TimedOut,
            format!("the API server did not answer within {} s", after.as_secs()),
        )
    }

    pub(super) fn unreadable() -> Self {
        Self::unanswered(ErrorKind::Unreadable, "the reply is not the JSON that was asked for")
    }

    pub(super) fn not_leading() -> Self {
        Self::unanswered(
            ErrorKind::NotLeading,
            "not sent, as this operator no longer holds the Lease",
        )
    }

    pub(super) fn not_listed(kind: &Kind) -> Self {
        Self::unanswered(ErrorKind::NotListed, format!("the watch of {kind} has not listed yet"))
    }

    /// From an error below HTTP, whose innermost cause says most.
    pub fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut innermost = error;
        while let Some(source) = innermost.source() {
            innermost = source;
        }
        let mut message = innermost.to_string();
        // rustls goes on to list every algorithm that it knows, in hex.
        if let Some(at) = message.find("Context { signature_algorithm_id") {
            message.truncate(at);
        }
        Self::unanswered(ErrorKind::Disconnected, message)
    }

    pub fn from_status(code: u16, status: &Json) -> Self {
        let message = match status["message"].as_str() {
            Some(message) => message.to_owned(),
            None => format!("the API server answered {code}"),
        };
        let details = &status["details"];
        let kind = match code {
            // A 404 that names no object is about the kind or the subresource.
            404 if !details["name"].is_string() => ErrorKind::NotInstalled,
            404 => ErrorKind::Gone,
            410 => ErrorKind::Expired,
            500.. if message.contains("Too large resource version") => ErrorKind::Expired,
            _ => ErrorKind::Refused,
        };
        let causes = json::items(&details["causes"]).iter().map(Cause::read).collect();
        Self {
            kind,
            code,
            message,
            causes,
            resume: status["metadata"]["continue"]
                .as_str()
                .filter(|it| !it.is_empty())
                .map(Box::from),
        }
    }

    pub fn is_not_installed(&self) -> bool {
        self.kind == ErrorKind::NotInstalled
    }

    pub fn is_gone(&self) -> bool {
        self.kind == ErrorKind::Gone
    }

    /// The API server, or what stands before it, is down or out of reach.
    pub(super) fn is_outage(&self) -> bool {
        match self.kind {
            ErrorKind::Disconnected | ErrorKind::TimedOut => true,
            ErrorKind::Refused => matches!(self.code, 502..=504),
            _ => false,
        }
    }

    /// The write's guard held it back: the object has changed, gone or been replaced.
    pub fn is_stale(&self) -> bool {
        self.code == 409 || (self.code == 422 && self.causes.iter().any(|cause| cause.field == "metadata.uid"))
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    }

    pub fn is_over_quota(&self) -> bool {
        self.code == 403 && self.message.contains("exceeded quota")
    }

    pub fn forbidden_fields(&self) -> impl Iterator<Item = &str> {
        self.fields_with("FieldValueForbidden")
    }

    pub fn duplicate_fields(&self) -> impl Iterator<Item = &str> {
        self.fields_with("FieldValueDuplicate")
    }

    /// The CEL rules of a CRD that are over their budget of estimated cost, alone or together.
    pub fn costly_fields(&self) -> impl Iterator<Item = &str> {
        let costly = self
            .causes
            .iter()
            .filter(|cause| cause.message.contains("estimated rule cost"));
        costly.map(|cause| cause.field.as_str())
    }

    fn fields_with(&self, reason: &'static str) -> impl Iterator<Item = &str> {
        self.causes
            .iter()
            .filter(move |cause| cause.reason == reason)
            .map(|cause| cause.field.as_str())
    }

    pub fn is_about_immutable_field(&self) -> bool {
        let phrases = [
            "immutable",
            "may not change",
            "updates to statefulset spec",
            "cannot change",
        ];
        self.code == 422 && phrases.iter().any(|phrase| self.message.contains(phrase))
    }

    fn is_missing_right(&self) -> bool {
        self.code == 403 && self.message.contains(" cannot ") && self.message.contains(" in API group ")
    }

    /// Only the code and the fields, unless the refusal is of a kind that quotes nothing.
    pub fn without_data(&self) -> String {
        let may_quote = matches!(self.kind, ErrorKind::Refused | ErrorKind::Expired);
        if !may_quote || self.is_missing_right() || self.is_namespace_terminating() {
            return self.message.clone();
        }
        let fields = self.causes.iter().map(|cause| cause.field.as_str());
        let fields: Vec<&str> = fields.filter(|field| !field.is_empty()).collect();
        let place = if fields.is_empty() {
            String::new()
        } else {
            format!(" at {}", fields.join(", "))
        };
        format!(
            "refused with {}{place}; the server's words are withheld, as they may quote secret data",
            self.code
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_told_apart_by_what_it_names() {
        let kind = |code, status| ApiError::from_status(code, &status).kind;
        assert_eq!(kind(404, json!({})), ErrorKind::NotInstalled);
        assert_eq!(
            kind(404, json!({"details": {"kind": "pods", "name": "a"}})),
            ErrorKind::Gone
        );
        assert_eq!(
            kind(504, json!({"message": "Timeout: Too large resource version: 9"})),
            ErrorKind::Expired
        );
        assert_eq!(kind(504, json!({"message": "Timeout"})), ErrorKind::Refused);
    }
}
