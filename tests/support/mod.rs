//! Drives the `operule` binary against a real control plane, as a user would. Everything blocks, and panics on failure.
//!
//! ```ignore
//! static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start(&bundle_crds("shop", &["shop/crd.yaml"]), CONTROLLERS));
//!
//! let t = PLANE.test();
//! let _operator = t.run(&["--rule", "shop"]);
//! t.create("{apiVersion: example.com/v1, kind: Shop, metadata: {name: a}}");
//! t.wait_match("Service", "a", "spec: {type: ClusterIP}");
//! t.settle();
//! t.assert_silent();
//! ```
//!
//! A kind is named as `Pod` or, where two groups have it, as `Event.events.k8s.io`.
//! Wherever a method takes a [`Doc`], give it YAML text or a JSON value.
#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests")]

mod audit;
mod backup;
mod crd;
pub mod fleet;
pub mod helm;
mod objects;
mod operator;
mod plane;
pub mod recorded;
mod text;
mod value;
mod wait;
pub mod widgets;

pub use audit::{Mark, is_about_revisions};
pub use backup::restorable;
pub use crd::{assert_same_crd, bundle_crds, crd_differences, upstream};
pub use objects::{Propagation, Test};
pub use operator::{Operator, Output, RulesDir, metrics, operule, operule_command, repository};
pub use operule::sandbox::{CONTROLLERS, Options, Request};
pub use plane::{Plane, Refusal};
pub use text::{assert_has, blocks};
pub use value::{Doc, assert_match, condition, mismatch, name, read_yaml, uid, yaml, yaml_documents};
pub use wait::{PATIENCE, eventually};
