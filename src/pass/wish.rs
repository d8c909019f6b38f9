//! Joins what `eval` says of one object to the `sync` that writes it.

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Job, Pass, generators, report::Next};
use crate::{
    eval::{Eval, Item},
    hooks::ownership::{Claimant, Foreign},
    object::{Object, json, marks::Marks},
    plan::{
        desire::Desired,
        outcome::{Outcome, Verdict},
    },
    sync::{self, Converged, Desire, Halt},
    template::Error,
};

/// Whether a child's `adopt` is asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Adoption {
    AsTheRuleSays,
    Never,
}

pub struct Wish<'p, 'e, 'a> {
    pub item: &'p Item<'a>,
    pub adoption: Adoption,
    /// It is shared by the objects that are written side by side, and never held while one of them waits.
    pub eval: &'p Mutex<&'e mut Eval<'a>>,
    pub generators: &'p mut generators::Queue<'a>,
    pub next: &'p mut Next,
    pub now: Timestamp,
}

/// Whether an unmarked object may well be at a child's name.
pub fn may_exist(pass: &Pass<'_>) -> bool {
    let has_past = !pass.family.own.is_empty() || !json::is_empty(&pass.parent()["status"]);
    pass.writer.memory.is_resumed() && has_past
}

pub async fn converge<'a>(
    pass: &mut Pass<'a>,
    item: &Item<'a>,
    adoption: Adoption,
    generators: &mut generators::Queue<'a>,
) -> Converged {
    let parent = pass.parent().clone();
    let may_exist = may_exist(pass);
    let owner = own_owner(&pass.eval, item);
    let claimant = claimant(pass.job, &parent, owner.as_ref(), item);
    let now = pass.writer.now;
    let mut wish = Wish {
        item,
        adoption,
        eval: &Mutex::new(&mut pass.eval),
        generators,
        next: &mut pass.ending.next,
        now,
    };
    sync::converge(&mut pass.writer, &item.target, &claimant, may_exist, &mut wish).await
}

/// Why `live`, at the item's name, is not ours to change, if it is not.
pub async fn foreign_because<'a>(
    pass: &mut Pass<'a>,
    item: &Item<'a>,
    adoption: Adoption,
    live: &Object,
) -> Result<Option<Foreign>, Halt> {
    let owner = own_owner(&pass.eval, item);
    let claimant = claimant(pass.job, &pass.writer.parent, owner.as_ref(), item);
    let generators = &mut generators::Queue::new(None);
    let now = pass.writer.now;
    let mut wish = Wish {
        item,
        adoption,
        eval: &Mutex::new(&mut pass.eval),
        generators,
        next: &mut pass.ending.next,
        now,
    };
    sync::foreign_because(&pass.writer, &claimant, live, &mut wish).await
}

/// The object of the child's `owner`, unless that is someone else's: their dependents are not ours.
pub fn own_owner(eval: &Eval<'_>, item: &Item<'_>) -> Option<Object> {
    eval.owner_of(item.child).and_then(Outcome::own_live).cloned()
}

pub fn claimant<'c>(job: Job<'c>, parent: &'c Object, owner: Option<&'c Object>, item: &Item<'_>) -> Claimant<'c> {
    Claimant {
        rule: &job.rule.name,
        removed_rules: &job.options.removed_rules,
        parent,
        owner_uid: owner.map(Object::uid),
        keep: item.target.policy.keep,
        remembers_it: false,
    }
}

impl Wish<'_, '_, '_> {
    async fn try_render(&mut self, live: Option<&Object>) -> Result<Desired, Error> {
        let (mut values, orders) = self.item.generated(live, self.now)?;
        values.add(self.generators.run(orders, self.now, self.next).await?);
        if let Some(time) = values.renew_at {
            self.next.wake_by(time);
        }
        self.item.render(live, &values, &mut self.eval.lock().faults)
    }

    fn verdict(&self, error: Error) -> Verdict {
        self.eval.lock().faults.verdict(error)
    }
}

#[async_trait]
impl Desire for Wish<'_, '_, '_> {
    fn marks(&mut self) -> Result<Marks, Verdict> {
        let marks = self.item.marks(&self.eval.lock());
        marks.map_err(|error| self.verdict(error))
    }

    fn may_create(&mut self) -> Result<bool, Verdict> {
        self.item.may_create().map_err(|error| self.verdict(error))
    }

    fn adopts(&mut self, live: &Object) -> Result<bool, Verdict> {
        if self.adoption == Adoption::Never {
            return Ok(false);
        }
        self.eval.lock().faults.notice(live);
        self.item.adopts(live).map_err(|error| self.verdict(error))
    }

    fn is_of_earlier_run(&self, live: &Object) -> bool {
        self.item.is_of_earlier_run(live)
    }

    async fn render(&mut self, live: Option<&Object>) -> Result<Desired, Verdict> {
        if let Some(live) = live {
            self.eval.lock().faults.notice(live);
        }
        self.try_render(live).await.map_err(|error| self.verdict(error))
    }
}
