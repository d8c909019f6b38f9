//! `operule check`.

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    Failure, Outcome,
    output::{self, TextOrJson, count, print},
};
use crate::{check, diagnostic::Diagnostic, directory::Loader};

#[derive(Args)]
pub struct Check {
    /// The form of the findings
    #[arg(short, long, value_enum, default_value_t)]
    output: TextOrJson,
}

impl Check {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let (rules, mut findings) = match super::load(loader) {
            Ok(directory) => (directory.rules.len(), check::run(loader, &directory).await),
            Err(Failure::Errors(errors)) => (0, check::Findings { errors, warnings: Vec::new() }),
            Err(usage) => return Err(usage),
        };
        if rules == 0 && findings.errors.is_empty() {
            findings.errors.push(Diagnostic::new("rules/ holds no rule").help("start one with `operule init`"));
        }
        let check::Findings { errors, warnings } = &findings;
        if self.output == TextOrJson::Json {
            let list = |findings: &[Diagnostic]| findings.iter().map(Diagnostic::to_json).collect::<Json>();
            print(&format!("{:#}\n", json!({"errors": list(errors), "warnings": list(warnings)})));
        } else {
            let warnings = warnings
                .iter()
                .map(|warning| Diagnostic { message: format!("warning: {}", warning.message), ..warning.clone() });
            for finding in warnings.chain(errors.iter().cloned()) {
                print(&format!("{}\n", finding.pretty(output::has_colour(&std::io::stdout()))));
            }
            let (errors, warnings) = (count(errors.len(), "error"), count(findings.warnings.len(), "warning"));
            print(&format!("{} loaded: {errors}, {warnings}\n", count(rules, "rule")));
        }
        Failure::unless(errors.is_empty())
    }
}
