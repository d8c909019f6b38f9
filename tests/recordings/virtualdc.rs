//! Where the bundle `virtualdc` departs from its recordings.

use crate::{
    bundle::{Change::*, *},
    replay::replay,
};

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_recordings_are_taken_over_and_made_again() {
    replay(&BUNDLE);
}

pub const BUNDLE: Bundle = Bundle {
    name: "virtualdc",
    setup: |_| Setup {
        crds: &["crd.yaml"],
        flags: &[],
    },
    as_created: |_| {},
    differences: &[
        Difference {
            stated: "A variable that the template sets already is replaced, not repeated",
            phases: FRESH,
            recordings: "odd-template",
            change: Edit("Pod", |pod| {
                let env = list(pod, "/spec/containers/0/env");
                let last = env
                    .iter()
                    .rposition(|variable| variable["name"] == "NECO_BRANCH")
                    .unwrap();
                env[0] = env.remove(last);
            }),
        },
        // Both operators make it for a new parent. The recorded one was deleted by hand.
        Difference {
            stated: "never made again once `PodCreated` is true",
            phases: FRESH,
            recordings: "pod-lost",
            change: Makes("Pod nyamber-runner/pod-lost"),
        },
    ],
    refused: &["1a"],
    unrecorded: &[],
};
