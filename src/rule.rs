//! Rules: the file format, and its compiled form.

mod child;
mod children;
mod compile;
pub mod format;
mod inputs;
mod names;
mod neighbours;
mod older;
mod params;
mod rollout;
mod sets;
pub mod shape;
#[cfg(test)]
mod tests;
mod uses;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use serde_json::Value as Json;

pub use self::{
    child::{ChartUse, Child, Set},
    compile::{Context, compile, definition_of, history_of},
    older::Lens,
    params::Setting,
};
use crate::{
    hooks::Generator,
    object::{
        Kind, Object,
        marks::{Keep, Seal},
        request::Format,
        selector::Selector,
    },
    plan::prune::Heir,
    schema::{History, is_dns_label},
    template::{Lets, Library, PieceId, Reference, Scope, ValueTemplate, from_shared},
    yaml::Document,
};

pub struct Rule {
    pub name: Arc<str>,
    pub document: Document,
    /// Changes with anything that could change a render.
    pub revision: String,
    pub library: Arc<Library>,
    pub parent: Kind,
    /// Which objects of that kind it serves.
    pub selector: Selector,
    /// The CRD that `parent.schema` defines.
    pub crd: Option<Json>,
    /// The schemas that the directory gives for the kinds of its parent, inputs and children.
    pub schemas: BTreeMap<Kind, Json>,
    /// For those of these kinds that have old or removed fields.
    pub histories: BTreeMap<Kind, Arc<History>>,
    /// For the kinds whose CRDs are those of a newer revision.
    pub lenses: BTreeMap<Kind, Lens>,
    /// The children of other rules to which one of its own could have moved.
    pub heirs: Vec<Heir>,
    pub when: Option<PieceId>,
    pub params: Arc<Json>,
    pub lets: Arc<Lets>,
    pub validate: Vec<Check>,
    pub inputs: Vec<Input>,
    pub children: Vec<Child>,
    /// The `labels` and `annotations` of `childDefaults`, each with the name of its field.
    pub default_metadata: Vec<(&'static str, ValueTemplate)>,
    pub patches: Vec<Patch>,
    pub status: Option<ValueTemplate>,
    pub conditions: Vec<(String, Vec<Case>)>,
    pub has_automatic_ready: bool,
    pub delete_when: Option<PieceId>,
    /// The finalizer, if the rule names one.
    pub finalizer: Option<String>,
    pub rbac: Vec<Json>,
    pub rollout: Option<Arc<crate::plan::rollout::Policy>>,
    pub reads: Reads,
    /// The fields that its templates read from objects, for `check` to hold against their schemas.
    pub fields_read: Vec<FieldRead>,
}

pub struct FieldRead {
    pub kind: Kind,
    pub path: Vec<String>,
    /// It starts at the name `spec`, and not at `parent`.
    pub is_through_spec: bool,
    pub piece: PieceId,
    /// Within the piece.
    pub range: Range<usize>,
}

/// What a rule reads, where that changes how a pass runs.
#[derive(Default)]
pub struct Reads {
    pub inputs_in_when: bool,
    /// Status, or a child before its turn: a pass that writes is then followed by another.
    pub own_writes: bool,
    pub outcome: bool,
}

pub struct Check {
    pub each: Option<PieceId>,
    pub test: PieceId,
    pub message: ValueTemplate,
}

pub struct Input {
    pub id: String,
    pub when: Option<PieceId>,
    /// Its `when` reads `item`, so it is asked for each.
    pub when_reads_item: bool,
    pub each: Option<PieceId>,
    pub source: InputSource,
    /// It names `children` or `outcome`, so it is read after them.
    pub is_late: bool,
}

pub enum InputSource {
    Object {
        kind: Kind,
        name: ValueTemplate,
        namespace: Option<ValueTemplate>,
    },
    List {
        kind: Kind,
        selector: ValueTemplate,
        namespace: Option<ValueTemplate>,
        /// The labels that are the same for every parent, so that the API server can filter by them.
        fixed_labels: BTreeMap<String, String>,
    },
    Http {
        url: PieceId,
        headers: Option<ValueTemplate>,
        format: Format,
        every: Option<ValueTemplate>,
        timeout: Option<ValueTemplate>,
    },
}

impl Input {
    pub fn kind(&self) -> Option<&Kind> {
        match &self.source {
            InputSource::Object { kind, .. } | InputSource::List { kind, .. } => Some(kind),
            InputSource::Http { .. } => None,
        }
    }

    pub fn namespace(&self) -> Option<&ValueTemplate> {
        match &self.source {
            InputSource::Object { namespace, .. } | InputSource::List { namespace, .. } => namespace.as_ref(),
            InputSource::Http { .. } => None,
        }
    }
}

pub struct Generate {
    pub generator: Arc<dyn Generator>,
    pub arguments: ValueTemplate,
}

pub struct Patch {
    pub id: String,
    /// The position of an input, or `None` for the parent.
    pub input: Option<usize>,
    pub when: Option<PieceId>,
    pub merge: ValueTemplate,
}

pub struct Case {
    pub when: Option<PieceId>,
    /// `None` leaves the condition as it is.
    pub status: Option<ValueTemplate>,
    pub reason: Option<ValueTemplate>,
    pub message: Option<ValueTemplate>,
}

impl Rule {
    /// The rule file's path within the directory.
    pub fn file(&self) -> &str {
        &self.document.source.name
    }

    pub fn selects(&self, parent: &Object) -> bool {
        self.selector.matches(parent)
    }

    /// The old and removed fields of its parent's kind, if there are any.
    pub fn history(&self) -> Option<&History> {
        self.histories.get(&self.parent).map(|history| &**history)
    }

    /// The types of the conditions that it writes.
    pub fn condition_types(&self) -> BTreeSet<String> {
        let given = self.conditions.iter().map(|(kind, _)| kind.clone());
        given
            .chain(self.has_automatic_ready.then(|| "Ready".to_owned()))
            .collect()
    }

    pub fn child_of(&self, seal: &Seal) -> Option<&Child> {
        self.children.iter().find(|child| child.is_named_by(seal))
    }

    /// Whether its file or one of its templates has this text.
    pub fn spells(&self, text: &str) -> bool {
        let mut sources = self.library.sources().chain([&self.document.source]);
        sources.any(|source| source.text.contains(text))
    }

    /// The namespace that a child or input gives, if that is the same for every parent.
    pub fn fixed_namespace(&self, written: &ValueTemplate) -> Option<String> {
        if !written.reads_only_params(&self.library) {
            return None;
        }
        let name = written.text(&self.scope_of_params()).ok().flatten();
        name.filter(|name| is_dns_label(name))
    }

    /// For a value that is the same for every parent.
    fn scope_of_params(&self) -> Scope {
        let scope = Scope::new(self.library.clone(), self.lets.clone(), jiff::Timestamp::UNIX_EPOCH);
        scope.set("params", from_shared(self.params.clone()));
        scope
    }

    /// Those of all its children and inputs.
    pub fn fixed_namespaces(&self) -> impl Iterator<Item = String> {
        let of_children = self.children.iter().filter_map(|child| child.namespace.as_ref());
        let of_inputs = self.inputs.iter().filter_map(Input::namespace);
        of_children
            .chain(of_inputs)
            .filter_map(|written| self.fixed_namespace(written))
    }

    pub fn charts(&self) -> impl Iterator<Item = &ChartUse> {
        self.children.iter().filter_map(Child::chart)
    }

    /// The kinds of its children, each once.
    pub fn child_kinds(&self) -> Vec<&Kind> {
        let mut kinds: Vec<&Kind> = self.children.iter().flat_map(|child| &child.kinds).collect();
        kinds.sort();
        kinds.dedup();
        kinds
    }

    /// The kinds of its parent, inputs and children. One may come more than once.
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        let inputs = self.inputs.iter().filter_map(Input::kind);
        let children = self.children.iter().flat_map(|child| &child.kinds);
        std::iter::once(&self.parent).chain(inputs).chain(children)
    }

    /// The same, and those that it asks `served` about.
    pub fn used_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds().chain(self.library.served_kinds().keys())
    }

    /// Every name from outside that `value` can read, through `let` and other templates too.
    pub fn references_of(&self, value: &ValueTemplate) -> Vec<&Reference> {
        let uses = uses::Uses::new(self).reachable(value.pieces());
        uses.into_iter().map(|used| used.reference).collect()
    }

    /// Whether the child's `when` and `each` read nothing but the parent's spec and the parameters.
    pub fn is_decided_by_spec(&self, child: &Child) -> bool {
        let deciding = child.when.into_iter().chain(child.each);
        let documents = match child.set {
            Some(Set::Objects(template)) => Some(template),
            _ => None,
        };
        let uses = uses::Uses::new(self).reachable(deciding.chain(documents));
        let mut names = uses.iter().map(|used| used.reference.name());
        names.all(|name| matches!(name, "spec" | "params" | "range") || self.lets.contains_key(name))
    }

    /// The finalizer that parents get. `is_namespaced` tells the scope of a kind, where it is known.
    pub fn needed_finalizer(&self, is_namespaced: impl Fn(&Kind) -> Option<bool>) -> Option<String> {
        if self.finalizer.is_some() {
            return self.finalizer.clone();
        }
        // A parent that is in no namespace can own objects anywhere.
        let can_own_anything = is_namespaced(&self.parent) == Some(false);
        let escapes_collection = |child: &Child| {
            let is_elsewhere =
                child.namespace.is_some() || child.kinds.iter().any(|kind| is_namespaced(kind) == Some(false));
            is_elsewhere && !can_own_anything && child.policy.keep != Some(Keep::Always)
        };
        let is_needed = self
            .children
            .iter()
            .any(|child| child.policy.cleanup.is_some() || escapes_collection(child));
        is_needed.then(|| default_finalizer(&self.name))
    }
}

pub fn default_finalizer(rule: &str) -> String {
    format!("operule.dev/{rule}")
}
