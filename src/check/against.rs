//! Finds the changes that break objects or manifests which were valid under an earlier version of the rules.

use serde_json::Value as Json;

use super::Findings;
use crate::{
    diagnostic::Diagnostic,
    directory::{Directory, Loader, Origin},
    object::{
        Kind, Object,
        crd::{self, Crd},
    },
    rule,
    schema::{self, ShortDefinition},
    yaml::Document,
};

pub fn check(directory: &Directory, earlier_loader: &Loader, earlier: &Directory, findings: &mut Findings) {
    let (examples, _) = earlier_loader.objects("examples", &earlier.rules);
    for old in earlier.needed_crds() {
        let is_successor = |new: &&Json| {
            let new = Crd::new(new);
            let old = Crd::new(old);
            new.name() == old.name() || (new.group() == old.group() && new.kind_name() == old.kind_name())
        };
        match directory.all_crds().find(is_successor) {
            Some(new) => compare((earlier, old), (directory, new), &examples, findings),
            // A rule that does not load may well define it.
            None if !directory.broken.is_empty() => {}
            None => findings.errors.extend(dropped_kind(Crd::new(old), earlier)),
        }
    }
}

fn compare(
    (earlier, old): (&Directory, &Json),
    (directory, new): (&Directory, &Json),
    examples: &[Document],
    findings: &mut Findings,
) {
    let Some(origin) = Origin::find(&directory.crd_files(), new) else {
        return;
    };
    let mut is_broken = false;
    let breakages = match (short_definition(earlier, old), short_definition(directory, new)) {
        (Some(old), Some(new)) => schema::breaking_changes_of_short(&old, &new),
        _ => schema::breaking_changes(old, new),
    };
    for breakage in breakages {
        let finding = origin.explain(&breakage).about(&breakage.version.kind);
        if breakage.is_doubtful() {
            findings.warnings.push(finding);
        } else {
            findings.errors.push(finding);
            is_broken = true;
        }
    }
    // An example settles what the schemas leave in doubt.
    if !is_broken {
        let refused = examples.iter().flat_map(|example| refusal(example, old, new));
        findings.errors.extend(refused);
    }
}

fn short_definition(directory: &Directory, crd: &Json) -> Option<ShortDefinition> {
    let rule = directory.rules.iter().find(|rule| rule.crd.as_ref() == Some(crd))?;
    rule::definition_of(&rule.document)
}

/// Why `new` refuses an example that `old` accepts.
fn refusal(example: &Document, old: &Json, new: &Json) -> Option<Diagnostic> {
    let object = Object::new(example.value.clone());
    let findings_under = |crd| {
        let schema = crd::schema([crd], &object.kind())?;
        let mut sent = object.to_json();
        schema::apply_defaults(&mut sent, schema);
        Some(schema::validate(&sent, schema))
    };
    if !findings_under(old)?.is_empty() {
        return None;
    }
    let finding = findings_under(new)?.into_iter().next()?;
    let message = format!("{} of the earlier rules is no longer valid: {finding}", object.key());
    let error = example.key_place(&finding.path).error(message);
    Some(
        error.help("loosen the schema again, or first update your manifests and the parents that `operule diff` lists"),
    )
}

/// A CRD that was no rule's parent may be another project's, which is not the directory's to keep.
fn dropped_kind(old: Crd<'_>, earlier: &Directory) -> Option<Diagnostic> {
    let rule = earlier.rules.iter().find(|rule| old.defines(&rule.parent))?;
    let Kind { kind, .. } = &rule.parent;
    let message = format!(
        "the kind {kind} of the rule `{}` is no longer defined, and a tool that prunes its CRD {} deletes every {kind}",
        rule.name,
        old.name()
    );
    Some(Diagnostic::new(message).help("keep the rule and its CRD until no object or manifest of the kind is left"))
}
