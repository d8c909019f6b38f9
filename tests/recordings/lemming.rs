//! Where the bundle `lemming` departs from its recordings.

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

const ARGS: &str = "/spec/containers/0/args";

pub const BUNDLE: Bundle = Bundle {
    name: "lemming",
    setup: |recording| Setup {
        crds: &["crd.yaml"],
        flags: match recording {
            "extra-args" => &["--set", "lemming.extraArgs=[--v=2,--Zed=1,--aaa]"],
            _ => &[],
        },
    },
    as_created: |_| {},
    differences: &[
        Difference {
            stated: "Adds none, but keeps it on a Pod that it takes over",
            phases: FRESH,
            recordings: "",
            change: Edit("Pod", drop_empty_argument),
        },
        Difference {
            stated: "Gives every new Pod its flags",
            phases: FRESH,
            recordings: "dropped-flag",
            change: Edit("Pod", |pod| {
                let args = list(pod, ARGS);
                if !args.contains(&json!("--alsologtostderr")) {
                    args.insert(1, json!("--alsologtostderr"));
                }
            }),
        },
        Difference {
            stated: "The image's entry point, so such a Pod is replaced at takeover",
            phases: ALWAYS,
            recordings: "no-command",
            change: Edit("Pod", |pod| {
                crate::compare::as_new(pod);
                drop_empty_argument(pod);
                remove(pod, "/spec/containers/0", &["command"]);
            }),
        },
        Difference {
            stated: "Reports `Unknown`, and keeps the Service current",
            phases: TAKEOVER,
            recordings: "no-command",
            change: Edit("Lemming", |parent| parent["status"]["phase"] = json!("Unknown")),
        },
        Difference {
            stated: "`app` and `topo` win",
            phases: ALWAYS,
            recordings: "label-clash",
            change: Edit("Pod", |pod| {
                pod["metadata"]["labels"]["app"] = pod["metadata"]["name"].clone();
                pod["metadata"]["labels"]["topo"] = pod["metadata"]["namespace"].clone();
            }),
        },
        Difference {
            stated: "Sorted by name",
            phases: ALWAYS,
            recordings: "",
            change: Edit("Service", |service| {
                list(service, "/spec/ports").sort_by_key(|port| port["name"].to_string());
            }),
        },
        Difference {
            stated: "A new Service gets none",
            phases: FRESH,
            recordings: "",
            change: Edit("Service", |service| {
                service["spec"]["allocateLoadBalancerNodePorts"] = json!(false);
                for port in list(service, "/spec/ports") {
                    remove(port, "", &["nodePort"]);
                }
            }),
        },
    ],
    refused: &[],
    unrecorded: &[],
};

fn drop_empty_argument(pod: &mut Value) {
    list(pod, ARGS).retain(|arg| arg != "");
}
