//! One Kubernetes operator, told what to do by rule files and templates.
//!
//! The library is the `operule` command, for a program that adds generators of its own:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     operule::main(operule::Generators::default())
//! }
//! ```
//!
//! Implement [`Generator`] and add it with [`Generators::with`]; `examples/generator.rs` does so.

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
#[cfg(test)]
mod fuzz;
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
    hooks::{Generated, Generator, Generators},
};
