//! Warns of CRDs that are in the wrong folder.

use crate::{
    diagnostic::Diagnostic,
    directory::{Directory, goes_with},
    object::crd::Crd,
};

pub fn warnings(directory: &Directory) -> Vec<Diagnostic> {
    let mut warnings = directory.schemas.warnings.clone();
    // A file that cannot be read may hold a rule for any kind.
    if directory
        .broken
        .iter()
        .any(|broken| broken.is_in("rules") && broken.rule.is_none())
    {
        return warnings;
    }
    for document in &directory.crds {
        let crd = Crd::new(&document.value);
        if directory
            .parents
            .iter()
            .any(|parent| parent.is(crd.group(), crd.kind_name()))
        {
            continue;
        }
        let mut message = format!("{} is no rule's parent", crd.kind_name());
        if directory.rules.iter().any(|rule| goes_with(document, rule)) {
            message += ", yet `manifests` and `--install-crds` install this CRD as Operule's own";
        }
        let warning = document.place(&["metadata", "name"]).error(message);
        warnings.push(warning.help("if it is another project's, move it to schemas/, where it is only read"));
    }
    warnings
}
