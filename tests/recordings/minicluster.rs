//! Where the bundle `minicluster` departs from its recordings.

use serde_json::{Value, json};

use crate::{
    bundle::{Change::*, *},
    replay::replay,
    support::recorded::remove,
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
    differences: &[
        Difference {
            stated: "`size`, `JobRunning` and `JobFinished` follow the Job",
            phases: TAKEOVER,
            recordings: "",
            change: Edit("MiniCluster", |parent| {
                remove(parent, "", &[]);
            }),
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
