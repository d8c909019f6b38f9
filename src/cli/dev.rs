//! `operule dev`.

mod examples;
mod view;

use std::sync::Arc;

use clap::Args;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::{examples::Examples, view::View};
use super::{
    Failure, Outcome,
    connect::ClusterArgs,
    output::{self, TextOrJson, paint, print},
    run::{self, EngineArgs},
    tree::tree,
};
use crate::{
    cluster::api::Api,
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::{
        crds::{self, Installation},
        stand_ins,
    },
    object::crd::Crd,
    sandbox::{self, Sandbox},
};

#[derive(Args)]
pub struct Dev {
    /// Exit when nothing changes any more. The exit code is 1 if a rule, an example or a parent has an error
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
        let (reports, seen) = mpsc::unbounded_channel();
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
        let mut view = View::new(seen, engine.records.subscribe());
        if self.once {
            return tokio::select! {
                () = engine.run(&never) => Ok(()),
                settled = view.show_once_settled(&parents) => settled.and(Failure::unless(all_loaded && all_applied)),
            };
        }
        tokio::select! {
            () = engine.run(&never) => Ok(()),
            () = examples.follow(engine.rules.clone()) => Ok(()),
            () = view.follow() => Ok(()),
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
