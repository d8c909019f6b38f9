//! A template that gives any number of YAML documents.

use serde_json::Value as Json;

use super::{
    Error, PieceId, Scope,
    fill::{Fault, Output},
};
use crate::{
    diagnostic::{Diagnostic, Place},
    yaml,
};

impl Scope {
    /// Each document that is not empty, with its position among all.
    pub fn documents(&self, id: PieceId) -> Result<Vec<(usize, Json)>, Error> {
        let mut output = self.run(id)?;
        let roots = yaml::parse(&output.text).map_err(|error| explain(&output, error.into()))?;
        let mut documents = Vec::new();
        for (position, root) in roots.iter().enumerate() {
            let built = yaml::build(root, &mut output).map_err(|fault| explain(&output, fault))?;
            documents.extend(built.filter(|value| !value.is_null()).map(|value| (position, value)));
        }
        Ok(documents)
    }

    /// The template line that writes `path` in the document at this position.
    pub fn locate_in_document(&self, id: PieceId, position: usize, path: &[String]) -> Place {
        let located = self.run(id).ok().and_then(|output| {
            let roots = yaml::parse(&output.text).ok()?;
            let (key, _) = roots.get(position)?.find(path);
            Some(output.locate(key.range.start))
        });
        located.unwrap_or_else(|| self.library().place(id).clone())
    }
}

fn explain(output: &Output<'_>, fault: Fault) -> Diagnostic {
    match fault {
        Fault::Hole(error) => error,
        Fault::Yaml(error) => {
            let place = output.locate(error.range.start);
            error.at(&place)
        }
    }
}
