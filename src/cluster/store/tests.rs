use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::*;
use crate::{cluster::Namespaces, object::Kind};

fn ready_store(role: Role) -> (Store, UnboundedReceiver<Signal>) {
    let query = Query {
        kind: Kind::new("v1", "Pod"),
        namespaces: Namespaces::All,
        selector: String::new(),
    };
    let (signals, mut inbox) = mpsc::unbounded_channel();
    let store = Store::new(query, role, signals);
    store.end_list(0);
    assert!(matches!(inbox.try_recv(), Ok(Signal::Health)));
    (store, inbox)
}

fn store() -> Store {
    ready_store(Role::Parents).0
}

fn relist(store: &Store, objects: &[Encoded<'_>], revision: u64) {
    store.begin_list();
    for object in objects {
        store.listed(object);
    }
    store.end_list(revision);
}

fn text(name: &str, revision: u64) -> String {
    json!({"metadata": {"namespace": "n", "name": name, "uid": name, "resourceVersion": revision.to_string()}})
        .to_string()
}

fn pod(name: &str, revision: u64) -> Encoded<'static> {
    Encoded::new(text(name, revision).leak()).unwrap()
}

#[test]
fn a_late_event_never_hides_our_own_write() {
    let store = store();
    store.put(&text("a", 9));
    store.changed(&pod("a", 5));
    store.deleted(&pod("a", 6));
    assert_eq!(store.revision("n/a"), Some(9));
}

#[test]
fn a_late_reply_never_brings_back_what_was_deleted() {
    let store = store();
    store.changed(&pod("a", 5));
    store.deleted(&pod("a", 6));
    store.put(&text("a", 5));
    assert!(store.get("n/a").is_none());
}

#[test]
fn a_relist_evicts_what_vanished_and_keeps_what_we_made_meanwhile() {
    let store = store();
    store.changed(&pod("vanished", 5));
    store.begin_list();
    store.listed(&pod("stayed", 4));
    store.put(&text("new", 11));
    store.end_list(10);
    assert_eq!(
        ["n/vanished", "n/stayed", "n/new"].map(|name| store.revision(name)),
        [None, Some(4), Some(11)]
    );
}

#[test]
fn what_we_deleted_reads_as_terminating_until_the_watch_agrees() {
    let store = store();
    store.changed(&pod("a", 5));
    store.mark_going("n/a", "a");
    store.changed(&pod("a", 6));
    assert!(store.get("n/a").unwrap().is_terminating());
}

#[test]
fn new_content_under_an_old_revision_replaces_the_entry_and_is_no_echo() {
    let (store, mut inbox) = ready_store(Role::Parents);
    store.changed(&pod("a", 5));
    assert!(matches!(inbox.try_recv(), Ok(Signal::Parent { version: Some(_), .. })));

    let defaulted = text("a", 5).replacen('{', r#"{"spec":{"storage":true},"#, 1);
    relist(&store, &[Encoded::new(&defaulted).unwrap()], 9);
    assert!(store.was_rewritten_since("n/a", 0) && !store.was_rewritten_since("n/a", store.rewrites()));
    assert_eq!(store.get("n/a").unwrap()["spec"]["storage"], true);
    assert!(matches!(inbox.try_recv(), Ok(Signal::Parent { version: None, .. })));
}

#[test]
fn the_same_content_in_other_words_wakes_no_one() {
    let (store, mut inbox) = ready_store(Role::Parents);
    store.changed(&pod("a", 5));
    inbox.try_recv().unwrap();
    relist(&store, &[Encoded::new(&text("a", 5).replace(',', " , ")).unwrap()], 9);
    assert!(inbox.try_recv().is_err());
    assert!(!store.was_rewritten_since("n/a", 0));
}

#[test]
fn a_list_from_a_restored_etcd_undoes_later_changes_and_deletions() {
    let store = store();
    for (name, revision) in [("deleted", 4), ("changed", 20), ("made", 21)] {
        store.changed(&pod(name, revision));
    }
    store.mark_going("n/deleted", "deleted");
    relist(&store, &[pod("changed", 5), pod("deleted", 4)], 10);
    assert_eq!(
        ["n/changed", "n/made"].map(|name| store.revision(name)),
        [Some(5), None]
    );
    assert!(!store.get("n/deleted").unwrap().is_terminating());
    store.put(&text("changed", 11));
    assert_eq!(store.revision("n/changed"), Some(11));
}

#[test]
fn a_topic_has_its_objects_in_order_as_they_come_and_go() {
    let store = ready_store(Role::Selected(Vec::new())).0;
    let found = || -> String { store.find("n/").iter().map(Object::name).collect() };
    for (revision, name) in (1..).zip(["c", "a", "b", "a"]) {
        store.changed(&pod(name, revision));
    }
    assert_eq!(found(), "abc");
    for (name, left) in [("b", "ac"), ("a", "c"), ("c", "")] {
        store.deleted(&pod(name, 9));
        assert_eq!(found(), left);
    }
}

#[test]
fn a_change_of_readiness_is_no_mere_status_update_however_many_came_before() {
    let (store, mut inbox) = ready_store(Role::Children);
    let key = |kind: &str| json!({"kind": kind, "namespace": "n", "name": "a"});
    let seal = json!({"rule": "r", "id": "c", "parent": key("Widget"), "parentUid": "u", "object": key("Pod")});
    let phases = ["Pending", "Pending", "Pending", "Succeeded", "Succeeded", "Pending"];
    let mut are_status_updates = Vec::new();
    for (revision, phase) in (1..).zip(phases) {
        let mut pod: serde_json::Value = text("a", revision).parse().unwrap();
        pod["metadata"]["annotations"] = json!({"operule.dev/seal": seal.to_string()});
        pod["status"] = json!({"phase": phase, "podIP": revision.to_string()});
        store.changed(&Encoded::new(&pod.to_string()).unwrap());
        are_status_updates.push(matches!(inbox.try_recv().unwrap(), Signal::Status { .. }));
    }
    assert_eq!(are_status_updates, [false, true, true, false, true, false]);
}
