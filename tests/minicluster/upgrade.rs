//! A MiniCluster that release 0.1 made, under today's bundle. Its children may be made again one at a time.

use std::fs;

use serde_json::{Value, json};

use super::{
    cluster::{KIND, PLANE},
    scratch::Scratch,
};
use crate::support::{Operator, Test, assert_match, name, repository, restorable, uid};

/// The objects of `examples/minicluster/hello.yaml` as the release stored them, with their pods, and today's operator.
fn upgrade() -> (Test, Operator) {
    let t = PLANE.test();
    let fixture = fs::read_to_string(repository().join("tests/fixtures/upgrade/341e7b0/bundles.json")).unwrap();
    let objects = |text: &str| -> Vec<Value> {
        let all: Vec<Value> = serde_json::from_str(&text.replace("default/", &format!("{}/", t.namespace))).unwrap();
        all.into_iter()
            .filter(|object| name(object).starts_with("hello"))
            .collect()
    };
    let store = |recorded: &Value| {
        let mut object = restorable(recorded);
        object["metadata"]["namespace"] = json!(t.namespace);
        object["metadata"]["ownerReferences"] = recorded["metadata"]["ownerReferences"].clone();
        t.create_as("operule", object)
    };
    let recorded = objects(&fixture).remove(0);
    let parent = store(&recorded);
    t.patch_status(KIND, "hello", &recorded["status"]);
    for child in &objects(&fixture.replace("UID(MiniCluster/default/hello)", uid(&parent)))[1..] {
        store(child);
    }
    t.eventually("the Job has its pods", || t.list("Pod").len() == 2);

    let before = t.contents();
    let pods = t.names("Pod");
    let operator = t.run(&["--rule", "minicluster"]);
    t.wait_pod("hello", 1);
    t.settle();
    assert_eq!(t.contents(), before);
    assert_eq!(t.names("Pod"), pods);
    (t, operator)
}

#[track_caller]
fn assert_runs(pod: &Scratch) {
    let lead = pod.run("wait-0", "hello-0", &[]).success();
    assert_eq!(lead.workload(), "flux submit -N 2 -n2 --quiet --watch hostname");
    assert_eq!(
        pod.run("wait-0", "hello-1", &[]).success().steps(),
        ["flux R", "flux start"]
    );
    assert_eq!(pod.read("/opt/software/linux/libflux.so"), "library");
}

#[test]
fn an_older_job_keeps_its_scripts_when_scaled_and_can_run_new_ones() {
    let (t, _operator) = upgrade();
    let config = t.get("ConfigMap", "hello-entrypoint");
    let template = t.pod_spec("hello");
    t.scale("hello", 3);
    t.wait_size("hello", 3);
    t.wait_pod("hello", 2);
    assert_eq!(t.entrypoints("hello"), config["data"]);

    let pods = t.names("Pod");
    t.scale("hello", 2);
    t.wait_size("hello", 2);
    t.delete("ConfigMap", "hello-entrypoint");
    let data = t.wait_replaced(&config)["data"].clone();
    assert_ne!(data["wait-0"], config["data"]["wait-0"]);
    assert_eq!(t.pod_spec("hello"), template);
    assert!(pods[..2].iter().all(|pod| t.find("Pod", pod).is_some()));
    for item in template["volumes"][3]["configMap"]["items"].as_array().unwrap() {
        assert!(data[item["key"].as_str().unwrap()].is_string(), "{item}");
    }

    // A container that restarts finds what the old init script left. A pod that is added runs the new one.
    let mut restarted = Scratch::of_older_job(config["data"].clone());
    assert_runs(&restarted);
    restarted.remount(data.clone());
    assert_runs(&restarted);
    assert_runs(&Scratch::of_older_job(data));
}

#[test]
fn a_job_that_is_made_again_can_run_the_older_scripts() {
    let (t, _operator) = upgrade();
    let data = t.entrypoints("hello");
    let job = t.get("Job", "hello");
    t.delete("Job", "hello");
    t.wait_replaced(&job);
    assert_eq!(t.entrypoints("hello"), data);

    // It has all that the old one had.
    let old = &job["spec"]["template"]["spec"];
    let mut new = t.pod_spec("hello");
    for list in [
        "/volumes",
        "/initContainers/0/volumeMounts",
        "/containers/0/volumeMounts",
    ] {
        new.pointer_mut(list).unwrap().as_array_mut().unwrap().pop();
    }
    assert_match(&new, old);
    assert_runs(&Scratch::new(data));
}
