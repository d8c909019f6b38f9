//! Checks each name that a rule's templates use against what is in scope where they run.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::{Child, FieldRead, Input, InputSource, Reads, Rule};
use crate::{
    diagnostic::{Diagnostic, Place},
    object::{Kind, crd, json},
    schema,
    template::{PieceId, Reference, ValueTemplate},
    yaml::Document,
};

const EVERYWHERE: &[&str] =
    &["parent", "meta", "spec", "status", "params", "inputs", "children", "outcome", "problem", "deleting"];
const META: &[&str] = &[
    "name",
    "namespace",
    "uid",
    "labels",
    "annotations",
    "generation",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "generateName",
    "managedFields",
];
const IN_CHILD: &[&str] = &["item", "live", "generated"];

/// When in a pass a template runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Moment {
    Load,
    /// After this many children have had their turn.
    Turn(usize),
    End,
}

/// A reference, in the piece that holds it.
struct Use<'a> {
    piece: PieceId,
    reference: &'a Reference,
    /// It was reached through a `let`, which sees no `item` or `live`.
    in_let: bool,
}

impl Use<'_> {
    fn step(&self, at: usize) -> Option<&str> {
        self.reference.path.get(at).map(String::as_str)
    }

    fn is(&self, name: &str) -> bool {
        self.step(0) == Some(name)
    }
}

struct Checker<'a> {
    rule: &'a Rule,
    schema: Option<&'a Json>,
    /// The names that each template file is given by any of its callers.
    arguments: HashMap<PieceId, HashSet<&'a str>>,
    late_inputs: HashSet<&'a str>,
    /// The kind of `live` in the child that is being checked.
    live: Option<&'a Kind>,
    reads_own_writes: bool,
    errors: Vec<Diagnostic>,
    fields_read: Vec<FieldRead>,
}

fn pieces<'a>(values: impl IntoIterator<Item = &'a Option<ValueTemplate>>) -> impl Iterator<Item = PieceId> {
    values.into_iter().flatten().flat_map(ValueTemplate::pieces)
}

fn input_pieces(input: &Input) -> Vec<PieceId> {
    let own: Vec<PieceId> = match &input.source {
        InputSource::Object { name: which, namespace, .. } | InputSource::List { selector: which, namespace, .. } => {
            pieces([namespace]).chain(which.pieces()).collect()
        }
        InputSource::Http { url, every, timeout } => pieces([every, timeout]).chain([*url]).collect(),
    };
    own.into_iter().chain(input.when).collect()
}

/// Returns the faults, and notes in `rule` what the names imply.
pub fn check(rule: &mut Rule, finalizer: Option<&ValueTemplate>, crds: &[Document]) -> Vec<Diagnostic> {
    let mut checker = Checker::new(rule, crds);
    checker.check_all(finalizer);
    let reads = |piece: Option<PieceId>, name| checker.uses(piece).iter().any(|used| used.is(name));
    let when_reads_live: Vec<bool> = rule.children.iter().map(|child| reads(child.when, "live")).collect();
    let is_late: Vec<bool> = rule.inputs.iter().map(|input| checker.late_inputs.contains(input.id.as_str())).collect();
    let reads = Reads { inputs_in_when: reads(rule.when, "inputs"), own_writes: checker.reads_own_writes };
    let Checker { errors, fields_read, .. } = checker;
    rule.children.iter_mut().zip(when_reads_live).for_each(|(child, reads)| child.when_reads_live = reads);
    rule.inputs.iter_mut().zip(is_late).for_each(|(input, is_late)| input.is_late = is_late);
    (rule.reads, rule.fields_read) = (reads, fields_read);
    errors
}

impl<'a> Checker<'a> {
    fn new(rule: &'a Rule, crds: &'a [Document]) -> Self {
        let mut arguments: HashMap<PieceId, HashSet<&str>> = HashMap::new();
        for dependency in rule.library.usages().flat_map(|usage| &usage.dependencies) {
            if let Some(id) = rule.library.file(&dependency.name) {
                arguments.entry(id).or_default().extend(dependency.arguments.iter().map(String::as_str));
            }
        }
        // An included template also sees what the one that includes it was given.
        let mut pending: Vec<PieceId> = arguments.keys().copied().collect();
        while let Some(outer) = pending.pop() {
            let given = arguments.get(&outer).cloned().unwrap_or_default();
            let spliced = rule.library.usage(outer).dependencies.iter().filter(|dependency| dependency.is_spliced);
            for inner in spliced.filter_map(|dependency| rule.library.file(&dependency.name)) {
                let seen = arguments.entry(inner).or_default();
                if !given.is_subset(seen) {
                    seen.extend(&given);
                    pending.push(inner);
                }
            }
        }
        let schema = crd::schema(rule.crd.iter().chain(crds.iter().map(|crd| &crd.value)), &rule.parent);
        let (errors, fields_read) = (Vec::new(), Vec::new());
        Self {
            rule,
            schema,
            arguments,
            late_inputs: HashSet::new(),
            live: None,
            reads_own_writes: false,
            errors,
            fields_read,
        }
    }

    fn is_argument(&self, piece: PieceId, name: &str) -> bool {
        self.arguments.get(&piece).is_some_and(|arguments| arguments.contains(name))
    }

    /// Every reference that `roots` can reach, through `render` and `let` too.
    fn uses(&self, roots: impl IntoIterator<Item = PieceId>) -> Vec<Use<'a>> {
        let library = &self.rule.library;
        let mut open: Vec<(PieceId, bool)> = roots.into_iter().map(|piece| (piece, false)).collect();
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some((piece, in_let)) = open.pop() {
            if !seen.insert((piece, in_let)) {
                continue;
            }
            let usage = library.usage(piece);
            open.extend(usage.dependencies.iter().filter_map(|used| Some((library.file(&used.name)?, in_let))));
            for reference in usage.references.iter().filter(|used| !self.is_argument(piece, &used.path[0])) {
                let named = self.rule.lets.get(&reference.path[0]);
                open.extend(named.iter().flat_map(|value| value.pieces()).map(|piece| (piece, true)));
                found.push(Use { piece, reference, in_let });
            }
        }
        found
    }

    fn check_all(&mut self, finalizer: Option<&ValueTemplate>) {
        let rule = self.rule;
        for (name, value) in rule.lets.iter() {
            if self.uses(value.pieces()).iter().any(|used| used.is(name)) {
                let error = rule.document.key_place(&["let", name]).error(format!("`{name}` depends on itself"));
                self.errors.push(error.help("break the cycle; a `let` cannot read the built-in name that it shadows"));
            }
            self.check(value.pieces(), Moment::End, &[]);
        }
        rule.inputs.iter().enumerate().for_each(|(at, input)| self.check_input(input, &rule.inputs[at..]));
        let checks = rule.validate.iter().flat_map(|check| check.message.pieces().into_iter().chain([check.test]));
        self.check(checks.chain(rule.when), Moment::Turn(0), &[]);
        rule.children.iter().enumerate().for_each(|(at, child)| self.check_child(child, Moment::Turn(at)));
        for patch in &rule.patches {
            self.check(patch.merge.pieces().into_iter().chain(patch.when), Moment::End, &["item", "live"]);
        }
        for case in rule.conditions.iter().flat_map(|(_, cases)| cases) {
            self.check(pieces([&case.status, &case.reason, &case.message]).chain(case.when), Moment::End, &[]);
        }
        self.check(pieces([&rule.status]).chain(rule.delete_when), Moment::End, &[]);
        self.check(finalizer.iter().flat_map(|name| name.pieces()), Moment::Load, &[]);
    }

    fn check_input(&mut self, input: &'a Input, unread: &[Input]) {
        for used in self.uses(input_pieces(input)) {
            let other = used.step(1).filter(|_| used.is("inputs"));
            if let Some(other) = other.filter(|other| unread.iter().any(|input| input.id == *other)) {
                let error = self.place(&used).error(format!("`{other}` is not read before `{}`", input.id));
                self.errors.push(error.help("inputs are read in file order"));
            }
            if used.is("children") || used.is("outcome") || other.is_some_and(|other| self.late_inputs.contains(other))
            {
                self.late_inputs.insert(&input.id);
            }
        }
        self.check(input_pieces(input), Moment::End, &[]);
    }

    fn check_child(&mut self, child: &'a Child, moment: Moment) {
        self.live = Some(&child.kind);
        let superseded = child.supersedes.map(|at| self.rule.inputs[at].id.as_str());
        if let Some(id) = superseded.filter(|id| self.late_inputs.contains(id)) {
            let place = self.rule.document.place(&["children", &child.id, "supersedes"]);
            self.errors.push(place.error(format!("the input `{id}` is read after the children")));
        }
        self.check(child.each, moment, &[]);
        self.check(pieces([&child.name, &child.namespace]), moment, &["item"]);
        let generators = child.generate.iter().flat_map(|generate| generate.arguments.pieces());
        let tests = [child.when, child.create_when, child.ready, child.adopt].into_iter().flatten();
        self.check(generators.chain(tests), moment, &["item", "live"]);
        self.check(child.body, moment, IN_CHILD);
        self.live = None;
    }

    fn place(&self, used: &Use<'_>) -> Place {
        self.rule.library.locate(used.piece, &used.reference.range)
    }

    fn check(&mut self, roots: impl IntoIterator<Item = PieceId>, moment: Moment, locals: &[&str]) {
        let roots: Vec<PieceId> = roots.into_iter().collect();
        self.note_fields(roots.iter().copied());
        for used in self.uses(roots) {
            let error = self.check_use(&used, moment, if used.in_let { &[] } else { locals }).err();
            self.errors.extend(error);
        }
    }

    fn check_use(&mut self, used: &Use<'_>, moment: Moment, locals: &[&str]) -> Result<(), Diagnostic> {
        let (rule, name) = (self.rule, used.step(0).unwrap_or_default());
        let fault = |message: String| rule.library.locate(used.piece, &used.reference.range).error(message);
        let position = |what: &str, ids: Vec<&String>| match used.step(1) {
            None => Ok(None),
            Some(id) => (ids.iter().position(|known| *known == id).map(Some))
                .ok_or_else(|| fault(format!("unknown {what} `{id}`")).suggest(id, &ids)),
        };
        let keys = |section: &str| json::entries(&rule.document.value[section]).map(|(id, _)| id).collect();
        match name {
            _ if rule.lets.contains_key(name) || locals.contains(&name) => Ok(()),
            _ if rule.library.globals().any(|global| global == name) => Ok(()),
            "params" => position("parameter", keys("params")).map(drop),
            _ if moment == Moment::Load => Err(fault("a finalizer's name can use only `params`".to_owned())),
            "meta" => match used.step(1).filter(|field| !META.contains(field)) {
                Some(field) => Err(fault(format!("metadata has no field `{field}`")).suggest(field, META)),
                None => Ok(()),
            },
            "problem" | "deleting" => Ok(()),
            "parent" | "spec" | "status" => self.check_field(used),
            "inputs" => {
                position("input", keys("inputs"))?;
                match used.step(1).filter(|id| moment != Moment::End && self.late_inputs.contains(id)) {
                    Some(id) => Err(fault(format!("the input `{id}` is read after the children"))
                        .help("it names `children` or `outcome`, so only patches, status and conditions can use it")),
                    None => Ok(()),
                }
            }
            "children" | "outcome" => {
                let at = position("child", rule.children.iter().map(|child| &child.id).collect())?;
                let is_early = matches!(moment, Moment::Turn(done) if at.is_none_or(|at| at >= done));
                self.reads_own_writes |= is_early;
                match is_early && name == "outcome" && at.is_some() {
                    true => {
                        Err(fault("this child has not had its turn yet".to_owned())
                            .help("move it up, or use `children`"))
                    }
                    false => Ok(()),
                }
            }
            _ if IN_CHILD.contains(&name) => Err(fault(format!("`{name}` is not in scope here"))
                .help("`item`, `live` and `generated` belong to a child, and a `let` does not see them")),
            _ => {
                let known = EVERYWHERE.iter().chain(locals).copied().chain(rule.lets.keys().map(String::as_str));
                Err(fault(format!("unknown name `{name}`")).suggest(name, known.chain(rule.library.globals())))
            }
        }
    }

    fn check_field(&mut self, used: &Use<'_>) -> Result<(), Diagnostic> {
        let path: Vec<&str> =
            used.reference.path.iter().map(String::as_str).skip(usize::from(used.is("parent"))).collect();
        self.reads_own_writes |= matches!(path.first(), None | Some(&"status"));
        let schema = self.schema.filter(|_| path.first() == Some(&"spec"));
        let Some(finding) = schema.and_then(|schema| schema::check_path(schema, &path).err()) else { return Ok(()) };
        let message = format!("{} has no field `{}`", self.rule.parent.kind, path.join("."));
        Err(Diagnostic { help: finding.help, ..self.place(used).error(message) })
    }

    fn note_fields(&mut self, roots: impl IntoIterator<Item = PieceId>) {
        let rule = self.rule;
        for used in self.uses(roots).into_iter().filter(|used| !rule.lets.contains_key(&used.reference.path[0])) {
            let child = || rule.children.iter().find(|child| Some(&*child.id) == used.step(1) && child.each.is_none());
            let is_one_object = |input: &&Input| matches!(input.source, InputSource::Object { .. });
            let input = || rule.inputs.iter().filter(is_one_object).find(|input| Some(&*input.id) == used.step(1));
            let (kind, skipped) = match used.step(0).unwrap_or_default() {
                "status" => (Some(&rule.parent), 0),
                "parent" => (Some(&rule.parent), 1),
                "live" => (self.live, 1),
                "children" => (child().map(|child| &child.kind), 2),
                "inputs" => (input().and_then(Input::kind), 2),
                _ => continue,
            };
            let (path, place) = (used.reference.path.iter().skip(skipped).cloned().collect(), self.place(&used));
            self.fields_read.extend(kind.map(|kind| FieldRead { kind: kind.clone(), path, place }));
        }
    }
}
