//! Finds out where a release stands that has no record: it may be new, be Helm's, or have lost its record.

use super::Turn;
use crate::{
    eval::{Item, Release, generate::Values},
    helm::{Manifest, RELEASE_NAME},
    hooks::ownership,
    object::Object,
    pass::{
        instances,
        wish::{self, Adoption},
    },
    plan::{
        outcome::Verdict,
        policy::Foreign,
        release::{self, Found, Progress},
    },
    sync::{Halt, Step},
};

impl<'a> Turn<'_, 'a> {
    /// Fails while a name is someone else's, since no hook may run for a release that is not ours.
    pub(super) async fn survey(&mut self, release: &Release, manifest: &Manifest) -> Result<Progress, Verdict> {
        if !manifest.has_hooks() {
            return Ok(Progress::first(manifest, Found::Same, false));
        }
        let mut is_any_there = false;
        let mut has_objects = false;
        let mut has_all = true;
        let mut is_same = true;
        let mut is_helms = false;
        for (named, rendered) in self.items(release, manifest)?.into_iter().zip(&manifest.objects) {
            let item = named.map_err(|instance| instance.verdict)?;
            if rendered.hook.is_some() {
                continue;
            }
            let Some(live) = self.look_at(&item).await? else {
                has_all = false;
                continue;
            };
            // What is kept by itself may be all that an earlier release has left.
            has_objects |= item.target.policy.keep == self.child.policy.keep;
            is_any_there = true;
            is_helms |= live.annotation(RELEASE_NAME).is_some();
            let render = item.render(None, &Values::default(), &mut self.pass.eval.faults);
            is_same &= render.is_ok_and(|render| release::is_as_rendered(&render.body, &live));
        }
        let found = if is_any_there && has_all && is_same {
            Found::Same
        } else if has_objects || (is_any_there && has_all) {
            Found::Different
        } else {
            Found::Nothing
        };
        Ok(Progress::first(manifest, found, is_helms))
    }

    /// The object at the item's name, if it is ours or may be taken over.
    async fn look_at(&mut self, item: &Item<'a>) -> Result<Option<Object>, Verdict> {
        let step = match self.judge(item).await {
            Ok(None) => return Ok(None),
            Ok(Some((live, None))) => return Ok(Some(live)),
            Ok(Some(_)) if item.target.policy.foreign == Foreign::Use => return Ok(None),
            Ok(Some((live, Some(reason)))) => Ok(Step::Taken(live, reason)),
            Err(halt) => Err(halt),
        };
        Err(instances::instance(self.pass, item, step, None).verdict)
    }

    async fn judge(&mut self, item: &Item<'a>) -> Result<Option<(Object, Option<ownership::Foreign>)>, Halt> {
        let Some(live) = self.pass.job.cluster.read(item.target.kind, &item.target.key).await? else {
            return Ok(None);
        };
        let reason = wish::foreign_because(self.pass, item, Adoption::AsTheRuleSays, &live).await?;
        Ok(Some((live, reason)))
    }
}
