//! One contender's go at one piece of work.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    process::Command,
    time::{Duration, Instant},
};

use operule::sandbox::Request;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Result,
    cluster::{self, Call, Cluster, Watch},
    made::Made,
    operator::{Contender, Metrics, Operator, Programs},
    report::{Figure, quantile},
    workload::{CONFIG_MAPS, Workload, parent_name},
};

pub const EDITS: usize = 200;
/// Lets the status write of one edit end before the next begins.
const BETWEEN_EDITS: Duration = Duration::from_millis(15);
const RULES: usize = 100;
const SAVES: usize = 20;
/// Whom the operator acts as where its requests are told from others'.
const AUDITED_USER: &str = "contender";

pub struct Run<'a> {
    pub contender: Contender,
    pub programs: &'a Programs,
    pub figures: Vec<(Figure, f64)>,
}

/// A control plane that has the parents, and no operator yet.
pub struct Stage {
    pub cluster: Cluster,
    pub workload: Workload,
    pub directory: TempDir,
    parents: usize,
}

impl Stage {
    pub async fn new(workload: Workload, parents: usize, audit: bool) -> Result<Self> {
        let (cluster, directory) = (Cluster::start(audit).await?, workload.directory()?);
        workload.prepare(&cluster, directory.path(), parents).await?;
        Ok(Self {
            cluster,
            workload,
            directory,
            parents,
        })
    }

    pub async fn watch_parents(&self) -> Result<Watch> {
        self.cluster.watch(self.workload.paths()[0]).await
    }

    /// When each parent has had an event that holds `text`.
    pub async fn until_all_have(&self, watch: &mut Watch, text: &str) -> Result<Instant> {
        let mut seen = BTreeSet::new();
        let name = |event: &str| Some(event.split_once("\"name\":\"p")?.1.split_once('"')?.0.to_owned());
        let is_last = |event: &str| {
            seen.extend(name(event).filter(|_| event.contains(text)));
            seen.len() == self.parents
        };
        watch.until(is_last).await
    }

    /// Edits parents across the whole range. Each span is from the edit until the child had changed.
    pub async fn edit(&self, label: &str) -> Result<Vec<Range<Instant>>> {
        let (mut children, mut times) = (self.cluster.watch(CONFIG_MAPS).await?, Vec::new());
        for number in 0..EDITS {
            // From the last, which bulk work reaches last.
            let name = parent_name(self.parents - 1 - number * self.parents / EDITS);
            let greeting = format!("{label} {number}.");
            let path = format!("{}/{name}", self.workload.paths()[0]);
            let (call, started) = (
                Call::patch(&path, &json!({"spec": {"greeting": greeting}}))?,
                Instant::now(),
            );
            self.cluster.send(call).await?;
            times.push(started..children.until(|event| event.contains(&greeting)).await?);
            tokio::time::sleep(BETWEEN_EDITS).await;
        }
        Ok(times)
    }

    /// Changes what a rule file renders into each ConfigMap.
    fn save(&self, file: &str, edition: &str) -> Result {
        let path = self.directory.path().join("rules").join(file);
        Ok(fs::write(
            &path,
            fs::read_to_string(&path)?.replace("edition: first", &format!("edition: {edition}")),
        )?)
    }

    /// Edits parents while a new revision rewrites the ConfigMap of each. Returns how many seconds that takes, and the
    /// edits' p99 in milliseconds.
    async fn edit_while_rewritten(&self) -> Result<(f64, f64)> {
        let mut first = self.cluster.watch(CONFIG_MAPS).await?;
        let mut all = self.cluster.watch(CONFIG_MAPS).await?;
        let saved = Instant::now();
        self.save("app.yaml", "second")?;
        first.until(|event| event.contains("\"second\"")).await?;
        drop(first);
        let edits = self.edit("busy").await?;
        let rewritten = self.until_all_have(&mut all, "\"second\"").await?;
        // Edits that came after it had ended would flatter the figure.
        let during = edits.into_iter().filter(|edit| edit.start < rewritten);
        let during: Vec<f64> = during.map(milliseconds).collect();
        Ok(((rewritten - saved).as_secs_f64(), quantile(&during, 0.99)))
    }

    fn audited_requests(&self) -> Result<Vec<Request>> {
        Ok(self.cluster.sandbox.requests_by(AUDITED_USER)?)
    }
}

pub fn milliseconds(span: Range<Instant>) -> f64 {
    (span.end - span.start).as_secs_f64() * 1000.0
}

impl Run<'_> {
    pub fn command(&self, stage: &Stage) -> Command {
        match self.contender {
            Contender::Baseline => self
                .programs
                .baseline(stage.workload, stage.cluster.sandbox.kubeconfig()),
            _ => self
                .programs
                .operule(stage.directory.path(), stage.cluster.sandbox.kubeconfig()),
        }
    }

    /// From the operator's start until every parent has a status. The floor leaves no operator.
    pub async fn settle(&mut self, stage: &Stage) -> Result<Option<Operator>> {
        self.settle_with(stage, &[]).await
    }

    pub async fn settle_with(&mut self, stage: &Stage, flags: &[&str]) -> Result<Option<Operator>> {
        let (
            Stage {
                cluster,
                workload,
                parents,
                ..
            },
            mut calls,
        ) = (stage, Vec::new());
        for parent in cluster
            .list(workload.paths()[0])
            .await?
            .iter()
            .filter(|_| self.contender == Contender::Floor)
        {
            calls.push(workload.least_calls(parent)?);
        }
        let (mut watch, before) = (
            stage.watch_parents().await?,
            cluster.usage(&workload.resources()).await?,
        );
        let started = Instant::now();
        let operator = calls
            .is_empty()
            .then(|| Operator::start(self.command(stage).args(flags)))
            .transpose()?;
        cluster.send_all(calls).await?;
        let ended = stage.until_all_have(&mut watch, "\"status\":{").await?;
        self.figures.push((Figure::Time, (ended - started).as_secs_f64()));
        if let Some(operator) = &operator {
            operator.until_quiet().await?;
            self.figures.extend([
                (Figure::Cpu, operator.cpu_seconds()?),
                (Figure::Memory, operator.peak_mebibytes()?),
            ]);
        }
        let after = cluster.usage(&workload.resources()).await?;
        self.figures.extend([
            (Figure::ServerCpu, after.cpu_seconds - before.cpu_seconds),
            (Figure::Writes, (after.writes - before.writes) / *parents as f64),
            (Figure::Gets, after.gets - before.gets),
        ]);
        Ok(operator)
    }

    pub async fn new_parents(&mut self, workload: Workload, parents: usize, secret_megabytes: usize) -> Result<Made> {
        let stage = Stage::new(workload, parents, false).await?;
        for number in 0..secret_megabytes {
            let secret = json!({"metadata": {"name": parent_name(number)}, "stringData": {"a": "x".repeat(1_000_000)}});
            stage
                .cluster
                .send(Call::post("/api/v1/namespaces/default/secrets", &secret)?)
                .await?;
        }
        self.settle(&stage).await?;
        Made::read(&stage.cluster, workload, parents).await
    }

    pub async fn life_cycle(&mut self, parents: usize) -> Result<Made> {
        let stage = Stage::new(Workload::Apps, parents, false).await?;
        let operator = self.settle(&stage).await?;
        let made = Made::read(&stage.cluster, stage.workload, parents).await?;
        let Some(operator) = operator else { return Ok(made) };
        let times: Vec<f64> = stage.edit("calm").await?.into_iter().map(milliseconds).collect();
        self.figures.extend([
            (Figure::EditP50, quantile(&times, 0.5)),
            (Figure::EditP99, quantile(&times, 0.99)),
        ]);
        operator.until_quiet().await?;
        drop(operator);
        let _operator = self.restart(&stage).await?;
        if self.contender == Contender::Operule {
            self.reload(&stage).await?;
        }
        Ok(made)
    }

    pub async fn restart(&mut self, stage: &Stage) -> Result<Operator> {
        let metrics = Metrics::new()?;
        let metric = match self.contender {
            Contender::Baseline => "controller_runtime_reconcile_total",
            _ => "operule_passes_total",
        };
        let (before, started) = (stage.cluster.usage(&stage.workload.resources()).await?, Instant::now());
        let operator = Operator::start(self.command(stage).args(["--listen", &metrics.address]))?;
        cluster::until(Duration::from_millis(50), async || {
            Ok(metrics.sum(metric, |_| true).await? >= stage.parents as f64)
        })
        .await?;
        self.figures
            .push((Figure::RestartTime, started.elapsed().as_secs_f64()));
        operator.until_quiet().await?;
        let writes = stage.cluster.usage(&stage.workload.resources()).await?.writes - before.writes;
        self.figures.extend([
            (Figure::RestartWrites, writes),
            (Figure::RestartMemory, operator.peak_mebibytes()?),
        ]);
        Ok(operator)
    }

    async fn reload(&mut self, stage: &Stage) -> Result {
        let (seconds, edit_p99) = stage.edit_while_rewritten().await?;
        self.figures
            .extend([(Figure::ReloadTime, seconds), (Figure::BusyEditP99, edit_p99)]);
        Ok(())
    }

    pub async fn rollout(&mut self, parents: usize) -> Result {
        let stage = Stage::new(Workload::Apps, parents, false).await?;
        let file = stage.directory.path().join("rules/app.yaml");
        // No controller runs, so the Deployments would never be ready.
        let rule = fs::read_to_string(&file)?.replace("kind: Deployment", "kind: Deployment\n    ready: 'true'");
        fs::write(file, rule + "rollout: {steps: [{upTo: 1%}, {upTo: 25%}]}\n")?;
        let operator = self.settle(&stage).await?.ok_or("no operator runs")?;
        let settled_memory = operator.peak_mebibytes()?;
        let before = stage.cluster.usage(&stage.workload.resources()).await?;

        let (seconds, edit_p99) = stage.edit_while_rewritten().await?;
        cluster::until(Duration::from_millis(200), async || {
            let records = stage
                .cluster
                .send(Call::get(&format!("{CONFIG_MAPS}/operule-rollouts"))?)
                .await?;
            Ok(String::from_utf8(records)?.contains("complete"))
        })
        .await?;
        operator.until_quiet().await?;
        let writes = stage.cluster.usage(&stage.workload.resources()).await?.writes - before.writes;
        // Each edit is followed by a write of the ConfigMap, and one of the status.
        let own_writes = writes - (3 * EDITS + parents) as f64;
        self.figures.extend([
            (Figure::RolloutEditP99, edit_p99),
            (Figure::RolloutTime, seconds),
            (Figure::RolloutWrites, own_writes / parents as f64),
            (Figure::RolloutMemory, operator.peak_mebibytes()? / settled_memory),
        ]);
        Ok(())
    }

    /// Operule as a user of its own, once every parent has a status.
    async fn start_audited(&self, stage: &Stage, arguments: &[&str]) -> Result<Operator> {
        let kubeconfig = stage
            .cluster
            .sandbox
            .kubeconfig_as(AUDITED_USER, &["system:masters"], "default")?;
        let mut watch = stage.watch_parents().await?;
        let operator = Operator::start(
            self.programs
                .operule(stage.directory.path(), &kubeconfig)
                .args(arguments),
        )?;
        stage.until_all_have(&mut watch, "\"status\":{").await?;
        operator.until_quiet().await?;
        Ok(operator)
    }

    /// Each rule takes one of the parents.
    pub async fn many_rules(&mut self) -> Result {
        let stage = Stage::new(Workload::Apps, RULES, true).await?;
        let rules = stage.directory.path().join("rules");
        let model = fs::read_to_string(rules.join("app.yaml"))?;
        fs::remove_file(rules.join("app.yaml"))?;
        for name in (0..RULES).map(parent_name) {
            let rule = model.replace("{name: app}", &format!("{{name: {name}}}"));
            fs::write(
                rules.join(format!("{name}.yaml")),
                format!("{rule}when: meta.name == '{name}'\n"),
            )?;
        }
        let operator = self.start_audited(&stage, &[]).await?;
        let (mut children, mut times) = (stage.cluster.watch(CONFIG_MAPS).await?, Vec::new());
        for name in (0..SAVES).map(parent_name) {
            let saved = Instant::now();
            stage.save(&format!("{name}.yaml"), "second")?;
            times.push(milliseconds(
                saved..children.until(|event| event.contains("\"second\"")).await?,
            ));
            operator.until_quiet().await?;
        }
        let watches: Vec<Request> = stage
            .audited_requests()?
            .into_iter()
            .filter(|call| call.verb == "watch" && !call.uri.contains("rollouts"))
            .collect();
        let of_its_kind = |watch: &Request| watches.iter().filter(|other| other.resource == watch.resource).count();
        self.figures.push((
            Figure::WatchesPerKind,
            watches.iter().map(of_its_kind).max().ok_or("nothing is watched")? as f64,
        ));
        self.figures.push((Figure::SlowestSave, quantile(&times, 1.0)));
        Ok(())
    }

    pub async fn idle(&mut self, parents: usize) -> Result {
        let stage = Stage::new(Workload::Lemmings, parents, true).await?;
        let _operator = self.start_audited(&stage, &["--leader-elect"]).await?;
        let before = stage.audited_requests()?.len();
        tokio::time::sleep(Duration::from_secs(60)).await;
        let requests = stage.audited_requests()?.split_off(before);
        let renewals = requests
            .iter()
            .filter(|call| call.resource == "leases" || call.verb == "watch")
            .count();
        self.figures.push((Figure::Renewals, renewals as f64));
        self.figures
            .push((Figure::OtherRequests, (requests.len() - renewals) as f64));
        Ok(())
    }
}
