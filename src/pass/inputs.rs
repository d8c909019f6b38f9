//! Reads a rule's inputs into the scope.

use std::time::Duration;

use super::{Halt, Pass, Problem};
use crate::{
    cluster::{Poll, Selection},
    object::{Kind, Object, duration, json, selector::Selector},
    rule::{Input, InputSource},
    template::{Error, Value, ValueTemplate, from_shared},
};

/// Polling any faster would be a flood.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

impl Pass<'_> {
    pub(super) async fn read_inputs(&mut self, late: bool) {
        for (at, input) in self.rule.inputs.iter().enumerate().filter(|(_, input)| input.is_late == late) {
            let value = self.read_input(at, input).await.map_err(|halt| match halt {
                Halt::Template(error) => error,
                refusal => {
                    let message = format!("cannot read the input `{}`: {}", input.id, self.stop(refusal, false).1);
                    self.report.problems.push(Problem {
                        reason: "InputUnreadable",
                        child: None,
                        message: message.clone(),
                    });
                    Error::Unavailable(message)
                }
            });
            self.inputs.insert(input.id.clone(), value);
            self.scope.set_fallible("inputs", self.inputs.clone());
        }
    }

    async fn read_input(&mut self, at: usize, input: &Input) -> Result<Value, Halt> {
        if !input.when.map_or(Ok(true), |when| self.scope.is_true(when))? {
            return Ok(Value::UNDEFINED);
        }
        let show = |object: &Object| from_shared(object.shared());
        let (objects, value): (Vec<Object>, Value) = match &input.source {
            InputSource::Object { kind, name, .. } => {
                let name = crate::eval::names::name(Some(name), &self.parent, &self.scope)?;
                let object =
                    self.cluster.read(kind, &kind.key(&self.input_namespace(input, kind).await?, &name)).await?;
                (object.iter().cloned().collect(), object.as_ref().map(show).unwrap_or_default())
            }
            InputSource::List { kind, selector: template, fixed_labels, .. } => {
                let selector = Selector::parse(&template.json(&self.scope)?.unwrap_or_default());
                let selector = &selector.map_err(|cause| Error::from(template.place.error(cause)))?;
                let namespace = self.input_namespace(input, kind).await?;
                let namespace = Some(namespace.as_str()).filter(|namespace| !matches!(*namespace, "" | "*"));
                let mut objects = self.cluster.select(Selection { kind, namespace, selector, fixed_labels }).await?;
                objects.sort_by(|a, b| (a.name(), a.namespace()).cmp(&(b.name(), b.namespace())));
                let list = objects.iter().map(show).collect::<Vec<_>>().into();
                (objects, list)
            }
            InputSource::Http { url, every, timeout } => {
                let poll = Poll {
                    url: json::text(&self.scope.json(*url)?.unwrap_or_default()).trim().to_owned(),
                    every: self.duration(every.as_ref(), 30)?.max(SHORTEST_INTERVAL),
                    timeout: self.duration(timeout.as_ref(), 5)?,
                    parent_uid: self.parent.uid().to_owned(),
                };
                let unavailable = |cause| Error::Unavailable(format!("waiting for the input `{}`: {cause}", input.id));
                return Ok(from_shared(self.cluster.poll(poll).await.map_err(unavailable)?));
            }
        };
        objects.iter().for_each(|object| self.redactor.note(object));
        self.input_objects.insert(at, objects);
        Ok(value)
    }

    async fn input_namespace(&self, input: &Input, kind: &Kind) -> Result<String, Halt> {
        let is_namespaced = self.cluster.resource(kind).await?.namespaced;
        let template =
            input.namespace().filter(|template| is_namespaced || template.literal().is_none_or(|text| text != "*"));
        let place = || self.rule.document.key_place(&["inputs", &input.id]);
        let namespace = crate::eval::names::namespace(template, kind, is_namespaced, &self.parent, &self.scope, place)?;
        // A parent's author must not be able to turn "this namespace" into "all".
        match template
            .filter(|template| namespace == "*" && template.literal().is_none() && !self.is_from_params(template))
        {
            Some(template) => {
                Err(Error::from(template.place.error("only the rule or its parameters may give \"*\"")).into())
            }
            None => Ok(namespace),
        }
    }

    fn is_from_params(&self, template: &ValueTemplate) -> bool {
        let mut references = template.pieces().into_iter().flat_map(|piece| &self.rule.library.usage(piece).references);
        references.all(|reference| reference.path[0] == "params")
    }

    fn duration(&self, template: Option<&ValueTemplate>, default_seconds: u64) -> Result<Duration, Error> {
        let Some((template, text)) =
            template.zip(template.map(|template| template.text(&self.scope)).transpose()?.flatten())
        else {
            return Ok(Duration::from_secs(default_seconds));
        };
        Ok(duration::parse(&text).map_err(|cause| template.place.error(cause))?)
    }
}
