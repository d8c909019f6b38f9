//! `operule init --chart`: a rule, an example and a scenario for a Helm chart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use serde_json::{Value as Json, json};

use super::{Files, kinds, values};
use crate::{
    cluster::memory::InMemory,
    diagnostic::Diagnostic,
    directory::{
        charts,
        files::{self, CHARTS},
    },
    helm::{self, Chart, Failure, Manifest, Order},
    object::{Kind, Object, json},
    plan::{
        policy::object_holds_data,
        release::{Found, Progress, Stage},
    },
    yaml,
};

/// The name of the example, and so of its release.
const EXAMPLE: &str = "hello";

#[derive(Args)]
pub struct FromChart {
    /// Write a rule that installs this Helm chart, a folder or a .tgz, for each object of a new kind
    #[arg(long, value_name = "PATH", requires = "kind", conflicts_with = "bundles")]
    chart: Option<PathBuf>,
    /// The name of the new kind, such as Podinfo
    #[arg(long, value_name = "KIND", requires = "chart", value_parser = kind_name)]
    kind: Option<String>,
    /// The group and version of the new kind
    #[arg(long, value_name = "GROUP/VERSION", default_value = "example.com/v1", value_parser = api_version)]
    api_version: String,
    /// A file of chart values for the example. Use it if the chart requires values, or has parts that are off by
    /// default
    #[arg(long, value_name = "FILE", requires = "chart")]
    chart_values: Option<PathBuf>,
}

fn kind_name(text: &str) -> Result<String, &'static str> {
    let is_word = text.starts_with(|c: char| c.is_ascii_uppercase()) && text.chars().all(|c| c.is_ascii_alphanumeric());
    if is_word && text.len() <= 59 {
        return Ok(text.to_owned());
    }
    Err("write one word that starts with a capital, like Podinfo")
}

fn api_version(text: &str) -> Result<String, &'static str> {
    let is_valid = |(group, version): (&str, &str)| {
        group.contains('.')
            && helm::is_release_name(group)
            && version.starts_with('v')
            && helm::is_release_name(version)
    };
    if text.split_once('/').is_some_and(is_valid) {
        return Ok(text.to_owned());
    }
    Err("write a domain and a version, like example.com/v1")
}

pub struct Written {
    pub files: Files,
    /// Why the rule does not work yet.
    pub warning: Option<Diagnostic>,
}

impl FromChart {
    /// `None` if no chart is named.
    pub fn files(&self) -> Result<Option<Written>, Diagnostic> {
        let Some((path, kind)) = self.chart.as_ref().zip(self.kind.as_ref()) else {
            return Ok(None);
        };
        let unusable = |cause: String| Diagnostic::new(format!("{} {cause}", path.display()));
        let packed = helm::folder::read(path).map_err(|cause| unusable(format!("cannot be read: {cause}")))?;
        let chart = Arc::new(Chart::open(&packed.into_source("")).map_err(unusable)?);
        let order = Order {
            chart: chart.clone(),
            release: EXAMPLE.to_owned(),
            namespace: "default".to_owned(),
            values: self.example_values()?,
            capabilities: Arc::new(InMemory::new([], jiff::Timestamp::now()).defined_apis()),
        };
        let (manifest, difference) = helm::wait_for(order.compare_runs()).map_err(|failure| {
            let help = "if the chart needs values, give them with --chart-values FILE";
            Diagnostic::new(failure.message).help(failure.help.unwrap_or(help))
        })?;

        let (name, mut files) = copy(path, &chart).map_err(unusable)?;
        let kind = Kind::new(&self.api_version, kind);
        let rule = kind.kind.to_lowercase();
        let example = format!("examples/{rule}/{EXAMPLE}.yaml");
        let mut add = |path: String, text: String| files.insert(path.into(), text.into());
        add(format!("rules/{rule}.yaml"), rule_text(&kind, &name, &order, &manifest));
        add(
            format!("tests/rules/{rule}/install.yaml"),
            scenario_text(&kind, &example, &manifest),
        );
        add(example, example_text(&kind, &order.values));
        let warning = difference.map(|Failure { message, help, .. }| Diagnostic {
            help: help.map(str::to_owned),
            ..Diagnostic::new(format!("the rule does not work yet, as {message}"))
        });
        Ok(Some(Written { files, warning }))
    }

    fn example_values(&self) -> Result<Json, Diagnostic> {
        let Some(path) = &self.chart_values else {
            return Ok(json!({}));
        };
        match &yaml::documents(&files::read(path, &path.display().to_string())?)?[..] {
            [] => Ok(json!({})),
            [document] if document.value.is_object() => Ok(document.value.clone()),
            [.., last] => Err(last
                .source
                .place(last.node.range.clone())
                .error("a chart's values are one map")),
        }
    }
}

/// The chart's name, and its files under `charts/`.
fn copy(path: &Path, chart: &Chart) -> Result<(String, Files), String> {
    let about = values::data_of(chart, "Chart.yaml");
    let name = json::text(&about["name"]);
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    if !is_plain(name) || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Err(format!("is named {name:?}, which cannot name a folder"));
    }
    let folder = Path::new(CHARTS);
    if path.is_dir() {
        let files = helm::folder::files(path).map_err(|fault| fault.to_string())?;
        let copies = files
            .into_iter()
            .map(|(file, bytes)| (folder.join(name).join(file), bytes));
        return Ok((name.to_owned(), copies.collect()));
    }
    let versioned = format!("{name}-{}.tgz", json::text(&about["version"]));
    let file = if is_plain(&versioned) && charts::name_of(&versioned) == name {
        versioned
    } else {
        format!("{name}.tgz")
    };
    let bytes = std::fs::read(path).map_err(|cause| format!("cannot be read: {cause}"))?;
    Ok((name.to_owned(), [(folder.join(file), bytes)].into()))
}

/// `value` as the lines of a YAML block at this depth.
fn block(value: &Json, indent: usize) -> String {
    let text = yaml::to_string(value);
    text.lines().map(|line| format!("{:indent$}{line}\n", "")).collect()
}

fn word(text: &str) -> String {
    yaml::to_string(&text.into()).trim_end().to_owned()
}

fn rule_text(kind: &Kind, chart_name: &str, order: &Order, manifest: &Manifest) -> String {
    let mut fields = values::fields(&order.chart);
    for (name, _) in json::entries(&order.values) {
        fields.entry(name).or_insert("any".into());
    }
    let spec = if fields.is_empty() {
        " object\n".to_owned()
    } else {
        format!("\n{}", block(&fields.into(), 6))
    };
    let kinds = kinds::find(&order.chart, manifest);
    let line = |start: &str, kind: &Kind| {
        format!(
            "      {start} {}\n",
            word(&format!("{}/{}", kind.api_version, kind.kind))
        )
    };
    let mut listed: String = kinds.listed.iter().map(|kind| line("-", kind)).collect();
    if !kinds.withheld.is_empty() {
        listed += "      # Some values ask for these, which reach beyond the parent's namespace.\n";
        listed.extend(kinds.withheld.iter().map(|kind| line("# -", kind)));
    }
    format!(
        r#"# yaml-language-server: $schema=../.operule/rule.schema.json
apiVersion: operule.dev/v1
kind: Rule
metadata: {{name: {rule}}}

children:
  release:
    chart: {chart}
    values: "{{{{ spec }}}}"
    # To take over the Helm release that has the parent's name:
    # adopt: live.metadata.annotations["meta.helm.sh/release-name"] == meta.name
    kinds:
{listed}
parent:
  apiVersion: {api_version}
  kind: {kind}
  schema:
    # Whoever may write a parent can set these values of the chart. Remove those that are not theirs to set.
    spec:{spec}"#,
        rule = word(&kind.kind.to_lowercase()),
        chart = word(chart_name),
        api_version = kind.api_version,
        kind = word(&kind.kind),
    )
}

fn example_text(kind: &Kind, values: &Json) -> String {
    let spec = if json::is_empty(values) {
        " {}\n".to_owned()
    } else {
        format!("\n{}", block(values, 2))
    };
    format!(
        "apiVersion: {}\nkind: {}\nmetadata: {{name: {EXAMPLE}}}\nspec:{spec}",
        kind.api_version,
        word(&kind.kind)
    )
}

fn scenario_text(kind: &Kind, example: &str, manifest: &Manifest) -> String {
    let reference = |object: &Object| word(&format!("{}/{}", object.kind().kind, object.name()));
    let mut steps = format!("  - apply: {example}\n");
    let mut progress = Progress::first(manifest, Found::Nothing, false);
    while progress.stage != Stage::Done {
        for at in progress.schedule(manifest).hooks {
            let hook = &manifest.objects[at].object;
            match json::text(&hook["kind"]) {
                "Job" => steps += &format!("  - makeReady: {}\n", reference(hook)),
                "Pod" => steps += &format!("  - status:\n      {}: {{phase: Succeeded}}\n", reference(hook)),
                _ => {}
            }
        }
        progress.advance(manifest);
    }
    let parent = format!("{}/{EXAMPLE}", kind.kind);
    steps += &format!("    problem: {{{parent}: none}}\n");

    let regular = manifest.objects.iter().filter(|rendered| rendered.hook.is_none());
    let regular = Vec::from_iter(regular.map(|rendered| &rendered.object));
    if !regular.is_empty() {
        steps += "    present:\n";
        steps.extend(regular.iter().map(|object| format!("      - {}\n", reference(object))));
    }
    let goes_with_parent = |object: &&&Object| {
        object.annotation(helm::RESOURCE_POLICY).is_none() && !object_holds_data(&object.kind(), object)
    };
    if let Some(object) = regular.iter().find(goes_with_parent).map(|object| reference(object)) {
        steps += &format!("\n  - delete: {object}\n    replaced: {object}\n");
        steps += &format!("\n  - restart: true\n    writes: none\n\n  - delete: {parent}\n    absent: {object}\n");
    }
    format!(
        "# yaml-language-server: $schema=../../../.operule/scenario.schema.json\n\
         name: a {} gets the chart's objects, has them repaired, and takes them along when it goes\nsteps:\n{steps}",
        kind.kind
    )
}
