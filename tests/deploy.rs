//! `operule manifests`, and the operator as those manifests run it: under its own account, from its ConfigMaps.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests")]

mod support;

mod deploy {
    mod bundles;
    mod charts;
    mod fixture;
    mod gitops;
    mod health;
    mod image;
    mod leader;
    mod manifests;
    mod namespaces;
    mod operating;
    mod pods;
    mod reload;
}
