//! Moves the parent to an edited rule, and back.

use std::sync::Arc;

use super::{MAX_PASSES, Run, compile, parent_key};
use crate::{
    engine::histories::model::ChildEdit,
    object::Object,
    pass::{self, Job, Options, Staging},
    plan::rollout::Grant,
    rule::Rule,
    sync::Memory,
};

impl Run {
    /// An edit that is `None` removes the child.
    pub fn roll_out_and_undo(&mut self, edits: &[(usize, Option<ChildEdit>)]) -> Result<(), String> {
        let wanted = self.rule.wanted(&self.spec);
        let is_data = |object: &Object| {
            let holds_data = object["kind"] == "PersistentVolumeClaim" || object["data"]["password"].is_string();
            holds_data && !object.is_terminating() && wanted.contains_key(&object.key())
        };
        let data: Vec<Object> = self.world.objects().into_iter().filter(is_data).collect();
        let mut edited = self.rule.clone();
        for (child, edit) in edits {
            match edit {
                Some(edit) => edited.edit(*child, edit),
                None => edited.remove(*child),
            }
        }
        let target = compile(&edited.text()).ok_or("the target does not load")?.rule;

        for is_undone in [false, true] {
            self.memory = Memory::resumed();
            self.memory.grant = (!is_undone).then_some(Grant { was_ready: true });
            self.settle_staged(&target, is_undone)?;
            for before in &data {
                let now = self
                    .world
                    .store
                    .get(&before.key())
                    .filter(|now| now.uid() == before.uid());
                let password = &before["data"]["password"];
                let is_whole =
                    |now: Object| !now.is_terminating() && (password.is_null() || now["data"]["password"] == *password);
                if !now.is_some_and(is_whole) {
                    return Err(format!(
                        "{} is lost (undone: {is_undone}) under\n{}",
                        before.key(),
                        edited.text()
                    ));
                }
            }
        }
        Ok(())
    }

    fn settle_staged(&mut self, target: &Arc<Rule>, is_undone: bool) -> Result<(), String> {
        let staging = Staging {
            number: 1,
            stable: Some(self.revision.rule.clone()),
            target: target.clone(),
            superseded: Default::default(),
            is_undone,
            may_have_leftovers: false,
        };
        let options = Options {
            staging: Some(Arc::new(staging)),
            ..self.options.clone()
        };
        let job = Job {
            rule: target,
            options: &options,
            cluster: &self.world,
        };
        for _ in 0..MAX_PASSES {
            let key = parent_key();
            let reconciled = self
                .runtime
                .block_on(pass::reconcile(job, &key, self.parent(), &mut self.memory));
            let wants_another = reconciled.report.as_ref().is_some_and(|report| report.next.again);
            if !self.world.collect_garbage() && reconciled.writes().next().is_none() && !wants_another {
                return Ok(());
            }
        }
        Err("the operator comes to rest in a rollout, but it goes on".to_owned())
    }
}
