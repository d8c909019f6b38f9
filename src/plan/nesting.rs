//! Children that are parents in their turn, and where that ends.

use crate::object::{Object, marks::DEPTH};

/// An object may have this many parents above it.
pub const MAX_DEPTH: u32 = 10;

/// How many parents stand above a child of `parent`.
pub fn depth_below(parent: &Object) -> u32 {
    if parent.seal().is_none() {
        return 1;
    }
    let own: u32 = parent
        .annotation(DEPTH)
        .and_then(|depth| depth.parse().ok())
        .unwrap_or(1);
    own.saturating_add(1)
}
