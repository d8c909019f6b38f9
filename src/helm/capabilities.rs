//! What a chart is told of the cluster.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::traits::{Curiosity, Traits};
use crate::object::Kind;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Such as `v1.34.3`. If it is empty, Helm assumes the version that it was built for.
    pub version: String,
    /// Each `apiVersion`, and each `apiVersion/Kind`.
    pub apis: BTreeSet<String>,
}

impl Capabilities {
    pub fn add(&mut self, kind: &Kind) {
        self.apis.insert(kind.api_version.clone());
        self.apis.insert(format!("{}/{}", kind.api_version, kind.kind));
    }

    pub fn remove(&mut self, kind: &Kind) {
        self.apis.remove(&format!("{}/{}", kind.api_version, kind.kind));
        let of_its_version = format!("{}/", kind.api_version);
        if !self.apis.iter().any(|api| api.starts_with(&of_its_version)) {
            self.apis.remove(&kind.api_version);
        }
    }

    /// The part that can make a difference to a chart, so that it is not rendered again for every new CRD. `values`
    /// count too, since `tpl` runs them.
    pub(super) fn seen_by(&self, chart: &Traits, values: &str) -> Json {
        let mut of_values = Curiosity::default();
        of_values.add(values);
        let texts = [&chart.curiosity, &of_values];
        if !texts.iter().any(|text| text.reads_capabilities) {
            return Json::Null;
        }
        let is_seen = |api: &&String| {
            let group = api.split('/').next().unwrap_or_default();
            texts
                .iter()
                .any(|text| text.reads_all_apis || text.groups.contains(group))
        };
        json!([self.version, Vec::from_iter(self.apis.iter().filter(is_seen))])
    }
}
