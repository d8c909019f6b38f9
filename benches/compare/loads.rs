//! The loads beside new parents: status updates, one very wide parent, charts, and very many parents.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Result,
    cluster::{self, Call},
    operator::{Contender, Metrics, Operator},
    report::{Figure, quantile},
    runs::{EDITS, Run, Stage, milliseconds},
    workload::{Workload, copy_files, parent_name},
};

const MORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/more");
const UPDATES_PER_PARENT: usize = 10;
const SITES: &str = "/apis/bench.operule.dev/v1/namespaces/default/sites";

impl Run<'_> {
    /// Each Deployment's condition gets new messages, which neither operator has a use for.
    pub async fn churn(&mut self, parents: usize) -> Result {
        let stage = Stage::new(Workload::Apps, parents, false).await?;
        let operator = self.settle(&stage).await?.ok_or("no operator runs")?;
        self.figures.clear();
        let [_, _, deployments] = stage.workload.paths();
        let update = |number: usize| {
            let condition = json!({"type": "Available", "status": "False", "message": format!("update {number}")});
            let path = format!("{deployments}/{}/status", parent_name(number % parents));
            Ok(vec![Call::patch(
                &path,
                &json!({"status": {"conditions": [condition]}}),
            )?])
        };
        let updates: Result<Vec<_>> = (0..parents * UPDATES_PER_PARENT).map(update).collect();

        let server_before = stage.cluster.usage(&[]).await?.cpu_seconds;
        let before = operator.cpu_seconds()?;
        stage.cluster.send_all(updates?).await?;
        operator.until_quiet().await?;
        let server_after = stage.cluster.usage(&[]).await?.cpu_seconds;
        self.figures.extend([
            (Figure::Cpu, operator.cpu_seconds()? - before),
            (Figure::ServerCpu, server_after - server_before),
        ]);
        Ok(())
    }

    pub async fn wide(&mut self, namespaces: usize) -> Result {
        let stage = Stage::new(Workload::Apps, 1, false).await?;
        fs::remove_file(stage.directory.path().join("rules/app.yaml"))?;
        copy_files(Path::new(MORE), &["rules/copies.yaml"], stage.directory.path())?;
        let mut new_namespaces = Vec::new();
        let mut copies = Vec::new();
        for name in (0..namespaces).map(parent_name) {
            let namespace = json!({"metadata": {"name": name, "labels": {"copies": "wanted"}}});
            new_namespaces.push(vec![Call::post("/api/v1/namespaces", &namespace)?]);
            let copy = json!({"metadata": {"name": parent_name(0)}, "data": {"greeting": "hello"}});
            copies.push(vec![Call::post(
                &format!("/api/v1/namespaces/{name}/configmaps"),
                &copy,
            )?]);
        }
        stage.cluster.send_all(new_namespaces).await?;

        let mut watch = stage.watch_parents().await?;
        let started = Instant::now();
        let ended = if self.contender == Contender::Floor {
            stage.cluster.send_all(copies).await?;
            Instant::now()
        } else {
            let _operator = Operator::start(&mut self.command(&stage))?;
            let is_done = |event: &str| event.contains(&format!("\"available\":{namespaces}"));
            watch.until(is_done).await?
        };
        self.figures.push((Figure::Time, (ended - started).as_secs_f64()));
        Ok(())
    }

    /// Once with `parents`, and once with ten times as many.
    pub async fn scale(&mut self, parents: usize) -> Result {
        let (stage, fewer) = self.settle_config_maps(parents).await?;
        let smaller_cpu = fewer.cpu_seconds()?;
        let smaller_memory = fewer.peak_mebibytes()?;
        drop((fewer, stage));
        self.figures.clear();

        let (stage, operator) = self.settle_config_maps(parents * 10).await?;
        self.figures.extend([
            (Figure::CpuGrowth, operator.cpu_seconds()? / smaller_cpu),
            (Figure::MemoryGrowth, operator.peak_mebibytes()? / smaller_memory),
            (
                Figure::LeaseLosses,
                operator.log()?.matches("lost the Lease").count() as f64,
            ),
        ]);
        drop(operator);
        self.restart(&stage).await.map(drop)
    }

    async fn settle_config_maps(&mut self, parents: usize) -> Result<(Stage, Operator)> {
        let stage = Stage::new(Workload::Apps, parents, false).await?;
        fs::remove_file(stage.directory.path().join("rules/app.yaml"))?;
        copy_files(Path::new(MORE), &["rules/config.yaml"], stage.directory.path())?;
        let operator = self.settle_with(&stage, &["--leader-elect"]).await?;
        Ok((stage, operator.ok_or("no operator runs")?))
    }

    /// Apps are edited for as long as the parents of a chart take to settle.
    pub async fn charts(&mut self, parents: usize) -> Result {
        let stage = Stage::new(Workload::Apps, EDITS, false).await?;
        let directory = stage.directory.path();
        copy_files(Path::new(MORE), &["rules/site.yaml", "charts"], directory)?;
        let crd = fs::read_to_string(directory.join("crds/app.yaml"))?;
        let crd = crd.replace("App", "Site").replace("app", "site");
        fs::write(directory.join("crds/site.yaml"), &crd)?;
        stage.cluster.install_crd(&crd, SITES).await?;
        let site = |number: usize| {
            let mut site = Workload::Apps.parent(&parent_name(number));
            site["kind"] = "Site".into();
            Ok(vec![Call::post(SITES, &site)?])
        };
        let sites: Result<Vec<_>> = (0..parents).map(site).collect();
        stage.cluster.send_all(sites?).await?;
        self.programs.install_helm(directory)?;

        let metrics = Metrics::new()?;
        let start = || Operator::start(self.command(&stage).args(["--listen", &metrics.address]));
        let is_settled = async || {
            let is_ready = |line: &str| line.contains("rule=\"site\"") && line.contains("\"ready\"");
            Ok(metrics.sum("operule_parents", is_ready).await? >= parents as f64)
        };
        let mut watch = stage.watch_parents().await?;
        let started = Instant::now();
        let operator = start()?;
        stage.until_all_have(&mut watch, "\"status\":{").await?;
        let mut edits = Vec::new();
        while edits.is_empty() || !is_settled().await? {
            let round = stage.edit(&format!("after {}", edits.len())).await?;
            edits.extend(round.into_iter().map(milliseconds));
        }
        let seconds = started.elapsed().as_secs_f64();
        let runs = metrics.sum("operule_helm_runs_total", |_| true).await?;
        operator.until_quiet().await?;
        drop(operator);

        let operator = start()?;
        cluster::until(Duration::from_millis(200), is_settled).await?;
        operator.until_quiet().await?;
        let runs_after_restart = metrics.sum("operule_helm_runs_total", |_| true).await?;
        self.figures.extend([
            (Figure::Time, seconds),
            (Figure::HelmRuns, runs / parents as f64),
            (Figure::RestartHelmRuns, runs_after_restart),
            (Figure::ChartEditP99, quantile(&edits, 0.99)),
        ]);
        Ok(())
    }
}
