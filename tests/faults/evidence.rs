//! Deleting stops when its grounds change, and a kind that is down holds up nothing else.

use http::Method;

use crate::{
    proxy::{Fault, Proxy},
    support::*,
    *,
};

const MANY: usize = 200;

#[test]
fn deleting_stops_once_the_parent_an_input_or_the_rule_is_corrected() {
    let body = r#"
inputs: {more: {apiVersion: v1, kind: Secret, name: more}}
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    each: range(200 if inputs.more or false else spec.count)
    name: "c-{{ item }}"
    inline: "{}""#;
    let corrections: [fn(&Test, &RulesDir); 3] = [
        |t, _| {
            drop(t.patch(
                "Widget",
                "w",
                "{metadata: {annotations: {operule.dev/paused: 'true'}}, spec: {count: 200}}",
            ))
        },
        |t, _| drop(t.create(object("Secret", "more", "{}"))),
        |_, dir| dir.edit(RULE_FILE, "or false", "or true"),
    ];
    for correct in corrections {
        let (t, dir) = (PLANE.test(), directory(body));
        let proxy = Proxy::start(&t);
        let _operator = proxy.spawn(&["--dir", dir.path(), "--prune-delay", "0s"]).running();
        t.create(widget("w", json!({"count": MANY})));
        t.wait("ConfigMap", &format!("c-{}", MANY - 1));
        // Slow enough that the correction comes early, however busy the machine is.
        proxy.set(|call| {
            if call.method == Method::DELETE {
                tokio::task::block_in_place(|| std::thread::sleep(std::time::Duration::from_millis(100)));
            }
            Fault::None
        });
        let deletes = || proxy.calls(|call| call.method == Method::DELETE).len();
        t.patch("Widget", "w", "spec: {count: 0}");
        t.eventually("deleting has begun", || deletes() > 0);
        correct(&t, &dir);
        t.settle();
        assert!(deletes() < MANY / 2, "{} were deleted", deletes());
    }
}

#[test]
fn a_kind_that_is_down_holds_up_only_the_children_that_are_wanted_of_it() {
    let body = r#"
children:
  scaler:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    when: spec.scaled
    inline: "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}"
  beside: {apiVersion: v1, kind: Secret, when: children.scaler, inline: "{}"}
  plain: {apiVersion: v1, kind: ConfigMap, inline: "{}"}"#;
    let (t, dir) = (PLANE.test(), directory(body));
    let proxy = Proxy::start(&t);
    let mut operator = proxy.spawn(&["--dir", dir.path(), "--prune-delay", "0s"]).running();
    let scaled = t.create(widget("scaled", "scaled: true"));
    let beside = t.wait("Secret", "scaled");

    proxy.set(|call| {
        if call.path.contains("/autoscaling/") {
            Fault::Refuse(500)
        } else {
            Fault::None
        }
    });
    operator.restart();
    t.create(widget("plain", "{}"));
    t.wait("ConfigMap", "plain");
    t.wait_event(&scaled, "HorizontalPodAutoscaler");
    assert!(t.events(&t.get("Widget", "plain")).is_empty());
    assert_eq!(t.get("Secret", "scaled"), beside);

    proxy.heal();
    t.patch("Widget", "plain", "spec: {scaled: true}");
    t.wait("Secret", "plain");
}

#[test]
fn a_child_that_went_with_its_parent_is_not_made_again_while_that_news_is_late() {
    let t = PLANE.test();
    let dir = directory("children: {a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}");
    let proxy = Proxy::start(&t);
    proxy.set(|call| {
        let is_of_parents = call.is_watch() && call.path.ends_with("/widgets");
        if is_of_parents { Fault::Stall } else { Fault::None }
    });
    t.create(widget("w", "{}"));
    let _operator = proxy.spawn(&["--dir", dir.path()]).running();
    t.wait("ConfigMap", "w");
    t.settle();
    t.delete("Widget", "w");
    t.wait_gone("ConfigMap", "w");
    t.settle();
    assert_eq!(proxy.calls(|call| call.created()).len(), 1);
}
