//! What a rule says about one parent.

pub mod body;
pub mod generate;
pub mod names;
pub mod status;
