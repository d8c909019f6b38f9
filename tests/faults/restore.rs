//! The four bundles, lost and restored from a backup.

use std::collections::BTreeMap;

use crate::{support::*, *};

const BUNDLES: [&str; 4] = ["lemming", "virtualdc", "appworkload", "minicluster"];
const PARENTS: [&str; 4] = ["Lemming", "VirtualDC", "AppWorkload", "MiniCluster"];
const CHILDREN: [&str; 7] = [
    "Secret",
    "ConfigMap",
    "Service",
    "Pod",
    "StatefulSet",
    "PodDisruptionBudget",
    "Job",
];
const LABEL: &str = "operule.dev/parent";

fn children(t: &Test) -> Vec<Value> {
    CHILDREN
        .iter()
        .flat_map(|kind| t.everywhere().select(kind, LABEL))
        .collect()
}

fn describe(object: &Value) -> String {
    format!(
        "{} {}/{}",
        object["kind"],
        object["metadata"]["namespace"],
        name(object)
    )
}

/// What holds the generated values and what the workloads run, without what the API server chooses anew.
fn contents(objects: &[Value]) -> BTreeMap<String, Value> {
    let content = |object: &Value| json!([object["data"], restorable(object)["spec"]]);
    objects
        .iter()
        .map(|object| (describe(object), content(object)))
        .collect()
}

fn create_all(t: &Test, folder: &str) {
    let files = walkdir::WalkDir::new(repository().join(folder))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let of_bundles = |path: &std::path::Path| BUNDLES.iter().any(|bundle| path.to_string_lossy().contains(bundle));
    for file in files.filter(|file| file.file_type().is_file()) {
        if of_bundles(file.path().strip_prefix(repository()).unwrap()) {
            for object in read_yaml(file.path()) {
                t.in_new_namespace(object["metadata"]["namespace"].as_str().unwrap_or(&t.namespace))
                    .apply(object);
            }
        }
    }
}

#[test]
fn all_four_bundles_survive_a_restore_in_either_order_with_every_generated_value() {
    let crds: Vec<Value> = BUNDLES
        .iter()
        .flat_map(|bundle| read_yaml(format!("crds/{bundle}.yaml")))
        .collect();
    let t = Plane::start(&crds, &["garbagecollector"]).test();
    create_all(&t, "install");
    create_all(&t, "examples");
    let mut operator = t.spawn(&["--prune-delay", "0s"]).running();
    let parents = || {
        PARENTS
            .iter()
            .flat_map(|kind| t.everywhere().list(kind))
            .collect::<Vec<_>>()
    };
    let wait_for_status = || {
        t.eventually("every parent has a status", || {
            parents().iter().all(|parent| parent["status"].is_object())
        })
    };
    wait_for_status();
    t.settle();
    let original = contents(&children(&t));
    for key in ["tls.key", "curve.cert"] {
        assert!(
            original.values().any(|content| content[0][key].is_string()),
            "no child has {key}"
        );
    }

    for parents_first in [false, true] {
        operator.terminate();
        let (saved_parents, saved_children) = (parents(), children(&t));
        t.lose(&[saved_children.as_slice(), &saved_parents].concat());
        operator.restart();
        let mark = t.mark();
        let restore_parents = || saved_parents.iter().for_each(|parent| drop(t.restore(parent)));
        if parents_first {
            restore_parents();
            wait_for_status();
            t.settle();
        }
        // As backup tools do, it skips what exists. The operator has by then made what holds no data.
        let restored: Vec<Value> = saved_children
            .iter()
            .filter_map(|child| t.try_create(restorable(child)).ok())
            .collect();
        if !parents_first {
            assert_eq!(restored.len(), saved_children.len());
            operator.wait_log_count("orphan kept", restored.len());
            restore_parents();
        }

        let uids: Vec<Value> = parents()
            .iter()
            .map(|parent| parent["metadata"]["uid"].clone())
            .collect();
        t.eventually("every child has its new parent", || {
            let children = children(&t);
            children.len() == original.len()
                && children
                    .iter()
                    .all(|child| uids.contains(&child["metadata"]["labels"][LABEL]))
        });
        t.settle();
        t.assert_silent();
        for object in &restored {
            assert_eq!(
                uid(&t.current(object)),
                uid(object),
                "{} was replaced",
                describe(object)
            );
        }
        for (object, now) in contents(&children(&t)) {
            assert_eq!(now[0], original[&object][0], "the data of {object}");
            if !parents_first {
                assert_eq!(now[1], original[&object][1], "the spec of {object}");
            }
        }
        assert!(
            t.writes_since(mark).iter().all(|write| write.verb != "delete"),
            "{}",
            t.logs()
        );
    }
}
