//! OpenAPI schemas: made from short schemas or the built-in kinds, and used as the API server uses them. No I/O.

mod builtin;
mod catalogue;
mod changes;
mod columns;
mod defaults;
mod field;
mod fields;
mod finding;
mod immutable;
mod kubernetes;
mod markers;
mod names;
mod node;
mod path;
mod pattern;
mod sample;
mod short;
mod syntax;
mod validate;

pub use builtin::{builtin, is_builtin_group, suggest_builtin};
pub use catalogue::{describe, guess};
pub use changes::breaking_changes;
pub use defaults::{apply_defaults, prune};
pub use finding::{Finding, FindingKind};
pub use names::{is_dns_label, plural};
pub use path::check_path;
pub use sample::sample;
pub use short::ShortSchema;
pub use validate::validate;
