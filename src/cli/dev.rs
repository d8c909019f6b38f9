//! `operule dev`.

mod examples;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use clap::Args;
use tokio::{sync::mpsc, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use self::examples::Examples;
use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{self, TextOrJson, paint, print},
    run::{self, EngineArgs},
    tree::tree,
};
use crate::{
    cluster::{Task, api::Api},
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::{
        crds::{self, Installation},
        stand_ins,
    },
    object::crd::Crd,
    sandbox::{self, Sandbox},
};

/// How long nothing must change for `--once` to exit.
const QUIET_WHEN_READY: Duration = Duration::from_secs(1);
const QUIET_WHEN_NOT_READY: Duration = Duration::from_secs(6);
const GIVE_UP: Duration = Duration::from_secs(180);

#[derive(Args)]
pub struct Dev {
    /// Exit once all has settled; with 1 if a rule, an example or a parent has an error
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Dev {
    pub async fn execute(self, loader: Loader) -> Outcome {
        output::start_logging(
            TextOrJson::Text,
            "error,operule::rules=warn,operule::engine::supervisor=warn,operule::engine::catalog=warn",
        );
        if self.cluster.kubeconfig.is_some() && self.cluster.context.is_none() {
            let error =
                Diagnostic::new("`dev` touches a real cluster only when it is named").help("add --context NAME");
            return Err(Failure::Usage(vec![error]));
        }
        let stop = run::stop_signal()?;
        stop.run_until_cancelled(self.develop(loader)).await.unwrap_or(Ok(()))
    }

    async fn develop(self, loader: Loader) -> Outcome {
        let directory = run::load_some(&loader)?;
        let all_loaded = directory.broken.is_empty() && directory.unfinished.is_empty();
        let sandbox = match self.cluster.context {
            Some(_) => None,
            None => Some(Sandbox::start(sandbox::Options::default()).await?),
        };
        let local = sandbox.as_ref().map(|sandbox| ClusterArgs {
            kubeconfig: Some(sandbox.kubeconfig().to_owned()),
            context: None,
        });
        let cluster = local.unwrap_or(self.cluster).connect().await?;
        let mut examples = Examples::new(cluster.api.clone(), loader.clone(), cluster.namespace.clone());
        // Before the controllers start: the garbage collector looks for new kinds only every 30 s. A CRD that is
        // there already is left to the engine, which changes it only together with its rule, and reports all errors.
        for crd in directory.needed_crds() {
            if let Ok(installation) = Installation::plan(&cluster.api, crd).await
                && installation.creates()
            {
                installation.carry_out(&cluster.api).await.ok();
            }
        }
        let mut _node = None;
        if let Some(sandbox) = &sandbox {
            stand_in_for_foreign_kinds(&cluster.api, &directory).await;
            sandbox.start_controllers(sandbox::CONTROLLERS).await?;
            _node = Some(AbortOnDropHandle::new(tokio::spawn(sandbox::node::simulate(
                sandbox.client().await?,
            ))));
            let path = sandbox.kubeconfig().display().to_string().replace('\'', r"'\''");
            print(
                "A local control plane is up. Its node is simulated: pods are marked Running and Ready, but nothing runs.\n",
            );
            print(&format!(
                "\n    {}\n\n",
                paint("1", &format!("export KUBECONFIG='{path}'"))
            ));
        }
        let (mut engine, _reloading) = self.engine.engine(
            loader,
            directory,
            cluster,
            Box::new(output::complain),
            sandbox.is_some(),
        );
        let (reports, mut seen) = mpsc::unbounded_channel();
        engine.installs_crds = true;
        engine.observer = Some(Arc::new(move |task, report| {
            reports
                .send((
                    task.clone(),
                    report.map(|report| (tree(&task.rule, report), report.summary())),
                ))
                .ok();
        }));
        let rules = engine.rules.borrow().clone();
        let (all_applied, parents) = examples.apply(&rules).await;
        let never = tokio_util::sync::CancellationToken::new();
        tokio::select! {
            () = engine.run(&never) => Ok(()),
            () = examples.follow(engine.rules.clone()), if !self.once => Ok(()),
            settled = show(&mut seen, self.once.then_some(parents)) => settled.and(Failure::unless(all_loaded && all_applied)),
        }
    }
}

/// A parent's tree and summary; `None` once it is gone.
type Seen = (Task, Option<(String, &'static str)>);

/// Prints each tree that changes. Given the parents to wait for, it returns once they have settled.
async fn show(seen: &mut mpsc::UnboundedReceiver<Seen>, awaited: Option<Vec<Task>>) -> Outcome {
    let mut trees = BTreeMap::<Task, Option<(String, &str)>>::new();
    let started = Instant::now();
    let mut changed = started;
    loop {
        // A burst of passes is shown as its last.
        tokio::time::sleep(Duration::from_millis(100)).await;
        let latest: BTreeMap<_, _> = std::iter::from_fn(|| seen.try_recv().ok()).collect();
        for (task, now) in latest {
            let before = trees.insert(task.clone(), now.clone()).flatten();
            if before == now {
                continue;
            }
            match now {
                Some((tree, _)) => print(&format!("{tree}\n")),
                None => print(&format!(
                    "{}  gone  (rule {})\n\n",
                    paint("1", &task.to_string()),
                    task.rule
                )),
            }
            changed = Instant::now();
        }
        let Some(awaited) = &awaited else { continue };
        let count = |wanted: &str| {
            trees
                .values()
                .flatten()
                .filter(|(_, summary)| *summary == wanted)
                .count()
        };
        let ready = count("ready");
        let progressing = count("progressing") + count("deleting");
        let errors = count("error");
        let quiet = if progressing + errors == 0 {
            QUIET_WHEN_READY
        } else {
            QUIET_WHEN_NOT_READY
        };
        let has_seen_all = awaited.iter().all(|task| trees.contains_key(task));
        if has_seen_all && changed.elapsed() > quiet {
            print(&format!(
                "Settled: {ready} ready, {progressing} in progress, {errors} with errors.\n"
            ));
            return Failure::unless(errors == 0);
        }
        if started.elapsed() > GIVE_UP {
            return Err(Failure::new(format!(
                "the examples did not settle within {} s",
                GIVE_UP.as_secs()
            )));
        }
    }
}

/// Only for a sandbox: a real cluster gets these kinds from their own projects.
async fn stand_in_for_foreign_kinds(api: &Api, directory: &Directory) {
    for error in &directory.schemas.errors {
        output::complain(error);
    }
    for crd in directory.foreign_crds() {
        if let Some(crd) = stand_ins::installable(api, crd).await
            && let Err(error) = crds::install(api, &crd).await
        {
            let message = format!("cannot install {} from schemas/: {error}", Crd::new(&crd).name());
            output::complain(&Diagnostic::new(message));
        }
    }
}
