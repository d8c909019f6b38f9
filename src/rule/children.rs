//! Compiles the `children` of a rule.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::{Child, Generate, Input, compile::Compiler, format, inputs::Inputs};
use crate::{
    object::{Kind, duration, json, marks::Keep, path::JsonPath, selector},
    plan::{
        policy::{Foreign, Policy, Update},
        record,
    },
    template::{Mode, PieceId, ValueTemplate},
};

const DEFAULT_CLEANUP_TIMEOUT: &str = "10m";

/// The children that are compiled so far, by id.
type Earlier = IndexMap<String, Child>;

impl Compiler<'_> {
    pub fn children(&mut self, rule: &format::Rule, inputs: &Inputs) -> Vec<Child> {
        let default_adopt = rule.child_defaults.as_ref().and_then(|given| given.adopt.as_ref());
        let default_adopt = self.optional_expr(default_adopt, &["childDefaults", "adopt"]);
        let mut children = Earlier::new();
        for (id, child) in self.by_id("children", &rule.children) {
            let mut compiled = self.child(id, child, &children);
            if let Some(input) = &child.supersedes {
                compiled.supersedes = self.superseded(input, &compiled, inputs);
            }
            // `foreign: use` says that what is there is to stay someone else's.
            if compiled.policy.foreign != Foreign::Use {
                compiled.adopt = compiled.adopt.or(default_adopt);
            }
            self.check_combinations(&compiled, child, &children);
            self.check_record_name(&rule.metadata.name, &compiled);
            children.insert(id.to_owned(), compiled);
        }
        children.into_values().collect()
    }

    pub fn default_metadata(&mut self, rule: &format::Rule) -> Vec<(&'static str, ValueTemplate)> {
        let Some(defaults) = &rule.child_defaults else {
            return Vec::new();
        };
        let mut compiled = Vec::new();
        for (field, value) in [("labels", &defaults.labels), ("annotations", &defaults.annotations)] {
            if let Some(value) = value {
                compiled.push((field, self.value(value, &["childDefaults", field])));
            }
        }
        compiled
    }

    fn check_record_name(&mut self, rule: &str, child: &Child) {
        let has_record = child.once.is_some() || child.chart().is_some();
        if has_record && !selector::is_qualified_name(&record::annotation(rule, &child.id)) {
            let help = "use at most 63 characters, and start and end with a letter or a digit";
            let message =
                "with `once` or `chart`, the id becomes part of an annotation's name, and this one is not valid there";
            self.error(&["children", &child.id], message, help);
        }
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
            kinds: self.child_kinds(id, child),
            name: self.optional_value(child.name.as_ref(), &at("name")),
            namespace: self.optional_value(child.namespace.as_ref(), &at("namespace")),
            body: self.body(id, child),
            set: self.set(id, child),
            when: self.optional_expr(child.when.as_ref(), &at("when")),
            when_reads_live: false,
            each: self.optional_expr(child.each.as_ref(), &at("each")),
            once: self.optional_value(child.once.as_ref(), &at("once")),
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
            update: if child.cleanup.is_some() || child.once.is_some() {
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
        if child.api_version.as_deref() == Some("v1") && child.kind.as_deref() == Some("Secret") {
            policy.redirect_string_data();
        }
        policy
    }

    fn body(&mut self, id: &str, child: &format::Child) -> Option<PieceId> {
        let at = |field| ["children", id, field];
        let files = self.context.templates;
        if child.objects.is_some() || child.chart.is_some() {
            return None;
        }
        match (&child.template, &child.inline) {
            (Some(name), None) => Some(self.yaml_file(name, &at("template"))),
            (None, Some(text)) => Some(
                self.library
                    .add(text, self.document.place(&at("inline")), Mode::Yaml, files),
            ),
            (None, None) => {
                if child.generate.is_empty() && child.kind.is_some() {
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

    pub fn yaml_file(&mut self, name: &str, path: &[&str]) -> PieceId {
        let files = self.context.templates;
        let piece = self.library.add_file(name, &self.document.place(path), files);
        if !self.library.is_yaml(piece) && files(name).is_ok() {
            self.error(path, "this template gives text", "name the file *.yaml.j2");
        }
        piece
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
        let is_of_its_kind = |input: &Input| input.kind().is_some_and(|kind| child.kinds.contains(kind));
        if let Some((position, _, input)) = inputs.get_full(given)
            && is_of_its_kind(input)
        {
            return Some(position);
        }
        let of_its_kind = inputs.iter().filter(|(_, input)| is_of_its_kind(input));
        let place = self.document.place(&["children", &child.id, "supersedes"]);
        let kinds = Vec::from_iter(child.kinds.iter().map(Kind::to_string));
        let error = place.error(format!("this is not an input of {}", kinds.join(" or ")));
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
        let holds_no_keys = |kind: &Kind| !kind.is_secret() && !kind.is("", "ConfigMap");
        if policy.generates && child.only_kind().is_some_and(holds_no_keys) {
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
                "`renewBefore` cannot renew a certificate in a child with `update: never`",
                "use `apply`, or remove `renewBefore`",
            );
        }
        if child.once.is_some() && written.update.is_some_and(|update| update != Update::Never) {
            let message = "a child with `once` is left as it is until that value changes";
            refuse("update", message, "remove `update`");
        }
        if child.once.is_some() && (policy.generates || policy.cleanup.is_some()) {
            let message = "generated values and clean-ups are already made only once";
            refuse("once", message, "remove `once`");
        }
        let has_own_names = written.objects.is_some();
        if child.each.is_some() && !has_own_names && child.name.is_none() && child.namespace.is_none() {
            refuse(
                "each",
                "every item would get the parent's name",
                "give a `name` or `namespace` that uses `item`",
            );
        }
        if let Some(owner) = child.owner {
            if earlier[owner].each.is_some() {
                refuse("owner", "the owner must be one object", "name a child without `each`");
            } else if earlier[owner].set.is_some() {
                let help = "name a child without `objects` or `chart`";
                refuse("owner", "the owner must be one object", help);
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
