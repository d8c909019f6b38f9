//! Rollouts of a rule with `parent.selector`.

use crate::*;

#[test]
fn a_new_selector_rolls_out_like_any_change_and_other_objects_do_not_count() {
    let fleet = Fleet::new(PLANE.test(), &["a", "b", "c", "d", "e"], "{maxUnavailable: 1}", "");
    let t = &fleet.t;
    for (name, old, new) in [("a", "yes", "no"), ("b", "no", "yes"), ("c", "no", "yes")] {
        t.patch(
            "Widget",
            name,
            json!({"metadata": {"labels": {"old": old, "new": new}}}),
        );
    }
    let save = |edition: &str, label: &str| {
        let selector = format!("kind: Widget, selector: {{{label}: 'yes'}}}}");
        let rule = fleet_rule(edition, &fleet.policy, "").replace("kind: Widget}", &selector);
        fleet.dir.write(RULE_FILE, &rule);
    };
    let bystander = t.get("Widget", "d");
    save("one", "old");
    let mut operator = t.run(&fleet.flags());
    fleet.rests_at("one");
    fleet.wait_status("{state: complete, parents: {total: 1}}");

    save("two", "new");
    fleet.rests_at("one two");
    operator.restart();
    fleet.rests_at("one two");
    fleet.wait_status("{state: progressing, parents: {total: 3, unavailable: 1}}");
    fleet.make_ready("b");
    fleet.wait_editions("one two two");
    fleet.make_ready("c");
    fleet.wait_status("{state: complete, parents: {total: 2}}");
    fleet.rests_at("one two two");
    assert_eq!(t.get("Widget", "d"), bystander);
}
