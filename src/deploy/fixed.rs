//! The objects of `install/`.

use serde_json::Value as Json;

use crate::{
    diagnostic::Diagnostic,
    directory::Directory,
    object::{Object, crd::Crd},
    schema,
    yaml::Document,
};

const CREATE: &str = "operule.dev/create";
const IF_MISSING: &str = "if-missing";

#[derive(Default)]
pub struct Fixed {
    /// Printed with the rest.
    pub applied: Vec<Json>,
    /// Left to the operator, which creates each when it can.
    pub deferred: Vec<Object>,
}

impl Fixed {
    pub fn sort(documents: &[Document], directory: &Directory) -> Result<Self, Diagnostic> {
        let mut fixed = Self::default();
        for document in documents {
            let object = Object::new(document.value.clone());
            if object["metadata"]["annotations"][CREATE].is_null() {
                fixed.applied.push(object.to_json());
            } else {
                check_deferred(document, &object, directory)?;
                fixed.deferred.push(object);
            }
        }
        Ok(fixed)
    }

    /// kubectl looks up every kind before it applies anything.
    pub fn notes(&self, crds: &[&Json]) -> Vec<String> {
        let mut notes = Vec::new();
        for object in self.applied.iter().cloned().map(Object::new) {
            let kind = object.kind();
            if crds.iter().any(|crd| Crd::new(crd).version_of(&kind).is_some()) {
                notes.push(format!(
                    "{} needs its CRD first, so in a new cluster apply twice, or annotate it `{CREATE}: {IF_MISSING}`",
                    object.key()
                ));
            }
        }
        notes
    }
}

fn check_deferred(document: &Document, object: &Object, directory: &Directory) -> Result<(), Diagnostic> {
    let place = document.place(&["metadata", "annotations", CREATE]);
    if object.annotation(CREATE) != Some(IF_MISSING) {
        let error = place.error(format!("the only value of `{CREATE}` is `{IF_MISSING}`"));
        return Err(error.help("write that, or remove the annotation"));
    }
    let kind = object.kind();
    if kind.is_secret() {
        let error = place.error("this Secret would reach the operator in a ConfigMap");
        return Err(error.help("remove the annotation"));
    }
    let resource = schema::describe_or_guess(directory.known_crds(), &kind);
    if resource.namespaced && object.namespace().is_empty() {
        let error = place.error("the operator cannot tell where to create this object");
        return Err(error.help("give it a `metadata.namespace`"));
    }
    Ok(())
}
