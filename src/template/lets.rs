//! The `let` values of one pass. Each is worked out again only once a name that it has read is set anew.

use std::collections::HashMap;

use minijinja::Value;

use super::Error;
use crate::object::json::fingerprint;

/// A set of names, each as one of 64 bits. Two names may share one, which only costs an evaluation.
#[derive(Clone, Copy, Default)]
pub struct Names(u64);

impl Names {
    fn of(name: &str) -> Self {
        Self(1 << (fingerprint(&name) % 64))
    }
}

#[derive(Default)]
pub struct LetValues {
    known: HashMap<String, (Result<Value, Error>, Names)>,
    /// By the value that is being worked out.
    read: Names,
}

impl LetValues {
    pub fn note_read(&mut self, name: &str) {
        self.read.0 |= Names::of(name).0;
    }

    /// An error goes in any case, since it may have come of the budget.
    pub fn note_set(&mut self, name: &str) {
        let name = Names::of(name);
        self.known
            .retain(|_, (value, read)| value.is_ok() && read.0 & name.0 == 0);
    }

    pub fn forget_errors(&mut self) {
        self.known.retain(|_, (value, _)| value.is_ok());
    }

    pub fn get(&mut self, name: &str) -> Option<Result<Value, Error>> {
        let (value, read) = self.known.get(name)?;
        self.read.0 |= read.0;
        Some(value.clone())
    }

    /// Returns what to give to [`LetValues::end`].
    pub fn begin(&mut self) -> Names {
        std::mem::take(&mut self.read)
    }

    pub fn end(&mut self, name: &str, value: Result<Value, Error>, read_before: Names) {
        self.known.insert(name.to_owned(), (value, self.read));
        self.read.0 |= read_before.0;
    }
}
