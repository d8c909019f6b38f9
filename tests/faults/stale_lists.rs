//! A start over so many parents that they are listed from the API server's cache, which can be behind.

use crate::{
    proxy::{Call, Fault, Proxy},
    support::*,
    *,
};

/// Only `w` is the rule's, and the others make the list long.
const RULE: &str = r#"
when: meta.name == "w"
children:
  main: {apiVersion: v1, kind: ConfigMap, inline: "data: {v: {{ spec.v }} }"}
  extra: {apiVersion: v1, kind: ConfigMap, name: extra, when: spec.extra, inline: "{}"}"#;
const FLAGS: [&str; 2] = ["--prune-delay", "0s"];

fn is_from_cache(call: &Call) -> bool {
    call.path.ends_with("/widgets") && call.query.contains("resourceVersion=0")
}

fn is_from_etcd(call: &Call) -> bool {
    call.path.ends_with("/widgets") && call.query.contains("limit=500")
}

/// Its cache of parents stands still at `list`, until they are listed from etcd.
fn proxy_stuck_at(t: &Test, list: Value) -> Proxy {
    let proxy = Proxy::start(t);
    let mut is_stuck = true;
    proxy.set(move |call| {
        is_stuck &= !is_from_etcd(call);
        if is_from_cache(call) {
            Fault::Answer(list.clone())
        } else if is_stuck && call.is_watch() && call.path.ends_with("/widgets") {
            Fault::Stall
        } else {
            Fault::None
        }
    });
    proxy
}

#[test]
fn a_list_from_the_cache_serves_for_checking_and_never_for_writing() {
    let t = PLANE.test();
    let dir = directory(RULE);
    let flags = [&["--dir", dir.path()][..], &FLAGS].concat();
    let list = || {
        let path = format!("/apis/test.example/v1/namespaces/{}/widgets", t.namespace);
        PLANE.request("GET", &path, None).unwrap()
    };
    for number in 0..1000 {
        t.create(widget(&format!("other{number}"), "{}"));
    }
    let mut operator = t.run_dir(&dir, &FLAGS);
    t.create(widget("w", "{v: a, extra: false}"));
    t.wait("ConfigMap", "w");
    let before_extra = list();
    t.patch("Widget", "w", "spec: {extra: true}");
    t.wait("ConfigMap", "extra");
    let before_edit = list();
    t.patch("Widget", "w", "spec: {v: b}");
    t.wait_match("ConfigMap", "w", "data: {v: b}");
    let settled = t.settle();
    let children = [t.get("ConfigMap", "w"), t.get("ConfigMap", "extra")];
    operator.kill();

    // With nothing to write, etcd is not asked for the list.
    let proxy = proxy_stuck_at(&t, list());
    let mut operator = proxy.spawn(&flags).running();
    t.assert_silent_since(settled);
    assert_eq!(proxy.calls(is_from_cache).len(), 1);
    assert!(proxy.calls(is_from_etcd).is_empty());
    operator.kill();

    // The first calls for an update, and the second also for a deletion.
    for stale in [before_edit, before_extra] {
        let proxy = proxy_stuck_at(&t, stale);
        let _operator = proxy.spawn(&flags).running();
        t.eventually("the parents are listed from etcd, or a child is written", || {
            !proxy
                .calls(|call| is_from_etcd(call) || (call.is_write() && !call.is_bookkeeping()))
                .is_empty()
        });
        t.settle();
        assert_eq!([t.get("ConfigMap", "w"), t.get("ConfigMap", "extra")], children);
    }

    // What is really due is done once the list is proven.
    let stale = list();
    t.patch("Widget", "w", "spec: {v: c, extra: false}");
    t.delete("ConfigMap", "w");
    let proxy = proxy_stuck_at(&t, stale);
    let _operator = proxy.spawn(&flags).running();
    assert_match(&t.wait("ConfigMap", "w"), "data: {v: c}");
    t.wait_gone("ConfigMap", "extra");
}
