//! Makes `required`, `immutable` and CEL rules hold for a manifest that uses old names.
//!
//! A rule sees only what is below its own field, and an old name may be anywhere in `spec`. So rules move up to `spec`.
//! They go no higher, because the API server forgives a broken rule only while its field is unchanged: at the root, one
//! would block status and finalizers too. Only immutability goes there, since `spec` itself can be taken out.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    remove_keyword,
    spelling::{Speller, Variable},
};
use crate::{
    object::json,
    schema::{
        cel::{self, VALIDATIONS},
        finding::{Finding, below},
        history::{History, Path, node_at, node_at_mut},
        immutable, node,
    },
};

/// Lists of one item have a known size, so their comparison is cheap by the API server's estimate. `dyn` is needed
/// because the objects under two names are of two types.
const UNCHANGED: &str = "!has(oldSelf) || (has(self) && [dyn(self)] == [dyn(oldSelf)])";

pub(super) fn hold_for_old_names(stored: &mut Value, history: &History) -> Result<(), Vec<Finding>> {
    let spec = ["spec".to_owned()];
    let mut mover = Mover {
        stored,
        history,
        at_spec: Speller::new(history, &spec),
        at_root: Speller::new(history, &[]),
        findings: Vec::new(),
    };
    // `spec` comes first, so its own rules keep their positions.
    let holders: BTreeSet<&[String]> = history
        .renames
        .iter()
        .flat_map(|rename| (1..rename.to.len()).map(|depth| &rename.to[..depth]))
        .collect();
    for holder in &holders {
        mover.move_rules_of_holder(holder);
    }
    for holder in &holders {
        mover.move_required(holder);
    }
    let renamed: BTreeSet<&Path> = history.renames.iter().map(|rename| &rename.to).collect();
    for field in renamed {
        mover.move_transition_rules(field);
    }
    if mover.findings.is_empty() {
        return Ok(());
    }
    Err(mover.findings)
}

struct Mover<'a> {
    stored: &'a mut Value,
    history: &'a History,
    at_spec: Speller<'a>,
    at_root: Speller<'a>,
    findings: Vec<Finding>,
}

impl Mover<'_> {
    fn move_rules_of_holder(&mut self, holder: &[String]) {
        for (index, rule) in self.take_rules(holder).into_iter().enumerate() {
            let moved = if immutable::is_mark(&rule) {
                let message = format!(
                    "`{}` holds a renamed field, so it cannot be immutable",
                    holder.join(".")
                );
                Err(Finding::unplaced(message).help("mark its fields immutable instead"))
            } else {
                self.move_to_spec(&rule, holder)
            };
            match moved {
                Ok(()) => {}
                Err(finding) if holder.len() == 1 => {
                    self.findings.push(finding.at(&["validations", &index.to_string()]));
                }
                Err(finding) => self.findings.push(finding.at(holder)),
            }
        }
    }

    /// The other rules of a renamed field, and of the fields in it, are copied to its old names as they stand.
    fn move_transition_rules(&mut self, field: &[String]) {
        for rule in self.take_rules(field) {
            let moved = if immutable::is_mark(&rule) {
                self.keep_unchanged(field)
            } else if cel::is_transition(json::text(&rule["rule"])) {
                self.move_to_spec(&rule, field)
            } else {
                self.add_rule(field, rule);
                Ok(())
            };
            if let Err(finding) = moved {
                self.findings.push(finding.at(field));
            }
        }
        for (name, _) in node::properties(node_at(&self.history.current, field)) {
            self.move_transition_rules(&below(field, name));
        }
    }

    fn keep_unchanged(&mut self, field: &[String]) -> Result<(), Finding> {
        let rule = self.at_root.rewrite(UNCHANGED, field)?;
        let message = format!("{} is immutable", field.join("."));
        self.add_rule(&[], json!({"rule": rule, "message": message}));
        Ok(())
    }

    fn move_to_spec(&mut self, rule: &Value, field: &[String]) -> Result<(), Finding> {
        let source = json::text(&rule["rule"]);
        let mut text = self.at_spec.rewrite(source, field)?;
        let mut message = cel::message_of(rule);
        if field.len() > 1 {
            // A rule runs only where its field is, and one that reads `oldSelf` only where it also was.
            text = format!("!{} || ({text})", self.at_spec.presence(Variable::New, field)?);
            if cel::is_transition(source) {
                text = format!("!{} || {text}", self.at_spec.presence(Variable::Old, field)?);
            }
            message = format!("{}: {message}", field[1..].join("."));
        }
        self.add_rule(&field[..1], json!({"rule": text, "message": message}));
        Ok(())
    }

    fn move_required(&mut self, holder: &[String]) {
        let mut still_required = Vec::new();
        for name in node::required(node_at(&self.history.current, holder)) {
            let field = below(holder, name);
            let may_be_elsewhere = self.history.renames.iter().any(|rename| rename.to.starts_with(&field));
            if !may_be_elsewhere {
                still_required.push(name);
            }
            // An old name can bring a holder into being where the API server sees none, and so requires nothing.
            if (may_be_elsewhere || holder.len() > 1)
                && let Err(finding) = self.require(holder, &field)
            {
                self.findings.push(finding.at(&field));
            }
        }
        remove_keyword(self.stored, holder, "required");
        if !still_required.is_empty()
            && let Some(schema) = node_at_mut(self.stored, holder)
        {
            schema["required"] = json!(still_required);
        }
    }

    fn require(&mut self, holder: &[String], field: &[String]) -> Result<(), Finding> {
        let mut rule = self.at_spec.presence(Variable::New, field)?;
        if holder.len() > 1 {
            rule = format!("!{} || {rule}", self.at_spec.presence(Variable::New, holder)?);
        }
        let message = format!("{} is required", field[1..].join("."));
        let rule = json!({"rule": rule, "message": message, "reason": "FieldValueRequired"});
        self.add_rule(&field[..1], rule);
        Ok(())
    }

    fn take_rules(&mut self, field: &[String]) -> Vec<Value> {
        let rules = remove_keyword(self.stored, field, VALIDATIONS).unwrap_or_default();
        json::items(&rules).to_vec()
    }

    fn add_rule(&mut self, field: &[String], rule: Value) {
        if let Some(schema) = node_at_mut(self.stored, field) {
            cel::add_rule(schema, rule);
        }
    }
}
