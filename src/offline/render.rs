//! Drives [`Eval`] over objects in memory, to see every child that a rule would make.
//!
//! `after` and a pause are ignored, `cleanup` children are included, and any object at a child's name counts as ours.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::charts;
use crate::{
    cluster::{Selection, memory::InMemory},
    eval::{Answer, Eval, Gate, Item, KindScope, Phase, Query, Writing},
    object::{Key, Kind, Object, marks::Sealed},
    pass::Skip,
    plan::{
        State, decide,
        desire::Desired,
        outcome::{Instance, Verdict},
        problem::Reason,
        status::Field,
    },
    rule::{Child, Input, Rule},
    template::Error,
};

/// The kinds that are taken to be served.
#[derive(Clone, Copy)]
pub enum Served {
    /// Kubernetes' own, and those of the CRDs at hand.
    Defined,
    All,
    None,
}

impl Served {
    pub(super) fn has(self, kind: &Kind, cluster: &InMemory) -> bool {
        match self {
            Self::Defined => cluster.defines(kind),
            Self::All => true,
            Self::None => false,
        }
    }
}

/// All that a rule says of one parent.
pub struct Rendering {
    pub parent: Object,
    pub skipped: Option<Skip>,
    /// Why no child is rendered: the parent does not pass `validate`.
    pub refusal: Option<String>,
    pub children: Vec<RenderedChild>,
    /// The status fields that would be written.
    pub status: Json,
    pub errors: Vec<Error>,
    /// An input names an object that was not given, or selects none.
    pub lacks_an_input: bool,
}

/// One object of a child.
pub struct RenderedChild {
    pub id: String,
    /// `None` if it has no name.
    pub key: Option<Key>,
    pub verdict: Verdict,
    pub rendered: Option<Rendered>,
}

pub struct Rendered {
    pub body: Json,
    /// `None` for a child that has no template.
    pub writing: Option<Writing>,
}

struct Renderer<'a> {
    rule: &'a Rule,
    cluster: &'a InMemory,
    eval: Eval<'a>,
    now: Timestamp,
    served: Served,
    lacks_an_input: bool,
}

/// The children go into `cluster`, where later children and parents see them.
pub fn render(rule: &Rule, parent: &Object, cluster: &InMemory, served: Served) -> Rendering {
    let now = cluster.state().now;
    let sealed = cluster.sealed_for(&parent.key()).into_iter().filter_map(Sealed::of);
    let existing = sealed.filter(|sealed| sealed.seal.parent_uid == parent.uid() && *sealed.seal.rule == *rule.name);
    let mut renderer = Renderer {
        rule,
        cluster,
        eval: Eval::new(rule, parent, existing.collect(), now),
        now,
        served,
        lacks_an_input: false,
    };
    let answer = |kind: &Kind| (kind.clone(), Ok(served.has(kind, cluster)));
    renderer
        .eval
        .give_served(rule.library.served_kinds().keys().map(answer).collect());
    let mut rendering = Rendering {
        parent: parent.clone(),
        skipped: None,
        refusal: None,
        children: Vec::new(),
        status: serde_json::Map::new().into(),
        errors: Vec::new(),
        lacks_an_input: false,
    };
    renderer.fill_in(&mut rendering);
    let faults = renderer.eval.faults;
    Rendering {
        errors: faults.errors,
        lacks_an_input: renderer.lacks_an_input,
        ..rendering
    }
}

impl<'a> Renderer<'a> {
    fn fill_in(&mut self, rendering: &mut Rendering) {
        if rendering.parent.is_terminating() {
            rendering.skipped = Some(Skip::Terminating);
            return;
        }
        if !self.rule.selects(&rendering.parent) {
            rendering.skipped = Some(Skip::NotSelected);
            return;
        }
        self.read_inputs(Phase::BeforeChildren);
        match self.eval.passes_when() {
            Ok(true) => {}
            Ok(false) => return rendering.skipped = Some(Skip::FailsWhen),
            Err(error) => return self.eval.faults.report_error(Reason::ParentFailed, error),
        }
        let blocked = self.eval.validate();
        // A test that errs is among the errors, and one that waits is no refusal.
        if self.eval.faults.errors.is_empty() && !self.eval.faults.problems.is_empty() {
            rendering.refusal.clone_from(&blocked);
        }
        for child in &self.rule.children {
            rendering.children.extend(self.take_turn(child, blocked.as_deref()));
        }
        self.eval.refill_budget();
        self.read_inputs(Phase::AfterChildren);
        self.try_patches(&rendering.parent);
        for (name, field) in self.eval.given_status().fields {
            if let Field::Set(value) = field {
                rendering.status[name] = value;
            }
        }
        if let Err(error) = self.eval.is_due_for_deletion() {
            self.eval.faults.report_error(Reason::ParentFailed, error);
        }
    }

    fn read_inputs(&mut self, phase: Phase) {
        for input in phase.inputs(self.rule) {
            let answer = self.answer(input);
            self.eval.give(input, answer);
        }
    }

    fn answer(&mut self, input: &'a Input) -> Result<Answer, Error> {
        if !self.eval.wants(input)? {
            return Ok(Answer::Nothing);
        }
        let kind_scope = input
            .kind()
            .map_or(KindScope::Cluster, |kind| KindScope::from(&self.cluster.describe(kind)));
        let mut answers = Vec::new();
        for query in self.eval.queries(input, kind_scope)? {
            let answer = self.ask(input, query)?;
            self.lacks_an_input |= match &answer {
                Answer::Nothing => true,
                Answer::List(objects) => objects.is_empty(),
                _ => false,
            };
            answers.push(answer);
        }
        Ok(Answer::of(input, answers))
    }

    fn ask(&self, input: &Input, query: Query<'_>) -> Result<Answer, Error> {
        match query {
            Query::Object { key, .. } => Ok(self.cluster.get(&key).map_or(Answer::Nothing, Answer::Object)),
            Query::List {
                kind,
                namespace,
                selector,
                fixed_labels,
            } => {
                let selection = Selection {
                    kind,
                    namespace: namespace.as_deref(),
                    selector: &selector,
                    fixed_labels,
                };
                Ok(Answer::List(self.cluster.selected(&selection)))
            }
            Query::Http { .. } => Err(Error::Unavailable(format!(
                "waiting for the input `{}`: no reply yet",
                input.id
            ))),
        }
    }

    fn take_turn(&mut self, child: &'a Child, blocked: Option<&str>) -> Vec<RenderedChild> {
        let kind_scopes = |kind: &Kind| Ok(KindScope::from(&self.cluster.describe(kind)));
        let expansion = match child.chart() {
            Some(_) if blocked.is_some() => Vec::new(),
            Some(chart) => {
                let is_served = |kind: &Kind| self.served.has(kind, self.cluster);
                charts::expand(&mut self.eval, child, chart, is_served, self.cluster)
            }
            None => self.eval.expand(child, &kind_scopes),
        };
        let mut bodies = Vec::new();
        let outcome = match self.eval.admit(child, expansion, Gate::Open, blocked) {
            Err(waiting) => waiting,
            Ok(expansion) => {
                let mut instances = Vec::new();
                for named in expansion {
                    let mut rendered = None;
                    instances.push(named.map_or_else(|ended| ended, |item| self.instance(&item, &mut rendered)));
                    bodies.push(rendered);
                }
                Eval::outcome(child, instances)
            }
        };
        let mut bodies = bodies.into_iter();
        let shown = |instance: &Instance| RenderedChild {
            id: child.id.clone(),
            key: instance.key.clone(),
            verdict: instance.verdict.clone(),
            rendered: bodies.next().flatten(),
        };
        let shown = outcome.instances.iter().map(shown).collect();
        self.eval.observe(child, outcome);
        shown
    }

    fn instance(&mut self, item: &Item<'_>, rendered: &mut Option<Rendered>) -> Instance {
        let key = &item.target.key;
        let given = self.cluster.get(key);
        let made = match &given {
            Some(live) => self
                .render(item, Some(live), rendered)
                .map(|_| Verdict::new(State::Ready, "")),
            None => self.create(item, rendered),
        };
        let verdict = made.unwrap_or_else(|error| self.eval.faults.verdict(error));
        match self.cluster.get(key) {
            Some(live) => Instance::existing(live, verdict),
            None => Instance::new(Some(key.clone()), verdict),
        }
    }

    fn create(&mut self, item: &Item<'_>, rendered: &mut Option<Rendered>) -> Result<Verdict, Error> {
        if !item.may_create()? {
            return Ok(Verdict::new(State::Held, ""));
        }
        let marks = item.marks(&self.eval)?;
        let desired = self.render(item, None, rendered)?;
        let live = self.cluster.insert(decide::new_body(&desired, &marks));
        Ok(item.readiness(&live, &self.cluster.describe(item.target.kind), &mut self.eval.faults))
    }

    fn render(
        &mut self,
        item: &Item<'_>,
        live: Option<&Object>,
        rendered: &mut Option<Rendered>,
    ) -> Result<Desired, Error> {
        if let Some(live) = live {
            self.eval.faults.notice(live);
        }
        let (mut values, orders) = item.generated(live, self.now)?;
        for order in orders {
            values.add(order.run(self.now)?);
        }
        let desired = item.render(live, &values, &mut self.eval.faults)?;
        *rendered = Some(Rendered {
            body: desired.with_generated(),
            writing: item.writing(item.body_scope(live, &values)),
        });
        Ok(desired)
    }

    /// Evaluates the patches, only to find their errors.
    fn try_patches(&mut self, parent: &Object) {
        for patch in &self.rule.patches {
            let targets = match patch.input {
                Some(input) => self.eval.input_objects(input).unwrap_or_default().to_vec(),
                None => vec![parent.clone()],
            };
            for live in targets {
                if let Err(error) = self.eval.patch(patch, &live) {
                    self.eval.faults.report_error(Reason::PatchFailed, error);
                }
            }
        }
    }
}
