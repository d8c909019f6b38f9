//! Operule.
