//! The scenarios of `operule test`: steps that act on a cluster, and what must be true after each.

mod act;
mod expect;
pub mod format;
mod garbage;
mod journal;
pub mod junit;
mod load;
mod matching;
mod mistakes;
mod operator;
mod plane;
mod ready;
mod reference;
mod stage;
mod store;
mod upgrade;

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use self::{format::Step, operator::Operator, stage::Stage, store::Store};
pub use self::{load::find, plane::ControlPlane};
use crate::{
    cluster::ApiError,
    diagnostic::{Diagnostic, Place},
    directory::{Directory, Loader},
    object::Key,
    yaml::Document,
};

pub struct Scenario {
    pub name: String,
    pub is_sandbox_only: bool,
    /// The rules that it starts with.
    rules: Rules,
    document: Document,
    steps: Vec<LoadedStep>,
}

/// A rules directory, with a scenario's parameters.
struct Rules {
    loader: Loader,
    directory: Directory,
    /// What the bundle needs in any cluster, from `install/`.
    installed: Vec<Document>,
}

struct LoadedStep {
    written: Step,
    /// What `apply` gives, in place or in files.
    objects: Vec<Document>,
    /// The rules after `useRules` or `restart`.
    restarted: Option<Rules>,
}

/// An action that could not be taken, or an expectation that is not met.
pub struct Fault {
    pub error: Diagnostic,
    /// A unified diff from what was expected to what was found, or nothing.
    pub diff: String,
}

impl From<Diagnostic> for Fault {
    fn from(error: Diagnostic) -> Self {
        Self {
            error,
            diff: String::new(),
        }
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        Diagnostic::new(error.message).into()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.error, self.diff)
    }
}

pub enum Verdict {
    Passed,
    Skipped,
    /// The faults of the first step that had any, and what the operator had to say by then.
    Failed {
        faults: Vec<Fault>,
        remarks: Vec<String>,
    },
}

pub struct Outcome<'a> {
    pub scenario: &'a Scenario,
    pub verdict: Verdict,
    /// The CEL rules that could not be checked in memory.
    pub unchecked: Vec<String>,
    pub took: Duration,
}

/// A scenario under way.
struct Run<'a> {
    scenario: &'a Scenario,
    stage: &'a Stage,
    plane: Option<&'a ControlPlane>,
    operator: Operator,
    /// The position of the current step.
    at: usize,
    /// The UID of each object before the last step that acted.
    uids_before: BTreeMap<Key, String>,
}

impl Scenario {
    /// Its file's path within the directory.
    pub fn file(&self) -> &str {
        &self.document.source.name
    }

    /// The rules that it starts with.
    pub fn directory(&self) -> &Directory {
        &self.rules.directory
    }

    /// Whether it has `useRules`, and so needs a control plane that no other scenario uses.
    pub fn brings_crds(&self) -> bool {
        self.steps.iter().any(|step| step.written.use_rules.is_some())
    }

    /// Runs it in memory, or on the control plane given, which is left as it was found but for its CRDs.
    pub async fn run(&self, plane: Option<&ControlPlane>) -> Outcome<'_> {
        let server = plane.map(|plane| &plane.api);
        let started = Instant::now();
        if self.is_sandbox_only && server.is_none() {
            return Outcome {
                scenario: self,
                verdict: Verdict::Skipped,
                unchecked: Vec::new(),
                took: Duration::ZERO,
            };
        }
        let store = match server {
            Some(api) => Store::Server(api.clone()),
            None => Store::in_memory(self.directory()),
        };
        let stage = Arc::new(Stage::new(store));
        let operator = Operator::new(stage.clone(), server.cloned());
        let mut run = Run {
            scenario: self,
            stage: &stage,
            plane,
            operator,
            at: 0,
            uids_before: BTreeMap::new(),
        };
        let mut faults = run.play().await.unwrap_or_else(|fault| vec![fault]);
        let uninstalled = run.operator.uninstall().await;
        if let Err(error) = stage.clear().await.and(uninstalled) {
            faults.push(Diagnostic::new(format!("cannot clear up after the scenario: {error}")).into());
        }
        let remarks = run.operator.journal().remarks();
        let verdict = if faults.is_empty() {
            Verdict::Passed
        } else {
            Verdict::Failed { faults, remarks }
        };
        Outcome {
            scenario: self,
            verdict,
            unchecked: stage.unchecked_rules(),
            took: started.elapsed(),
        }
    }

    /// Where a field of a step, or a key below it, is written.
    fn place(&self, step: usize, path: &[&str]) -> Place {
        self.document.key_place(&[&["steps", &step.to_string()], path].concat())
    }
}

impl Run<'_> {
    /// The expectations that were not met.
    async fn play(&mut self) -> Result<Vec<Fault>, Fault> {
        self.install().await?;
        let unplaced = |cause: operator::Error| Diagnostic::new(cause.to_string());
        self.operator
            .start(&self.scenario.rules.loader, self.scenario.directory())
            .map_err(unplaced)?;
        self.operator.settle().await.map_err(unplaced)?;
        for (at, step) in self.scenario.steps.iter().enumerate() {
            self.at = at;
            if step.written.acts() {
                let objects = self.stage.objects();
                self.uids_before = objects
                    .iter()
                    .map(|object| (object.key(), object.uid().to_owned()))
                    .collect();
                self.act(step).await?;
                self.operator
                    .settle()
                    .await
                    .map_err(|cause| self.place(&[]).error(cause.to_string()))?;
            }
            let faults = self.check(&step.written);
            if !faults.is_empty() {
                return Ok(faults);
            }
        }
        Ok(self.unasked_replies())
    }

    fn place(&self, path: &[&str]) -> Place {
        self.scenario.place(self.at, path)
    }
}
