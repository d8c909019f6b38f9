//! Compiles the `inputs` of a rule, and the `patches` that go to them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{Input, InputSource, Patch, compile::Compiler, format};
use crate::{
    object::{duration, json, request::Headers, selector},
    template::{Mode, ValueTemplate},
};

/// By the name that `target` and `supersedes` know them by, `inputs.<id>`, and in file order.
pub type Inputs = IndexMap<String, Input>;

impl Compiler<'_> {
    pub fn inputs(&mut self, written: &IndexMap<String, format::Input>) -> Inputs {
        let mut inputs = Inputs::new();
        for (id, input) in self.by_id("inputs", written) {
            let Some(source) = self.source(id, input) else {
                let forms = "give {apiVersion, kind, name}, {apiVersion, kind, selector} or {http, headers, format, every, timeout}";
                self.error(
                    &["inputs", id],
                    format!("the input `{id}` has none of the three forms"),
                    forms,
                );
                continue;
            };
            let when = self.optional_expr(input.when.as_ref(), &["inputs", id, "when"]);
            let each = self.optional_expr(input.each.as_ref(), &["inputs", id, "each"]);
            inputs.insert(
                format!("inputs.{id}"),
                Input {
                    id: id.to_owned(),
                    when,
                    when_reads_item: false,
                    each,
                    source,
                    is_late: false,
                },
            );
        }
        inputs
    }

    fn source(&mut self, id: &str, input: &format::Input) -> Option<InputSource> {
        let at = |field| ["inputs", id, field];
        let name = self.optional_value(input.name.as_ref(), &at("name"));
        let selector = self.optional_value(input.selector.as_ref(), &at("selector"));
        let namespace = self.optional_value(input.namespace.as_ref(), &at("namespace"));
        let every = self.duration(input.every.as_ref(), &at("every"));
        let timeout = self.duration(input.timeout.as_ref(), &at("timeout"));
        let kind = match (&input.api_version, &input.kind) {
            (Some(api_version), Some(kind)) => Some(self.kind(api_version, kind, &["inputs", id])),
            _ => None,
        };
        let headers = self.headers(input.headers.as_ref(), &at("headers"));
        let is_for_http = every.is_some() || timeout.is_some() || headers.is_some() || input.format.is_some();
        match (&input.http, kind, name, selector) {
            (None, Some(kind), Some(name), None) if !is_for_http => Some(InputSource::Object { kind, name, namespace }),
            (None, Some(kind), None, Some(selector)) if !is_for_http => Some(InputSource::List {
                kind,
                fixed_labels: fixed_labels(&selector),
                selector,
                namespace,
            }),
            (Some(url), None, None, None) if namespace.is_none() => {
                let place = self.document.place(&at("http"));
                let url = self.library.add(url, place, Mode::Url, self.context.templates);
                Some(InputSource::Http {
                    url,
                    headers,
                    format: input.format.unwrap_or_default(),
                    every,
                    timeout,
                })
            }
            _ => None,
        }
    }

    fn headers(&mut self, value: Option<&Json>, path: &[&str]) -> Option<ValueTemplate> {
        let value = value?;
        if !value.is_object() && !json::text(value).contains("{{") {
            self.error(path, "`headers` must be a map", "write it like {Accept: text/plain}");
        }
        for (name, _) in json::entries(value).filter(|(name, _)| *name != "<<" && !name.contains('{')) {
            if let Err(cause) = Headers::parse_name(name) {
                let place = self.document.key_place(&[path, &[name]].concat());
                self.errors.push(place.error(cause));
            }
        }
        Some(self.value(value, path))
    }

    fn duration(&mut self, value: Option<&Json>, path: &[&str]) -> Option<ValueTemplate> {
        let template = self.optional_value(value, path)?;
        if let Some(literal) = template.literal()
            && let Err(cause) = duration::parse(json::text(literal))
        {
            self.errors.push(template.place.error(cause));
        }
        Some(template)
    }

    pub fn patches(&mut self, written: &IndexMap<String, format::Patch>, inputs: &Inputs) -> Vec<Patch> {
        let mut patches = Vec::new();
        for (id, patch) in self.in_order("patches", written) {
            let at = |field| ["patches", id, field];
            patches.push(Patch {
                id: id.to_owned(),
                input: self.target(&patch.target, inputs, &at("target")),
                when: self.optional_expr(patch.when.as_ref(), &at("when")),
                merge: self.value(&patch.merge, &at("merge")),
            });
        }
        patches
    }

    /// The position of the input, or `None` for the parent.
    fn target(&mut self, target: &str, inputs: &Inputs, path: &[&str]) -> Option<usize> {
        if target == "parent" {
            return None;
        }
        if let Some((position, _, input)) = inputs.get_full(target)
            && input.kind().is_some()
        {
            return Some(position);
        }
        let of_objects = inputs.iter().filter(|(_, input)| input.kind().is_some());
        let known = of_objects.map(|(name, _)| name.as_str()).chain(["parent"]);
        let error = self.document.place(path).error("this is not something to patch");
        self.errors.push(error.suggest(target, known));
        None
    }
}

/// The labels that a selector asks of every parent's objects alike.
fn fixed_labels(selector: &ValueTemplate) -> BTreeMap<String, String> {
    let mut labels = selector.fields().unwrap_or_default();
    if let Some((_, nested)) = labels.iter().copied().find(|(name, _)| *name == "matchLabels") {
        labels = nested.fields().unwrap_or_default();
    }
    let mut fixed = BTreeMap::new();
    for (key, value) in labels {
        if let Some(value) = value.literal().and_then(json::scalar_text)
            && selector::is_label_value(&value)
        {
            fixed.insert(key.to_owned(), value);
        }
    }
    fixed
}
