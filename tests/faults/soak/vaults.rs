//! A few parents whose children hold data, and the edits that must not cost them any.

use std::{thread::sleep, time::Duration};

use fastrand::Rng;

use super::{
    Objects, PRUNE_DELAY, keyed,
    model::{CLAIM, INVALID_VERSION, Model, VALUES_FILE, VAULT_FILE, VERSIONS, parent_name},
    oracle::Oracle,
};
use crate::{support::*, *};

const CRD: &str = "CustomResourceDefinition";
const CRD_NAME: &str = "vaults.test.example";
/// The operator changes only a CRD that has this annotation.
const INSTALLED: &str = "operule.dev/crd-hash";
/// Long enough for the operator to see a state of affairs and to act on it, even through a delayed watch.
pub const MOMENT: Duration = Duration::from_millis(700);

#[derive(Debug, Clone, Copy)]
pub enum Step {
    EditParent,
    /// The names of the shards carry the version.
    SpoilVersion,
    /// Adds a field with a default to the schema, and has `when` read it.
    AddSwitch(Installer),
    EditParameter,
    /// For longer than the prune delay.
    BreakValues,
    HalfSave(Cut),
    /// Of a claim that is not wanted at the time.
    ChangeKeep,
    /// Gives the id of a kept claim to a ConfigMap.
    ReuseId,
    /// Of the generated Secret.
    RenameId,
    /// A revision without the claims and the password reaches the parents, and is undone.
    RollOutAndUndo,
}

/// Who brings a new schema to the cluster.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Installer {
    Operator,
    AdministratorFirst,
    AdministratorLast,
}

#[derive(Debug, Clone, Copy)]
pub enum Cut {
    BeforeGenerator,
    AfterAnyLine,
    AtAnyByte,
}

pub struct Vaults {
    pub t: Test,
    far: Test,
    pub rng: Rng,
    pub model: Model,
    pub oracle: Oracle,
    /// What was done since the last calm.
    pub history: Vec<String>,
}

impl Vaults {
    pub fn create(t: &Test, far: &Test, rng: Rng, model: Model) -> Vaults {
        for (position, spec) in model.specs.iter().enumerate() {
            let metadata = json!({"name": parent_name(position)});
            t.create(
                json!({"apiVersion": "test.example/v1", "kind": "Vault", "metadata": metadata, "spec": spec.to_json()}),
            );
        }
        Vaults {
            t: t.clone(),
            far: far.clone(),
            rng,
            model,
            oracle: Oracle::default(),
            history: Vec::new(),
        }
    }

    pub fn plan(&mut self, round: usize) -> Vec<Step> {
        let mut steps = vec![Step::EditParent, Step::EditParent, Step::ReuseId, Step::RenameId];
        // The parameter stays as it is in the round that breaks its file, or the loss of its object would not show.
        let (installer, others) = match round % 3 {
            1 => (
                Installer::Operator,
                [Step::EditParameter, Step::ChangeKeep, Step::HalfSave(Cut::AfterAnyLine)],
            ),
            2 => (
                Installer::AdministratorFirst,
                [Step::EditParameter, Step::SpoilVersion, Step::HalfSave(Cut::AtAnyByte)],
            ),
            _ => (
                Installer::AdministratorLast,
                [
                    Step::BreakValues,
                    Step::SpoilVersion,
                    Step::HalfSave(Cut::BeforeGenerator),
                ],
            ),
        };
        steps.extend(others);
        steps.extend((round % 3 == 1).then_some(Step::RollOutAndUndo));
        self.rng.shuffle(&mut steps);
        // Behind an edit that waits for the prune delay, the rule would always come after its CRD.
        steps.insert(0, Step::AddSwitch(installer));
        steps
    }

    pub fn take(&mut self, step: Step, dir: &RulesDir) {
        self.history.push(format!("{step:?}"));
        match step {
            Step::EditParent => {
                // The first parent always wants its claim, so that each new schema has one to lose.
                let position = self.rng.usize(1..self.model.specs.len());
                let spec = &mut self.model.specs[position];
                spec.data = self.rng.bool();
                spec.scratch = self.rng.bool();
                spec.version = VERSIONS[self.rng.usize(..VERSIONS.len())];
                self.save_parent(position);
            }
            Step::SpoilVersion => {
                // In one of two turns it is mended, with another name than before.
                let is_valid = self.model.specs[0].version != INVALID_VERSION;
                self.model.specs[0].version = if is_valid {
                    INVALID_VERSION
                } else {
                    VERSIONS[self.rng.usize(1..3)]
                };
                self.save_parent(0);
            }
            Step::AddSwitch(installer) => self.add_switch(installer, dir),
            Step::EditParameter => {
                self.model.tier += 1;
                self.oracle.follow(&self.model);
                dir.write(VALUES_FILE, &self.model.values());
            }
            Step::BreakValues => {
                let values = self.model.values();
                let broken = if self.rng.bool() {
                    values.replace("vault", "valut")
                } else {
                    String::new()
                };
                dir.write(VALUES_FILE, &broken);
                sleep(PRUNE_DELAY + 2 * MOMENT);
                dir.write(VALUES_FILE, &values);
            }
            Step::RollOutAndUndo => self.roll_out_and_undo(dir),
            Step::HalfSave(cut) => self.half_save(cut, dir),
            Step::ChangeKeep => {
                self.model.specs[0].scratch = false;
                self.save_parent(0);
                sleep(MOMENT);
                self.model.scratch_keep = if self.model.scratch_keep == "always" {
                    "unwanted"
                } else {
                    "always"
                };
                self.save_rule(dir);
            }
            Step::ReuseId => {
                self.model.archive += 1;
                self.save_rule(dir);
            }
            Step::RenameId => {
                self.model.password_id = if self.model.password_id == "password" {
                    "login"
                } else {
                    "password"
                };
                self.save_rule(dir);
            }
        }
        self.assert_invariants();
    }

    fn save_parent(&mut self, position: usize) {
        self.oracle.follow(&self.model);
        self.patch_parent(
            &parent_name(position),
            &json!({"spec": self.model.specs[position].to_json()}),
        );
    }

    /// The server drops a request that meets a CRD in the middle of a change.
    pub fn patch_parent(&self, name: &str, patch: &Value) {
        self.t.eventually("the parent is patched", || {
            self.t.try_patch("Vault", name, patch.clone()).is_ok()
        });
    }

    fn save_rule(&mut self, dir: &RulesDir) {
        self.model.edition += 1;
        self.oracle.follow(&self.model);
        dir.write(VAULT_FILE, &self.model.rule());
    }

    fn add_switch(&mut self, installer: Installer, dir: &RulesDir) {
        let mark = if installer == Installer::Operator {
            json!("of an earlier version")
        } else {
            Value::Null
        };
        self.t
            .patch(CRD, CRD_NAME, json!({"metadata": {"annotations": {INSTALLED: mark}}}));
        self.model.switches += 1;
        if installer == Installer::AdministratorFirst {
            self.extend_crd();
            sleep(2 * MOMENT);
        }
        self.save_rule(dir);
        let edition = format!("e{}", self.model.edition);
        self.t.eventually("the new rule runs", || {
            let parent = self
                .t
                .plane
                .request("GET", &self.t.path("Vault", &parent_name(0)), None);
            parent.is_ok_and(|parent| parent["status"]["edition"] == edition)
        });
        if installer == Installer::AdministratorLast {
            self.extend_crd();
        }
    }

    fn extend_crd(&self) {
        let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
        let switch = self.model.switch_names().pop().unwrap();
        let value = json!({"type": "boolean", "default": true});
        self.t.json_patch(
            CRD,
            CRD_NAME,
            json!([{"op": "add", "path": format!("{fields}/{switch}"), "value": value}]),
        );
    }

    fn roll_out_and_undo(&mut self, dir: &RulesDir) {
        // They hold no data, so the revision may prune them, and the undo makes new ones.
        self.oracle.watched.retain(|(kind, _), _| kind != "ConfigMap");
        let whole = self.model.rule();
        let (head, _) = whole.split_once("children:").unwrap();
        dir.write(
            VAULT_FILE,
            &format!("{head}rollout: {{steps: [{{selector: {{}}, approval: true}}]}}\n"),
        );
        let rollout = |command| self.t.operule(&["rollout", command, "vault"]).stdout;
        self.t.eventually("the rollout has stopped", || {
            let status = rollout("status");
            status.contains("paused") || status.contains("failed")
        });
        self.assert_invariants();
        self.t.eventually("it is undone", || rollout("undo").contains("undone"));
        sleep(MOMENT);
        dir.write(VAULT_FILE, &whole);
    }

    fn half_save(&mut self, cut: Cut, dir: &RulesDir) {
        let whole = self.model.rule();
        let anywhere = self.rng.usize(whole.find("children:").unwrap()..whole.len() - 1);
        let length = match cut {
            Cut::BeforeGenerator => whole.find("    generate:").unwrap(),
            Cut::AfterAnyLine => whole[..anywhere].rfind('\n').unwrap() + 1,
            Cut::AtAnyByte => anywhere,
        };
        dir.write(VAULT_FILE, &whole[..length]);
        sleep(MOMENT);
        dir.write(VAULT_FILE, &whole);
    }

    /// All that was made for a Vault.
    pub fn children(&self) -> Objects {
        let near = [CLAIM, "ConfigMap"].into_iter().flat_map(|kind| self.t.list(kind));
        let far = [CLAIM, "Secret"].into_iter().flat_map(|kind| self.far.list(kind));
        near.chain(far)
            .filter(|object| name(object).starts_with('v'))
            .map(keyed)
            .collect()
    }

    pub fn fail(&self, violations: &[String]) -> ! {
        let violations: String = violations
            .iter()
            .map(|text| format!("broken invariant: {text}\n"))
            .collect();
        panic!(
            "{}\n{violations}since the last calm: {}",
            self.t.logs(),
            self.history.join(", ")
        );
    }

    /// They hold at every moment.
    pub fn assert_invariants(&self) {
        let violations = self.oracle.violations(&self.model, &self.children());
        if !violations.is_empty() {
            self.fail(&violations);
        }
    }

    /// The first way in which the cluster is not yet what it should be.
    pub fn check(&self) -> Result<(), String> {
        let parents: Objects = self.t.list("Vault").into_iter().map(keyed).collect();
        for parent in parents.values() {
            if let Some(difference) = mismatch(&parent["status"], &self.model.status(parent)) {
                return Err(format!("{difference} in the status of {parent}"));
            }
        }
        let is_of_living_parent = |child: &Value| {
            parents
                .values()
                .any(|parent| child["metadata"]["labels"]["operule.dev/parent"] == uid(parent))
        };
        let mut children = self.children();
        for key in self.model.wanted() {
            let child = children.remove(&key).ok_or_else(|| format!("{key:?} is missing"))?;
            if !is_of_living_parent(&child) || !child["metadata"]["deletionTimestamp"].is_null() {
                return Err(format!("not yet its parent's: {child}"));
            }
        }
        for (key, child) in children {
            // What was restored and is no longer wanted is an orphan, which stays.
            let may_stay =
                self.model.is_kept(&key) || self.model.has_no_successor(&key) || !is_of_living_parent(&child);
            if !may_stay {
                return Err(format!("left behind: {child}"));
            }
        }
        Ok(())
    }

    /// At a calm moment.
    pub fn take_stock(&mut self) {
        self.assert_invariants();
        let children = self.children();
        self.oracle.watch_over(&self.model, children);
        self.history.clear();
    }
}
