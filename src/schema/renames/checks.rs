//! Renames that cannot work.

use serde_json::Value;

use crate::{
    object::json,
    schema::{
        field::{Change, Note},
        finding::Finding,
        history::{History, Path, Rename, node_at, steps},
        node::{self, Type},
    },
};

/// `stored` has the current and the removed fields.
pub(super) fn check(notes: &[Note], history: &History, stored: &Value) -> Vec<Finding> {
    let checker = Checker {
        renames: &history.renames,
        stored,
    };
    let mut findings = Vec::new();
    for note in notes {
        let Change::RenamedFrom(old_names) = &note.change else {
            continue;
        };
        let checked = checker.check_new_name(&note.field).and_then(|()| {
            old_names
                .iter()
                .try_for_each(|from| checker.check_old_name(from, &note.field))
        });
        if let Err(finding) = checked {
            findings.push(finding.at(&note.place));
        }
    }
    findings
}

struct Checker<'a> {
    renames: &'a [Rename],
    stored: &'a Value,
}

const ONE_BY_ONE: &str = "rename the object's fields one by one instead, each with its whole old path";

impl Checker<'_> {
    fn check_new_name(&self, to: &Path) -> Result<(), Finding> {
        if to.len() < 2 || to[0] != "spec" {
            return refuse("only a field inside `spec` can be renamed", "remove `renamedFrom`");
        }
        if let Some(outer) = self.renames.iter().find(|other| is_inside(to, &other.to)) {
            let message = format!("{} is inside {}, which is renamed too", show(to), show(&outer.to));
            return refuse(message, ONE_BY_ONE);
        }
        for depth in 1..to.len() {
            let (outer, rest) = to.split_at(depth);
            if !json::at(&node_at(self.stored, outer)["default"], &steps(rest)).is_null() {
                let message = format!(
                    "the default of {} would hide the old value of {}",
                    show(outer),
                    show(to)
                );
                return refuse(message, "give that default to the renamed field itself");
            }
        }
        Ok(())
    }

    fn check_old_name(&self, from: &Path, to: &Path) -> Result<(), Finding> {
        if let Some(circle) = self.circle(to) {
            let message = format!("the renames go in a circle: {}", circle.join(" <- "));
            return refuse(message, "an old name cannot be used again; choose a new one");
        }
        if !node_at(self.stored, from).is_null() {
            return self.refuse_existing(from, to);
        }
        for depth in 1..from.len() {
            self.check_holder(&from[..depth], from)?;
        }
        self.check_other_renames(from, to)
    }

    /// The names on the way from `start` back to itself, if old names lead there.
    fn circle(&self, start: &Path) -> Option<Vec<String>> {
        let mut names = vec![show(start)];
        let mut name = start;
        for _ in self.renames {
            name = &self.renames.iter().find(|rename| rename.to == *name)?.from;
            names.push(show(name));
            if name == start {
                return Some(names);
            }
        }
        None
    }

    fn refuse_existing(&self, from: &Path, to: &Path) -> Result<(), Finding> {
        self.check_types(from, node_at(self.stored, from), to)?;
        let message = format!("{} is still a field, so it cannot be an old name", show(from));
        let Some(earlier) = self.renames.iter().find(|rename| rename.to == *from) else {
            return refuse(message, "delete its line: `renamedFrom` keeps it in the CRD");
        };
        let names = [from[1..].join("."), earlier.from[1..].join(".")].join(",");
        refuse(message, &format!("delete its line, and write `renamedFrom={names}`"))
    }

    fn check_types(&self, from: &Path, old: &Value, to: &Path) -> Result<(), Finding> {
        let (old, new) = (Type::of(old), Type::of(node_at(self.stored, to)));
        if old == new {
            return Ok(());
        }
        let message = format!("{} is {}, and {} is {}", show(from), old.noun(), show(to), new.noun());
        refuse(
            message,
            "a rename keeps the type; for another type, add a field of a new name and let the templates read both",
        )
    }

    /// An old field is put inside `holder`, which is made if it is not there.
    fn check_holder(&self, holder: &[String], from: &Path) -> Result<(), Finding> {
        let schema = node_at(self.stored, holder);
        let kind = Type::of(schema);
        if schema.is_null() || (kind == Type::Object && node::map_values(schema).is_none() && !node::is_open(schema)) {
            return Ok(());
        }
        let message = format!("{} is {}, so it cannot hold {}", show(holder), kind.noun(), show(from));
        refuse(message, "an old path can only lead through maps of named fields")
    }

    fn check_other_renames(&self, from: &Path, to: &Path) -> Result<(), Finding> {
        for other in self.renames {
            if other.from == *from && other.to != *to {
                self.check_types(from, node_at(self.stored, &other.to), to)?;
                let message = format!("{} is also the old name of {}", show(from), show(&other.to));
                return refuse(message, "keep one rename; a template can fall back on that field");
            }
            if let Some(outer) = [&other.from, &other.to]
                .into_iter()
                .find(|outer| is_inside(from, outer))
            {
                let message = format!("{} is inside {}, which is renamed as a whole", show(from), show(outer));
                return refuse(message, ONE_BY_ONE);
            }
        }
        Ok(())
    }
}

fn is_inside(path: &[String], outer: &[String]) -> bool {
    path.len() > outer.len() && path.starts_with(outer)
}

fn show(path: &[String]) -> String {
    format!("`{}`", path.join("."))
}

fn refuse(message: impl Into<String>, help: &str) -> Result<(), Finding> {
    Err(Finding::unplaced(message).help(help))
}
