//! `operule check`.

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    Failure, Outcome,
    output::{self, TextOrJson, count, print},
};
use crate::{
    check::{self, Findings},
    diagnostic::Diagnostic,
    directory::Loader,
};

#[derive(Args)]
pub struct Check {
    /// The form of the findings
    #[arg(short, long, value_enum, default_value_t)]
    output: TextOrJson,
}

impl Check {
    pub fn execute(self, loader: &Loader) -> Outcome {
        let (rules, findings) = match super::load(loader) {
            Ok(directory) => (directory.rules.len(), check::run(loader, &directory)),
            Err(Failure::Errors(errors)) => (
                0,
                Findings {
                    errors,
                    warnings: Vec::new(),
                },
            ),
            Err(usage) => return Err(usage),
        };
        if self.output == TextOrJson::Json {
            print_json(&findings);
        } else {
            print_text(&findings, rules);
        }
        Failure::unless(findings.errors.is_empty())
    }
}

fn print_json(findings: &Findings) {
    let list = |findings: &[Diagnostic]| findings.iter().map(Diagnostic::to_json).collect::<Json>();
    let all = json!({"errors": list(&findings.errors), "warnings": list(&findings.warnings)});
    print(&format!("{all:#}\n"));
}

fn print_text(findings: &Findings, rules: usize) {
    let has_colour = output::has_colour(&std::io::stdout());
    for warning in &findings.warnings {
        print(&format!("{}\n", warning.clone().about("warning").pretty(has_colour)));
    }
    for error in &findings.errors {
        print(&format!("{}\n", error.pretty(has_colour)));
    }
    let errors = count(findings.errors.len(), "error");
    let warnings = count(findings.warnings.len(), "warning");
    print(&format!("{} loaded: {errors}, {warnings}\n", count(rules, "rule")));
}
