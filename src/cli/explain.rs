//! `operule explain`.

use std::collections::{BTreeSet, HashMap};

use clap::Args;

use super::{
    Failure, Outcome,
    output::{one_line, print},
    preview::PreviewArgs,
    remarks,
    tree::tree,
};
use crate::{
    cluster::{Verb, dry::Ahead},
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    object::{Key, Kind, crd, is_valid_name},
    pass::{self, Job, Reconciled, Report},
    plan::{State, restore},
    sync::{Memory, Written},
};

#[derive(Args)]
pub struct Explain {
    /// The parent, such as website/shop
    #[arg(value_name = "KIND/NAME", value_parser = parse_target)]
    target: (String, String),
    /// The parent's namespace [default: the context's]
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    preview: PreviewArgs,
}

pub fn parse_target(text: &str) -> Result<(String, String), &'static str> {
    let (kind, name) = text
        .split_once('/')
        .filter(|(_, name)| is_valid_name(name))
        .ok_or("expected KIND/NAME")?;
    Ok((kind.to_lowercase(), name.to_owned()))
}

impl Explain {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let mut directory = super::load_all(loader)?;
        let connected = self.preview.cluster.connect().await?;
        let api = Ahead::new(&connected.api, directory.all_crds()).await;
        let (given, name) = &self.target;
        let kind = parent_kind(&directory, given)?;
        directory.rules.retain(|rule| rule.parent == kind);
        let namespace = self.namespace.unwrap_or_else(|| connected.namespace.clone());
        let key = kind.key(
            if api.resource(&kind).await?.namespaced {
                &namespace
            } else {
                ""
            },
            name,
        );
        let missing = || Diagnostic::new(format!("there is no {key}")).help("check the name, and --namespace");
        let parent = api.get(&kind, &key).await?.ok_or_else(missing)?;
        // The objects of a restored parent still have the label of its original.
        let was_restored = restore::original_uid(&parent).is_some_and(|uid| uid != parent.uid());
        let label = if was_restored { None } else { Some(parent.uid()) };
        let preview = self
            .preview
            .open(&connected, &api, &directory, &key.namespace, label)
            .await?;
        let mut is_well = true;
        for remark in directory
            .rules
            .iter()
            .flat_map(|rule| remarks::on(rule, &parent))
            .collect::<BTreeSet<_>>()
        {
            eprintln!("note: {}", one_line(&format!("{key} {remark}")));
        }
        for rule in &directory.rules {
            let job = Job {
                rule,
                options: &preview.options(rule),
                cluster: &preview.cluster,
            };
            let reconciled = pass::reconcile(job, &key, Some(parent.clone()), &mut Memory::resumed()).await;
            let Some(report) = as_it_is(reconciled) else { continue };
            is_well &= report.problems.is_empty();
            print(&tree(
                &rule.name,
                &Report {
                    parent: parent.clone(),
                    ..report
                },
            ));
        }
        Failure::unless(is_well)
    }
}

/// The kind that a name such as `website`, `websites` or `ws.example.com` means.
fn parent_kind(directory: &Directory, given: &str) -> Result<Kind, Failure> {
    let (word, group) = match given.split_once('.') {
        Some((word, group)) => (word, Some(group)),
        None => (given, None),
    };
    let is_meant = |kind: &&Kind| {
        let crd = crd::find(directory.known_crds(), kind).map(|version| version.crd);
        let mut aliases = crd.into_iter().flat_map(|crd| crd.short_names().chain([crd.plural()]));
        let name = kind.kind.to_lowercase();
        let is_named = name == word || name == word.trim_end_matches('s') || aliases.any(|alias| alias == word);
        is_named && group.is_none_or(|group| group == kind.group())
    };
    let kinds = || directory.rules.iter().map(|rule| &rule.parent);
    kinds().find(is_meant).cloned().ok_or_else(|| {
        let error = Diagnostic::new(format!("no rule is for the kind `{given}`"));
        Failure::Usage(vec![error.suggest(word, kinds().map(|kind| kind.kind.to_lowercase()))])
    })
}

/// The pass was a dry run, so what it wrote is still to be done.
fn as_it_is(Reconciled { report, leftovers }: Reconciled) -> Option<Report> {
    let mut report = report?;
    report
        .kept
        .extend(leftovers.orphans.into_iter().map(|orphan| (orphan.key, orphan.kept)));
    let children = report
        .children
        .iter()
        .enumerate()
        .filter(|(_, child)| !child.state.is_error());
    let positions: HashMap<Key, usize> = children
        .filter_map(|(at, child)| Some((child.key.clone()?, at)))
        .collect();
    for Written { verb, key, cause, .. } in std::mem::take(&mut report.writes).into_iter().chain(leftovers.deleted) {
        let because = cause.map(|cause| format!(", because {cause}")).unwrap_or_default();
        match positions.get(&key) {
            Some(at) => {
                report.children[*at].state = State::Pending;
                report.children[*at].message = format!("the operator has yet to {verb} it{because}");
            }
            None if verb == Verb::Status => report
                .notes
                .push("the operator has yet to update the status".to_owned()),
            None => report
                .notes
                .push(format!("the operator has yet to {verb} {key}{because}")),
        }
    }
    Some(report)
}
