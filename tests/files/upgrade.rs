//! What a release stored for the shipped examples is taken over, under today's rules, with no write to any child.
//!
//! A fixture holds the objects of a settled cluster with their real `managedFields`. Each UID is a placeholder, and the
//! keys and passwords were made for it alone. To add those of a release, check it out, name it in `RELEASE`, and run:
//!
//! ```text
//! OPERULE_BINARY=path/to/operule cargo test --test files upgrade::record -- --ignored
//! ```

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    support::{
        recorded::{remove, replace_all},
        *,
    },
    *,
};

const RELEASE: &str = "341e7b0";
const LABEL: &str = "operule.dev/parent";

/// A rules directory with examples.
struct Site {
    name: &'static str,
    directory: &'static str,
    /// The folders of the objects to apply.
    objects: &'static [&'static str],
}

const BUNDLES: Site = Site {
    name: "bundles",
    directory: ".",
    objects: &[
        "install",
        "examples/appworkload",
        "examples/lemming",
        "examples/minicluster",
        "examples/virtualdc",
    ],
};
const COOKBOOK: Site = Site {
    name: "cookbook",
    directory: "examples/cookbook",
    objects: &["examples/cookbook/examples"],
};

impl Site {
    fn fixture(&self) -> std::path::PathBuf {
        repository().join(format!("tests/fixtures/upgrade/{RELEASE}/{}.json", self.name))
    }

    fn start_plane(&self, controllers: &[&str]) -> Plane {
        Plane::start(
            &yaml_documents(&operule(&["crds", "--dir", self.directory]).success().stdout),
            controllers,
        )
    }

    fn run(&self, t: &Test) -> Operator {
        t.spawn(&["--dir", self.directory, "--prune-delay", "0s"]).running()
    }
}

fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap()
}

fn is_child(object: &Value) -> bool {
    object["metadata"]["labels"][LABEL].is_string()
}

/// The view of the object's namespace, which is created if need be.
fn at(t: &Test, object: &Value) -> Test {
    object["metadata"]["namespace"]
        .as_str()
        .map_or_else(|| t.clone(), |namespace| t.in_new_namespace(namespace))
}

fn current(t: &Test, object: &Value) -> Value {
    at(t, object).get(kind(object), name(object))
}

fn placeholder(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    format!("UID({}/{namespace}/{})", kind(object), name(object))
}

/// All of a child that matters to its users and to the next upgrade.
fn substance(mut child: Value) -> Value {
    remove(
        &mut child,
        "/metadata",
        &["managedFields", "resourceVersion", "generation"],
    );
    // A write that is needed anyway drops the first of these, and adds the second.
    remove(
        &mut child,
        "/metadata/annotations",
        &["operule.dev/fields", "operule.dev/generated"],
    );
    child
}

fn is_taken_over_with_no_write(site: &Site, rules: &[&str]) {
    let t = site.start_plane(&[]).test_in("default");
    let recorded: Vec<Value> = serde_json::from_slice(&std::fs::read(site.fixture()).unwrap()).unwrap();
    let mut uids = BTreeMap::new();
    let mut children = Vec::new();
    for object in &recorded {
        let stored = at(&t, object).store_recorded(&replace_all(object, &uids));
        uids.insert(placeholder(&stored), uid(&stored).to_owned());
        if is_child(&stored) {
            children.push(stored);
        }
    }
    let rule_of =
        |child: &Value| yaml(child["metadata"]["annotations"]["operule.dev/seal"].as_str().unwrap())["rule"].clone();
    for rule in rules {
        assert!(
            children.iter().any(|child| rule_of(child) == *rule),
            "the fixture has no child of {rule}"
        );
    }

    let operator = site.run(&t);
    operator.wait_log_count("rule running", rules.len());
    t.assert_silent_since(t.settle());
    let mut writes = t.writes_since(Mark::START);
    // A parent may be told something new, and the ledger may note more.
    writes
        .retain(|write| write.subresource != "status" && write.resource != "events" && write.name != "operule-ledger");
    assert!(writes.is_empty(), "{writes:#?}\n{}", t.logs());
    for child in &children {
        assert_eq!(current(&t, child), *child);
    }

    // Silence could also mean that they are no longer known as ours, or not looked at. Only ours get their label back.
    for child in &children {
        at(&t, child).patch(
            kind(child),
            name(child),
            json!({"metadata": {"labels": {LABEL: "lost"}}}),
        );
        let marked = at(&t, child).wait_until(kind(child), name(child), |now| {
            now["metadata"]["labels"][LABEL] != "lost"
        });
        assert_eq!(substance(marked), substance(child.clone()));
    }
    let writes = t.writes_since(Mark::START);
    assert!(writes.iter().all(|write| write.verb != "delete"), "{writes:#?}");
}

#[test]
fn the_children_of_the_bundles_need_no_write() {
    is_taken_over_with_no_write(&BUNDLES, &["appworkload", "lemming", "minicluster", "virtualdc"]);
}

#[test]
fn the_children_of_the_cookbook_need_no_write() {
    is_taken_over_with_no_write(
        &COOKBOOK,
        &["bucket", "database", "preview", "shared-secret", "team", "webapp"],
    );
}

#[test]
#[ignore = "writes the fixtures, with the release that OPERULE_BINARY names"]
fn record() {
    assert!(
        std::env::var_os("OPERULE_BINARY").is_some(),
        "set OPERULE_BINARY to the release to record"
    );
    record_site(&BUNDLES);
    record_site(&COOKBOOK);
}

fn apply_examples(t: &Test, site: &Site) -> Vec<Value> {
    let mut applied = Vec::new();
    for folder in site.objects {
        for entry in walkdir::WalkDir::new(repository().join(folder)).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                applied.extend(read_yaml(path).iter().map(|object| at(t, object).apply(object)));
            }
        }
    }
    applied
}

fn list_children(t: &Test, ledger: &Value) -> Vec<Value> {
    let mut kinds = BTreeSet::new();
    for entry in ledger["data"].as_object().unwrap().values() {
        let entry = yaml(entry.as_str().unwrap());
        kinds.extend(
            entry["children"]
                .as_array()
                .unwrap()
                .iter()
                .map(|child| kind(child).to_owned()),
        );
    }
    kinds
        .iter()
        .flat_map(|kind| t.everywhere().select(kind, LABEL))
        .collect()
}

fn record_site(site: &Site) {
    let t = site.start_plane(CONTROLLERS).with_node().test_in("default");
    let applied = apply_examples(&t, site);
    let mut operator = site.run(&t);
    // Children wait for Jobs and rollouts, so a short silence is not the end.
    t.eventually("nothing is written for ten seconds", || {
        let mark = t.settle();
        std::thread::sleep(std::time::Duration::from_secs(10));
        t.writes_since(mark).is_empty()
    });
    operator.terminate();

    let ledger = t.get("ConfigMap", "operule-ledger");
    let mut children = list_children(&t, &ledger);
    // Each object comes after its namespace and its owner.
    let child_uids: Vec<Value> = children.iter().map(|child| uid(child).into()).collect();
    children.sort_by_key(|child| {
        let is_owned_by_child = child_uids.contains(&child["metadata"]["ownerReferences"][0]["uid"]);
        (kind(child) != "Namespace", is_owned_by_child)
    });
    let objects: Vec<Value> = applied
        .iter()
        .map(|object| current(&t, object))
        .chain([ledger])
        .chain(children)
        .collect();
    let placeholders = objects
        .iter()
        .map(|object| (uid(object).to_owned(), placeholder(object)))
        .collect();
    let mut lines = Vec::new();
    for object in &objects {
        let mut object = replace_all(object, &placeholders);
        remove(
            &mut object,
            "/metadata",
            &["uid", "resourceVersion", "creationTimestamp", "generation"],
        );
        lines.push(object.to_string());
    }
    std::fs::create_dir_all(site.fixture().parent().unwrap()).unwrap();
    std::fs::write(site.fixture(), format!("[\n{}\n]\n", lines.join(",\n"))).unwrap();
}
