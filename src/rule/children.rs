//! Compiles the `children` of a rule.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::{Child, Generate, Input, compile::Compiler, format};
use crate::{
    object::{duration, json, marks::Keep, path::JsonPath},
    plan::policy::{Policy, Update},
    template::{Mode, PieceId},
};

impl Compiler<'_> {
    pub fn children(&mut self, written: &IndexMap<String, format::Child>, inputs: &[Input]) -> Vec<Child> {
        let mut children = Vec::new();
        for (id, child) in self.by_id("children", written) {
            let mut compiled = self.child(id, child, &children);
            compiled.supersedes = child.supersedes.as_ref().and_then(|input| self.superseded(input, &compiled, inputs));
            self.check_combinations(&compiled, child, &children);
            children.push(compiled);
        }
        children
    }

    fn child(&mut self, id: &str, child: &format::Child, earlier: &[Child]) -> Child {
        let at = |field| ["children", id, field];
        let after = child.after.iter().enumerate();
        let generate = child.generate.iter().enumerate();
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
            after: after
                .filter_map(|(n, other)| self.earlier(other, earlier, &["children", id, "after", &n.to_string()]))
                .collect(),
            ready: self.optional_expr(child.ready.as_ref(), &at("ready")),
            policy: self.policy(id, child),
            generate: generate
                .filter_map(|(n, entry)| self.generate(entry, &["children", id, "generate", &n.to_string()]))
                .collect(),
            owner: child.owner.as_ref().and_then(|owner| self.earlier(owner, earlier, &at("owner"))),
            adopt: self.optional_expr(child.adopt.as_ref(), &at("adopt")),
            supersedes: None,
        }
    }

    fn policy(&mut self, id: &str, child: &format::Child) -> Policy {
        let at = |field| ["children", id, field];
        let timeout_at = ["children", id, "cleanup", "timeout"];
        Policy {
            // A clean-up runs once, and what it was rendered from may be gone by its next pass.
            update: if child.cleanup.is_some() { Update::Never } else { child.update.unwrap_or_default() },
            in_place: self.json_paths(&child.in_place, &at("inPlace")),
            create_only: self.json_paths(&child.create_only, &at("createOnly")),
            foreign: child.foreign.unwrap_or_default(),
            keep: child.keep,
            cleanup: child.cleanup.as_ref().map(|cleanup| self.timeout(cleanup, &timeout_at)),
            generates: !child.generate.is_empty(),
        }
    }

    fn body(&mut self, id: &str, child: &format::Child) -> Option<PieceId> {
        let (files, place) = (self.context.templates, |field| self.document.place(&["children", id, field]));
        match (&child.template, &child.inline) {
            (Some(name), None) => {
                let body = self.library.add_file(name, &place("template"), files);
                if !self.library.is_yaml(body) && files(name).is_ok() {
                    self.error(&["children", id, "template"], "this template gives text", "name the file *.yaml.j2");
                }
                return Some(body);
            }
            (None, Some(text)) => return Some(self.library.add(text, place("inline"), Mode::Yaml, files)),
            (None, None) if !child.generate.is_empty() => {}
            (None, None) => {
                let help = "give `template` or `inline`; for an object that has only a name, `inline: \"{}\"`";
                self.error(&["children", id], format!("the child `{id}` has no body"), help);
            }
            _ => self.error(&["children", id, "inline"], "`template` is given too", "keep one of them"),
        }
        None
    }

    fn earlier(&mut self, id: &str, earlier: &[Child], path: &[&str]) -> Option<usize> {
        let position = earlier.iter().position(|child| child.id == id);
        if position.is_none() {
            let error = self.document.place(path).error(format!("`{id}` is not an earlier child"));
            self.errors.push(match self.document.value["children"].get(id) {
                Some(_) => error.help("children are made in file order: move it up"),
                None => error.suggest(id, earlier.iter().map(|child| &child.id)),
            });
        }
        position
    }

    fn superseded(&mut self, given: &str, child: &Child, inputs: &[Input]) -> Option<usize> {
        let names =
            inputs.iter().map(|input| (input.kind() == Some(&child.kind)).then(|| format!("inputs.{}", input.id)));
        let position = names.clone().position(|name| name.as_deref() == Some(given));
        if position.is_none() {
            let place = self.document.place(&["children", &child.id, "supersedes"]);
            self.errors
                .push(place.error(format!("this is not an input of {}", child.kind)).suggest(given, names.flatten()));
        }
        position
    }

    fn json_paths(&mut self, paths: &[String], field: &[&str]) -> Vec<JsonPath> {
        let parse = |(at, path): (usize, &String)| {
            let place = self.document.place(&[field, &[&at.to_string()]].concat());
            JsonPath::parse(path).map_err(|cause| self.errors.push(place.error(cause))).ok()
        };
        paths.iter().enumerate().filter_map(parse).collect()
    }

    fn timeout(&mut self, cleanup: &format::Cleanup, path: &[&str]) -> Duration {
        let parsed = duration::parse(cleanup.timeout.as_deref().unwrap_or("10m"));
        parsed.map_err(|cause| self.errors.push(self.document.place(path).error(cause))).unwrap_or_default()
    }

    fn generate(&mut self, entry: &Map<String, Json>, path: &[&str]) -> Option<Generate> {
        let mut arguments = entry.clone();
        let hook = arguments.remove("hook").unwrap_or_default();
        let (hook, place) = (json::text(&hook), |field| self.document.key_place(&[path, &[field]].concat()));
        let Some(generator) = self.context.generators.get(hook) else {
            let error = place("hook").error(format!("unknown hook `{hook}`"));
            self.errors.push(error.suggest(hook, self.context.generators.names()));
            return None;
        };
        for name in arguments.keys().filter(|name| !generator.arguments().contains(&name.as_str())) {
            let error = place(name).error(format!("the hook `{hook}` has no argument `{name}`"));
            self.errors.push(error.suggest(name, generator.arguments()));
        }
        Some(Generate { generator, arguments: self.value(&arguments.into(), path) })
    }

    fn check_combinations(&mut self, child: &Child, written: &format::Child, earlier: &[Child]) {
        let generates = !written.generate.is_empty();
        let renews = written.generate.iter().any(|entry| entry.contains_key("renewBefore"));
        let is_cleanup = child.policy.cleanup.is_some();
        let faults = [
            (
                !child.policy.in_place.is_empty() && child.policy.update == Update::Apply,
                ("inPlace", "under `update: apply` every field is updated in place", "remove it, or set `update`"),
            ),
            (
                generates && !child.kind.is_secret() && !child.kind.is("", "ConfigMap"),
                (
                    "generate",
                    "only a Secret or a ConfigMap can hold generated values",
                    "give them a child of their own",
                ),
            ),
            (
                generates && child.policy.update == Update::Recreate,
                ("update", "recreating this child would lose its generated values", "use `apply` or `never`"),
            ),
            (
                renews && child.policy.update == Update::Never,
                ("update", "a child that is never updated cannot be renewed", "use `apply`, or remove `renewBefore`"),
            ),
            (
                child.each.is_some() && child.name.is_none() && child.namespace.is_none(),
                ("each", "every item would get the parent's name", "give a `name` or `namespace` that uses `item`"),
            ),
            (
                child.owner.is_some_and(|owner| earlier[owner].each.is_some()),
                ("owner", "the owner must be one object", "name a child without `each`"),
            ),
            (
                child.owner.is_some() && child.policy.keep == Some(Keep::Always),
                ("keep", "a child goes when its `owner` does", "remove `owner` or `keep`"),
            ),
            (
                is_cleanup && written.update.is_some_and(|update| update != Update::Never),
                ("update", "a `cleanup` child is never updated", "remove `update`"),
            ),
            (
                child.needs().any(|other| earlier[other].policy.cleanup.is_some() != is_cleanup),
                ("after", "`cleanup` children and the others cannot wait for each other", "use `when` and `children`"),
            ),
        ];
        for (_, (field, message, help)) in faults.into_iter().filter(|(applies, _)| *applies) {
            self.error(&["children", &child.id, field], message, help);
        }
    }
}
