//! Telling what a new CustomResourceDefinition takes from the objects and manifests of an old one.

mod breakage;
mod limits;
pub(super) mod readings;
mod renamed;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::{
    breakage::{Breakage, BreakageKind, Step},
    limits::rule_selects,
    renamed::breaking_changes_of_short,
};
use super::node::{self, Level, Type};
use crate::object::crd::{Crd, Version};

/// Each way in which `new_crd` refuses or loses something that `old_crd` kept.
pub fn breaking_changes(old_crd: &Value, new_crd: &Value) -> Vec<Breakage> {
    let mut found = readings::changed_readings(old_crd, new_crd);
    let old_crd = Crd::new(old_crd);
    let new_crd = Crd::new(new_crd);
    found.extend(changed_names(old_crd, new_crd));
    let mut pairs = Vec::new();
    if let Some(old) = old_crd.stored_version()
        && let Some(new) = new_crd.stored_version()
        && !new_crd.has_webhook()
    {
        // Without a webhook, an object moves to another version as it is.
        pairs.push((old, new));
    }
    for old in old_crd.served_versions() {
        match new_crd.served_versions().find(|new| new.name() == old.name()) {
            Some(new) => pairs.push((old, new)),
            None => found.push(Breakage::of_version(old, BreakageKind::Unserved)),
        }
    }
    let mut compared = Vec::new();
    for (old, new) in pairs {
        let schemas = (old.schema(), new.schema());
        if !compared.contains(&schemas) {
            compared.push(schemas);
            found.extend(changes_between(old, new));
        }
    }
    found
}

/// What the schema of `new` refuses or loses of an object of `old`.
pub fn changes_between(old: Version<'_>, new: Version<'_>) -> Vec<Breakage> {
    let mut comparison = Comparison {
        version: old,
        path: Vec::new(),
        found: Vec::new(),
    };
    comparison.compare(
        old.schema().unwrap_or(&Value::Null),
        new.schema().unwrap_or(&Value::Null),
    );
    comparison.found
}

fn changed_names(old: Crd<'_>, new: Crd<'_>) -> Vec<Breakage> {
    let Some(version) = old.served_versions().next() else {
        return Vec::new();
    };
    let names = [
        ("scope", old.scope(), new.scope()),
        ("plural", Some(old.plural()), Some(new.plural())),
        ("kind", Some(old.kind_name()), Some(new.kind_name())),
    ];
    let mut found = Vec::new();
    for (what, from, to) in names {
        if let Some(from) = from
            && let Some(to) = to
            && from != to
        {
            let kind = BreakageKind::Identity {
                what,
                from: from.to_owned(),
                to: to.to_owned(),
            };
            found.push(Breakage::of_version(version, kind));
        }
    }
    found
}

struct Comparison<'a> {
    version: Version<'a>,
    path: Vec<Step>,
    found: Vec<Breakage>,
}

impl Comparison<'_> {
    fn report(&mut self, kind: BreakageKind) {
        self.found.push(Breakage {
            path: self.path.clone(),
            ..Breakage::of_version(self.version, kind)
        });
    }

    fn report_field(&mut self, name: &str, kind: BreakageKind) {
        self.path.push(Step::Field(name.to_owned()));
        self.report(kind);
        self.path.pop();
    }

    fn compare_below(&mut self, step: Step, old: &Value, new: &Value) {
        self.path.push(step);
        self.compare(old, new);
        self.path.pop();
    }

    fn compare(&mut self, old: &Value, new: &Value) {
        let was = Type::of(old);
        let is = Type::of(new);
        if !holds_all_of(is, was) {
            return self.report(BreakageKind::Retyped { from: was, to: is });
        }
        for kind in limits::tightened(old, new) {
            self.report(kind);
        }
        match is {
            Type::List => self.compare_below(Step::Items, &old["items"], &new["items"]),
            Type::Object => self.compare_fields(old, new),
            _ => {}
        }
    }

    fn compare_fields(&mut self, old: &Value, new: &Value) {
        let level = if self.path.is_empty() {
            Level::Root
        } else {
            Level::Nested
        };
        for (name, was) in node::properties(old) {
            if node::is_header(old, name, level) {
                continue;
            }
            match node::field(new, name) {
                Some(is) => self.compare_below(Step::Field(name.clone()), was, is),
                None if node::is_open(new) => {}
                None => self.report_field(name, BreakageKind::Dropped),
            }
        }
        for name in node::required(new) {
            let has_default = new["properties"][name].get("default").is_some();
            if !has_default && !node::required(old).any(|before| before == name) {
                self.report_field(name, BreakageKind::Required);
            }
        }
        if node::is_open(old) || node::map_values(old).is_some() {
            self.compare_free_fields(old, new, level);
        }
    }

    /// For an object that took fields of any name.
    fn compare_free_fields(&mut self, old: &Value, new: &Value, level: Level) {
        let free = &old["additionalProperties"];
        // A field that is newly described takes the place of whatever was free to be there.
        for (name, is) in node::properties(new) {
            if old["properties"].get(name).is_none() && !node::is_header(new, name, level) {
                self.compare_below(Step::Field(name.clone()), free, is);
            }
        }
        match node::map_values(new) {
            Some(is) => self.compare_below(Step::Values, free, is),
            None if node::is_open(new) => {}
            None => {
                let mut kept = node::field_names(new);
                if level == Level::Root {
                    kept.extend(["apiVersion", "kind", "metadata"]);
                }
                let kept = kept.into_iter().map(str::to_owned).collect();
                self.report(BreakageKind::Closed { kept });
            }
        }
    }
}

/// Whether every value of the type `narrow` is one of `wide`.
fn holds_all_of(wide: Type, narrow: Type) -> bool {
    match wide {
        Type::Any => true,
        Type::Number => matches!(narrow, Type::Number | Type::Integer),
        Type::IntOrString => matches!(narrow, Type::IntOrString | Type::Integer | Type::String),
        _ => wide == narrow,
    }
}
