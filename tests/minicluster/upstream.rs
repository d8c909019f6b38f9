//! The original project's CRD and examples.

use std::process::Command;

use serde_json::Value;

use super::{cluster::start, scratch::Scratch};
use crate::support::{Output, assert_same_crd, condition, read_yaml, upstream};

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_crd_has_the_fields_of_the_original() {
    assert_same_crd(
        &read_yaml("crds/minicluster.yaml")[0],
        &read_yaml(upstream("minicluster/crd.yaml"))[0],
    );
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn each_of_the_originals_examples_gives_a_job_with_pods_and_scripts_that_bash_can_read() {
    let (t, _operator) = start();
    let files: Vec<_> = std::fs::read_dir(upstream("minicluster/examples"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    assert!(files.len() >= 14);
    for file in files {
        let (name, mut example) = (file.file_stem().unwrap().to_str().unwrap(), read_yaml(&file).remove(0));
        example["metadata"]["name"] = name.into();
        t.create(&example);
        assert_eq!(condition(&t.wait_ready(name), "Stalled"), &Value::Null, "{name}");
        t.wait_pod(name, 0);

        // The hooks of these examples install software, so only the init script is run.
        let data = t.entrypoints(name);
        for (_, script) in data.as_object().unwrap().iter().filter(|(key, _)| *key != "curve.cert") {
            let read = Output::of(Command::new("bash").args(["-n", "-c", script.as_str().unwrap()])).success();
            assert_eq!(read.stderr, "", "{name}");
        }
        let pod = Scratch::new(data);
        assert_eq!(
            pod.broker_config()["bootstrap"]["hosts"][0]["host"],
            pod.hostlist().trim_end(),
            "{name}"
        );
    }
}
