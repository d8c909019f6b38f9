//! The `appworkload` bundle on a real control plane, with Kubernetes' StatefulSet controller and garbage collector.
//!
//! There is no node: pods stay Pending until a test writes their status.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod support;

mod appworkload {
    mod bad_input;
    mod children;
    mod deletion;
    mod files;
    mod original;
    mod setup;
    mod status;
    mod takeover;
}
