//! The MiniCluster bundle. Tests named `case_NN` are its acceptance cases.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests")]

mod support;

mod minicluster {
    mod bad_input;
    mod certificate;
    mod cluster;
    mod endings;
    mod life_cycle;
    mod objects;
    mod scratch;
    mod scripts;
    mod shell_text;
    mod takeover;
    mod upgrade;
    mod upstream;
    mod view;
}
