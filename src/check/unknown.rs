//! The built-in kinds and fields that this binary does not know, and that the user says the cluster has.

use super::Findings;
use crate::{diagnostic::Diagnostic, object::Kind, schema};

/// Stands for every kind and field.
pub const ANY: &str = "*";

/// Each is `KIND`, `KIND.FIELD` or [`ANY`].
#[derive(Clone, Copy, Default)]
pub struct Allowed<'a>(pub &'a [String]);

impl Allowed<'_> {
    pub fn report_kind(self, kind: &Kind, error: Diagnostic, findings: &mut Findings) {
        self.report(&kind.kind, error, findings);
    }

    /// A custom kind's fields come from its CRD, which is no matter of this binary's age.
    pub fn report_field(self, kind: &Kind, field: &str, error: Diagnostic, findings: &mut Findings) {
        if schema::is_builtin_group(kind.group()) {
            self.report(&format!("{}.{field}", kind.kind), error, findings);
        } else {
            findings.errors.push(error);
        }
    }

    fn report(self, name: &str, error: Diagnostic, findings: &mut Findings) {
        if self.0.iter().any(|allowed| allowed == name || allowed == ANY) {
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
