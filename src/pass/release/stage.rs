//! Writes what is due in one stage of a release.

use std::collections::HashSet;

use serde_json::json;

use super::{Turn, left_by_a_hook};
use crate::{
    eval::{Expansion, Gate, Item},
    helm::Manifest,
    object::{Key, Object},
    pass::once,
    plan::{
        State,
        outcome::{Instance, Verdict},
        policy::Update,
        release::{Progress, Stage},
        runs::{Runs, token},
    },
};

pub struct Written {
    /// All its hooks have succeeded.
    pub is_complete: bool,
    /// How many of the last instances are what earlier hooks have left.
    pub leftovers: usize,
}

impl<'a> Turn<'_, 'a> {
    /// `items` has one for each object of the manifest.
    pub(super) async fn write_stage(
        &mut self,
        mut items: Expansion<'a>,
        manifest: &Manifest,
        progress: &mut Progress,
    ) -> Written {
        let schedule = progress.schedule(manifest);
        for (at, named) in items.iter_mut().enumerate() {
            if let Ok(item) = named {
                self.prepare_hook(item, manifest, at, progress);
            }
        }
        let idle: HashSet<Key> = schedule.idle.iter().filter_map(|at| key_of(&items[*at])).collect();
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        let due = schedule.objects.iter().chain(&schedule.hooks);
        let due = due.filter_map(|at| items[*at].take()).collect();
        let mut objects = self.pass.eval.refuse_repeats(self.child, due, &self.batch.instances);
        let hooks = objects.split_off(schedule.objects.len());

        let start = self.batch.instances.len();
        let awaited = if progress.stage == Stage::Before {
            let awaited = self.run_hooks(hooks, None, &mut progress.runs).await;
            self.hold(objects, awaited.as_deref().unwrap_or("its hooks"));
            awaited
        } else {
            for named in objects {
                self.batch.write(self.pass, named).await;
            }
            let mut written = self.batch.instances[start..].iter();
            let unwritten = written.find(|instance| !instance.is_written && !instance.state().is_done());
            let awaited = unwritten.map(|_| "the release's other objects".to_owned());
            self.run_hooks(hooks, awaited, &mut progress.runs).await
        };
        Written {
            is_complete: awaited.is_none(),
            leftovers: self.keep_leftovers(idle),
        }
    }

    fn prepare_hook(&self, item: &mut Item<'a>, manifest: &Manifest, at: usize, progress: &Progress) {
        let Some(hook) = &manifest.objects[at].hook else { return };
        item.takes_helms_hooks = progress.took_over;
        if hook.runs {
            let run = json!([
                self.pass.parent().key(),
                item.target.key,
                progress.render,
                progress.number,
                progress.stage
            ]);
            item.once = Some(token(&run));
        }
        if hook.runs || !hook.is_for(progress.event) {
            item.target.policy.to_mut().update = Update::Never;
        }
    }

    /// Returns what the rest waits for, unless all have succeeded.
    async fn run_hooks(
        &mut self,
        hooks: Expansion<'a>,
        mut awaited: Option<String>,
        runs: &mut Runs,
    ) -> Option<String> {
        let is_preview = self.pass.job.options.gate != Gate::Ready;
        for named in hooks {
            if let Some(awaited) = &awaited {
                self.hold(vec![named], awaited);
                continue;
            }
            let name = key_of(&named).map_or("a hook".to_owned(), |key| format!("the hook {key}"));
            once::write(&mut self.batch, self.pass, named, runs).await;
            let has_succeeded = |hook: &Instance| hook.state().is_done() || (is_preview && hook.is_written);
            if !self.batch.instances.last().is_some_and(has_succeeded) {
                awaited = Some(name);
            }
        }
        awaited
    }

    /// Claims their names, so that nothing at them is pruned.
    fn hold(&mut self, items: Expansion<'a>, awaited: &str) {
        let verdict = Verdict::new(State::Waiting, format!("waiting for {awaited}"));
        for named in items {
            self.batch.instances.push(match named {
                Ok(item) => match self.own_object(&item.target.key) {
                    Some(live) => Instance::existing(live, verdict.clone()),
                    None => Instance::new(Some(item.target.key), verdict.clone()),
                },
                Err(instance) => instance,
            });
        }
    }

    /// Returns how many there are.
    fn keep_leftovers(&mut self, mut idle: HashSet<Key>) -> usize {
        for key in self.batch.instances.iter().filter_map(|instance| instance.key.as_ref()) {
            idle.remove(key);
        }
        let mut left: Vec<Object> = idle.iter().filter_map(|key| self.own_object(key)).collect();
        left.retain(|live| !live.is_terminating());
        left.sort_by_cached_key(Object::key);
        self.batch.instances.extend(left.iter().map(left_by_a_hook));
        left.len()
    }

    /// As this pass has left it.
    fn own_object(&self, key: &Key) -> Option<Object> {
        let live = self.pass.job.cluster.labelled(self.child.kind_of(key)?, key)?;
        let is_ours = live.seal()?.parent_uid == self.pass.parent().uid();
        is_ours.then_some(live)
    }
}

fn key_of(named: &Result<Item<'_>, Instance>) -> Option<Key> {
    Some(named.as_ref().ok()?.target.key.clone())
}
