//! The objects that run a rules directory in a cluster. No I/O.

mod fixed;
mod gitops;
mod rbac;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use serde_json::{Value as Json, json};

use self::fixed::Fixed;
use crate::{
    diagnostic::{Diagnostic, Source},
    directory::{
        Directory,
        files::{CHARTS, Snapshot, is_plain_file},
        packed,
    },
    engine::{Share, crds},
    object::{Object, json},
    rule::Rule,
    yaml::{self, Document},
};

/// One Deployment of the operator, and what to print with it.
pub struct Installation {
    pub share: Share,
    pub image: String,
    pub has_namespace: bool,
    pub has_crds: bool,
    /// The directory holds more than the rules that were asked for.
    pub is_selection: bool,
    /// The fixed objects of the bundles.
    pub fixed: Vec<Document>,
    /// The rules that these replace. They run until the new ones reach the pods, and what they made must be pruned.
    pub earlier: Directory,
}

pub struct Manifests {
    /// In an order that can be applied.
    pub objects: Vec<Json>,
    /// What the administrator should know before applying them.
    pub notes: BTreeSet<String>,
}

impl Installation {
    /// `snapshot` holds the files that `directory` was loaded from.
    pub fn manifests(&self, directory: &Directory, snapshot: &Snapshot) -> Result<Manifests, Diagnostic> {
        let mut notes = BTreeSet::new();
        let crds = if self.has_crds {
            directory.needed_crds()
        } else {
            Vec::new()
        };
        let fixed = Fixed::sort(&self.fixed, directory)?;
        notes.extend(fixed.notes(&crds));
        let (mut namespaces, applied): (Vec<_>, Vec<_>) = fixed.applied.into_iter().partition(is_namespace);
        let is_home = |namespace: &Json| namespace["metadata"]["name"] == *self.share.home;
        if self.has_namespace && !namespaces.iter().any(is_home) {
            namespaces.insert(0, self.namespace());
        }
        let crds = crds.into_iter().map(crds::marked).map(gitops::applied_server_side);
        let contents = workload::Contents {
            only: rule_filter(directory),
            has_deferred_objects: !fixed.deferred.is_empty(),
            has_charts: directory.rules.iter().any(|rule| rule.charts().next().is_some()),
        };
        if contents.has_charts {
            notes.insert(format!(
                "the rules have charts, so the image {} must hold Helm; build it with `scripts/build-image --helm FILE`",
                self.image
            ));
        }

        let mut objects = Vec::new();
        objects.extend(namespaces.into_iter().chain(crds).map(gitops::never_pruned));
        objects.push(self.object("v1", "ServiceAccount", &self.share.name, json!({})));
        objects.extend(rbac::own_role(self));
        objects.extend(rbac::deferred_roles(self, directory, &fixed.deferred));
        objects.extend(rbac::rule_roles(self, directory, &mut notes)?);
        objects.extend(self.config_maps(directory, snapshot)?);
        if contents.has_deferred_objects {
            objects.push(self.deferred_config_map(&fixed.deferred));
        }
        objects.extend(workload::objects(self, &contents));
        objects.extend(applied.into_iter().map(gitops::never_pruned));
        notes.extend(self.missing_namespaces(&objects));
        Ok(Manifests { objects, notes })
    }

    fn labels(&self) -> Json {
        json!({"app.kubernetes.io/name": "operule", "app.kubernetes.io/instance": self.share.name})
    }

    /// An object in the operator's own namespace.
    fn object(&self, api_version: &str, kind: &str, name: &str, mut body: Json) -> Json {
        let metadata = json!({"name": name, "namespace": self.share.home, "labels": self.labels()});
        json::merge_patch(
            &mut body,
            &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
        );
        body
    }

    fn namespace(&self) -> Json {
        let home = &self.share.home;
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}});
        // Where other pods run too, the level would shut them out.
        if home != "default" && !home.starts_with("kube-") && self.share.namespaces.name() != Some(home) {
            namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        }
        namespace
    }

    fn config_map_name(&self, part: usize) -> String {
        format!("{}-rules-{part}", self.share.name)
    }

    fn deferred_name(&self) -> String {
        format!("{}-install", self.share.name)
    }

    fn config_map(&self, name: &str, data: Json) -> Json {
        let mut config_map = self.object("v1", "ConfigMap", name, json!({}));
        config_map["data"] = data;
        gitops::applied_server_side(gitops::verbatim(config_map))
    }

    fn deferred_config_map(&self, objects: &[Object]) -> Json {
        let items = Vec::from_iter(objects.iter().map(Object::to_json));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.config_map(
            &self.deferred_name(),
            json!({workload::DEFERRED: yaml::to_string(&list)}),
        )
    }

    fn config_maps(&self, directory: &Directory, snapshot: &Snapshot) -> Result<Vec<Json>, Diagnostic> {
        let used = used_files(directory);
        let is_large = |name: &str| is_plain_file(name) || Path::new(name).starts_with(CHARTS);
        let is_deployed = |name: &str| used.contains(name) || !(self.is_selection || is_large(name));
        let sources = snapshot.sources().filter(|source| is_deployed(&source.name));
        let files: Vec<(&str, &str)> = sources.map(|source| (&*source.name, &*source.text)).collect();
        let values = directory.rules.iter().map(|rule| (&*rule.name, set_params(rule)));
        let values: BTreeMap<_, _> = values.filter(|(_, params)| !params.is_empty()).collect();
        let parts = packed::pack(&files, &yaml::to_string(&json!(values)))?
            .into_iter()
            .enumerate();
        Ok(parts
            .map(|(at, part)| self.config_map(&self.config_map_name(at), json!(part)))
            .collect())
    }

    /// They are not printed, since applying a bare Namespace can take away the labels that its owner applied.
    fn missing_namespaces(&self, objects: &[Json]) -> Vec<String> {
        let printed = objects.iter().filter(|object| is_namespace(object));
        let printed = printed.map(|namespace| json::text(&namespace["metadata"]["name"]));
        let known: Vec<&str> = printed
            .chain(["default", &self.share.home])
            .chain(self.share.namespaces.name())
            .collect();
        let used = objects
            .iter()
            .filter_map(|object| object["metadata"]["namespace"].as_str());
        used.filter(|name| !known.contains(name))
            .map(|name| format!("the namespace {name} must exist already"))
            .collect()
    }
}

fn is_namespace(object: &Json) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Namespace"
}

/// The parameters that are not at their default.
fn set_params(rule: &Rule) -> BTreeMap<&String, &Json> {
    let declared = &rule.document.value["params"];
    json::entries(&rule.params)
        .filter(|(name, value)| declared[name].get("default") != Some(value))
        .collect()
}

fn used_files(directory: &Directory) -> BTreeSet<&str> {
    let needed = directory.needed_crds();
    let crds = directory
        .crds
        .iter()
        .filter(|crd| needed.contains(&&crd.value))
        .map(|crd| &crd.source);
    let templates = directory.rules.iter().flat_map(|rule| rule.library.sources());
    let charts = directory.rules.iter().flat_map(|rule| rule.charts());
    let sources = rule_files(directory).chain(templates).chain(crds);
    let sources = sources.chain(charts.map(|chart| &chart.source));
    sources.map(|source| &*source.name).collect()
}

fn rule_files(directory: &Directory) -> impl Iterator<Item = &Arc<Source>> {
    let rules = directory.rules.iter();
    rules.flat_map(|rule| directory.renames.files_for(rule).chain([&rule.document.source]))
}

/// The rules that the pods must be told to keep to, which is needed only if a file also holds others.
fn rule_filter(directory: &Directory) -> Vec<&str> {
    let has_others = |source: &Arc<Source>| {
        let written = yaml::documents(source)
            .into_iter()
            .flatten()
            .flat_map(Document::items)
            .count();
        written > directory.rules.iter().filter(|rule| rule.file() == source.name).count()
    };
    if !rule_files(directory).any(has_others) {
        return Vec::new();
    }
    directory.rules.iter().map(|rule| &*rule.name).collect()
}
