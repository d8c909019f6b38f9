//! Where the bundle `appworkload` departs from its recordings.

use serde_json::{Value, json};

use crate::{
    bundle::{Change::*, *},
    recording::namespace,
    replay::replay,
    support::name,
};

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_recordings_are_taken_over_and_made_again() {
    replay(&BUNDLE);
}

const ENV: &str = "/spec/template/spec/containers/0/env";
const OWNERS: &str = "The workload controls the StatefulSet, and that the budget";

pub const BUNDLE: Bundle = Bundle {
    name: "appworkload",
    setup: |recording| {
        if recording.starts_with("2023-") {
            return Setup {
                crds: &["crd.yaml"],
                flags: &["--set", "appworkload.profile=2023"],
            };
        }
        Setup {
            crds: &["crd-current.yaml", "crd-runnerinfo.yaml"],
            flags: &[],
        }
    },
    as_created: |_| {},
    differences: &[
        Difference {
            stated: OWNERS,
            phases: ALWAYS,
            recordings: "",
            change: Edit("StatefulSet", |set| {
                let workload = set["metadata"]["labels"]["korifi.cloudfoundry.org/appworkload-guid"].clone();
                control(
                    set,
                    "korifi.cloudfoundry.org/v1alpha1",
                    "AppWorkload",
                    workload.as_str().unwrap(),
                );
            }),
        },
        Difference {
            stated: OWNERS,
            phases: ALWAYS,
            recordings: "2023-",
            change: Edit("PodDisruptionBudget", |budget| {
                let set = name(budget).to_owned();
                control(budget, "apps/v1", "StatefulSet", &set);
            }),
        },
        Difference {
            stated: "Read from the pod's index label",
            phases: ALWAYS,
            recordings: "2023-",
            change: Edit("StatefulSet", |set| {
                let label = json!({"apiVersion": "v1", "fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"});
                list(set, ENV).push(json!({"name": "CF_INSTANCE_INDEX", "valueFrom": {"fieldRef": label}}));
            }),
        },
        Difference {
            stated: "| Status (`2023`) | None | The condition `Ready` |",
            phases: TAKEOVER,
            recordings: "2023-",
            change: Edit("AppWorkload", |parent| {
                let ready = json!({
                    "type": "Ready", "status": "True", "reason": "Ready", "message": "Ready", "observedGeneration": 1,
                });
                parent["status"] = json!({"conditions": [ready]});
            }),
        },
        Difference {
            stated: "The last one is kept",
            phases: ALWAYS,
            recordings: "repeated-env",
            change: Edit("StatefulSet", |set| {
                let env = list(set, ENV);
                let first = env.iter().position(|variable| variable["name"] == "PORT").unwrap();
                env.remove(first);
            }),
        },
    ],
    refused: &[],
    // It describes the StatefulSet's pods.
    unrecorded: &["/status/instancesStatus"],
};

fn control(object: &mut Value, api_version: &str, kind: &str, name: &str) {
    let uid = format!("UID({kind} {}/{name})", namespace(object));
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": api_version, "kind": kind, "name": name, "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    }]);
}
