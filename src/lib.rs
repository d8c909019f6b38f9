//! One Kubernetes operator, told what to do by rule files and templates.
//!
//! The library is the `operule` command, for a program that adds [`Hooks`] of its own:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let hooks = operule::Hooks::default().with_filter("is_text", |input, _| Ok(input.is_string().into()));
//!     operule::main(hooks)
//! }
//! ```
//!
//! A hook is a [`Generator`], or a filter or function for templates. [`Rules`] runs `check` and the scenarios from
//! `cargo test`. `examples/generator.rs` and `examples/network/` are whole programs.

mod backoff;
#[doc(hidden)]
pub mod bench;
mod check;
mod cli;
mod cluster;
mod deploy;
mod diagnostic;
mod directory;
mod engine;
mod eval;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
#[path = "../tests/fuzz/properties.rs"]
pub mod fuzz;
mod harness;
mod helm;
mod hooks;
mod object;
mod offline;
mod pass;
mod plan;
mod rule;
#[doc(hidden)]
pub mod sandbox;
mod scenario;
mod schema;
mod sync;
mod template;
#[cfg(test)]
mod testing;
mod yaml;

pub use self::{
    cli::main,
    harness::{Failure, Rules},
    hooks::{Generated, Generator, Generators, Hooks},
};
