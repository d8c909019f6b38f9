//! Takes the steps of a history, and lets the operator come to rest after each.

mod rollout;

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value as Json, json};
use tokio::runtime::{Builder, Runtime};

use super::{
    Order, Step,
    model::{HOME, ParentModel, RuleModel},
    oracle::{Intent, Oracle},
    world::World,
};
use crate::{
    cluster::Change,
    engine::revision::{Revision, takes_away, testing::load},
    object::{
        Key, Kind, Object, json,
        marks::{Keep, Seal},
    },
    pass::{self, Job, Options},
    plan::desire::identity,
    sync::Memory,
};

const MAX_PASSES: usize = 40;
/// Longer than a clean-up's timeout, and than any pause between repairs.
const BETWEEN_STEPS: SignedDuration = SignedDuration::from_secs(90);
const RESTORE_WAIT: Duration = Duration::from_secs(60);

pub struct Run {
    rule: RuleModel,
    spec: ParentModel,
    world: World,
    oracle: Oracle,
    revision: Revision,
    options: Options,
    memory: Memory,
    runtime: Runtime,
    /// Whether the last pass found every child done.
    is_ready: bool,
}

fn compile(text: &str) -> Option<Revision> {
    load(&[("rules/r.yaml", text)]).pop()
}

fn parent_kind() -> Kind {
    Kind::new("test.example/v1", "Widget")
}

fn parent_key() -> Key {
    parent_kind().key(HOME, "w")
}

impl Run {
    pub fn start(rule: RuleModel) -> Result<Self, String> {
        let mut run = Self {
            revision: compile(&rule.text()).ok_or_else(|| format!("this does not load:\n{}", rule.text()))?,
            rule,
            spec: ParentModel::default(),
            world: World::new(),
            oracle: Oracle::default(),
            options: Options {
                restore_wait: RESTORE_WAIT,
                ..Options::default()
            },
            memory: Memory::default(),
            runtime: Builder::new_current_thread().enable_time().build().unwrap(),
            is_ready: false,
        };
        run.create_parent();
        run.settle()?;
        Ok(run)
    }

    pub fn rule_text(&self) -> String {
        format!("{:?}\n{}", self.spec, self.rule.text())
    }

    pub fn take(&mut self, step: &Step) -> Result<(), String> {
        self.let_time_pass();
        match step {
            Step::EditParent(edit) => {
                self.spec.edit(edit);
                self.patch_parent(self.spec.body());
            }
            Step::EditChild(child, edit) => {
                self.rule.edit(*child, edit);
                self.reload()?;
            }
            Step::RemoveChild(child) => {
                self.rule.remove(*child);
                self.reload()?;
            }
            Step::AddDefaultedField(child) => {
                self.rule.child(*child).defaulted_field = Some(self.rule.defaulted_fields);
                self.rule.defaulted_fields += 1;
                self.reload()?;
            }
            Step::InstallCrd => {
                let defaults: Json = (0..self.rule.defaulted_fields)
                    .map(|at| (format!("d{at}"), true))
                    .collect();
                self.patch_parent(json!({"spec": defaults}));
            }
            Step::HalfSave(percent) => self.half_save(usize::from(*percent))?,
            Step::RefuseWrites(child) => _ = self.world.refused_kinds.insert(self.rule.child(*child).kind),
            Step::AcceptWrites => self.world.refused_kinds.clear(),
            Step::Stranger { child, is_predecessor } => self.add_stranger(*child, *is_predecessor),
            Step::Restart => self.memory = Memory::resumed(),
            Step::Restore(order) => self.restore(*order)?,
            Step::ReplaceParent => {
                self.delete_parent()?;
                self.create_parent();
            }
        }
        self.settle()
    }

    /// Mends all that the history broke, and then deletes the parent.
    pub fn end(&mut self) -> Result<(), String> {
        self.spec = ParentModel {
            flags: self.spec.flags,
            ..ParentModel::default()
        };
        self.patch_parent(self.spec.body());
        self.take(&Step::AcceptWrites)?;
        if self.is_ready {
            let intent = Intent {
                rule: &self.rule,
                spec: &self.spec,
                parent: self.parent(),
            };
            self.oracle.check_converged(&intent, &self.world.objects())?;
        }
        self.delete_parent()
    }

    fn let_time_pass(&self) {
        let mut state = self.world.store.state();
        state.now = state.now.checked_add(BETWEEN_STEPS).unwrap();
    }

    fn parent(&self) -> Option<Object> {
        self.world.store.get(&parent_key())
    }

    fn create_parent(&self) {
        let mut body = identity(&parent_kind(), &parent_key());
        json::merge_patch(&mut body, &self.spec.body());
        self.world.store.insert(body);
    }

    fn patch_parent(&self, patch: Json) {
        self.world.send(&self.parent().unwrap(), Change::Merge(patch));
    }

    fn delete_parent(&mut self) -> Result<(), String> {
        self.world.delete(&self.parent().unwrap());
        // Each clean-up that cannot be made has to time out.
        for _ in 0..=self.rule.children.len() {
            self.settle()?;
            if self.parent().is_none() {
                return Ok(());
            }
            self.let_time_pass();
        }
        Err("a deleted parent goes, but this one stays".to_owned())
    }

    fn reload(&mut self) -> Result<(), String> {
        // The ledger does this.
        let is_namespaced = |_: &Kind| Some(true);
        self.options
            .former_finalizers
            .extend(self.revision.rule.needed_finalizer(is_namespaced));
        self.revision = compile(&self.rule.text()).ok_or("the rule does not load")?;
        Ok(())
    }

    /// The engine runs at once a file that loads and takes nothing away. The model knows that it is not meant.
    fn half_save(&mut self, percent: usize) -> Result<(), String> {
        let text = self.rule.text();
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let Some(half) = compile(&lines[..lines.len() * percent / 100].concat()) else {
            return Ok(());
        };
        if takes_away(&self.revision, &half).is_none() {
            let whole = std::mem::replace(&mut self.revision, half);
            self.settle()?;
            self.revision = whole;
        }
        Ok(())
    }

    fn add_stranger(&mut self, child: usize, is_predecessor: bool) {
        let child = self.rule.child(child).clone();
        let other_version = ParentModel {
            version: "v2",
            ..ParentModel::default()
        };
        let key = child.keys(&other_version).remove(0);
        if self.world.store.get(&key).is_some() {
            return;
        }
        let mut body = identity(&Kind::new("v1", child.kind), &key);
        body["metadata"]["labels"] = json!({"by": if is_predecessor { "predecessor" } else { "stranger" }});
        let made = self.world.store.insert(body);
        if !is_predecessor {
            self.oracle.add_stranger(made);
        }
    }

    /// The parent and all that is sealed are lost, and made again without UIDs, owners and status.
    fn restore(&mut self, order: Order) -> Result<(), String> {
        let parent = self.parent().unwrap();
        let children: Vec<Object> = self
            .world
            .objects()
            .into_iter()
            .filter(|object| Seal::of(object).is_some())
            .collect();
        // What outlives any parent has to be reclaimed by a person.
        let outlives = |object: &Object| Seal::of(object).is_some_and(|seal| seal.keep == Some(Keep::Always));
        let must_recover = self.is_ready && self.world.refused_kinds.is_empty() && !children.iter().any(outlives);
        for object in children.iter().chain([&parent]) {
            self.world.lose(object);
        }
        self.memory = Memory::resumed();
        let (first, second) = match order {
            Order::ParentFirst => (vec![parent], children),
            Order::ChildrenFirst | Order::OperatorStopped => (children, vec![parent]),
        };
        self.bring_back(&first);
        if !matches!(order, Order::OperatorStopped) {
            self.settle()?;
        }
        self.bring_back(&second);
        self.settle()?;
        if must_recover && !self.is_ready {
            return Err("a restored parent takes its objects back, but this one is not ready".to_owned());
        }
        Ok(())
    }

    fn bring_back(&mut self, saved: &[Object]) {
        for object in saved {
            if self.world.store.get(&object.key()).is_some() {
                self.oracle.forget_keep(&object.key());
                continue;
            }
            let mut body = object.to_json();
            json::remove(&mut body, &["status"]);
            for field in [
                "uid",
                "resourceVersion",
                "generation",
                "creationTimestamp",
                "ownerReferences",
                "managedFields",
            ] {
                json::remove(&mut body, &["metadata", field]);
            }
            self.world.store.insert(body);
        }
    }

    fn settle(&mut self) -> Result<(), String> {
        for _ in 0..MAX_PASSES {
            let intent = Intent {
                rule: &self.rule,
                spec: &self.spec,
                parent: self.parent(),
            };
            self.oracle.follow(&intent, &self.world.objects());
            let job = Job {
                rule: &self.revision.rule,
                options: &self.options,
                cluster: &self.world,
            };
            let key = parent_key();
            let reconciled = self
                .runtime
                .block_on(pass::reconcile(job, &key, self.parent(), &mut self.memory));
            let has_collected = self.world.collect_garbage();
            for loss in self.world.take_losses() {
                self.oracle.check_loss(&intent, &loss)?;
            }
            self.oracle.check_objects(&self.world.objects())?;

            let report = reconciled.report.as_ref();
            self.is_ready = report.is_some_and(|report| report.summary() == "ready");
            let wants_another = report.is_some_and(|report| report.next.again);
            if reconciled.writes().next().is_none() && !has_collected && !wants_another {
                return Ok(());
            }
        }
        Err("the operator comes to rest, but it goes on writing".to_owned())
    }
}
