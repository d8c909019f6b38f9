//! What each input asks for, and the answers as templates see them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value as Json;

use super::{Eval, KindScope, names, view};
use crate::{
    object::{Key, Kind, Object, duration, json, selector::Selector},
    rule::{Input, InputSource, Rule},
    template::{Error, Scope, Value, ValueTemplate, from_shared},
};

/// Polling any faster would be a flood.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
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
        input.when.map_or(Ok(true), |when| self.scope.is_true(when))
    }

    /// `kind_scope` is that of the input's kind, if it has one.
    pub fn query(&self, input: &'r Input, kind_scope: KindScope) -> Result<Query<'r>, Error> {
        match &input.source {
            InputSource::Object { kind, name, .. } => {
                let name = names::name(Some(name), &self.parent, &self.scope)?;
                let namespace = self.input_namespace(input, kind, kind_scope)?;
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
                let selector = template.json(&self.scope)?.unwrap_or_default();
                let selector = Selector::parse(&selector).map_err(|cause| template.place.error(cause))?;
                let namespace = self.input_namespace(input, kind, kind_scope)?;
                let is_one = kind_scope == KindScope::Namespaced && namespace != ALL_NAMESPACES;
                Ok(Query::List {
                    kind,
                    namespace: is_one.then_some(namespace),
                    selector,
                    fixed_labels,
                })
            }
            InputSource::Http { url, every, timeout } => Ok(Query::Http {
                url: json::text(&self.scope.json(*url)?.unwrap_or_default())
                    .trim()
                    .to_owned(),
                every: self
                    .duration(every.as_ref())?
                    .unwrap_or(DEFAULT_INTERVAL)
                    .max(SHORTEST_INTERVAL),
                timeout: self.duration(timeout.as_ref())?.unwrap_or(DEFAULT_TIMEOUT),
            }),
        }
    }

    /// An error fails whatever reads the input.
    pub fn give(&mut self, input: &Input, answer: Result<Answer, Error>) {
        let rule = self.rule;
        let mut objects = Vec::new();
        let value = answer.map(|answer| match answer {
            Answer::Nothing => Value::UNDEFINED,
            Answer::Reply(reply) => from_shared(reply),
            Answer::Object(object) => {
                objects = vec![object];
                view::show(rule, objects.first())
            }
            Answer::List(list) => {
                objects = list;
                objects.sort_by(|a, b| (a.name(), a.namespace()).cmp(&(b.name(), b.namespace())));
                objects
                    .iter()
                    .map(|object| view::show(rule, Some(object)))
                    .collect::<Vec<_>>()
                    .into()
            }
        });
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

    fn input_namespace(&self, input: &Input, kind: &Kind, kind_scope: KindScope) -> Result<String, Error> {
        let template = input.namespace();
        let is_written_as_all = template
            .and_then(ValueTemplate::literal)
            .is_some_and(|text| text == ALL_NAMESPACES);
        if is_written_as_all && kind_scope == KindScope::Cluster {
            return Ok(String::new());
        }
        let place = || self.rule.document.key_place(&["inputs", &input.id]);
        let namespace = names::namespace(template, kind, kind_scope, &self.parent, &self.scope, place)?;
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

    fn duration(&self, template: Option<&ValueTemplate>) -> Result<Option<Duration>, Error> {
        let Some(template) = template else { return Ok(None) };
        let Some(text) = template.text(&self.scope)? else {
            return Ok(None);
        };
        Ok(Some(
            duration::parse(&text).map_err(|cause| template.place.error(cause))?,
        ))
    }
}
