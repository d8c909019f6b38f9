//! `served(apiVersion, kind)`. A render cannot wait for a cluster, so the kinds are found at load and answered beforehand.

use std::{collections::BTreeMap, ops::Range};

use minijinja::{State, Value};

use super::{Error, Library, Scope, fault, piece::Piece};
use crate::{diagnostic::Place, object::Kind};

pub const NAME: &str = "served";
/// No template can spell it.
const ANSWERS: &str = "#served";
const NEEDS_LITERALS: &str = "`served` takes an API version and a kind, both as fixed text";

#[derive(Debug)]
struct Answers(BTreeMap<Kind, Result<bool, Error>>);

impl minijinja::value::Object for Answers {}

fn served(state: &State<'_, '_>, api_version: &str, kind: &str) -> Result<bool, minijinja::Error> {
    let answers = state
        .lookup(ANSWERS)
        .and_then(|value| value.downcast_object::<Answers>());
    let answers = answers.ok_or_else(|| fault("`served` cannot be used here"))?;
    let answer = answers.0.get(&Kind::new(api_version, kind));
    Ok(answer.ok_or_else(|| fault(NEEDS_LITERALS))?.clone()?)
}

impl Scope {
    /// An error fails whatever asks about that kind.
    pub fn set_served(&self, answers: BTreeMap<Kind, Result<bool, Error>>) {
        self.set(ANSWERS, Value::from_object(Answers(answers)));
    }
}

impl Library {
    /// The kinds that `served` is asked about, each with the first place that does.
    pub fn served_kinds(&self) -> &BTreeMap<Kind, Place> {
        &self.served_kinds
    }

    pub(super) fn note_served_kinds(&mut self, piece: &Piece) {
        if self.has_own_served || piece.usage.served_calls.is_empty() {
            return;
        }
        // Only now, so that elsewhere the name stays free for an optional argument of `render`.
        self.environment.add_function(NAME, served);
        for (arguments, range) in &piece.usage.served_calls {
            self.note_served_kind(arguments, piece, range);
        }
    }

    fn note_served_kind(&mut self, arguments: &[Option<String>], piece: &Piece, range: &Range<usize>) {
        let place = piece.origin.locate(range);
        let kind = match arguments {
            [Some(api_version), Some(kind)] => Some(Kind::new(api_version, kind)),
            _ => None,
        };
        match kind.filter(is_well_formed) {
            Some(kind) => {
                self.served_kinds.entry(kind).or_insert(place);
            }
            None => self.errors.push(
                place
                    .error(NEEDS_LITERALS)
                    .help(r#"write it like served("cert-manager.io/v1", "Certificate")"#),
            ),
        }
    }
}

/// A slip here would be a kind that is never served.
fn is_well_formed(kind: &Kind) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c))
    };
    let has_version = !kind.version().contains('.') && (kind.api_version == "v1" || !kind.group().is_empty());
    let is_word = !kind.kind.is_empty() && kind.kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    kind.api_version.splitn(2, '/').all(is_name) && has_version && is_word
}
