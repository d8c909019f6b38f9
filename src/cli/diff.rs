//! `operule diff`.

mod crds;
mod errors;
mod losses;
mod plan;
mod restarts;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use clap::Args;
use serde_json::Value as Json;
use similar::TextDiff;

use self::{
    errors::Errors,
    plan::Plan,
    restarts::{Restart, lost_pods},
};
use super::{
    Failure, Outcome,
    installed::InstallationArgs,
    output::{count, one_line, paint, print},
    preview::{Preview, PreviewArgs},
    remarks,
};
use crate::{
    cluster,
    cluster::dry::{Ahead, Planned},
    directory::{Directory, Loader},
    eval::Gate,
    helm,
    object::{
        Key, Object, fields, json,
        marks::{ANNOTATIONS, GENERATED, ORIGINAL, Seal},
    },
    pass::{self, Job, Options},
    plan::{deletion::Cause, desire::identity, managers, record, redact::MASK},
    rule::Rule,
    sync::Memory,
    yaml,
};

#[derive(Args)]
pub struct Diff {
    /// Only the parents in this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only the parents with these labels
    #[arg(long, short = 'l')]
    selector: Option<String>,
    #[command(flatten)]
    preview: PreviewArgs,
}

impl Diff {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        let directory = super::load_all(loader)?;
        let connected = self.preview.cluster.connect().await?;
        let namespace = self.namespace.unwrap_or_default();
        let selector = self.selector.unwrap_or_default();
        let api = Ahead::new(&connected.api, directory.all_crds()).await;
        let preview = self
            .preview
            .open(&connected, &api, &directory, &namespace, None)
            .await?;
        let mut findings = Findings::default();
        let mut totals = BTreeMap::<(Action, String), usize>::new();
        for crd in directory.needed_crds() {
            let Some(change) = crds::compare(&connected.api, crd, &directory).await? else {
                continue;
            };
            let action = if change.before.is_null() {
                Action::Created
            } else {
                Action::Updated
            };
            print(&coloured(&unified(&change.key, action, &change.before, &change.after)));
            if let Some(refusal) = change.refusal {
                eprintln!("error: {}: {}", change.key, one_line(&refusal.to_string()));
                findings.problems += 1;
            }
            *totals.entry((action, change.key.kind)).or_default() += 1;
        }
        let mut plans = Vec::new();
        for rule in &directory.rules {
            let mut plan = Plan::of(rule);
            let parents = match api
                .list(&rule.parent, &namespace, &rule.selector.text_within(&selector))
                .await
            {
                Err(error) if error.is_not_installed() => continue,
                listed => listed?,
            };
            for parent in parents {
                let broken = remarks::broken_rules(rule, &parent).into_iter();
                findings
                    .invalid
                    .extend(broken.map(|remark| format!("{} {remark}", parent.key())));
                let would_change = findings.settle(&preview, rule, &parent).await?;
                if let Some(plan) = &mut plan {
                    plan.add(&parent, would_change);
                }
            }
            plans.extend(plan);
        }
        warn_of_helm_releases(&preview);
        for remark in &findings.invalid {
            print(&format!("# {}\n", one_line(remark)));
        }
        let mut restarts = Vec::new();
        let mut losses = Vec::new();
        for (key, planned) in preview.cluster.planned() {
            restarts.extend(Restart::of(&planned).map(|restart| format!("{key} {restart}")));
            losses.extend(lost_pods(&planned).map(|loss| format!("{key} {loss}")));
            losses.extend(losses::of(&planned).map(|loss| format!("{key} {loss}")));
            if let Some((action, diff)) = describe(&key, &planned, &directory) {
                if let Some(cause) = findings.causes.get(&key) {
                    print(&format!(
                        "# {}\n",
                        one_line(&format!("{key} would be {action} because {cause}"))
                    ));
                }
                print(&coloured(&preview.cluster.redactor.lock().redact(&diff)));
                *totals.entry((action, key.kind)).or_default() += 1;
            }
        }
        if !plans.is_empty() {
            let installations = InstallationArgs::default().find(&connected, |_, _| true).await.ok();
            for line in plans.iter().flat_map(|plan| plan.describe(installations.as_deref())) {
                print(&format!("# {line}\n"));
            }
        }
        // These come last, where a long diff does not bury them.
        for consequence in restarts.iter().chain(&losses) {
            print(&format!("# {}\n", one_line(consequence)));
        }
        findings.errors.print();
        let mut parts: Vec<String> = totals
            .iter()
            .map(|((action, kind), n)| format!("{} would be {action}", count(*n, kind)))
            .collect();
        if findings.problems > 0 {
            parts.push(format!(
                "{} would stand in the way",
                count(findings.problems, "problem")
            ));
        }
        if parts.is_empty() {
            print("Nothing would change\n");
        } else {
            print(&format!("{}\n", parts.join(", ")));
        }
        Failure::unless(parts.is_empty())
    }
}

#[derive(Default)]
struct Findings {
    problems: usize,
    errors: Errors,
    /// The parents that break a rule of their schema, and how.
    invalid: BTreeSet<String>,
    /// Why each object would be deleted.
    causes: BTreeMap<Key, Cause>,
}

impl Findings {
    /// Runs a parent's passes to their end, notes its errors, and prints what would be kept. True if they would write.
    async fn settle(&mut self, preview: &Preview, rule: &Rule, parent: &Object) -> cluster::Result<bool> {
        let options = Options {
            gate: Gate::Written,
            leaves_status: true,
            ..preview.options(rule)
        };
        let job = Job {
            rule,
            options: &options,
            cluster: &preview.cluster,
        };
        let key = parent.key();
        let parent = preview.cluster.overlaid(&key, Some(parent));
        let settled = pass::settle(job, &key, parent, &mut Memory::resumed()).await?;
        let would_write = !settled.writes.is_empty();
        self.causes.extend(
            settled
                .writes
                .into_iter()
                .filter_map(|written| Some((written.key, written.cause?))),
        );
        let Some(report) = settled.last.report else {
            return Ok(would_write);
        };
        for (object, kept) in &report.kept {
            eprintln!("note: {}", one_line(&format!("{object} would be kept because {kept}")));
        }
        self.errors.add(&rule.name, &report);
        self.problems += report.faults().count();
        Ok(would_write || report.faults().next().is_some())
    }
}

/// In the order of the totals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Adopted,
    Created,
    Deleted,
    Recreated,
    Updated,
}

impl Action {
    fn of(planned: &Planned) -> Self {
        match (&planned.before, &planned.after) {
            (None, _) => Self::Created,
            (_, None) => Self::Deleted,
            _ if planned.is_deleted => Self::Recreated,
            (Some(before), Some(after)) if before.seal().is_none() && after.seal().is_some() => Self::Adopted,
            _ => Self::Updated,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Adopted => "adopted",
            Self::Created => "created",
            Self::Deleted => "deleted",
            Self::Recreated => "recreated",
            Self::Updated => "updated",
        })
    }
}

/// What would be done, and the unified diff; `None` if nothing that a person would notice.
fn describe(key: &Key, planned: &Planned, directory: &Directory) -> Option<(Action, String)> {
    let action = Action::of(planned);
    let shown = |side: &Option<Object>| side.as_ref().map_or(Json::Null, |object| tidy(object, action));
    let mut before = shown(&planned.before);
    let mut after = shown(&planned.after);
    if is_sensitive(key, planned, directory) {
        mask(&mut before, &mut after);
    }
    if before == after && action != Action::Recreated {
        return None;
    }
    Some((action, unified(key, action, &before, &after)))
}

fn unified(key: &Key, action: Action, before: &Json, after: &Json) -> String {
    let [before, after] = [before, after].map(|side| {
        if side.is_null() {
            String::new()
        } else {
            yaml::to_string(side)
        }
    });
    TextDiff::from_lines(&before, &after)
        .unified_diff()
        .header(&format!("{key} (live)"), &format!("{key} ({action})"))
        .to_string()
}

/// Whether it is a Secret, or holds generated values.
fn is_sensitive(key: &Key, planned: &Planned, directory: &Directory) -> bool {
    let seals: Vec<Seal> = planned
        .before
        .iter()
        .chain(&planned.after)
        .filter_map(Seal::of)
        .collect();
    let mut children = directory.rules.iter().flat_map(|rule| &rule.children);
    let is_secret = key.group.is_empty() && key.kind == "Secret";
    let mut versions = planned.before.iter().chain(&planned.after);
    let is_marked = versions.any(|object| object.annotation(GENERATED).is_some());
    is_secret
        || is_marked
        || children.any(|child| child.policy.generates && seals.iter().any(|seal| child.is_named_by(seal)))
}

fn warn_of_helm_releases(preview: &Preview) {
    let planned = preview.cluster.planned().into_iter();
    let adopted = planned.filter(|(_, planned)| Action::of(planned) == Action::Adopted);
    let warnings = adopted.filter_map(|(_, planned)| helm::takeover_warning(planned.before.as_ref()?));
    for warning in BTreeSet::from_iter(warnings) {
        print(&format!("# {warning}\n"));
    }
}

fn tidy(object: &Object, action: Action) -> Json {
    let mut shown = match managers::our_set(object) {
        // A successor cannot be dry-run while its name is taken, so it has no defaults: compare what we rendered.
        Some(ours) if action == Action::Recreated => fields::extract(object, &ours),
        _ => object.to_json(),
    };
    json::merge_patch(&mut shown, &identity(&object.kind(), &object.key()));
    json::remove(&mut shown, &["status"]);
    for field in [
        "managedFields",
        "resourceVersion",
        "generation",
        "uid",
        "creationTimestamp",
    ] {
        json::remove(&mut shown, &["metadata", field]);
    }
    for annotation in ANNOTATIONS
        .into_iter()
        .chain([ORIGINAL, "kubectl.kubernetes.io/last-applied-configuration"])
    {
        json::remove(&mut shown, &["metadata", "annotations", annotation]);
    }
    if let Some(Json::Object(annotations)) = shown.pointer_mut("/metadata/annotations") {
        annotations.retain(|name, _| !record::is_annotation(name));
    }
    if json::is_empty(&shown["metadata"]["annotations"]) {
        json::remove(&mut shown, &["metadata", "annotations"]);
    }
    shown
}

/// Hides each value, and says only whether it would change.
fn mask(before: &mut Json, after: &mut Json) {
    for field in ["data", "binaryData"] {
        for (key, value) in after.get_mut(field).and_then(Json::as_object_mut).into_iter().flatten() {
            let has_changed = before[field].get(key).is_some_and(|old| old != value);
            *value = if has_changed {
                format!("{MASK} (changed)").into()
            } else {
                MASK.into()
            };
        }
        for (_, value) in before
            .get_mut(field)
            .and_then(Json::as_object_mut)
            .into_iter()
            .flatten()
        {
            *value = MASK.into();
        }
    }
}

fn coloured(diff: &str) -> String {
    let mut text = String::new();
    for line in diff.lines() {
        text += &match line.chars().next() {
            _ if line.starts_with("--- ") || line.starts_with("+++ ") => paint("1", line),
            Some('+') => paint("32", line),
            Some('-') => paint("31", line),
            _ => line.to_owned(),
        };
        text.push('\n');
    }
    text
}
