//! Compiles the `children` of a rule.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::{Child, Generate, compile::Compiler, format, inputs::Inputs};
use crate::{
    object::{duration, json, marks::Keep, path::JsonPath},
    plan::policy::{Policy, Update},
    template::{Mode, PieceId},
};

const DEFAULT_CLEANUP_TIMEOUT: &str = "10m";

/// The children that are compiled so far, by id.
type Earlier = IndexMap<String, Child>;

impl Compiler<'_> {
    pub fn children(&mut self, written: &IndexMap<String, format::Child>, inputs: &Inputs) -> Vec<Child> {
        let mut children = Earlier::new();
        for (id, child) in self.by_id("children", written) {
            let mut compiled = self.child(id, child, &children);
            if let Some(input) = &child.supersedes {
                compiled.supersedes = self.superseded(input, &compiled, inputs);
            }
            self.check_combinations(&compiled, child, &children);
            children.insert(id.to_owned(), compiled);
        }
        children.into_values().collect()
    }

    fn child(&mut self, id: &str, child: &format::Child, earlier: &Earlier) -> Child {
        let at = |field| ["children", id, field];
        let mut after = Vec::new();
        for (index, other) in child.after.iter().enumerate() {
            after.extend(self.earlier(other, earlier, &["children", id, "after", &index.to_string()]));
        }
        let mut generate = Vec::new();
        for (index, entry) in child.generate.iter().enumerate() {
            generate.extend(self.generate(entry, &["children", id, "generate", &index.to_string()]));
        }
        Child {
            id: id.to_owned(),
            kind: self.kind(&child.api_version, &child.kind, &["children", id]),
            name: self.optional_value(child.name.as_ref(), &at("name")),
            namespace: self.optional_value(child.namespace.as_ref(), &at("namespace")),
            body: self.body(id, child),
            when: self.optional_expr(child.when.as_ref(), &at("when")),
            when_reads_live: false,
            each: self.optional_expr(child.each.as_ref(), &at("each")),
            create_when: self.optional_expr(child.create_when.as_ref(), &at("createWhen")),
            after,
            ready: self.optional_expr(child.ready.as_ref(), &at("ready")),
            failed: self.optional_expr(child.failed.as_ref(), &at("failed")),
            policy: self.policy(id, child),
            states_keep: child.keep.is_some(),
            generate,
            owner: child
                .owner
                .as_ref()
                .and_then(|owner| self.earlier(owner, earlier, &at("owner"))),
            adopt: self.optional_expr(child.adopt.as_ref(), &at("adopt")),
            supersedes: None,
        }
    }

    fn policy(&mut self, id: &str, child: &format::Child) -> Policy {
        let at = |field| ["children", id, field];
        let mut policy = Policy {
            // A clean-up runs once, and what it was rendered from may be gone by its next pass.
            update: if child.cleanup.is_some() {
                Update::Never
            } else {
                child.update.unwrap_or_default()
            },
            in_place: self.json_paths(&child.in_place, &at("inPlace")),
            create_only: self.json_paths(&child.create_only, &at("createOnly")),
            foreign: child.foreign.unwrap_or_default(),
            is_parent: false,
            keep: match child.keep {
                None | Some(format::Keep::Never) => None,
                Some(format::Keep::Unwanted) => Some(Keep::Unwanted),
                Some(format::Keep::Always) => Some(Keep::Always),
            },
            cleanup: child.cleanup.as_ref().map(|cleanup| self.timeout(id, cleanup)),
            generates: !child.generate.is_empty(),
        };
        if child.api_version == "v1" && child.kind == "Secret" {
            for path in policy.in_place.iter_mut().chain(&mut policy.create_only) {
                path.redirect_string_data();
            }
        }
        policy
    }

    fn body(&mut self, id: &str, child: &format::Child) -> Option<PieceId> {
        let at = |field| ["children", id, field];
        let files = self.context.templates;
        match (&child.template, &child.inline) {
            (Some(name), None) => {
                let body = self
                    .library
                    .add_file(name, &self.document.place(&at("template")), files);
                if !self.library.is_yaml(body) && files(name).is_ok() {
                    self.error(&at("template"), "this template gives text", "name the file *.yaml.j2");
                }
                Some(body)
            }
            (None, Some(text)) => Some(
                self.library
                    .add(text, self.document.place(&at("inline")), Mode::Yaml, files),
            ),
            (None, None) => {
                if child.generate.is_empty() {
                    let help = "give `template` or `inline`; for an object that has only a name, `inline: \"{}\"`";
                    self.error(&["children", id], format!("the child `{id}` has no body"), help);
                }
                None
            }
            (Some(_), Some(_)) => {
                self.error(&at("inline"), "`template` is given too", "keep one of them");
                None
            }
        }
    }

    fn earlier(&mut self, id: &str, earlier: &Earlier, path: &[&str]) -> Option<usize> {
        if let Some(position) = earlier.get_index_of(id) {
            return Some(position);
        }
        let error = self
            .document
            .place(path)
            .error(format!("`{id}` is not an earlier child"));
        self.errors.push(match self.document.value["children"].get(id) {
            Some(_) => error.help("children are made in file order: move it up"),
            None => error.suggest(id, earlier.keys()),
        });
        None
    }

    fn superseded(&mut self, given: &str, child: &Child, inputs: &Inputs) -> Option<usize> {
        if let Some((position, _, input)) = inputs.get_full(given)
            && input.kind() == Some(&child.kind)
        {
            return Some(position);
        }
        let of_its_kind = inputs.iter().filter(|(_, input)| input.kind() == Some(&child.kind));
        let place = self.document.place(&["children", &child.id, "supersedes"]);
        let error = place.error(format!("this is not an input of {}", child.kind));
        self.errors
            .push(error.suggest(given, of_its_kind.map(|(name, _)| name)));
        None
    }

    fn json_paths(&mut self, written: &[String], field: &[&str]) -> Vec<JsonPath> {
        let mut paths = Vec::new();
        for (index, text) in written.iter().enumerate() {
            match JsonPath::parse(text) {
                Ok(path) => paths.push(path),
                Err(cause) => {
                    let place = self.document.place(&[field, &[&index.to_string()]].concat());
                    self.errors.push(place.error(cause));
                }
            }
        }
        paths
    }

    fn timeout(&mut self, id: &str, cleanup: &format::Cleanup) -> Duration {
        match duration::parse(cleanup.timeout.as_deref().unwrap_or(DEFAULT_CLEANUP_TIMEOUT)) {
            Ok(timeout) => timeout,
            Err(cause) => {
                let place = self.document.place(&["children", id, "cleanup", "timeout"]);
                self.errors.push(place.error(cause));
                Duration::ZERO
            }
        }
    }

    fn generate(&mut self, entry: &Map<String, Json>, path: &[&str]) -> Option<Generate> {
        let place = |field| self.document.key_place(&[path, &[field]].concat());
        let mut arguments = entry.clone();
        let hook = arguments.remove("hook").unwrap_or_default();
        let hook = json::text(&hook);
        let Some(generator) = self.context.generators.get(hook) else {
            let error = place("hook").error(format!("unknown hook `{hook}`"));
            self.errors.push(error.suggest(hook, self.context.generators.names()));
            return None;
        };
        for name in arguments
            .keys()
            .filter(|name| !generator.arguments().contains(&name.as_str()))
        {
            let error = place(name).error(format!("the hook `{hook}` has no argument `{name}`"));
            self.errors.push(error.suggest(name, generator.arguments()));
        }
        Some(Generate {
            generator,
            arguments: self.value(&arguments.into(), path),
        })
    }

    fn check_combinations(&mut self, child: &Child, written: &format::Child, earlier: &Earlier) {
        let mut refuse = |field, message: &str, help: &str| self.error(&["children", &child.id, field], message, help);
        let policy = &child.policy;
        if !policy.in_place.is_empty() && policy.update == Update::Apply {
            refuse(
                "inPlace",
                "under `update: apply` every field is updated in place",
                "remove it, or set `update`",
            );
        }
        if policy.generates && !child.kind.is_secret() && !child.kind.is("", "ConfigMap") {
            let message = "only a Secret or a ConfigMap can hold generated values";
            refuse("generate", message, "give them a child of their own");
        }
        if policy.generates && policy.update == Update::Recreate {
            refuse(
                "update",
                "recreating this child would lose its generated values",
                "use `apply` or `never`",
            );
        }
        let renews = written.generate.iter().any(|entry| entry.contains_key("renewBefore"));
        if renews && policy.update == Update::Never {
            refuse(
                "update",
                "a child that is never updated cannot be renewed",
                "use `apply`, or remove `renewBefore`",
            );
        }
        if child.each.is_some() && child.name.is_none() && child.namespace.is_none() {
            refuse(
                "each",
                "every item would get the parent's name",
                "give a `name` or `namespace` that uses `item`",
            );
        }
        if let Some(owner) = child.owner {
            if earlier[owner].each.is_some() {
                refuse("owner", "the owner must be one object", "name a child without `each`");
            }
            if policy.keep == Some(Keep::Always) {
                refuse("keep", "a child goes when its `owner` does", "remove `owner` or `keep`");
            }
        }
        let is_cleanup = policy.cleanup.is_some();
        if is_cleanup && written.update.is_some_and(|update| update != Update::Never) {
            refuse("update", "a `cleanup` child is never updated", "remove `update`");
        }
        if child
            .needs()
            .any(|other| earlier[other].policy.cleanup.is_some() != is_cleanup)
        {
            let message = "`cleanup` children and the others cannot wait for each other";
            refuse("after", message, "use `when` and `children`");
        }
    }
}
