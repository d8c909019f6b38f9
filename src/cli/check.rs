//! `operule check`.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    Failure, Outcome,
    output::{self, TextOrJson, count, print},
};
use crate::{
    check::{
        self, Findings,
        unknown::{self, Allowed},
    },
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
};

#[derive(Args)]
pub struct Check {
    /// Compare with the earlier rules in this directory, and fail if an object that was valid there would break
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    #[command(flatten)]
    checks: CheckArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value_t)]
    output: TextOrJson,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Report this unknown built-in kind or field as a warning instead of an error, for a cluster newer than Operule.
    /// Without a value, allow them all; repeatable
    #[arg(long, value_name = "KIND[.FIELD]", num_args = 0..=1, default_missing_value = unknown::ANY)]
    allow_unknown: Vec<String>,
}

impl CheckArgs {
    pub fn run(&self, loader: &Loader, directory: &Directory) -> Findings {
        check::run_allowing(loader, directory, Allowed(&self.allow_unknown))
    }
}

impl Check {
    pub fn execute(self, loader: &Loader) -> Outcome {
        let (rules, findings) = match self.find(loader) {
            Ok(found) => found,
            Err(Failure::Errors(errors)) => (
                0,
                Findings {
                    errors,
                    ..Findings::default()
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

    /// Also returns the number of rules.
    fn find(&self, loader: &Loader) -> Result<(usize, Findings), Failure> {
        let directory = super::load(loader)?;
        let mut findings = self.checks.run(loader, &directory);
        if let Some(root) = &self.against {
            let (earlier_loader, earlier) = super::load_earlier(loader, root)?;
            findings = findings.against(&directory, &earlier_loader, &earlier);
        }
        Ok((directory.rules.len(), findings))
    }
}

fn print_json(findings: &Findings) {
    let list = |findings: &[Diagnostic]| findings.iter().map(Diagnostic::to_json).collect::<Json>();
    let mut all = json!({"errors": list(&findings.errors), "warnings": list(&findings.warnings)});
    if !findings.unchecked.is_empty() {
        all["unchecked"] = json!(findings.unchecked);
    }
    print(&format!("{all:#}\n"));
}

fn print_text(findings: &Findings, rules: usize) {
    let colour = output::colour_of(&std::io::stdout());
    for warning in &findings.warnings {
        print(&format!("{}\n", warning.pretty_warning(colour)));
    }
    for error in &findings.errors {
        print(&format!("{}\n", error.pretty(colour)));
    }
    for kind in &findings.unchecked {
        let remedy = "run `operule schemas pull`, or put its CRD in schemas/";
        let note = format!("{kind} was not checked, as it has no schema here; {remedy}");
        print(&format!("note: {}\n", output::one_line(&note)));
    }
    let errors = count(findings.errors.len(), "error");
    let warnings = count(findings.warnings.len(), "warning");
    print(&format!("{} loaded: {errors}, {warnings}\n", count(rules, "rule")));
}
