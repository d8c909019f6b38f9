//! `operule test`.

use std::{
    io::stdout,
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Args;

use super::{
    Failure, Outcome,
    output::{has_colour, one_line, paint, print},
    run,
};
use crate::{
    cluster::api::Api,
    directory::Loader,
    engine::crds,
    object::json,
    sandbox::{self, Sandbox},
    scenario::{self, Scenario, Verdict, junit},
};

/// Only those that delete. The others would write the status that a scenario sets itself.
const CONTROLLERS: &[&str] = &["garbagecollector", "namespace", "pvc-protection", "pv-protection"];
const CRD_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Test {
    /// Run only the scenarios whose file or name has this text in it
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run them on a throw-away local control plane, not in memory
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
        let plane = if self.sandbox {
            Some(start_plane(scenarios).await?)
        } else {
            None
        };
        let mut outcomes = Vec::new();
        let mut file = "";
        for scenario in scenarios {
            if scenario.file() != file {
                file = scenario.file();
                print(&format!("{}\n", paint("1", &one_line(file))));
            }
            let outcome = scenario.run(plane.as_ref().map(|(_, api)| api)).await;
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

async fn start_plane(scenarios: &[Scenario]) -> Result<(Sandbox, Api), Failure> {
    let sandbox = Sandbox::start(sandbox::Options::default()).await?;
    let api = Api::new(sandbox.client().await?);
    let mut needed: Vec<_> = scenarios
        .iter()
        .flat_map(|scenario| scenario.directory.needed_crds())
        .collect();
    needed.sort_by_key(|crd| json::text(&crd["metadata"]["name"]));
    needed.dedup();
    for crd in &needed {
        let name = json::text(&crd["metadata"]["name"]);
        crds::install(&api, crd)
            .await
            .map_err(|error| Failure::new(format!("cannot install {name}: {error}")))?;
    }
    let started = Instant::now();
    for kind in needed.into_iter().flat_map(crds::kinds) {
        while let Err(error) = api.discover(&kind).await {
            if started.elapsed() > CRD_DEADLINE {
                return Err(error.into());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    sandbox.start_controllers(CONTROLLERS).await?;
    Ok((sandbox, api))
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
    let Verdict::Failed { faults, remarks } = &outcome.verdict else {
        return;
    };
    for fault in faults {
        print(&format!("\n{}", fault.error.pretty(has_colour(&stdout()))));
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
