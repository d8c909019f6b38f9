//! One release of a chart: which of its objects are due, and in what order, as a change goes through its hooks.

mod settled;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::settled::Settled;
use super::{order, runs::Runs};
use crate::{
    helm::{Event, Hook, Manifest, Moment},
    object::{json, quantity},
};

const DIGEST_DIGITS: usize = 16;

/// Where a release stands. It is part of a parent's record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The start of the digest of the render that is being released.
    pub render: String,
    /// Counts the changes, so that going back to an earlier render runs the hooks again.
    pub number: u64,
    pub event: Event,
    pub stage: Stage,
    /// The release was Helm's, so the objects that Helm's hooks have left are ours too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub took_over: bool,
    /// Of the hooks of this stage.
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub runs: Runs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Settled>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The hooks run that come before the other objects.
    Before,
    /// The other objects are written, and then the rest of the hooks run.
    After,
    Done,
}

/// What is at the names of a release of which there is no record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// Or only what an earlier release was told to keep.
    Nothing,
    /// All the objects, as the chart renders them now.
    Same,
    Different,
}

impl Progress {
    pub fn first(manifest: &Manifest, found: Found, took_over: bool) -> Self {
        let event = match found {
            Found::Nothing => Event::Install,
            Found::Same | Found::Different => Event::Upgrade,
        };
        let mut first = Self::change(manifest, 1, event, took_over);
        if found == Found::Same {
            first.stage = Stage::Done;
        }
        first
    }

    /// The same, unless the render has changed.
    pub fn toward(self, manifest: &Manifest) -> Self {
        if manifest.digest.get(..DIGEST_DIGITS) == Some(&self.render) {
            return self;
        }
        // An install that never got through is still to be done.
        let event = match self.stage {
            Stage::Done => Event::Upgrade,
            Stage::Before | Stage::After => self.event,
        };
        let mut next = Self::change(manifest, self.number.wrapping_add(1), event, self.took_over);
        // What comes before an install must not run on a release that is already there.
        if event == Event::Install && self.stage == Stage::After && next.stage == Stage::Before {
            next.advance(manifest);
        }
        next
    }

    fn change(manifest: &Manifest, number: u64, event: Event, took_over: bool) -> Self {
        let mut progress = Self {
            render: manifest.digest[..DIGEST_DIGITS].to_owned(),
            number,
            event,
            stage: Stage::Before,
            took_over,
            runs: Runs::default(),
            settled: None,
        };
        if progress.due_hooks(manifest).is_empty() {
            progress.advance(manifest);
        }
        progress
    }

    /// To the next stage that has hooks.
    pub fn advance(&mut self, manifest: &Manifest) {
        self.runs = Runs::default();
        self.stage = match self.stage {
            Stage::Before => Stage::After,
            Stage::After | Stage::Done => Stage::Done,
        };
        if self.due_hooks(manifest).is_empty() {
            self.stage = Stage::Done;
        }
    }

    /// The positions of this stage's hooks, in the order that Helm runs them.
    fn due_hooks(&self, manifest: &Manifest) -> Vec<usize> {
        let moment = match self.stage {
            Stage::Before => Moment::Before,
            Stage::After => Moment::After,
            Stage::Done => return Vec::new(),
        };
        let mut due = Vec::new();
        for (at, rendered) in manifest.objects.iter().enumerate() {
            if let Some(hook) = &rendered.hook
                && hook.is_due(moment, self.event)
            {
                let kind = order::rank(json::text(&rendered.object["kind"]));
                due.push((hook.weight, rendered.object.name(), kind, at));
            }
        }
        due.sort_unstable();
        due.into_iter().map(|(_, _, _, at)| at).collect()
    }

    pub fn schedule(&self, manifest: &Manifest) -> Schedule {
        let mut schedule = Schedule {
            hooks: self.due_hooks(manifest),
            ..Schedule::default()
        };
        let mut regular = Vec::new();
        for (at, rendered) in manifest.objects.iter().enumerate() {
            match &rendered.hook {
                None => regular.push(at),
                Some(_) if schedule.hooks.contains(&at) => {}
                Some(hook) if hook.is_fleeting => {}
                Some(hook) if self.stands(hook) => schedule.objects.push(at),
                Some(_) => schedule.idle.push(at),
            }
        }
        // A chart may give one name to an object for installs and to another for upgrades.
        let is_for_event = |at: &usize| {
            let hook = manifest.objects[*at].hook.as_ref();
            hook.is_some_and(|hook| hook.is_for(self.event))
        };
        let key = |at: &usize| manifest.objects[*at].object.key();
        let in_use = schedule.objects.iter().filter(|at| is_for_event(at));
        let in_use: Vec<_> = in_use.chain(&schedule.hooks).chain(&regular).map(key).collect();
        schedule
            .objects
            .retain(|at| is_for_event(at) || !in_use.contains(&key(at)));
        schedule.objects.extend(regular);
        schedule
    }

    /// Whether a hook's object is there to stay, as a Secret or an account that the chart needs early.
    fn stands(&self, hook: &Hook) -> bool {
        !hook.runs && (self.event == Event::Upgrade || hook.is_for(Event::Install))
    }
}

/// Positions in a manifest. A fleeting hook that is not due is in none of the lists, so it is pruned.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// What is kept as it is rendered. During [`Stage::Before`] it waits.
    pub objects: Vec<usize>,
    /// Each is written once the one before it has succeeded.
    pub hooks: Vec<usize>,
    /// The hooks that are not due. What they have left stays.
    pub idle: Vec<usize>,
}

/// Whether `live` is what `render` would make. Where that is unsure it is not, which only runs the upgrade's hooks.
pub fn is_as_rendered(render: &Json, live: &Json) -> bool {
    json::entries(render).all(|(key, value)| key == "metadata" || is_part_of(value, &live[key]))
}

fn is_part_of(part: &Json, whole: &Json) -> bool {
    match (part, whole) {
        (Json::Object(part), _) => part.iter().all(|(key, value)| is_part_of(value, &whole[key])),
        (Json::Array(part), _) => {
            let whole = json::items(whole);
            part.len() == whole.len() && part.iter().zip(whole).all(|(part, whole)| is_part_of(part, whole))
        }
        // The API server does not store most zero values.
        (_, Json::Null) => *part == false || *part == 0 || *part == "",
        _ => {
            let amount = |value: &Json| quantity::parse(&json::scalar_text(value)?);
            part == whole || (amount(part).is_some() && amount(part) == amount(whole))
        }
    }
}
