//! `operule explain`.

use clap::Args;

use super::{Failure, Outcome, output::print, preview::PreviewArgs, tree::tree};
use crate::{
    diagnostic::Diagnostic,
    directory::Loader,
    object::{Kind, crd, is_valid_name},
    pass::{self, Memory, Mode, Report},
    plan::State,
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

fn parse_target(text: &str) -> Result<(String, String), &'static str> {
    let (kind, name) = text.split_once('/').filter(|(_, name)| is_valid_name(name)).ok_or("expected KIND/NAME")?;
    Ok((kind.to_lowercase(), name.to_owned()))
}

impl Explain {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let (mut directory, connected) = (super::load_all(loader)?, self.preview.cluster.connect().await?);
        let (given, name) = &self.target;
        let (word, group) = given.split_once('.').map_or((given.as_str(), None), |(word, group)| (word, Some(group)));
        let is_meant = |kind: &Kind| {
            let crd = crd::find(directory.all_crds(), kind).map(|version| version.crd);
            let mut aliases = crd.into_iter().flat_map(|crd| crd.short_names().chain([crd.plural()]));
            let is_named = [word, word.trim_end_matches('s')].contains(&kind.kind.to_lowercase().as_str())
                || aliases.any(|alias| alias == word);
            is_named && group.is_none_or(|group| group == kind.group())
        };
        let Some(kind) = directory.rules.iter().map(|rule| rule.parent.clone()).find(is_meant) else {
            let kinds = directory.rules.iter().map(|rule| rule.parent.kind.to_lowercase());
            return Err(Failure::Usage(vec![
                Diagnostic::new(format!("no rule is for the kind `{given}`")).suggest(word, kinds),
            ]));
        };
        directory.rules.retain(|rule| rule.parent == kind);
        let namespace = self.namespace.unwrap_or_else(|| connected.namespace.clone());
        let key = kind.key(if connected.api.resource(&kind).await?.namespaced { &namespace } else { "" }, name);
        let missing = || Diagnostic::new(format!("there is no {key}")).help("check the name, and --namespace");
        let parent = connected.api.get(&kind, &key).await?.ok_or_else(missing)?;
        let preview = self.preview.open(&connected, &directory, &key.namespace, Some(parent.uid())).await?;
        let mut is_well = true;
        for rule in &directory.rules {
            let options = preview.options(rule, Mode::Normal);
            let report = pass::run(rule, parent.clone(), &preview.cluster, &options, &mut Memory::resumed()).await;
            is_well &= report.problems.is_empty();
            print(&tree(&rule.name, &as_it_is(Report { parent: parent.clone(), ..report })));
        }
        Failure::unless(is_well)
    }
}

/// The pass was a dry run, so what it wrote is still to be done.
fn as_it_is(mut report: Report) -> Report {
    for (verb, key) in std::mem::take(&mut report.writes) {
        let child =
            report.children.iter_mut().find(|child| child.key.as_ref() == Some(&key) && !child.state.is_error());
        match child {
            Some(child) => {
                (child.state, child.message) = (State::Pending, format!("the operator has yet to {verb} it"))
            }
            None if verb == "status" => report.notes.push("the operator has yet to update the status".to_owned()),
            None => report.notes.push(format!("the operator has yet to {verb} {key}")),
        }
    }
    report
}
