//! What each input asks for, and the answers as templates see them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value as Json;

use super::{Eval, KindScope, names, view};
use crate::{
    object::{
        Key, Kind, Object, duration, json,
        request::{Format, Headers},
        selector::Selector,
    },
    rule::{Input, InputSource, Rule},
    template::{Error, Scope, Trace, Value, ValueTemplate, from_shared},
};

/// Polling any faster would be a flood.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Items of one input's `each`. A parent's author often chooses them, and every one costs requests and memory.
const MOST_READS: usize = 1_000;
const MOST_POLLS: usize = 100;
const ALL_NAMESPACES: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    BeforeChildren,
    /// For the inputs that use `children` or `outcome`.
    AfterChildren,
}

#[derive(Debug)]
pub enum Query<'r> {
    Object {
        kind: &'r Kind,
        key: Key,
    },
    List {
        kind: &'r Kind,
        /// `None` is all.
        namespace: Option<String>,
        selector: Selector,
        fixed_labels: &'r BTreeMap<String, String>,
    },
    Http {
        url: String,
        headers: Headers,
        format: Format,
        every: Duration,
        timeout: Duration,
    },
}

pub enum Answer {
    /// The input's `when` is false, or its object does not exist.
    Nothing,
    Object(Object),
    List(Vec<Object>),
    Reply(Arc<Json>),
    /// For the items of an `each`.
    Each(Vec<Answer>),
}

impl Answer {
    /// From the answers to all the queries of `input`.
    pub fn of(input: &Input, mut answers: Vec<Self>) -> Self {
        if input.each.is_some() {
            return Self::Each(answers);
        }
        answers.pop().unwrap_or(Self::Nothing)
    }

    /// As templates see it. Its objects are added to `objects`.
    fn show(self, rule: &Rule, trace: &Trace, objects: &mut Vec<Object>) -> Value {
        match self {
            Self::Nothing => Value::UNDEFINED,
            Self::Reply(reply) => from_shared(reply),
            Self::Object(object) => {
                objects.push(object);
                view::show(rule, trace, objects.last())
            }
            Self::List(mut list) => {
                list.sort_by(|a, b| (a.name(), a.namespace()).cmp(&(b.name(), b.namespace())));
                let shown: Vec<Value> = list
                    .iter()
                    .map(|object| view::show(rule, trace, Some(object)))
                    .collect();
                objects.extend(list);
                shown.into()
            }
            Self::Each(answers) => {
                let found = answers.into_iter().filter(|answer| !matches!(answer, Self::Nothing));
                let shown: Vec<Value> = found.map(|answer| answer.show(rule, trace, objects)).collect();
                shown.into()
            }
        }
    }
}

pub(super) struct Inputs {
    values: BTreeMap<String, Result<Value, Error>>,
    /// The objects behind each input that could be read, by its id.
    objects: BTreeMap<String, Vec<Object>>,
}

impl Inputs {
    pub fn new(scope: &Scope) -> Self {
        scope.set_fallible("inputs", BTreeMap::new());
        Self {
            values: BTreeMap::new(),
            objects: BTreeMap::new(),
        }
    }
}

impl Phase {
    /// The inputs that are read in this phase, in order.
    pub fn inputs(self, rule: &Rule) -> impl Iterator<Item = &Input> {
        rule.inputs
            .iter()
            .filter(move |input| input.is_late == (self == Self::AfterChildren))
    }
}

impl<'r> Eval<'r> {
    /// Answers `served` for each kind that the rule asks about. An error makes whatever asks wait.
    pub fn give_served(&self, answers: BTreeMap<Kind, Result<bool, Error>>) {
        self.scope.set_served(answers);
    }

    pub fn wants(&self, input: &Input) -> Result<bool, Error> {
        match input.when {
            Some(when) if !input.when_reads_item => self.scope.is_true(when),
            _ => Ok(true),
        }
    }

    /// One for each item of the input's `each`, or else just one. `kind_scope` is that of its kind, if it has one.
    pub fn queries(&mut self, input: &'r Input, kind_scope: KindScope) -> Result<Vec<Query<'r>>, Error> {
        let mut queries = Vec::new();
        for scope in self.scopes_of(input)? {
            let query = self.query(input, kind_scope, &scope)?;
            if let Query::Http { headers, .. } = &query {
                for secret in headers.secrets() {
                    self.faults.notice_text(secret);
                }
            }
            queries.push(query);
        }
        Ok(queries)
    }

    fn scopes_of(&self, input: &Input) -> Result<Vec<Scope>, Error> {
        let Some(each) = input.each else {
            return Ok(vec![self.scope.clone()]);
        };
        let mut scopes = Vec::new();
        for item in self.scope.items(each)? {
            let scope = self.scope.with("item", item);
            if input.when.map_or(Ok(true), |when| scope.is_true(when))? {
                scopes.push(scope);
            }
        }
        let limit = if input.kind().is_some() { MOST_READS } else { MOST_POLLS };
        if scopes.len() > limit {
            let message = format!("`each` gives {} items, and this input may have {limit}", scopes.len());
            return Err(self.rule.library.place(each).error(message).into());
        }
        Ok(scopes)
    }

    fn query(&self, input: &'r Input, kind_scope: KindScope, scope: &Scope) -> Result<Query<'r>, Error> {
        match &input.source {
            InputSource::Object { kind, name, .. } => {
                let name = names::name(Some(name), &self.parent, scope)?;
                let namespace = self.input_namespace(input, kind, kind_scope, scope)?;
                Ok(Query::Object {
                    kind,
                    key: kind.key(&namespace, &name),
                })
            }
            InputSource::List {
                kind,
                selector: template,
                fixed_labels,
                ..
            } => {
                let selector = template.json(scope)?.unwrap_or_default();
                let selector = Selector::parse(&selector).map_err(|cause| template.place.error(cause))?;
                let namespace = self.input_namespace(input, kind, kind_scope, scope)?;
                let is_one = kind_scope == KindScope::Namespaced && namespace != ALL_NAMESPACES;
                Ok(Query::List {
                    kind,
                    namespace: is_one.then_some(namespace),
                    selector,
                    fixed_labels,
                })
            }
            InputSource::Http {
                url,
                headers,
                format,
                every,
                timeout,
            } => Ok(Query::Http {
                url: json::text(&scope.json(*url)?.unwrap_or_default()).trim().to_owned(),
                headers: headers_of(headers.as_ref(), scope)?,
                format: *format,
                every: duration_of(every.as_ref(), scope)?
                    .unwrap_or(DEFAULT_INTERVAL)
                    .max(SHORTEST_INTERVAL),
                timeout: duration_of(timeout.as_ref(), scope)?.unwrap_or(DEFAULT_TIMEOUT),
            }),
        }
    }

    /// An error fails whatever reads the input.
    pub fn give(&mut self, input: &Input, answer: Result<Answer, Error>) {
        let mut objects = Vec::new();
        let value = answer.map(|answer| answer.show(self.rule, self.scope.trace(), &mut objects));
        if input.each.is_some() {
            // Two items may find one object, which is still to be patched or superseded only once.
            let mut seen = HashSet::new();
            objects.retain(|object| seen.insert(object.key()));
        }
        for object in &objects {
            self.faults.notice(object);
        }
        self.inputs.objects.insert(input.id.clone(), objects);
        self.inputs.values.insert(input.id.clone(), value);
        self.scope.set_fallible("inputs", self.inputs.values.clone());
    }

    /// The objects behind the input at this position, or why it could not be read.
    pub fn input_objects(&self, position: usize) -> Result<&[Object], Error> {
        let id = &self.rule.inputs[position].id;
        if let Some(Err(error)) = self.inputs.values.get(id) {
            return Err(error.clone());
        }
        Ok(self.inputs.objects.get(id).map_or(&[], Vec::as_slice))
    }

    fn input_namespace(
        &self,
        input: &Input,
        kind: &Kind,
        kind_scope: KindScope,
        scope: &Scope,
    ) -> Result<String, Error> {
        let template = input.namespace();
        let is_written_as_all = template
            .and_then(ValueTemplate::literal)
            .is_some_and(|text| text == ALL_NAMESPACES);
        if is_written_as_all && kind_scope == KindScope::Cluster {
            return Ok(String::new());
        }
        let place = || self.rule.document.key_place(&["inputs", &input.id]);
        let namespace = names::namespace(template, kind, kind_scope, &self.parent, scope, place)?;
        // A parent's author must not be able to turn "this namespace" into "all".
        if let Some(template) = template
            && namespace == ALL_NAMESPACES
            && !template.reads_only_params(&self.rule.library)
        {
            return Err(template
                .place
                .error("only the rule or its parameters may give \"*\"")
                .into());
        }
        Ok(namespace)
    }
}

fn duration_of(template: Option<&ValueTemplate>, scope: &Scope) -> Result<Option<Duration>, Error> {
    let Some(template) = template else { return Ok(None) };
    let Some(text) = template.text(scope)? else {
        return Ok(None);
    };
    Ok(Some(
        duration::parse(&text).map_err(|cause| template.place.error(cause))?,
    ))
}

fn headers_of(template: Option<&ValueTemplate>, scope: &Scope) -> Result<Headers, Error> {
    let Some(template) = template else {
        return Ok(Headers::default());
    };
    let map = template.json(scope)?.unwrap_or_default();
    Ok(Headers::parse(&map).map_err(|cause| template.place.error(cause))?)
}
