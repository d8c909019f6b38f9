//! The `virtualdc` bundle on a real API server. The numbered cases are the behaviour of the operator that it replaces.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod support;

mod virtualdc {
    mod bad_input;
    mod children;
    mod conflicts;
    mod crd;
    mod polls;
    mod runner;
    mod site;
    mod takeover;
}
