//! Watches that lag or break, and requests that are refused or never answered.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use crate::{
    proxy::{Call, Fault, Proxy},
    support::*,
    *,
};

/// A password, and a second child that shows which one the operator believes in.
const PASSWORD: &str = r#"
children:
  key: {apiVersion: v1, kind: Secret, generate: [{hook: password, key: password}]}
  copy:
    apiVersion: v1
    kind: ConfigMap
    after: [key]
    inline: "data: {digest: {{ children.key.data.password | sha256 }} }"
  parts: {apiVersion: v1, kind: ConfigMap, each: spec.parts, name: "{{ meta.name }}-{{ item }}", inline: "{}"}
status: {parts: "{{ children.parts | length }}", problem: "{{ problem | optional }}"}"#;

fn start(body: &str, flags: &[&str]) -> (Test, RulesDir, Proxy, Operator) {
    let (t, dir) = (PLANE.test(), directory(body));
    let proxy = Proxy::start(&t);
    let operator = proxy.spawn(&[&["--dir", dir.path()], flags].concat()).running();
    (t, dir, proxy, operator)
}

/// The writes to children that the API server carried out.
fn changes_to_children(proxy: &Proxy) -> Vec<Call> {
    let is_other = |call: &Call| call.path.contains("/widgets/") || call.is_bookkeeping();
    proxy.calls(|call| call.is_write() && !is_other(call) && (200..300).contains(&call.code))
}

#[test]
fn late_watch_events_cause_no_second_create_and_no_second_password() {
    let (t, _dir, proxy, _operator) = start(PASSWORD, &[]);
    proxy.delay_watches(Duration::from_secs(2));
    let names: Vec<String> = (0..20).map(|n| format!("w{n}")).collect();
    for name in &names {
        t.create(widget(name, "parts: [a, b, c, d, e, f]"));
        // Its event starts a second pass while the events of the children are still on their way.
        t.patch("Widget", name, "metadata: {labels: {touched: once}}");
    }
    for name in &names {
        t.wait_match("Widget", name, "status: {parts: 6}");
    }
    t.create(widget("last", "parts: []"));
    t.wait_match("Widget", "last", "status: {parts: 0}");
    t.settle();
    let is_counted = |call: &Call| {
        call.is_write() && !call.is_bookkeeping() && !call.path.contains("/widgets/") && !call.path.ends_with("/last")
    };
    let writes = proxy.calls(is_counted);
    assert!(writes.len() == 160 && writes.iter().all(Call::created), "{writes:#?}");
}

const FOLLOWER: &str = r#"
inputs:
  named: {apiVersion: v1, kind: Secret, name: "{{ meta.name }}-input"}
  listed: {apiVersion: v1, kind: ServiceAccount, selector: {for: "{{ meta.name }}"}}
children:
  a: {apiVersion: v1, kind: ConfigMap, inline: "data: {v: {{ spec.v }} }"}
status: {named: "{{ inputs.named.metadata.labels.v | default('none') }}", listed: "{{ inputs.listed | length }}"}"#;

/// Each parent has one thing happen to it while `open_gap` keeps the operator from hearing of it.
fn all_is_picked_up_after_a_gap(flags: &[&str], open_gap: impl Fn(&Proxy), close_gap: impl Fn(&Proxy)) {
    let (t, _dir, proxy, _operator) = start(FOLLOWER, flags);
    let parents = [
        "edited",
        "reborn",
        "drifted",
        "robbed",
        "input-edited",
        "input-gone",
        "member-gone",
    ];
    for parent in parents {
        t.create(object(
            "Secret",
            &format!("{parent}-input"),
            "metadata: {labels: {v: old}}",
        ));
        t.create(object(
            "ServiceAccount",
            parent,
            json!({"metadata": {"labels": {"for": parent}}}),
        ));
        t.create(widget(parent, "v: old"));
    }
    for parent in parents {
        t.wait_match("Widget", parent, "status: {named: old, listed: 1}");
    }
    t.settle();
    open_gap(&proxy);
    t.patch("Widget", "edited", "spec: {v: new}");
    t.delete("Widget", "reborn");
    t.wait_gone("ConfigMap", "reborn");
    t.create(widget("reborn", "v: new"));
    t.create(widget("born", "v: new"));
    t.patch("ConfigMap", "drifted", "data: {v: wrong}");
    t.delete("ConfigMap", "robbed");
    t.patch("Secret", "input-edited-input", "metadata: {labels: {v: new}}");
    t.delete("Secret", "input-gone-input");
    t.delete("ServiceAccount", "member-gone");
    assert!(t.find("ConfigMap", "born").is_none(), "there was no gap");
    close_gap(&proxy);
    for (child, value) in [
        ("edited", "new"),
        ("reborn", "new"),
        ("born", "new"),
        ("drifted", "old"),
        ("robbed", "old"),
    ] {
        t.wait_match("ConfigMap", child, json!({"data": {"v": value}}));
    }
    t.wait_match("Widget", "input-edited", "status: {named: new}");
    t.wait_match("Widget", "input-gone", "status: {named: none}");
    t.wait_match("Widget", "member-gone", "status: {listed: 0}");
}

fn reset_watches(proxy: &Proxy) {
    // A custom kind is listed again when its watch ends early, which would close the gap.
    let brings_news = |call: &Call| call.is_watch() || call.path.ends_with("/widgets");
    proxy.set(move |call| if brings_news(call) { Fault::Reset } else { Fault::None });
    proxy.cut_watches();
}

#[test]
fn nothing_is_missed_while_watches_are_reset() {
    all_is_picked_up_after_a_gap(&[], reset_watches, Proxy::heal);
}

#[test]
fn nothing_is_missed_while_watches_stall_without_closing() {
    let stall = |proxy: &Proxy| {
        proxy.set(|call| if call.is_watch() { Fault::Stall } else { Fault::None });
        proxy.stall_watches();
    };
    all_is_picked_up_after_a_gap(&["--watch-timeout", "2s"], stall, Proxy::heal);
}

#[test]
fn nothing_is_missed_when_watches_cannot_be_resumed() {
    all_is_picked_up_after_a_gap(&[], reset_watches, |proxy| {
        let mut expired = HashSet::new();
        proxy.set(move |call| {
            if call.is_watch() && expired.insert(call.path.clone()) {
                Fault::Expire
            } else {
                Fault::None
            }
        });
    });
}

#[test]
fn orphaned_children_survive_although_the_parents_deletion_is_heard_of_late() {
    let (t, _dir, proxy, _operator) = start(PASSWORD, &[]);
    t.create(widget("w", "parts: []"));
    t.wait_match("Widget", "w", "status: {parts: 0}");
    let (key, mark) = (t.get("Secret", "w"), t.settle());
    proxy.set(|call| {
        if call.is_watch() && call.path.ends_with("/widgets") {
            Fault::Stall
        } else {
            Fault::None
        }
    });
    proxy.cut_watches();
    t.delete_with("Widget", "w", Propagation::Orphan);
    t.eventually("the operator reacts to the children", || {
        t.requests_since(mark).iter().any(|request| request.name == "w")
    });
    t.wait_gone("Widget", "w");
    t.settle();
    assert_match(
        &t.get("Secret", "w"),
        json!({"metadata": {"uid": uid(&key), "ownerReferences": null}}),
    );
}

#[test]
fn a_watch_that_keeps_failing_is_reported_once() {
    let (t, _dir, proxy, operator) = start("status: {seen: true}", &[]);
    proxy.set(|call| {
        if call.is_watch() {
            Fault::Refuse(500)
        } else {
            Fault::None
        }
    });
    proxy.cut_watches();
    t.create(widget("w", "{}"));
    let is_of_parents = |call: &Call| call.is_watch() && call.path.ends_with("/widgets");
    t.eventually("it is tried again and again", || proxy.calls(is_of_parents).len() > 7);
    let log = operator.log();
    let reports = log
        .lines()
        .filter(|line| line.contains("cannot resume a watch") && line.contains("Widget"));
    assert_eq!(reports.count(), 1, "{log}");
    proxy.heal();
    t.wait_match("Widget", "w", "status: {seen: true}");
}

fn work_goes_on_when_connections_are_dropped_in_silence(flags: &[&str]) {
    let (t, _dir, proxy, operator) = start(FOLLOWER, flags);
    t.create(widget("w", "v: old"));
    t.wait_match("ConfigMap", "w", "data: {v: old}");
    t.settle();
    proxy.forget_connections();
    let dropped = Instant::now();
    t.patch("Widget", "w", "spec: {v: new}");
    t.wait_match("ConfigMap", "w", "data: {v: new}");
    println!("work went on after {:.1?} with {flags:?}", dropped.elapsed());
    // It takes 8 s at most; the rest allows for a busy machine, and is less than a request's deadline.
    assert!(dropped.elapsed() < Duration::from_secs(25), "{}", operator.log());
    assert!(!operator.log().contains("lost the Lease"), "{}", operator.log());
}

#[test]
fn a_leader_keeps_its_lease_and_goes_on_when_connections_are_dropped_in_silence() {
    work_goes_on_when_connections_are_dropped_in_silence(&["--leader-elect"]);
}

#[test]
fn an_operator_without_a_lease_goes_on_when_connections_are_dropped_in_silence() {
    work_goes_on_when_connections_are_dropped_in_silence(&[]);
}

#[test]
fn a_write_that_is_told_to_wait_does_so() {
    let (t, _dir, proxy, _operator) = start(PASSWORD, &[]);
    let is_key = |call: &Call| call.is_write() && call.path.ends_with("/secrets/w");
    let mut refusals = 0..3;
    proxy.set(move |call| {
        if is_key(call) && refusals.next().is_some() {
            Fault::Refuse(429)
        } else {
            Fault::None
        }
    });
    t.create(widget("w", "parts: [a]"));
    t.wait_match("Widget", "w", "status: {parts: 1, problem: null}");
    let tries = proxy.calls(is_key);
    assert_eq!(tries.iter().map(|call| call.code).collect::<Vec<_>>(), [0, 0, 0, 201]);
    assert!(
        tries
            .windows(2)
            .all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1)),
        "{tries:#?}"
    );
}

#[test]
fn a_write_that_keeps_failing_is_tried_ever_less_often_and_then_succeeds() {
    let (t, _dir, proxy, _operator) = start(PASSWORD, &[]);
    let is_part = |call: &Call| call.is_write() && call.path.ends_with("/w-a");
    proxy.set(move |call| if is_part(call) { Fault::Refuse(500) } else { Fault::None });
    t.wait_event(&t.create(widget("w", "parts: [a]")), "the proxy says 500");
    t.eventually("there is a pause of a second", || {
        proxy
            .calls(is_part)
            .windows(2)
            .any(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1))
    });
    assert!(proxy.calls(is_part).len() < 12);
    proxy.heal();
    t.wait_match("Widget", "w", "status: {parts: 1, problem: null}");
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() {
    for watch_delay in [0, 2] {
        let (t, _dir, proxy, _operator) = start(PASSWORD, &[]);
        proxy.delay_watches(Duration::from_secs(watch_delay));
        proxy.set(|call| if call.is_write() { Fault::LoseReply } else { Fault::None });
        t.create(widget("w", "parts: [a, b]"));
        let key = t.wait("Secret", "w");
        t.wait_match("Widget", "w", "status: {parts: 2, problem: null}");
        t.patch("Widget", "w", "spec: {parts: [b]}");
        t.wait_gone("ConfigMap", "w-a");
        t.wait_match("Widget", "w", "status: {parts: 1, problem: null}");
        t.settle();
        assert_eq!(t.get("Secret", "w"), key);
        let changes = changes_to_children(&proxy);
        assert_eq!(
            changes.iter().map(|call| call.code).collect::<Vec<_>>(),
            [201, 201, 201, 201, 200],
            "{changes:#?}"
        );
    }
}

#[test]
fn items_stay_while_their_input_answers_403_or_500() {
    let body = r#"
inputs:
  listed: {apiVersion: v1, kind: ServiceAccount, selector: {a: b}}
  named: {apiVersion: v1, kind: Secret, name: source}
children:
  listed: {apiVersion: v1, kind: ConfigMap, each: inputs.listed, name: "{{ item.metadata.name }}", inline: "{}"}
  named: {apiVersion: v1, kind: ConfigMap, each: inputs.named.data, name: "{{ item.key }}", inline: "{}"}
status: {states: ["{{ outcome.listed.state }}", "{{ outcome.named.state }}"]}"#;
    let (t, _dir, proxy, mut operator) = start(body, &[]);
    t.create(object("ServiceAccount", "member", "metadata: {labels: {a: b}}"));
    t.create(object("Secret", "source", "stringData: {key: v}"));
    t.create(widget("w", "{}"));
    let children = [t.wait("ConfigMap", "member"), t.wait("ConfigMap", "key")];
    // After a 500 a running operator goes on with what it last saw, so only a new one has to do without.
    for (code, restarts) in [(403, false), (403, true), (500, true)] {
        t.wait_match("Widget", "w", "status: {states: [ready, ready]}");
        let is_input = |call: &Call| call.path.contains("/secrets") || call.path.contains("/serviceaccounts");
        proxy.set(move |call| {
            if is_input(call) {
                Fault::Refuse(code)
            } else {
                Fault::None
            }
        });
        if restarts {
            operator.restart()
        } else {
            proxy.cut_watches()
        }
        t.wait_match("Widget", "w", "status: {states: [waiting, waiting]}");
        proxy.heal();
    }
    t.wait_match("Widget", "w", "status: {states: [ready, ready]}");
    assert_eq!([t.get("ConfigMap", "member"), t.get("ConfigMap", "key")], children);
}

#[test]
fn a_template_that_is_renamed_or_errs_keeps_its_object() {
    let t = PLANE.test();
    let dir = directory("children: {a: {apiVersion: v1, kind: ConfigMap, update: recreate, template: old.yaml.j2}}");
    dir.write("templates/old.yaml.j2", "data: {v: {{ spec.v }} }");
    let operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    let parent = t.create(widget("w", "v: a"));
    let child = t.wait("ConfigMap", "w");
    std::fs::rename(dir.file("templates/old.yaml.j2"), dir.file("templates/new.yaml.j2")).unwrap();
    dir.edit(RULE_FILE, "old.yaml", "new.yaml");
    operator.wait_log_count("rule running", 2);
    t.patch("Widget", "w", "spec: {v: null}");
    t.wait_event(&parent, "new.yaml.j2");
    t.settle();
    assert_eq!(t.get("ConfigMap", "w"), child);
}

#[test]
fn a_child_becomes_ready_once_openapi_shows_that_its_kind_has_no_conditions() {
    let t = PLANE.test();
    PLANE.install_crd(crd("Late", true));
    let dir = directory(
        r#"
conditions: {Ready: auto}
children: {late: {apiVersion: test.example/v1, kind: Late, inline: "spec: {a: b}"}}"#,
    );
    let proxy = Proxy::start(&t);
    proxy.set(|call| {
        if call.path.starts_with("/openapi") {
            Fault::Refuse(404)
        } else {
            Fault::None
        }
    });
    let _operator = proxy.spawn(&["--dir", dir.path()]).running();
    t.create(widget("w", "{}"));
    t.wait_condition("Widget", "w", "{type: Ready, status: 'False'}");

    proxy.heal();
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");
}
