//! Operule.

#[doc(hidden)]
pub mod sandbox;
#[allow(dead_code, unused_imports)]
mod schema;
