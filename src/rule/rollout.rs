//! A rule's `rollout`. A policy that could never finish, or has a step that can move nobody, does not load.

use std::time::Duration;

use serde_json::Value as Json;

use super::{compile::Compiler, format};
use crate::{
    object::{duration, json, selector::Selector},
    plan::rollout::{Amount, Policy, Reach, Step},
};

const DEFAULT_MAX_UNAVAILABLE: Amount = Amount::Percent(10);
const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);

impl Compiler<'_> {
    pub(super) fn rollout(&mut self, written: &format::Rollout) -> Policy {
        let mut steps: Vec<Step> = Vec::new();
        for (index, step) in written.steps.iter().enumerate() {
            let step = self.rollout_step(&index.to_string(), step, &steps);
            steps.extend(step);
        }
        let max_unavailable = self.amount(written.max_unavailable.as_ref(), &["rollout", "maxUnavailable"]);
        let deadline = self.fixed_duration(written.deadline.as_ref(), &["rollout", "deadline"]);
        if deadline == Some(Duration::ZERO) {
            let help = "give the time that a parent needs, such as 10m";
            self.error(&["rollout", "deadline"], "no parent can become ready in no time", help);
        }
        Policy {
            steps,
            max_unavailable: max_unavailable.unwrap_or(DEFAULT_MAX_UNAVAILABLE),
            deadline: deadline.unwrap_or(DEFAULT_DEADLINE),
            on_failure: written.on_failure.unwrap_or_default(),
        }
    }

    fn rollout_step(&mut self, index: &str, step: &format::RolloutStep, earlier: &[Step]) -> Option<Step> {
        let at = |field| ["rollout", "steps", index, field];
        let soak = self.fixed_duration(step.soak.as_ref(), &at("soak"));
        let reach = match (&step.selector, &step.up_to) {
            (Some(selector), None) => Reach::Selector(self.fixed_selector(selector, &at("selector"))?),
            (None, Some(amount)) => {
                let amount = self.amount(Some(amount), &at("upTo"))?;
                if earlier.iter().any(|step| reaches(step, amount)) {
                    let help = "`upTo` counts the parents of the earlier steps too, so it must grow";
                    self.error(&at("upTo"), "an earlier step has already moved that many", help);
                }
                Reach::UpTo(amount)
            }
            _ => {
                let help = "write `selector: {ring: canary}`, or `upTo: 25%`";
                self.error(
                    &["rollout", "steps", index],
                    "a step needs either `selector` or `upTo`",
                    help,
                );
                return None;
            }
        };
        Some(Step {
            reach,
            soak: soak.unwrap_or_default(),
            needs_approval: step.approval,
        })
    }

    fn fixed_selector(&mut self, written: &Json, path: &[&str]) -> Option<Selector> {
        let mut parsed = Selector::parse(written);
        if written.to_string().contains("{{") {
            parsed = Err("a step's selector cannot be a template".to_owned());
        }
        let help = "list the labels of the parents, as in {ring: canary}";
        parsed.map_err(|cause| self.error(path, cause, help)).ok()
    }

    fn amount(&mut self, written: Option<&format::Amount>, path: &[&str]) -> Option<Amount> {
        let text = json::scalar_text(&written?.0).unwrap_or_default();
        let amount = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(Amount::Percent),
            None => text.parse().ok().map(Amount::Count),
        };
        let cause = match amount {
            Some(Amount::Count(0) | Amount::Percent(0)) => "with 0, no parent could be moved",
            Some(amount) => return Some(amount),
            None => "this is neither a count nor a share",
        };
        self.error(path, cause, "write a whole number from 1, or from 1% to 100%");
        None
    }

    fn fixed_duration(&mut self, written: Option<&String>, path: &[&str]) -> Option<Duration> {
        let parsed = duration::parse(written?);
        parsed
            .map_err(|cause| self.errors.push(self.document.place(path).error(cause)))
            .ok()
    }
}

/// Whether `step` has surely moved this many.
fn reaches(step: &Step, amount: Amount) -> bool {
    match (&step.reach, amount) {
        (Reach::UpTo(Amount::Percent(100)), _) => true,
        (Reach::UpTo(Amount::Count(earlier)), Amount::Count(later))
        | (Reach::UpTo(Amount::Percent(earlier)), Amount::Percent(later)) => *earlier >= later,
        _ => false,
    }
}
