//! What can be wrong with the value of an expression.

use super::{budget::Exceeded, fault};

pub const MAX_DEPTH: usize = 120;

/// Each finishes the sentence "the expression ...". None quotes the value, which may be a Secret's data.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("is undefined")]
    Undefined,
    #[error("holds an undefined value")]
    HoldsUndefined,
    #[error("holds a value that {0}")]
    Holds(Box<Flaw>),
    #[error("has a key that {0}")]
    Key(Box<Flaw>),
    #[error("is {0}, where text is needed")]
    NotText(&'static str),
    #[error("is not data (is a call missing its parentheses?)")]
    NotData,
    #[error("is a number that JSON cannot hold")]
    NotJsonNumber,
    #[error("must be a list or a map")]
    NotCollection,
    #[error("is a dot segment, which no URL can hold")]
    DotSegment,
    #[error("is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("is too large")]
    TooLarge,
    #[error("is too large: {0}")]
    OverBudget(Exceeded),
    #[error("is required")]
    Required,
    #[error("is refused with an empty message")]
    EmptyRefusal,
    /// In the words of a filter, or of the engine.
    #[error("failed: {0}")]
    Failed(String),
}

impl Flaw {
    /// The flaw of an expression in which a filter was given a value with this one.
    pub fn in_argument(self) -> Self {
        match self {
            Self::Undefined | Self::HoldsUndefined => Self::HoldsUndefined,
            flaw => Self::Holds(Box::new(flaw)),
        }
    }

    pub fn comes_from_undefined(&self) -> bool {
        match self {
            Self::Undefined | Self::HoldsUndefined => true,
            Self::Holds(inner) | Self::Key(inner) => inner.comes_from_undefined(),
            _ => false,
        }
    }
}

impl From<Exceeded> for Flaw {
    fn from(limit: Exceeded) -> Self {
        Self::OverBudget(limit)
    }
}

/// Carries the flaw out through minijinja, where [`super::piece::Piece::explain`] finds it again.
impl From<Flaw> for minijinja::Error {
    fn from(flaw: Flaw) -> Self {
        fault(flaw.to_string()).with_source(flaw)
    }
}
