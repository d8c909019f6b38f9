//! `operule status`.

use std::collections::BTreeMap;

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    Failure, Outcome,
    connect::Connected,
    installed::{self, Deployed, Installation, InstallationArgs},
    output::{TextOrJson, one_line, paint, print, print_json, table},
    preview::PreviewArgs,
    progress,
};
use crate::{
    cluster::{self, dry::Ahead},
    directory::Loader,
    object::Key,
    pass::{Report, Skip},
    plan::rollout::{Phase, Record},
};

#[derive(Args)]
pub struct Status {
    /// Only the parents in this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    output: TextOrJson,
    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    preview: PreviewArgs,
}

struct RuleStatus {
    name: String,
    installation: String,
    record: Record,
    errors: Vec<String>,
    /// By state.
    counts: BTreeMap<&'static str, usize>,
    unready: Vec<Unready>,
}

struct Unready {
    parent: Key,
    state: &'static str,
    cause: String,
}

impl Status {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let connected = self.preview.cluster.connect().await?;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let is_wanted = |_: &str, record: &Record| !record.is_removed && installed::reaches(record, namespace);
        let installations = self.installation.find(&connected, is_wanted).await?;
        if installations.is_empty() {
            return Err(installed::none_found().into());
        }
        let mut rules = Vec::new();
        for installation in &installations {
            for (name, record) in &installation.records {
                if loader.only.is_empty() || loader.only.contains(name) {
                    rules.push(self.look_at(name, record, installation, &connected, loader).await);
                }
            }
        }
        if rules.is_empty() {
            return Err(Failure::new(format!(
                "no operator runs a rule `{}`",
                loader.only.join("` or `")
            )));
        }
        match self.output {
            TextOrJson::Text => print(&to_text(&rules, installations.len() > 1)),
            TextOrJson::Json => print_json(&to_json(&rules)),
        }
        Failure::unless(rules.iter().all(RuleStatus::is_well))
    }

    async fn look_at(
        &self,
        name: &str,
        record: &Record,
        installation: &Installation,
        connected: &Connected,
        loader: &Loader,
    ) -> RuleStatus {
        let mut deployed = Deployed::default();
        let mut errors = deployed.add(installation, name, &loader.generators).await;
        if let Some(recorded) = &record.error {
            errors.retain(|error| !recorded.contains(error));
            errors.insert(0, recorded.clone());
        }
        let mut status = RuleStatus {
            name: name.to_owned(),
            installation: installation.full_name(),
            record: record.clone(),
            errors,
            counts: Report::SUMMARIES.map(|state| (state, 0)).into(),
            unready: Vec::new(),
        };
        if let Err(error) = self.count_parents(&mut status, &deployed, connected).await {
            status.errors.push(format!("cannot list its parents: {error}"));
        }
        status
    }

    async fn count_parents(
        &self,
        status: &mut RuleStatus,
        deployed: &Deployed,
        connected: &Connected,
    ) -> cluster::Result<()> {
        let directory = &deployed.directory;
        let (Some(rule), Some(scope)) = (directory.rules.first(), &status.record.scope) else {
            return Ok(());
        };
        let namespace = self.namespace.as_ref().unwrap_or(&scope.namespace);
        let api = Ahead::new(&connected.api, directory.all_crds()).await;
        if self.namespace.is_some() && !api.resource(&rule.parent).await?.namespaced {
            return Ok(());
        }
        let staging = deployed.stagings.get(&rule.name);
        let selector = staging.map_or_else(|| rule.selector.clone(), |staging| staging.selector());
        let parents = api
            .list(&rule.parent, namespace, &selector.text_within(&scope.selector))
            .await?;
        let preview = self.preview.open(connected, &api, directory, namespace, None).await?;
        for parent in parents {
            let Some(report) = preview.report(deployed, rule, &parent).await else {
                continue;
            };
            let state = report.summary();
            *status.counts.entry(state).or_default() += 1;
            if state != "ready" && !matches!(report.skipped, Some(Skip::NotSelected | Skip::FailsWhen)) {
                status.unready.push(Unready {
                    parent: parent.key(),
                    state,
                    cause: report.cause().unwrap_or_default(),
                });
            }
        }
        Ok(())
    }
}

impl RuleStatus {
    fn is_well(&self) -> bool {
        self.errors.is_empty() && self.counts["error"] == 0 && self.record.state != Phase::Failed
    }
}

fn to_text(rules: &[RuleStatus], names_installation: bool) -> String {
    let name = |rule: &RuleStatus| {
        if names_installation {
            one_line(&format!("{} ({})", rule.name, rule.installation))
        } else {
            one_line(&rule.name)
        }
    };
    let heading = ["rule", "revision"]
        .into_iter()
        .chain(Report::SUMMARIES)
        .chain(["rollout"]);
    let mut rows = vec![heading.map(str::to_uppercase).collect()];
    let mut errors = String::new();
    let mut unready = vec![["PARENT", "RULE", "STATE", "CAUSE"].map(String::from).into()];
    for rule in rules {
        let mut row = vec![name(rule), progress::revisions(&rule.record)];
        row.extend(Report::SUMMARIES.map(|state| rule.counts[state].to_string()));
        row.push(if rule.record.target.is_empty() {
            "not loaded".to_owned()
        } else {
            progress::line(&rule.record)
        });
        rows.push(row);
        for error in &rule.errors {
            errors += &format!("{} rule {}: {}\n", paint("31", "error:"), name(rule), one_line(error));
        }
        for Unready { parent, state, cause } in &rule.unready {
            unready.push(vec![
                parent.to_string(),
                rule.name.clone(),
                (*state).to_owned(),
                one_line(cause),
            ]);
        }
    }
    let unready = if unready.len() > 1 {
        table(&unready)
    } else {
        String::new()
    };
    let parts = [table(&rows), errors, unready];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

fn to_json(rules: &[RuleStatus]) -> Json {
    let mut unready = Vec::new();
    let mut described = Vec::new();
    for rule in rules {
        let record = &rule.record;
        described.push(json!({
            "name": rule.name,
            "installation": rule.installation,
            "loaded": !record.target.is_empty(),
            "errors": rule.errors,
            "revision": if record.state == Phase::Undone { &record.stable } else { &record.target },
            "rollout": progress::to_json(record),
            "parents": rule.counts,
        }));
        for Unready { parent, state, cause } in &rule.unready {
            unready.push(json!({"rule": rule.name, "object": parent, "state": state, "cause": cause}));
        }
    }
    json!({"rules": described, "unready": unready})
}
