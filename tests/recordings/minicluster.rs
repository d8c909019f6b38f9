//! Where the bundle `minicluster` departs from its recordings.

use serde_json::{Value, json};

use crate::{
    bundle::{Change::*, *},
    recording::{key, kind},
    replay::replay,
    support::name,
};

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_recordings_are_taken_over_and_made_again() {
    replay(&BUNDLE);
}

pub const BUNDLE: Bundle = Bundle {
    name: "minicluster",
    setup: |_| Setup {
        crds: &["crd.yaml"],
        flags: &[],
    },
    as_created: |object| {
        if key(object) == "MiniCluster fx-over-max/mc" {
            object["spec"]["size"] = json!(2);
        }
    },
    differences: &[
        Difference {
            stated: "`size`, `JobRunning` and `JobFinished` follow the Job",
            phases: TAKEOVER,
            recordings: "",
            change: EditAll(follow_jobs),
        },
        Difference {
            stated: "a size out of range is corrected",
            phases: TAKEOVER,
            recordings: "over-max",
            change: EditAll(cut_to_max_size),
        },
        Difference {
            stated: "One without a source is an emptyDir",
            phases: TAKEOVER,
            recordings: "batch",
            change: Edit("MiniCluster", report_first_job),
        },
        Difference {
            stated: "`publishNotReadyAddresses: true`",
            phases: FRESH,
            recordings: "",
            change: Edit("Service", |service| {
                service["spec"]["publishNotReadyAddresses"] = json!(true)
            }),
        },
        Difference {
            stated: "The init container also mounts `spack-software`, at `/flux_operator_software`",
            phases: FRESH,
            recordings: "",
            change: Edit("Job", |job| {
                let mount = json!({"name": "spack-software", "mountPath": "/flux_operator_software"});
                list(job, "/spec/template/spec/initContainers/0/volumeMounts").push(mount);
            }),
        },
        Difference {
            stated: "The volume `flux-operator-pod`, before the user's volumes",
            phases: FRESH,
            recordings: "",
            change: Edit("Job", add_pod_volume),
        },
        Difference {
            stated: "Kubernetes no longer copies the pod labels to a Job without `jobLabels`",
            phases: FRESH,
            recordings: "",
            change: Edit("Job", |job| job["metadata"]["labels"] = json!({})),
        },
        Difference {
            stated: "One without a source is an emptyDir",
            phases: ALWAYS,
            recordings: "batch",
            change: Makes("Job fx-batch/flux-sample"),
        },
    ],
    refused: &[],
    unrecorded: &[],
};

/// It follows the four volumes that the original gives every pod.
fn add_pod_volume(job: &mut Value) {
    let annotation = "metadata.annotations['minicluster.operule.dev/lead-completed']";
    let item = json!({"path": "lead-completed", "fieldRef": {"apiVersion": "v1", "fieldPath": annotation}});
    let volume = json!({"name": "flux-operator-pod", "downwardAPI": {"defaultMode": 420, "items": [item]}});
    list(job, "/spec/template/spec/volumes").insert(4, volume);

    let flux_container = job["metadata"]["name"].clone();
    for container in list(job, "/spec/template/spec/containers") {
        if container["name"] == flux_container {
            let mount = json!({"name": "flux-operator-pod", "mountPath": "/flux_operator_pod", "readOnly": true});
            list(container, "/volumeMounts").insert(4, mount);
        }
    }
}

fn follow_jobs(objects: &mut [Value]) {
    let jobs: Vec<Value> = objects.iter().filter(|object| kind(object) == "Job").cloned().collect();
    for job in jobs {
        let is_parent = |object: &&mut Value| kind(object) == "MiniCluster" && name(object) == name(&job);
        let parent = objects.iter_mut().find(is_parent).unwrap();
        parent["status"]["size"] = job["spec"]["parallelism"].clone();
        let current = if job["status"]["completionTime"].is_string() {
            "JobFinished"
        } else {
            "JobRunning"
        };
        for condition in list(parent, "/status/conditions") {
            condition["observedGeneration"] = json!(1);
            if condition["type"] == current {
                condition["status"] = json!("True");
            }
        }
    }
}

fn cut_to_max_size(objects: &mut [Value]) {
    for object in objects {
        if kind(object) == "Job" {
            object["spec"]["parallelism"] = json!(3);
            object["spec"]["completions"] = json!(3);
        } else if kind(object) == "MiniCluster" {
            object["spec"]["size"] = json!(3);
            object["status"]["size"] = json!(3);
            for condition in list(object, "/status/conditions") {
                condition["observedGeneration"] = json!(2);
            }
        }
    }
}

/// The API server refused the original's Job, so the original wrote no status.
fn report_first_job(parent: &mut Value) {
    let types = [
        "JobRequested",
        "JobWaitingForResources",
        "JobRunning",
        "JobMiniClusterReady",
        "JobFinished",
    ];
    let conditions = types.map(|kind| {
        let status = if kind == "JobMiniClusterReady" { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": kind, "message": kind, "observedGeneration": 1})
    });
    parent["status"] = json!({
        "conditions": conditions, "jobid": "", "maximumSize": 2, "selector": "hpa-selector=flux-sample", "size": 2,
    });
}
