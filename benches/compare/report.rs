//! The figures, their targets, and the table that shows both.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;

use crate::{Work, operator::Contender};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Time,
    Writes,
    Gets,
    Cpu,
    ServerCpu,
    Memory,
    CpuGrowth,
    MemoryGrowth,
    LeaseLosses,
    EditP50,
    EditP99,
    BusyEditP99,
    ReloadTime,
    RolloutEditP99,
    RolloutTime,
    RolloutWrites,
    RolloutMemory,
    RestartTime,
    RestartWrites,
    RestartMemory,
    HelmRuns,
    RestartHelmRuns,
    ChartEditP99,
    WatchesPerKind,
    SlowestSave,
    Renewals,
    OtherRequests,
}

/// What Operule's figure may be at most. Ratios are of medians.
enum Target {
    /// In every round.
    Value(f64),
    /// A multiple of another contender's.
    Times(f64, Contender),
    /// A multiple of its own figure with a tenth of the parents.
    TimesSmall(f64),
    ShareOfServerCpu(f64),
}

impl Figure {
    /// With the number of decimals.
    fn label(self) -> (&'static str, usize) {
        match self {
            Self::Time => ("Start to last status, s", 2),
            Self::Writes => ("Writes per parent", 2),
            Self::Gets => ("GETs", 0),
            Self::Cpu => ("Operator CPU, s", 2),
            Self::ServerCpu => ("API server CPU, s", 2),
            Self::Memory => ("Peak memory, MiB", 1),
            Self::CpuGrowth => ("Operator CPU, over that for a tenth of the parents", 1),
            Self::MemoryGrowth => ("Peak memory, over that for a tenth of the parents", 1),
            Self::LeaseLosses => ("Losses of the Lease", 0),
            Self::EditP50 => ("Edit to child changed, p50, ms", 2),
            Self::EditP99 => ("Edit to child changed, p99, ms", 2),
            Self::BusyEditP99 => ("The same during a reload, p99, ms", 0),
            Self::ReloadTime => ("That reload, s", 1),
            Self::RolloutEditP99 => ("Edit to child changed during a rollout, p99, ms", 0),
            Self::RolloutTime => ("That rollout, s", 1),
            Self::RolloutWrites => ("Its writes per parent, beside the child's", 2),
            Self::RolloutMemory => ("Its peak memory, over that before it", 2),
            Self::RestartTime => ("Restart to all checked, s", 2),
            Self::RestartWrites => ("Writes after the restart", 0),
            Self::RestartMemory => ("Peak memory after the restart, MiB", 1),
            Self::HelmRuns => ("Runs of Helm per parent", 2),
            Self::RestartHelmRuns => ("Runs of Helm after a restart", 0),
            Self::ChartEditP99 => ("Edit to child changed under another rule meanwhile, p99, ms", 0),
            Self::WatchesPerKind => ("Most watches of one kind", 0),
            Self::SlowestSave => ("Save to child changed, slowest of 20, ms", 0),
            Self::Renewals => ("Lease and watch renewals", 0),
            Self::OtherRequests => ("Other requests", 0),
        }
    }

    fn targets(self, work: Work) -> Vec<Target> {
        use Target::{ShareOfServerCpu, Times, TimesSmall, Value};
        let (no_more, half) = (Times(1.0, Contender::Baseline), Times(0.5, Contender::Baseline));
        match (work, self) {
            (Work::Lemmings, Self::Time) => vec![Times(1.1, Contender::Floor), no_more],
            (Work::Lemmings, Self::Writes) => vec![Value(3.0)],
            (Work::Lemmings | Work::Large, Self::Cpu) => vec![Times(0.6, Contender::Baseline), ShareOfServerCpu(0.1)],
            (Work::Churn, Self::Cpu) => vec![half, ShareOfServerCpu(0.06)],
            (Work::Wide, Self::Time) => vec![Times(1.3, Contender::Floor)],
            (Work::Lemmings | Work::Secrets, Self::Memory) => vec![half, Value(40.0)],
            (Work::Large, Self::Time) => vec![no_more, TimesSmall(11.0)],
            (Work::Large, Self::Memory) => vec![half, TimesSmall(11.0)],
            (Work::Scale, Self::Memory | Self::RestartMemory) => vec![Value(400.0)],
            (_, Self::CpuGrowth | Self::MemoryGrowth) => vec![Value(11.0)],
            (_, Self::LeaseLosses) => vec![Value(0.0)],
            (_, Self::EditP50 | Self::EditP99 | Self::RestartTime) => vec![no_more],
            (_, Self::BusyEditP99 | Self::RolloutEditP99 | Self::ChartEditP99) => vec![Value(1000.0)],
            (_, Self::RolloutWrites | Self::HelmRuns) => vec![Value(2.0)],
            (_, Self::RolloutMemory) => vec![Value(1.2)],
            (_, Self::WatchesPerKind) => vec![Value(1.0)],
            (_, Self::SlowestSave) => vec![Value(250.0)],
            (Work::Lemmings, Self::Gets) | (_, Self::RestartWrites | Self::RestartHelmRuns | Self::OtherRequests) => {
                vec![Value(0.0)]
            }
            _ => Vec::new(),
        }
    }

    /// Whether it says something that another row does not.
    fn is_shown(self, work: Work) -> bool {
        match work {
            Work::Secrets => self == Self::Memory,
            Work::Small => matches!(self, Self::Time | Self::Cpu | Self::Memory),
            Work::Large | Work::Scale => !matches!(self, Self::Writes | Self::Gets),
            Work::Rollout => self > Self::Memory,
            _ => true,
        }
    }
}

/// By nearest rank.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get(((share * sorted.len() as f64).ceil() as usize).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

/// One value for each round.
#[derive(Default)]
pub struct Samples(BTreeMap<(Work, Figure, Contender), Vec<f64>>);

impl Samples {
    pub fn add(&mut self, work: Work, contender: Contender, figures: Vec<(Figure, f64)>) {
        figures
            .into_iter()
            .for_each(|(figure, value)| self.0.entry((work, figure, contender)).or_default().push(value));
    }

    fn median(&self, work: Work, figure: Figure, contender: Contender) -> Option<f64> {
        self.0
            .get(&(work, figure, contender))
            .map(|values| quantile(values, 0.5))
    }

    fn cell(&self, work: Work, figure: Figure, contender: Contender) -> String {
        let Some(values) = self.0.get(&(work, figure, contender)) else {
            return String::new();
        };
        let [least, median, most] =
            [0.0, 0.5, 1.0].map(|share| format!("{:.*}", figure.label().1, quantile(values, share)));
        if least == most {
            median
        } else {
            format!("{median} ({least}–{most})")
        }
    }

    fn verdict(&self, work: Work, figure: Figure, target: &Target) -> Option<String> {
        let ours = self.median(work, figure, Contender::Operule)?;
        let ratio = |other: Option<f64>, limit: f64, of: &str| {
            other.map(|other| {
                (
                    ours / other <= limit,
                    format!("{:.2} × {of}, at most {limit}", ours / other),
                )
            })
        };
        let (is_met, text) = match *target {
            Target::Value(limit) => (
                quantile(self.0.get(&(work, figure, Contender::Operule))?, 1.0) <= limit,
                format!("at most {limit}"),
            ),
            Target::Times(limit, other) => ratio(
                self.median(work, figure, other),
                limit,
                &format!("{other:?}").to_lowercase(),
            )?,
            Target::TimesSmall(limit) => ratio(
                self.median(Work::Small, figure, Contender::Operule),
                limit,
                "the smaller run",
            )?,
            Target::ShareOfServerCpu(limit) => ratio(
                self.median(work, Figure::ServerCpu, Contender::Operule),
                limit,
                "API server",
            )?,
        };
        Some(format!("{} {text}", if is_met { "Met:" } else { "**Missed:**" }))
    }

    /// In Markdown: each median, with the range of the rounds.
    pub fn table(&self, parents: usize) -> String {
        let mut table =
            "| Work | Figure | Operule | Baseline | Floor | Targets |\n|---|---|---|---|---|---|\n".to_owned();
        let rows: BTreeSet<(Work, Figure)> = self.0.keys().map(|(work, figure, _)| (*work, *figure)).collect();
        let mut above = None;
        for (work, figure) in rows.into_iter().filter(|(work, figure)| figure.is_shown(*work)) {
            let title = match work {
                _ if above.replace(work) == Some(work) => String::new(),
                Work::Lemmings => format!("{parents} Lemmings"),
                Work::Secrets => "The same, beside 200 MB of Secrets".to_owned(),
                Work::Small => format!("{parents} Apps"),
                Work::Large => format!("{} Apps", parents * 10),
                Work::Rollout => format!("{} Apps with `rollout`", parents * 10),
                Work::Churn => format!("{} status updates that nothing reads", parents * 10),
                Work::Wide => format!("One parent with a child in {} namespaces", parents * 2),
                Work::Charts => format!("{parents} parents of a chart"),
                Work::Rules => "100 rules on shared kinds".to_owned(),
                Work::Scale => format!("{} parents with one ConfigMap each", parents * 100),
                Work::Idle => "60 s idle".to_owned(),
            };
            let cells: Vec<String> = Contender::value_variants()
                .iter()
                .map(|who| self.cell(work, figure, *who))
                .collect();
            let verdicts: Vec<String> = figure
                .targets(work)
                .iter()
                .filter_map(|target| self.verdict(work, figure, target))
                .collect();
            table += &format!(
                "| {title} | {} | {} | {} |\n",
                figure.label().0,
                cells.join(" | "),
                verdicts.join(". ")
            );
        }
        table
    }
}
