//! `schemas/`: the CRDs of other projects' kinds, for the commands that have no cluster to ask.
//!
//! A running operator asks its cluster instead. So nothing here is part of a rule's revision, and a rule runs the same
//! with the folder as without it.

use std::path::Path;

use super::{check_identity, files};
use crate::{
    diagnostic::Diagnostic,
    object::crd::Crd,
    yaml::{self, Document},
};

pub const FOLDER: &str = "schemas";

#[derive(Default)]
pub struct Schemas {
    pub crds: Vec<Document>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Schemas {
    pub fn read(root: &Path) -> Self {
        let mut schemas = Self::default();
        for source in files::read_folder(root, Path::new(FOLDER), files::is_data).into_values() {
            match source.and_then(|source| yaml::documents(&source)) {
                Ok(documents) => {
                    for document in documents.into_iter().flat_map(Document::items) {
                        schemas.add(document);
                    }
                }
                Err(error) => schemas.errors.push(error),
            }
        }
        schemas
    }

    fn add(&mut self, document: Document) {
        // The folder's name is a common one, so it may also hold JSON Schemas for an editor.
        if document.value.get("apiVersion").is_none() && document.value.get("kind").is_none() {
            let warning = document.place(&["kind"]).error("this is no CRD, so it is not used");
            self.warnings.push(warning.help("move it out of schemas/"));
            return;
        }
        match check(&document) {
            Ok(()) => self.crds.push(document),
            Err(error) => self.errors.push(error),
        }
    }
}

fn check(document: &Document) -> Result<(), Diagnostic> {
    check_identity(document)?;
    if document.value["kind"] != "CustomResourceDefinition" {
        let error = document
            .place(&["kind"])
            .error("this is not a CustomResourceDefinition");
        return Err(error.help("move it out of schemas/"));
    }
    let crd = Crd::new(&document.value);
    let is_named = !crd.kind_name().is_empty() && !crd.plural().is_empty() && crd.scope().is_some();
    let has_schemas = crd.versions().next().is_some() && crd.versions().all(|version| version.schema().is_some());
    if !is_named || !has_schemas {
        let error = document.key_place(&["spec"]).error("this CRD is not complete");
        return Err(error.help("it needs a kind, a plural, a scope, and at least one version, each with a schema"));
    }
    Ok(())
}
