//! Checks the expectations of a step.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::{
    Fault, Run,
    format::{NONE, Step, entries, items},
    journal::Findings,
    matching,
    reference::Reference,
};
use crate::{
    cluster::Verb,
    diagnostic::Diagnostic,
    object::{Key, Object, json},
    plan::State,
};

type Checked = Result<(), Fault>;

/// How an object is to compare with the one that had its name before the last actions.
#[derive(Clone, Copy)]
enum Identity {
    Same,
    Replaced,
}

/// The verb and object of a write such as `update Pod/a`.
pub fn parse_write(text: &str) -> Option<(Verb, Reference)> {
    let (word, object) = text.split_once(' ')?;
    let verb = Verb::ALL.into_iter().find(|verb| verb.as_str() == word)?;
    Some((verb, object.to_owned().try_into().ok()?))
}

fn compare(error: Diagnostic, expected: &Json, found: &Json) -> Checked {
    if expected == found {
        Ok(())
    } else {
        Err(Fault {
            error,
            diff: matching::diff(expected, found),
        })
    }
}

impl Run<'_> {
    pub(super) fn check(&self, step: &Step) -> Vec<Fault> {
        let mut results = Vec::new();
        results.extend(items(&step.present).map(|object| self.is_present(object)));
        results.extend(items(&step.absent).map(|object| self.is_absent(object)));
        results.extend(items(&step.same).map(|object| self.has_uid(object, Identity::Same)));
        results.extend(items(&step.replaced).map(|object| self.has_uid(object, Identity::Replaced)));
        results.extend(entries(&step.expect).map(|(object, fields)| self.has_fields(object, &fields.clone().into())));
        for (parent, states) in entries(&step.children) {
            results.extend(states.iter().map(|(id, state)| self.has_state(parent, id, *state)));
        }
        results.extend(entries(&step.problem).map(|(parent, text)| self.has_problem(parent, text)));
        if step.writes.is_some() {
            results.push(self.wrote(items(&step.writes)));
        }
        let mut faults: Vec<Fault> = results.into_iter().filter_map(Result::err).collect();
        faults.dedup_by(|next, first| next.error == first.error);
        faults
    }

    fn error(&self, field: &str, object: &Reference, message: String) -> Diagnostic {
        self.place(&[field, object.as_str()]).error(message)
    }

    /// The one object that `field` names.
    pub(super) fn find(&self, field: &str, reference: &Reference) -> Result<Object, Fault> {
        let mut objects = self.stage.objects();
        objects.retain(|object| reference.is_of(object.kind().group(), &object.kind().kind));
        let names: Vec<String> = objects
            .iter()
            .map(|object| Reference::to(&object.key()).to_string())
            .collect();
        objects.retain(|object| reference.matches(&object.key()));
        let message = match objects.as_slice() {
            [object] => return Ok(object.clone()),
            [] => format!("{reference} does not exist"),
            _ => format!("{reference} is more than one object"),
        };
        let help = if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        };
        Err(self
            .error(field, reference, message)
            .help(format!("of its kind: {help}"))
            .into())
    }

    fn is_present(&self, reference: &Reference) -> Checked {
        self.find("present", reference)?;
        Ok(())
    }

    fn is_absent(&self, reference: &Reference) -> Checked {
        let Some(object) = self
            .stage
            .objects()
            .into_iter()
            .find(|object| reference.matches(&object.key()))
        else {
            return Ok(());
        };
        let finalizers = object.finalizers().collect::<Vec<_>>().join(", ");
        let message = if object.is_terminating() {
            format!("{reference} is being deleted, but waits for {finalizers}")
        } else {
            format!("{reference} exists")
        };
        Err(self.error("absent", reference, message).into())
    }

    fn has_uid(&self, reference: &Reference, expected: Identity) -> Checked {
        let field = match expected {
            Identity::Same => "same",
            Identity::Replaced => "replaced",
        };
        let object = self.find(field, reference)?;
        let what = match (self.uids_before.get(&object.key()), expected) {
            (None, _) => "did not exist before the last action",
            (Some(uid), Identity::Same) if uid != object.uid() => "was replaced",
            (Some(uid), Identity::Replaced) if uid == object.uid() => "is still the same object",
            (Some(_), _) => return Ok(()),
        };
        Err(self.error(field, reference, format!("{reference} {what}")).into())
    }

    fn has_fields(&self, reference: &Reference, expected: &Json) -> Checked {
        let object = self.find("expect", reference)?;
        let error = self.error("expect", reference, format!("{reference} is not as expected"));
        if !object.kind().is_secret() {
            return compare(error, expected, &matching::project(expected, &object));
        }
        let mut secret = object.to_json();
        for (key, value) in json::entries(&object["data"]) {
            let bytes = BASE64_STANDARD.decode(json::text(value)).unwrap_or_default();
            *json::slot(&mut secret, &["stringData", key]) = String::from_utf8_lossy(&bytes).into();
        }
        let mut found = matching::project(expected, &secret);
        if found != *expected {
            hide_data(&mut found, expected);
        }
        compare(error, expected, &found)
    }

    /// The last pass of each rule over this parent.
    fn findings(&self, field: &str, parent: &Reference) -> Result<Vec<Findings>, Fault> {
        let key = self.find(field, parent)?.key();
        let findings = self.operator.journal().findings(&key);
        if findings.is_empty() {
            return Err(self
                .error(field, parent, format!("{parent} is no rule's parent"))
                .into());
        }
        Ok(findings)
    }

    fn has_state(&self, parent: &Reference, id: &str, expected: State) -> Checked {
        let findings = self.findings("children", parent)?;
        let children: Vec<&(String, State)> = findings.iter().flat_map(|findings| &findings.children).collect();
        let worst = children
            .iter()
            .filter(|(child, _)| child == id)
            .map(|(_, state)| *state)
            .min();
        let place = self.place(&["children", parent.as_str(), id]);
        let error = match worst {
            Some(state) if state == expected => return Ok(()),
            Some(state) => place.error(format!(
                "`{id}` of {parent} is {}, not {}",
                state.as_str(),
                expected.as_str()
            )),
            None => {
                let ids: BTreeSet<&String> = children.iter().map(|(child, _)| child).collect();
                place.error(format!("{parent} has no child `{id}`")).suggest(id, ids)
            }
        };
        Err(error.into())
    }

    fn has_problem(&self, parent: &Reference, text: &str) -> Checked {
        let findings = self.findings("problem", parent)?;
        let problems: Vec<&String> = findings.iter().flat_map(|findings| &findings.problems).collect();
        if text == NONE && !problems.is_empty() {
            return Err(self.error("problem", parent, format!("{parent} has a problem")).into());
        }
        if text != NONE && !problems.iter().any(|problem| problem.contains(text)) {
            return Err(self
                .error("problem", parent, format!("{parent} has no problem that says `{text}`"))
                .into());
        }
        Ok(())
    }

    fn wrote<'w>(&self, expected: impl Iterator<Item = &'w String>) -> Checked {
        let expected: BTreeSet<String> = expected.filter(|write| *write != NONE).cloned().collect();
        // A write that was expected is shown as it is written there, so that only the others differ.
        let show = |(verb, key): &(Verb, Key)| {
            let is_it =
                |text: &&String| parse_write(text).is_some_and(|write| write.0 == *verb && write.1.matches(key));
            expected
                .iter()
                .find(is_it)
                .cloned()
                .unwrap_or_else(|| format!("{verb} {}", Reference::to(key)))
        };
        let found: BTreeSet<String> = self.operator.journal().writes.iter().map(show).collect();
        let error = self
            .place(&["writes"])
            .error("the operator's writes are not as expected");
        compare(error, &json!(expected), &json!(found))
    }

    /// A reply at a misspelt URL would go unnoticed.
    pub(super) fn unasked_replies(&self) -> Vec<Fault> {
        let asked = self.stage.asked_urls();
        let mut faults = Vec::new();
        for (at, step) in self.scenario.steps.iter().enumerate() {
            for (url, _) in entries(&step.written.reply).filter(|(url, _)| !asked.contains(*url)) {
                let error = self
                    .scenario
                    .place(at, &["reply", url])
                    .error(format!("no input ever asked for {url}"));
                faults.push(error.suggest(url, &asked).into());
            }
        }
        faults
    }
}

/// Masks the values of a Secret that the scenario does not itself give.
fn hide_data(found: &mut Json, expected: &Json) {
    for field in ["data", "stringData"] {
        let values = found.get_mut(field).and_then(Json::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(key, value)| !value.is_null() && expected[field][*key] != **value) {
            *value = "(another value, hidden)".into();
        }
    }
}
