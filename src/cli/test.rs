//! `operule test`.

use std::{io::stdout, path::PathBuf};

use clap::Args;

use super::{
    Failure, Outcome,
    output::{colour_of, one_line, paint, print},
    run,
};
use crate::{
    directory::Loader,
    scenario::{self, ControlPlane, Scenario, Verdict, junit},
};

#[derive(Args)]
pub struct Test {
    /// Run only the scenarios whose file or name contains this text
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run the scenarios on a temporary local control plane instead of in memory
    #[arg(long)]
    sandbox: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Test {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        // A rule is not broken for lacking a parameter that its scenarios give, so each scenario loads its own.
        let scenarios = scenario::find(loader, &super::load(loader)?, &self.filters).map_err(Failure::Errors)?;
        let stop = run::stop_signal()?;
        stop.run_until_cancelled(self.run(&scenarios))
            .await
            .unwrap_or_else(|| Err(Failure::new("interrupted")))
    }

    async fn run(&self, scenarios: &[Scenario]) -> Outcome {
        let sharing: Vec<&Scenario> = scenarios.iter().filter(|scenario| !scenario.brings_crds()).collect();
        let mut shared = None;
        if self.sandbox && !sharing.is_empty() {
            shared = Some(start_plane(&sharing).await?);
        }
        let mut outcomes = Vec::new();
        let mut file = "";
        for scenario in scenarios {
            if scenario.file() != file {
                file = scenario.file();
                print(&format!("{}\n", paint("1", &one_line(file))));
            }
            let outcome = if self.sandbox && scenario.brings_crds() {
                scenario.run(Some(&start_plane(&[scenario]).await?)).await
            } else {
                scenario.run(shared.as_ref()).await
            };
            show(&outcome);
            outcomes.push(outcome);
        }
        let count = |is_it: fn(&Verdict) -> bool| outcomes.iter().filter(|outcome| is_it(&outcome.verdict)).count();
        let passed = count(|verdict| matches!(verdict, Verdict::Passed));
        let failed = count(|verdict| matches!(verdict, Verdict::Failed { .. }));
        let skipped = match outcomes.len() - passed - failed {
            0 => String::new(),
            skipped => format!(", {skipped} skipped without --sandbox"),
        };
        print(&format!("\n{passed} passed, {failed} failed{skipped}.\n"));
        if let Some(path) = &self.junit {
            std::fs::write(path, junit::report(&outcomes))
                .map_err(|error| Failure::new(format!("cannot write {}: {error}", path.display())))?;
        }
        Failure::unless(failed == 0 && passed > 0)
    }
}

async fn start_plane(scenarios: &[&Scenario]) -> Result<ControlPlane, Failure> {
    let directories: Vec<_> = scenarios.iter().map(|scenario| scenario.directory()).collect();
    let started = ControlPlane::start(&directories).await;
    started.map_err(|error| Failure::new(error.to_string()))
}

fn show(outcome: &scenario::Outcome<'_>) {
    let (style, word) = match outcome.verdict {
        Verdict::Passed => ("32", "ok  "),
        Verdict::Skipped => ("2", "skip"),
        Verdict::Failed { .. } => ("31", "FAIL"),
    };
    print(&format!(
        "  {}  {}\n",
        paint(style, word),
        one_line(&outcome.scenario.name)
    ));
    for unchecked in &outcome.unchecked {
        print(&format!("        note: {}\n", one_line(unchecked)));
    }
    let Verdict::Failed { faults, remarks } = &outcome.verdict else {
        return;
    };
    for fault in faults {
        print(&format!("\n{}", fault.error.pretty(colour_of(&stdout()))));
        for line in fault.diff.lines().filter(|line| !line.starts_with("@@")).map(one_line) {
            let line = match line.chars().next() {
                Some('-') => paint("31", &line),
                Some('+') => paint("32", &line),
                _ => line,
            };
            print(&format!("    {line}\n"));
        }
    }
    for remark in remarks {
        print(&format!("  note: {}\n", one_line(remark)));
    }
    print("\n");
}
