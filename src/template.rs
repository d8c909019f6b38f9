//! Jinja templates in which a value can never change the shape of what it is written into.
//!
//! At load, each `{{ e }}` is rewritten to keep `e`'s value aside and print a numbered marker. The output then holds no
//! data: it is parsed as YAML, and the values go into the tree.
//!
//! A render ends within its budget of fuel, depth and output, and no error made here quotes a value. Both assume a
//! thread with a stack of [`STACK_BYTES`].

mod attributes;
mod budget;
mod convert;
mod counterparts;
mod custom;
mod documents;
mod environment;
mod familiar;
mod file;
mod fill;
mod filters;
mod flaw;
mod habits;
mod lets;
mod library;
mod mode;
mod origin;
mod piece;
mod rewrite;
mod scope;
mod served;
mod strict;
#[cfg(test)]
mod tests;
mod trace;
mod usage;
mod value;

use std::fmt;

pub use minijinja::Value;

pub use self::{
    budget::STACK_BYTES,
    convert::{from_json, from_shared, traced},
    counterparts::for_name as counterpart_of_name,
    library::{Library, PieceId},
    mode::Mode,
    scope::Scope,
    trace::Trace,
    usage::{Link, Reference, Usage},
    value::{Lets, ValueTemplate},
};
use crate::diagnostic::Diagnostic;

/// Why an evaluation gave no value.
#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// The template or its data is wrong.
    Invalid(Diagnostic),
    /// The author's own words, from `fail` or `required`. They are shown as they are.
    Refused(Diagnostic),
    /// It reads an input that cannot be read now, so whatever depends on it stays as it is.
    Unavailable(String),
}

impl Error {
    pub fn into_diagnostic(self) -> Diagnostic {
        match self {
            Self::Invalid(diagnostic) | Self::Refused(diagnostic) => diagnostic,
            Self::Unavailable(message) => Diagnostic::new(message),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(diagnostic) => diagnostic.fmt(f),
            Self::Refused(Diagnostic { message, .. }) | Self::Unavailable(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

/// Carries the error out through minijinja, where [`piece::Piece::explain`] finds it again.
impl From<Error> for minijinja::Error {
    fn from(error: Error) -> Self {
        fault(error.to_string()).with_source(error)
    }
}

/// An error that is a sentence of its own. One that goes on from "the expression ..." is a [`flaw::Flaw`].
fn fault(message: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, message.into())
}
