//! What earlier releases stored in clusters is accepted as it is. A new format gets a new fixture beside the old ones.

use crate::{support::*, *};

const FIXTURE: &str = "tests/fixtures/pinned";

/// Stores the fixture's objects in order, each as its writer did. `UID(Kind/name)` is the UID of an earlier one.
fn restore(test: &Test, version: &str, posts_children: bool) -> Vec<Value> {
    let mut stored: Vec<Value> = Vec::new();
    for entry in read_yaml(format!("{FIXTURE}/{version}.yaml")) {
        let with_uid = |text: String, known: &Value| {
            text.replace(
                &format!("UID({}/{})", known["kind"].as_str().unwrap(), name(known)),
                uid(known),
            )
        };
        let object: Value = serde_json::from_str(&stored.iter().fold(entry["object"].to_string(), with_uid)).unwrap();
        let manager = entry["manager"].as_str().unwrap();
        if posts_children && manager == "operule" {
            let there = test.in_namespace(object["metadata"]["namespace"].as_str().unwrap());
            stored.push(there.create_as(manager, object));
            continue;
        }
        if object["status"].is_null() {
            stored.push(test.apply_as(manager, object));
            continue;
        }
        let path = format!("{}/status?fieldManager={manager}", test.path("Widget", name(&object)));
        test.plane
            .request("PATCH", &path, Some(("application/merge-patch+json", &object)))
            .unwrap();
    }
    stored
}

#[test]
fn the_marks_hashes_and_ledger_of_v1_need_no_write() {
    v1_needs_no_write(&PLANE, false);
}

/// The fixture's names are fixed, so this takes a control plane of its own.
#[test]
fn nor_do_the_children_of_v1_that_a_post_made() {
    v1_needs_no_write(&start_plane(), true);
}

fn v1_needs_no_write(plane: &Plane, posts_children: bool) {
    let t = plane.test_in("pinned");
    t.in_new_namespace("pinned-elsewhere");
    let stored = restore(&t, "v1", posts_children);
    let _operator = t.run(&["--dir", FIXTURE, "--prune-delay", "0s"]);
    // Its first write is the answer to this, so by then it has seen every object.
    t.patch("ConfigMap", "resized", "data: {size: edited}");
    t.wait_match("ConfigMap", "resized", "data: {size: '3'}");
    t.eventually("the repair is in the audit log", || {
        !t.writes_since(Mark::START).is_empty()
    });
    t.settle();
    let writes = t.writes_since(Mark::START);
    assert!(
        writes
            .iter()
            .all(|write| write.name == "resized" && write.verb == "patch"),
        "{writes:#?}\n{}",
        t.logs()
    );
    for object in stored
        .iter()
        .filter(|object| object["kind"] != "Widget" && name(object) != "resized")
    {
        let there = t.in_namespace(object["metadata"]["namespace"].as_str().unwrap());
        assert_eq!(there.get(object["kind"].as_str().unwrap(), name(object)), *object);
    }
    let annotations = |object: &Value| object["metadata"]["annotations"].clone();
    let resized = stored.iter().find(|object| name(object) == "resized").unwrap();
    assert_eq!(annotations(&t.get("ConfigMap", "resized")), annotations(resized));

    // Silence alone could also mean that they are no longer known as ours.
    t.delete("Widget", "w");
    let is_going = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
    t.in_namespace("pinned-elsewhere")
        .wait_until("ConfigMap", "w", is_going);
    t.wait_until("Pod", "w", is_going);
}

#[test]
fn the_later_annotations_keep_their_meaning() {
    let t = PLANE.test_in("notes");
    restore(&t, "notes", false);
    let dir = widgets::directory("children: {keys: {apiVersion: v1, kind: Secret, generate: [{hook: password}]}}");
    let _operator = t.run_dir(&dir, &[]);
    let updated = t.wait_match("Secret", "w", "data: {rendered: null, former: YQ==, password: Yg==}");
    assert_eq!(updated["metadata"]["annotations"]["operule.dev/depth"], "3");
    t.settle();
    assert_eq!(t.find("Secret", "restored"), None);
}

#[test]
fn a_recorded_run_is_not_repeated() {
    let t = PLANE.test_in("records");
    let pinned = read_yaml(format!("{FIXTURE}/record.json")).remove(0);
    let mut parent = widgets::widget("w", "{}");
    parent["metadata"]["annotations"]["r.record.operule.dev/done"] = pinned["record"].to_string().into();
    t.create(parent);
    let dir = widgets::directory(
        "children:
  done: {apiVersion: v1, kind: ConfigMap, name: done, once: v1, inline: '{}'}
  next: {apiVersion: v1, kind: ConfigMap, after: [done], inline: '{}'}",
    );
    let _operator = t.run_dir(&dir, &[]);
    t.wait("ConfigMap", "w");
    assert_eq!(t.find("ConfigMap", "done"), None);
}
