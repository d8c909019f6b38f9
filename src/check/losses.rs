//! Warns of children whose data a rule can lose, and of a `keep` that does not do what it seems to.

use crate::{
    diagnostic::Diagnostic,
    plan::policy::{Update, kind_holds_data},
    rule::{Child, Rule},
    template::{Reference, ValueTemplate},
};

/// The metadata that stays the same for as long as a parent lives.
const FIXED_METADATA: &[&str] = &["name", "namespace", "uid", "creationTimestamp", "generateName"];

const KEEP_IT: &str = "add `keep: unwanted` or `keep: always`; if the data may go, say so with `keep: never`";

pub fn warnings(rule: &Rule) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for child in &rule.children {
        warnings.extend(unkept_data(rule, child));
        warnings.extend(kept_under_an_owner(rule, child));
        warnings.extend(kept_and_recreated(rule, child));
    }
    warnings
}

fn warning(rule: &Rule, child: &Child, field: &str, message: String) -> Diagnostic {
    rule.document.key_place(&["children", &child.id, field]).error(message)
}

fn unkept_data(rule: &Rule, child: &Child) -> Option<Diagnostic> {
    // What holds data in a set is kept unless the rule says otherwise.
    let kind = child.only_kind()?;
    // A clean-up is made only to go with its parent.
    let is_recreated_parent = child.policy.is_parent && child.policy.update == Update::Recreate;
    if !(kind_holds_data(kind) || is_recreated_parent) || child.states_keep || child.policy.cleanup.is_some() {
        return None;
    }
    let (field, occasion, help) = if child.policy.update == Update::Recreate {
        let help = "remove `update: recreate`; if the data may go, say so with `keep: never`";
        ("update", "when its render changes", help)
    } else if child.owner.is_some() {
        (
            "owner",
            "when its owner goes",
            "remove `owner`; if the data may go, say so with `keep: never`",
        )
    } else if child.when.is_some() {
        ("when", "when this turns false", KEEP_IT)
    } else if child.each.is_some() {
        ("each", "when its item goes", KEEP_IT)
    } else if can_change(rule, child.name.as_ref()) {
        ("name", "when its name changes", KEEP_IT)
    } else if can_change(rule, child.namespace.as_ref()) {
        ("namespace", "when its namespace changes", KEEP_IT)
    } else {
        return None;
    };
    let message = format!(
        "the {} `{}` has no `keep`, and is deleted with its data {occasion}",
        kind.kind, child.id
    );
    Some(warning(rule, child, field, message).help(help))
}

/// Whether a value can come to differ for one parent while the rule's files stay as they are.
fn can_change(rule: &Rule, value: Option<&ValueTemplate>) -> bool {
    let Some(value) = value else { return false };
    rule.references_of(value)
        .into_iter()
        .any(|reference| !is_fixed(rule, reference))
}

fn is_fixed(rule: &Rule, reference: &Reference) -> bool {
    // What a `let` reads is among the references too.
    if rule.lets.contains_key(reference.name()) {
        return true;
    }
    let path: Vec<&str> = reference.path.iter().map(String::as_str).collect();
    match path[..] {
        ["meta", field, ..] | ["parent", "metadata", field, ..] => FIXED_METADATA.contains(&field),
        ["parent", "kind"] => true,
        ["reached" | "served", ..] => false,
        _ => rule.library.globals().any(|global| global == reference.name()),
    }
}

fn kept_under_an_owner(rule: &Rule, child: &Child) -> Option<Diagnostic> {
    let owner = &rule.children[child.owner?].id;
    let id = &child.id;
    let message = if child.policy.generates {
        format!("the generated values of `{id}` are lost if anyone but Operule deletes its owner `{owner}`")
    } else if child.policy.keep.is_some() {
        format!("`keep` does not save `{id}` if anyone but Operule deletes its owner `{owner}`")
    } else {
        return None;
    };
    let help = format!("remove `owner`, so that the parent owns it; `after: [{owner}]` keeps the order");
    Some(warning(rule, child, "owner", message).help(help))
}

fn kept_and_recreated(rule: &Rule, child: &Child) -> Option<Diagnostic> {
    if child.policy.keep.is_none() || child.policy.update != Update::Recreate {
        return None;
    }
    let message = format!(
        "`{}` is kept, so it is never recreated, and a change to it is only reported",
        child.id
    );
    let help = "use `update: apply` or `update: never`; or `keep: never` if it may be replaced";
    Some(warning(rule, child, "update", message).help(help))
}
