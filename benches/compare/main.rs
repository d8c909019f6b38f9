//! Operule beside a hand-written operator and the bare requests, on a real control plane. See docs/performance.md.

mod cluster;
mod loads;
mod made;
mod operator;
mod report;
mod runs;
mod workload;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::{
    made::Made,
    operator::{Contender, Programs},
    report::Samples,
    runs::Run,
    workload::Workload,
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Arguments {
    /// What to measure [default: all but `scale`]
    works: Vec<Work>,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The number of parents; `large` has ten times as many
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=2500))]
    parents: u16,
    /// Run only this contender; repeatable
    #[arg(long)]
    only: Vec<Contender>,
    /// Measure another build of Operule
    #[arg(long, default_value = env!("CARGO_BIN_EXE_operule"))]
    operule: PathBuf,
    /// Passed by Cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Work {
    /// New Lemmings
    Lemmings,
    /// The same, beside 200 MB of unrelated Secrets
    Secrets,
    /// New Apps
    Small,
    /// Ten times as many Apps; then edits, a restart and a reload
    Large,
    /// As many Apps again, with a staged rollout over them
    Rollout,
    /// Ten status updates of each App's Deployment, which no operator reads
    Churn,
    /// One parent with a child in twice as many namespaces
    Wide,
    /// New parents of a Helm chart, while Apps are edited
    Charts,
    /// A hundred rules on the same kinds
    Rules,
    /// A minute with nothing to do
    Idle,
    /// Ten and a hundred times as many Apps with only a ConfigMap, under a Lease; run only if it is named
    Scale,
}

impl Work {
    fn contenders(self) -> &'static [Contender] {
        match self {
            Self::Lemmings | Self::Large => &[Contender::Operule, Contender::Baseline, Contender::Floor],
            Self::Secrets | Self::Small | Self::Churn => &[Contender::Operule, Contender::Baseline],
            Self::Wide => &[Contender::Operule, Contender::Floor],
            Self::Rollout | Self::Charts | Self::Rules | Self::Idle | Self::Scale => &[Contender::Operule],
        }
    }

    async fn measure(self, run: &mut Run<'_>, parents: usize) -> Result<Option<Made>> {
        match self {
            Self::Lemmings => run.new_parents(Workload::Lemmings, parents, 0).await.map(Some),
            Self::Secrets => run.new_parents(Workload::Lemmings, parents, 200).await.map(Some),
            Self::Small => run.new_parents(Workload::Apps, parents, 0).await.map(Some),
            Self::Large => run.life_cycle(parents * 10).await.map(Some),
            Self::Rollout => run.rollout(parents * 10).await.map(|()| None),
            Self::Churn => run.churn(parents).await.map(|()| None),
            Self::Wide => run.wide(parents * 2).await.map(|()| None),
            Self::Charts => run.charts(parents).await.map(|()| None),
            Self::Rules => run.many_rules().await.map(|()| None),
            Self::Scale => run.scale(parents * 10).await.map(|()| None),
            Self::Idle => run.idle(parents).await.map(|()| None),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments = Arguments::parse();
    let mut works = arguments.works.clone();
    if works.is_empty() {
        works.extend(Work::value_variants().iter().filter(|work| **work != Work::Scale));
    }
    let is_chosen = |contender: &Contender| arguments.only.is_empty() || arguments.only.contains(contender);
    let programs = Programs::new(arguments.operule.clone(), is_chosen(&Contender::Baseline))?;
    let (mut samples, parents) = (Samples::default(), usize::from(arguments.parents));
    for round in 0..arguments.rounds {
        // These are slow and give mostly counts, which one round settles.
        let is_due = |work: &&Work| round == 0 || !matches!(work, Work::Idle | Work::Charts | Work::Scale);
        for work in works.iter().filter(is_due) {
            let mut contenders: Vec<Contender> = work.contenders().iter().copied().filter(is_chosen).collect();
            let first = round % contenders.len().max(1);
            contenders.rotate_left(first);
            let mut reference: Option<Made> = None;
            for contender in contenders {
                let mut run = Run {
                    contender,
                    programs: &programs,
                    figures: Vec::new(),
                };
                if let Some(made) = work.measure(&mut run, parents).await? {
                    reference.iter().try_for_each(|reference| made.must_equal(reference))?;
                    reference = Some(made);
                }
                eprintln!("round {}, {work:?}, {contender:?}: {:.3?}", round + 1, run.figures);
                samples.add(*work, contender, run.figures);
            }
        }
    }
    print!("{}", samples.table(parents));
    Ok(())
}
