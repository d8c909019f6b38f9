//! Where a CRD is written, so that a finding about it can point at a line.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::{
    diagnostic::{Diagnostic, Place, Source},
    object::{crd::Crd, json},
    schema::{Breakage, BreakageKind, Step},
    yaml::{self, Document},
};

pub enum Origin {
    /// A rule with a short schema.
    Short(Document),
    /// A whole CRD, in `crds/`.
    Written(Document),
}

impl Origin {
    /// Reads `files` again, which spares a running operator from keeping their trees.
    pub fn find(files: &[Arc<Source>], crd: &Json) -> Option<Self> {
        let crd = Crd::new(crd);
        let documents = files.iter().flat_map(yaml::documents).flatten();
        documents.flat_map(Document::items).find_map(|document| {
            let parent = &document.value["parent"];
            let group = json::text(&parent["apiVersion"]).split('/').next();
            if parent["schema"].is_object() && parent["kind"] == crd.kind_name() && group == Some(crd.group()) {
                return Some(Self::Short(document));
            }
            let is_the_crd =
                document.value["kind"] == "CustomResourceDefinition" && Crd::new(&document.value).name() == crd.name();
            is_the_crd.then_some(Self::Written(document))
        })
    }

    /// The breaking change, at its line and with its remedy.
    pub fn explain(&self, breakage: &Breakage) -> Diagnostic {
        let place = match (self, &breakage.kind) {
            (Self::Short(rule), BreakageKind::Unserved) => rule.place(&["parent", "apiVersion"]),
            (Self::Short(rule), BreakageKind::Identity { what, .. }) => rule.key_place(&["parent", "schema", what]),
            (Self::Written(crd), BreakageKind::Unserved) => crd.key_place(&["spec", "versions"]),
            (Self::Written(crd), BreakageKind::Identity { what: "scope", .. }) => crd.key_place(&["spec", "scope"]),
            (Self::Written(crd), BreakageKind::Identity { what, .. }) => crd.key_place(&["spec", "names", what]),
            (_, BreakageKind::NewRule { rule, .. }) => {
                self.place_of_rule(breakage.version.version(), &breakage.path, rule)
            }
            _ => self.place_of_field(breakage.version.version(), &breakage.path),
        };
        let error = place.error(breakage.to_string());
        match self {
            Self::Short(_) => error.help(breakage.remedy_in_short_schema()),
            Self::Written(_) => error.help(breakage.remedy()),
        }
    }

    /// Where the CEL rule with this text, of the node at `path`, is written.
    pub fn place_of_rule(&self, version: &str, path: &[Step], rule: &str) -> Place {
        let (document, mut list) = match self {
            Self::Short(document) if path.len() <= 1 => (document, keys(&["parent", "schema", "validations"])),
            Self::Short(_) => return self.place_of_field(version, path),
            Self::Written(document) => {
                let mut list = keys_in_crd(document, version, path);
                list.push("x-kubernetes-validations".to_owned());
                (document, list)
            }
        };
        let entries = json::items(follow(&document.value, &list));
        // A rule that names a renamed field reaches the CRD in other words.
        let position = match entries {
            [_] => Some(0),
            _ => (0..entries.len()).max_by_key(|at| likeness(json::text(&entries[*at]["rule"]), rule)),
        };
        let Some(position) = position else {
            return self.place_of_field(version, path);
        };
        list.extend([position.to_string(), "rule".to_owned()]);
        document.place(&list)
    }

    /// The field, or the nearest one around it that is written.
    fn place_of_field(&self, version: &str, path: &[Step]) -> Place {
        match self {
            Self::Short(rule) => rule.key_place(&keys_in_short_schema(rule, path)),
            Self::Written(crd) => crd.key_place(&keys_in_crd(crd, version, path)),
        }
    }
}

/// In thousandths.
fn likeness(written: &str, installed: &str) -> u32 {
    (strsim::sorensen_dice(written, installed) * 1000.0) as u32
}

fn keys(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

fn follow<'a>(value: &'a Json, keys: &[String]) -> &'a Json {
    keys.iter()
        .fold(value, |value, key| match (value, key.parse::<usize>()) {
            (Json::Array(_), Ok(index)) => &value[index],
            _ => &value[key],
        })
}

/// Follows named types, as in `[]Queue | maxItems=3`.
fn keys_in_short_schema(rule: &Document, path: &[Step]) -> Vec<String> {
    let mut found = keys(&["parent", "schema"]);
    for step in path {
        let written = json::text(follow(&rule.value, &found));
        let type_name = written.split('|').next().unwrap_or_default();
        let type_name = type_name.rsplit(']').next().unwrap_or_default().trim();
        if rule.value["parent"]["schema"]["types"].get(type_name).is_some() {
            found = keys(&["parent", "schema", "types", type_name]);
        }
        found.extend(step.name().map(str::to_owned));
    }
    found
}

/// In the version of that name, or else the stored one.
fn keys_in_crd(document: &Document, version: &str, path: &[Step]) -> Vec<String> {
    let crd = Crd::new(&document.value);
    let position_of = |name: &str| crd.versions().position(|it| it.name() == name);
    let position = position_of(version).or_else(|| position_of(crd.stored_version()?.name()));
    let position = position.unwrap_or_default().to_string();
    let mut found = keys(&["spec", "versions", &position, "schema", "openAPIV3Schema"]);
    for step in path {
        found.extend(match step {
            Step::Field(name) => keys(&["properties", name]),
            Step::Items => keys(&["items"]),
            Step::Values => keys(&["additionalProperties"]),
        });
    }
    found
}
