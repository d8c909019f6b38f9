//! Where an object's body comes from, so that an error can point there.

use crate::{
    diagnostic::{Diagnostic, Place},
    object::Object,
    rule::{Child, Rule},
    template::{PieceId, Scope},
};

/// One object of a set.
pub struct Given {
    pub object: Object,
    pub origin: Origin,
}

pub enum Origin {
    /// A template, and a position among its documents.
    Document(PieceId, usize),
    /// A file of the chart.
    Chart(String),
}

impl Given {
    /// An error about the field at `path`.
    pub(super) fn error(&self, rule: &Rule, child: &Child, scope: &Scope, path: &[&str], message: &str) -> Diagnostic {
        let path: Vec<String> = path.iter().map(|step| (*step).to_owned()).collect();
        match &self.origin {
            Origin::Document(template, position) => {
                scope.locate_in_document(*template, *position, &path).error(message)
            }
            Origin::Chart(file) => {
                let place = rule.document.place(&["children", &child.id, "chart"]);
                place.error(format!("{file}: {message}"))
            }
        }
    }
}

/// What a body was rendered from, and in.
pub enum Writing {
    Template(Scope, PieceId),
    /// With its position among the template's documents.
    Document(Scope, PieceId, usize),
    /// Helm does not say which line gave a field, so this is where the rule names the chart.
    Chart(Place),
}

impl Writing {
    /// The line that writes `path`.
    pub fn locate(&self, path: &[String]) -> Place {
        match self {
            Self::Template(scope, template) => scope.locate(*template, path),
            Self::Document(scope, template, position) => scope.locate_in_document(*template, *position, path),
            Self::Chart(place) => place.clone(),
        }
    }
}
