//! `operule explain`.

mod subject;

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    Failure, Outcome,
    connect::Connected,
    installed::{self, Deployed, InstallationArgs},
    output::{TextOrJson, one_line, print, print_json},
    preview::PreviewArgs,
    remarks,
    tree::{self, tree},
};
use crate::{
    cluster::dry::Ahead,
    diagnostic::Diagnostic,
    directory::{Directory, Loader, packed},
    object::{Object, is_valid_name},
    pass::Report,
    plan::{
        restore,
        rollout::{Phase, Record},
    },
    rule::Rule,
};

#[derive(Args)]
pub struct Explain {
    /// The parent, such as website/shop, or one of its children
    #[arg(value_name = "KIND/NAME", value_parser = parse_target)]
    target: (String, String),
    /// The namespace of that object [default: the namespace of the kubeconfig context]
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

/// One parent under one rule.
struct Explained<'a> {
    rule: &'a Rule,
    report: Report,
    /// How many parents stand above it.
    depth: usize,
}

pub fn parse_target(text: &str) -> Result<(String, String), &'static str> {
    let (kind, name) = text
        .split_once('/')
        .filter(|(_, name)| is_valid_name(name))
        .ok_or("expected KIND/NAME")?;
    Ok((kind.to_lowercase(), name.to_owned()))
}

fn has_checkout(root: &Path) -> bool {
    root != Path::new(".") || root.join("rules").symlink_metadata().is_ok() || packed::is_packed(root)
}

impl Explain {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let checkout = has_checkout(&loader.root)
            .then(|| super::load_all(loader))
            .transpose()?;
        let connected = self.preview.cluster.connect().await?;
        let namespace = self.namespace.as_ref().unwrap_or(&connected.namespace);
        let deployed = self.rules(checkout, &connected, namespace, loader).await?;
        let api = Ahead::new(&connected.api, deployed.directory.all_crds()).await;
        let parent = subject::find_parent(&api, &deployed.directory, &self.target, namespace).await?;
        let explained = self.explain(parent, &connected, &api, &deployed).await?;

        if self.output == TextOrJson::Json {
            let parents: Vec<Json> = explained.iter().map(|it| it.to_json(&deployed)).collect();
            print_json(&json!({"parents": parents}));
        } else {
            for Explained { rule, report, depth } in &explained {
                for line in tree(&rule.name, report).lines() {
                    print(&format!("{}{line}\n", "   ".repeat(*depth)));
                }
            }
        }
        Failure::unless(explained.iter().all(|it| it.report.problems.is_empty()))
    }

    /// The stored revisions are used where there is no checkout, or where a rollout decides which one serves a parent.
    async fn rules(
        &self,
        checkout: Option<Directory>,
        connected: &Connected,
        namespace: &str,
        loader: &Loader,
    ) -> Result<Deployed, Failure> {
        let is_wanted = |rule: &str, record: &Record| {
            let is_needed = checkout.as_ref().is_none_or(|checkout| {
                record.state != Phase::Complete && checkout.rules.iter().any(|loaded| *loaded.name == *rule)
            });
            is_needed && !record.is_removed && installed::reaches(record, namespace)
        };
        let installations = match self.installation.find(connected, is_wanted).await {
            Err(_) if checkout.is_some() => Vec::new(),
            Ok(found) if found.is_empty() && checkout.is_none() => {
                let message = "there is no rules/ folder here, and no operator has stored its rules";
                return Err(Diagnostic::new(message).help("name the directory with --dir").into());
            }
            found => found?,
        };
        let mut deployed = Deployed {
            directory: checkout.unwrap_or_default(),
            ..Deployed::default()
        };
        let mut seen = BTreeSet::new();
        for installation in &installations {
            for rule in installation.records.keys() {
                let mut notes = vec![format!("it also runs in {}; --name chooses", installation.full_name())];
                if seen.insert(rule) {
                    notes = deployed.add(installation, rule, &loader.generators).await;
                }
                for note in notes {
                    eprintln!("note: {}", one_line(&format!("rule {rule}: {note}")));
                }
            }
        }
        Ok(deployed)
    }

    /// The parent, and after it each child that is a parent too.
    async fn explain<'d>(
        &self,
        top: Object,
        connected: &Connected,
        api: &Ahead,
        deployed: &'d Deployed,
    ) -> Result<Vec<Explained<'d>>, Failure> {
        let directory = &deployed.directory;
        let mut explained = Vec::new();
        let mut seen = HashSet::from([top.key()]);
        let mut pending = vec![(top, 0)];
        while let Some((parent, depth)) = pending.pop() {
            let key = parent.key();
            let mut its_own = Directory::default();
            its_own.names.clone_from(&directory.names);
            let rules = || directory.rules.iter().filter(|rule| rule.parent == parent.kind());
            its_own.rules.extend(rules().cloned());
            // The objects of a restored parent still have the label of its original.
            let was_restored = restore::original_uid(&parent).is_some_and(|uid| uid != parent.uid());
            let label = if was_restored { None } else { Some(parent.uid()) };
            let preview = self
                .preview
                .open(connected, api, &its_own, &key.namespace, label)
                .await?;
            for remark in BTreeSet::from_iter(rules().flat_map(|rule| remarks::on(rule, &parent))) {
                eprintln!("note: {}", one_line(&format!("{key} {remark}")));
            }
            for rule in rules() {
                let Some(report) = preview.report(deployed, rule, &parent).await else {
                    continue;
                };
                for child in report.children.iter().rev().filter_map(|child| child.key.as_ref()) {
                    if let Some(kind) = subject::as_parent(directory, child)
                        && seen.insert(child.clone())
                        && let Ok(Some(nested)) = api.get(kind, child).await
                    {
                        pending.push((nested, depth + 1));
                    }
                }
                explained.push(Explained { rule, report, depth });
            }
        }
        Ok(explained)
    }
}

impl Explained<'_> {
    fn to_json(&self, deployed: &Deployed) -> Json {
        let serving = match deployed.stagings.get(&self.rule.name) {
            Some(staging) => staging.serving(staging.mark_of(&self.report.parent).as_ref()),
            None => Some(self.rule),
        };
        let mut json = tree::to_json(&self.rule.name, &self.report);
        json["revision"] = json!(serving.map(|rule| &rule.revision));
        json["depth"] = self.depth.into();
        json
    }
}
