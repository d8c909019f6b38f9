//! The one budget of fuel, depth and output that all templates of a pass share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value as Json;

/// About one unit for each step of a template, and for each 64 bytes that it handles.
pub const FUEL: u64 = 2_000_000;
/// Of all renders together, with `NODE_BYTES` for each value.
const OUTPUT_BYTES: u64 = 64 << 20;
pub const NODE_BYTES: usize = 32;
/// Of one render. The API server takes no object of this size.
pub const TEXT_BYTES: usize = 3 << 20;
/// Of `render` and `let` within each other.
const DEPTH: u64 = 16;
/// For a thread that compiles or renders. Templates recurse deeply; a stack is only touched as far as it is used.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Budget {
    fuel: AtomicU64,
    output: AtomicU64,
    depth: AtomicU64,
}

/// The limit that a render ran into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error("the templates take more than {FUEL} steps for this parent")]
    Fuel,
    #[error("the templates write more than {} MiB for this parent", OUTPUT_BYTES >> 20)]
    Output,
    #[error("the output is over {} MiB", TEXT_BYTES >> 20)]
    Text,
    #[error("`render` and `let` are nested more than {DEPTH} deep")]
    Depth,
}

/// The fuel that it takes to make `value`.
pub fn cost(value: &Json) -> u64 {
    1 + match value {
        Json::String(text) => text.len() as u64 / 64,
        Json::Array(items) => items.iter().map(cost).sum(),
        Json::Object(map) => map
            .iter()
            .map(|(key, value)| 1 + key.len() as u64 / 64 + cost(value))
            .sum(),
        _ => 0,
    }
}

impl Budget {
    pub fn burn(&self, fuel: u64) {
        self.fuel.fetch_add(fuel.min(FUEL), Relaxed);
    }

    pub fn write(&self, bytes: usize) -> Result<(), Exceeded> {
        let written_before = self.output.fetch_add(bytes as u64, Relaxed);
        if written_before + bytes as u64 > OUTPUT_BYTES {
            return Err(Exceeded::Output);
        }
        Ok(())
    }

    /// Starts a render, which lasts as long as the result.
    pub fn enter(&self) -> Result<Level<'_>, Exceeded> {
        let outer_levels = self.depth.fetch_add(1, Relaxed);
        let level = Level(self);
        if outer_levels >= DEPTH {
            return Err(Exceeded::Depth);
        }
        if self.fuel.load(Relaxed) >= FUEL {
            return Err(Exceeded::Fuel);
        }
        Ok(level)
    }

    pub fn refill(&self) {
        self.fuel.store(0, Relaxed);
        self.output.store(0, Relaxed);
    }
}

pub struct Level<'a>(&'a Budget);

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.depth.fetch_sub(1, Relaxed);
    }
}
