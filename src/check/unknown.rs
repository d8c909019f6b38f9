//! The built-in kinds and fields that this binary does not know, and that the user says the cluster has.

use super::Findings;
use crate::{diagnostic::Diagnostic, object::Kind, schema};

/// Stands for every kind and field.
pub const ANY: &str = "*";

/// Each is `KIND`, `KIND.FIELD`, a field's whole path or [`ANY`]. A kind may be in any case, and `FIELD` is any end of a path.
#[derive(Clone, Copy, Default)]
pub struct Allowed<'a>(pub &'a [String]);

impl Allowed<'_> {
    pub fn report_kind(self, kind: &Kind, error: Diagnostic, findings: &mut Findings) {
        let is_named = self.0.iter().any(|given| given.eq_ignore_ascii_case(&kind.kind));
        self.report(&kind.kind, is_named, error, findings);
    }

    /// A custom kind's fields come from its CRD, which is no matter of this binary's age.
    pub fn report_field(self, kind: &Kind, path: &[String], error: Diagnostic, findings: &mut Findings) {
        if let Some(field) = path.last()
            && schema::is_builtin_group(kind.group())
        {
            let is_named = self.0.iter().any(|given| names_field(given, kind, &path.join(".")));
            self.report(&format!("{}.{field}", kind.kind), is_named, error, findings);
        } else {
            findings.errors.push(error);
        }
    }

    fn report(self, name: &str, is_named: bool, error: Diagnostic, findings: &mut Findings) {
        if is_named || self.0.iter().any(|given| given == ANY) {
            findings.warnings.push(error);
            return;
        }
        let mut advice = Vec::from_iter(error.help.clone());
        // The advice may be pasted into a shell, and no built-in name has other characters.
        if name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            advice.push(format!(
                "if your cluster has it, give `--allow-unknown {name}` or run `operule schemas pull`"
            ));
        }
        let help = advice.join("; ").replace("?; if", "? If");
        findings
            .errors
            .push(if help.is_empty() { error } else { error.help(help) });
    }
}

fn names_field(given: &str, kind: &Kind, path: &str) -> bool {
    let path = field_names(path);
    match field_names(given).as_slice() {
        [] | [_] => false,
        [first, end @ ..] if first.eq_ignore_ascii_case(&kind.kind) => path.ends_with(end),
        whole => path == whole,
    }
}

/// Without the positions in lists: what one item may have, all may.
fn field_names(path: &str) -> Vec<&str> {
    path.split('.').filter(|step| step.parse::<usize>().is_err()).collect()
}
