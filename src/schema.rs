//! OpenAPI schemas: made from short schemas or the built-in kinds, and used as the API server uses them. No I/O.

mod admit;
mod builtin;
mod catalogue;
mod cel;
mod changes;
mod coerce;
mod columns;
mod defaults;
mod field;
mod fields;
mod finding;
mod history;
mod immutable;
mod kubernetes;
mod lists;
mod markers;
mod names;
mod node;
mod path;
mod pattern;
mod published;
mod releases;
mod renames;
mod rewind;
mod sample;
mod short;
mod syntax;
mod validate;
mod validations;

pub use admit::{admit, validate};
pub use builtin::{builtin, builtin_kinds, is_builtin_group, suggest_builtin};
pub use catalogue::{describe, describe_or_guess, guess};
pub use changes::{
    Breakage, BreakageKind, Step, breaking_changes, breaking_changes_of_short, changes_between, rule_selects,
};
pub use coerce::coerce;
pub use defaults::{apply_defaults, prune};
pub use fields::OTHER_FIELDS;
pub use finding::{Finding, FindingKind};
pub use history::History;
pub use names::{is_dns_label, plural};
pub use path::check_path;
pub use published::{Definition, published};
pub use releases::{Release, at_baseline, is_recent_field};
pub use rewind::Rewind;
pub use sample::sample;
pub use short::{ShortDefinition, ShortSchema};
pub use validate::validate_structure;
