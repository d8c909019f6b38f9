//! What the operator did and found, for the expectations to be checked against.

use std::{collections::BTreeMap, sync::Arc};

use super::reference::Reference;
use crate::{cluster::Verb, object::Key, pass::Report, plan::State, sync::Written};

/// The same write this often within one step is a loop. The operator slows one down at this number, after which it would
/// look settled on a clock that stands still.
const ENDLESS: usize = 30;

/// What the last pass of one rule over one parent found.
#[derive(Clone)]
pub struct Findings {
    /// The id and state of each of the children's objects.
    pub children: Vec<(String, State)>,
    pub problems: Vec<String>,
    /// Why the parent is not ready.
    remarks: Vec<String>,
}

impl Findings {
    fn of(report: &Report) -> Self {
        let problems: Vec<String> = report.faults().map(ToString::to_string).collect();
        let mut remarks = problems.clone();
        for child in &report.children {
            if matches!(child.state, State::Waiting | State::Pending) {
                remarks.push(format!("{} is {}: {}", child.id, child.state.as_str(), child.message));
            }
        }
        if let Some(reason) = report.skipped {
            remarks.push(format!("left alone because {reason}"));
        }
        remarks.extend(report.notes.iter().cloned());
        let children = report
            .children
            .iter()
            .map(|child| (child.id.clone(), child.state))
            .collect();
        Self {
            children,
            problems,
            remarks,
        }
    }
}

#[derive(Default)]
pub struct Journal {
    /// By parent, and then by the name of the rule.
    findings: BTreeMap<(Key, Arc<str>), Findings>,
    /// Since the last actions.
    pub writes: Vec<(Verb, Key)>,
}

impl Journal {
    /// `report` is `None` if the parent is gone.
    pub fn note_report(&mut self, rule: &Arc<str>, parent: &Key, report: Option<&Report>) {
        let task = (parent.clone(), rule.clone());
        match report {
            Some(report) => self.findings.insert(task, Findings::of(report)),
            None => self.findings.remove(&task),
        };
    }

    pub fn note_writes<'a>(&mut self, writes: impl IntoIterator<Item = &'a Written>) {
        self.writes
            .extend(writes.into_iter().map(|written| (written.verb, written.key.clone())));
    }

    pub fn forget_findings(&mut self) {
        self.findings.clear();
    }

    /// One for each rule.
    pub fn findings(&self, parent: &Key) -> Vec<Findings> {
        let about_parent = self.findings.iter().filter(|((key, _), _)| key == parent);
        about_parent.map(|(_, findings)| findings.clone()).collect()
    }

    /// Why parents are not ready, which often explains a failure.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for ((parent, _), findings) in &self.findings {
            for text in &findings.remarks {
                remarks.push(format!("{}: {text}", Reference::to(parent)));
            }
        }
        remarks.dedup();
        remarks
    }

    /// The writes that are repeated without end, such as `status Website/default/hello`.
    pub fn endless_writes(&self) -> Vec<String> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for (verb, key) in &self.writes {
            *counts.entry(format!("{verb} {}", Reference::to(key))).or_default() += 1;
        }
        counts.retain(|_, count| *count >= ENDLESS);
        counts.into_keys().collect()
    }
}
