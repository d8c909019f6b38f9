//! A rule and its parent as plain data: their text, and the objects that they ask for.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value as Json, json};

use crate::object::{Key, Kind, marks::Keep};

pub const HOME: &str = "home";
pub const FAR: &str = "far";
pub const KINDS: [&str; 3] = ["ConfigMap", "Secret", "PersistentVolumeClaim"];
/// No object may have this in its name.
pub const BAD_VERSION: &str = "Bad_";

#[derive(Debug, Clone)]
pub struct RuleModel {
    pub children: Vec<ChildModel>,
    /// The schema has this many fields that default to true.
    pub defaulted_fields: usize,
    /// So that no id or name is used twice, unless an edit means it.
    serial: usize,
}

#[derive(Debug, Clone)]
pub struct ChildModel {
    pub id: String,
    /// What its names start with.
    pub stem: String,
    pub kind: &'static str,
    pub is_far: bool,
    pub has_each: bool,
    /// The flag in `spec` that it is wanted by.
    pub when: Option<usize>,
    pub defaulted_field: Option<usize>,
    /// Both are of the child before it.
    pub is_after: bool,
    pub is_owned: bool,
    pub keep: Option<Keep>,
    pub generates: bool,
    pub update: &'static str,
    pub has_create_only: bool,
    pub adopts: bool,
    pub supersedes: bool,
    pub is_cleanup: bool,
}

#[derive(Debug, Clone)]
pub enum ChildEdit {
    Keep(Option<Keep>),
    When(Option<usize>),
    Update(&'static str),
    Owned(bool),
    NewId,
    NewName,
    /// Its id goes to an object of another kind, which is not kept.
    OtherKind,
}

#[derive(Debug, Clone)]
pub struct ParentModel {
    pub flags: [bool; 2],
    pub items: BTreeSet<char>,
    pub version: &'static str,
    /// Without one, no body can be rendered.
    pub value: Option<u8>,
    pub is_valid: bool,
    pub is_paused: bool,
}

#[derive(Debug, Clone)]
pub enum ParentEdit {
    Flag(usize),
    Item(char),
    Version(&'static str),
    Value(Option<u8>),
    Valid(bool),
    Paused(bool),
}

fn keep() -> impl Strategy<Value = Option<Keep>> {
    select(vec![None, None, Some(Keep::Unwanted), Some(Keep::Always)])
}

fn update() -> impl Strategy<Value = &'static str> {
    select(vec!["apply", "apply", "recreate", "never"])
}

fn child() -> impl Strategy<Value = ChildModel> {
    let chance = prop::bool::weighted;
    let object = (
        select(KINDS.to_vec()),
        chance(0.3),
        chance(0.35),
        option::of(0..2_usize),
        chance(0.6),
    );
    let ties = (chance(0.25), chance(0.6), chance(0.3), chance(0.5), chance(0.08));
    let policy = (keep(), update(), chance(0.3));
    (object, ties, policy).prop_map(|(object, ties, policy)| {
        let (kind, is_far, has_each, when, generates) = object;
        let (is_after, is_owned, adopts, supersedes, is_cleanup) = ties;
        let (keep, update, has_create_only) = policy;
        ChildModel {
            id: String::new(),
            stem: String::new(),
            kind,
            is_far,
            has_each,
            when,
            defaulted_field: None,
            is_after,
            is_owned,
            keep,
            generates: generates && kind == "Secret",
            update,
            has_create_only,
            adopts,
            supersedes: supersedes && adopts,
            is_cleanup,
        }
    })
}

pub fn rule() -> impl Strategy<Value = RuleModel> {
    vec(child(), 1..5).prop_map(|mut children| {
        for (at, child) in children.iter_mut().enumerate() {
            child.id = format!("c{at}");
            child.stem = format!("n{at}");
        }
        let mut rule = RuleModel {
            serial: children.len(),
            children,
            defaulted_fields: 0,
        };
        rule.drop_forbidden();
        rule
    })
}

pub fn child_edit() -> impl Strategy<Value = ChildEdit> {
    prop_oneof![
        3 => keep().prop_map(ChildEdit::Keep),
        1 => option::of(0..2_usize).prop_map(ChildEdit::When),
        1 => update().prop_map(ChildEdit::Update),
        1 => any::<bool>().prop_map(ChildEdit::Owned),
        1 => Just(ChildEdit::NewId),
        1 => Just(ChildEdit::NewName),
        1 => Just(ChildEdit::OtherKind),
    ]
}

pub fn parent_edit() -> impl Strategy<Value = ParentEdit> {
    prop_oneof![
        4 => (0..2_usize).prop_map(ParentEdit::Flag),
        2 => select(vec!['p', 'q', 'r']).prop_map(ParentEdit::Item),
        3 => select(vec!["v1", "v2", BAD_VERSION]).prop_map(ParentEdit::Version),
        3 => option::weighted(0.8, 0..3_u8).prop_map(ParentEdit::Value),
        1 => any::<bool>().prop_map(ParentEdit::Valid),
        1 => any::<bool>().prop_map(ParentEdit::Paused),
    ]
}

impl RuleModel {
    pub fn child(&mut self, number: usize) -> &mut ChildModel {
        let at = number % self.children.len();
        &mut self.children[at]
    }

    pub fn edit(&mut self, number: usize, edit: &ChildEdit) {
        self.serial += 1;
        let serial = self.serial;
        let child = self.child(number);
        match edit {
            ChildEdit::Keep(keep) => child.keep = *keep,
            ChildEdit::When(flag) => child.when = *flag,
            ChildEdit::Update(update) => child.update = update,
            ChildEdit::Owned(is_owned) => child.is_owned = *is_owned,
            ChildEdit::NewId => child.id = format!("c{serial}"),
            ChildEdit::NewName => child.stem = format!("n{serial}"),
            ChildEdit::OtherKind => {
                child.kind = if child.kind == "ConfigMap" {
                    "Secret"
                } else {
                    "ConfigMap"
                };
                child.stem = format!("n{serial}");
                child.keep = None;
                child.generates = false;
            }
        }
        self.drop_forbidden();
    }

    pub fn remove(&mut self, number: usize) {
        if self.children.len() > 1 {
            self.children.remove(number % self.children.len());
            self.drop_forbidden();
        }
    }

    /// Takes out the combinations that a rule may not have.
    fn drop_forbidden(&mut self) {
        let mut before: Option<ChildModel> = None;
        for child in &mut self.children {
            if child.is_cleanup {
                child.keep = None;
                child.update = "never";
                child.has_each = false;
                child.generates = false;
                child.supersedes = false;
            }
            if child.generates && child.update == "recreate" {
                child.update = "apply";
            }
            let earlier = before.filter(|earlier| !earlier.is_cleanup && !child.is_cleanup);
            child.is_after &= earlier.is_some();
            child.is_owned &= child.keep != Some(Keep::Always)
                && earlier.is_some_and(|owner| !owner.has_each && owner.is_far == child.is_far);
            before = Some(child.clone());
        }
    }

    pub fn text(&self) -> String {
        let mut text = "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {name: r}\n".to_owned();
        text += "parent:\n  apiVersion: test.example/v1\n  kind: Widget\n  schema:\n    spec:\n";
        for field in [
            "f0: boolean",
            "f1: boolean",
            "valid: boolean",
            "items: '[]string'",
            "version: string",
            "value: string",
        ] {
            text += &format!("      {field}\n");
        }
        for field in 0..self.defaulted_fields {
            text += &format!("      d{field}: boolean | default=true\n");
        }
        text += "validate: [{test: spec.valid, message: not valid}]\ninputs:\n";
        for kind in KINDS {
            text += &format!("  old{kind}: {{apiVersion: v1, kind: {kind}, selector: {{by: predecessor}}}}\n");
        }
        text += "children:\n";
        for (at, child) in self.children.iter().enumerate() {
            let before = at.checked_sub(1).map_or("", |at| &self.children[at].id);
            text += &format!("  {}:\n    {}\n", child.id, child.fields(before).join("\n    "));
        }
        text
    }

    /// The objects that the rule asks for while the parent lives, each with its child.
    pub fn wanted(&self, parent: &ParentModel) -> BTreeMap<Key, &ChildModel> {
        let is_wanted = |child: &&ChildModel| !child.is_cleanup && child.when.is_none_or(|flag| parent.flags[flag]);
        let children = self.children.iter().filter(is_wanted);
        children
            .flat_map(|child| child.keys(parent).into_iter().map(move |key| (key, child)))
            .collect()
    }
}

impl ChildModel {
    pub fn keys(&self, parent: &ParentModel) -> Vec<Key> {
        let key = |name: String| Kind::new("v1", self.kind).key(if self.is_far { FAR } else { HOME }, &name);
        if !self.has_each {
            return vec![key(self.stem.clone())];
        }
        parent
            .items
            .iter()
            .map(|item| key(format!("{}-{item}-{}", self.stem, parent.version)))
            .collect()
    }

    /// One to a line, with those that protect the object last, where a half-saved file lacks them.
    fn fields(&self, before: &str) -> Vec<String> {
        let suffix = if self.has_each {
            "-{{ item }}-{{ spec.version }}"
        } else {
            ""
        };
        let flag = self.when.map(|flag| format!("spec.f{flag}"));
        let tests: Vec<String> = flag
            .into_iter()
            .chain(self.defaulted_field.map(|at| format!("spec.d{at}")))
            .collect();
        let keep = if self.keep == Some(Keep::Always) {
            "always"
        } else {
            "unwanted"
        };
        let fields = [
            (true, "apiVersion: v1".to_owned()),
            (true, format!("kind: {}", self.kind)),
            (
                true,
                "inline: 'data: {v: {{ spec.value }}, first: {{ spec.value }} }'".to_owned(),
            ),
            (true, format!("name: '{}{suffix}'", self.stem)),
            (self.is_far, format!("namespace: {FAR}")),
            (self.has_each, "each: spec.items".to_owned()),
            (!tests.is_empty(), format!("when: {}", tests.join(" and "))),
            (self.is_after, format!("after: [{before}]")),
            (self.is_owned, format!("owner: {before}")),
            (
                self.adopts,
                "adopt: live.metadata.labels.by == 'predecessor'".to_owned(),
            ),
            (self.supersedes, format!("supersedes: inputs.old{}", self.kind)),
            (self.is_cleanup, "cleanup: {timeout: 1m}".to_owned()),
            (true, format!("update: {}", self.update)),
            (self.has_create_only, "createOnly: [$.data.first]".to_owned()),
            (self.generates, "generate: [{hook: password}]".to_owned()),
            (self.keep.is_some(), format!("keep: {keep}")),
        ];
        fields
            .into_iter()
            .filter(|(is_given, _)| *is_given)
            .map(|(_, field)| field)
            .collect()
    }
}

impl Default for ParentModel {
    fn default() -> Self {
        let items = ['p', 'q'].into();
        Self {
            flags: [true; 2],
            items,
            version: "v1",
            value: Some(0),
            is_valid: true,
            is_paused: false,
        }
    }
}

impl ParentModel {
    pub fn edit(&mut self, edit: &ParentEdit) {
        match edit {
            ParentEdit::Flag(flag) => self.flags[*flag] = !self.flags[*flag],
            ParentEdit::Item(item) => {
                if !self.items.remove(item) {
                    self.items.insert(*item);
                }
            }
            ParentEdit::Version(version) => self.version = version,
            ParentEdit::Value(value) => self.value = *value,
            ParentEdit::Valid(is_valid) => self.is_valid = *is_valid,
            ParentEdit::Paused(is_paused) => self.is_paused = *is_paused,
        }
    }

    /// What `data.v` is to be.
    pub fn value_text(&self) -> Option<String> {
        self.value.map(|value| format!("val{value}"))
    }

    /// As a merge patch.
    pub fn body(&self) -> Json {
        json!({
            "metadata": {"annotations": {"operule.dev/paused": self.is_paused.then_some("true")}},
            "spec": {
                "f0": self.flags[0], "f1": self.flags[1], "valid": self.is_valid, "items": self.items,
                "version": self.version, "value": self.value_text(),
            },
        })
    }
}
