//! Compiles the children that stand for several objects: `objects` and `chart`.

use std::sync::Arc;

use super::{ChartUse, Set, compile::Compiler, format};
use crate::{
    diagnostic::{Diagnostic, nearest},
    helm::Chart,
    object::{Kind, json},
};

/// The fields that make no sense beside `objects` or `chart`, each with what to do.
const NOT_FOR_SETS: [(&str, &str); 5] = [
    ("apiVersion", "list the kinds under `kinds`"),
    ("kind", "list the kinds under `kinds`"),
    ("template", "keep one of them"),
    ("inline", "keep one of them"),
    ("generate", "give the generated values a child of their own"),
];
const NOT_FOR_OBJECTS: [(&str, &str); 2] = [
    ("name", "each object gives its own `metadata.name`"),
    ("values", "the template can read `spec` itself"),
];
const NOT_FOR_CHARTS: [(&str, &str); 3] = [
    ("objects", "keep one of them"),
    ("once", "a chart's hooks already run once for each change"),
    ("cleanup", "give the clean-up a child of its own"),
];

impl Compiler<'_> {
    pub fn set(&mut self, id: &str, child: &format::Child) -> Option<Set> {
        if let Some(name) = &child.chart {
            self.refuse_beside(id, "chart", &[&NOT_FOR_SETS[..], &NOT_FOR_CHARTS].concat());
            return self.chart(id, name, child).map(Set::Chart);
        }
        if let Some(name) = &child.objects {
            self.refuse_beside(id, "objects", &[&NOT_FOR_SETS[..], &NOT_FOR_OBJECTS].concat());
            return Some(Set::Objects(self.yaml_file(name, &["children", id, "objects"])));
        }
        for field in ["kinds", "values"] {
            if self.is_written(id, field) {
                let message = format!("`{field}` is for a child with `objects` or `chart`");
                self.error(&["children", id, field], message, "remove it");
            }
        }
        None
    }

    fn is_written(&self, id: &str, field: &str) -> bool {
        self.document.value["children"][id].get(field).is_some()
    }

    fn refuse_beside(&mut self, id: &str, source: &str, fields: &[(&str, &str)]) {
        for (field, help) in fields {
            if self.is_written(id, field) {
                let message = format!("`{field}` cannot stand beside `{source}`");
                self.error(&["children", id, field], message, help);
            }
        }
    }

    fn chart(&mut self, id: &str, name: &str, child: &format::Child) -> Option<ChartUse> {
        let place = self.document.place(&["children", id, "chart"]);
        let values = self.optional_value(child.values.as_ref(), &["children", id, "values"]);
        let source = match (self.context.charts)(name) {
            Ok(source) => source,
            Err(error) => {
                self.errors.push(Diagnostic {
                    place: Some(place),
                    ..error
                });
                return None;
            }
        };
        let unusable = |cause| place.error(format!("{} {cause}", source.name));
        Some(ChartUse {
            opened: Chart::open(&source).map(Arc::new).map_err(unusable),
            source,
            values,
        })
    }

    /// The one kind of a plain child, or those that a set may give.
    pub fn child_kinds(&mut self, id: &str, child: &format::Child) -> Vec<Kind> {
        if child.objects.is_none() && child.chart.is_none() {
            return Vec::from_iter(self.only_kind(id, child));
        }
        if child.kinds.is_empty() {
            let help = "list each kind that may come out, like [apps/v1/Deployment, v1/Service]";
            self.error(&["children", id, "kinds"], "the field `kinds` is missing", help);
        }
        let mut kinds: Vec<Kind> = Vec::new();
        for (index, written) in child.kinds.iter().enumerate() {
            let path = ["children", id, "kinds", &index.to_string()];
            let Some((api_version, kind)) = written.rsplit_once('/') else {
                let help = "write its apiVersion first, like apps/v1/Deployment or v1/Service";
                self.error(&path, "this kind has no version", help);
                continue;
            };
            let kind = self.kind(api_version, kind, &path);
            if kinds.contains(&kind) {
                self.error(&path, "this kind is listed twice", "remove one of them");
            }
            kinds.push(kind);
        }
        kinds
    }

    fn only_kind(&mut self, id: &str, child: &format::Child) -> Option<Kind> {
        if let (Some(api_version), Some(kind)) = (&child.api_version, &child.kind) {
            return Some(self.kind(api_version, kind, &["children", id]));
        }
        for (field, example) in [("apiVersion", "apps/v1"), ("kind", "Deployment")] {
            if !self.is_written(id, field) && !self.is_misspelt(id, field) {
                let help = format!("{field}: Fixed text, such as `{example}`.");
                self.error(&["children", id], format!("the field `{field}` is missing"), &help);
            }
        }
        None
    }

    /// Such a field has had its error.
    fn is_misspelt(&self, id: &str, field: &str) -> bool {
        let written = json::entries(&self.document.value["children"][id]);
        nearest(field, written.map(|(name, _)| name.as_str())).is_some()
    }
}
