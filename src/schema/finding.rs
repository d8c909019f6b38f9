//! What a check found, and the suggestions that go with it.

use std::fmt;

use crate::diagnostic::{Diagnostic, Place, did_you_mean, nearest};

/// More choices than this are not listed.
const LONGEST_LIST: usize = 12;

/// One thing that is wrong, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    /// Map keys and list indexes, from the root of what was checked.
    pub path: Vec<String>,
    /// What is wrong.
    pub message: String,
    /// A suggestion, or what to do.
    pub help: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FindingKind {
    /// A field that the schema lacks, and that resembles none that it has.
    UnknownField,
    /// A field that the schema lacks, and that resembles one that it has.
    MisspeltField,
    MissingField,
    WrongType,
    /// A value outside its bounds, pattern or enum, or a mistake in a short schema.
    Invalid,
}

impl Finding {
    pub(super) fn new(path: &[impl AsRef<str>], message: impl Into<String>) -> Self {
        Self::unplaced(message).at(path)
    }

    /// A finding about the whole of what was checked, until `at` places it.
    pub(super) fn unplaced(message: impl Into<String>) -> Self {
        Self {
            kind: FindingKind::Invalid,
            path: Vec::new(),
            message: message.into(),
            help: None,
        }
    }

    /// For the field at the end of `path`, which is none of `known`.
    pub(super) fn unknown_field(path: &[impl AsRef<str>], message: String, known: &[&str]) -> Self {
        let name = path.last().map_or("", AsRef::as_ref);
        let kind = match nearest(name, known.iter().copied()) {
            Some(_) => FindingKind::MisspeltField,
            None => FindingKind::UnknownField,
        };
        Self::new(path, message).of_kind(kind).choose_from(name, known)
    }

    pub(super) fn of_kind(self, kind: FindingKind) -> Self {
        Self { kind, ..self }
    }

    pub(super) fn at(self, path: &[impl AsRef<str>]) -> Self {
        Self {
            path: path.iter().map(|step| step.as_ref().to_owned()).collect(),
            ..self
        }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Suggests the choice that `word` misspells, or lists the choices if they are few.
    pub(super) fn choose_from(self, word: &str, choices: &[&str]) -> Self {
        match nearest(word, choices.iter().copied()) {
            Some(choice) => self.help(did_you_mean(choice)),
            None if (1..=LONGEST_LIST).contains(&choices.len()) => {
                self.help(format!("choose from {}", quoted(choices)))
            }
            None => self,
        }
    }

    /// Whether it is about a field's name, presence or type, and so holds whatever the values are.
    pub fn is_about_shape(&self) -> bool {
        self.kind != FindingKind::Invalid
    }

    /// The field that the schema lacks, if that is what is wrong.
    pub fn unknown_name(&self) -> Option<&str> {
        match self.kind {
            FindingKind::UnknownField | FindingKind::MisspeltField => self.path.last().map(String::as_str),
            _ => None,
        }
    }

    /// The same finding, where what was checked is a part of something larger.
    pub fn within(mut self, outer: &[&str]) -> Self {
        self.path.splice(0..0, outer.iter().map(|step| (*step).to_owned()));
        self
    }

    pub fn to_diagnostic(&self, place: &Place) -> Diagnostic {
        Diagnostic {
            help: self.help.clone(),
            ..place.error(&self.message)
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, " ({help})")?;
        }
        Ok(())
    }
}

pub(super) fn quoted(words: &[impl AsRef<str>]) -> String {
    words
        .iter()
        .map(|word| format!("`{}`", word.as_ref()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `path` with one more step.
pub(super) fn below(path: &[String], step: &str) -> Vec<String> {
    [path, &[step.to_owned()]].concat()
}
