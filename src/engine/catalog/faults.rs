//! Why the files give no revision of a rule, in words that may be stored in a ConfigMap.

use std::path::Path;

use super::doubts::Doubts;
use crate::{
    diagnostic::Diagnostic,
    directory::{Directory, bundle_of},
};

#[derive(Debug, Clone)]
pub struct Fault {
    /// `None` if that is not known.
    rule: Option<String>,
    /// The file or folder that may hold any rule.
    file: String,
    pub message: String,
}

impl Fault {
    pub(super) fn of_everything(message: &str) -> Self {
        Self {
            rule: None,
            file: String::new(),
            message: message.to_owned(),
        }
    }

    pub(super) fn all(directory: &Directory, doubts: &Doubts) -> Vec<Self> {
        let mut faults = Vec::new();
        for broken in directory.broken.iter().filter(|broken| broken.is_in("rules")) {
            faults.extend(broken.errors.first().map(|error| Self {
                rule: broken.rule.clone(),
                file: broken.file.clone(),
                message: describe(error, directory),
            }));
        }
        for (rule, doubt) in doubts.all() {
            faults.push(Self {
                rule: Some(rule.to_string()),
                file: String::new(),
                message: doubt.to_string(),
            });
        }
        faults
    }

    pub fn holds(&self, rule: &str, file: &str) -> bool {
        let is_in_file = Path::new(file).starts_with(&self.file);
        match &self.rule {
            // The name itself may be what is wrong.
            Some(name) => name == rule || (is_in_file && !self.file.is_empty()),
            None => is_in_file,
        }
    }

    /// What to call a rule that has never run.
    pub fn name(&self) -> String {
        let name = self.rule.as_deref().unwrap_or(bundle_of(&self.file));
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "-_".contains(*c);
        name.chars().filter(is_allowed).take(63).collect()
    }
}

/// A values file may be a secret, so nothing is quoted from one.
fn describe(error: &Diagnostic, directory: &Directory) -> String {
    match &error.place {
        Some(place) if directory.values.contains(&place.source) => {
            format!(
                "{}:{}: this setting is refused; the log says why",
                place.source.name,
                place.position().0
            )
        }
        _ => format!("{:.1000}", error.to_string()),
    }
}
