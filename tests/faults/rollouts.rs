//! A rollout keeps to its budget through crashes, a new leader and refused writes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use tokio_util::sync::CancellationToken;

use crate::{
    proxy::{Fault, Proxy},
    support::{fleet::Fleet, *},
    *,
};

const POLICY: &str = "{steps: [{selector: {ring: canary}}], maxUnavailable: 1}";
const NAMES: [&str; 3] = ["a", "b", "c"];

/// Makes each moved parent ready in turn. Between those, `tick` is called.
fn drive_to_end(fleet: &Fleet, mut tick: impl FnMut()) {
    let mut looks = 0;
    fleet.t.eventually("the rollout is complete", || {
        tick();
        let configs = fleet.t.select("ConfigMap", "operule.dev/parent");
        let is_unready =
            |config: &&Value| config["data"]["edition"] == "two" && config["metadata"]["labels"]["ok"].is_null();
        let unready: Vec<&str> = configs.iter().filter(is_unready).map(name).collect();
        assert!(unready.len() <= 1, "{unready:?} are moved at once:\n{}", fleet.t.logs());
        // A restarted operator gets some time in which to move another.
        looks = if unready.is_empty() { 0 } else { looks + 1 };
        if looks > 5 {
            fleet.make_ready(unready[0]);
        }
        let record: Value = serde_json::from_str(fleet.records()["data"]["r"].as_str().unwrap()).unwrap();
        record["state"] == "complete" && record["number"] == 1
    });
    assert_eq!(fleet.editions(), "two two two");
    fleet.wait_all_ready();
}

/// False if the rollout had fewer writes.
fn killed_at(write: usize, is_carried_out: bool) -> bool {
    let fleet = Fleet::new(PLANE.test(), &NAMES, POLICY, "");
    let proxy = Proxy::start(&fleet.t);
    let mut operator = proxy.spawn(&fleet.flags()).running();
    fleet.wait_all_ready();
    let reached = CancellationToken::new();
    let hold = Fault::Hold {
        is_carried_out,
        reached: reached.clone(),
    };
    let mut numbers = 0..;
    proxy.set(move |call| {
        let is_due = call.is_write() && !call.path.contains("/events") && numbers.next() == Some(write);
        if is_due { hold.clone() } else { Fault::None }
    });
    fleet.save("two", "");
    let mut was_killed = false;
    drive_to_end(&fleet, || {
        if reached.is_cancelled() && !was_killed {
            was_killed = true;
            operator.restart();
        }
    });
    was_killed
}

#[test]
fn a_crash_before_or_after_any_write_keeps_to_the_budget_and_ends_the_same() {
    let has_crashed_late = AtomicBool::new(false);
    thread::scope(|scope| {
        for is_carried_out in [false, true] {
            let has_crashed_late = &has_crashed_late;
            scope.spawn(move || {
                let crashes = (0..).take_while(|write| killed_at(*write, is_carried_out)).count();
                has_crashed_late.fetch_or(crashes >= 15, Ordering::SeqCst);
            });
        }
    });
    assert!(has_crashed_late.into_inner());
}

#[test]
fn a_new_leader_goes_on_within_the_budget() {
    let fleet = Fleet::new(PLANE.test(), &NAMES, POLICY, "");
    let flags = [
        &fleet.flags()[..],
        &["--leader-elect", "--namespace", &fleet.t.namespace],
    ]
    .concat();
    let mut first = fleet.t.spawn(&flags).running();
    let second = fleet.t.spawn(&flags);
    fleet.wait_all_ready();
    fleet.save("two", "");
    fleet.wait_editions("two one one");
    first.terminate();
    second.wait_log("rule running");
    fleet.rests_at("two one one");
    drive_to_end(&fleet, || {});
}

#[test]
fn no_parent_is_moved_while_the_record_cannot_be_written() {
    let fleet = Fleet::new(PLANE.test(), &NAMES, POLICY, "");
    let proxy = Proxy::start(&fleet.t);
    let operator = proxy.spawn(&fleet.flags()).running();
    fleet.wait_all_ready();
    proxy.set(|call| {
        let is_refused = call.is_write() && call.path.contains("/configmaps/operule-rollouts");
        if is_refused { Fault::Refuse(500) } else { Fault::None }
    });
    fleet.save("two", "");
    operator.wait_log("cannot keep the records");
    fleet.t.patch("Widget", "a", "spec: {size: 2}");
    fleet.t.wait_match("ConfigMap", "a", "data: {size: '2'}");
    fleet.rests_at("one one one");
    proxy.heal();
    drive_to_end(&fleet, || {});
}

#[test]
fn without_the_rights_to_store_only_a_rule_with_a_policy_waits() {
    for denied in ["operule-rollouts", "/secrets"] {
        let mut fleet = Fleet::new(PLANE.test(), &NAMES, "", "");
        let proxy = Proxy::start(&fleet.t);
        proxy.set(move |call| {
            if call.path.contains(denied) {
                Fault::Refuse(403)
            } else {
                Fault::None
            }
        });
        let operator = proxy.spawn(&fleet.flags()).running();
        fleet.save("good", "");
        fleet.rests_at("good good good");
        fleet.policy = POLICY.to_owned();
        fleet.save("two", "");
        operator.wait_log("it has `rollout`, and cannot be stored");
        fleet.rests_at("good good good");
        proxy.heal();
        fleet.rests_at("two good good");
    }
}
