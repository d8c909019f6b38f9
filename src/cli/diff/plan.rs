//! The steps in which a rule with `rollout` would reach its parents.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    cli::{
        installed::Installation,
        output::{count, one_line},
    },
    object::Object,
    plan::rollout::{Phase, Policy, Reach, Step, forecast},
    rule::Rule,
};

const NAMED_PARENTS: usize = 5;

pub struct Plan<'r> {
    rule: &'r Rule,
    policy: &'r Arc<Policy>,
    /// The step that selects each, or `None` for one that would not change.
    parents: BTreeMap<Arc<str>, Option<usize>>,
}

impl<'r> Plan<'r> {
    pub fn of(rule: &'r Rule) -> Option<Self> {
        Some(Self {
            rule,
            policy: rule.rollout.as_ref()?,
            parents: BTreeMap::new(),
        })
    }

    pub fn add(&mut self, parent: &Object, would_change: bool) {
        let name = format!("{}/{}", parent.namespace(), parent.name());
        self.parents
            .insert(name.into(), would_change.then(|| self.policy.step_of(parent)));
    }

    /// Lines for a diff; none if no parent would change. `installations` is `None` if they cannot be listed.
    pub fn describe(&self, installations: Option<&[Installation]>) -> Vec<String> {
        let Rule {
            name, revision, parent, ..
        } = self.rule;
        let unchanged = self.parents.values().filter(|step| step.is_none()).count();
        if unchanged == self.parents.len() {
            return Vec::new();
        }
        let all = installations.into_iter().flatten();
        let records: Vec<_> = all.filter_map(|it| it.records.get(&**name)).collect();
        if records
            .iter()
            .any(|record| record.state == Phase::Undone && record.target == *revision)
        {
            return vec![format!(
                "revision {revision} of {name} was undone, and stays so until `operule rollout resume`"
            )];
        }
        if installations.is_some() && !records.iter().any(|record| record.would_stage(revision, parent)) {
            return vec![format!(
                "{name} would reach all parents at once, as no other stable revision is stored"
            )];
        }

        let budget = self.policy.budget(self.parents.len());
        let mut lines = vec![format!("{name} would roll out {revision}, {budget} at a time:")];
        for (index, moved) in forecast(self.policy, &self.parents).iter().enumerate() {
            let mut names: Vec<&str> = moved.iter().map(|name| name.trim_start_matches('/')).collect();
            if names.len() > NAMED_PARENTS {
                names.splice(NAMED_PARENTS.., ["…"]);
            }
            let mut parents = count(moved.len(), "parent");
            if !names.is_empty() {
                parents += &format!(" ({})", names.join(", "));
            }
            lines.push(one_line(&match self.policy.steps.get(index) {
                Some(step) => format!("  step {}, {}: {parents}{}", index + 1, reach(step), wait(step)),
                None => format!("  the rest: {parents}"),
            }));
        }
        if unchanged > 0 {
            lines.push(format!("  {} would not change", count(unchanged, "parent")));
        }
        lines
    }
}

fn reach(step: &Step) -> String {
    match &step.reach {
        Reach::Selector(_) => "by selector".to_owned(),
        Reach::UpTo(amount) => format!("up to {amount}"),
    }
}

fn wait(step: &Step) -> String {
    let mut text = String::new();
    if let Ok(soak) = jiff::SignedDuration::try_from(step.soak)
        && !soak.is_zero()
    {
        text += &format!(", then a soak of {soak:#}");
    }
    if step.needs_approval {
        text += ", then approval";
    }
    text
}
