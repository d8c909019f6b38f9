//! The typed view of a CustomResourceDefinition. A malformed one reads as one that defines nothing.

use serde_json::Value as Json;

use super::{Kind, json};

#[derive(Debug, Clone, Copy)]
pub struct Crd<'a>(&'a Json);

/// One entry of a CRD's `versions`.
#[derive(Debug, Clone, Copy)]
pub struct Version<'a> {
    pub crd: Crd<'a>,
    entry: &'a Json,
}

impl<'a> Crd<'a> {
    pub fn new(crd: &'a Json) -> Self {
        Self(crd)
    }

    /// The CRD's own name, `PLURAL.GROUP`.
    pub fn name(self) -> &'a str {
        json::text(&self.0["metadata"]["name"])
    }

    pub fn group(self) -> &'a str {
        json::text(&self.0["spec"]["group"])
    }

    pub fn kind_name(self) -> &'a str {
        json::text(&self.0["spec"]["names"]["kind"])
    }

    pub fn plural(self) -> &'a str {
        json::text(&self.0["spec"]["names"]["plural"])
    }

    pub fn short_names(self) -> impl Iterator<Item = &'a str> {
        json::items(&self.0["spec"]["names"]["shortNames"])
            .iter()
            .map(json::text)
    }

    /// `Namespaced` or `Cluster`, as it is written.
    pub fn scope(self) -> Option<&'a str> {
        self.0["spec"]["scope"].as_str()
    }

    pub fn is_namespaced(self) -> bool {
        self.0["spec"]["scope"] != "Cluster"
    }

    pub fn versions(self) -> impl Iterator<Item = Version<'a>> {
        json::items(&self.0["spec"]["versions"])
            .iter()
            .map(move |entry| Version { crd: self, entry })
    }

    pub fn served_versions(self) -> impl Iterator<Item = Version<'a>> {
        self.versions().filter(|version| version.entry["served"] != false)
    }

    /// The version that objects are stored in from now on.
    pub fn stored_version(self) -> Option<Version<'a>> {
        self.versions().find(|version| version.entry["storage"] == true)
    }

    /// The names of the versions that objects may be stored in. Only a CRD from a cluster tells them.
    pub fn stored_versions(self) -> Vec<&'a str> {
        let versions = json::items(&self.0["status"]["storedVersions"]);
        versions.iter().map(json::text).collect()
    }

    /// Whether a webhook converts its objects. If not, only their `apiVersion` differs between versions.
    pub fn has_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    /// Whether it defines `kind`, in whatever version.
    pub fn defines(self, kind: &Kind) -> bool {
        kind.is(self.group(), self.kind_name())
    }

    /// The version that defines `kind`, if this CRD has it.
    pub fn version_of(self, kind: &Kind) -> Option<Version<'a>> {
        if !self.defines(kind) {
            return None;
        }
        self.versions().find(|version| version.name() == kind.version())
    }
}

impl<'a> Version<'a> {
    pub fn name(self) -> &'a str {
        json::text(&self.entry["name"])
    }

    pub fn kind(self) -> Kind {
        // `schemas/` describes the kinds of the core group in this form too.
        let api_version = format!("{}/{}", self.crd.group(), self.name());
        Kind::new(api_version.trim_start_matches('/'), self.crd.kind_name())
    }

    pub fn schema(self) -> Option<&'a Json> {
        self.entry["schema"].get("openAPIV3Schema")
    }

    pub fn has_status_subresource(self) -> bool {
        self.entry["subresources"].get("status").is_some()
    }

    /// Whether its schema has `status.conditions`.
    pub fn has_conditions(self) -> bool {
        self.schema()
            .is_some_and(|schema| schema["properties"]["status"]["properties"].get("conditions").is_some())
    }
}

/// The version among `crds` that defines `kind`.
pub fn find<'a>(crds: impl IntoIterator<Item = &'a Json>, kind: &Kind) -> Option<Version<'a>> {
    crds.into_iter().find_map(|crd| Crd::new(crd).version_of(kind))
}

/// The schema of `kind` among `crds`.
pub fn schema<'a>(crds: impl IntoIterator<Item = &'a Json>, kind: &Kind) -> Option<&'a Json> {
    crds.into_iter()
        .find_map(|crd| Crd::new(crd).version_of(kind)?.schema())
}
