//! Generated rules, put through generated histories in a cluster in memory.
//!
//! `model` says what a rule wants without asking the planner, and `oracle` holds every object that goes against that.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer run, or another one.

mod model;
mod oracle;
mod run;
mod world;

use proptest::{collection::vec, prelude::*};

use self::{
    model::{ChildEdit, ParentEdit, RuleModel},
    run::Run,
};
use crate::testing;

#[derive(Debug, Clone)]
enum Step {
    EditParent(ParentEdit),
    /// The child is counted round the rule's list.
    EditChild(usize, ChildEdit),
    RemoveChild(usize),
    /// The schema gains a field that defaults to true, and the child's `when` reads it. The CRD has yet to arrive.
    AddDefaultedField(usize),
    InstallCrd,
    /// This share of the rule file's lines is saved, and then the rest.
    HalfSave(u8),
    /// The API server refuses every create and apply of this child's kind, until it is told to accept them.
    RefuseWrites(usize),
    AcceptWrites,
    /// Someone else makes an object at a name that the child may come to want.
    Stranger {
        child: usize,
        is_predecessor: bool,
    },
    Restart,
    Restore(Order),
    /// The parent is deleted, and a new one of its name is made.
    ReplaceParent,
}

/// Of a restore.
#[derive(Debug, Clone, Copy)]
enum Order {
    OperatorStopped,
    ChildrenFirst,
    ParentFirst,
}

fn step() -> impl Strategy<Value = Step> {
    let child = || 0..12_usize;
    let order = prop_oneof![
        Just(Order::OperatorStopped),
        Just(Order::ChildrenFirst),
        Just(Order::ParentFirst)
    ];
    prop_oneof![
        10 => model::parent_edit().prop_map(Step::EditParent),
        7 => (child(), model::child_edit()).prop_map(|(child, edit)| Step::EditChild(child, edit)),
        1 => child().prop_map(Step::RemoveChild),
        2 => child().prop_map(Step::AddDefaultedField),
        1 => Just(Step::InstallCrd),
        2 => (30..100_u8).prop_map(Step::HalfSave),
        1 => child().prop_map(Step::RefuseWrites),
        2 => Just(Step::AcceptWrites),
        1 => (child(), any::<bool>()).prop_map(|(child, is_predecessor)| Step::Stranger { child, is_predecessor }),
        1 => Just(Step::Restart),
        2 => order.prop_map(Step::Restore),
        1 => Just(Step::ReplaceParent),
    ]
}

fn play(rule: RuleModel, steps: &[Step]) -> Result<(), String> {
    let mut run = Run::start(rule)?;
    for (at, step) in steps.iter().enumerate() {
        run.take(step)
            .map_err(|broken| format!("at step {at}, {step:?}: {broken}\n{}", run.rule_text()))?;
    }
    run.end()
        .map_err(|broken| format!("at the end: {broken}\n{}", run.rule_text()))
}

proptest! {
    #![proptest_config(testing::config(400))]

    #[test]
    fn no_history_of_any_rule_loses_data(rule in model::rule(), steps in vec(step(), 0..16)) {
        play(rule, &steps).map_err(TestCaseError::fail)?;
    }

    #[test]
    fn no_rollout_that_is_undone_loses_data(
        rule in model::rule(),
        steps in vec(step(), 0..4),
        edits in vec((0..12_usize, proptest::option::weighted(0.7, model::child_edit())), 1..4),
    ) {
        let mut run = Run::start(rule).map_err(TestCaseError::fail)?;
        let undone = steps.iter().try_for_each(|step| run.take(step)).and_then(|()| run.roll_out_and_undo(&edits));
        undone.map_err(|broken| TestCaseError::fail(format!("{broken}\n{}", run.rule_text())))?;
    }
}
