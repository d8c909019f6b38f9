//! The decisions of a staged rollout, as a pure state machine.
//!
//! The [`Record`] says which revisions are in play and how far the rollout is. A [`Mark`] on a parent says that it was
//! moved. Both are in the cluster. The [`Census`] is made from passes and can be lost at any time: it decides nothing
//! until it has seen every parent again.

mod census;
mod forecast;
mod mark;
mod policy;
mod record;
mod shield;
#[cfg(test)]
mod tests;

pub use self::{
    census::{Census, Grant, Health, Place, Standing},
    forecast::forecast,
    mark::{Mark, is_mark},
    policy::{Amount, OnFailure, Policy, Reach, Step},
    record::{Arrival, Command, Counts, Phase, Proposal, Record, Scope},
    shield::{Covered, Shield},
};
