//! Checks each name that a rule's templates use against what is in scope where they run.

use std::collections::{HashMap, HashSet};

use super::{
    ChartUse, Child, FieldRead, Input, InputSource, Reads, Rule, Set,
    uses::{Use, Uses},
};
use crate::{
    diagnostic::Diagnostic,
    object::{Kind, json},
    schema,
    template::{PieceId, ValueTemplate, counterpart_of_name},
};

const EVERYWHERE: &[&str] = &[
    "parent", "meta", "spec", "status", "params", "inputs", "children", "outcome", "problem", "deleting",
];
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
    /// For what is named here.
    Load(&'static str),
    /// After this many children have had their turn.
    Turn(usize),
    End,
}

struct Checker<'a> {
    rule: &'a Rule,
    uses: Uses<'a>,
    /// The position of each child and input, by its id.
    children: HashMap<&'a str, usize>,
    inputs: HashMap<&'a str, usize>,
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

/// Without its `each`.
fn input_pieces(input: &Input) -> Vec<PieceId> {
    let own: Vec<PieceId> = match &input.source {
        InputSource::Object {
            name: which, namespace, ..
        }
        | InputSource::List {
            selector: which,
            namespace,
            ..
        } => pieces([namespace]).chain(which.pieces()).collect(),
        InputSource::Http {
            url,
            headers,
            every,
            timeout,
            ..
        } => pieces([headers, every, timeout]).chain([*url]).collect(),
    };
    own.into_iter().chain(input.when).collect()
}

/// The names that an `each` brings into scope, if there is one.
fn locals_of(each: Option<PieceId>) -> &'static [&'static str] {
    if each.is_some() { &["item"] } else { &[] }
}

/// Returns the faults, and notes in `rule` what the names imply.
pub fn check(rule: &mut Rule, finalizer: Option<&ValueTemplate>, selector: Option<&ValueTemplate>) -> Vec<Diagnostic> {
    let mut checker = Checker::new(rule);
    checker.check_all();
    for (value, subject) in [(finalizer, "a finalizer's name"), (selector, "`parent.selector`")] {
        checker.check(
            value.into_iter().flat_map(ValueTemplate::pieces),
            Moment::Load(subject),
            &[],
        );
    }

    let when_reads_live: Vec<bool> = rule
        .children
        .iter()
        .map(|child| checker.reads(child.when, "live"))
        .collect();
    let is_late: Vec<bool> = rule
        .inputs
        .iter()
        .map(|input| checker.late_inputs.contains(input.id.as_str()))
        .collect();
    let when_reads_item: Vec<bool> = rule
        .inputs
        .iter()
        .map(|input| input.each.is_some() && checker.reads(input.when, "item"))
        .collect();
    let reads = Reads {
        inputs_in_when: checker.reads(rule.when, "inputs"),
        own_writes: checker.reads_own_writes,
        outcome: rule
            .library
            .usages()
            .flat_map(|usage| &usage.references)
            .any(|reference| reference.name() == "outcome"),
    };
    let Checker {
        errors, fields_read, ..
    } = checker;

    for (child, when_reads_live) in rule.children.iter_mut().zip(when_reads_live) {
        child.when_reads_live = when_reads_live;
    }
    for (input, is_late) in rule.inputs.iter_mut().zip(is_late) {
        input.is_late = is_late;
    }
    for (input, when_reads_item) in rule.inputs.iter_mut().zip(when_reads_item) {
        input.when_reads_item = when_reads_item;
    }
    rule.reads = reads;
    rule.fields_read = fields_read;
    errors
}

impl<'a> Checker<'a> {
    fn new(rule: &'a Rule) -> Self {
        Self {
            rule,
            uses: Uses::new(rule),
            children: rule.children.iter().map(|child| child.id.as_str()).zip(0..).collect(),
            inputs: rule.inputs.iter().map(|input| input.id.as_str()).zip(0..).collect(),
            late_inputs: HashSet::new(),
            live: None,
            reads_own_writes: false,
            errors: Vec::new(),
            fields_read: Vec::new(),
        }
    }

    fn reads(&self, piece: Option<PieceId>, name: &str) -> bool {
        self.uses
            .reachable(piece)
            .iter()
            .any(|used| used.reference.name() == name)
    }

    fn error(&self, used: &Use<'_>, message: impl Into<String>) -> Diagnostic {
        self.rule
            .library
            .locate(used.piece, &used.reference.range)
            .error(message)
    }

    fn check_all(&mut self) {
        let rule = self.rule;
        self.check_lets();
        for (position, input) in rule.inputs.iter().enumerate() {
            self.check_input(input, position);
        }
        for check in &rule.validate {
            self.check(check.each, Moment::Turn(0), &[]);
            self.check(
                check.message.pieces().into_iter().chain([check.test]),
                Moment::Turn(0),
                locals_of(check.each),
            );
        }
        self.check(rule.when, Moment::Turn(0), &[]);
        for (_, value) in &rule.default_metadata {
            self.check(value.pieces(), Moment::Turn(0), &[]);
        }
        for (position, child) in rule.children.iter().enumerate() {
            self.check_child(child, Moment::Turn(position));
        }
        for patch in &rule.patches {
            self.check(
                patch.merge.pieces().into_iter().chain(patch.when),
                Moment::End,
                &["item", "live"],
            );
        }
        for case in rule.conditions.iter().flat_map(|(_, cases)| cases) {
            self.check(
                pieces([&case.status, &case.reason, &case.message]).chain(case.when),
                Moment::End,
                &[],
            );
        }
        self.check(pieces([&rule.status]).chain(rule.delete_when), Moment::End, &[]);
    }

    fn check_lets(&mut self) {
        let rule = self.rule;
        for name in self.uses.circular_lets() {
            let error = rule
                .document
                .key_place(&["let", name])
                .error(format!("`{name}` depends on itself"));
            self.errors
                .push(error.help("break the cycle; a `let` cannot read the built-in name that it shadows"));
        }
        let uses = self.uses.direct(rule.lets.values().flat_map(ValueTemplate::pieces));
        self.check_uses(&uses, Moment::End, &[]);
    }

    fn check_input(&mut self, input: &'a Input, position: usize) {
        let uses = self.uses.reachable(input_pieces(input));
        let uses_in_each = self.uses.reachable(input.each);
        for used in uses.iter().chain(&uses_in_each) {
            let is_late = match (used.reference.name(), used.reference.step(1)) {
                ("children" | "outcome", _) => true,
                ("inputs", Some(other)) => {
                    if self.inputs.get(other).is_some_and(|at| *at >= position) {
                        let error = self.error(used, format!("`{other}` is not read before `{}`", input.id));
                        self.errors.push(error.help("inputs are read in file order"));
                    }
                    self.late_inputs.contains(other)
                }
                _ => false,
            };
            if is_late {
                self.late_inputs.insert(&input.id);
            }
        }
        self.check_uses(&uses_in_each, Moment::End, &[]);
        self.check_uses(&uses, Moment::End, locals_of(input.each));
    }

    fn check_child(&mut self, child: &'a Child, moment: Moment) {
        if let Some(position) = child.supersedes {
            let id = self.rule.inputs[position].id.as_str();
            if self.late_inputs.contains(id) {
                let place = self.rule.document.place(&["children", &child.id, "supersedes"]);
                self.errors
                    .push(place.error(format!("the input `{id}` is read after the children")));
            }
        }
        self.live = child.only_kind();
        self.check(child.each, moment, &[]);
        self.check(pieces([&child.name, &child.namespace, &child.once]), moment, &["item"]);
        match &child.set {
            Some(Set::Objects(template)) => self.check([*template], moment, &["item"]),
            Some(Set::Chart(chart)) => self.check_chart(child, chart, moment),
            None => {}
        }
        let generators = child.generate.iter().flat_map(|generate| generate.arguments.pieces());
        let tests = [child.when, child.create_when, child.ready, child.failed, child.adopt]
            .into_iter()
            .flatten();
        self.check(generators.chain(tests), moment, &["item", "live"]);
        self.check(child.body, moment, IN_CHILD);
        self.live = None;
    }

    fn check_chart(&mut self, child: &Child, chart: &ChartUse, moment: Moment) {
        self.check(pieces([&chart.values]), moment, &["item"]);
        if self.reads(child.when, "live") {
            let place = self.rule.document.place(&["children", &child.id, "when"]);
            let error = place.error("a chart's `when` decides for all its objects at once, so it cannot use `live`");
            self.errors.push(error.help("use `children`, or the chart's values"));
        }
    }

    /// `locals` are the names that are in scope only there.
    fn check(&mut self, roots: impl IntoIterator<Item = PieceId>, moment: Moment, locals: &[&str]) {
        let uses = self.uses.reachable(roots);
        self.check_uses(&uses, moment, locals);
    }

    fn check_uses(&mut self, uses: &[Use<'_>], moment: Moment, locals: &[&str]) {
        for used in uses {
            if self.rule.lets.contains_key(used.reference.name()) {
                continue;
            }
            let locals = if used.is_in_let { &[] } else { locals };
            let checked = self
                .note_field(used)
                .and_then(|()| self.check_use(used, moment, locals));
            if let Err(error) = checked {
                self.errors.push(error);
            }
        }
    }

    fn check_use(&mut self, used: &Use<'_>, moment: Moment, locals: &[&str]) -> Result<(), Diagnostic> {
        let rule = self.rule;
        let name = used.reference.name();
        if locals.contains(&name) || rule.library.globals().any(|global| global == name) {
            return Ok(());
        }
        if let Moment::Load(subject) = moment
            && name != "params"
        {
            return Err(self.error(used, format!("{subject} can use only `params`")));
        }
        match name {
            "params" => self.check_entry(used, "params", "parameter"),
            "meta" => match used.reference.step(1) {
                Some(field) if !META.contains(&field) => Err(self
                    .error(used, format!("metadata has no field `{field}`"))
                    .suggest(field, META)),
                _ => Ok(()),
            },
            "problem" | "deleting" => Ok(()),
            "parent" | "spec" | "status" => self.check_parent_field(used),
            "inputs" => self.check_input_use(used, moment),
            "children" | "outcome" => self.check_child_use(used, moment),
            _ if IN_CHILD.contains(&name) => {
                let error = self.error(used, format!("`{name}` is not in scope here"));
                Err(error.help(
                    "`item` exists only with `each`, `live` in a child or a patch, and `generated` in a child's body; a `let` sees none of them",
                ))
            }
            _ => {
                let built_in = EVERYWHERE.iter().chain(locals).copied();
                let known = built_in
                    .chain(rule.lets.keys().map(String::as_str))
                    .chain(rule.library.globals());
                let error = self.error(used, format!("unknown name `{name}`"));
                Err(match counterpart_of_name(name) {
                    Some(help) => error.help(help),
                    None => error.suggest(name, known),
                })
            }
        }
    }

    /// That the step after the name is a key of this section of the rule.
    fn check_entry(&self, used: &Use<'_>, section: &str, what: &str) -> Result<(), Diagnostic> {
        let entries = &self.rule.document.value[section];
        match used.reference.step(1) {
            Some(id) if entries.get(id).is_none() => {
                let known = json::entries(entries).map(|(id, _)| id);
                Err(self.error(used, format!("unknown {what} `{id}`")).suggest(id, known))
            }
            _ => Ok(()),
        }
    }

    fn check_input_use(&self, used: &Use<'_>, moment: Moment) -> Result<(), Diagnostic> {
        self.check_entry(used, "inputs", "input")?;
        match used.reference.step(1) {
            Some(id) if moment != Moment::End && self.late_inputs.contains(id) => {
                let error = self.error(used, format!("the input `{id}` is read after the children"));
                Err(error.help("it names `children` or `outcome`, so only patches, status and conditions can use it"))
            }
            _ => Ok(()),
        }
    }

    fn check_child_use(&mut self, used: &Use<'_>, moment: Moment) -> Result<(), Diagnostic> {
        let Some(id) = used.reference.step(1) else {
            // All children at once, some of which may not have had their turn.
            self.reads_own_writes |= moment != Moment::End;
            return Ok(());
        };
        let Some(position) = self.children.get(id).copied() else {
            let known = self.rule.children.iter().map(|child| &child.id);
            return Err(self.error(used, format!("unknown child `{id}`")).suggest(id, known));
        };
        let is_before_its_turn = matches!(moment, Moment::Turn(done) if position >= done);
        self.reads_own_writes |= is_before_its_turn;
        if is_before_its_turn && used.reference.name() == "outcome" {
            return Err(self
                .error(
                    used,
                    "this child has no `outcome` yet, as children are reconciled in file order",
                )
                .help("move that child above the one that uses it, or read its object from `children`"));
        }
        Ok(())
    }

    fn check_parent_field(&mut self, used: &Use<'_>) -> Result<(), Diagnostic> {
        let steps: Vec<&str> = used.reference.path.iter().map(String::as_str).collect();
        let path = steps.strip_prefix(&["parent"]).unwrap_or(&steps);
        self.reads_own_writes |= matches!(path, [] | ["status", ..]);
        let parent = &self.rule.parent;
        self.check_current(used, parent, path)?;
        let current = self.rule.history().map(|history| &history.current);
        if let ["spec", ..] = path
            && let Some(schema) = current.or(self.rule.schemas.get(parent))
            && let Err(finding) = schema::check_path(schema, path)
        {
            let message = format!("{} has no field `{}`", parent.kind, path.join("."));
            return Err(Diagnostic {
                help: finding.help,
                ..self.error(used, message)
            });
        }
        Ok(())
    }

    /// Templates never see an old or removed field, so reading one would quietly give nothing.
    fn check_current(&self, used: &Use<'_>, kind: &Kind, path: &[&str]) -> Result<(), Diagnostic> {
        let history = self.rule.histories.get(kind);
        let Some(outdated) = history.and_then(|history| history.outdated_at(path)) else {
            return Ok(());
        };
        let help = match outdated.new_name {
            Some(_) => "use the new name: it also has the value of a manifest that uses the old one",
            None => "take this out, or take `removed=true` off the field",
        };
        Err(self.error(used, format!("in {}, {outdated}", kind.kind)).help(help))
    }

    fn note_field(&mut self, used: &Use<'_>) -> Result<(), Diagnostic> {
        let reference = used.reference;
        let id = reference.step(1).unwrap_or_default();
        let (kind, steps_to_object) = match reference.name() {
            "spec" | "status" => (Some(&self.rule.parent), 0),
            "parent" => (Some(&self.rule.parent), 1),
            "live" => (self.live, 1),
            "children" => (self.kind_of_single_child(id), 2),
            "inputs" => (self.kind_of_single_input(id), 2),
            _ => return Ok(()),
        };
        let Some(kind) = kind else { return Ok(()) };
        let path: Vec<&str> = reference
            .path
            .iter()
            .skip(steps_to_object)
            .map(String::as_str)
            .collect();
        self.fields_read.push(FieldRead {
            kind: kind.clone(),
            path: path.iter().map(|step| (*step).to_owned()).collect(),
            is_through_spec: reference.name() == "spec",
            piece: used.piece,
            range: reference.range.clone(),
        });
        self.check_current(used, kind, &path)
    }

    fn kind_of_single_child(&self, id: &str) -> Option<&'a Kind> {
        let child = &self.rule.children[*self.children.get(id)?];
        if child.is_list() { None } else { child.only_kind() }
    }

    fn kind_of_single_input(&self, id: &str) -> Option<&'a Kind> {
        let input = &self.rule.inputs[*self.inputs.get(id)?];
        match &input.source {
            InputSource::Object { kind, .. } if input.each.is_none() => Some(kind),
            _ => None,
        }
    }
}
