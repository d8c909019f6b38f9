//! Operule.

#[doc(hidden)]
pub mod sandbox;
